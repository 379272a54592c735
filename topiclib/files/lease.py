"""A lock made of files, for stores that have no other. It trusts no clock but each process's own.

As a heartbeat, the holder keeps creating the next numbered file. A process that sees no new file for
`EXPIRY_SECONDS` takes over by creating the next number itself. If two try, the store lets only one succeed.
"""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from topiclib.core.errors import TopiclibError
from topiclib.files import records
from topiclib.files.folder import Folder, busy_error

FOLDER = ".lease"
HEARTBEAT_SECONDS = 2.0
EXPIRY_SECONDS = 60.0


class _Lease:
    def __init__(self, folder: Folder, number: int) -> None:
        self._folder = folder
        self._number = number
        self._token = secrets.token_hex(8).encode()
        self._mutex = threading.Lock()

    def take_next(self) -> bool:
        """Creates the next numbered file. Returns False if another process has it, or a later one."""
        try:
            self._folder.write(records.name(self._number + 1), self._token)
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
        with self._mutex:
            return self._is_mine(self._number) and self.take_next()

    def release(self) -> None:
        with self._mutex:
            if self._is_mine(self._number):
                self._folder.delete(records.name(self._number))

    def _is_mine(self, number: int) -> bool:
        return self._folder.holds(records.name(number), self._token)


@contextmanager
def acquire(folder: Folder) -> Iterator[Callable[[], None]]:
    """Holds the lease, and yields a function that raises if it has been lost."""
    lease_folder = folder / FOLDER
    deadline = time.monotonic() + EXPIRY_SECONDS
    lease_folder.check_exclusive()
    number = _wait_for_expiry(lease_folder, deadline)
    if number is None:
        raise busy_error(folder)
    lease = _Lease(lease_folder, number)
    if not lease.take_next():
        raise busy_error(folder)
    ended = threading.Event()

    def keep_renewing() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # the next heartbeat may get through
                lease.renew()

    def check() -> None:
        if not lease.renew():
            raise TopiclibError(
                f"this command stalled, and another has taken over {folder}: nothing was stored"
            )

    heartbeat = threading.Thread(target=keep_renewing, daemon=True)
    heartbeat.start()
    try:
        yield check
    finally:
        ended.set()
        heartbeat.join()
        with suppress(OSError):  # it expires anyway
            lease.release()


def _wait_for_expiry(lease_folder: Folder, deadline: float) -> int | None:
    """The number to go on from: 0 if the lease is free, or the last if it expires. None if it is renewed."""
    first_seen = _last_number(lease_folder)
    latest = first_seen
    while latest and latest == first_seen and time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 4)
        latest = _last_number(lease_folder)
    return latest if latest in (0, first_seen) else None


def _last_number(lease_folder: Folder) -> int:
    return max(records.numbers(lease_folder), default=0)
