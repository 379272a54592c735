"""Reads a stored day in groups of whole users, so that a view of it needs bounded memory."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

ROWS_AT_ONCE = 5_000_000  # a larger day is read several times, for some users each time


def read(
    read_day: Callable[[], Iterable[pa.RecordBatch]], n_rows: int, schema: pa.Schema
) -> Iterator[pa.Table]:
    """Yields the day's rows, of which there are about `n_rows`. No group is empty."""
    n_groups = n_rows // ROWS_AT_ONCE + 1
    for group in range(n_groups):
        batches = (batch.cast(schema) for batch in read_day())
        if n_groups > 1:
            batches = (batch.filter(_hashes(batch["user"]) % n_groups == group) for batch in batches)
        rows = pa.Table.from_batches(batches, schema)
        if len(rows):
            yield rows


def _hashes(users: pa.Array) -> np.ndarray:
    return np.fromiter(map(xxh3_64_intdigest, users.cast(pa.binary()).to_pylist()), np.uint64)
