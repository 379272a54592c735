"""The table `hyperedges`: each user's day as one row. It is made of the counts when it is read."""

import datetime as dt
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, HYPEREDGES
from topiclib.storage import user_groups
from topiclib.storage.workspace import Snapshot


def hyperedges(workspace: Snapshot, days: Iterable[dt.date]) -> Iterator[pa.RecordBatch]:
    for day in days:
        read_counts = partial(workspace.daily_batches, COUNTS.name, [day])
        for counts in user_groups.read(read_counts, workspace.manifest.days[day].rows, COUNTS.schema):
            yield _group_by_user(counts.sort_by([("user", "ascending"), ("page", "ascending")]))


def _group_by_user(counts: pa.Table) -> pa.RecordBatch:
    day, user, page, count = (column.combine_chunks() for column in counts.columns)
    offsets = np.append(0, pc.run_end_encode(user).run_ends).astype(np.int32)
    lists = [pa.ListArray.from_arrays(offsets, values) for values in (page, count)]
    return pa.record_batch(
        [day.take(offsets[:-1]), user.take(offsets[:-1]), *lists], schema=HYPEREDGES.schema
    )
