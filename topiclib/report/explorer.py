"""What the page needs for exploring topics: the tiles of their map, their curves, and the index of pages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from topiclib.core.formatting import printable, shorten
from topiclib.fitted import tables
from topiclib.report.topics import Topic, Topics
from topiclib.report.trends import Dates

MAP_ASPECT = 2.5  # its width over its height, on a desk
SPARK_POINTS = 40
INDEXED_PAGES = 30_000  # the commonest
INDEX_CHARACTERS = 2_000_000  # as JSON spells them
NAME_CHARACTERS = 120
PAGE_TOPICS = 3
MIN_TOPIC_PART = 0.1  # of a page's views, for a topic other than its first to be listed


class Tile(NamedTuple):
    """A topic's rectangle on the map, in percent of the map's size."""

    topic: Topic
    left: float
    top: float
    width: float
    height: float


def tiles(topics: Topics, shown: Sequence[Topic]) -> list[Tile]:
    """A treemap. Topics are ordered by hierarchical clustering, so that neighbours are similar."""
    columns = [topic.column for topic in shown]
    order = np.arange(len(shown))
    if len(shown) > 2:
        distances = squareform(1 - topics.similarity[np.ix_(columns, columns)], checks=False)
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    return list(_split_rectangle([shown[position] for position in order.tolist()], 0, 0, 100, 100))


def _split_rectangle(
    topics: Sequence[Topic], left: float, top: float, width: float, height: float
) -> Iterator[Tile]:
    """Tiles a rectangle, by splitting its topics recursively into two halves of about equal share."""
    if len(topics) == 1:
        yield Tile(topics[0], *(round(value, 2) for value in (left, top, width, height)))
        return
    ends = np.cumsum([topic.share + 1e-9 for topic in topics])
    cut = int(np.abs(ends[:-1] - ends[-1] / 2).argmin()) + 1
    part = float(ends[cut - 1] / ends[-1])
    if MAP_ASPECT * width > 1.5 * height:
        yield from _split_rectangle(topics[:cut], left, top, part * width, height)
        yield from _split_rectangle(topics[cut:], left + part * width, top, (1 - part) * width, height)
    else:
        yield from _split_rectangle(topics[:cut], left, top, width, part * height)
        yield from _split_rectangle(topics[cut:], left, top + part * height, width, (1 - part) * height)


class Curve(NamedTuple):
    """A topic's share over time, as SVG points in a box of 1,000 by 100."""

    points: str
    true_points: str
    top: float  # the share at the box's upper edge
    span: Dates

    @classmethod
    def of(cls, shares: pd.Series, actual: pd.Series | None = None) -> Curve:
        highest = max(shares.max(), 0 if actual is None else actual.max(), 1e-3)
        unit = 10 ** np.floor(np.log10(highest)) / 2
        top = float(np.ceil(highest / unit) * unit)
        span = Dates(shares.index[0].date(), shares.index[-1].date())

        def points(values: pd.Series) -> str:
            days = (values.index.to_numpy("datetime64[D]") - np.datetime64(span.first)).astype(float)
            xs = np.clip(1000 * days / max((span.last - span.first).days, 1), 0, 1000)
            return " ".join(f"{x:.0f},{y:.3g}" for x, y in zip(xs, 100 * (1 - values / top), strict=True))

        return cls(points(shares), "" if actual is None else points(actual), top, span)

    @classmethod
    def sparkline(cls, shares: pd.Series) -> Curve:
        """A sparkline: the shares averaged down to a few points."""
        groups = np.arange(len(shares)) * min(SPARK_POINTS, len(shares)) // len(shares)
        _, group_starts = np.unique(groups, return_index=True)
        return cls.of(shares.groupby(groups).mean().set_axis(shares.index[group_starts]))


def page_index(topics: Topics) -> list[list[Any]]:
    """For each page: its name, its title, and pairs of a topic's id and its percent of the page's views."""
    shares = topics.shares
    values = topics.values if topics.are_probabilities else topics.values**2
    chosen = tables.largest(values @ shares, INDEXED_PAGES)
    rows = list[list[Any]]()
    n_characters = 0
    parts = values[chosen] * shares
    parts /= parts.sum(axis=1, keepdims=True) + 1e-300
    leading = np.argsort(-parts, axis=1, kind="stable")[:, :PAGE_TOPICS]
    for names, page_parts, columns in zip(
        topics.names.to_numpy()[chosen], parts, leading.tolist(), strict=True
    ):
        texts = [shorten(printable(name), NAME_CHARACTERS) for name in names]
        listed = [
            column for column in columns if column == columns[0] or page_parts[column] >= MIN_TOPIC_PART
        ]
        rows.append(
            [*texts, [[topics.by_column[column].id, round(100 * page_parts[column])] for column in listed]]
        )
        n_characters += len(htmlsafe_json_dumps(rows[-1]))
        if n_characters > INDEX_CHARACTERS:
            break
    return rows
