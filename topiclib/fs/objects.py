"""Files in S3, Google Cloud Storage or Azure's blobs, reached from Python alone."""

from __future__ import annotations

import html
import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, BinaryIO, cast

from obstore import exceptions
from obstore.store import from_url

from topiclib.errors import InputError
from topiclib.fs import lease, streams
from topiclib.fs.folder import Folder
from topiclib.text.privacy import without_password

ONE_REQUEST_BYTES = 64 << 20

# These go with a folder to the executors, as Spark hands the keys to Hadoop. Each node has its own role.
_SHARED_VARIABLES = (
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    *("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL"),
)


@dataclass(frozen=True)
class ObjectFolder(Folder):
    bucket: str  # with its scheme
    key: str
    config: tuple[tuple[str, str], ...] = field(repr=False)

    has_connector = False

    @classmethod
    def at(cls, uri: str) -> ObjectFolder:
        scheme, _, rest = uri.partition("://")
        bucket, _, key = rest.partition("/")
        if not re.fullmatch(r"[\w.-]+", bucket):
            raise InputError(
                f"{without_password(uri)} does not start with a bucket's name. Keys belong in the environment"
            )
        shared = _SHARED_VARIABLES if scheme.lower() == "s3" else ()
        config = tuple((name.lower(), os.environ[name]) for name in shared if os.environ.get(name))
        return cls(f"{scheme.lower()}://{bucket}", "", config) / key

    def __str__(self) -> str:
        return self.spark_path()

    def __truediv__(self, name: str) -> ObjectFolder:
        return replace(self, key=self._key(name))

    def spark_path(self, name: str = "") -> str:
        return f"{self.bucket}/{self._key(name)}".rstrip("/")

    def objects(self) -> Sequence[Any]:
        """What the store says of each file below the folder."""
        with self._store() as store:
            found = [one for page in store.list(self.key or None, chunk_size=1000) for one in page]
        return [one for one in found if one["path"] != self.key]  # consoles mark a folder with an object

    def about(self, name: str = "") -> Any:
        with self._store(name) as store:
            return store.head(self._key(name))

    def list(self) -> list[str]:
        return sorted(one["path"].removeprefix(f"{self.key}/") for one in self.objects())

    def children(self) -> set[str]:
        with self._store() as store:
            found = store.list_with_delimiter(self.key or None)
        paths = {*found["common_prefixes"], *(one["path"] for one in found["objects"])}
        return {posixpath.basename(path) for path in paths - {self.key}}

    def open(self, name: str) -> BinaryIO:
        return self.stream(name, self.size(name))

    def stream(self, name: str, size: int) -> BinaryIO:
        def fetch(start: int, length: int) -> memoryview:
            with self._store(name) as store:
                return memoryview(store.get_range(self._key(name), start=start, length=length))

        return streams.in_ranges(fetch, size)

    def read(self, name: str) -> bytes:
        with self._store(name) as store:
            return bytes(store.get(self._key(name)).bytes())

    def size(self, name: str) -> int:
        return self.about(name)["size"]

    @contextmanager
    def create(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        """An upload in parts cannot be conditional. Only tables are so large, and no two writes share one."""
        with tempfile.TemporaryFile() as stream:
            yield cast(BinaryIO, stream)
            is_large = stream.seek(0, os.SEEK_END) > ONE_REQUEST_BYTES
            if is_large and posixpath.basename(name) in (self / name / "..").children():
                raise FileExistsError(f"{self}/{name} exists")
            stream.seek(0)
            with self._store(name) as store:
                store.put(self._key(name), stream, mode="overwrite" if is_large else "create")

    def delete(self, name: str = "") -> None:
        keys = [one["path"] for one in (self / name).objects()] or [self._key(name)]
        with suppress(FileNotFoundError), self._store(name) as store:
            store.delete(keys)

    def sync(self, name: str) -> None:
        """Does nothing, since the store keeps what it has accepted."""

    def restrict(self, name: str) -> None:
        """Does nothing, since a bucket has its own policies."""

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.held(self)

    def _key(self, name: str) -> str:
        return posixpath.normpath(f"/{self.key}/{name}").strip("/")

    @contextmanager
    def _store(self, name: str = "") -> Iterator[Any]:
        """The bucket, with its failures as OSErrors of one line."""
        where = self.spark_path(name)
        try:
            yield _connected(self.bucket, self.config)
        except FileNotFoundError:
            raise FileNotFoundError(f"{where} does not exist") from None
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            raise FileExistsError(f"{where} exists") from None
        except (exceptions.BaseError, NotImplementedError, ValueError) as error:
            raise OSError(f"cannot reach {where}: {_cause(str(error))}") from None


@cache
def _connected(bucket: str, config: tuple[tuple[str, str], ...]) -> Any:
    """Plain HTTP is only ever used for an endpoint that was given with it."""
    options: Any = {"config": dict(config), "client_options": {"allow_http": True}}
    return from_url(bucket, **options)


def _cause(text: str) -> str:
    """The store's own words if it has any, since the rest of its answer may repeat the request's key."""
    if said := re.search(r"<Message>(.*?)</Message>", text):
        return html.unescape(said[1])
    return without_password(text.partition("\n")[0])[:300]
