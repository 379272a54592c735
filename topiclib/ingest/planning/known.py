"""Tells which of a workspace's sources a file is, whatever rotation has done to its name."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.files.folder import Stamp
from topiclib.ingest.formats import parquet_tables
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.fingerprints import HEAD_BYTES, InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.unpacking import PARQUET_MAGIC
from topiclib.storage.sources import Source

Locate = Callable[[str], Location | None]  # the file at a stored path, if there is one


class _PathState(Enum):
    """What lies at a source's path now."""

    INTACT = auto()
    GROWN = auto()
    REPLACED = auto()
    MISSING = auto()


class _Content(NamedTuple):
    digest: str
    prefix_digests: frozenset[str] = frozenset()


def stored_name(location: Location) -> str:
    """The path as it is stored, with "?" for bytes that are not UTF-8."""
    return location.name.encode(errors="replace").decode()


class KnownFiles:
    """An index of sources, as they were before a command. It changes none of them."""

    def __init__(self, sources: Iterable[Source], locate: Locate, settings: Settings) -> None:
        self._locate = locate
        self._settings = settings
        self._by_stamp: dict[tuple[int, ...], list[Source]] = defaultdict(list)
        self._by_digest: dict[str, list[Source]] = defaultdict(list)
        self._by_path: dict[str, list[Source]] = defaultdict(list)
        self._contents: dict[str, _Content] = {}  # by path, of the files that have been identified so far
        self.sizes_by_head: dict[str, set[int]] = {}
        for source in sources:
            self._by_stamp[_without_ctime(source.stamp)].append(source)
            self._by_digest[source.digest].append(source)
            self._by_path[source.file].append(source)
            self.sizes_by_head.setdefault(source.head, set()).add(source.size)

    def match_by_stamp(self, location: Location, stamp: Stamp) -> Source | None:
        """The source that a file is, if its stamp shows that. At most the start of a renamed file is read."""
        name = stored_name(location)
        same_stamp = self._by_stamp.get(_without_ctime(stamp), [])
        same_path = [source for source in same_stamp if source.file == name]
        may_have_partition_columns = "=" in name  # which a rename would change, as in day=2025-06-10/
        if same_path:
            match = next((source for source in same_path if source.stamp == list(stamp)), None)
        elif same_stamp and stamp.inode and not (may_have_partition_columns or location.member):
            match = self._find_renamed(location, same_stamp)
        else:
            match = None
        if match:
            self._contents[name] = _Content(match.digest)
        return match

    def examine(self, location: Location) -> InputFile:
        """Fingerprints a file in this process."""
        file = fingerprints.fingerprint(location, self.sizes_by_head)
        if file.sample.startswith(PARQUET_MAGIC):  # its digest includes the columns in its folders' names
            file, _ = parquet_tables.recognise(file, self._settings)
        self.remember(file)
        return file

    def remember(self, file: InputFile) -> None:
        """Remembers what a path holds, so that it is not read again."""
        self._contents[stored_name(file.path)] = _Content(file.digest, file.prefix_digests)

    def at_path(self, name: str) -> list[Source]:
        """The sources that were last seen at a path, the oldest first."""
        return self._by_path.get(name, [])

    def with_digest(self, digest: str) -> list[Source]:
        return self._by_digest.get(digest, [])

    def match_by_content(self, file: InputFile) -> list[Source]:
        """The sources that the file can be: they have its content, and have its path or have left theirs."""
        same_digest = self.with_digest(file.digest)
        same_path = [source for source in same_digest if source.file == stored_name(file.path)]
        return same_path or [source for source in same_digest if self.has_left(source)]

    def prefixes_of(self, file: InputFile) -> list[Source]:
        """The shorter sources that the file starts with, the longest first."""
        digests = file.prefix_digests - {file.digest}
        prefixes = [source for digest in digests for source in self.with_digest(digest)]
        shorter = [source for source in prefixes if source.size < file.size]
        return sorted(shorter, key=lambda source: -source.size)

    def has_grown_into(self, source: Source, file: InputFile, stamp: Stamp) -> bool:
        """Whether a file that starts with the source is that file, rather than an archive or a later copy."""
        if source.is_written_over:
            return False
        if source.file == stored_name(file.path):
            return True
        has_same_inode = bool(stamp.inode) and source.stamp[2:3] == [stamp.inode]
        state = self._path_state(source)
        return state is _PathState.REPLACED or (state is _PathState.MISSING and has_same_inode)

    def has_left(self, source: Source) -> bool:
        """Whether the source's file is no longer at its path."""
        return self._path_state(source) in (_PathState.REPLACED, _PathState.MISSING)

    def is_intact(self, source: Source) -> bool:
        """Whether the source's path still holds exactly its content."""
        return self._path_state(source) is _PathState.INTACT

    def _path_state(self, source: Source) -> _PathState:
        if source.file not in self._contents:
            location = self._locate(source.file)
            if not location:
                return _PathState.MISSING
            try:
                if list(location.stamp()) == source.stamp:
                    return _PathState.INTACT
                self.examine(location)
            except InputError:
                return _PathState.REPLACED
        content = self._contents[source.file]
        if source.digest == content.digest:
            return _PathState.INTACT
        return _PathState.GROWN if source.digest in content.prefix_digests else _PathState.REPLACED

    def _find_renamed(self, location: Location, same_stamp: list[Source]) -> Source | None:
        """Of the sources with a file's inode, the one that starts like it and has left its own path."""
        with location.unpack() as content:
            head = fingerprints.head_digest(content.stream.read(HEAD_BYTES))
        for source in same_stamp:
            if source.head == head and not self._is_linked(source):
                return source
        return None

    def _is_linked(self, source: Source) -> bool:
        """Whether the source's inode is still at its path, so that another name of it is a link."""
        location = self._locate(source.file)
        return location is not None and _without_ctime(location.stamp()) == _without_ctime(source.stamp)


def _without_ctime(stamp: Sequence[int]) -> tuple[int, ...]:
    """The part of a stamp that a rename leaves as it is: size, time of modification and inode."""
    return tuple(stamp[:3])
