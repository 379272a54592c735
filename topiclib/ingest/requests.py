"""The rows that the rules make of any input. The workspace keeps them, so that a day can be counted anew.

A row is a line that may be a view, or sums up others that show how an address behaves. Its columns
are those of the table `requests` (docs/internals/storage.md), with text as dictionaries and some columns as
codes.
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
    "source": pa.int32(),  # the source's position in the plan
    "day": pa.int32(),  # days since 1970
    "signs": pa.int16(),
    "software": pa.int8(),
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
ORIGIN_COLUMNS = ("channel", "referrer", "referrer_page", "campaign")
NEW = -1  # the verdict of a row that has not been judged yet


class Sign(IntFlag):
    """Flags of a request that the rules on robots use."""

    ASSET = 1
    ROBOTS_TXT = 2
    PUBLIC = 4  # it comes from a public address
    PASSWORD = 8  # it sends a login form
    RANGE = 16  # it fetches part of a file
    SECRET = 32  # it asks for a file of secrets, such as /.env
    FAILED = 64  # it is a probe, and was not answered as a view is
    HAS_REFERRER = 128
    EVIDENT_READER = 256  # it came from a search engine, a social network, a mail service or an assistant
    NEEDS_NO_ASSET = 512  # it opens a document such as a PDF, or comes from a text browser


def make_requests(size: int, /, **values: pa.Array | np.ndarray) -> Batch:
    """A batch of `SCHEMA`. Text and log fields that are not given are null, and other numbers 0."""
    values = {"verdict": np.full(size, NEW), **values}
    return pa.record_batch([_column(field, values.get(field.name), size) for field in SCHEMA], SCHEMA)


def _column(field: pa.Field, values: pa.Array | np.ndarray | None, size: int) -> pa.Array:
    if field.type == TEXT:
        return columns.constant(None, size) if values is None else values
    if field.name in LOG_FIELD_COLUMNS:
        return pa.nulls(size, field.type) if values is None else values
    if isinstance(values, pa.Array) and values.null_count:  # Spark's way with a column that a day lacks
        values = values.fill_null(0)
    numbers = np.zeros(size, np.int8) if values is None else np.asarray(values)
    return pa.array(numbers.astype(f"int{field.type.bit_width}", copy=False))


def sum_duplicates(rows: Batch) -> Batch:
    """One row for all that differ only in `lines` and `count`. Their log fields are dropped."""
    sums = columns.sum_duplicates(rows.drop_columns(list(LOG_FIELD_COLUMNS)), "lines", "count")
    return make_requests(len(sums), **_by_name(sums))


def without_content(rows: Batch, is_blanked: np.ndarray) -> Batch:
    """Clears the page, title, label, opening, event, origin and log fields of the rows in the mask."""
    blanked = {}
    for name in ("page", "title", "label", "opening", "event", *ORIGIN_COLUMNS, *LOG_FIELD_COLUMNS):
        column = rows[name]
        is_text = column.type == TEXT
        blanked[name] = (
            columns.keep_where(column, ~is_blanked) if is_text else pc.if_else(is_blanked, None, column)
        )
    return columns.with_columns(rows, **blanked)


def is_new(rows: Batch) -> np.ndarray:
    return np.asarray(rows["verdict"]) == NEW


def is_other_event(rows: Batch) -> np.ndarray:
    """Which rows are events that are no views, such as purchases."""
    return np.asarray(rows["reason"]) == Reason.OTHER_EVENT.code


def has_sign(rows: Batch, sign: Sign) -> np.ndarray:
    return np.asarray(rows["signs"]) & sign.value > 0


def to_stored(rows: Batch, sources: Sequence[str]) -> Batch:
    """Replaces the codes of source, reason and verdict by their texts, as the stored table has them."""
    reasons = pa.array([reason.value for reason in REASONS])
    return columns.with_columns(
        rows,
        source=pa.DictionaryArray.from_arrays(rows["source"], pa.array(sources)),
        reason=pa.DictionaryArray.from_arrays(rows["reason"].cast(pa.int32()), reasons),
        verdict=pa.DictionaryArray.from_arrays(rows["verdict"].cast(pa.int32()), reasons),
    )


def from_stored(stored: Batch, sources: dict[str, int]) -> Batch:
    """Converts from the stored table, which may lack columns. `sources` maps each id to its position."""
    values = _by_name(columns.encode_batch(stored))
    values["source"] = columns.map_distinct(sources.get, values["source"]).numbers(np.int32)
    for name in ("reason", "verdict"):
        values[name] = columns.map_distinct(lambda text: Reason(text).code, values[name]).numbers(np.int8)
    return make_requests(len(stored), **values)


def _by_name(rows: Batch) -> dict[str, pa.Array]:
    return dict(zip(rows.column_names, rows.columns, strict=True))
