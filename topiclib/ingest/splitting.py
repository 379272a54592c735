"""Splits a batch's rows by an integer key, such as their source or their bucket."""

from collections.abc import Iterator

import numpy as np

from topiclib.core.numerics.grouping import positions_by_key
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch


def positions_by(rows: Batch, key: str, mask: np.ndarray | None = None) -> dict[int, np.ndarray]:
    """The positions of the rows that have each value of a column. Values and positions both rise.

    Args:
        rows: Any batch.
        key: The name of a column of integers that are 0 or more.
        mask: Which rows to take, if not all.
    """
    return positions_by_key(np.asarray(rows[key]), mask)


def split_by(rows: Batch, key: str) -> Iterator[tuple[int, Batch]]:
    """Each value of a column with its rows, whose dictionaries hold only the texts in use."""
    for value, positions in positions_by(rows, key).items():
        yield value, columns.compact(rows.take(positions))
