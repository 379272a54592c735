"""Streams a workspace's table to CSV or Parquet, without a JVM."""

import json
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from topiclib.core import catalogue
from topiclib.core.catalogue import DOCUMENT_LABELS, EVALUATION, Access, Home
from topiclib.core.errors import InputError
from topiclib.core.settings.windows import check_window
from topiclib.engines import Table
from topiclib.fitted.tables import trends_by
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot

_WHY_MISSING = {
    EVALUATION.name: "there are no scores since the last fit: run `topiclib evaluate` first",
    DOCUMENT_LABELS.name: "no document has a label: ingest with input.columns.label set",
}


def table_names() -> list[str]:
    """The tables that users may export."""
    stored = catalogue.tables(Home.DAYS, Home.VIEW, Home.WORKSPACE, Home.MODEL, access=Access.EXPORTED)
    return [spec.name for spec in stored]


def table_batches(workspace: Snapshot, table: str, by: str | None = None) -> Iterator[pa.RecordBatch]:
    """The rows of a table that users may export. There is at least one batch, which gives the schema."""
    if table not in table_names():
        raise InputError(f"there is no table {table!r}; the tables are {', '.join(table_names())}")
    if by and table != "trends":
        raise InputError("--by is for trends")
    by = by and check_window("--by", by)
    spec = catalogue.TABLES[table]
    if spec.home is Home.MODEL:
        rows = model_store.read(workspace).table(table)
        rows = Table.of(trends_by(rows.arrow(), by)) if by else rows
        return chain([pa.RecordBatch.from_pylist([], rows.schema)], rows.batches())
    if spec is not EVALUATION:
        workspace.require_counts()
    if not workspace.has(spec):
        raise InputError(_WHY_MISSING.get(table, f"the table {table} has no rows"))
    return workspace.batches(spec)


def writer_for(path: Path) -> Callable[[Iterator[pa.RecordBatch], BinaryIO], int]:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"cannot tell the format of {path}: end its name in .csv or .parquet")
    return to_csv if path.suffix.lower() == ".csv" else _to_parquet


def to_path(batches: Iterator[pa.RecordBatch], path: Path) -> int:
    """Replaces the file only once the new one is whole. Returns the number of rows."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            rows = writer_for(path)(batches, stream)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if partial.exists():
            partial.unlink()
    return rows


def to_csv(batches: Iterable[pa.RecordBatch], stream: BinaryIO) -> int:
    """Returns the number of rows written."""
    rows = 0
    for number, batch in enumerate(batches):
        cells = pa.record_batch([_csv_column(column) for column in batch.columns], names=batch.schema.names)
        if not number:
            stream.write(f"{','.join(batch.schema.names)}\n".encode())  # Arrow would quote the names
        pyarrow.csv.write_csv(cells, stream, pyarrow.csv.WriteOptions(include_header=False))
        rows += len(batch)
    return rows


def _csv_column(column: pa.Array) -> pa.Array:
    """Lists become JSON. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if pa.types.is_list(column.type):
        return pa.array([json.dumps(items, ensure_ascii=False) for items in column.to_pylist()], pa.string())
    if not pa.types.is_string(column.type):
        return column
    harmless = pc.match_substring_regex(column, r"^[+-]?[\d.]*$")
    return pc.if_else(harmless, column, pc.replace_substring_regex(column, r"^(\s*[=+\-@]|[\t\r])", r"'\1"))


def _to_parquet(batches: Iterator[pa.RecordBatch], stream: BinaryIO) -> int:
    first = next(batches)
    rows = 0
    schema = pa.schema([field.with_nullable(True) for field in first.schema])
    with pq.ParquetWriter(stream, schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch.cast(schema))
            rows += len(batch)
    return rows
