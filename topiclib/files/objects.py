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
from typing import TYPE_CHECKING, BinaryIO, cast

from xxhash import xxh3_64_intdigest

from topiclib.core.errors import InputError
from topiclib.core.privacy import without_password
from topiclib.files import lease, object_globs
from topiclib.files.buckets import ONE_REQUEST_BYTES, Bucket, as_prefix
from topiclib.files.folder import DeletedCopies, Folder, GetSession, SkipRule, Stamp, no_files_error
from topiclib.files.streams import ranged_stream

if TYPE_CHECKING:
    from obstore import ObjectMeta


@dataclass(frozen=True)
class ObjectFolder(Folder):
    bucket: Bucket
    key: str

    has_connector = False

    @classmethod
    def at(cls, location: str, spark: GetSession | None = None) -> ObjectFolder:
        scheme, bucket_name, key = _split_uri(location)
        if not re.fullmatch(r"[\w.-]+", bucket_name):
            raise InputError(
                f"{without_password(location)} does not start with a bucket's name. "
                "Keys belong in the environment"
            )
        try:
            return cls(_open_bucket(f"{scheme.lower()}://{bucket_name}"), "") / key
        except OSError as error:
            raise InputError(str(error)) from None

    @classmethod
    def find(cls, pattern: str, skip: SkipRule, spark: GetSession | None) -> dict[Folder, Stamp | None]:
        """A "//" may be part of the keys. If nothing matches that way, it means "/", as on a disk."""
        folder = cls.at(pattern)
        bucket = folder.bucket
        literal_key = _split_uri(pattern)[2].rstrip("/")
        matches = []
        try:
            if literal_key != folder.key and bucket.can_address(literal_key):
                matches = object_globs.expand(bucket, literal_key)
            if not matches:
                matches = object_globs.expand(bucket, folder.key)
        except OSError as error:
            raise InputError(str(error)) from None
        # Folders' markers are empty objects, and an empty file has nothing to count.
        stamps = {cls(bucket, meta["path"]): _stamp_of(meta) for meta in matches if meta["size"]}
        if not stamps:
            raise no_files_error(pattern, has_matches=bool(matches))
        return {file: stamps[file] for file in sorted(stamps, key=str) if not skip(str(file))}

    @property
    def storage_options(self) -> dict[str, str]:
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
        paths = {*listing.prefixes, *(meta["path"] for meta in listing.objects)} - {self.key}
        names = {path.removeprefix(prefix).removesuffix("/") for path in paths}
        return names - {"", ".", ".."}  # a key may have such parts, but they would name another folder

    def open(self, name: str) -> BinaryIO:
        return self._open(name, self.size(name))

    def open_input(self, stamp: Stamp | None) -> BinaryIO:
        return self._open("", (stamp or self.stamp()).size)

    def read(self, name: str) -> bytes:
        return self.bucket.read(self._key(name))

    def stamp(self, name: str = "") -> Stamp:
        return _stamp_of(self.bucket.head(self._key(name)))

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
        """Does nothing, since an upload that the store has accepted is durable."""

    def restrict(self, name: str) -> None:
        """Does nothing, since a bucket has its own policies."""

    def lock(self) -> AbstractContextManager[Callable[[], None]]:
        return lease.acquire(self)

    def _open(self, name: str, size: int) -> BinaryIO:
        return ranged_stream(partial(self.bucket.read_range, self._key(name)), size)

    def _key(self, name: str) -> str:
        """The key of a name. The root's own key is not normalised, since an input's may have "//"."""
        return posixpath.normpath(f"/{self.key}/{name}").strip("/") if name else self.key


def _split_uri(uri: str) -> tuple[str, str, str]:
    """The scheme, the bucket's name, and the key as it was typed."""
    scheme, _, path = uri.partition("://")
    bucket_name, _, key = path.partition("/")
    return scheme, bucket_name, key


def _stamp_of(meta: ObjectMeta) -> Stamp:
    """A store's times are in whole seconds, so a hash of the ETag stands in for ctime."""
    return Stamp(
        size=meta["size"],
        modified=int(meta["last_modified"].timestamp()) * 10**9,
        changed=xxh3_64_intdigest(str(meta["e_tag"]).encode()) % 2**63,
    )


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
