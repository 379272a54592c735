"""Brings each user's rows of one table, or of two, into one partition."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from topiclib.core.numerics.grouping import positions_by_key
from topiclib.engines.dataset import Dataset, T
from topiclib.engines.tables import Table

CHUNK_BYTES = 64 << 20  # are split at a time, so that the pieces for many partitions are not tiny

_LEFT = 0
_RIGHT = 1

_Piece = tuple[int, pa.Table]  # the side that some rows come from, and the rows


def group(table: Table, build: Callable[[pa.Table], T], n_partitions: int) -> Dataset[T]:
    """Builds a value of each partition's rows, if it has any."""
    pieces = table.dataset.map_partitions(partial(_split, _LEFT, table.schema, n_partitions))
    join = partial(_join, partial(_build_from_left, build), table.schema)
    return pieces.shuffle(n_partitions).map_partitions(table.engine.broadcast(join))


def cogroup(
    left: Table, right: Table, build: Callable[[pa.Table, pa.Table], T], n_partitions: int
) -> Dataset[T]:
    """Builds a value of each partition's rows. It is on Spark if either table is.

    Users whom only `right` has are left out. The users of `left` take the type that they have in `right`.
    """
    engine = right.engine if left.engine.is_local else left.engine
    left = left.to_engine(engine)
    right = right.to_engine(engine).semi_join(left)
    user = left.schema.get_field_index("user")
    left_schema = left.schema.set(user, right.schema.field("user"))
    from_left = left.dataset.map_partitions(partial(_split, _LEFT, left_schema, n_partitions))
    from_right = right.dataset.map_partitions(partial(_split, _RIGHT, right.schema, n_partitions))
    join = partial(_join, build, right.schema)
    return from_left.union(from_right).shuffle(n_partitions).map_partitions(engine.broadcast(join))


def _split(
    side: int, schema: pa.Schema, n_partitions: int, batches: Iterable[pa.RecordBatch]
) -> Iterator[tuple[int, _Piece]]:
    for rows in _chunks(batch.cast(schema) for batch in batches if len(batch)):
        partitions = _user_hashes(rows["user"]) % np.uint64(n_partitions)
        for partition, positions in positions_by_key(partitions).items():
            yield partition, (side, rows.take(positions))


def _chunks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting = []
    size = 0
    for batch in batches:
        waiting.append(batch)
        size += batch.nbytes
        if size >= CHUNK_BYTES:
            yield pa.Table.from_batches(waiting).combine_chunks()
            waiting = []
            size = 0
    if waiting:
        yield pa.Table.from_batches(waiting).combine_chunks()


def _user_hashes(users: pa.ChunkedArray) -> np.ndarray:
    """The same in every process, unlike Python's own `hash`."""
    encoded = users.combine_chunks().dictionary_encode()
    names = encoded.dictionary.cast(pa.string()).cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxh3_64_intdigest, names), np.uint64)[np.asarray(encoded.indices)]


def _build_from_left(build: Callable[[pa.Table], T], left: pa.Table, _: pa.Table) -> T:
    return build(left)


def _join(
    build: Callable[[pa.Table, pa.Table], T], right_schema: pa.Schema, pieces: Iterable[_Piece]
) -> list[T]:
    sides: dict[int, list[pa.Table]] = {_LEFT: [], _RIGHT: [right_schema.empty_table()]}
    for side, rows in pieces:
        sides[side].append(rows)
    if not sides[_LEFT]:
        return []
    return [build(pa.concat_tables(sides[_LEFT]), pa.concat_tables(sides[_RIGHT]))]
