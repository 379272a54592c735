"""Opens a command's workspace, and writes its output."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from topiclib.cli.options import load_settings
from topiclib.core.errors import LostWorkError
from topiclib.core.formatting import pluralize
from topiclib.core.processes import Workers, available_cores
from topiclib.tracking.startup import import_mlflow

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.pipeline.context import Context


ATTEMPTS = 3


def run_in_workspace(
    work: Callable[[Context], None],
    workspace: str,
    config: Path | None,
    overrides: list[str] | None,
    keeps_log: bool = True,
    logs_to_mlflow: bool = False,
) -> None:
    """Starts again if Spark has lost work that is not stored yet. A fit then resumes."""
    with closing(_start_helper(logs_to_mlflow)) as background:
        settings = load_settings(config, overrides)
        from topiclib.pipeline.context import open_context

        for attempt in range(1, ATTEMPTS + 1):
            try:
                with open_context(workspace, settings, background, keeps_log) as context:
                    return work(context)
            except LostWorkError as error:
                if attempt == ATTEMPTS:
                    raise
                print(f"warning: {error}; starting again", file=sys.stderr)


def _start_helper(logs_to_mlflow: bool) -> Workers:
    """If the command `logs_to_mlflow`, another process starts that, before this one imports anything slow."""
    has_worker = logs_to_mlflow and "mlflow" not in sys.modules and available_cores() > 1
    helper = Workers(1 if has_worker else 0)
    helper.submit(signal.signal, signal.SIGINT, signal.SIG_IGN)  # it must still end a run
    helper.submit(os.nice, 3)  # where cores are few, the command's own work comes first
    helper.submit(gc.disable)  # nearly all that it makes are imports, which stay
    helper.submit(import_mlflow)
    return helper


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
