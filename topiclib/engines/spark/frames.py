"""Spark frames to and from Arrow, in calls that Spark 3.5, Spark 4 and Spark Connect all have."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from topiclib.engines.spark.packing import pack, pack_batches, unpack

PACKED = pa.schema({"batch": pa.binary()})
HASH_SEED = 42  # of Spark's `hash`, by which it also partitions

T = TypeVar("T")
BatchTask = Callable[[Iterator[pa.RecordBatch]], Iterable[pa.RecordBatch]]


def schema_of(frame: DataFrame) -> pa.Schema:
    return pa.schema([field.with_nullable(True) for field in to_arrow_schema(frame.schema)])


def map_batches(frame: DataFrame, task: BatchTask, schema: pa.Schema) -> DataFrame:
    """Runs a task on each partition. It gets the usual Arrow types, even if the session sends large ones."""
    return frame.mapInArrow(partial(_as_declared, task, schema_of(frame)), from_arrow_schema(schema))


def generate_frame(
    spark: SparkSession, partitions: int, task: Callable[[int], Iterable[pa.RecordBatch]], schema: pa.Schema
) -> DataFrame:
    """A frame whose partitions the task makes from their numbers."""
    numbers = spark.range(0, partitions, 1, partitions)
    return numbers.mapInArrow(partial(_for_each_number, task), from_arrow_schema(schema))


def share_of(items: Sequence[T], index: int, n_shares: int) -> Sequence[T]:
    """One of so many runs of the items, which are about equally long."""
    return items[index * len(items) // n_shares : (index + 1) * len(items) // n_shares]


def collect_batches(frame: DataFrame) -> Iterator[pa.RecordBatch]:
    """Brings all rows to the driver, in their order."""
    return (unpack(row.batch) for row in map_batches(frame, pack_batches, PACKED).collect())


def to_arrow(frame: DataFrame) -> pa.Table:
    return pa.Table.from_batches(collect_batches(frame), schema_of(frame))


def packed_pieces(batches: Iterable[pa.RecordBatch], piece_bytes: int = 2 << 20) -> Iterator[bytes]:
    """Packs batches in small pieces, since the JVM holds several copies of each."""
    for batch in batches:
        size = len(batch) * piece_bytes // max(batch.nbytes, 1) + 1
        yield from (pack(batch[start : start + size]) for start in range(0, len(batch), size))


def partition_by_index(frame: DataFrame, partitions: int, number: Column) -> DataFrame:
    """Puts each row in the partition of its `number`. Spark only places by hash, so that gets a stand-in."""
    keys = F.from_json(F.lit(str(_keys_by_partition(partitions))), "array<int>")
    return frame.repartition(partitions, keys[number])


@cache
def _keys_by_partition(partitions: int) -> list[int]:
    """For each partition, the first whole number that Spark sends there."""
    tried = partitions
    while True:
        tried *= 4
        reached, keys = np.unique(_murmur3(np.arange(tried, dtype=np.uint32)) % partitions, return_index=True)
        if len(reached) == partitions:
            return keys.tolist()


def _murmur3(values: np.ndarray) -> np.ndarray:
    """The 32-bit MurmurHash3 of each value's four bytes."""

    def rotated(bits: np.ndarray, by: int) -> np.ndarray:
        return bits << np.uint32(by) | bits >> np.uint32(32 - by)

    mixed = rotated(values * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)
    state = rotated(mixed ^ np.uint32(HASH_SEED), 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(values.itemsize)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> np.uint32(shift)) * np.uint32(factor)
    return state.view(np.int32)


# The rest runs on the executors.


def _as_declared(
    task: BatchTask, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    yield from task(batch if batch.schema == schema else batch.cast(schema) for batch in batches)


def _for_each_number(
    task: Callable[[int], Iterable[pa.RecordBatch]], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for number in batch.column(0).to_pylist():
            yield from task(number)
