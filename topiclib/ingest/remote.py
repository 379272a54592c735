"""Input files behind a URI, reached through the Hadoop filesystems that Spark is configured with."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from pyspark.sql import SparkSession

from topiclib.errors import InputError
from topiclib.ingest.locations import Location
from topiclib.spark import failures

_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class RemoteFile(Location):
    path: str  # as Spark takes it
    encoded: str  # as Spark gives it in `_metadata.file_path`
    size: int
    start: Callable[[], Any] = field(compare=False)  # gives an FSDataInputStream

    def open(self) -> BinaryIO:
        with _explained(self.name):
            return io.BufferedReader(_Stream(self, self.start()), _BUFFER_BYTES)


class _Stream(io.RawIOBase):
    def __init__(self, file: RemoteFile, stream: Any) -> None:
        self._file, self._stream, self._at = file, stream, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if (wanted := min(len(buffer), self._file.size - self._at)) <= 0:
            return 0
        with _explained(self._file.name):
            self._stream.seek(self._at)
            content = self._stream.readNBytes(wanted)
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


def find(uri: str, spark: Callable[[], SparkSession]) -> list[RemoteFile]:
    shown = _without_password(uri)
    if re.match(r"(?i)https?:", uri):
        raise InputError(f"Spark cannot read from the web: download {shown} first")
    session: Any = spark()
    new_path = session._jvm.org.apache.hadoop.fs.Path

    def walk(status: Any) -> Iterator[RemoteFile]:
        path = status.getPath()
        if status.isDirectory():
            for child in filesystem.listStatus(path):
                yield from walk(child)
        else:
            text = path.toString()
            encoded = new_path(text).toUri().toString()
            yield RemoteFile(
                _without_password(text), text, encoded, status.getLen(), lambda: filesystem.open(path)
            )

    with _explained(shown):
        root = new_path(uri)
        filesystem = root.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        matches = [filesystem.getFileStatus(root)] if filesystem.exists(root) else filesystem.globStatus(root)
        if files := [file for match in matches or () for file in walk(match)]:
            return sorted(files, key=str)
    raise InputError(f"{shown} holds no input file" if matches else f"no file matches {shown}")


def _without_password(text: str) -> str:
    return re.sub(r"(://[^/:@\s]*):[^/@\s]*@", r"\1@", text)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not failures.is_from_spark(error):
            raise
        cause = _without_password(failures.describe(error).removeprefix("Spark failed: "))
        if re.search("No FileSystem for scheme|Class .* not found", cause):
            cause = "Spark has no connector for such URIs. docs/cluster.md says how to add one"
        raise InputError(f"cannot read {name}: {cause}") from None
