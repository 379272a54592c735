"""Finds the input files that paths, folders, globs and URIs name."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files.folder import Folder, GetSession, LocalFolder, SkipRule, Stamp, is_uri
from topiclib.files.opening import back_end_for


@dataclass(frozen=True)
class Location:
    """An input file on any back end. It is pickled for the workers."""

    name: str  # the path or URI, as it is shown and stored
    place: Folder  # whose root is the file itself
    listed_stamp: Stamp | None = field(default=None, compare=False)  # from a listing, which saves a request
    content: bytes | None = field(default=None, compare=False, repr=False)  # if Spark has read it whole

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

    def stamp(self) -> Stamp:
        with self._as_input_errors():
            return self.listed_stamp or self.place.stamp()

    def matches(self, pattern: str) -> bool:
        """Matches a glob from the right, as in old/*.gz. One that ends in "/" names a folder."""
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
        files = back_end_for(pattern).find(pattern, skip, spark)
        locations += [Location(str(file), file, stamp) for file, stamp in files.items()]
    if not locations:
        raise InputError(f"{without_password(inputs[0])} holds no input file")
    return list(dict.fromkeys(locations))


def locate(name: str, spark: GetSession | None) -> Location | None:
    """The file with exactly this path or URI, if there is one."""
    if not is_uri(name):
        return Location(name, LocalFolder(Path(name))) if os.path.isfile(name) else None  # noqa: PTH113
    try:
        matches = find([name], lambda _: False, spark)
    except InputError:
        return None
    return next((location for location in matches if location.name == name), None)
