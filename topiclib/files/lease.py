"""A lock made of files, for stores that have no other. It trusts no clock but each process's own.

The holder keeps creating the next numbered file. Whoever finds the last one unchanged for long enough takes
the next number instead, and of two who try, the store lets only one create it.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from topiclib.core.errors import TopiclibError
from topiclib.files import records
from topiclib.files.folder import Folder, busy

FOLDER = ".lease"
BEAT_SECONDS = 2.0
PATIENCE_SECONDS = 60.0


class _Lease:
    def __init__(self, folder: Folder, number: int) -> None:
        self._folder = folder
        self._number = number
        self._name = secrets.token_hex(8).encode()
        self._guard = threading.Lock()

    def take_next(self) -> bool:
        try:
            self._folder.write(records.name(self._number + 1), self._name)
        except FileExistsError:
            return False
        *earlier, last = records.numbers(self._folder)
        if last != self._number + 1:
            self._folder.delete(records.name(self._number + 1))
            return False
        self._number = last
        for number in earlier:
            self._folder.delete(records.name(number))
        return True

    def renew(self) -> bool:
        with self._guard:
            return self._is_mine(self._number) and self.take_next()

    def release(self) -> None:
        with self._guard:
            if self._is_mine(self._number):
                self._folder.delete(records.name(self._number))

    def _is_mine(self, number: int) -> bool:
        return self._folder.holds(records.name(number), self._name)


@contextmanager
def held(folder: Folder) -> Iterator[Callable[[], None]]:
    """Holds the lease, and yields a function that raises if it has been lost."""
    files = folder / FOLDER
    deadline = time.monotonic() + PATIENCE_SECONDS
    files.check_exclusive()
    seen = now = records.numbers(files)[-1:]
    while now and now == seen and time.monotonic() < deadline:
        time.sleep(BEAT_SECONDS / 4)
        now = records.numbers(files)[-1:]
    lease = _Lease(files, max(now, default=0))
    ended = threading.Event()
    if (now and now != seen) or not lease.take_next():
        raise busy(folder)

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(OSError):  # the next beat may get through
                lease.renew()

    def check() -> None:
        if not lease.renew():
            raise TopiclibError(
                f"this command stalled, and another has taken over {folder}: nothing was stored"
            )

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield check
    finally:
        ended.set()
        heart.join()
        with suppress(OSError):  # it expires anyway
            lease.release()
