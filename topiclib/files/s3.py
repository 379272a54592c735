"""What S3 does differently. botocore does what obstore cannot: keys such as `a//b`, and listing versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from topiclib.files import aws, lease
from topiclib.files.buckets import (
    SILENCE_SECONDS,
    Bucket,
    Listing,
    Pairs,
    UnaddressableKeyError,
    describe_error,
    is_plain,
)
from topiclib.files.folder import DeletedCopies

if TYPE_CHECKING:
    from obstore import ObjectMeta


@dataclass(frozen=True)
class S3Bucket(Bucket):
    profile: aws.AwsProfile | None = field(default=None, compare=False)

    def can_address(self, key: str) -> bool:
        return True

    def objects(self, prefix: str) -> list[ObjectMeta]:
        has_leading_slash = not prefix and "/" in self.listing("").prefixes  # obstore would list "/a" as "a"
        if not has_leading_slash:
            with suppress(UnaddressableKeyError):
                return super().objects(prefix)
        return self._botocore_listing(prefix).objects

    def listing(self, prefix: str) -> Listing:
        with suppress(UnaddressableKeyError):
            return super().listing(prefix)
        return self._botocore_listing(prefix, Delimiter="/")

    def head(self, key: str) -> ObjectMeta:
        if is_plain(key):
            return super().head(key)
        with self._botocore(key) as client:
            response = client.head_object(Key=key, **self._bucket_arguments())
        return _object_meta(response | {"Key": key, "Size": response["ContentLength"]})

    def is_file(self, meta: ObjectMeta) -> bool:
        return not is_plain(meta["path"]) or super().is_file(meta)

    def read_range(self, key: str, start: int, length: int) -> memoryview:
        if is_plain(key):
            return super().read_range(key, start, length)
        with self._botocore(key) as client:
            response = client.get_object(
                Key=key, Range=f"bytes={start}-{start + length - 1}", **self._bucket_arguments()
            )
            return memoryview(response["Body"].read())

    def delta_options(self) -> dict[str, str]:
        return super().delta_options() | dict(self._profile_keys())

    def deleted_copies(self, prefix: str) -> DeletedCopies | None:
        where = self.uri(prefix)
        how_to_purge = (
            "Delete them by their version ids, or let a lifecycle rule expire noncurrent versions there."
        )
        try:
            with self._botocore(prefix) as client:
                pages = client.get_paginator("list_object_versions").paginate(
                    Prefix=prefix, **self._bucket_arguments()
                )
                versions = (version for page in pages for version in page.get("Versions", ()))
                has_copies = any(map(_is_deleted_data, versions))
        except OSError:
            return DeletedCopies(
                certain=False,
                advice=f"If versioning is or was on, S3 keeps deleted files under {where} as noncurrent "
                f"versions, which could not be listed (that takes s3:ListBucketVersions). {how_to_purge}",
            )
        if not has_copies:
            return None
        return DeletedCopies(
            certain=True,
            advice=f"S3 still holds deleted files under {where} as noncurrent versions. {how_to_purge}",
        )

    def _delete_objects(self, keys: Sequence[str]) -> None:
        super()._delete_objects([key for key in keys if is_plain(key)])
        for key in keys:
            if not is_plain(key):
                with self._botocore(key) as client:
                    client.delete_object(Key=key, **self._bucket_arguments())

    def _credential_provider(self) -> aws.AwsProfile | None:
        if self.profile:
            self.profile.keys()  # fails here with a clear message, which obstore would bury
        return self.profile

    def _botocore_listing(self, prefix: str, **arguments: str) -> Listing:
        listing = Listing([], [])
        with self._botocore(prefix) as client:
            paginator = client.get_paginator("list_objects_v2")
            for page in paginator.paginate(Prefix=prefix, **arguments, **self._bucket_arguments()):
                listing.prefixes.extend(common["Prefix"] for common in page.get("CommonPrefixes", ()))
                for entry in page.get("Contents", ()):
                    is_marker = entry["Key"].endswith("/") and not entry["Size"]
                    if not is_marker:
                        listing.objects.append(_object_meta(entry))
        return listing

    def _bucket_arguments(self) -> dict[str, str]:
        """The arguments that every botocore call needs."""
        arguments = {"Bucket": self.url.removeprefix("s3://")}
        if _is_on(self.settings, "aws_request_payer"):
            arguments["RequestPayer"] = "requester"
        return arguments

    def _profile_keys(self) -> Pairs:
        """The profile's current keys, as settings."""
        if not self.profile:
            return ()
        keys = self.profile.keys()
        pairs = (("aws_access_key_id", keys.access_key_id), ("aws_secret_access_key", keys.secret_access_key))
        return (*pairs, ("aws_session_token", keys.token)) if keys.token else pairs

    @contextmanager
    def _botocore(self, key: str) -> Iterator[Any]:
        """botocore's client for a request about the key, with its failures as OSErrors of one line."""
        try:
            yield _botocore_client(self.settings + self._profile_keys())
        except (BotoCoreError, ClientError, ValueError) as error:
            if isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                raise FileNotFoundError(f"{self.uri(key)} does not exist") from None
            raise OSError(f"cannot reach {self.uri(key)}: {describe_error(error)}") from None


@lru_cache(maxsize=8)
def _botocore_client(settings: Pairs) -> Any:
    values = dict(settings)
    config = Config(
        read_timeout=SILENCE_SECONDS,
        signature_version=UNSIGNED if _is_on(settings, "aws_skip_signature") else None,
    )
    return Session().create_client(
        "s3",
        region_name=values.get("aws_region"),
        endpoint_url=values.get("aws_endpoint_url"),
        aws_access_key_id=values.get("aws_access_key_id"),
        aws_secret_access_key=values.get("aws_secret_access_key"),
        aws_session_token=values.get("aws_session_token"),
        config=config,
    )


def _is_on(settings: Pairs, name: str) -> bool:
    return dict(settings).get(name, "").lower() in ("1", "true", "on", "yes", "y", "requester")


def _is_deleted_data(version: dict[str, Any]) -> bool:
    """Every command that writes leaves versions of its lease and of empty markers. Those hold no data."""
    is_lease = version["Key"].split("/")[-2:-1] == [lease.FOLDER]
    return not version["IsLatest"] and version["Size"] > 0 and not is_lease


def _object_meta(entry: dict[str, Any]) -> ObjectMeta:
    return {
        "path": entry["Key"],
        "size": entry["Size"],
        "last_modified": entry["LastModified"],
        "e_tag": entry["ETag"],
        "version": None,
    }
