"""What a fit loop may ask of an engine.

A task is a module-level function of one block, with its other arguments bound by `functools.partial`.
Spark broadcasts the task, and so those arguments, once per call.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa

    from topiclib.files.folder import Folder

B = TypeVar("B")
C = TypeVar("C")
R = TypeVar("R")
Sums = TypeVar("Sums")

# Adding up whole matrices takes a time in proportion to their entries × √cores. Past this, it is quicker to
# move each block's own rows.
MOST_DENSE_WORK = 50_000_000


def whole(block: B) -> B:
    return block


class Table(ABC):
    """Rows that may grow with the number of users, so they stay where they are made until asked for."""

    @staticmethod
    def of(rows: pa.Table) -> Any:
        return __import__("topiclib.engines.local_tables").engines.local_tables.HeldTable(rows)

    @abstractmethod
    def frame(self) -> Any:
        """The rows as a pandas frame in process, or as a lazy Spark frame."""

    @abstractmethod
    def write(self, folder: Folder) -> None:
        """Writes Parquet files into a new folder. On Spark the executors write them."""

    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @abstractmethod
    def map(self, task: Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        """The rows that the task makes of these, computed where they lie and when they are read."""

    @abstractmethod
    def of_users(self, users: pa.Array) -> pa.Table:
        """Brings those users' rows to the driver."""

    @abstractmethod
    def largest(self, column: str, n: int) -> pa.Table:
        """Brings the `n` rows with its largest values to the driver, the largest first."""

    @abstractmethod
    def ordered(self, keys: Sequence[tuple[str, bool]], n: int | None = None) -> Table:
        """The rows, or the first `n`, in order of some columns. Each comes with whether it is to fall."""

    @abstractmethod
    def arrow(self) -> pa.Table:
        """Brings all rows to the driver, so only for a table that does not grow with users."""

    @abstractmethod
    def from_arrow(self, rows: pa.Table) -> Table:
        """Rows held by the driver, as this kind of table."""

    @abstractmethod
    def adopt(self, other: Table) -> Table:
        """The other table's rows, on this one's engine."""

    @abstractmethod
    def select(self, columns: Sequence[str]) -> Table: ...

    @abstractmethod
    def concat(self, earlier: Sequence[Table]) -> Table:
        """A table with the rows of the `earlier` ones, followed by these."""

    @abstractmethod
    def upsert_into(self, older: Table) -> Table:
        """A table with these rows, and the `older` rows of all other users."""

    @abstractmethod
    def semi_join(self, other: Table) -> Table:
        """The rows of those users whom the other table has too."""

    @abstractmethod
    def pieces(self) -> Blocks[pa.Table]:
        """The rows as blocks, cut anywhere. None is empty."""

    @abstractmethod
    def by_user(self, other: Table, build: Callable[[pa.Table, pa.Table], B], n_blocks: int) -> Blocks[B]:
        """Blocks of whole users, from their rows here and in `other`. On Spark if either table is."""


def layers_kept(sizes: Sequence[float]) -> int:
    """How many layers of a table to leave, oldest first. The others are merged into one.

    A layer stays while it is over twice as large as all later ones. So there are few, and most rows are
    seldom written again.
    """
    kept = len(sizes) - 1
    while kept and sizes[kept - 1] <= 2 * sum(sizes[kept:]):
        kept -= 1
    return kept


class Lazy:
    """A table that is not even planned until it is used."""

    def __init__(self, make: Callable[[], Table]) -> None:
        self.made = cache(make)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return self.made().__reduce__()


def made(table: Table | Lazy) -> Table:
    return table.made() if isinstance(table, Lazy) else table


class BlockGroups(ABC, Generic[B]):
    """An engine's blocks, sorted by a key."""

    @abstractmethod
    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        """Adds up each key's blocks by its own task, in one job. A task travels to its own blocks alone."""


class Blocks(ABC, Generic[B]):
    """Cached, immutable blocks, and the ways to compute on them."""

    @staticmethod
    def of(blocks: list[C]) -> Blocks[C]:
        return __import__("topiclib.engines.local").engines.local.LocalEngine(blocks)

    @abstractmethod
    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        """Adds the task's results, and named tuples field by field. None may grow with the number of users.

        Some blocks may give None, but not all.
        """

    def sum_by_page(
        self, task: Callable[[Any, np.ndarray], Sums], matrix: np.ndarray, select: Callable[[B], Any] = whole
    ) -> Sums:
        """Like `sum`, for a task that also gets a matrix with a row for each page. It gives a named tuple.

        Fields whose names start with `page_` have a row for each of the matrix's, or none. If the matrix is
        large, the task gets the `narrowed()` block, and only the rows of its own pages. `select` chooses what
        the task gets of a block, or None.
        """
        if self.is_wide(matrix.size):
            return self.sum_narrowed(task, matrix, select)
        return self.sum(partial(_with_matrix, task, matrix, select))

    def is_wide(self, entries: int) -> bool:
        return entries * math.sqrt(self.cores) > MOST_DENSE_WORK

    @property
    @abstractmethod
    def cores(self) -> int:
        """How many work on a pass."""

    @abstractmethod
    def sum_narrowed(
        self, task: Callable[[Any, np.ndarray], Any], matrix: np.ndarray, select: Callable[[B], Any]
    ) -> Any: ...

    def check_room(self, entries: int, sums: int, narrows: bool, what: str) -> None:
        """Refuses passes that could not add up so many `sums` of so many entries, by page or whole."""

    @abstractmethod
    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]: ...

    @abstractmethod
    def map(self, task: Callable[[B], C | None]) -> Blocks[C]:
        """Computes and caches a new block from each block, or None to drop it. So state crosses passes."""

    @abstractmethod
    def regrouped(
        self,
        send: Callable[[B], Iterable[tuple[int, R]]],
        build: Callable[[list[R]], C | None],
        n_blocks: int,
    ) -> Blocks[C]:
        """Blocks send pieces to numbered places, and those at each place, in any order, make a new block."""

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


def _with_matrix(
    task: Callable[[Any, np.ndarray], Sums], matrix: np.ndarray, select: Callable[[B], Any], block: B
) -> Sums | None:
    return None if (chosen := select(block)) is None else task(chosen, matrix)


def add(left: Any, right: Any) -> Any:
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return type(left)(*(a + b for a, b in zip(left, right, strict=True)))
    return left + right


def add_by_key(found: Iterable[tuple[int, Sums]]) -> dict[int, Sums]:
    totals: dict[int, Sums] = {}
    for key, sums in found:
        totals[key] = add(totals[key], sums) if key in totals else sums
    return totals
