"""An ingest's engine: which workers can open which input files, and how the files are shared out.

What a task returns to the driver is a number or some `tallies`, and none of that grows with lines or users.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, cast

from topiclib.core.processes import available_cores
from topiclib.engines import Dataset, Engine, add
from topiclib.engines.dataset import is_batch, total
from topiclib.engines.processes import ProcessEngine
from topiclib.files.folder import Folder, LocalFolder
from topiclib.ingest.columns import Batch
from topiclib.ingest.sources import splits
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import Split
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from topiclib.ingest.spark_reading import SparkReader

BUCKET_ROWS = 1_000_000  # a worker holds a bucket whole, in about a third of a gigabyte
WORTH_A_TASK = 100_000  # rows
COMPRESSION_RATIO = 10  # times its size that a compressed file is taken to hold
TASKS_PER_CORE = 4  # that examine files
DRIVER_THREADS = 4  # that examine the files which executors cannot open

Result = TypeVar("Result")
SplitReader = Callable[[Split], Iterable[Any]]  # yields batches, and last its tally


class IngestEngine:
    def __init__(self, engine: Engine, spark_reader: SparkReader | None = None) -> None:
        self._engine = engine
        self._spark_reader = spark_reader
        self.name = engine.name
        self.cores = engine.cores

    @classmethod
    def in_process(cls, scratch: Folder | None, alone: bool = False) -> IngestEngine:
        """The rules are plain Python, so using all cores takes processes. With `alone` it starts none."""
        folder = scratch.path if isinstance(scratch, LocalFolder) else None
        return cls(ProcessEngine(1 if alone else available_cores(), folder))

    @classmethod
    def on_spark(cls, spark: SparkSession, scratch: Folder) -> IngestEngine:
        from topiclib.engines.spark.engines import engine_of
        from topiclib.ingest.spark_reading import SparkReader

        engine = engine_of(spark)
        return cls(engine, SparkReader(engine, scratch))

    def examine(self, task: Callable[[Location], Result], sizes: Mapping[Location, int]) -> list[Result]:
        """Runs a task on each file, and returns the results in the files' order."""
        by_size = sorted(filter(self._workers_can_open, sizes), key=sizes.__getitem__, reverse=True)
        input_bytes = sum(_unpacked_size(path, sizes[path]) for path in by_size)
        n_tasks = min(len(by_size), TASKS_PER_CORE * self.cores, 1 + input_bytes // splits.MIN_TASK_BYTES)
        results: dict[Location, Result] = {}
        if n_tasks:
            shares = [by_size[start::n_tasks] for start in range(n_tasks)]
            self._engine.expect_work(input_bytes)
            examined = self._engine.distribute(shares).flat_map(partial(map, task)).collect()
            results.update(zip(chain.from_iterable(shares), examined, strict=True))
        with ThreadPoolExecutor(DRIVER_THREADS) as pool:
            others = [path for path in sizes if path not in results]
            results.update(zip(others, pool.map(task, others), strict=True))
        return [results[path] for path in sizes]

    def read(
        self,
        task: SplitReader,
        files: Mapping[int, InputFile],
        whole: Collection[int],
        binary: Collection[int],
    ) -> tuple[Dataset[Batch], Any]:
        """The rows of all splits, which wait on the workers' disks, and the sum of their tallies.

        The files in `whole` are not split, and those in `binary` have no lines.
        """
        datasets = []
        direct = {}  # the files that the workers open themselves
        for source, file in files.items():
            if self._workers_can_open(file.path):
                direct[source] = file
                continue
            reader = cast("SparkReader", self._spark_reader)
            if copy := reader.copy_to_object_store(file):
                direct[source] = copy
            else:
                datasets.append(reader.splits(source, file, source in whole, source in binary))
        if direct:
            self._engine.expect_work(sum(file.size for file in direct.values()))
            shares = splits.assign_to_tasks(direct, whole, self.cores)
            datasets.append(self._engine.distribute(shares).flat_map(iter))
        read_splits = partial(_read_splits, self._engine.broadcast(task))
        first, *others = (dataset.map_partitions(read_splits) for dataset in datasets)
        rows, tallies = first.union(*others).spill()
        return rows, total(tallies)

    def read_days(self, workspace: Snapshot, table: str, days: Sequence[dt.date]) -> Dataset[Batch]:
        """Some days of a daily table, in its own types."""
        return workspace.daily_dataset(self._engine, table, days).filter(len)

    def read_table(self, folder: Folder) -> Dataset[Batch]:
        return self._engine.read_parquet(folder).filter(len)

    def buckets_for(self, rows: int) -> int:
        """How many buckets keep each below its size, in a whole number of rounds over the cores."""
        rounds = rows // (self.cores * BUCKET_ROWS) + 1
        return min(self.cores * rounds, rows // WORTH_A_TASK + 1)

    def close(self) -> None:
        """Frees all rows."""
        self._engine.close()

    def _workers_can_open(self, path: Location) -> bool:
        return self._spark_reader is None or self._spark_reader.executors_can_open(path)


def _unpacked_size(path: Location, size: int) -> int:
    is_compressed = path.pure_path.suffix in (".gz", ".bz2", ".zst", ".xz", ".zip", ".xlsx")
    return size * COMPRESSION_RATIO if is_compressed else size


def _read_splits(task: SplitReader, share: Iterable[Split]) -> Iterator[Any]:
    """Yields the batches of some splits, and last one tally for them all."""
    tally = None
    for split in share:
        for value in task(split):
            if is_batch(value):
                yield value
            else:
                tally = add(tally, value)
    yield tally
