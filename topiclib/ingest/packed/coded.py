"""Rows with their text in dictionaries: a rule runs once for each distinct value, and groups are numbers.

Only text can be null. A day is a number, counted from 1970.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from hashlib import blake2b

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BATCH_ROWS = 100_000  # with their text spelled out

_TEXT = pa.dictionary(pa.int32(), pa.string())


def encoded(rows: pa.Table) -> pa.RecordBatch:
    def coded(column: pa.Array) -> pa.Array:
        if column.type == pa.string():
            return column.dictionary_encode()
        column = column.cast(pa.int32()) if column.type == pa.date32() else column
        return column.fill_null(pa.scalar(0).cast(column.type))

    return pa.record_batch([coded(column.combine_chunks()) for column in rows.columns], rows.column_names)


def decoded(rows: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """Columns of `schema` that the rows lack are null."""
    for start in range(0, len(rows), BATCH_ROWS):
        some = pa.concat_batches([rows.slice(start, BATCH_ROWS)])  # a cast would go beyond a slice of lists
        columns = [some[name] if name in some.column_names else pa.nulls(len(some)) for name in schema.names]
        yield pa.record_batch(columns, schema.names).cast(schema)


def joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    (rows,) = pa.Table.from_batches(batches).unify_dictionaries().combine_chunks().to_batches()
    return rows


def changed(rows: pa.RecordBatch, /, **columns: pa.Array | np.ndarray) -> pa.RecordBatch:
    return pa.record_batch(dict(zip(rows.column_names, rows.columns, strict=True)) | columns)


def no_text(size: int) -> pa.DictionaryArray:
    return pa.nulls(size, _TEXT)


def codes(column: pa.DictionaryArray) -> np.ndarray:
    """From 1 up, and 0 for null."""
    return np.asarray(column.indices.fill_null(-1)) + 1


def spread(column: pa.DictionaryArray, values: pa.Array | np.ndarray, missing: int = False) -> np.ndarray:
    """For each row, from a value for each text in the dictionary."""
    return np.insert(np.asarray(values), 0, missing)[codes(column)]


def ranks(column: pa.DictionaryArray) -> np.ndarray:
    """Codes in the order of their texts' bytes, which is Spark's order too."""
    return spread(column, pc.rank(column.dictionary).cast(pa.int64()), 0)


def equals(column: pa.DictionaryArray, text: str) -> np.ndarray:
    return spread(column, pc.equal(column.dictionary, str(text)))


def matches(column: pa.DictionaryArray, pattern: str, missing: bool = False) -> np.ndarray:
    """The pattern is RE2's."""
    return spread(column, pc.match_substring_regex(column.dictionary, pattern), missing)


def only(column: pa.DictionaryArray, kept: np.ndarray) -> pa.DictionaryArray:
    """Null in the other rows."""
    return pa.DictionaryArray.from_arrays(
        pc.if_else(kept, column.indices, None), column.dictionary, safe=False
    )


def compact(column: pa.DictionaryArray) -> pa.DictionaryArray:
    """Without the texts that no row has."""
    used = column.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, column.dictionary.take(used.dictionary), safe=False)


def hashes(column: pa.DictionaryArray) -> np.ndarray:
    """The same in every process and release, since stored digests come from them."""
    column = compact(column)
    texts = column.dictionary.cast(pa.binary()).to_pylist()
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    return spread(column, np.frombuffer(digests, "<u8"), 0)


def mixed(hashed: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """A hash of both, by SplitMix64's last step."""
    found = hashed * np.uint64(0x9E3779B97F4A7C15) + numbers.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        found = (found ^ (found >> np.uint64(shift))) * np.uint64(factor)
    return found ^ (found >> np.uint64(31))


class Groups:
    """Rows with equal keys, in the order of those. Keys are whole numbers of at most 32 bits."""

    def __init__(self, *keys: np.ndarray) -> None:
        whole = np.zeros(len(keys[0]), np.int64)
        for key in keys if len(whole) else ():
            low = int(key.min())
            if (size := int(key.max()) - low + 1) > 1:
                if (int(whole.max()) + 1) * size >= 2**62:
                    whole = np.unique(whole, return_inverse=True)[1]
                whole = whole * size + key - low
        self._order = np.argsort(whole)
        self._starts = np.flatnonzero(np.diff(whole[self._order], prepend=-1))

    def __len__(self) -> int:
        return len(self._starts)

    def rows(self) -> np.ndarray:
        """One of each group."""
        return self._order[self._starts]

    def numbers(self) -> np.ndarray:
        """Each row's group."""
        found = np.empty(len(self._order), np.int64)
        found[self._order] = np.repeat(np.arange(len(self)), np.diff(self._starts, append=len(found)))
        return found

    def sums(self, values: pa.Array | np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.asarray(values, np.int64)[self._order], self._starts)


def folded(
    rows: pa.RecordBatch, *summed: str, by: Callable[[pa.DictionaryArray], np.ndarray] = codes
) -> pa.RecordBatch:
    """One row for all that differ only in the `summed` columns. By `ranks`, they come out sorted."""
    keys = rows.drop_columns(list(summed))
    groups = Groups(
        *(by(key) if pa.types.is_dictionary(key.type) else np.asarray(key) for key in keys.columns)
    )
    sums: Mapping[str, np.ndarray] = {name: groups.sums(rows[name]) for name in summed}
    return changed(keys.take(groups.rows()), **sums).select(rows.column_names)
