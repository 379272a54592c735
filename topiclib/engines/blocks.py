"""What a fit loop computes on: a cached dataset of immutable blocks, one in each partition.

A task takes one block. It is broadcast, with all its bound arguments, once for each call.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np
import pyarrow as pa

from topiclib.engines import by_page, by_user
from topiclib.engines.dataset import Dataset, add
from topiclib.engines.local import LOCAL
from topiclib.engines.tables import Table, table_of

B = TypeVar("B")  # a block
C = TypeVar("C")  # another kind of block
R = TypeVar("R")  # a result, or a piece of a block
Sums = TypeVar("Sums")

# Adding up whole matrices takes a time in proportion to their entries × √cores. Past this, it is quicker to
# move each block's own rows.
MAX_DENSE_WORK = 50_000_000


def whole(block: B) -> B:
    """The default `select` of `sum_by_page`."""
    return block


class Blocks(Generic[B]):
    def __init__(self, dataset: Dataset[B]) -> None:
        """Computes and caches the blocks."""
        self.dataset = dataset.cache()
        self.engine = dataset.engine

    @staticmethod
    def of(blocks: Sequence[C]) -> Blocks[C]:
        """Blocks that this process holds."""
        return Blocks(LOCAL.distribute(blocks))

    @staticmethod
    def of_table(table: Table) -> Blocks[pa.Table]:
        """A table's rows, cut anywhere. No block is empty."""
        if table.engine.is_local:  # where a partition is a stream of any length
            return Blocks.of([pa.table(batch) for batch in table.batches() if len(batch)])
        return Blocks.of_partitions(table.dataset, whole)

    @staticmethod
    def of_partitions(batches: Dataset[pa.RecordBatch], build: Callable[[pa.Table], C]) -> Blocks[C]:
        """A block for each partition that has rows."""
        task = batches.engine.broadcast(partial(_build_from_batches, build))
        return Blocks(batches.filter(len).map_partitions(partial(_if_any, task)))

    @staticmethod
    def of_users(table: Table, build: Callable[[pa.Table], C], n_blocks: int) -> Blocks[C]:
        """Blocks of whole users, each built from their rows."""
        return Blocks(by_user.group(table, build, n_blocks))

    @staticmethod
    def by_user(
        left: Table, right: Table, build: Callable[[pa.Table, pa.Table], C], n_blocks: int
    ) -> Blocks[C]:
        """Blocks of the whole users of `left`, each built from their rows in both tables."""
        return Blocks(by_user.cogroup(left, right, build, n_blocks))

    @property
    def cores(self) -> int:
        """How many work on a pass."""
        return min(self.engine.cores, self.dataset.n_partitions)

    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        """A pass: adds the task's results, and named tuples field by field. None may grow with the users.

        Some blocks may give None, but not all.
        """
        with self.engine.broadcast_briefly(task) as sent:
            return cast(Sums, self.dataset.tree_sum(sent))

    def sum_by_page(
        self, task: Callable[[Any, np.ndarray], Sums], matrix: np.ndarray, select: Callable[[B], Any] = whole
    ) -> Sums:
        """Like `sum`, for a task that also gets a matrix with a row for each page. It gives a named tuple.

        Fields whose names start with `page_` have a row for each of the matrix's, or none. If the matrix is
        large, the task gets the block with `compact_pages()`, and only the rows of its own pages. `select`
        chooses what the task gets of a block, or None.
        """
        if self.is_wide(matrix.size):
            return by_page.sum_narrowed(self.dataset, task, matrix, select)
        return self.sum(partial(_call_with_matrix, task, matrix, select))

    def is_wide(self, entries: int) -> bool:
        """Whether a matrix of so many entries is too large to send whole to every block."""
        return entries * math.sqrt(self.cores) > MAX_DENSE_WORK

    def check_room(self, entries: int, sums: int, narrows: bool, what: str) -> None:
        """Refuses passes that could not add up so many `sums` of so many entries, by page or whole."""
        if narrows and self.is_wide(entries):
            result_bytes = entries * np.float32().nbytes
        else:
            result_bytes = entries * np.float64().nbytes * sums * tree_results(self.cores)
        self.engine.check_driver_memory(result_bytes, what)

    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]:
        return BlockGroups(self.dataset, key)

    def map(self, task: Callable[[B], C | None]) -> Blocks[C]:
        """Computes and caches a new block from each block, or None to drop it. So state crosses passes."""
        return Blocks(_without_none(self.dataset.map(self.engine.broadcast(task))))

    def shuffle(
        self,
        send: Callable[[B], Iterable[tuple[int, R]]],
        build: Callable[[list[R]], C | None],
        n_blocks: int,
    ) -> Blocks[C]:
        """A shuffle: blocks send pieces to numbered new blocks, which get them in any order."""
        pieces = self.dataset.flat_map(self.engine.broadcast(send)).shuffle(n_blocks)
        return Blocks(_without_none(pieces.map_partitions(partial(_if_any, self.engine.broadcast(build)))))

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        """Brings a bounded pick from each block, in any order, to one task, and returns only its result."""
        broadcast = self.engine.broadcast_briefly
        with broadcast(pick) as sent_pick, broadcast(finish) as sent_finish:
            picks = self.dataset.map(partial(_keyed_result, 0, sent_pick)).shuffle(1)
            (result,) = picks.map_partitions(partial(_call_with_list, sent_finish)).collect()
        return result

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        """The rows that the task yields, computed when they are read."""
        return table_of(self.dataset.flat_map(self.engine.broadcast(task)), schema)

    def rows(self: Blocks[pa.Table], schema: pa.Schema) -> Table:
        """Blocks that are tables, as one."""
        return self.table(_to_batches, schema)

    def small_table(self, rows: pa.Table) -> Table:
        """Rows held by the driver, as a table with this engine's kind of frame."""
        return Table.of(rows, self.engine)

    def release(self) -> None:
        """Frees the cached blocks."""
        self.dataset.release()


