"""Each topic's leading pages, the topics that are like it, and how its pages change over windows."""

import re
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.formatting import shortened
from topiclib.corpus.lookup import positions
from topiclib.fitted import tables
from topiclib.fitted.naming import GROUP, SEPARATOR
from topiclib.fitted.saved import Fitted
from topiclib.fitted.summary import TopicWindows, summary_of
from topiclib.report.trends import period_name

PAGES = 10  # of a topic
CHANGES = 10  # rows for a topic
CHANGED_RANKS = 2  # rows for each of its windows and directions
OTHERS = " and others"  # after a single page, or the topic's figures would read as that page's
LEAST_CHARACTERS = 9
_NO_WINDOWS = TopicWindows("day", np.array([], "datetime64[D]"))
_BLOG_DATE = re.compile(r"^/\d{4}/\d\d/(?:\d\d/)?+(?=.)")


class Topic(NamedTuple):
    id: int
    label: str
    share: float
    place: int  # in the model's arrays

    def brief(self, most: int) -> str:
        """The label's first page, and those after it that fit whole, without the dates of a blog's paths."""
        parts = (
            "home page" if part == "/" else part
            for part in (_BLOG_DATE.sub("", page) for page in self.label.split(SEPARATOR))
        )
        first, *longer = accumulate(parts, lambda text, part: text + SEPARATOR + part)
        fitting = [text for text in longer if len(text) <= most]
        if longer and not fitting and not first.endswith(GROUP):
            return shortened(first, max(most - len(OTHERS), LEAST_CHARACTERS)) + OTHERS
        return [first, *fitting][-1]


class PageHistory(NamedTuple):
    """How some pages of a topic occur and repeat, in the first and the last window."""

    pages: pd.DataFrame  # page, title
    windows: np.ndarray
    occurrence: np.ndarray  # (windows, pages)
    repetition: np.ndarray


class Topics:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        ids = fitted.record.topic_ids
        rows = fitted.table("labels").arrow().sort_by([("share", "descending")]).to_pylist()
        self.by_size = [
            Topic(row["topic"], row["label"], row["share"], ids.index(row["topic"])) for row in rows
        ]
        self.by_id = {topic.id: topic for topic in self.by_size}
        self.are_probabilities = fitted.record.has_probabilities
        summary = summary_of(fitted)
        self.have_repetition = summary.has_repetition
        windows = summary.windows or _NO_WINDOWS
        self.windows = windows.starts
        self.period = windows.period

    @cached_property
    def names(self) -> pd.DataFrame:
        """page and title, in the order of the matrices' rows."""
        names = self._fitted.pages(["title"])
        return pd.DataFrame(
            {name: names[name].cast(pa.string()).fill_null("") for name in names.column_names}
        )

    @cached_property
    def _stacks(self) -> dict[str, np.ndarray]:
        """(windows, pages, topics) for each number in the table `topics`."""
        rows = self._fitted.table("topics").arrow()
        ids = self._fitted.record.topic_ids
        places = (
            np.searchsorted(self.windows, np.array(rows["window"])) if len(self.windows) else 0,
            positions(rows["page"], pa.array(self.names["page"])),
            np.array(pc.index_in(rows["topic"], pa.array(ids, pa.int32()))),
        )
        stacks = {}
        for name in set(rows.column_names) - {"window", "page", "topic"}:
            stacks[name] = np.zeros((max(len(self.windows), 1), len(self.names), len(ids)), np.float32)
            stacks[name][places] = rows[name]
        return stacks

    @cached_property
    def values(self) -> np.ndarray:
        """(pages, topics) probabilities, averaged over any windows, or else loadings."""
        return self._stacks["probability" if self.are_probabilities else "loading"].mean(axis=0, dtype=float)

    @cached_property
    def _distinction(self) -> np.ndarray:
        if self.are_probabilities:
            return tables.distinction(self.values, np.array(self._fitted.record.topic_shares))
        return self.values**3 / ((self.values**2).sum(axis=1, keepdims=True) + 1e-300)

    def leading(self, topic: Topic, distinctive: bool, n: int = PAGES) -> pd.DataFrame:
        """page, title and value, and any low and high. The index is the page's row in the matrices."""
        top = tables.largest((self._distinction if distinctive else self.values)[:, topic.place], n)
        bounds = {
            name: self._stacks[name][0, top, topic.place] for name in ("low", "high") if name in self._stacks
        }
        return self.names.iloc[top].assign(value=self.values[top, topic.place], **bounds)

    def history(self, topic: Topic) -> PageHistory:
        """The history of a topic's distinctive pages."""
        return self._course(topic, tables.largest(self._distinction[:, topic.place], PAGES))

    def changes(self, topic: Topic) -> list[Any]:
        """Its leading rows of the table `changes`, the latest first, with the window's name and any title."""
        rows = self._changes[self._changes["topic"] == topic.id]
        return list(rows.head(CHANGES).itertuples())

    @cached_property
    def _changes(self) -> pd.DataFrame:
        rows = self._fitted.table("changes").arrow().to_pandas().astype({"page": str})
        rows = rows[rows["rank"] <= CHANGED_RANKS].merge(self.names, on="page")
        rows["when"] = [period_name(day, self.period) for day in rows["window"]]
        return rows.sort_values(["window", "direction", "rank"], ascending=[False, False, True])

    @cached_property
    def likeness(self) -> np.ndarray:
        """(topics, topics) by their places, from 0 to 1."""
        roots = np.sqrt(self.values) if self.are_probabilities else np.abs(self.values)
        roots /= np.linalg.norm(roots, axis=0) + 1e-300
        return np.minimum(roots.T @ roots, 1)

    def nearest(self, topic: Topic, n: int = 3) -> list[Topic]:
        others = sorted(self.by_size, key=lambda other: -self.likeness[topic.place, other.place])
        return [other for other in others if other != topic][:n]

    def _course(self, topic: Topic, pages: np.ndarray) -> PageHistory:
        shown = np.array([0, len(self.windows) - 1])
        occurrence, repetition = (
            self._stacks[name][..., topic.place][np.ix_(shown, pages)]
            for name in ("occurrence", "repetition")
        )
        return PageHistory(self.names.iloc[pages], self.windows[shown], occurrence, repetition)
