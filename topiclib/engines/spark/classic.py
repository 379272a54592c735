"""Datasets on a classic session: RDDs and broadcasts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, cast

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.core.errors import InputError
from topiclib.engines.spark import frames
from topiclib.engines.spark.datasets import Cluster, Dataset, Shared, T, U
from topiclib.engines.spark.packing import pack_batches, unpack, unpack_batches


class ClassicCluster(Cluster):
    @property
    def cores(self) -> int:
        return self.spark.sparkContext.defaultParallelism

    @property
    def is_this_machine(self) -> bool:
        return str(self.spark.sparkContext.master).startswith("local")

    def share(self, value: Any) -> Shared:
        return self.spark.sparkContext.broadcast(value)

    def spread(self, values: Sequence[T]) -> Dataset[T]:
        return RddDataset(self, self.spark.sparkContext.parallelize(values, max(len(values), 1)))

    def collect_from(self, values: Iterable[T], job: Callable[[Dataset[T]], Dataset[U]]) -> list[U]:
        """What is parallelized stays on the heap until it is garbage. A broadcast can be destroyed."""
        with ExitStack() as stack:
            parts = []
            one = self.spread([None])
            for value in values:
                stack.callback((shared := self.share(value)).destroy)
                parts.append(one.map(partial(_value_of, shared)))
            result = cast(RddDataset[U], job(parts[0].union(*parts[1:])))
            stack.callback(result.rdd.cleanShuffleDependencies)
            return result.collect()

    def batches(self, frame: DataFrame) -> Dataset[pa.RecordBatch]:
        return RddDataset(self, frames.map_batches(frame, pack_batches, frames.PACKED).rdd.map(_unpacked))

    def check_room(self, result_bytes: int, heap_bytes: int, what: str) -> None:
        context: Any = self.spark.sparkContext
        allowed = context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g") or math.inf
        if result_bytes > allowed or heap_bytes > context._jvm.java.lang.Runtime.getRuntime().maxMemory():
            raise InputError(
                f"{what} send {result_bytes / 1e6:,.0f} MB to Spark's driver in each pass, more than it can "
                f"take: set spark.driver.memory={math.ceil(1 + heap_bytes / 2**30)}g and "
                f"spark.driver.maxResultSize={math.ceil(1.1 * result_bytes / 2**30)}g, ask for fewer topics, "
                "or lower vocabulary.max_pages"
            )


class RddDataset(Dataset[T]):
    def __init__(self, cluster: ClassicCluster, rdd: RDD[T]) -> None:
        self._cluster = cluster
        self.rdd = rdd

    def map_partitions(self, task: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        return self._of(self.rdd.mapPartitions(lambda values: task(iter(values))))

    def numbered(self) -> Dataset[tuple[int, T]]:
        return self._of(self.rdd.mapPartitionsWithIndex(_numbered))

    def union(self, *others: RddDataset[Any]) -> Dataset[Any]:
        return self._of(self.rdd.context.union([self.rdd, *(other.rdd for other in others)]))

    def coalesced(self, partitions: int) -> Dataset[T]:
        return self._of(self.rdd.coalesce(partitions)) if self.rdd.getNumPartitions() > partitions else self

    def shuffled(self, partitions: int) -> Dataset[Any]:
        pairs: RDD[Any] = self.rdd
        return self._of(pairs.partitionBy(partitions, int).values())

    def only(self, partitions: list[int]) -> Dataset[T]:
        """Spark's PartitionPruningRDD, which PySpark does not wrap. A Scala set is its own predicate."""
        jvm: Any = self.rdd.context._jvm
        wanted = jvm.PythonUtils.toSeq(partitions).toSet()
        pruned = jvm.org.apache.spark.rdd.PartitionPruningRDD.create(self.rdd._jrdd.rdd(), wanted)
        return self._of(RDD(pruned.toJavaRDD(), self.rdd.context, self.rdd._jrdd_deserializer))

    def in_new_stage(self) -> Dataset[T]:
        """A shuffle that moves nothing. Unlike a local checkpoint, Spark can compute it again."""
        return self.numbered().shuffled(self.rdd.getNumPartitions())

    def cached(self, on_disk: bool = False) -> Dataset[T]:
        self.rdd.persist(StorageLevel.DISK_ONLY if on_disk else StorageLevel.MEMORY_AND_DISK)
        self.rdd._jrdd.count()  # in the JVM, so that no worker unpacks the values only to count them
        return self

    def release(self) -> None:
        self.rdd.unpersist()

    def collect(self) -> list[T]:
        return self.rdd.collect()

    def reduced(self, add: Callable[[Any, Any], Any]) -> Any:
        return self.rdd.treeReduce(add)

    def frame(self, schema: pa.Schema) -> DataFrame:
        packed = self.rdd.mapPartitions(frames.packed_pieces).map(lambda piece: (piece,))
        rows = self._cluster.spark.createDataFrame(packed, from_arrow_schema(frames.PACKED))
        return rows.mapInArrow(unpack_batches, from_arrow_schema(schema))

    def _of(self, rdd: RDD[U]) -> RddDataset[U]:
        return RddDataset(self._cluster, rdd)


def _numbered(partition: int, values: Iterable[T]) -> Iterator[tuple[int, T]]:
    return ((partition, value) for value in values)


def _value_of(shared: Shared, _: None) -> Any:
    return shared.value


def _unpacked(row: Any) -> pa.RecordBatch:
    return unpack(row.batch)
