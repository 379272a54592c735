"""The options that commands share, and their way to settings, a workspace and the output."""

from __future__ import annotations

import datetime as dt
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from topiclib.core.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.core.settings import Settings
    from topiclib.pipeline.context import Context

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
Pairs = Annotated[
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
WORKSPACE = "workspace"


def settings_of(config: Path | None, pairs: list[str] | None) -> Settings:
    from topiclib.core.settings.loading import configure

    return configure(config, pairs or ())


def opened(workspace: str, settings: Settings, keeps_log: bool = True) -> AbstractContextManager[Context]:
    from topiclib.pipeline import context

    return context.opened(workspace, settings, keeps_log)


def execute(command: str, workspace: str, settings: Settings, **arguments: Any) -> None:
    from topiclib.pipeline import commands

    with opened(workspace, settings) as context:
        getattr(commands, command)(context, say, **arguments)


def say(text: str) -> None:
    print(text, flush=True)


def day_of(text: str | None) -> dt.date | None:
    try:
        return None if text is None else dt.date.fromisoformat(re.split("[T ]", text.strip())[0])
    except ValueError:
        raise InputError(f"--day takes a date such as 2025-03-01, not {text!r}") from None


def write(batches: Iterator[pa.RecordBatch], output: Path | None) -> None:
    from topiclib.core.formatting import counted
    from topiclib.pipeline.progress import Stages
    from topiclib.storage.export import to_csv, to_path, writer_for

    if output is None:
        to_csv(batches, sys.stdout.buffer)
        return
    writer_for(output)
    first = [next(batches)]  # any start-up reports its own progress
    with Stages().stage("write", f"Writing {output}"):
        rows = to_path(chain(first, batches), output)
    print(f"Wrote {counted(rows, 'row')} to {output}.")
