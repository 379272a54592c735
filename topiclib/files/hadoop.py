"""Files behind a URI, reached through the Hadoop filesystems that Spark is configured with."""

from __future__ import annotations

import io
import posixpath
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from topiclib.core import spark_failures
from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files import lease
from topiclib.files.folder import OTHERS, DeletedCopies, Folder
from topiclib.files.streams import BUFFER_BYTES, in_ranges

_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException|RemoteFileChangedException": FileExistsError,
}


def reader(stream: Any, size: int, explain: Callable[[], AbstractContextManager[None]]) -> BinaryIO:
    """A Python stream over Hadoop's FSDataInputStream."""

    def fetch(start: int, length: int) -> bytes:
        with explain():
            stream.seek(start)
            return stream.readNBytes(length)

    return in_ranges(fetch, size, stream.close)


def hadoop_package(spark: Any, uri: str) -> Any:
    """The Java package org.apache.hadoop.fs."""
    if not hasattr(spark, "_jvm"):
        raise InputError(
            f"{without_password(uri)} is reached through Hadoop, which Spark Connect does not offer: use a "
            "mounted path, or a URI that starts with s3://, gs:// or az://"
        )
    return spark._jvm.org.apache.hadoop.fs


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._at = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._at

    def write(self, content: Any) -> int:
        part = bytes(content[:BUFFER_BYTES])
        self._stream.write(part)
        self._at += len(part)
        return len(part)


@dataclass(frozen=True)
class HadoopFolder(Folder):
    hadoop: Any  # the package org.apache.hadoop.fs
    filesystem: Any
    root: str  # the scheme and the authority
    path: str

    needs_jvm = True

    @classmethod
    def at(cls, uri: str, spark: Any) -> HadoopFolder:
        hadoop = hadoop_package(spark, uri)
        try:
            with explained(uri):
                filesystem = hadoop.Path(uri).getFileSystem(
                    spark._jsparkSession.sessionState().newHadoopConf()
                )
                whole = filesystem.makeQualified(hadoop.Path(uri))
        except OSError as error:
            raise InputError(str(error)) from None
        path = whole.toUri().getPath()
        return cls(hadoop, filesystem, whole.toString().removesuffix(path), path or "/")

    def __str__(self) -> str:
        return without_password(self.spark_path())

    def __truediv__(self, name: str) -> HadoopFolder:
        return HadoopFolder(
            self.hadoop, self.filesystem, self.root, posixpath.normpath(posixpath.join(self.path, name))
        )

    def spark_path(self, name: str = "") -> str:
        return self.root + (self / name).path

    def list(self) -> list[str]:
        names = []
        with suppress(FileNotFoundError), self._explained():
            files = self.filesystem.listFiles(self._at(), True)
            while files.hasNext():
                names.append(posixpath.relpath(files.next().getPath().toUri().getPath(), self.path))
        return sorted(names)

    def children(self) -> set[str]:
        with suppress(FileNotFoundError), self._explained():
            return {status.getPath().getName() for status in self.filesystem.listStatus(self._at())}
        return set()

    def open(self, name: str) -> BinaryIO:
        size = self.size(name)
        with self._explained():
            return reader(self.filesystem.open(self._at(name)), size, self._explained)

    def size(self, name: str) -> int:
        with self._explained():
            return int(self.filesystem.getFileStatus(self._at(name)).getLen())

    @contextmanager
    def create(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        """An object appears when its upload ends. In a filesystem, a single file is renamed into place."""
        with self._explained():
            target = self._at(name)
            uploads = self.filesystem.hasPathCapability(target, "fs.capability.outputstream.abortable")
            partial = (
                target
                if uploads
                else self.hadoop.Path(target.getParent(), f".partial-{secrets.token_hex(8)}")
            )
            builder = self.filesystem.createFile(partial).recursive().overwrite(False)
            stream = builder.opt("fs.option.create.conditional.overwrite", "true").build()
            try:
                if private and not uploads:
                    self.filesystem.setPermission(partial, self.hadoop.permission.FsPermission("600"))
                with io.BufferedWriter(_Writer(stream), BUFFER_BYTES) as buffered:
                    yield cast(BinaryIO, buffered)
                if stream.hasCapability("hsync"):
                    stream.hsync()
                stream.close()
                if not uploads and (
                    self.filesystem.exists(target) or not self.filesystem.rename(partial, target)
                ):
                    raise FileExistsError(f"{self}/{name} exists")
            except BaseException:
                if uploads:
                    stream.abort()
                else:
                    self.filesystem.delete(partial, False)
                raise

    def delete(self, name: str = "") -> None:
        with self._explained():
            self.filesystem.delete(self._at(name), True)

    def deleted_copies(self) -> DeletedCopies:
        return DeletedCopies(
            certain=False,
            advice=f"The store behind {self} may keep deleted files, in snapshots, as earlier versions or by "
            "soft delete. Delete those with the store's own tools, or wait until they expire.",
        )

    def sync(self, name: str) -> None:
        """Does nothing, since these stores keep what has been closed."""

    def restrict(self, name: str) -> None:
        """Closing the top folder is enough, and takes one call. An object store has its own policies."""
        with suppress(OSError), self._explained():
            top = self._at(name.partition("/")[0])
            mode = self.filesystem.getFileStatus(top).getPermission().toShort()
            if mode & OTHERS:
                self.filesystem.setPermission(top, self.hadoop.permission.FsPermission(f"{mode & ~OTHERS:o}"))

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.held(self)

    def _at(self, name: str = "") -> Any:
        return self.hadoop.Path(self.spark_path(name))

    def _explained(self) -> AbstractContextManager[None]:
        return explained(str(self))


@contextmanager
def explained(name: str) -> Iterator[None]:
    """Turns Hadoop's exceptions into OSErrors of one line."""
    try:
        yield
    except Exception as error:
        if not spark_failures.is_from_spark(error):
            raise
        cause = spark_failures.describe(error).removeprefix("Spark failed: ")
        if re.search("No FileSystem for scheme|Class .* not found", cause):
            cause = (
                "Spark has no connector for such URIs. Those that start with s3://, gs:// or az:// need none"
            )
        thrown = error.java_exception.getClass().getName() if hasattr(error, "java_exception") else ""
        kind = next((kind for pattern, kind in _ERRORS.items() if re.search(pattern, thrown)), OSError)
        raise kind(without_password(f"cannot reach {name}: {cause}")) from None
