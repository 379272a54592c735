"""Columns of text as Arrow dictionaries, so that a rule runs once for each distinct value."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2b
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

Text: TypeAlias = pa.DictionaryArray
Batch: TypeAlias = pa.RecordBatch

TEXT = pa.dictionary(pa.int32(), pa.string())
DECODED_ROWS = 100_000  # at a time


class DistinctResults(NamedTuple):
    """A rule's result for each distinct value, and for each row the index of its result."""

    values: list[Any]
    indices: np.ndarray

    def apply(self, rule: Callable[[Any], Any]) -> DistinctResults:
        """Applies another function to each distinct result."""
        return DistinctResults(list(map(rule, self.values)), self.indices)

    def field(self, name: str) -> DistinctResults:
        return self.apply(attrgetter(name))

    def numbers(self, dtype: type) -> np.ndarray:
        """Expands the results to a NumPy array with a value for each row."""
        return np.array(self.values, dtype)[self.indices]

    def text(self) -> Text:
        """Expands the results to a column of text with a value for each row."""
        if len(self.values) == 1:
            return constant(self.values[0], len(self.indices))
        return text(self.values).take(self.indices)


def map_distinct(rule: Callable[..., Any], *columns: Text) -> DistinctResults:
    """Calls the rule once for each combination of values that the rows have. A null is None."""
    varying = [column for column in columns if not _is_all_null(column)]
    if not varying:
        size = len(columns[0])
        return DistinctResults([rule(*[None] * len(columns))] if size else [], np.zeros(size, np.intp))
    combined = codes(varying[0]) if len(varying) == 1 else _pack_keys(map(codes, varying))
    if combined.max(initial=0) > 4 * len(combined):
        combined = np.asarray(pa.array(combined).dictionary_encode().indices)
    row_of = np.full(combined.max(initial=0) + 1, -1, np.int32)
    row_of[combined] = np.arange(len(combined), dtype=np.int32)
    rows = row_of[row_of >= 0]
    places = (np.cumsum(row_of >= 0) - 1)[combined]
    values = (repeat(None) if _is_all_null(column) else to_list(column.take(rows)) for column in columns)
    return DistinctResults(list(map(rule, *values)), places)


def _is_all_null(column: Text) -> bool:
    """Most formats lack most fields, so this case is worth its shortcuts."""
    return bool(column.null_count == len(column))


def text(values: Sequence[str | None]) -> Text:
    return pa.array(values, pa.string()).dictionary_encode()


def constant(value: str | None, size: int) -> Text:
    indices = pa.nulls(size, pa.int32()) if value is None else np.zeros(size, np.int32)
    return pa.DictionaryArray.from_arrays(indices, pa.array([value or ""]), safe=False)


def to_list(column: Text) -> list[Any]:
    return list(column.dictionary_decode().to_numpy(zero_copy_only=False))


def codes(column: Text) -> np.ndarray:
    """A number for each row's value: from 1 up, and 0 for null."""
    if _is_all_null(column):
        return np.zeros(len(column), np.int32)
    return np.asarray(column.indices.fill_null(-1) if column.null_count else column.indices) + 1


def ranks(column: Text) -> np.ndarray:
    """Like `codes`, but numbered in the order of the texts' bytes."""
    return np.insert(np.asarray(pc.rank(column.dictionary), np.int64), 0, 0)[codes(column)]


def keep_where(column: Text, is_kept: np.ndarray) -> Text:
    """The column with null in the rows where `is_kept` is false."""
    if _is_all_null(column) or not is_kept.any():
        return constant(None, len(column))
    return pa.DictionaryArray.from_arrays(
        pc.if_else(is_kept, column.indices, None), column.dictionary, safe=False
    )


def equals(column: Text, value: str) -> np.ndarray:
    """Which rows have the value."""
    matches = np.asarray(pc.equal(column.dictionary, pa.scalar(str(value))).fill_null(False))
    return np.insert(matches, 0, False)[codes(column)]


def coalesce(first: Text, second: Text) -> Text:
    """The first column, with the second's values where it is null."""
    if _is_all_null(first):
        return second
    return map_distinct(lambda preferred, other: preferred or other, first, second).text()


def match_regex(column: Text, pattern: str) -> np.ndarray:
    """Which rows have the pattern, which is in the syntax of RE2."""
    if _is_all_null(column):
        return np.zeros(len(column), bool)
    if 2 * column.null_count > len(column):  # as after `keep_where`, which leaves the dictionary whole
        column = _drop_unused(column)
    matches = np.asarray(pc.match_substring_regex(column.dictionary, pattern))
    return np.insert(matches, 0, False)[codes(column)]


