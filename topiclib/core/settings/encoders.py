"""The values of `pages.encoder`."""

import os
from pathlib import Path

from topiclib.core.errors import InputError

AUTO = "auto"
WORDS = "words"
NO_TEXT = "none"


def encoder_name(encoder: str | os.PathLike[str]) -> str:
    """A keyword in lower case, a folder's absolute path, or else a name on the hub."""
    if not isinstance(encoder, str | os.PathLike) or not str(encoder).strip():
        raise InputError(f"encoder must be a model's name, a folder, 'words' or 'none', not {encoder!r}")
    name = str(encoder).strip()
    if name.lower() in (AUTO, WORDS, NO_TEXT):
        return name.lower()
    if isinstance(encoder, os.PathLike) or name.startswith(("/", ".", "~")) or Path(name).is_dir():
        return str(Path(name).expanduser().absolute())
    return name
