"""The in-process engine: one thread per core, over kernels that release the interpreter lock."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib import parquet
from topiclib.engines.base import B, C, Engine, Groups, R, Sums, Table, add, add_by_key
from topiclib.files import Folder


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalTable(Table):
    def __init__(self, batches: Callable[[], Iterable[pa.RecordBatch]], schema: pa.Schema) -> None:
        self.batches = batches
        self._schema = schema

    @classmethod
    def of(cls, rows: pa.Table) -> LocalTable:
        return cls(rows.to_batches, rows.schema)

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a fitted model can come back from another process."""
        return LocalTable.of, (self.arrow(),)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    def frame(self) -> pd.DataFrame:
        return self.arrow().to_pandas(date_as_object=False)

    def arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self._schema)

    def like(self, rows: pa.Table) -> Table:
        return LocalTable.of(rows)

    def map(self, task: Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        return LocalTable(lambda: (made for batch in self.batches() for made in task(batch)), schema)

    def of_users(self, users: pa.Array) -> pa.Table:
        wanted = users.cast(pa.string())
        found = (batch.filter(pc.is_in(batch["user"].cast(pa.string()), wanted)) for batch in self.batches())
        return pa.Table.from_batches(found, self._schema)

    def write(self, folder: Folder) -> None:
        parquet.write(folder, self.batches(), self._schema)


class LocalEngine(Engine[B]):
    def __init__(self, blocks: list[B]) -> None:
        self._blocks = blocks

    def _run(self, task: Callable[[B], C]) -> Iterator[C]:
        if len(self._blocks) == 1:
            yield task(self._blocks[0])
        else:
            with ThreadPoolExecutor(cores()) as pool:
                yield from pool.map(task, self._blocks)

    def sum(self, task: Callable[[B], Sums]) -> Sums:
        return reduce(add, self._run(task))

    def groups(self, key: Callable[[B], int]) -> Groups[B]:
        return _LocalGroups([(key(block), block) for block in self._blocks])

    def map(self, task: Callable[[B], C]) -> LocalEngine[C]:
        return LocalEngine(list(self._run(task)))

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        return finish(list(self._run(pick)))

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        blocks = self._blocks
        return LocalTable(lambda: (batch for block in blocks for batch in task(block)), schema)

    def small_table(self, rows: pa.Table) -> Table:
        return LocalTable.of(rows)

    def release(self) -> None:
        self._blocks = []


class _LocalGroups(Groups[B]):
    def __init__(self, keyed: list[tuple[int, B]]) -> None:
        self._keyed = keyed

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        wanted = LocalEngine([pair for pair in self._keyed if pair[0] in tasks])
        return add_by_key(wanted._run(lambda pair: (pair[0], tasks[pair[0]](pair[1]))))
