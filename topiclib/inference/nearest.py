"""For each of many rows, the others with the largest inner product."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.corpus.sampling import hash_names
from topiclib.engines import Blocks, Table
from topiclib.inference.states import as_matrix

GROUP_USERS = 30_000  # the size of a group within which all pairs are scored
SCORES_AT_ONCE = 4_000_000


def group_by_main_topic(users: Table, n_topics: int) -> Blocks[pa.Table]:
    """The rows, which have a `user` and a `mix`, in groups within which all pairs can be scored.

    Few users are one group. Otherwise a group has those with the same main topic, or a random part of them.
    """
    pieces = Blocks.of_table(users)
    sizes = pieces.sum(partial(_count_main_topics, n_topics=n_topics))
    parts = -(-sizes // GROUP_USERS) if sizes.sum() > GROUP_USERS else None
    groups = pieces.shuffle(
        partial(_split_by_group, parts=parts), _concat_by_user, 1 if parts is None else int(parts.sum())
    )
    pieces.release()
    return groups


def nearest_rows(
    queries: np.ndarray, rows: np.ndarray, n: int, excluded: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yields query, rank, row and score for each query's `n` nearest rows. The earlier row wins a tie.

    `excluded` has (query, row) pairs to leave out, sorted by query. A pair whose row is −1 is ignored.
    """
    step = max(SCORES_AT_ONCE // len(rows), 1)
    for first in range(0, len(queries), step):
        scores = queries[first : first + step] @ rows.T
        start, stop = np.searchsorted(excluded[0], [first, first + step])
        query = excluded[0][start:stop]
        row = excluded[1][start:stop]
        scores[query[row >= 0] - first, row[row >= 0]] = -np.inf
        query, rank, row = top(scores, n)
        yield first + query, rank, row, scores[query, row]


def top(scores: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, rank and column of each row's `n` largest finite scores."""
    kth = max(scores.shape[1] - n, 0)
    threshold = np.partition(scores, kth, axis=1)[:, [kth]]
    tied = scores == threshold
    free_slots = n - (scores > threshold).sum(axis=1, keepdims=True)
    if (tied.sum(axis=1, keepdims=True) > free_slots).any():
        tied &= np.cumsum(tied, axis=1) <= free_slots
    row, column = np.nonzero(((scores > threshold) | tied) & np.isfinite(scores))
    order = np.lexsort((-scores[row, column], row))
    return row[order], (np.arange(len(row)) - np.searchsorted(row, row) + 1).astype(np.int32), column[order]


def _count_main_topics(rows: pa.Table, n_topics: int) -> np.ndarray:
    return np.bincount(as_matrix(rows["mix"], n_topics).argmax(axis=1), minlength=n_topics)


def _split_by_group(rows: pa.Table, parts: np.ndarray | None) -> Iterator[tuple[int, pa.Table]]:
    if parts is None:
        yield 0, rows
        return
    topic = as_matrix(rows["mix"], len(parts)).argmax(axis=1)
    draws = hash_names(rows["user"].combine_chunks()) % parts[topic].astype(np.uint64)
    groups = (np.cumsum(parts) - parts)[topic] + draws.astype(np.int64)
    yield from ((group, rows.filter(groups == group)) for group in np.unique(groups).tolist())


def _concat_by_user(pieces: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(pieces).sort_by("user")
