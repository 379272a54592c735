"""A seekable stream over a file that is fetched in ranges."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

BUFFER_BYTES = 1 << 20

Fetch = Callable[[int, int], Any]  # takes an offset and a length, and returns those bytes


def ranged_stream(fetch: Fetch, size: int, close: Callable[[], None] = lambda: None) -> BinaryIO:
    return io.BufferedReader(_RangeReader(fetch, size, close), BUFFER_BYTES)


class _RangeReader(io.RawIOBase):
    def __init__(self, fetch: Fetch, size: int, close: Callable[[], None]) -> None:
        self._fetch = fetch
        self._size = size
        self._close = close
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        self._position = origins[whence] + offset
        return self._position

    def readall(self) -> bytes:
        content = bytearray(max(self._size - self._position, 0))
        return bytes(content[: self.readinto(content)])

    def readinto(self, buffer: Any) -> int:
        length = min(len(buffer), self._size - self._position)
        if length <= 0:
            return 0
        content = self._fetch(self._position, length)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._close()
