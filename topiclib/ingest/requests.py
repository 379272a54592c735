"""The rows that the rules make of any input. The workspace keeps them, so that a day can be counted anew.

A row is a line that may be a view, or else stands for several that only tell of their address. Its columns
are those of the table `requests` (docs/tables.md), with text as dictionaries and some columns as codes.
"""

from collections.abc import Sequence
from enum import IntFlag

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import log_fields
from topiclib.core.catalogue import REQUESTS
from topiclib.ingest import columns
from topiclib.ingest.columns import TEXT, Batch
from topiclib.ingest.reasons import REASONS, Reason

_CODED = {
    "source": pa.int32(),  # its position in the plan
    "day": pa.int32(),  # its number
    "signs": pa.int8(),
    "reason": pa.int8(),
    "verdict": pa.int8(),
}
_NOT_STORED = {"example": TEXT, "wrapped_line": pa.int64()}

SCHEMA = pa.schema(
    {column.name: TEXT if column.type == pa.string() else column.type for column in REQUESTS.schema}
    | _CODED
    | _NOT_STORED
)
LOG_FIELD_COLUMNS = tuple(log_fields.stored_columns())
NEW = -1  # the verdict of a row that has not been judged yet


class Sign(IntFlag):
    """What a request tells of its sender."""

    ASSET = 1
    ROBOTS_TXT = 2
    PUBLIC = 4  # its address is
    PASSWORD = 8  # it sends a login form
    RANGE = 16  # it fetches part of a file


def rows_of(size: int, /, **given: pa.Array | np.ndarray) -> Batch:
    """A batch of `SCHEMA`. Text and log fields that are not given are null, and other numbers 0."""
    given = {"verdict": np.full(size, NEW), **given}
    return pa.record_batch([_column(field, given.get(field.name), size) for field in SCHEMA], SCHEMA)


def _column(field: pa.Field, values: pa.Array | np.ndarray | None, size: int) -> pa.Array:
    if field.type == TEXT:
        return columns.constant(None, size) if values is None else values
    if field.name in LOG_FIELD_COLUMNS:
        return pa.nulls(size, field.type) if values is None else values
    numbers = np.zeros(size, np.int8) if values is None else np.asarray(values)
    return pa.array(numbers.astype(f"int{field.type.bit_width}", copy=False))


def summed(rows: Batch) -> Batch:
    """One row for all that differ only in `lines` and `count`. Their log fields are dropped."""
    sums = columns.summed(rows.drop_columns(list(LOG_FIELD_COLUMNS)), "lines", "count")
    return rows_of(len(sums), **_by_name(sums))


def without_content(rows: Batch, is_blanked: np.ndarray) -> Batch:
    """The rows, of which those in the mask have no page, title, label or log field."""
    blanked = {}
    for name in ("page", "title", "label", *LOG_FIELD_COLUMNS):
        column = rows[name]
        is_text = column.type == TEXT
        blanked[name] = columns.only(column, ~is_blanked) if is_text else pc.if_else(is_blanked, None, column)
    return columns.changed(rows, **blanked)


def is_new(rows: Batch) -> np.ndarray:
    return np.asarray(rows["verdict"]) == NEW


def has_sign(rows: Batch, sign: Sign) -> np.ndarray:
    return np.asarray(rows["signs"]) & sign.value > 0


def to_stored(rows: Batch, sources: Sequence[str]) -> Batch:
    reasons = pa.array([reason.value for reason in REASONS])
    return columns.changed(
        rows,
        source=pa.DictionaryArray.from_arrays(rows["source"], pa.array(sources)),
        reason=pa.DictionaryArray.from_arrays(rows["reason"].cast(pa.int32()), reasons),
        verdict=pa.DictionaryArray.from_arrays(rows["verdict"].cast(pa.int32()), reasons),
    )


def from_stored(stored: Batch, sources: dict[str, int]) -> Batch:
    """Converts from the stored table, which may lack columns. `sources` has the position of each id."""
    given = _by_name(columns.encoded(stored))
    given["source"] = columns.each(sources.get, given["source"]).numbers(np.int32)
    for name in ("reason", "verdict"):
        given[name] = columns.each(lambda text: Reason(text).code, given[name]).numbers(np.int8)
    return rows_of(len(stored), **given)


def _by_name(rows: Batch) -> dict[str, pa.Array]:
    return dict(zip(rows.column_names, rows.columns, strict=True))
