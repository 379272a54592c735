"""The options that several commands share, and their parsers."""

from __future__ import annotations

import datetime as dt
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from topiclib.core.errors import InputError

if TYPE_CHECKING:
    from topiclib.core.settings import Settings

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Log files, tables, folders, globs or URIs.")
]
Workspace = Annotated[
    str,
    typer.Option("--workspace", "-w", metavar="DIR", help="Where everything is stored: a folder or a URI."),
]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE.yaml", help="A file of settings.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, which wins over the file."),
]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="PATH", help="A .csv or .parquet file to write.")
]
Until = Annotated[
    str | None,
    typer.Option("--day", metavar="YYYY-MM-DD", help="The last day to take. By default, the newest."),
]
DEFAULT_WORKSPACE = "workspace"


def load_settings(config: Path | None, overrides: list[str] | None) -> Settings:
    from topiclib.core.settings.loading import configure

    return configure(config, overrides or ())


def parse_date(text: str) -> dt.date:
    """The date in an ISO date or timestamp."""
    try:
        return dt.date.fromisoformat(re.split("[T ]", text.strip())[0])
    except ValueError:
        raise InputError(f"--day takes a date such as 2025-03-01, not {text!r}") from None


def parse_optional_date(text: str | None) -> dt.date | None:
    return None if text is None else parse_date(text)
