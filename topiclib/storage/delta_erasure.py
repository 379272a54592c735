"""Erases traces from a published table as it stands: its rows, its earlier versions and its log.

Nothing is read from the workspace, so a stale copy of one can bring no row back.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable

from topiclib.core.errors import InputError, TopiclibError
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.storage import delta
from topiclib.storage.traces import Traces

_BOUND_KEYS = ("minValues", "maxValues")  # of each column, in a file's statistics
_SQL_STRING = re.compile(r"'((?:[^']|'')*)'")


def erase(folder: Folder, table: DeltaTable, users: Sequence[str], traces: Traces) -> bool:
    """Erases the traces, and returns whether there were any. `users` names the columns of users."""
    columns = traces.columns([field.name for field in table.schema().fields], users)
    if not columns:
        return False
    has_rows = any(traces.are_in(users, batch) for batch in delta.batches_of(table, columns))
    if has_rows:
        # Delta's own delete would write its predicate, and so the names, into the log.
        delta.overwrite(table, (traces.erase(users, batch) for batch in delta.batches_of(table)))
    stale = [name for name in delta.dead_files(folder, table) if may_hold(folder, name, users, traces)]
    log = _DeltaLog(folder, columns, users, traces)
    # Statistics cut long values short, so those of stale files are not to be trusted.
    in_log = log.has_traces() or (bool(stale) and log.has_statistics())
    if in_log:
        log.restart(table)
    for name in stale:
        folder.delete(name)
    if in_log and log.has_traces():
        raise TopiclibError(f"the log of {folder} still names them: delete the table, and publish it again")
    return has_rows or bool(stale) or in_log


def may_hold(folder: Folder, name: str, users: Sequence[str], traces: Traces) -> bool:
    """Whether a data file has any of the traces, or is cut off and so cannot be read."""
    try:
        names = next(parquet.file_batches(folder, name)).schema.names
        columns = traces.columns(names, users)
        batches = parquet.file_batches(folder, name, columns) if columns else ()
        return any(traces.are_in(users, _cast_string_views(batch)) for batch in batches)
    except InputError:
        return folder.size(name) > 0


def _cast_string_views(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Other tools store text as string views, which Arrow cannot filter."""
    types = [
        pa.string() if pa.types.is_string_view(data_type) else data_type for data_type in batch.schema.types
    ]
    return batch.cast(pa.schema(zip(batch.schema.names, types, strict=True)))


class _DeltaLog:
    """A table's log. Other tools write values there: as statistics, and in their commits' predicates."""

    def __init__(self, folder: Folder, columns: Sequence[str], users: Sequence[str], traces: Traces) -> None:
        self._folder = folder / delta.LOG
        self._columns = [name for name in columns if not name.endswith("topic")]
        self._traces = traces
        self._users = users

    def has_statistics(self) -> bool:
        return any(column for column, _ in self._values())

    def has_traces(self) -> bool:
        return any(self._is_trace(column, value) for column, value in set(self._values()))

    def restart(self, table: DeltaTable) -> None:
        """Leaves only a checkpoint of a new version, and its commit."""
        delta.set_publisher(table, delta.publisher_of(table))
        table.create_checkpoint()
        for name in self._folder.list():
            version = re.search(r"\d{20}", name)
            if version and int(version[0]) < table.version():
                self._folder.delete(name)

    def _is_trace(self, column: str | None, value: str) -> bool:
        traces = self._traces
        if column in self._users:
            return value in traces.users
        if column == "page":
            return value in traces.pages
        is_user = column is None and value in traces.users
        return is_user or traces.cut_label(value) != value

    def _values(self) -> Iterator[tuple[str | None, str]]:
        """Each bound with its column, and each string of a predicate with None."""
        for name in self._folder.list():
            if name.endswith(".parquet"):
                for batch in parquet.file_batches(self._folder, name):
                    yield from self._values_in(_file_actions(batch))
            elif re.search(r"\.(?:json(?:#\d+)?|crc)$", name) and not name.startswith("."):
                for line in self._folder.read(name).splitlines():
                    yield from self._values_in(_parse_json(line))

    def _values_in(self, node: Any) -> Iterator[tuple[str | None, str]]:
        if isinstance(node, list):
            for item in node:
                yield from self._values_in(item)
        if not isinstance(node, dict):
            return
        for key, value in node.items():
            if key in _BOUND_KEYS and value:
                yield from ((name, str(value[name])) for name in self._columns if value.get(name) is not None)
            elif key == "operationParameters":
                for text in _SQL_STRING.findall(" ".join(map(str, (value or {}).values()))):
                    yield None, text.replace("''", "'")
            elif key == "stats" and value:
                yield from self._values_in(_parse_json(value))
            else:
                yield from self._values_in(value)


def _file_actions(checkpoint: pa.RecordBatch) -> list[Any]:
    names = [name for name in ("add", "remove") if name in checkpoint.schema.names]
    return checkpoint.select(names).to_pylist()


def _parse_json(text: str | bytes) -> Any:
    """The value, or None for a line that was cut off when its writer was killed."""
    try:
        return json.loads(text)
    except ValueError:
        return None
