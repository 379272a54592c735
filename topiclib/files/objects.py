"""Files in S3, Google Cloud Storage or Azure's blobs, reached from Python alone."""

from __future__ import annotations

import os
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import BinaryIO, cast

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files import lease, streams
from topiclib.files.buckets import ONE_REQUEST_BYTES, Bucket, as_prefix
from topiclib.files.folder import DeletedCopies, Folder


@dataclass(frozen=True)
class ObjectFolder(Folder):
    bucket: Bucket
    key: str

    has_connector = False

    @classmethod
    def at(cls, uri: str) -> ObjectFolder:
        scheme, _, rest = uri.partition("://")
        name, _, key = rest.partition("/")
        if not re.fullmatch(r"[\w.-]+", name):
            raise InputError(
                f"{without_password(uri)} does not start with a bucket's name. Keys belong in the environment"
            )
        try:
            return cls(_open_bucket(f"{scheme.lower()}://{name}"), "") / key
        except OSError as error:
            raise InputError(str(error)) from None

    @property
    def config(self) -> dict[str, str]:
        """The `storage_options` for deltalake. They may hold keys that expire, so ask anew for each write."""
        return self.bucket.delta_options()

    def __str__(self) -> str:
        return self.spark_path()

    def __truediv__(self, name: str) -> ObjectFolder:
        return replace(self, key=self._key(name))

    def spark_path(self, name: str = "") -> str:
        return self.bucket.uri(self._key(name))

    def list(self) -> list[str]:
        prefix = as_prefix(self.key)
        files = filter(self.bucket.is_file, self.bucket.objects(prefix))
        return sorted(file["path"].removeprefix(prefix) for file in files if file["path"] != self.key)

    def children(self) -> set[str]:
        prefix = as_prefix(self.key)
        listing = self.bucket.listing(prefix)
        paths = {*listing.prefixes, *(listed["path"] for listed in listing.objects)} - {self.key}
        names = {path.removeprefix(prefix).removesuffix("/") for path in paths}
        return names - {"", ".", ".."}  # a key may have such parts, but they would name another folder

    def open(self, name: str) -> BinaryIO:
        return self.stream(name, self.size(name))

    def stream(self, name: str, size: int) -> BinaryIO:
        return streams.in_ranges(partial(self.bucket.read_range, self._key(name)), size)

    def read(self, name: str) -> bytes:
        return self.bucket.read(self._key(name))

    def size(self, name: str) -> int:
        return self.bucket.head(self._key(name))["size"]

    @contextmanager
    def create(self, name: str, private: bool = False) -> Iterator[BinaryIO]:
        """An upload in parts cannot be conditional. Only tables are so large, and no two writes share one."""
        with tempfile.TemporaryFile() as stream:
            yield cast(BinaryIO, stream)
            is_large = stream.seek(0, os.SEEK_END) > ONE_REQUEST_BYTES
            stream.seek(0)
            if not is_large:
                self.write(name, stream.read())
            elif posixpath.basename(name) in (self / name / "..").children():
                raise FileExistsError(f"{self}/{name} exists")
            else:
                self.bucket.put_in_parts(self._key(name), cast(BinaryIO, stream))

    def _write_if_absent(self, name: str, content: bytes, private: bool) -> None:
        self.bucket.put_if_absent(self._key(name), content)

    def delete(self, name: str = "") -> None:
        self.bucket.delete(self._key(name))

    def deleted_copies(self) -> DeletedCopies | None:
        return self.bucket.deleted_copies(as_prefix(self.key))

    def sync(self, name: str) -> None:
        """Does nothing, since the store keeps what it has accepted."""

    def restrict(self, name: str) -> None:
        """Does nothing, since a bucket has its own policies."""

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.held(self)

    def _key(self, name: str) -> str:
        """The folder's own key stays exact, since an input's may have "//"."""
        return posixpath.normpath(f"/{self.key}/{name}").strip("/") if name else self.key


def _open_bucket(url: str) -> Bucket:
    """Each cloud's libraries are imported only when they are needed."""
    if url.startswith("s3:"):
        from topiclib.files import aws
        from topiclib.files.s3 import S3Bucket

        return S3Bucket(url, aws.settings(), aws.active_profile())
    if url.startswith("gs:"):
        from topiclib.files.gcs import GoogleBucket

        return GoogleBucket(url)
    from topiclib.files.azure import AzureBucket

    return AzureBucket(url)
