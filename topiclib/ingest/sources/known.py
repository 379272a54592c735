"""Tells which of a workspace's sources a file is, whatever rotation has done to its name."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import Enum, auto

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.ingest.formats import parquet_tables
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.fingerprints import HEAD_BYTES, InputFile
from topiclib.ingest.sources.locations import Location, Stamp
from topiclib.storage.sources import Source

Locate = Callable[[str], Location | None]  # the file at a stored path, if there is one


class Place(Enum):
    """What lies at a source's path now."""

    ITSELF = auto()
    GROWN = auto()
    ANOTHER = auto()
    NOTHING = auto()


def name_of(path: Location) -> str:
    """The path as it is stored."""
    return str(path).encode(errors="replace").decode()


class KnownFiles:
    """An index of sources, as they were before a command. It changes none of them."""

    def __init__(self, sources: Iterable[Source], locate: Locate, settings: Settings) -> None:
        self._locate = locate
        self._settings = settings
        self._by_stamp: dict[tuple[int, ...], list[Source]] = defaultdict(list)
        self._by_digest: dict[str, list[Source]] = defaultdict(list)
        self._by_path: dict[str, list[Source]] = defaultdict(list)
        self._digests_at: dict[str, tuple[str, frozenset[str]]] = {}  # of a path's content, and of its starts
        self.sizes_by_head: dict[str, set[int]] = {}
        for source in sources:
            self._by_stamp[tuple(source.stamp[:3])].append(source)
            self._by_digest[source.digest].append(source)
            self._by_path[source.file].append(source)
            self.sizes_by_head.setdefault(source.head, set()).add(source.size)

    def unchanged(self, path: Location, stamp: Stamp) -> Source | None:
        """The source that a file is, if its stamp shows that. At most the start of a renamed file is read."""
        alike = self._by_stamp.get(stamp[:3], [])
        namesakes = [source for source in alike if source.file == name_of(path)]
        found = next((source for source in namesakes if source.stamp == list(stamp)), None)
        may_be_renamed = alike and not namesakes and stamp.inode
        if may_be_renamed and "=" not in path.name:  # a folder's name may be a column
            start = next(fingerprints.chunks(path, fingerprints.compression_of(path), HEAD_BYTES), b"")
            renamed = (source for source in alike if source.head == fingerprints.head_of(start))
            found = next((source for source in renamed if not self._is_linked(source)), None)
        if found:
            self._digests_at[name_of(path)] = (found.digest, frozenset())
        return found

    def examine(self, path: Location) -> InputFile:
        """Reads a file in this process."""
        file = fingerprints.fingerprint(path, self.sizes_by_head)
        if file.sample.startswith(b"PAR1"):  # its digest includes the columns in its folders' names
            file, _ = parquet_tables.recognise(file, self._settings)
        self.note(file)
        return file

    def note(self, file: InputFile) -> None:
        """Remembers what a path holds, so that it is not read again."""
        self._digests_at[name_of(file.path)] = (file.digest, file.beginnings)

    def at_path(self, name: str) -> list[Source]:
        """The sources that were last seen there, the oldest first."""
        return self._by_path.get(name, [])

    def with_content(self, digest: str) -> list[Source]:
        return self._by_digest.get(digest, [])

    def same_content(self, file: InputFile) -> list[Source]:
        """The sources that the file can be, since they have its path, or else have left their own."""
        twins = self.with_content(file.digest)
        namesakes = [source for source in twins if source.file == name_of(file.path)]
        return namesakes or [source for source in twins if self.has_left(source)]

    def beginnings(self, file: InputFile) -> list[Source]:
        """The shorter sources that the file starts with, the longest first."""
        found = [source for digest in file.beginnings - {file.digest} for source in self.with_content(digest)]
        return sorted((source for source in found if source.size < file.size), key=lambda one: -one.size)

    def has_grown_into(self, source: Source, file: InputFile, stamp: Stamp) -> bool:
        """Whether a file that starts with the source is that file, rather than an archive or a later copy."""
        if source.is_written_over:
            return False
        if source.file == name_of(file.path):
            return True
        has_its_inode = bool(stamp.inode) and source.stamp[2:3] == [stamp.inode]
        place = self.place(source)
        return place is Place.ANOTHER or (place is Place.NOTHING and has_its_inode)

    def has_left(self, source: Source) -> bool:
        return self.place(source) in (Place.ANOTHER, Place.NOTHING)

    def place(self, source: Source) -> Place:
        if source.file not in self._digests_at:
            if not (path := self._locate(source.file)):
                return Place.NOTHING
            try:
                if list(path.stamp()) == source.stamp:
                    return Place.ITSELF
                self.examine(path)
            except InputError:
                return Place.ANOTHER
        digest, beginnings = self._digests_at[source.file]
        if source.digest == digest:
            return Place.ITSELF
        return Place.GROWN if source.digest in beginnings else Place.ANOTHER

    def _is_linked(self, source: Source) -> bool:
        """Whether the source's inode is still at its path, so that another name of it is a link."""
        path = self._locate(source.file)
        return bool(path and list(path.stamp()[:3]) == source.stamp[:3])