def is_in(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """As `np.isin`, which would sort all the values if they are hashes."""
    return np.asarray(pc.is_in(pa.array(values), pa.array(among)))


def hashes(column: Text) -> np.ndarray:
    """A hash of each row's value. It is the same in every release, since days' digests come from it."""
    digests = map_distinct(lambda value: blake2b((value or "").encode(), digest_size=8).digest(), column)
    return np.frombuffer(b"".join(digests.values), "<u8")[digests.indices]


def quick_hashes(column: Text) -> np.ndarray:
    """Like `hashes`, but of all the dictionary's values, and several times as fast. A null has 0."""
    texts = column.dictionary.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.insert(np.fromiter(map(xxh3_64_intdigest, texts), np.uint64), 0, 0)[codes(column)]


def combine_hashes(hashed: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Combines a hash with numbers into a new hash, by SplitMix64's finalizer."""
    state = hashed.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state ^ (state >> np.uint64(31))


def with_columns(rows: Batch, /, **columns: pa.Array | np.ndarray) -> Batch:
    """The batch with the given columns replaced or added."""
    return pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def concat_rows(batches: Sequence[Batch]) -> Batch:
    """One batch with the rows of all. There must be at least one row."""
    (rows,) = pa.Table.from_batches(batches).unify_dictionaries().combine_chunks().to_batches()
    return rows


def compact(rows: Batch) -> Batch:
    """The rows, with dictionaries that hold only the texts in use."""
    return pa.record_batch(
        [_drop_unused(column) if column.type == TEXT else column for column in rows.columns], rows.schema
    )


def _drop_unused(column: Text) -> Text:
    if _is_all_null(column):
        return pa.DictionaryArray.from_arrays(column.indices, column.dictionary[:0], safe=False)
    indices = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(
        indices.indices, column.dictionary.take(indices.dictionary), safe=False
    )


def encode_batch(rows: Batch) -> Batch:
    """Converts from the types of a stored table: text becomes a dictionary, and a day its number."""

    def encode(column: pa.Array) -> pa.Array:
        if column.type == pa.date32():
            return column.cast(pa.int32())
        return column.dictionary_encode() if column.type == pa.string() else column

    return pa.record_batch(list(map(encode, rows.columns)), rows.column_names)


def decode_batches(rows: Batch, schema: pa.Schema) -> Iterable[Batch]:
    """Converts to the types of a stored table, a slice at a time."""
    for start in range(0, len(rows), DECODED_ROWS):
        # A cast would go beyond a slice of lists, so the slice is copied.
        yield pa.concat_batches([rows.select(schema.names).slice(start, DECODED_ROWS)]).cast(schema)


class Groups:
    """Groups rows by integer keys, and numbers the groups in the order of those keys.

    It sorts one packed key in NumPy. For the same sorted groups, Arrow's `group_by` with `sort_by` takes
    2.9 times the CPU time on a million rows of day, user and page, and 1 to 4 times on other batches.
    """

    def __init__(self, *keys: np.ndarray) -> None:
        combined = _pack_keys(keys)
        if combined.max(initial=0) < 2**16:  # which NumPy sorts by radix
            self._order = np.argsort(combined.astype(np.uint16), kind="stable")
        else:
            self._order = np.argsort(combined)
        self._starts = np.flatnonzero(np.diff(combined[self._order], prepend=-1))

    def __len__(self) -> int:
        return len(self._starts)

    def representatives(self) -> np.ndarray:
        """The position of one row of each group."""
        return self._order[self._starts]

    def group_ids(self) -> np.ndarray:
        """The number of each row's group."""
        numbers = np.empty(len(self._order), np.int64)
        numbers[self._order] = np.repeat(np.arange(len(self)), np.diff(self._starts, append=len(numbers)))
        return numbers

    def sums(self, values: pa.Array | np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.asarray(values, np.int64)[self._order], self._starts)


def sum_duplicates(rows: Batch, *names: str, by: Callable[[Text], np.ndarray] = codes) -> Batch:
    """Merges the rows that differ only in the named columns, and sums those. `by=ranks` sorts the result."""
    keys = rows.drop_columns(list(names))
    groups = Groups(*(by(key) if key.type == TEXT else np.asarray(key) for key in keys.columns))
    sums = {name: groups.sums(rows[name]) for name in names}
    return with_columns(keys.take(groups.representatives()), **sums).select(rows.column_names)


def top_row_by_key(votes: Batch, keys: Sequence[str], *weights: str) -> Batch:
    """For each key, the row with the largest weights, compared in order. Of equal rows, the earliest wins."""
    group = Groups(
        *(ranks(key) if key.type == TEXT else np.asarray(key) for key in votes.select(keys).columns)
    ).group_ids()
    order = np.lexsort((*(-np.asarray(votes[name]) for name in reversed(weights)), group))
    return votes.take(order[run_starts(group[order])])


def run_starts(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.any([np.diff(key, prepend=key[:1] - 1) != 0 for key in keys], axis=0))


def _pack_keys(keys: Iterable[np.ndarray]) -> np.ndarray:
    """Packs integer keys into one non-negative int64 for each row, which sorts as the keys do."""
    combined = np.zeros((), np.int64)
    span = 1
    for key in keys:
        if not len(key):
            return np.zeros(0, np.int64)
        low = int(key.min())
        high = int(key.max())
        if high - low >= 2**31 or high >= 2**63:
            key = _dense_ranks(key)
            low = 0
            high = int(key.max())
        if span * (high - low + 1) >= 2**62:
            combined = np.unique(combined, return_inverse=True)[1]
            span = int(combined.max()) + 1
        if high > low or not combined.ndim:
            combined = combined * (high - low + 1) + (key.astype(np.int64) - low)
            span = span * (high - low + 1)
    return combined


def _dense_ranks(values: np.ndarray) -> np.ndarray:
    """As `np.unique` numbers them. Only the distinct values are sorted, and a column of hashes has few."""
    encoded = pa.array(values).dictionary_encode()
    return np.asarray(pc.rank(encoded.dictionary), np.int64)[np.asarray(encoded.indices)] - 1
