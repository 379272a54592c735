"""The state of a long fit, kept outside its write, so that it outlives a crash. It names no user."""

import hashlib
import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

import numpy as np

from topiclib.core.version import __version__
from topiclib.files.folder import Folder

FOLDER = "checkpoints"
KEY = "[0-9a-f]{16}"


def clear(workspace: Folder) -> None:
    """Deletes the checkpoints of every task. The folder may hold somebody else's files too."""
    for name in (workspace / FOLDER).children():
        if re.fullmatch(KEY, name):
            workspace.delete(f"{FOLDER}/{name}")


class StoredCheckpoint:
    """`task` is all that decides the fit's result. Only the same task finds the checkpoint again."""

    def __init__(self, workspace: Folder, task: Any, seconds: float, say: Callable[[str], None]) -> None:
        key = hashlib.sha256(json.dumps([__version__, task], default=str).encode()).hexdigest()[:16]
        self._workspace = workspace
        self._name = f"{FOLDER}/{key}"
        self._folder = workspace / self._name
        self._seconds = seconds
        self._say = say
        self._saved = time.monotonic()

    def load(self) -> dict[str, np.ndarray]:
        for name in self._names()[-1:]:
            with suppress(BadZipFile, ValueError, EOFError), self._folder.open(name) as stream:
                arrays = dict(np.load(stream, allow_pickle=False))
                self._say(f"Resuming from the checkpoint at iteration {len(arrays['objectives'])}.")
                return arrays
        return {}

    def offer(self, arrays: dict[str, Any]) -> None:
        if time.monotonic() - self._saved < self._seconds:
            return
        earlier = self._names()
        with self._folder.create(f"{int(earlier[-1][:8]) + 1 if earlier else 1:08d}.npz") as stream:
            np.savez(stream, **arrays)
        self._workspace.sync(self._name)
        for name in earlier:
            self._folder.delete(name)
        self._saved = time.monotonic()

    def delete(self) -> None:
        self._workspace.delete(self._name)

    def _names(self) -> list[str]:
        return sorted(name for name in self._folder.children() if name.endswith(".npz"))
