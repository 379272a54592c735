"""What both Spark engines ask of a session: Python objects in partitions, and a few ways to move them.

A classic session holds them in RDDs. Spark Connect has none, so there they are pickled into a frame's rows.
"""

from __future__ import annotations

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from topiclib.engines.spark import frames
from topiclib.engines.spark.packing import unpack

T = TypeVar("T")
U = TypeVar("U")


class Shared(Protocol):
    """A value that every executor can fetch."""

    @property
    def value(self) -> Any: ...

    def destroy(self) -> None: ...


class Dataset(ABC, Generic[T]):
    """Values in partitions. They are computed anew at each use, unless they are cached."""

    @abstractmethod
    def map_partitions(self, task: Callable[[Iterator[T]], Iterable[U]]) -> Dataset[U]: ...

    @abstractmethod
    def numbered(self) -> Dataset[tuple[int, T]]:
        """Each value after the number of its partition."""

    @abstractmethod
    def union(self, *others: Any) -> Dataset[Any]: ...

    @abstractmethod
    def coalesced(self, partitions: int) -> Dataset[T]:
        """The values in no more than so many partitions, without a shuffle."""

    @abstractmethod
    def shuffled(self, partitions: int) -> Dataset[Any]:
        """From pairs of a partition's number and a value, the values in those partitions, in any order."""

    @abstractmethod
    def in_new_stage(self) -> Dataset[T]:
        """The same values in the same partitions. Once cached, their tasks carry no earlier step."""

    @abstractmethod
    def cached(self, on_disk: bool = False) -> Dataset[T]:
        """Computes the values now, and keeps them."""

    @abstractmethod
    def release(self) -> None: ...

    @abstractmethod
    def collect(self) -> list[T]: ...

    @abstractmethod
    def reduced(self, add: Callable[[Any, Any], Any]) -> Any:
        """Adds the values up in a tree, so that only a few sums reach the driver."""

    @abstractmethod
    def frame(self, schema: pa.Schema) -> DataFrame:
        """The rows of the values, which are Arrow batches."""

    def map(self, task: Callable[[T], U]) -> Dataset[U]:
        return self.map_partitions(partial(map, task))

    def flat_map(self, task: Callable[[T], Iterable[U]]) -> Dataset[U]:
        return self.map_partitions(partial(flattened, task))

    def filter(self, wanted: Callable[[T], Any]) -> Dataset[T]:
        return self.map_partitions(partial(filter, wanted))


class Cluster(ABC):
    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @property
    @abstractmethod
    def is_this_machine(self) -> bool:
        """Whether the executors are known to see the driver's own disk."""

    @abstractmethod
    def share(self, value: Any) -> Shared:
        """Sends a value to the executors. It lasts as long as any dataset may need it."""

    @abstractmethod
    def spread(self, values: Sequence[T]) -> Dataset[T]:
        """A partition for each of the driver's values."""

    @abstractmethod
    def collect_from(self, values: Iterable[T], job: Callable[[Dataset[T]], Dataset[U]]) -> list[U]:
        """Spreads large values, and collects what the job makes of them. Nothing of either is kept."""

    @abstractmethod
    def batches(self, frame: DataFrame) -> Dataset[pa.RecordBatch]:
        """The frame's rows, in the same partitions. They travel as Arrow, never one by one."""

    @abstractmethod
    def check_room(self, result_bytes: int, heap_bytes: int, what: str) -> None:
        """Refuses a pass that the driver is known to be too small for."""

    def task(self, function: Callable[[T], U]) -> Callable[[T], U]:
        """A small stand-in for a function that is sent once, with all its arguments."""
        return partial(_run, self.share(function))

    @contextmanager
    def brief_task(self, function: Callable[[T], U]) -> Iterator[Callable[[T], U]]:
        """Like `task`, for one job. The executors then drop it."""
        shared = self.share(function)
        try:
            yield partial(_run, shared)
        finally:
            shared.destroy()

    def frame_of(self, rows: pa.Table) -> DataFrame:
        """The driver's rows as a frame of one partition, which keeps their order."""
        pieces = self.share(list(frames.packed_pieces(rows.to_batches())))
        return frames.generated(self.spark, 1, partial(_unpacked, pieces), rows.schema)


# The rest runs on the executors.


@cache
def _freeze_imports() -> None:
    """A worker collects garbage after each task. Exempting what is imported halves a small task's time."""
    gc.collect()
    gc.freeze()


def _run(shared: Shared, value: Any) -> Any:
    function = shared.value
    _freeze_imports()
    return function(value)


def flattened(task: Callable[[T], Iterable[U]], values: Iterable[T]) -> Iterator[U]:
    return (made for value in values for made in task(value))


def _unpacked(pieces: Shared, _: int) -> Iterator[pa.RecordBatch]:
    return map(unpack, pieces.value)
