"""The hypergraph model's own tables: topics by window, and the pages that rise and fall in them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from topiclib.fitted import tables
from topiclib.models.hypergraph.inference import WindowedTopics

CHANGED_PAGES = 10  # in each direction
LEAST_CHANGE = 1.1  # the ratio of two probabilities, below which a page holds still
LEAST_SHARE = 0.05  # of an even share of a window's documents; a topic that leads in fewer is absent

_CHANGES = {
    "window": pa.date32(),
    "topic": pa.int32(),
    "direction": pa.string(),
    "rank": pa.int32(),
    "page": None,
    "previous_window": pa.date32(),
    "previous_probability": pa.float64(),
    "probability": pa.float64(),
}


def topics(windowed: WindowedTopics, median_size: int, pages: pa.Array) -> pa.Table:
    parts = []
    for start, p, a in zip(windowed.starts, *windowed.stacks, strict=True):
        occurrence = windowed.likelihood.link.chances(p.astype(np.float64), median_size)
        columns = {"probability": _shares(p), "occurrence": occurrence, "repetition": len(a) * _shares(a)}
        part = tables.topics(columns, pages)
        parts.append(part.add_column(3, "window", pa.repeat(pa.scalar(int(start), pa.date32()), len(part))))
    return pa.concat_tables(parts)


def changes(windowed: WindowedTopics, led: np.ndarray, pages: pa.Array) -> pa.Table:
    """Between each window that has a topic and the last before it that has.

    `led` is (windows, topics): the documents in which each is the largest.
    """
    schema = pa.schema(_CHANGES | {"page": pages.type})
    present = led >= LEAST_SHARE * led.mean(axis=1, keepdims=True)
    rows = [
        row
        for topic, has in enumerate(present.T)
        for row in _moves(windowed, topic, np.flatnonzero(has), pages)
    ]
    table = pa.Table.from_pylist([dict(zip(_CHANGES, row, strict=True)) for row in rows], schema)
    return table.sort_by([("window", "ascending"), ("topic", "ascending")])


def _moves(
    windowed: WindowedTopics, topic: int, windows: np.ndarray, pages: pa.Array
) -> Iterator[tuple[object, ...]]:
    """Pages rank by their part in the divergence between two windows: change × log of the ratio."""
    starts = windowed.starts.tolist()
    for earlier, later in pairwise(windows):
        before, after = (_shares(windowed.stacks.occurrence[window, :, topic]) for window in (earlier, later))
        logs = np.log(after / before)
        moves = np.abs(after - before) * logs * (np.abs(logs) >= np.log(LEAST_CHANGE))
        for direction, sizes in (("rising", moves), ("falling", -moves)):
            top = np.argsort(-sizes, kind="stable")[: min(CHANGED_PAGES, (sizes > 0).sum())]
            for rank, (page, name) in enumerate(zip(top, pages.take(top).to_pylist(), strict=True), 1):
                yield starts[later], topic, direction, rank, name, starts[earlier], before[page], after[page]


def _shares(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(axis=0, dtype=np.float64, keepdims=True)
