"""Finds the input files that paths, folders, globs and URIs name."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files.folder import Folder, GetSession, LocalFolder, SkipRule, Stamp, is_uri, local_path
from topiclib.files.opening import back_end_for
from topiclib.ingest.sources import unpacking

# Only files with such names are searched for members, so that no other has to be opened to be listed.
_ARCHIVE = re.compile(r"(?i).*\.(?:zip|xlsx|xlsm)(?=/|$)")


@dataclass(frozen=True)
class Location:
    """An input file on any back end. It is pickled for the workers.

    Each of several members of a zip archive, or sheets of a workbook, is a file such as logs.zip/access.log.
    """

    name: str  # the path or URI, as it is shown and stored
    place: Folder  # whose root is the file itself
    listed_stamp: Stamp | None = field(default=None, compare=False)  # from a listing, which saves a request
    content: bytes | None = field(default=None, compare=False, repr=False)  # if Spark has read it whole
    member: str | None = None  # its name in the archive or workbook at `place`

    def __str__(self) -> str:
        return self.name

    @property
    def pure_path(self) -> PurePosixPath:
        """The name as a path, for its suffix and its folders."""
        return PurePosixPath(self.name)

    @property
    def needs_jvm(self) -> bool:
        """Whether only Spark's driver can open the file."""
        return self.place.needs_jvm

    def open(self) -> BinaryIO:
        """A seekable stream to read from."""
        if self.content is not None:
            return io.BytesIO(self.content)
        with self._as_input_errors():
            return self.place.open_input(self.listed_stamp)

    @contextmanager
    def unpack(self) -> Iterator[unpacking.Content]:
        """The content, without any archive, compression or encoding around it."""
        with self.open() as raw, unpacking.unpack(self.name, raw, self.member) as content:
            yield content

    def stamp(self) -> Stamp:
        with self._as_input_errors():
            return self.listed_stamp or self.place.stamp()

    def matches(self, pattern: str) -> bool:
        """Matches a glob from the right, as in old/*.gz. One that ends in "/" names a folder."""
        if self.member and PurePosixPath(str(self.place)).match(pattern):
            return True
        if pattern.endswith("/"):
            return any(folder.match(pattern) for folder in self.pure_path.parents)
        return self.pure_path.match(pattern)

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot read {self}: {error.strerror or error}") from None


def find(inputs: Sequence[str], skip: SkipRule, spark: GetSession | None) -> list[Location]:
    """The files that the inputs name, each once. `skip` leaves some out, such as the workspace's own."""
    locations: list[Location] = []
    for pattern in inputs:
        if not pattern:
            raise InputError("an input's name is empty")
        if member := _locate_member(pattern, spark):
            locations.append(member)
            continue
        for file, stamp in back_end_for(pattern).find(pattern, skip, spark).items():
            locations += _members(Location(str(file), file, stamp))
    if not locations:
        raise InputError(f"{without_password(inputs[0])} holds no input file")
    return list(dict.fromkeys(locations))


def locate(name: str, spark: GetSession | None) -> Location | None:
    """The file with exactly this path or URI, if there is one."""
    return _locate_file(name, spark) or _locate_member(name, spark)


def archive_of(name: str) -> str | None:
    """The archive or workbook that a path leads into, as logs.zip/access.log does."""
    archive = _ARCHIVE.match(name.rpartition("/")[0])
    return archive[0] if archive else None


def _locate_file(name: str, spark: GetSession | None) -> Location | None:
    if not is_uri(name):
        return Location(name, LocalFolder(Path(name))) if os.path.isfile(name) else None  # noqa: PTH113
    try:
        files = back_end_for(name).find(name, lambda _: False, spark)
    except InputError:
        return None
    return next((Location(name, file, stamp) for file, stamp in files.items() if str(file) == name), None)


def _locate_member(name: str, spark: GetSession | None) -> Location | None:
    archive_name = archive_of(name)
    if not archive_name:
        return None
    member = name[len(archive_name) + 1 :]
    archive = _locate_file(archive_name if is_uri(name) else str(local_path(archive_name)), spark)
    return next((file for file in _members(archive) if file.member == member), None) if archive else None


def _members(file: Location) -> list[Location]:
    """The members of an archive or a workbook that has several, and otherwise the file itself."""
    if not _ARCHIVE.fullmatch(file.name):
        return [file]
    try:
        with file.open() as raw:
            names = unpacking.members(file.name, raw)
    except InputError:  # reading the file will say so, unless the settings leave it out
        return [file]
    if len(names) < 2:
        return [file]
    return [replace(file, name=f"{file.name}/{member}", member=member) for member in names]
