"""Runs an ingest on Spark. Batches cross the JVM as opaque values, which it shuffles and caches unopened."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.engines.base import add
from topiclib.engines.packing import pack, pack_batches, unpack, unpack_batches
from topiclib.errors import TopiclibError
from topiclib.fs.folder import Folder, LocalFolder, escape_glob
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.engines import hadoop
from topiclib.ingest.engines.base import IngestEngine, Maker, Reader, Result, Rows, Step, Target, by_bucket
from topiclib.ingest.sources import splits
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import LocalFile, Location
from topiclib.ingest.sources.splits import Split
from topiclib.storage.workspace import Snapshot


class _Refusal(NamedTuple):
    """An error of ours comes back as a value, or Spark would retry the task and bury the message."""

    error: TopiclibError


class SparkIngestEngine(IngestEngine):
    name = "on Spark"

    def __init__(self, spark: SparkSession, scratch: Folder) -> None:
        self.spark, self.cores, self._scratch = spark, spark.sparkContext.defaultParallelism, scratch
        self._cached: list[RDD[Any]] = []

    def examine(self, task: Callable[[Location], Result], sizes: Mapping[Location, int]) -> list[Result]:
        """A file that only Hadoop can open goes through the driver: Python on an executor has no JVM."""
        shared = sorted(filter(self._is_mounted, sizes), key=sizes.__getitem__, reverse=True)
        slices = min(len(shared), 4 * self.cores, 1 + sum(sizes.values()) // splits.LEAST_TASK_BYTES)
        dealt = [shared[start::slices] for start in range(slices)]
        rdd = self.spark.sparkContext.parallelize(dealt, max(slices, 1)).flatMap(
            partial(_guarded, partial(map, task))
        )
        found = dict(
            zip(
                (path for some in dealt for path in some),
                _raised(rdd.collect() if dealt else []),
                strict=True,
            )
        )
        with ThreadPoolExecutor(4) as pool:
            others = [path for path in sizes if path not in found]
            found.update(zip(others, pool.map(task, others), strict=True))
        return [found[path] for path in sizes]

    def read(
        self, task: Reader, files: Mapping[int, InputFile], whole: Iterable[int], binary: Iterable[int]
    ) -> tuple[Rows, Any]:
        context, whole, binary = self.spark.sparkContext, set(whole), set(binary)
        mounted = {source: file for source, file in files.items() if self._is_mounted(file.path)}
        parts = [
            hadoop.splits_of(self.spark, self._scratch, source, file, source in whole, source in binary)
            for source, file in files.items()
            if source not in mounted
        ]
        if mounted:
            shares = splits.shared_out(mounted, whole, self.cores)
            parts.append(context.parallelize(shares, len(shares)).flatMap(iter))
        shared = context.broadcast(task)
        read = [part.flatMap(partial(_guarded, partial(_read, shared))) for part in parts]
        found = self.cached(context.union(read))
        tallies = found.filter(lambda one: not isinstance(one, bytes)).mapPartitions(_added).collect()
        batches = found.filter(lambda one: isinstance(one, bytes)).map(unpack)
        return SparkRows(self, batches), reduce(add, _raised(tallies))

    def stored(self, workspace: Snapshot, table: str, days: Sequence[dt.date]) -> Rows:
        return self._rows_of(workspace.daily_frame(self.spark, table, days))

    def stored_whole(self, folder: Folder) -> Rows:
        return self._rows_of(self.spark.read.parquet(escape_glob(folder.spark_path())))

    def cached(self, rdd: RDD[Any]) -> RDD[Any]:
        self._cached.append(rdd.persist(StorageLevel.DISK_ONLY))
        return rdd

    def close(self) -> None:
        for rdd in self._cached:
            rdd.unpersist()

    def _rows_of(self, frame: DataFrame) -> Rows:
        return SparkRows(
            self, frame.mapInArrow(pack_batches, "batch binary").rdd.map(lambda row: unpack(row.batch))
        )

    def _is_mounted(self, path: Location) -> bool:
        """Whether executors find it on a disk of their own. They do if they find the workspace there."""
        is_one_machine = str(self.spark.sparkContext.master).startswith("local")
        return isinstance(path, LocalFile) and (is_one_machine or isinstance(self._scratch, LocalFolder))


class SparkRows(Rows):
    def __init__(self, engine: SparkIngestEngine, batches: RDD[Batch]) -> None:
        self._engine, self.batches = engine, batches

    def map(self, task: Step) -> Rows:
        return SparkRows(self._engine, self.batches.filter(len).flatMap(task).filter(len))  # type: ignore[arg-type]

    def plus(self, other: SparkRows) -> Rows:
        return SparkRows(self._engine, self.batches.union(other.batches))

    def shuffled(self, buckets: int) -> Rows:
        packets = self.batches.flatMap(by_bucket).mapValues(pack).partitionBy(buckets, int)
        return SparkRows(self._engine, packets.values().mapPartitions(_gathered))

    def sum(self, task: Callable[[Batch], Result]) -> Result | None:
        return reduce(add, self.batches.map(task).mapPartitions(_added).collect(), None)

    def write(self, make: Maker[Result], targets: Mapping[str, Target]) -> Result | None:
        """The workers write to a mounted disk themselves. Only the JVM reaches a URI."""
        if all(isinstance(target.folder, LocalFolder) for target in targets.values()):
            return super().write(make, targets)
        made = self._engine.cached(self.batches.map(make))
        for name, (folder, schema, by_day) in targets.items():
            packed = made.flatMap(partial(_packed_table, name, schema))
            frame = self._engine.spark.createDataFrame(packed, "batch binary")
            writer = frame.mapInArrow(unpack_batches, from_arrow_schema(schema)).write
            (writer.partitionBy("day") if by_day else writer).parquet(folder.spark_path())
        return reduce(add, made.map(itemgetter(1)).collect(), None)


def _raised(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, _Refusal):
            raise result.error
    return results


# The rest runs on the executors.


def _guarded(task: Callable[[Any], Iterable[Any]], item: Any) -> Iterator[Any]:
    try:
        yield from task(item)
    except TopiclibError as error:
        yield _Refusal(error)


def _read(task: Any, split: Split) -> Iterator[Any]:
    return (pack(found) if isinstance(found, pa.RecordBatch) else found for found in task.value(split))


def _added(tallies: Iterable[Any]) -> Iterator[Any]:
    total = None
    for tally in tallies:
        if isinstance(tally, _Refusal):
            yield tally
        else:
            total = add(total, tally)
    yield total


def _gathered(packets: Iterable[bytes]) -> list[Batch]:
    batches = list(map(unpack, packets))
    return [columns.joined(batches)] if batches else []


def _packed_table(
    name: str, schema: pa.Schema, made: tuple[Mapping[str, Batch], Any]
) -> Iterator[tuple[bytes]]:
    return ((pack(rows),) for rows in columns.decoded(made[0][name], schema))
