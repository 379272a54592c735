"""The working copy of the table `sources`, which planning changes.

Files with the same content share their rows. The source that has the rows is their *holder*, and the others
are its *copies*. A source is *seen* once planning has matched it with one of the input files.
"""

import secrets
from collections.abc import Callable, Collection, Sequence

from topiclib.files.folder import Stamp
from topiclib.ingest.planning.known import stored_name
from topiclib.ingest.sources.fingerprints import InputFile, head_digest
from topiclib.ingest.sources.locations import Location
from topiclib.storage.sources import Source


class Ledger:
    """The sources by id, the oldest first. The stored ones that it starts from are left as they are."""

    def __init__(self, stored: Sequence[Source]) -> None:
        self._sources = {source.id: source.model_copy(deep=True) for source in stored}
        self._holder_ids = {source.digest: source.counted_in for source in stored}
        self._seen_ids: dict[str, str] = {}  # by path

    def __getitem__(self, source_id: str) -> Source:
        return self._sources[source_id]

    def __contains__(self, source_id: str) -> bool:
        return source_id in self._sources

    def holder(self, source: Source) -> Source:
        return self._sources[source.counted_in]

    def holder_of_digest(self, digest: str) -> Source | None:
        return self._sources[self._holder_ids[digest]] if digest in self._holder_ids else None

    def with_copies(self, holder: Source) -> list[Source]:
        """The holder and its copies."""
        return [source for source in self._sources.values() if source.counted_in == holder.id]

    def is_seen(self, source: Source) -> bool:
        return self._seen_ids.get(self._sources[source.id].file) == source.id

    def has_same_content(self, stored: Source) -> bool:
        """Whether a stored source is still here, and has not been given the content of a grown file."""
        return stored.id in self._sources and self._sources[stored.id].digest == stored.digest

    def add(self, file: InputFile, rules: str) -> Source:
        """Appends a new source for the file."""
        source_id = secrets.token_hex(8)
        self._sources[source_id] = Source(
            id=source_id,
            file=stored_name(file.path),
            digest=file.digest,
            size=file.size,
            head=head_digest(file.sample),
            counted_in=source_id,
            rules=rules,
        )
        return self._sources[source_id]

    def set_content(self, source: Source, file: InputFile) -> None:
        """Makes the source the holder of the file's content."""
        source.digest = file.digest
        source.size = file.size
        source.head = head_digest(file.sample)
        self._holder_ids[file.digest] = source.id

    def mark_seen(self, source: Source, location: Location, stamp: Stamp) -> None:
        source.file = stored_name(location)
        source.stamp = list(stamp)
        self._seen_ids[source.file] = source.id

    def make_newest(self, source_id: str) -> None:
        self._sources[source_id] = self._sources.pop(source_id)

    def make_newest_if_replaced(self, source_ids: Collection[str]) -> None:
        """Moves those of these sources that any other replaces to the end, where nothing replaces them."""
        others = [source for source in self._sources.values() if source.id not in source_ids]
        replaced_ids = {cover.source for source in others for cover in source.replaces}
        for source_id in list(self._sources):
            if source_id in source_ids and source_id in replaced_ids:
                self.make_newest(source_id)

    def release(self, grown: Source, is_intact: Callable[[Source], bool]) -> Source | None:
        """Frees the holder of a file that has grown, to take the longer content, and returns it.

        Returns None if the shorter content is still needed, because a file with it is seen or `is_intact`.
        The holder then stands for such a file. Copies whose files are gone or have changed are dropped.
        """
        holder = self.holder(grown)
        sharers = self.with_copies(holder)
        intact = [source for source in sharers if self.is_seen(source) or is_intact(source)]
        for source in sharers:
            if source.is_copy and source not in intact:
                del self._sources[source.id]
        if not intact:
            self._holder_ids.pop(holder.digest, None)
            return holder
        if holder not in intact:
            self._merge_into_holder(intact[0])
        return None

    def finish(self) -> list[Source]:
        """Clears the references and stamps that no longer hold, and returns the sources in order."""
        positions = {source_id: position for position, source_id in enumerate(self._sources)}
        for position, source in enumerate(self._sources.values()):
            source.replaces = [cover for cover in source.replaces if positions[cover.source] < position]
            source.repeats = [
                source_id for source_id in source.repeats if self._sources[source_id].has_counts_alone
            ]
            is_path_taken = self._seen_ids.get(source.file, source.id) != source.id
            if is_path_taken:
                source.stamp = []
        return list(self._sources.values())

    def _merge_into_holder(self, copy: Source) -> None:
        """The holder takes over the copy's file, and the copy is dropped."""
        holder = self.holder(copy)
        holder.file = copy.file
        holder.stamp = copy.stamp
        holder.removed = copy.removed
        self._seen_ids[holder.file] = holder.id
        del self._sources[copy.id]
