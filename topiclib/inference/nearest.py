"""For each of many rows, the others with the largest inner product."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.corpus.sampling import hash_names
from topiclib.engines import Blocks, Table
from topiclib.inference.states import as_matrix

GROUP_USERS = 30_000  # among so many, all pairs are scored
SCORES_AT_ONCE = 4_000_000


def in_groups(users: Table, n_topics: int) -> Blocks[pa.Table]:
    """The rows, which have a `user` and a `mix`, in groups within which all pairs can be scored.

    Few users are one group. Otherwise a group has those with the same main topic, or a random part of them.
    """
    pieces = users.pieces()
    sizes = pieces.sum(partial(_main_topics, n_topics=n_topics))
    parts = -(-sizes // GROUP_USERS) if sizes.sum() > GROUP_USERS else None
    groups = pieces.regrouped(
        partial(_by_group, parts=parts), _joined, 1 if parts is None else int(parts.sum())
    )
    pieces.release()
    return groups


def best_others(
    queries: np.ndarray, rows: np.ndarray, n: int, barred: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields query, rank, row and score. Of equal rows the earlier wins.

    `barred` has pairs to leave out, by rising query. A row of −1 there is passed over.
    """
    step = max(SCORES_AT_ONCE // len(rows), 1)
    for first in range(0, len(queries), step):
        scores = queries[first : first + step] @ rows.T
        query, row = (side[slice(*np.searchsorted(barred[0], [first, first + step]))] for side in barred)
        scores[query[row >= 0] - first, row[row >= 0]] = -np.inf
        query, rank, row = top(scores, n)
        yield first + query, rank, row, scores[query, row]


def top(scores: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, rank and column of each row's `n` largest finite scores."""
    place = max(scores.shape[1] - n, 0)
    least = np.partition(scores, place, axis=1)[:, [place]]
    level = scores == least
    room = n - (scores > least).sum(axis=1, keepdims=True)
    if (level.sum(axis=1, keepdims=True) > room).any():
        level &= np.cumsum(level, axis=1) <= room
    row, column = np.nonzero(((scores > least) | level) & np.isfinite(scores))
    order = np.lexsort((-scores[row, column], row))
    return row[order], (np.arange(len(row)) - np.searchsorted(row, row) + 1).astype(np.int32), column[order]


def _main_topics(rows: pa.Table, n_topics: int) -> np.ndarray:
    return np.bincount(as_matrix(rows["mix"], n_topics).argmax(axis=1), minlength=n_topics)


def _by_group(rows: pa.Table, parts: np.ndarray | None) -> Iterator[tuple[int, pa.Table]]:
    if parts is None:
        yield 0, rows
        return
    topic = as_matrix(rows["mix"], len(parts)).argmax(axis=1)
    draws = hash_names(rows["user"].combine_chunks()) % parts[topic].astype(np.uint64)
    groups = (np.cumsum(parts) - parts)[topic] + draws.astype(np.int64)
    yield from ((group, rows.filter(groups == group)) for group in np.unique(groups).tolist())


def _joined(pieces: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pieces).sort_by("user")