class BlockGroups(Generic[B]):
    """Blocks grouped by a key, for passes in which each key has a task of its own."""

    def __init__(self, blocks: Dataset[B], key: Callable[[B], int]) -> None:
        self._engine = blocks.engine
        self._blocks = blocks
        self._key = key
        partitions = defaultdict(list)
        with self._engine.broadcast_briefly(key) as sent:
            for partition, block_key in blocks.map(sent).with_partition_index().collect():
                partitions[block_key].append(partition)
        self._groups = {group: blocks.select_partitions(indices) for group, indices in partitions.items()}
        self._has_one_block_each = all(len(indices) == 1 for indices in partitions.values())

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        """Adds up each key's blocks by its own task, in one job."""
        with ExitStack() as broadcasts:
            results = self._keyed_results(tasks, broadcasts)
            if not (self._has_one_block_each or self._engine.is_local):  # the driver gets one sum for a key
                n_partitions = min(len(tasks), self._engine.cores)
                together = results.map(partial(_to_partition_of_key, n_partitions)).shuffle(n_partitions)
                results = together.map_partitions(_add_by_key)
            return dict(_add_by_key(results.collect()))

    def _keyed_results(
        self, tasks: Mapping[int, Callable[[B], Sums]], broadcasts: ExitStack
    ) -> Dataset[tuple[int, Sums]]:
        broadcast = self._engine.broadcast_briefly
        if not self._engine.has_broadcasts:  # so every block gets all the tasks anyway
            sent = broadcasts.enter_context(broadcast(partial(_call_task_of_key, self._key, tasks)))
            return self._blocks.flat_map(sent)
        # An executor fetches every broadcast that its dataset names, so each key has a dataset of its own.
        first, *others = (
            self._groups[key].map(partial(_keyed_result, key, broadcasts.enter_context(broadcast(task))))
            for key, task in tasks.items()
            if key in self._groups
        )
        return first.union(*others)


def tree_results(partitions: int) -> int:
    """How many sums Spark's `treeReduce` brings to the driver."""
    scale = max(math.ceil(math.sqrt(partitions)), 2)
    return partitions // scale if partitions > scale + partitions / scale else partitions


def _without_none(blocks: Dataset[C | None]) -> Dataset[C]:
    return cast(Dataset[C], blocks.filter(_is_not_none))


# The rest runs in the workers.


def _is_not_none(value: Any) -> bool:
    return value is not None


def _if_any(build: Callable[[list[R]], C], pieces: Iterable[R]) -> list[C]:
    received = list(pieces)
    return [build(received)] if received else []


def _build_from_batches(build: Callable[[pa.Table], C], batches: list[pa.RecordBatch]) -> C:
    return build(pa.Table.from_batches(batches))


def _call_with_list(task: Callable[[list[C]], R], values: Iterable[C]) -> list[R]:
    return [task(list(values))]


def _call_with_matrix(
    task: Callable[[Any, np.ndarray], Sums], matrix: np.ndarray, select: Callable[[B], Any], block: B
) -> Sums | None:
    selected = select(block)
    return None if selected is None else task(selected, matrix)


def _keyed_result(key: int, task: Callable[[B], R], block: B) -> tuple[int, R]:
    return key, task(block)


def _call_task_of_key(
    key_of: Callable[[B], int], tasks: Mapping[int, Callable[[B], R]], block: B
) -> list[tuple[int, R]]:
    key = key_of(block)
    return [(key, tasks[key](block))] if key in tasks else []


def _to_partition_of_key(n_partitions: int, keyed: tuple[int, R]) -> tuple[int, tuple[int, R]]:
    return keyed[0] % n_partitions, keyed


def _add_by_key(keyed: Iterable[tuple[int, Sums]]) -> Iterable[tuple[int, Sums]]:
    totals: dict[int, Sums] = {}
    for key, sums in keyed:
        totals[key] = add(totals.get(key), sums)
    return totals.items()


def _to_batches(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    yield from rows.to_batches()
