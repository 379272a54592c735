"""The filesystem interface behind workspaces and saved models.

It asks only for what an object store can do: whole-file writes, create-if-absent, listing and deletion.
Nothing renames a folder. Names are relative to a root and separated by "/".
"""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

from topiclib.core.errors import InputError, TopiclibError
from topiclib.core.privacy import without_password

_URI = r"(?!file:)[A-Za-z][\w+.-]*://|(?:hdfs|viewfs|dbfs):/"

# What visitors did is nobody else's business on the machine. The umask decides what the group may do.
FILE_MODE = 0o660
FOLDER_MODE = 0o770
OTHERS = 0o007
SYNCS_AT_ONCE = 8


class DeletedCopies(NamedTuple):
    """A store keeps, or may keep, files that were deleted or replaced."""

    certain: bool  # whether such copies were seen
    advice: str  # where they lie, and what to do


class Folder(ABC):
    """A root and the files below it."""

    needs_jvm: ClassVar[bool] = False  # whether Python reaches it only through Spark's driver
    has_connector: ClassVar[bool] = True  # whether Spark itself can read and write there

    @abstractmethod
    def __truediv__(self, name: str) -> Folder: ...

    @abstractmethod
    def spark_path(self, name: str = "") -> str:
        """Where Spark finds `name`. Readers take it as a glob: see `escape_glob`."""

    @abstractmethod
    def list(self) -> list[str]:
        """The sorted names of all files at any depth; none if the folder does not exist."""

    @abstractmethod
    def children(self) -> set[str]:
        """The names of the files and folders directly in it."""

    @abstractmethod
    def open(self, name: str) -> BinaryIO:
        """A seekable stream to read from."""

    @abstractmethod
    def size(self, name: str) -> int:
        """A file's size in bytes."""

    @abstractmethod
    def create(self, name: str, private: bool = False) -> AbstractContextManager[BinaryIO]:
        """A stream to write to. The file appears whole when the block ends, or not at all.

        Raises FileExistsError if the name is taken, though a store may accept the same content again, as
        `write` does. Only its owner can read a private file.
        """

    @abstractmethod
    def delete(self, name: str = "") -> None:
        """Removes a file, or a folder with all it holds. A missing name is no error."""

    @abstractmethod
    def deleted_copies(self) -> DeletedCopies | None:
        """Whether the store keeps what was deleted below this folder. None if it is known not to."""

    @abstractmethod
    def sync(self, name: str) -> None:
        """Makes a file or a folder's files outlast a loss of power, whoever wrote them."""

    @abstractmethod
    def restrict(self, name: str) -> None:
        """Takes other accounts' access from a file or a folder's files, and from the folders above it."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        """Excludes other writers, and ends with the process. Raises TopiclibError if one is at work.

        It yields a function that raises if the lock has been lost.
        """

    def read(self, name: str) -> bytes:
        with self.open(name) as stream:
            return stream.read()

    def write(self, name: str, content: bytes, private: bool = False) -> None:
        """Unlike `create`, it needs no `sync`, and no loss of power can leave the file half written.

        A file that holds this very content is no conflict: a write can succeed, lose its answer, and be
        retried. So writers that compete for a name must write different contents.
        """
        try:
            self._write_if_absent(name, content, private)
        except FileExistsError:
            if not self.holds(name, content):
                raise

    def holds(self, name: str, content: bytes) -> bool:
        """Whether the file exists, with exactly this content."""
        try:
            return self.read(name) == content
        except FileNotFoundError:
            return False

    def _write_if_absent(self, name: str, content: bytes, private: bool) -> None:
        with self.create(name, private) as stream:
            stream.write(content)

    def check_exclusive(self) -> None:
        """Refuses a store that lets two writers create the same file. Locks and commits rest on that.

        The second writer starts first, so a client that only looks before it writes does not pass.
        """
        name = f".probe-{secrets.token_hex(8)}"
        try:
            with self.create(name):
                self.write(name, b"first")
        except FileExistsError:
            return
        finally:
            self.delete(name)
        raise InputError(
            f"the store behind {self} overwrites a file where it should refuse to create it, so two writers "
            "could lose each other's work. It needs conditional writes: upgrade the store or its connector"
        )


class LocalFolder(Folder):
    """A folder on a local or mounted disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __str__(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> LocalFolder:
        return LocalFolder(Path(os.path.normpath(self.path / name)))

    def spark_path(self, name: str = "") -> str:
        return f"file://{self.path / name}"

    def list(self) -> list[str]:
        return sorted(
            path.relative_to(self.path).as_posix() for path in self.path.rglob("*") if not path.is_dir()
        )

    def children(self) -> set[str]:
        return {path.name for path in self.path.glob("*")}

    def open(self, name: str) -> BinaryIO:
        return (self.path / name).open("rb")

    def size(self, name: str) -> int:
        return (self.path / name).stat().st_size

    @contextmanager
    def create(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        target = self.path / name
        make_folder(target.parent)
        partial = target.with_name(f".partial-{secrets.token_hex(8)}")
        partial.touch(0o600 if private else FILE_MODE, exist_ok=False)
        try:
            with partial.open("wb") as stream:
                yield stream
            os.link(partial, target)  # unlike a rename, this fails if the name is taken
        finally:
            partial.unlink(missing_ok=True)

    def _write_if_absent(self, name: str, content: bytes, private: bool) -> None:
        with self.create(name, private) as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        self.sync(name)

    def deleted_copies(self) -> None:
        """A disk keeps none."""

    def check_exclusive(self) -> None:
        """A hard link fails if its name is taken, on any disk."""

    def sync(self, name: str) -> None:
        paths = [*self._with_parents(name), self.path, self.path.parent]
        with ThreadPoolExecutor(SYNCS_AT_ONCE) as pool:  # a disk joins those that come together
            list(pool.map(_sync, paths))

    def restrict(self, name: str) -> None:
        umask = os.umask(0o077)
        os.umask(umask)
        for path in self._with_parents(name):
            mode = path.lstat().st_mode
            wanted = (FOLDER_MODE if stat.S_ISDIR(mode) else FILE_MODE) & ~umask
            if (mode & OTHERS or wanted & ~mode) and not stat.S_ISLNK(mode):
                with suppress(PermissionError):  # an executor's own account wrote it; its folder is closed
                    path.chmod(wanted | mode & stat.S_ISGID)

    def _with_parents(self, name: str) -> Sequence[Path]:
        """All that lies under the name, and then the folders from there up to the root, without the root."""
        target = self.path / name
        parents = [self.path / parent for parent in Path(name).parents[:-1]]
        return [*target.rglob("*"), target, *parents] if target.exists() else []

    def delete(self, name: str = "") -> None:
        target = self.path / name
        if target.is_dir():
            shutil.rmtree(target)
        else:
            target.unlink(missing_ok=True)
        with suppress(OSError):  # as in an object store, a folder goes with its last file
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    @contextmanager
    def lock(self) -> Iterator[Callable[[], None]]:
        from filelock import FileLock, Timeout

        made = [path for path in (self.path, *self.path.parents) if not path.exists()]
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            make_folder(self.path)
            (self.path / ".lock").touch(FILE_MODE)
            lock.acquire()
        except Timeout:
            raise busy(self) from None
        except OSError as error:
            raise InputError(f"cannot write to {self}: {error.strerror}") from None
        try:
            yield lambda: None
        finally:
            if self.children() == {".lock"}:  # a first write that stored nothing leaves nothing behind
                self.delete(".lock")
                with suppress(OSError):
                    for path in made:
                        path.rmdir()
            lock.release()


def make_folder(path: Path) -> None:
    """Makes a folder and any missing parents. They are closed to other accounts."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(FOLDER_MODE, exist_ok=True)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except PermissionError:  # a folder above the workspace may allow writing alone
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot sync a folder
            raise
    finally:
        os.close(descriptor)


def busy(folder: Folder) -> TopiclibError:
    return TopiclibError(f"another command is writing to {folder}; try again when it ends")


def is_uri(location: str) -> bool:
    """Whether it is anything but a path or a file: URI."""
    return bool(re.match(_URI, location))


def is_object_uri(location: str) -> bool:
    """Whether Python reaches it by itself. Other URIs are Hadoop's."""
    return location.lower().startswith(("s3://", "gs://", "az://"))


def local_path(location: str | os.PathLike[str]) -> Path:
    """The absolute path that a path or a file: URI names."""
    text = re.sub(r"^file:(//)?(?=/)", "", os.fspath(location))
    if re.match(r"[A-Za-z][\w+.-]*://", text):
        raise InputError(f"{without_password(text)}: only local and mounted paths are supported, not URIs")
    return Path(os.path.normpath(Path(text).expanduser().absolute()))


def escape_glob(path: str) -> str:
    """Makes Spark's readers take a path literally."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)
