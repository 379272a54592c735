"""Files behind a URI, reached through the Hadoop filesystems that Spark is configured with."""

from __future__ import annotations

import io
import posixpath
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, cast

from topiclib.core import spark_failures
from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files import lease
from topiclib.files.folder import OTHERS, DeletedCopies, Folder, GetSession, SkipRule, Stamp, no_files_error
from topiclib.files.streams import BUFFER_BYTES, ranged_stream

_ERROR_TYPES = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException|RemoteFileChangedException": FileExistsError,
}

ErrorTranslator = Callable[[str], AbstractContextManager[None]]  # takes the name to show in a message


@dataclass(frozen=True)
class HadoopFolder(Folder):
    hadoop: Any = field(compare=False)  # the Java package org.apache.hadoop.fs
    filesystem: Any = field(compare=False)
    root: str  # the scheme and the authority
    path: str

    needs_jvm = True

    @classmethod
    def at(cls, location: str, spark: GetSession | None = None) -> HadoopFolder:
        session = _classic_session(location, spark)
        try:
            with _as_os_errors(location):
                return cls._connect(location, session)
        except OSError as error:
            raise InputError(str(error)) from None

    @classmethod
    def find(cls, pattern: str, skip: SkipRule, spark: GetSession | None) -> dict[Folder, Stamp | None]:
        shown = without_password(pattern)
        if re.match(r"(?i)https?:", pattern):
            raise InputError(f"Spark cannot read from the web: download {shown} first")
        session = _classic_session(pattern, spark)
        with _as_input_errors(shown):
            folder = cls._connect(pattern, session)
            path = folder.hadoop.Path(pattern)
            if folder.filesystem.exists(path):
                matches = [folder.filesystem.getFileStatus(path)]
            else:
                matches = list(folder.filesystem.globStatus(path) or ())
            stamps = {file: stamp for status in matches for file, stamp in _walk(folder, status)}
        if not stamps:
            raise no_files_error(shown, has_matches=bool(matches))
        return {file: stamps[file] for file in sorted(stamps, key=str) if not skip(str(file))}

    @classmethod
    def _connect(cls, uri: str, session: Any) -> HadoopFolder:
        """Looks up the URI's filesystem in the session's JVM."""
        hadoop = session._jvm.org.apache.hadoop.fs
        path = hadoop.Path(uri)
        filesystem = path.getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        return cls(hadoop, filesystem, *_split_uri(filesystem.makeQualified(path).toString()))

    def __getstate__(self) -> dict[str, Any]:
        """A copy on an executor can only name its files, since Python has no JVM there."""
        return vars(self) | {"hadoop": None, "filesystem": None}

    def __str__(self) -> str:
        return without_password(self.spark_path())

    def __truediv__(self, name: str) -> HadoopFolder:
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, name)))

    def spark_path(self, name: str = "") -> str:
        return self.root + (self / name).path

    def list(self) -> list[str]:
        names = []
        with suppress(FileNotFoundError), _as_os_errors(str(self)):
            files = self.filesystem.listFiles(self._java_path(), True)
            while files.hasNext():
                names.append(posixpath.relpath(files.next().getPath().toUri().getPath(), self.path))
        return sorted(names)

    def children(self) -> set[str]:
        with suppress(FileNotFoundError), _as_os_errors(str(self)):
            return {status.getPath().getName() for status in self.filesystem.listStatus(self._java_path())}
        return set()

    def open(self, name: str) -> BinaryIO:
        return self._open(name, self.size(name), _as_os_errors)

    def open_input(self, stamp: Stamp | None) -> BinaryIO:
        return self._open("", (stamp or self.stamp()).size, _as_input_errors)

    def stamp(self, name: str = "") -> Stamp:
        with _as_os_errors(str(self)):
            return _stamp_of(self.filesystem.getFileStatus(self._java_path(name)))

    @contextmanager
    def create(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        """In an object store, the file appears when its upload ends. Elsewhere it is renamed into place."""
        with _as_os_errors(str(self)):
            target = self._java_path(name)
            is_upload = self.filesystem.hasPathCapability(target, "fs.capability.outputstream.abortable")
            if is_upload:
                partial = target
            else:
                partial = self.hadoop.Path(target.getParent(), f".partial-{secrets.token_hex(8)}")
            builder = self.filesystem.createFile(partial).recursive().overwrite(False)
            stream = builder.opt("fs.option.create.conditional.overwrite", "true").build()
            try:
                if private and not is_upload:
                    self._set_mode(partial, 0o600)
                with io.BufferedWriter(_Writer(stream), BUFFER_BYTES) as buffered:
                    yield cast(BinaryIO, buffered)
                if stream.hasCapability("hsync"):
                    stream.hsync()
                stream.close()
                if not is_upload and not self._rename_if_absent(partial, target):
                    raise FileExistsError(f"{self}/{name} exists")
            except BaseException:
                if is_upload:
                    stream.abort()
                else:
                    self.filesystem.delete(partial, False)
                raise

    def delete(self, name: str = "") -> None:
        with _as_os_errors(str(self)):
            self.filesystem.delete(self._java_path(name), True)

    def deleted_copies(self) -> DeletedCopies:
        return DeletedCopies(
            certain=False,
            advice=f"The store behind {self} may keep deleted files, in snapshots, as earlier versions or by "
            "soft delete. Delete those with the store's own tools, or wait until they expire.",
        )

    def sync(self, name: str) -> None:
        """Does nothing, since in these stores a closed file is durable."""

    def restrict(self, name: str) -> None:
        """Restricting the top folder is enough, and takes one call. An object store has its own policies."""
        with suppress(OSError), _as_os_errors(str(self)):
            top = self._java_path(name.partition("/")[0])
            mode = self.filesystem.getFileStatus(top).getPermission().toShort()
            if mode & OTHERS:
                self._set_mode(top, mode & ~OTHERS)

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.acquire(self)

    def _java_path(self, name: str = "") -> Any:
        return self.hadoop.Path(self.spark_path(name))

    def _set_mode(self, java_path: Any, mode: int) -> None:
        self.filesystem.setPermission(java_path, self.hadoop.permission.FsPermission(f"{mode:o}"))

    def _rename_if_absent(self, source: Any, target: Any) -> bool:
        return not self.filesystem.exists(target) and self.filesystem.rename(source, target)

    def _open(self, name: str, size: int, translate_errors: ErrorTranslator) -> BinaryIO:
        """A Python stream over Hadoop's FSDataInputStream."""
        shown = str(self)
        with translate_errors(shown):
            stream = self.filesystem.open(self._java_path(name))

        def fetch(start: int, length: int) -> bytes:
            with translate_errors(shown):
                stream.seek(start)
                return stream.readNBytes(length)

        return ranged_stream(fetch, size, stream.close)


class _Writer(io.RawIOBase):
    """A Python stream over Hadoop's FSDataOutputStream."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._position = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, content: Any) -> int:
        part = bytes(content[:BUFFER_BYTES])
        self._stream.write(part)
        self._position += len(part)
        return len(part)


def _classic_session(uri: str, spark: GetSession | None) -> Any:
    """A Spark session with a JVM, to reach the URI through."""
    session = spark() if spark else None
    if not session:
        raise InputError("such a URI is reached through Spark: start a session first")
    if not hasattr(session, "_jvm"):
        raise InputError(
            f"{without_password(uri)} is reached through Hadoop, which Spark Connect does not offer: use a "
            "mounted path, or a URI that starts with s3://, gs:// or az://"
        )
    return session


def _walk(folder: HadoopFolder, status: Any) -> Iterator[tuple[HadoopFolder, Stamp]]:
    """The files at or below a FileStatus of the folder's filesystem."""
    if status.isDirectory():
        for child in folder.filesystem.listStatus(status.getPath()):
            yield from _walk(folder, child)
    else:
        root, path = _split_uri(status.getPath().toString())
        yield replace(folder, root=root, path=path), _stamp_of(status)


def _split_uri(uri: str) -> tuple[str, str]:
    """The scheme with the authority, and the path. Hadoop takes "?" and "#" as part of a path."""
    path = re.sub(r"^[^:/]+:(//[^/]*)?", "", uri)
    return uri.removesuffix(path), path or "/"


def _stamp_of(status: Any) -> Stamp:
    return Stamp(status.getLen(), status.getModificationTime() * 10**6)


@contextmanager
def _as_os_errors(name: str) -> Iterator[None]:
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
        java_class = error.java_exception.getClass().getName() if hasattr(error, "java_exception") else ""
        error_types = (kind for pattern, kind in _ERROR_TYPES.items() if re.search(pattern, java_class))
        raise next(error_types, OSError)(without_password(f"cannot reach {name}: {cause}")) from None


@contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    """Turns Hadoop's exceptions into InputErrors, so that an unreachable input is not called damaged."""
    try:
        with _as_os_errors(name):
            yield
    except OSError as error:
        raise InputError(str(error).replace("cannot reach", "cannot read", 1)) from None
