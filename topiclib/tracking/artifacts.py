"""Finds and rewrites what a run's artifacts hold of some traces. They lie in a folder of this machine."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.core import catalogue
from topiclib.storage.traces import Traces
from topiclib.storage.workspace import REPORT
from topiclib.tracking.runs import PLOTS, SUMMARY

Edit = Callable[[pa.RecordBatch], pa.RecordBatch]

_NO_REPORT = "<p>This report showed data that were erased. <code>topiclib report</code> writes a new one.</p>"


def with_traces(run: Path, traces: Traces) -> list[Path]:
    """The run's files that have any, in the order in which to erase them.

    A plot cannot be searched, so all go if any other file has a page or a title. They go first, or a call
    that follows a kill could no longer tell.
    """
    files = [file for file in sorted(run.rglob("*")) if file.is_file() and file.stat().st_size]
    stale = [file for file in files if _holds(run, file, traces)]
    if traces.has_content and any(_holds(run, file, traces.only_content()) for file in stale):
        return [file for file in files if file.parent == run / PLOTS] + stale
    return stale


def erase(file: Path, traces: Traces) -> None:
    """Rewrites one of the files `with_traces`. One that cannot be read is left empty."""
    if file.name == REPORT:
        withdraw_report(file)
    elif file.name == SUMMARY:
        _write(file, traces.without_lines(_text(file)))
    elif file.suffix == ".json":
        _write(file, json.dumps(_with_placeholders(_example(file), traces)))
    elif file.suffix == ".parquet" and columns_of(file) is not None:
        rewrite_table(file, partial(traces.erased, user_columns(file)))
    else:
        _write(file, "")


def withdraw_report(file: Path) -> None:
    """The path of a user is drawn there, so taking the name out would not be enough."""
    _write(file, _NO_REPORT)


def rewrite_table(file: Path, edit: Edit) -> None:
    with (
        _replacing(file) as target,
        pq.ParquetFile(file) as old,
        pq.ParquetWriter(target, old.schema_arrow) as new,
    ):
        for batch in old.iter_batches():
            new.write_batch(edit(batch))


def columns_of(file: Path) -> list[str] | None:
    """The columns of a Parquet file, or None if a kill has cut it off."""
    try:
        return pq.read_schema(file).names
    except pa.ArrowInvalid:
        return None


def user_columns(file: Path) -> tuple[str, ...]:
    """A table's folder has its name. Any other file names users as a table does that is not declared."""
    return catalogue.of_model(file.parent.name).users


def delete_partial_files(run: Path) -> None:
    """Deletes what a killed rewrite has left."""
    for file in list(run.rglob(".*.partial")):
        file.unlink()


def _holds(run: Path, file: Path, traces: Traces) -> bool:
    name = file.relative_to(run).as_posix()
    if name == REPORT:
        return _text(file) != _NO_REPORT and traces.are_in_report(_text(file))
    if name == SUMMARY:
        return traces.without_lines(_text(file)) != _text(file)
    if name.startswith("model/") and name.endswith("input_example.json"):
        return _with_placeholders(_example(file), traces) != _example(file)
    if not (name.startswith(("factors/", "model/")) and name.endswith(".parquet")):
        return False
    if (names := columns_of(file)) is None:
        return True
    users = user_columns(file)
    if not (columns := traces.columns(names, users)):
        return False
    with pq.ParquetFile(file) as table:
        return any(traces.are_in(users, batch) for batch in table.iter_batches(columns=columns))


def _example(file: Path) -> Any:
    try:
        return json.loads(_text(file))
    except ValueError:  # a kill has cut it off
        return None


def _with_placeholders(node: Any, traces: Traces) -> Any:
    """An input example has a row of day, user and page, under the key `data`."""
    if not isinstance(node, dict):
        return node
    if "data" not in node:
        return {key: _with_placeholders(value, traces) for key, value in node.items()}
    rows = [
        [day, user, traces.placeholder(page) if str(page) in traces.pages else page]
        for day, user, page in node["data"]
    ]
    return node | {"data": rows}


def _text(file: Path) -> str:
    return file.read_text("utf-8", errors="replace")


def _write(file: Path, text: str) -> None:
    with _replacing(file) as target:
        target.write_text(text, "utf-8")


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """Yields a file to write, which then takes the other's place in one step."""
    target = file.with_name(f".{file.name}.partial")
    yield target
    target.chmod(file.stat().st_mode)
    target.replace(file)
