"""Tables that are read in process: made on demand, held in memory, stored, or in layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.engines.base import B, Blocks, Table, layers_kept
from topiclib.files import parquet
from topiclib.files.folder import Folder


class LocalTable(Table):
    """Its batches are made anew at each use."""

    def __init__(self, batches: Callable[[], Iterable[pa.RecordBatch]], schema: pa.Schema) -> None:
        self.batches = batches
        self._schema = schema

    @staticmethod
    def of(rows: pa.Table) -> LocalTable:
        return HeldTable(rows)

    @staticmethod
    def stored(*folders: Folder) -> LocalTable:
        return _StoredTable(folders, parquet.schema(folders[0]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the rows themselves, so that a fitted model can come back from another process."""
        return HeldTable, (self.arrow(),)

    @property
    def schema(self) -> pa.Schema:
        return self._schema

    @property
    def layers(self) -> Sequence[LocalTable]:
        """The table as layers to lay others over. Those are never computed again."""
        return [HeldTable(self.arrow())]

    def frame(self) -> Any:
        return self.arrow().to_pandas(date_as_object=False)

    def arrow(self) -> pa.Table:
        return pa.Table.from_batches(self.batches(), self._schema)

    def from_arrow(self, rows: pa.Table) -> Table:
        return HeldTable(rows)

    def adopt(self, other: Table) -> Table:
        return HeldTable(other.arrow())

    def map(
        self, task: Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]], schema: pa.Schema
    ) -> LocalTable:
        return LocalTable(lambda: (made for batch in self.batches() for made in task(batch)), schema)

    def of_users(self, users: pa.Array) -> pa.Table:
        found = (batch.filter(_is_among(batch["user"], users)) for batch in self.batches())
        return pa.Table.from_batches(found, self._schema)

    def largest(self, column: str, n: int) -> pa.Table:
        kept = self._schema.empty_table()
        for batch in self.batches():
            kept = pa.concat_tables([kept, pa.table(batch)]).sort_by([(column, "descending")]).slice(0, n)
        return kept

    def ordered(self, keys: Sequence[tuple[str, bool]], n: int | None = None) -> Table:
        order = [(name, "descending" if falls else "ascending") for name, falls in keys]
        return HeldTable(self.arrow().sort_by(order).slice(0, n))

    def select(self, columns: Sequence[str]) -> LocalTable:
        return self.map(lambda batch: iter([batch.select(columns)]), _only(self._schema, columns))

    def concat(self, earlier: Sequence[Table]) -> Table:
        parts = [cast(LocalTable, part) for part in (*earlier, self)]
        schema = self._schema
        return LocalTable(lambda: (batch.cast(schema) for part in parts for batch in part.batches()), schema)

    def upsert_into(self, older: Table) -> Table:
        """Layers in memory are merged as they pile up. Stored ones stay as they are."""
        below = older if isinstance(older, LocalTable) else HeldTable(older.arrow())
        layers = [*below.layers, *self.layers]
        sizes = [len(one.rows) if isinstance(one, HeldTable) else np.inf for one in layers]
        if sizes[-1] < np.inf and (kept := layers_kept(sizes)) < len(layers) - 1:
            layers[kept:] = [HeldTable(_LayeredTable(layers[kept:]).arrow())]
        return _LayeredTable(layers)

    def semi_join(self, other: Table) -> Table:
        users = other.select(["user"]).arrow()["user"].unique()
        return self.map(lambda batch: iter([batch.filter(_is_among(batch["user"], users))]), self._schema)

    def pieces(self) -> Blocks[pa.Table]:
        from topiclib.engines.local import LocalEngine

        return LocalEngine([pa.table(batch) for batch in self.batches() if len(batch)])

    def by_user(self, other: Table, build: Callable[[pa.Table, pa.Table], B], n_blocks: int) -> Blocks[B]:
        from topiclib.engines.local import LocalEngine

        if not isinstance(other, LocalTable):
            return other.adopt(self).by_user(other, build, n_blocks)
        rows = self.arrow()
        users = rows["user"].combine_chunks().cast(other.schema.field("user").type)
        rows = rows.drop_columns("user").append_column("user", users)
        coded = users.dictionary_encode()
        known = other.of_users(coded.dictionary)
        places = np.array(pc.index_in(known["user"], coded.dictionary))

        def block(number: int) -> B:
            own = np.array(coded.indices) % n_blocks == number
            return build(rows.filter(own), known.filter(places % n_blocks == number))

        return LocalEngine(list(range(min(n_blocks, len(coded.dictionary))))).map(block)

    def write(self, folder: Folder) -> None:
        parquet.write(folder, self.batches(), self._schema)


