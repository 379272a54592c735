"""Input files behind a URI, reached through the Hadoop filesystems that Spark is configured with."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from pyspark.sql import SparkSession

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files import hadoop
from topiclib.ingest.sources.locations import Location, Stamp


@dataclass(frozen=True)
class HadoopFile(Location):
    path: str  # as Spark takes it
    size: int
    modified: int  # in milliseconds
    start: Callable[[], Any] | None = field(compare=False)  # gives an FSDataInputStream, on the driver
    content: bytes = b""  # on an executor, once Spark has read it whole

    needs_jvm = True

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"start": None}

    def stamp(self) -> Stamp:
        return Stamp(self.size, self.modified * 10**6)

    def open(self) -> BinaryIO:
        if not self.start:
            return io.BytesIO(self.content)
        with _explained(self.name):
            return hadoop.reader(self.start(), self.size, lambda: _explained(self.name))


def find(uri: str, spark: Callable[[], SparkSession]) -> list[HadoopFile]:
    shown = without_password(uri)
    if re.match(r"(?i)https?:", uri):
        raise InputError(f"Spark cannot read from the web: download {shown} first")
    session: Any = spark()
    new_path = hadoop.hadoop_package(session, uri).Path

    def walk(status: Any) -> Iterator[HadoopFile]:
        path = status.getPath()
        if status.isDirectory():
            for child in filesystem.listStatus(path):
                yield from walk(child)
        else:
            text = path.toString()
            size = status.getLen()
            modified = status.getModificationTime()
            yield HadoopFile(without_password(text), text, size, modified, lambda: filesystem.open(path))

    with _explained(shown):
        root = new_path(uri)
        filesystem = root.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        matches = [filesystem.getFileStatus(root)] if filesystem.exists(root) else filesystem.globStatus(root)
        if files := [file for match in matches or () for file in walk(match)]:
            return sorted(files, key=str)
    raise InputError(f"{shown} holds no input file" if matches else f"no file matches {shown}")


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with hadoop.explained(name):
            yield
    except OSError as error:
        raise InputError(str(error).replace("cannot reach", "cannot read", 1)) from None
