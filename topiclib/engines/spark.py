"""The Spark engine: an RDD with one block in each partition. Broadcast, map, tree-reduce."""

from __future__ import annotations

import gc
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial, reduce
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, Broadcast, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

import topiclib.spark  # noqa: F401 (quiets a warning)
from topiclib.engines.base import B, BlockGroups, C, Engine, R, Sums, Table, add
from topiclib.engines.packing import pack, pack_batches, unpack, unpack_batches
from topiclib.errors import InputError
from topiclib.fs.folder import Folder, escape_glob

_OWN = "_own"  # marks the rows of the first of two tables
MOST_STEPS = 64  # of `map`; a longer lineage would overflow the JVM's stack
PIECE_BYTES = 2 << 20
HEAP_COPIES = 3  # of a pass's results, on their way through the driver's JVM


class SparkTable(Table):
    def __init__(self, rows: DataFrame) -> None:
        self._rows = rows

    @classmethod
    def stored(cls, spark: SparkSession, *folders: Folder) -> SparkTable:
        return cls(spark.read.parquet(*(escape_glob(folder.spark_path()) for folder in folders)))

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
        return self._matching(users, "semi").toArrow()

    def largest(self, column: str, n: int) -> pa.Table:
        return self._rows.orderBy(F.desc(column)).limit(n).toArrow()

    def without_users(self, users: pa.Array) -> Table:
        return SparkTable(self._matching(users, "anti"))

    def _matching(self, users: pa.Array, join: str) -> DataFrame:
        wanted = self._rows.sparkSession.createDataFrame(pa.table({"wanted": users.cast(pa.string())}))
        return self._rows.join(wanted, self._rows["user"].cast("string") == wanted["wanted"], join)

    def arrow(self) -> pa.Table:
        return self._rows.toArrow()

    def like(self, rows: pa.Table) -> Table:
        return SparkTable(self._rows.sparkSession.createDataFrame(rows))

    def select(self, columns: Sequence[str]) -> Table:
        return SparkTable(self._rows.select(*columns))

    def after(self, earlier: Sequence[Table]) -> Table:
        return SparkTable(reduce(DataFrame.unionByName, map(self._frame_of, (*earlier, self))))

    def over(self, older: Table) -> Table:
        others = self._frame_of(older).join(self._rows.select("user"), "user", "anti")
        return SparkTable(others.unionByName(self._rows))

    def by_user(self, other: Table, build: Callable[[pa.Table, pa.Table], B], n_blocks: int) -> Engine[B]:
        known = self._frame_of(other)
        rows = self._rows.withColumn("user", F.col("user").cast(known.schema["user"].dataType))
        known = known.join(rows.select("user"), "user", "semi")
        both = rows.withColumn(_OWN, F.lit(True)).unionByName(known, allowMissingColumns=True)
        placed = both.repartitionById(n_blocks, F.pmod(F.xxhash64("user"), F.lit(n_blocks)).cast("int"))
        return SparkEngine.from_partitions(placed, partial(_from_both, build, rows.columns, known.columns))

    def _frame_of(self, table: Table) -> DataFrame:
        return (table if isinstance(table, SparkTable) else self.like(table.arrow())).frame()


