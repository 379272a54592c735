"""Opens a command's workspace, and writes its output."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from topiclib.core.formatting import pluralize

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.core.settings import Settings
    from topiclib.pipeline.context import Context


def open_workspace(
    workspace: str, settings: Settings, keeps_log: bool = True
) -> AbstractContextManager[Context]:
    from topiclib.pipeline import context

    return context.open_context(workspace, settings, keeps_log)


def say(text: str) -> None:
    print(text, flush=True)


def write_rows(batches: Iterator[pa.RecordBatch], output: Path | None) -> None:
    """Writes rows to a file, or as CSV to standard output."""
    from topiclib.pipeline.progress import Stages
    from topiclib.storage.export import to_csv, to_path, writer_for

    if output is None:
        to_csv(batches, sys.stdout.buffer)
        return
    writer_for(output)  # refuses an unknown suffix before any work is done
    first = [next(batches)]  # any start-up reports its own progress
    with Stages().stage("write", f"Writing {output}"):
        rows = to_path(chain(first, batches), output)
    print(f"Wrote {pluralize(rows, 'row')} to {output}.")
