"""The Spark engine: an RDD with one block in each partition. Broadcast, map, tree-reduce."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

import topiclib.spark  # noqa: F401 (quiets a warning)
from topiclib.engines.base import B, C, Engine, R, Sums, Table, add
from topiclib.files import Folder


class SparkTable(Table):
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows

    def frame(self) -> DataFrame:
        return self._rows

    def write(self, folder: Folder) -> None:
        self._rows.write.parquet(folder.spark_path())

    @property
    def schema(self) -> pa.Schema:
        return to_arrow_schema(self._rows.schema)

    def map(self, task: Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        shared = self._rows.sparkSession.sparkContext.broadcast(task)
        return SparkTable(self._rows.mapInArrow(partial(_map_batches, shared), from_arrow_schema(schema)))

    def of_users(self, users: pa.Array) -> pa.Table:
        wanted = self._rows.sparkSession.createDataFrame(pa.table({"wanted": users.cast(pa.string())}))
        return self._rows.join(
            wanted, self._rows["user"].cast("string") == wanted["wanted"], "semi"
        ).toArrow()

    def arrow(self) -> pa.Table:
        return self._rows.toArrow()

    def like(self, rows: pa.Table) -> Table:
        return SparkTable(self._rows.sparkSession.createDataFrame(rows))


class SparkEngine(Engine[B]):
    def __init__(self, spark: SparkSession, blocks: RDD[B]) -> None:
        self._spark = spark
        self._blocks = blocks.persist(StorageLevel.MEMORY_AND_DISK)
        self._blocks.count()

    @classmethod
    def from_partitions(cls, rows: DataFrame, build: Callable[[pa.Table], B]) -> SparkEngine[B]:
        """Makes a block of each partition that has rows. They travel as Arrow, never one by one."""
        task = rows.sparkSession.sparkContext.broadcast(build)
        packed = rows.mapInArrow(_pack_batches, "batch binary").rdd
        return cls(rows.sparkSession, packed.mapPartitions(partial(_build, task)))

    @contextmanager
    def _broadcast(self, task: C) -> Iterator[Broadcast[C]]:
        shared = self._spark.sparkContext.broadcast(task)
        try:
            yield shared
        finally:
            shared.destroy()

    def _lasting(self, task: Callable[[B], C]) -> RDD[C]:
        # This broadcast is left to Spark's cleaner: a lost partition is rebuilt from it.
        return self._blocks.map(partial(_run, self._spark.sparkContext.broadcast(task)))

    def sum(self, task: Callable[[B], Sums]) -> Sums:
        with self._broadcast(task) as shared:
            return self._blocks.map(partial(_run, shared)).treeReduce(add)

    def map(self, task: Callable[[B], C]) -> SparkEngine[C]:
        return SparkEngine(self._spark, self._lasting(task))

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        with self._broadcast(pick) as shared_pick, self._broadcast(finish) as shared_finish:
            picks = self._blocks.map(partial(_run, shared_pick)).repartition(1).glom()
            return picks.map(partial(_run, shared_finish)).collect()[0]

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        packed = self._lasting(task).flatMap(lambda batches: ((_pack(batch),) for batch in batches))
        rows = self._spark.createDataFrame(packed, "batch binary")
        return SparkTable(rows.mapInArrow(_unpack_batches, from_arrow_schema(schema)))

    def small_table(self, rows: pa.Table) -> Table:
        return SparkTable(self._spark.createDataFrame(rows))

    def release(self) -> None:
        self._blocks.unpersist()


# The rest runs on the executors.


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after each task. Exempting what is imported halves a small task's time."""
    gc.collect()
    gc.freeze()


def _run(task: Broadcast[Callable[[Any], R]], block: Any) -> R:
    function = task.value
    _freeze_imports()
    return function(block)


def _map_batches(
    task: Broadcast[Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]]], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from task.value(batch)


def _build(task: Broadcast[Callable[[pa.Table], B]], rows: Iterator[Any]) -> Iterator[B]:
    batches = [_unpack(row.batch) for row in rows]
    if batches:
        yield task.value(pa.Table.from_batches(batches))


def _pack(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return sink.getvalue().to_pybytes()


def _unpack(packed: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(packed).read_next_batch()


def _pack_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield pa.record_batch({"batch": pa.array([_pack(batch)], pa.binary())})


def _unpack_batches(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for packed in batch.column(0):
            yield _unpack(packed.as_py())
