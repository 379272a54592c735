"""Numbered JSON records with a format version. Creating one is what commits a write."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import BaseModel

from topiclib.core.errors import InputError
from topiclib.core.version import __version__
from topiclib.files.folder import Folder

Model = TypeVar("Model", bound=BaseModel)
Upgrade = Callable[[dict[str, Any]], dict[str, Any]]

FORMAT_VERSION = 3  # of all that topiclib stores
WRITER = f"topiclib {__version__}"


def name(number: int, prefix: str = "") -> str:
    """The file name of the record with this number."""
    return f"{prefix}{number:08d}.json"


def numbers(folder: Folder, prefix: str = "") -> list[int]:
    """The numbers of the records in a folder, oldest first."""
    matches = (re.fullmatch(rf"{prefix}(\d{{8}})\.json", file) for file in sorted(folder.children()))
    return [int(match[1]) for match in matches if match]


def read(folder: Folder, file: str, kind: type[Model], upgrade: Upgrade | None = None) -> Model:
    """Refuses a format newer than the default of `kind.format_version`, and upgrades an older one."""
    current_version = kind.model_fields["format_version"].default
    writer = None
    try:
        content = json.loads(folder.read(file))
        if content["format_version"] <= current_version:
            writer = content.get("written_by")
            is_older = content["format_version"] < current_version
            return kind.model_validate(upgrade(content) if upgrade and is_older else content)
    except (ValueError, KeyError, TypeError):
        if writer and writer != WRITER:  # it may have a kind of model, or a setting, that came later
            raise InputError(
                f"{folder}/{file} is from {writer}, and {WRITER} cannot read it: upgrade topiclib. "
                "If this one is the newer, the file is damaged"
            ) from None
        raise InputError(f"{folder}/{file} is damaged: restore it from a backup") from None
    raise InputError(
        f"{folder}/{file} has format version {content['format_version']}, and this topiclib reads up to "
        f"{current_version}: upgrade topiclib"
    )


def write(folder: Folder, file: str, record: BaseModel) -> None:
    folder.write(file, record.model_dump_json(indent=1).encode())
