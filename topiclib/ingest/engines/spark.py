"""Runs an ingest on Spark. Batches cross the JVM as opaque values, which it shuffles and caches unopened."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import SparkSession

from topiclib.core.errors import TopiclibError
from topiclib.engines import add
from topiclib.engines.spark import parquet as spark_files
from topiclib.engines.spark.clusters import cluster_of
from topiclib.engines.spark.datasets import Dataset
from topiclib.engines.spark.packing import pack, unpack
from topiclib.files.folder import Folder, LocalFolder
from topiclib.files.objects import ObjectFolder
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.engines import hadoop
from topiclib.ingest.engines.base import IngestEngine, Maker, Reader, Result, Rows, Step, Target, by_bucket
from topiclib.ingest.sources import splits
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import Split
from topiclib.storage.workspace import Snapshot


class _Refusal(NamedTuple):
    """An error of ours comes back as a value, or Spark would retry the task and bury the message."""

    error: TopiclibError


class SparkIngestEngine(IngestEngine):
    name = "on Spark"

    def __init__(self, spark: SparkSession, scratch: Folder) -> None:
        self._cluster = cluster_of(spark)
        self._scratch = scratch
        self.cores = self._cluster.cores
        self._cached = list[Dataset[Any]]()

    def examine(self, task: Callable[[Location], Result], sizes: Mapping[Location, int]) -> list[Result]:
        """A file that executors cannot open goes through the driver: Python on an executor has no JVM."""
        shared = sorted(filter(self._is_in_reach, sizes), key=sizes.__getitem__, reverse=True)
        found = {}
        if slices := min(len(shared), 4 * self.cores, 1 + sum(sizes.values()) // splits.LEAST_TASK_BYTES):
            dealt = [shared[start::slices] for start in range(slices)]
            results = self._cluster.spread(dealt).flat_map(partial(_guarded, partial(map, task))).collect()
            found = dict(zip(chain.from_iterable(dealt), _raised(results), strict=True))
        with ThreadPoolExecutor(4) as pool:
            others = [path for path in sizes if path not in found]
            found.update(zip(others, pool.map(task, others), strict=True))
        return [found[path] for path in sizes]

    def read(
        self, task: Reader, files: Mapping[int, InputFile], whole: Iterable[int], binary: Iterable[int]
    ) -> tuple[Rows, Any]:
        whole = set(whole)
        binary = set(binary)
        direct = {source: own for source, file in files.items() if (own := self._for_python(file))}
        parts = [
            hadoop.splits_of(self._cluster, self._scratch, source, file, source in whole, source in binary)
            for source, file in files.items()
            if source not in direct
        ]
        if direct:
            parts.append(self._cluster.spread(splits.shared_out(direct, whole, self.cores)).flat_map(iter))
        read = partial(_guarded, partial(_read, self._cluster.task(task)))
        first, *others = (part.flat_map(read) for part in parts)
        found = self.cached(first.union(*others))
        tallies = found.filter(lambda one: not isinstance(one, bytes)).map_partitions(_added).collect()
        batches = found.filter(lambda one: isinstance(one, bytes)).map(unpack)
        return SparkRows(self, batches), reduce(add, _raised(tallies))

    def stored(self, workspace: Snapshot, table: str, days: Sequence[dt.date]) -> Rows:
        return SparkRows(self, self._cluster.batches(workspace.daily_frame(self._cluster.spark, table, days)))

    def stored_whole(self, folder: Folder) -> Rows:
        return SparkRows(self, self._cluster.batches(spark_files.read(self._cluster.spark, folder)))

    def cached(self, values: Dataset[Any]) -> Dataset[Any]:
        self._cached.append(values.cached(on_disk=True))
        return self._cached[-1]

    def close(self) -> None:
        for values in self._cached:
            values.release()

    def _is_in_reach(self, path: Location) -> bool:
        """Whether Python on an executor can open it. It finds a path if it finds the workspace on a disk."""
        if isinstance(path.place, LocalFolder):
            return self._cluster.is_this_machine or isinstance(self._scratch, LocalFolder)
        return not path.needs_jvm

    def _for_python(self, file: InputFile) -> InputFile | None:
        """The file or a copy of it that Python on an executor can open, unless Spark is to read it."""
        if self._is_in_reach(file.path):
            return file
        if isinstance(file.path.place, LocalFolder) and isinstance(self._scratch, ObjectFolder):
            copy = self._scratch / hadoop.copied(file, self._scratch)
            return replace(file, path=Location(file.path.name, copy, copy.stamp()))
        return None


class SparkRows(Rows):
    def __init__(self, engine: SparkIngestEngine, batches: Dataset[Batch]) -> None:
        self._engine = engine
        self.batches = batches

    def map(self, task: Step) -> Rows:
        return SparkRows(self._engine, self.batches.filter(len).flat_map(task).filter(len))

    def plus(self, other: SparkRows) -> Rows:
        return SparkRows(self._engine, self.batches.union(other.batches))

    def shuffled(self, buckets: int) -> Rows:
        return SparkRows(
            self._engine, self.batches.flat_map(_packets).shuffled(buckets).map_partitions(_gathered)
        )

    def sum(self, task: Callable[[Batch], Result]) -> Result | None:
        return reduce(add, self.batches.map(task).map_partitions(_added).collect(), None)

    def write(self, make: Maker[Result], targets: Mapping[str, Target]) -> Result | None:
        """The workers write the files themselves, unless only the JVM reaches the workspace."""
        if not any(target.folder.needs_jvm for target in targets.values()):
            return super().write(make, targets)
        made = self._engine.cached(self.batches.map(make))
        for name, (folder, schema, by_day) in targets.items():
            writer = made.flat_map(partial(_table, name, schema)).frame(schema).write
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


def _read(task: Reader, split: Split) -> Iterator[Any]:
    return (pack(found) if isinstance(found, pa.RecordBatch) else found for found in task(split))


def _added(tallies: Iterable[Any]) -> Iterator[Any]:
    total = None
    for tally in tallies:
        if isinstance(tally, _Refusal):
            yield tally
        else:
            total = add(total, tally)
    yield total


def _packets(rows: Batch) -> Iterator[tuple[int, bytes]]:
    return ((bucket, pack(own)) for bucket, own in by_bucket(rows))


def _gathered(packets: Iterable[bytes]) -> list[Batch]:
    batches = list(map(unpack, packets))
    return [columns.joined(batches)] if batches else []


def _table(name: str, schema: pa.Schema, made: tuple[Mapping[str, Batch], Any]) -> Iterable[Batch]:
    return columns.decoded(made[0][name], schema)
