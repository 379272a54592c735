"""The table `hyperedges`: each user's day as one row. It is made of the counts when it is read."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, HYPEREDGES
from topiclib.corpus.sampling import hash_names

ROWS_AT_ONCE = 5_000_000  # of `counts`. A larger day is read several times, for some users each time


def of_day(read_counts: Callable[[], Iterable[pa.RecordBatch]], n_rows: int) -> Iterator[pa.RecordBatch]:
    """One day's hyperedges, from its `n_rows` counts."""
    n_groups = n_rows // ROWS_AT_ONCE + 1
    for group in range(n_groups):
        batches = (batch.cast(COUNTS.schema) for batch in read_counts())
        if n_groups > 1:
            batches = (batch.filter(hash_names(batch["user"]) % n_groups == group) for batch in batches)
        counts = pa.Table.from_batches(batches, COUNTS.schema)
        if len(counts):
            yield _group_by_user(counts.sort_by([("user", "ascending"), ("page", "ascending")]))


def _group_by_user(counts: pa.Table) -> pa.RecordBatch:
    day, user, page, count = (column.combine_chunks() for column in counts.columns)
    offsets = np.append(0, pc.run_end_encode(user).run_ends).astype(np.int32)
    lists = [pa.ListArray.from_arrays(offsets, values) for values in (page, count)]
    return pa.record_batch(
        [day.take(offsets[:-1]), user.take(offsets[:-1]), *lists], schema=HYPEREDGES.schema
    )
