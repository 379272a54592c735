"""Makes the daily tables of some users' days, from all their shares."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pyspark import TaskContext

from topiclib import parquet
from topiclib.dates import day_number, day_of
from topiclib.files import Folder
from topiclib.ingest.packed import coded, packets
from topiclib.storage.manifest import DAILY_TABLES

# Of `counts`. Digests add up by XOR.
TOTALS = pa.schema({"day": pa.date32(), "rows": pa.int64(), "digest": pa.int64()})


class Parts:
    """Lines up the days by their numbers of rows, and cuts that line into equal buckets."""

    def __init__(self, rows: Mapping[dt.date, int], cores: int) -> None:
        self._days = np.array([day_number(day) for day in sorted(rows)])
        self._starts = np.cumsum([0, *(rows[day] for day in sorted(rows))])
        self.buckets = packets.buckets_for(int(self._starts[-1]), cores)

    def routed(self, shares: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        day = np.searchsorted(self._days, shares["day"])
        place = self._starts[day] + coded.hashes(shares["user"]).view(np.int64) % np.diff(self._starts)[day]
        names = [name for name in DAILY_TABLES["shares"].names if name in shares.column_names]
        return packets.packed(shares.select(names), place * self.buckets // self._starts[-1])


def table(name: str, shares: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    rows = _hyperedges(_summed("counts", shares)) if name == "hyperedges" else _summed(name, shares)
    return coded.decoded(rows, DAILY_TABLES[name])


def totals(shares: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    return _totals(_summed("counts", shares))


def written(folders: Mapping[str, Folder], shares: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """Writes this partition's file of each table and day. Returns their totals."""
    counts, task = _summed("counts", shares), TaskContext.get()
    tables = {"shares": _summed("shares", shares), "counts": counts, "hyperedges": _hyperedges(counts)}
    for name, rows in tables.items():
        days, schema = np.asarray(rows["day"]), DAILY_TABLES[name].remove(0)
        for start, end in pairwise([*_starts(days), len(days)]):
            folder = folders[name] / f"day={day_of(int(days[start]))}"
            with suppress(FileExistsError):  # another attempt of this task wrote the same
                parquet.write(
                    folder, coded.decoded(rows[start:end], schema), schema, task.partitionId() if task else 0
                )
    return _totals(counts)


def _summed(name: str, shares: pa.RecordBatch) -> pa.RecordBatch:
    return coded.folded(shares.select(DAILY_TABLES[name].names), "count", by=coded.ranks)


def _hyperedges(counts: pa.RecordBatch) -> pa.RecordBatch:
    starts = _starts(np.asarray(counts["day"]), coded.codes(counts["user"]))
    offsets = pa.array(np.append(starts, len(counts)), pa.int32())
    lists = {f"{name}s": pa.ListArray.from_arrays(offsets, counts[name]) for name in ("page", "count")}
    return coded.changed(counts.select(["day", "user"]).take(starts), **lists)


def _totals(counts: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    starts = _starts(np.asarray(counts["day"]))
    pairs = coded.mixed(coded.hashes(counts["user"]), coded.hashes(counts["page"]))
    digests = np.bitwise_xor.reduceat(coded.mixed(pairs, np.asarray(counts["count"])), starts)
    columns = [counts["day"].take(starts), np.diff(starts, append=len(counts)), digests.view(np.int64)]
    return coded.decoded(pa.record_batch(columns, TOTALS.names), TOTALS)


def _starts(*keys: np.ndarray) -> np.ndarray:
    """Of the runs of equal keys."""
    return np.flatnonzero(np.append(True, np.any([np.diff(key) != 0 for key in keys], axis=0)))
