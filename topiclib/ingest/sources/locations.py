"""Finds the files that paths, folders, globs and URIs name."""

from __future__ import annotations

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, ClassVar, NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files.folder import is_object_uri, is_uri, local_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Stamp(NamedTuple):
    """What the filesystem says of a file. While that stays the same, so does its content."""

    size: int
    modified: int  # in nanoseconds
    inode: int = 0
    changed: int = 0  # when it was last written or renamed, which no program can set back


@dataclass(frozen=True)
class Location(ABC):
    name: str  # as it is shown and stored

    needs_jvm: ClassVar[bool] = False  # whether only Spark's driver can open it

    def __str__(self) -> str:
        return self.name

    @property
    def pure(self) -> PurePosixPath:
        return PurePosixPath(self.name)

    @abstractmethod
    def open(self) -> BinaryIO:
        """A seekable stream."""

    @abstractmethod
    def stamp(self) -> Stamp:
        """What the filesystem says of the file, without reading it."""

    def matches(self, pattern: str) -> bool:
        """Matches a glob from the right, as in old/*.gz. One that ends in "/" names a folder."""
        return any(path.match(pattern) for path in (self.pure.parents if pattern[-1] == "/" else [self.pure]))


@dataclass(frozen=True)
class LocalFile(Location):
    path: Path

    def open(self) -> BinaryIO:
        try:
            if self.path.exists() and not self.path.is_file():
                raise InputError(f"cannot read {self}: it is a pipe or a device, and has to be read twice")
            return self.path.open("rb")
        except OSError as error:
            raise InputError(f"cannot read {self}: {error.strerror}") from None

    def stamp(self) -> Stamp:
        try:
            found = self.path.stat()
        except OSError as error:
            raise InputError(f"cannot read {self}: {error.strerror}") from None
        return Stamp(found.st_size, found.st_mtime_ns, found.st_ino % 2**63, found.st_ctime_ns)


def find(
    inputs: Sequence[str], is_own: Callable[[Path | str], bool], spark: Callable[[], SparkSession]
) -> list[Location]:
    """The files that the inputs name, each once, without the workspace's own. Only Hadoop's need Spark."""
    found: list[Location] = []
    for given in inputs:
        if not given:
            raise InputError("an input's name is empty")
        if is_object_uri(given):
            from topiclib.ingest.sources import objects

            found += [file for file in objects.find(given) if not is_own(file.name)]
        elif is_uri(given):
            from topiclib.ingest.sources import hadoop

            found += [file for file in hadoop.find(given, spark) if not is_own(file.name)]
        else:
            found += [LocalFile(str(path), path) for path in _local(given, is_own)]
    if not found:
        raise InputError(f"{without_password(inputs[0])} holds no input file")
    return list(dict.fromkeys(found))


def at(name: str, spark: Callable[[], SparkSession]) -> Location | None:
    """The file with exactly this path or URI, if there is one."""
    if not is_uri(name):
        return LocalFile(name, Path(name)) if os.path.isfile(name) else None  # noqa: PTH113
    try:
        return next((file for file in find([name], lambda _: False, spark) if file.name == name), None)
    except InputError:
        return None


def _local(given: str, is_own: Callable[[Path], bool]) -> list[Path]:
    path = local_path(given)
    pattern = given if given[0] not in "~/" and not given.startswith("file:") else str(path)
    matches = [str(path)] if os.path.lexists(path) else glob.glob(pattern, recursive=True)  # noqa: PTH207
    if files := [file for match in sorted(matches) for file in _walk(local_path(match), is_own, ())]:
        return files
    raise InputError(f"{given} holds no input file" if matches else f"no file matches {given}")


def _walk(path: Path, is_own: Callable[[Path], bool], above: tuple[Path, ...]) -> Iterator[Path]:
    if is_own(path):
        return
    if not path.is_dir():
        yield path
    elif path.resolve() not in above:  # links can loop
        try:
            children = sorted(path.iterdir())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        for child in children:
            yield from _walk(child, is_own, (*above, path.resolve()))
