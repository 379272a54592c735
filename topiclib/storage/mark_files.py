"""A folder with the marks of erasures: a workspace's unfinished ones, or all that a published table has had.

<digest>.json   the marks of one call
<digest>.done   empty: a tracking store has been cleared of some marks
"""

import hashlib

from topiclib.files import records
from topiclib.files.folder import Folder
from topiclib.storage.traces import Marks


def read(folder: Folder) -> list[Marks]:
    return list(by_name(folder).values())


def by_name(folder: Folder) -> dict[str, Marks]:
    names = sorted(name for name in folder.children() if name.endswith(".json"))
    return {name: records.read(folder, name, Marks) for name in names}


def add(folder: Folder, marks: Marks) -> None:
    """Stores the marks, unless the folder has them. No file is ever replaced."""
    if not any(stored.includes(marks) for stored in read(folder)):
        records.write(folder, f"{_digest(marks)}.json", marks)


def note_cleared(folder: Folder, marks: Marks, store: str) -> None:
    folder.write(f"{_digest(marks, store)}.done", b"")


def is_cleared(folder: Folder, marks: Marks, store: str) -> bool:
    return f"{_digest(marks, store)}.done" in folder.children()


def _digest(marks: Marks, store: str = "") -> str:
    return hashlib.sha256(f"{marks.model_dump_json()}{store}".encode()).hexdigest()[:16]
