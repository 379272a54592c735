"""Datasets on Spark Connect: each value is pickled into a row of a frame."""

from __future__ import annotations

import math
import pickle
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topiclib.engines.spark import frames
from topiclib.engines.spark.datasets import Cluster, Dataset, Shared, T, U

# A message to or from the server holds 128 MB, and a plan may carry two tasks.
MOST_INLINE_BYTES = 48 << 20
PIECE_BYTES = 8 << 20

_PICKLED = pa.schema({"key": pa.int32(), "value": pa.binary()})


class ConnectCluster(Cluster):
    @cached_property
    def cores(self) -> int:
        """The server cuts a range into a partition for each core."""
        return self.spark.range(1 << 20).select(F.spark_partition_id()).distinct().count()

    @property
    def is_this_machine(self) -> bool:
        return False

    def share(self, value: Any) -> Shared:
        """Connect has no broadcasts. A value travels with each plan, or as a file if it is too large."""
        content = pickle.dumps(value)
        if len(content) <= MOST_INLINE_BYTES:
            return _Sent(content, None)
        with tempfile.TemporaryDirectory(prefix="topiclib-") as scratch:
            (file := Path(scratch, f"task-{secrets.token_hex(8)}")).write_bytes(content)
            self.spark.addArtifacts(str(file), file=True)
        return _Sent(b"", file.name)

    def spread(self, values: Sequence[T]) -> Dataset[T]:
        rows = self.spark.createDataFrame(pa.Table.from_batches(_pickled(enumerate(values)), _PICKLED))
        return FrameDataset(self, frames.placed(rows, max(len(values), 1), F.col("key")))

    def collect_from(self, values: Iterable[T], job: Callable[[Dataset[T]], Dataset[U]]) -> list[U]:
        return job(self.spread(list(values))).collect()

    def batches(self, frame: DataFrame) -> Dataset[pa.RecordBatch]:
        return FrameDataset(self, frame, iter)

    def check_room(self, result_bytes: int, heap_bytes: int, what: str) -> None:
        """Refuses nothing, since a server need not tell its size."""


@dataclass
class _Sent:
    content: bytes
    file: str | None

    @cached_property
    def value(self) -> Any:
        from pyspark import SparkFiles

        return pickle.loads(Path(SparkFiles.get(self.file)).read_bytes() if self.file else self.content)

    def destroy(self) -> None:
        """The server deletes a session's files when it ends."""


class FrameDataset(Dataset[T]):
    """`read` turns a partition's batches into its values. By default they are the pickled ones."""

    def __init__(self, cluster: Cluster, rows: DataFrame, read: Callable[..., Any] | None = None) -> None:
        self._cluster = cluster
        self._rows = rows
        self._read = read

    def map_partitions(self, task: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        return FrameDataset(self._cluster, self._rows, partial(_then, self._read or _unpickled, task))

    def numbered(self) -> Dataset[tuple[int, T]]:
        return self.map(_with_partition).cached()  # in a job of its own, as a union would shift the numbers

    def union(self, *others: FrameDataset[Any]) -> Dataset[Any]:
        parts = (one.pickled for one in (self, *others))
        return FrameDataset(self._cluster, reduce(lambda left, right: left.union(right), parts))

    def coalesced(self, partitions: int) -> Dataset[T]:
        return FrameDataset(self._cluster, self._rows.coalesce(partitions), self._read)

    def shuffled(self, partitions: int) -> Dataset[Any]:
        pairs = self._as_rows(_pickled, _PICKLED)
        return FrameDataset(self._cluster, frames.placed(pairs, partitions, F.col("key")))

    def in_new_stage(self) -> Dataset[T]:
        """Caching cuts the lineage anyway."""
        return self

    def cached(self, on_disk: bool = False) -> Dataset[T]:
        """The lineage is always cut, or every later plan would carry all the earlier tasks to the server.

        So nothing can rebuild the values, and a second executor keeps a replica.
        """
        level = StorageLevel.DISK_ONLY_2 if on_disk else StorageLevel.MEMORY_AND_DISK_2
        return FrameDataset(self._cluster, self.pickled.localCheckpoint(storageLevel=level))

    def release(self) -> None:
        """The server frees a checkpoint once no frame refers to it."""

    def collect(self) -> list[T]:
        values = []
        pieces = []
        for remaining, piece in self._as_rows(_in_pieces, _PICKLED).collect():
            pieces.append(piece)
            if not remaining:
                values.append(pickle.loads(b"".join(pieces)))
                pieces = []
        return values

    def reduced(self, add: Callable[[Any, Any], Any]) -> Any:
        sums: Dataset[Any] = self
        if (width := math.isqrt(self._cluster.cores)) > 1:
            sums = self.map(partial(_to_one_of, width)).shuffled(width).map_partitions(partial(_added, add))
        return reduce(add, sums.collect(), None)

    def frame(self, schema: pa.Schema) -> DataFrame:
        return self._as_rows(iter, schema)

    @property
    def pickled(self) -> DataFrame:
        return self._as_rows(_pickled_alone, _PICKLED) if self._read else self._rows

    def _as_rows(self, write: Callable[..., Iterable[pa.RecordBatch]], schema: pa.Schema) -> DataFrame:
        return frames.map_batches(self._rows, partial(_then, self._read or _unpickled, write), schema)


# The rest runs on the executors.


def _then(first: Callable[[Any], Any], second: Callable[[Any], Any], values: Any) -> Any:
    return second(iter(first(values)))


def _row(key: int, content: bytes) -> pa.RecordBatch:
    return pa.record_batch([[key], [content]], schema=_PICKLED)


def _pickled(pairs: Iterable[tuple[int, Any]]) -> Iterator[pa.RecordBatch]:
    return (_row(key, pickle.dumps(value)) for key, value in pairs)


def _pickled_alone(values: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    return _pickled((0, value) for value in values)


def _unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(value.as_buffer()) for batch in batches for value in batch["value"])


def _in_pieces(values: Iterable[Any]) -> Iterator[pa.RecordBatch]:
    """A piece's key is the number of those that follow it."""
    for content in map(pickle.dumps, values):
        starts = range(0, len(content), PIECE_BYTES)
        for number, start in enumerate(starts, 1):
            yield _row(len(starts) - number, content[start : start + PIECE_BYTES])


def _with_partition(value: T) -> tuple[int, T]:
    context = TaskContext.get()
    assert context
    return context.partitionId(), value


def _to_one_of(partitions: int, value: T) -> tuple[int, T]:
    return _with_partition(value)[0] % partitions, value


def _added(add: Callable[[Any, Any], Any], values: Iterable[Any]) -> list[Any]:
    return [reduce(add, values, None)]
