"""A folder with the keyed hashes of what has been erased.

A workspace keeps those of its unfinished erasures, and a published table those of all that it has had.

<digest>.json   the hashes of one call
<digest>.done   empty: a tracking store has been cleared of one call's traces
"""

import hashlib

from topiclib.files import records
from topiclib.files.folder import Folder
from topiclib.storage.traces import HashedTraces


def read(folder: Folder) -> list[HashedTraces]:
    return list(by_name(folder).values())


def by_name(folder: Folder) -> dict[str, HashedTraces]:
    names = sorted(name for name in folder.children() if name.endswith(".json"))
    return {name: records.read(folder, name, HashedTraces) for name in names}


def add(folder: Folder, hashes: HashedTraces) -> None:
    """Stores the hashes, unless the folder has them. No file is ever replaced."""
    if not any(stored.includes(hashes) for stored in read(folder)):
        records.write(folder, f"{_digest(hashes)}.json", hashes)


def note_cleared(folder: Folder, hashes: HashedTraces, store: str) -> None:
    """Records that a tracking store has none of these traces any more."""
    folder.write(f"{_digest(hashes, store)}.done", b"")


def is_cleared(folder: Folder, hashes: HashedTraces, store: str) -> bool:
    return f"{_digest(hashes, store)}.done" in folder.children()


def _digest(hashes: HashedTraces, store: str = "") -> str:
    return hashlib.sha256(f"{hashes.model_dump_json()}{store}".encode()).hexdigest()[:16]
