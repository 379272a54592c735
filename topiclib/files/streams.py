"""A seekable stream over a file that is fetched in ranges."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

BUFFER_BYTES = 1 << 20

Fetch = Callable[[int, int], Any]  # the bytes from a start, of a length


def in_ranges(fetch: Fetch, size: int, close: Callable[[], None] = lambda: None) -> BinaryIO:
    return io.BufferedReader(_Ranges(fetch, size, close), BUFFER_BYTES)


class _Ranges(io.RawIOBase):
    def __init__(self, fetch: Fetch, size: int, close: Callable[[], None]) -> None:
        self._fetch = fetch
        self._size = size
        self._close = close
        self._at = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readall(self) -> bytes:
        content = bytearray(max(self._size - self._at, 0))
        return bytes(content[: self.readinto(content)])

    def readinto(self, buffer: Any) -> int:
        if (wanted := min(len(buffer), self._size - self._at)) <= 0:
            return 0
        content = self._fetch(self._at, wanted)
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._close()
