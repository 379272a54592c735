"""The engine in process: datasets in memory, and a thread for each core. Kernels release Python's lock."""

from __future__ import annotations

import datetime as dt
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import chain
from typing import Any

import pyarrow as pa

from topiclib.core.processes import available_cores
from topiclib.engines.dataset import Dataset, Engine, T, U
from topiclib.files import parquet
from topiclib.files.folder import Folder

THREAD_NON_ZEROS = 10_000  # below this, a thread costs more than it saves

Partition = Callable[[], Iterable[T]]  # computes its values

_this_thread = threading.local()


class LocalEngine(Engine):
    name = "in process"
    is_local = True

    @property
    def cores(self) -> int:
        return available_cores()

    def dataset(self, partitions: Iterable[Partition[T]]) -> LocalDataset[T]:
        return LocalDataset(self, list(partitions))

    def distribute(self, values: Sequence[T]) -> LocalDataset[T]:
        return self.dataset(partial(iter, [value]) for value in values)

    def distribute_rows(self, rows: pa.Table) -> LocalDataset[pa.RecordBatch]:
        return self.distribute(rows.to_batches())

    def to_frame(self, rows: pa.Table) -> Any:
        return rows.to_pandas(date_as_object=False)

    def read_parquet(self, *folders: Folder) -> Dataset[pa.RecordBatch]:
        return self.dataset(partial(parquet.batches, folder) for folder in folders)

    def read_days(
        self, table: Folder, days: Mapping[dt.date, Folder], schema: pa.Schema
    ) -> Dataset[pa.RecordBatch]:
        return self.dataset(partial(parquet.day_batches, folder, day) for day, folder in days.items())

    def run(self, task: Callable[[T], U], arguments: Sequence[T]) -> Iterator[U]:
        """Calls the task with each argument, in parallel, and yields the results in order."""
        # A pool's thread that waited for the same pool could wait forever.
        if len(arguments) < 2 or getattr(_this_thread, "is_in_pool", False):
            return map(task, arguments)
        return _pool(os.getpid(), available_cores()).map(task, arguments)


class LocalDataset(Dataset[T]):
    engine: LocalEngine

    def __init__(self, engine: LocalEngine, partitions: list[Partition[T]]) -> None:
        self.engine = engine
        self.partitions = partitions

    @property
    def n_partitions(self) -> int:
        return len(self.partitions)

    def map_partitions(self, task: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]:
        return self.engine.dataset(partial(_apply, task, partition) for partition in self.partitions)

    def with_partition_index(self) -> Dataset[tuple[int, T]]:
        return self.engine.dataset(
            partial(_with_index, index, partition) for index, partition in enumerate(self.partitions)
        )

    def select_partitions(self, indices: Sequence[int]) -> Dataset[T]:
        return self.engine.dataset(self.partitions[index] for index in indices)

    def union(self, *others: LocalDataset[Any]) -> Dataset[Any]:
        return self.engine.dataset(chain(self.partitions, *(other.partitions for other in others)))

    def shuffle(self, n_partitions: int) -> Dataset[Any]:
        received: list[list[Any]] = [[] for _ in range(n_partitions)]
        pairs: Iterable[Any] = self.collect()
        for index, value in pairs:
            received[index].append(value)
        return self.engine.dataset(partial(iter, values) for values in received)

    def cache(self, on_disk: bool = False) -> Dataset[T]:
        """Any thread can reach any value in memory, so each value becomes a partition."""
        return self.engine.distribute(list(self.collect()))

    def release(self) -> None:
        self.partitions = []

    def collect(self) -> Iterator[T]:
        return chain.from_iterable(self.engine.run(_compute, self.partitions))

    def stream(self) -> Iterator[T]:
        """Computes the values one at a time in this thread, so that they need not fit in memory."""
        for partition in self.partitions:
            yield from partition()


LOCAL = LocalEngine()


def threads_for(non_zeros: int) -> int:
    return min(available_cores(), 1 + non_zeros // THREAD_NON_ZEROS)


def call_in_parallel(calls: Sequence[Callable[[], U]], non_zeros: int) -> list[U]:
    """Makes the calls on threads, if there is enough work to pay for them."""
    run = LOCAL.run if threads_for(non_zeros) > 1 else map
    return list(run(operator.call, calls))


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """The threads outlive a pass, which can take a millisecond, but not a fork."""
    return ThreadPoolExecutor(threads, "topiclib", _enter_pool)


def _enter_pool() -> None:
    _this_thread.is_in_pool = True


def _apply(task: Callable[[Iterator[T]], Iterable[U]], partition: Partition[T]) -> Iterable[U]:
    return task(iter(partition()))


def _with_index(index: int, partition: Partition[T]) -> Iterator[tuple[int, T]]:
    return ((index, value) for value in partition())


def _compute(partition: Partition[T]) -> list[T]:
    return list(partition())
