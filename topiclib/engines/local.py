"""The in-process engine: one thread per core, over kernels that release the interpreter lock."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.engines.base import B, BlockGroups, C, Engine, R, Sums, Table, add, add_by_key
from topiclib.fs import parquet
from topiclib.fs.folder import Folder
from topiclib.runtime.processes import cores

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


class LocalTable(Table):
    def __init__(self, batches: Callable[[], Iterable[pa.RecordBatch]], schema: pa.Schema) -> None:
        self.batches = batches
        self._schema = schema

    @classmethod
    def of(cls, rows: pa.Table) -> LocalTable:
        return cls(rows.to_batches, rows.schema)

    @classmethod
    def stored(cls, *folders: Folder) -> LocalTable:
        """Read anew at each use, a batch at a time."""
        schema = pa.schema([field.with_nullable(True) for field in next(parquet.batches(folders[0])).schema])
        return cls(lambda: (batch.cast(schema) for one in folders for batch in parquet.batches(one)), schema)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the rows themselves, so that a fitted model can come back from another process."""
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

    def largest(self, column: str, n: int) -> pa.Table:
        kept = self._schema.empty_table()
        for batch in self.batches():
            kept = pa.concat_tables([kept, pa.table(batch)]).sort_by([(column, "descending")]).slice(0, n)
        return kept

    def select(self, columns: Sequence[str]) -> Table:
        schema = pa.schema([self._schema.field(name) for name in columns])
        return self.map(lambda batch: iter([batch.select(columns)]), schema)

    def without_users(self, users: pa.Array) -> Table:
        return self.map(lambda batch: iter([batch.filter(~pc.field("user").isin(users))]), self._schema)

    def after(self, earlier: Sequence[Table]) -> Table:
        parts, schema = [cast(LocalTable, part) for part in (*earlier, self)], self._schema
        return LocalTable(lambda: (batch.cast(schema) for part in parts for batch in part.batches()), schema)

    def over(self, older: Table) -> Table:
        """Made at once, so that calls do not pile up. A batch that keeps all its users is not copied."""
        new, old = self.arrow(), older.arrow()
        old = old if old.schema == new.schema else old.cast(new.schema)
        batches, gone = old.to_batches(), np.array(pc.is_in(old["user"], new["user"].combine_chunks()))
        masks = np.split(gone, np.cumsum([len(batch) for batch in batches]))
        kept = [
            batch.filter(~mask) if mask.any() else batch for batch, mask in zip(batches, masks, strict=False)
        ]
        return LocalTable.of(pa.Table.from_batches([*filter(len, kept), *new.to_batches()], new.schema))

    def by_user(self, other: Table, build: Callable[[pa.Table, pa.Table], B], n_blocks: int) -> Engine[B]:
        rows = self.arrow()
        if not isinstance(other, LocalTable):
            return other.like(rows).by_user(other, build, n_blocks)
        users = rows["user"].combine_chunks().cast(other.schema.field("user").type)
        rows, coded = rows.drop_columns("user").append_column("user", users), users.dictionary_encode()
        known = other.arrow()
        places = np.array(pc.index_in(known["user"], coded.dictionary).fill_null(-1))

        def block(number: int) -> B:
            own = np.array(coded.indices) % n_blocks == number
            return build(rows.filter(own), known.filter((places >= 0) & (places % n_blocks == number)))

        return LocalEngine(list(range(min(n_blocks, len(coded.dictionary))))).map(block)

    def write(self, folder: Folder) -> None:
        parquet.write(folder, self.batches(), self._schema)


class LocalEngine(Engine[B]):
    def __init__(self, blocks: list[B]) -> None:
        self.blocks = blocks

    def each(self, task: Callable[[B], C]) -> Iterator[C]:
        if len(self.blocks) == 1:
            yield task(self.blocks[0])
        else:
            yield from _pool(os.getpid(), cores()).map(task, self.blocks)

    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        return reduce(add, self.each(task), cast(Sums, None))

    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]:
        return _LocalGroups([(key(block), block) for block in self.blocks])

    def map(self, task: Callable[[B], C | None]) -> LocalEngine[C]:
        return LocalEngine([block for block in self.each(task) if block is not None])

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
