"""What the page needs for exploring topics: the tiles of their map, their curves, and the index of pages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2.utils import htmlsafe_json_dumps
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from topiclib.core.formatting import printable, shortened
from topiclib.fitted import tables
from topiclib.report.topics import Topic, Topics
from topiclib.report.trends import Dates

MAP_ASPECT = 2.5  # its width over its height, on a desk
SPARK_POINTS = 40
INDEXED_PAGES = 30_000  # the commonest
INDEX_CHARACTERS = 2_000_000  # as JSON spells them
NAME_CHARACTERS = 120
PAGE_TOPICS = 3
LEAST_PART = 0.1


class Tile(NamedTuple):
    """In percent of the map."""

    topic: Topic
    left: float
    top: float
    width: float
    height: float


def tiles(topics: Topics, shown: Sequence[Topic]) -> list[Tile]:
    """A treemap. Topics are in the order of a tree of their likeness, so neighbours are alike."""
    places = [topic.place for topic in shown]
    order = np.arange(len(shown))
    if len(shown) > 2:
        distances = squareform(1 - topics.likeness[np.ix_(places, places)], checks=False)
        order = hierarchy.leaves_list(hierarchy.linkage(distances, "average", optimal_ordering=True))
    return list(_divided([shown[at] for at in order.tolist()], 0, 0, 100, 100))


def _divided(topics: Sequence[Topic], left: float, top: float, width: float, height: float) -> Iterator[Tile]:
    if len(topics) == 1:
        yield Tile(topics[0], *(round(value, 2) for value in (left, top, width, height)))
        return
    ends = np.cumsum([topic.share + 1e-9 for topic in topics])
    cut = int(np.abs(ends[:-1] - ends[-1] / 2).argmin()) + 1
    part = float(ends[cut - 1] / ends[-1])
    if MAP_ASPECT * width > 1.5 * height:
        yield from _divided(topics[:cut], left, top, part * width, height)
        yield from _divided(topics[cut:], left + part * width, top, (1 - part) * width, height)
    else:
        yield from _divided(topics[:cut], left, top, width, part * height)
        yield from _divided(topics[cut:], left, top + part * height, width, (1 - part) * height)


class Curve(NamedTuple):
    """Points of SVG, in a box of 1,000 by 100."""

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
            across = np.clip(1000 * days / max((span.last - span.first).days, 1), 0, 1000)
            return " ".join(f"{x:.0f},{y:.3g}" for x, y in zip(across, 100 * (1 - values / top), strict=True))

        return cls(points(shares), "" if actual is None else points(actual), top, span)

    @classmethod
    def small(cls, shares: pd.Series) -> Curve:
        groups = np.arange(len(shares)) * min(SPARK_POINTS, len(shares)) // len(shares)
        return cls.of(
            shares.groupby(groups).mean().set_axis(shares.index[np.unique(groups, return_index=True)[1]])
        )


def page_index(topics: Topics) -> list[list[Any]]:
    """For each page: its name, its title, and pairs of a topic's id and its percent of the page's views."""
    by_place = sorted(topics.by_size, key=lambda topic: topic.place)
    shares = np.array([topic.share for topic in by_place])
    values = topics.values if topics.are_probabilities else topics.values**2
    chosen = tables.largest(values @ shares, INDEXED_PAGES)
    rows = list[list[Any]]()
    used = 0
    parts = values[chosen] * shares
    parts /= parts.sum(axis=1, keepdims=True) + 1e-300
    leading = np.argsort(-parts, axis=1, kind="stable")[:, :PAGE_TOPICS]
    for names, own, places in zip(topics.names.to_numpy()[chosen], parts, leading.tolist(), strict=True):
        texts = [shortened(printable(name), NAME_CHARACTERS) for name in names]
        kept = [place for place in places if place == places[0] or own[place] >= LEAST_PART]
        rows.append([*texts, [[by_place[place].id, round(100 * own[place])] for place in kept]])
        if (used := used + len(htmlsafe_json_dumps(rows[-1]))) > INDEX_CHARACTERS:
            break
    return rows
