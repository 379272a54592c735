"""What a fit loop may ask of an engine.

A task is a module-level function of one block, with its other arguments bound by `functools.partial`.
Spark broadcasts the task, and so those arguments, once per call.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import pyarrow as pa

    from topiclib.files import Folder

B = TypeVar("B")
C = TypeVar("C")
R = TypeVar("R")
Sums = TypeVar("Sums", bound=tuple[Any, ...])


class Table(ABC):
    """Rows that may grow with the number of users, so they stay where they are made until asked for."""

    @abstractmethod
    def frame(self) -> Any:
        """The rows as a pandas frame in process, or as a lazy Spark frame."""

    @abstractmethod
    def write(self, folder: Folder) -> None:
        """Writes Parquet files into a new folder. On Spark the executors write them."""


class Engine(ABC, Generic[B]):
    """Cached, immutable blocks, and the ways to compute on them."""

    @abstractmethod
    def sum(self, task: Callable[[B], Sums]) -> Sums:
        """Adds the task's named tuples field by field. No field may grow with the number of users."""

    @abstractmethod
    def map(self, task: Callable[[B], C]) -> Engine[C]:
        """Computes and caches a new block from each block. This is how state crosses passes."""

    @abstractmethod
    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        """Brings a bounded pick from each block, in any order, to one task, and returns only its result."""

    @abstractmethod
    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        """The rows that the task yields, computed when they are read."""

    @abstractmethod
    def small_table(self, rows: pa.Table) -> Table:
        """Rows held by the driver, as this engine's kind of table."""

    @abstractmethod
    def release(self) -> None:
        """Frees the cached blocks."""


def add(left: Sums, right: Sums) -> Sums:
    return type(left)(*(a + b for a, b in zip(left, right, strict=True)))
