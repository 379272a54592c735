"""Requests to an object store, by exact key. Each cloud has a subclass for what it does differently."""

from __future__ import annotations

import html
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from obstore import exceptions
from obstore.store import from_url

from topiclib.core.privacy import without_password
from topiclib.files.folder import DeletedCopies

if TYPE_CHECKING:
    from obstore import ObjectMeta

ONE_REQUEST_BYTES = 64 << 20  # also bounds the parts of a larger upload that are in flight together
SILENCE_SECONDS = 30.0  # after which a server counts as dead
SLOWEST_BYTES_PER_SECOND = 1 << 17  # of an upload: about 1 Mbit/s

_RENAME_ADVICE = "Rename that object, or give a path that leaves it out"

Pairs = tuple[tuple[str, str], ...]


class Listing(NamedTuple):
    """What lies directly in a folder."""

    prefixes: list[str]  # each ends with "/"
    objects: list[ObjectMeta]


class UnaddressableKeyError(OSError):
    """obstore has no way to name a key that the store allows."""


@dataclass(frozen=True)
class Bucket(ABC):
    """A bucket, which is pickled for the executors. Its failures are OSErrors.

    A prefix is empty or ends with "/".
    """

    url: str
    settings: Pairs = field(default=(), repr=False)  # obstore's configuration, which may hold keys

    @abstractmethod
    def deleted_copies(self, prefix: str) -> DeletedCopies | None:
        """Whether the store keeps what was deleted below the prefix. None if it is known not to."""

    def can_address(self, key: str) -> bool:
        """Whether a request can name this key."""
        return is_plain(key)

    def objects(self, prefix: str) -> list[ObjectMeta]:
        """All objects below the prefix, at any depth. Folders' markers may be among them."""
        with self._client(prefix) as client:
            return client.list(prefix or None, chunk_size=1000).collect()

    def listing(self, prefix: str) -> Listing:
        with self._client(prefix) as client:
            response = client.list_with_delimiter(prefix or None)
        return Listing([f"{path}/" for path in response["common_prefixes"]], response["objects"])

    def head(self, key: str) -> ObjectMeta:
        with self._client(key, self._download_headers()) as client:
            return client.head(key)

    def is_file(self, meta: ObjectMeta) -> bool:
        """Tells a file from a folder's marker, which obstore lists without its last "/"."""
        if meta["size"]:
            return True
        with suppress(FileNotFoundError), self._client(meta["path"]) as client:
            attributes = client.get(meta["path"], options={"head": True}).attributes
            return attributes.get("hdi_isfolder") != "true"  # Azure's tools mark a folder so
        return False

    def read(self, key: str) -> bytes:
        with self._client(key, self._download_headers()) as client:
            return bytes(client.get(key).bytes())

    def read_range(self, key: str, start: int, length: int) -> memoryview:
        with self._client(key, self._download_headers()) as client:
            return memoryview(client.get_range(key, start=start, length=length))

    def put_if_absent(self, key: str, content: bytes) -> None:
        with self._client(key, upload_bytes=len(content)) as client:
            client.put(key, content, mode="create")

    def put_in_parts(self, key: str, stream: BinaryIO) -> None:
        with self._client(key, upload_bytes=ONE_REQUEST_BYTES) as client:
            client.put(key, stream)

    def delete(self, key: str) -> None:
        """Deletes all below the key, or else the object of that name."""
        self._delete_objects([meta["path"] for meta in self.objects(as_prefix(key))] or [key])

    def delta_options(self) -> dict[str, str]:
        """The `storage_options` for deltalake, whose client can only limit a request as a whole."""
        return dict(self.settings) | {"allow_http": "true", "timeout": _timeout(ONE_REQUEST_BYTES)}

    def _delete_objects(self, keys: Sequence[str]) -> None:
        keys = [key for key in keys if key]  # the bucket itself is no object
        if not keys:
            return
        try:
            with self._client(keys[0]) as client:
                client.delete(keys)
        except FileNotFoundError:  # Google and Azure report a missing key, and obstore skips the others
            if len(keys) > 1:
                half = len(keys) // 2
                self._delete_objects(keys[:half])
                self._delete_objects(keys[half:])

    def _download_headers(self) -> Pairs:
        return ()

    def _credential_provider(self) -> Callable[[], Any] | None:
        """None leaves signing in to obstore."""
        return None

    @contextmanager
    def _client(self, key: str, headers: Pairs = (), upload_bytes: int = 0) -> Iterator[Any]:
        """obstore's client for a request about the key, with its failures as OSErrors of one line."""
        where = self.uri(key)
        if not is_plain(key):
            raise UnaddressableKeyError(f"cannot reach {where}: its key is no plain path. {_RENAME_ADVICE}")
        provider = self._credential_provider()
        try:
            yield _obstore_client(self.url, self.settings, provider, headers, _timeout(upload_bytes))
        except FileNotFoundError:
            raise FileNotFoundError(f"{where} does not exist") from None
        except (exceptions.AlreadyExistsError, exceptions.PreconditionError):
            raise FileExistsError(f"{where} exists") from None
        except exceptions.InvalidPathError as error:
            raise UnaddressableKeyError(
                f"cannot list {where}: {describe_error(error)}. {_RENAME_ADVICE}"
            ) from None
        except (exceptions.BaseError, NotImplementedError, ValueError) as error:
            raise OSError(f"cannot reach {where}: {describe_error(error)}") from None

    def uri(self, key: str) -> str:
        return f"{self.url}/{key}".rstrip("/")


def as_prefix(key: str) -> str:
    return f"{key}/" if key else ""


def is_plain(key: str) -> bool:
    """Whether obstore can name a key or prefix: no control character, and no part is empty, "." or ".."."""
    return not re.search(r"(^|/)\.{0,2}/|(^|/)\.{1,2}$|[\x00-\x1f\x7f]", key)


def describe_error(error: Exception) -> str:
    """One line about an error: the store's message alone, since its full response may repeat credentials."""
    message = re.search(r"<Message>(.*?)</Message>", str(error))
    if message:
        return html.unescape(message[1])
    return without_password(str(error).partition("\n")[0])[:300]


def _timeout(upload_bytes: int) -> str:
    """How long to wait for a response. obstore counts the upload into that, since it sees no progress there.

    The upload's time is rounded up to a power of two, so that few clients are needed.
    """
    upload_seconds = upload_bytes // SLOWEST_BYTES_PER_SECOND
    if upload_seconds:
        upload_seconds = 2 ** math.ceil(math.log2(upload_seconds))
    return f"{round(1000 * (SILENCE_SECONDS + upload_seconds))}ms"


@lru_cache(maxsize=64)
def _obstore_client(
    url: str, settings: Pairs, provider: Callable[[], Any] | None, headers: Pairs, read_timeout: str
) -> Any:
    client_options = {
        "allow_http": True,  # only ever used for an endpoint that was given with it
        "default_headers": dict(headers),
        "read_timeout": read_timeout,
        "timeout": "1day",  # so a download may take its time while bytes arrive
    }
    options: Any = {"config": dict(settings), "client_options": client_options}
    return from_url(url, credential_provider=provider, **options)