class SparkEngine(Engine[B]):
    def __init__(self, spark: SparkSession, blocks: RDD[B], steps: int = 0) -> None:
        self.spark, self._steps = spark, steps % MOST_STEPS
        self.blocks = blocks.persist(StorageLevel.MEMORY_AND_DISK)
        if steps == MOST_STEPS:
            self.blocks.localCheckpoint()
        self.blocks._jrdd.count()  # in the JVM, so that no worker unpacks the blocks only to count them

    @classmethod
    def from_partitions(cls, rows: DataFrame, build: Callable[[pa.Table], B]) -> SparkEngine[B]:
        """Makes a block of each partition that has rows. They travel as Arrow, never one by one."""
        task = rows.sparkSession.sparkContext.broadcast(build)
        packed = rows.mapInArrow(pack_batches, "batch binary").rdd
        return cls(rows.sparkSession, packed.mapPartitions(partial(_build, task)))

    @contextmanager
    def broadcast(self, task: C) -> Iterator[Broadcast[C]]:
        shared = self.spark.sparkContext.broadcast(task)
        try:
            yield shared
        finally:
            shared.destroy()

    def _lasting(self, task: Callable[[B], C]) -> RDD[C]:
        # This broadcast is left to Spark's cleaner: a lost partition is rebuilt from it.
        return self.blocks.map(partial(_run, self.spark.sparkContext.broadcast(task)))

    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        with self.broadcast(task) as shared:
            return cast(Sums, self._by_core().mapPartitions(partial(_sum, shared)).treeReduce(add))

    def _by_core(self) -> RDD[B]:
        """A core adds up its own blocks' sums, since sending each would cost more than computing it."""
        cores = self.spark.sparkContext.defaultParallelism
        return self.blocks.coalesce(cores) if self.blocks.getNumPartitions() > cores else self.blocks

    def check_room(self, size: int, what: str) -> None:
        context: Any = self.spark.sparkContext
        needed = size * _results(self._by_core().getNumPartitions())
        allowed = context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g") or math.inf
        heap = context._jvm.java.lang.Runtime.getRuntime().maxMemory()
        if needed > allowed or HEAP_COPIES * needed > heap:
            raise InputError(
                f"{what} send {needed / 1e6:,.0f} MB to Spark's driver in each pass, more than it can "
                f"take: set spark.driver.memory={math.ceil(1 + HEAP_COPIES * needed / 2**30)}g and "
                f"spark.driver.maxResultSize={math.ceil(1.1 * needed / 2**30)}g, ask for fewer topics, or "
                "lower vocabulary.max_pages"
            )

    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]:
        partitions = defaultdict(list)
        for found, partition in self._lasting(key).mapPartitionsWithIndex(_with_partition).collect():
            partitions[found].append(partition)
        return _SparkGroups(self, partitions)

    def map(self, task: Callable[[B], C | None]) -> SparkEngine[C]:
        blocks = self._lasting(task).filter(partial(operator.is_not, None))
        return SparkEngine(self.spark, cast("RDD[C]", blocks), self._steps + 1)

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        with self.broadcast(pick) as shared_pick, self.broadcast(finish) as shared_finish:
            picks = self.blocks.map(partial(_run, shared_pick)).repartition(1).glom()
            return picks.map(partial(_run, shared_finish)).collect()[0]

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        packed = self._lasting(task).flatMap(_packed_rows)
        rows = self.spark.createDataFrame(packed, "batch binary")
        return SparkTable(rows.mapInArrow(unpack_batches, from_arrow_schema(schema)))

    def small_table(self, rows: pa.Table) -> Table:
        return SparkTable(self.spark.createDataFrame(rows).coalesce(1))  # one file keeps its order

    def release(self) -> None:
        self.blocks.unpersist()


class _SparkGroups(BlockGroups[B]):
    """An executor fetches every broadcast that a Python RDD names, so each key has an RDD of its own."""

    def __init__(self, engine: SparkEngine[B], partitions: Mapping[int, list[int]]) -> None:
        self._engine = engine
        self.blocks = {key: _only(engine.blocks, numbers) for key, numbers in partitions.items()}
        self._one_each = all(len(numbers) == 1 for numbers in partitions.values())

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        context = self._engine.spark.sparkContext
        with ExitStack() as stack:
            shared = {key: stack.enter_context(self._engine.broadcast(task)) for key, task in tasks.items()}
            found = context.union(
                [self.blocks[key].map(partial(_run_keyed, key, shared[key])) for key in tasks]
            )
            if not self._one_each:
                found = found.reduceByKey(add, min(len(tasks), context.defaultParallelism), int)
            return dict(found.collect())


def _results(partitions: int) -> int:
    """How many sums `treeReduce` brings to the driver."""
    scale = max(math.ceil(math.sqrt(partitions)), 2)
    return partitions // scale if partitions > scale + partitions / scale else partitions


def _only(blocks: RDD[B], partitions: list[int]) -> RDD[B]:
    """Spark's PartitionPruningRDD, which PySpark does not wrap. A Scala set is its own predicate."""
    jvm: Any = blocks.context._jvm
    wanted = jvm.PythonUtils.toSeq(partitions).toSet()
    pruned = jvm.org.apache.spark.rdd.PartitionPruningRDD.create(blocks._jrdd.rdd(), wanted)
    return RDD(pruned.toJavaRDD(), blocks.context, blocks._jrdd_deserializer)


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


def _sum(task: Broadcast[Callable[[Any], Any]], blocks: Iterable[Any]) -> Iterator[Any]:
    yield reduce(add, (_run(task, block) for block in blocks), None)


def _run_keyed(key: int, task: Broadcast[Callable[[Any], R]], block: Any) -> tuple[int, R]:
    return key, _run(task, block)


def _with_partition(partition: int, values: Iterable[R]) -> Iterator[tuple[R, int]]:
    return ((value, partition) for value in values)


def _map_batches(
    task: Broadcast[Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]]], batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from task.value(batch)


def _build(task: Broadcast[Callable[[pa.Table], B]], rows: Iterator[Any]) -> Iterator[B]:
    batches = [unpack(row.batch) for row in rows]
    if batches:
        yield task.value(pa.Table.from_batches(batches))


def _from_both(
    build: Callable[[pa.Table, pa.Table], B], first: list[str], second: list[str], rows: pa.Table
) -> B:
    own = pc.is_valid(rows[_OWN])
    return build(rows.select(first).filter(own), rows.select(second).filter(pc.invert(own)))


def _packed_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[bytes]]:
    """Packs batches in small pieces, since the JVM holds several copies of each."""
    for batch in batches:
        size = len(batch) * PIECE_BYTES // max(batch.nbytes, 1) + 1
        yield from ((pack(batch[start : start + size]),) for start in range(0, len(batch), size))
