"""The in-process engine: one thread per core, over kernels that release the interpreter lock."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from itertools import chain
from typing import Any, cast

import numpy as np
import pyarrow as pa

from topiclib.core.processes import cores
from topiclib.engines import by_page
from topiclib.engines.base import B, BlockGroups, Blocks, C, R, Sums, Table, add, add_by_key
from topiclib.engines.local_tables import LocalTable

THREAD_NON_ZEROS = 10_000  # below this, a thread costs more than it saves


def threads_for(non_zeros: int) -> int:
    return min(cores(), 1 + non_zeros // THREAD_NON_ZEROS)


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Threads outlive a pass, which can take a millisecond, but not a fork. No task may wait for another."""
    return ThreadPoolExecutor(threads, "topiclib")


def side_by_side(calls: Sequence[Callable[[], R]], non_zeros: int) -> list[R]:
    """Makes the calls on threads, if each has enough work to pay for one."""
    each = _pool(os.getpid(), cores()).map if threads_for(non_zeros) > 1 else map
    return list(each(lambda call: call(), calls))


class LocalEngine(Blocks[B]):
    def __init__(self, blocks: list[B]) -> None:
        self.blocks = blocks

    def each(self, task: Callable[[B], C]) -> Iterator[C]:
        if len(self.blocks) == 1:
            yield task(self.blocks[0])
        else:
            yield from _pool(os.getpid(), cores()).map(task, self.blocks)

    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        return reduce(add, self.each(task), cast(Sums, None))

    @property
    def cores(self) -> int:
        return min(cores(), len(self.blocks))

    def sum_narrowed(self, task: by_page.Task, matrix: np.ndarray, select: by_page.Select) -> Any:
        def pieces(block: B) -> list[Any]:
            if (chosen := select(block)) is None:
                return []
            pages, part = chosen.narrowed()
            return by_page.separated(task(part, matrix[pages]), pages)

        return by_page.assembled(chain.from_iterable(self.each(pieces)), len(matrix))

    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]:
        return _LocalGroups([(key(block), block) for block in self.blocks])

    def map(self, task: Callable[[B], C | None]) -> LocalEngine[C]:
        return LocalEngine([block for block in self.each(task) if block is not None])

    def regrouped(
        self,
        send: Callable[[B], Iterable[tuple[int, R]]],
        build: Callable[[list[R]], C | None],
        n_blocks: int,
    ) -> Blocks[C]:
        arrived: list[list[R]] = [[] for _ in range(n_blocks)]
        for place, piece in chain.from_iterable(self.each(lambda block: list(send(block)))):
            arrived[place].append(piece)
        return LocalEngine(list(filter(None, arrived))).map(build)

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        return finish(list(self.each(pick)))

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        blocks = self.blocks
        return LocalTable(lambda: (batch for block in blocks for batch in task(block)), schema)

    def small_table(self, rows: pa.Table) -> Table:
        return LocalTable.of(rows)

    def release(self) -> None:
        self.blocks = []


class _LocalGroups(BlockGroups[B]):
    def __init__(self, keyed: list[tuple[int, B]]) -> None:
        self._keyed = keyed

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        wanted = LocalEngine([pair for pair in self._keyed if pair[0] in tasks])
        return add_by_key(wanted.each(lambda pair: (pair[0], tasks[pair[0]](pair[1]))))
