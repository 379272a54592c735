"""The pages that rose and fell in a topic, by more than chance would have moved them.

The model's own topics say how far a page moved. Whether it did is tested on plain counts, which are shared
out among topics that hold still, so that nothing which the model believes about time can prove itself.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import betainc

from topiclib.core.numerics.chance import discoveries
from topiclib.core.numerics.simd import padded
from topiclib.corpus import page_table
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.inference import passes
from topiclib.inference.interface import DayBlock, NewDay
from topiclib.inference.states import Columns
from topiclib.models.moving.timeline import DatedDocuments, Timeline, grown, stacked, wide

CHANGED_PAGES = 10  # in each direction
LEAST_CHANGE = 1.1  # the ratio of two probabilities, below which a page holds still
LEAST_VIEWS = 10  # independent ones, in the window that has more
LEAST_SHARE = 0.05  # of an even share of a window's views; a topic that has less is absent

_COLUMNS = {
    "window": pa.date32(),
    "topic": pa.int32(),
    "direction": pa.string(),
    "rank": pa.int32(),
    "page": None,
    "previous_window": pa.date32(),
    "previous_probability": pa.float64(),
    "probability": pa.float64(),
    "previous_views": pa.float64(),
    "views": pa.float64(),
}


class TopicViews(NamedTuple):
    views: np.ndarray  # (windows, pages, topics)
    dispersion: np.ndarray  # (pages,) how many views are worth one that is independent of the others

    @classmethod
    def of(cls, corpus: CorpusData, timeline: Timeline, topics: np.ndarray) -> TopicViews:
        """`topics` are the average over the windows."""
        (n_pages, n_topics) = topics.shape
        n_windows = len(timeline.starts)
        blocks = corpus.blocks()
        sums = blocks.sum_by_page(
            partial(_of_dated, n_topics=n_topics),
            np.tile(padded(topics), (n_windows, 1)),
            partial(timeline.by_day, n_pages=n_pages),
        )
        views = sums.page_counts.astype(np.float32).reshape(n_windows, n_pages, n_topics)
        errors = blocks.sum(partial(_squared_errors, timeline=timeline, topics=topics))
        return cls(views, np.maximum(errors / np.maximum(corpus.page_totals.views, 1), 1))

    @classmethod
    def read(cls, matrices: Columns, n_windows: int) -> TopicViews:
        return cls(stacked(matrices["views"], n_windows), matrices["dispersion"][:, 0])

    @property
    def matrices(self) -> Columns:
        return {"views": wide(self.views), "dispersion": self.dispersion[:, None]}

    def update(self, day: NewDay, n_windows: int, topics: np.ndarray) -> TopicViews:
        """The day is in the last window. A page scatters at least as much as the day's bursts show."""
        views = grown(self.views, n_windows, len(topics))
        views[-1] += day.sum_by_page(partial(_of_day, n_topics=topics.shape[1]), padded(topics)).page_counts
        dispersion = np.pad(self.dispersion, (0, len(topics) - len(self.dispersion)), "mean")
        in_all = views.sum(axis=(0, 2))
        bursts = day.views**2 / np.maximum(day.visits, 1)
        return TopicViews(views, np.maximum(dispersion, bursts / np.maximum(in_all, 1)))


class _PageMove(NamedTuple):
    """The pages that can be tested between two windows of a topic."""

    topic: int
    earlier: int
    later: int
    pages: np.ndarray
    p_values: np.ndarray