class HeldTable(LocalTable):
    def __init__(self, rows: pa.Table) -> None:
        super().__init__(rows.to_batches, rows.schema)
        self.rows = rows

    def of_users(self, users: pa.Array) -> pa.Table:
        return self.rows.filter(_is_among(self.rows["user"], users))


class _StoredTable(LocalTable):
    """Reads only the columns that are selected, and only the row groups of the users who are asked for."""

    def __init__(self, folders: Sequence[Folder], schema: pa.Schema) -> None:
        super().__init__(lambda: self._each(lambda folder: parquet.batches(folder, schema.names)), schema)
        self._folders = folders

    @property
    def layers(self) -> Sequence[LocalTable]:
        return [self]

    def select(self, columns: Sequence[str]) -> LocalTable:
        return _StoredTable(self._folders, _only(self._schema, columns))

    def of_users(self, users: pa.Array) -> pa.Table:
        wanted = users.cast(pa.string())
        names = self._schema.names
        found = self._each(lambda folder: parquet.matching(folder, "user", wanted, names))
        return pa.Table.from_batches(found, self._schema)

    def _each(self, read: Callable[[Folder], Iterable[pa.RecordBatch]]) -> Iterator[pa.RecordBatch]:
        return (batch.cast(self._schema) for folder in self._folders for batch in read(folder))


class _LayeredTable(LocalTable):
    """A user's rows are those of the last layer that has any."""

    def __init__(self, layers: Sequence[LocalTable]) -> None:
        super().__init__(lambda: _uncovered(layers), layers[-1].schema)
        self._layers = layers

    @property
    def layers(self) -> Sequence[LocalTable]:
        return self._layers

    def select(self, columns: Sequence[str]) -> LocalTable:
        if "user" not in columns:
            return super().select(columns)
        return _LayeredTable([layer.select(columns) for layer in self._layers])

    def of_users(self, users: pa.Array) -> pa.Table:
        found = []
        for layer in reversed(self._layers):
            found.append(layer.of_users(users).cast(self._schema))
            users = users.filter(~_is_among(users, found[-1]["user"].combine_chunks()))
        return pa.concat_tables(found[::-1])


def _uncovered(layers: Sequence[LocalTable]) -> Iterator[pa.RecordBatch]:
    users = [layer.select(["user"]).arrow()["user"].combine_chunks() for layer in layers]
    for at, layer in enumerate(layers):
        start = 0
        covered = _is_among(users[at], pa.concat_arrays([users[at][:0], *users[at + 1 :]]))
        for batch in layer.batches():
            own = covered[start : start + len(batch)]
            start = start + len(batch)
            if not own.all():
                yield (batch.filter(~own) if own.any() else batch).cast(layers[-1].schema)


def _is_among(users: pa.Array | pa.ChunkedArray, wanted: pa.Array) -> np.ndarray:
    """The number 7 and the text "7" are the same user."""
    if users.type != wanted.type:
        users = users.cast(pa.string())
        wanted = wanted.cast(pa.string())
    return np.array(pc.is_in(users, wanted), bool)


def _only(schema: pa.Schema, columns: Sequence[str]) -> pa.Schema:
    return pa.schema([schema.field(name) for name in columns])
