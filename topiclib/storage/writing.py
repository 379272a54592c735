"""Opens a workspace for writing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from topiclib.files.folder import Folder
from topiclib.files.records import FORMAT_VERSION
from topiclib.storage.workspace import Transaction

_MARKER = "unfinished"  # in a write's scratch folder, so that the next writer can clear up after a dead one


@contextmanager
def transaction(folder: Folder) -> Iterator[Transaction]:
    """Locks the workspace, brings it to the current format, and commits when the block ends.

    An error leaves the workspace as it was at the last commit.
    """
    with folder.lock() as check_lock:
        write = Transaction(folder, check_lock)
        write.sweep((folder / "tmp").children())  # what killed writers have left
        try:
            write.scratch.write(_MARKER, b"")
            if write.manifest.format_version < FORMAT_VERSION:
                from topiclib.storage import (
                    migration,
                )  # it imports the models' libraries, which takes a second

                migration.upgrade(write)
            yield write
            write.commit()
        except BaseException:
            with suppress(OSError):  # the next writer does it, if the store is what failed
                write.sweep([write.id])
                write.restrict()
            raise
        write.restrict()
        write.sweep([write.id])