def table(stack: np.ndarray, found: TopicViews, starts: np.ndarray, pages: pa.Table) -> pa.Table:
    """The table `changes`: between each window that has a topic, and the last before it that has."""
    sizes = found.views.sum(axis=1, dtype=np.float64)
    present = sizes > LEAST_SHARE * sizes.mean(axis=1, keepdims=True)
    moves = [
        _tested(found, sizes, topic, *pair)
        for topic, has in enumerate(present.T)
        for pair in pairwise(np.flatnonzero(has).tolist())
    ]
    most = discoveries(np.concatenate([[], *(move.p_values for move in moves)]))
    names = page_table.names(pages)
    rows = [
        dict(zip(_COLUMNS, row, strict=True))
        for move in moves
        for row in _rows(stack, found.views, sizes, move, move.pages[move.p_values <= most], starts, names)
    ]
    result = pa.Table.from_pylist(rows, pa.schema(_COLUMNS | {"page": names.type}))
    return result.sort_by([("window", "ascending"), ("topic", "ascending")])


def _tested(found: TopicViews, sizes: np.ndarray, topic: int, earlier: int, later: int) -> _PageMove:
    """If a page held still, its views would fall into the two windows as the whole topic's do."""
    before, after = found.views[[earlier, later], :, topic] / found.dispersion
    pages = np.flatnonzero(before + after >= LEAST_VIEWS)
    before = before[pages]
    after = after[pages]
    share = sizes[later, topic] / sizes[[earlier, later], topic].sum()
    rose = after > share * (before + after)
    more = np.where(rose, after, before)
    less = np.where(rose, before, after)
    tail = betainc(more, less + 1, np.where(rose, share, 1 - share))
    return _PageMove(topic, earlier, later, pages, np.where(more >= LEAST_VIEWS, 2 * tail, 1))


def _rows(
    stack: np.ndarray,
    views: np.ndarray,
    sizes: np.ndarray,
    move: _PageMove,
    clear: np.ndarray,
    starts: np.ndarray,
    names: pa.Array,
) -> Iterator[tuple[object, ...]]:
    """Pages rank by their part in the divergence between two windows: change × log of the ratio."""
    both = [move.earlier, move.later]
    topic = move.topic
    before, after = passes.normalised(stack[both, :, topic].astype(np.float64))[:, clear]
    counts = views[both, :, topic][:, clear]
    logs = np.log(after / before)
    rose = counts[1] / sizes[move.later, topic] > counts[0] / sizes[move.earlier, topic]
    gains = np.abs(after - before) * logs * (np.abs(logs) >= np.log(LEAST_CHANGE)) * (rose == (logs > 0))
    gains *= (
        np.maximum(before * sizes[move.earlier, topic], after * sizes[move.later, topic]) >= LEAST_VIEWS / 2
    )
    previous, window = starts[both].tolist()
    for direction, amounts in (("rising", gains), ("falling", -gains)):
        top = np.argsort(-amounts, kind="stable")[: min(CHANGED_PAGES, (amounts > 0).sum())]
        for rank, (at, name) in enumerate(zip(top, names.take(clear[top]).to_pylist(), strict=True), 1):
            yield (
                window,
                topic,
                direction,
                rank,
                name,
                previous,
                before[at],
                after[at],
                *counts[:, at].tolist(),
            )


def _of_dated(dated: DatedDocuments, phi: np.ndarray, n_topics: int) -> passes.PassSums:
    return passes.expect(dated.documents, phi, n_topics)


def _of_day(today: DayBlock, phi: np.ndarray, n_topics: int) -> passes.PassSums:
    return passes.expect_block(today.block, phi, n_topics)


def _squared_errors(block: Block, timeline: Timeline, topics: np.ndarray) -> np.ndarray:
    """(pages,) Σ (views − expected views)², over each user's windows. Reloads and habits make it large."""
    documents = timeline.pooled(block)[0].documents
    n_pages = len(topics)
    sizes = passes.topic_counts(documents, padded(topics), topics.shape[1])
    cross = topics @ np.einsum("dk,dj->kj", sizes, sizes) - 2 * (documents.matrix(n_pages).T @ sizes)
    squares = np.bincount(documents.pages, documents.counts.astype(np.float64) ** 2, n_pages)
    return squares + np.einsum("vk,vk->v", topics, cross)
