"""The windows of time that each get their own topics."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.settings.windows import USUAL_WINDOWS, Window
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.dates import window_starts
from topiclib.models.moving.timeline import Timeline

MAX_ENTRIES = 25_000_000  # windows × pages × topics
MAX_WINDOWS = 2_000  # the hypergraph model's step solves a windows × windows system for each topic
AUTO_WINDOWS = 24
AUTO_ENTRIES = 12_000_000
FEWEST_WINDOWS = 6  # which `auto` keeps even if they have more entries


class Windows(NamedTuple):
    """The windows that have views. An empty one has no topics."""

    period: Window
    starts: np.ndarray  # (windows,) first days
    visits: np.ndarray  # (windows,)
    entries: int

    @classmethod
    def of(
        cls, corpus: CorpusData, period: Window, n_topics: int, usual_entries: int = AUTO_ENTRIES
    ) -> Windows:
        """`auto` is the shortest period that makes few enough windows."""
        first, last = corpus.day_numbers
        daily = corpus.blocks().sum(partial(_daily, first=first, last=last))
        days = np.flatnonzero(daily)
        n_pages = corpus.n_pages
        options = []
        for tried in USUAL_WINDOWS if period == "auto" else (period,):
            starts, place = np.unique(window_starts(first + days, tried), return_inverse=True)
            options.append(
                cls(tried, starts, np.bincount(place, daily[days]), len(starts) * n_pages * n_topics)
            )
        starts = next((one for one in options if one.are_few(usual_entries)), options[-1]).starts
        alike = [one for one in options if np.array_equal(one.starts, starts)]
        # Bare years are years, and not days.
        found = [alike[0], *(one for one in alike if one.period in ("month", "year"))][-1]
        check_size(len(found.starts), n_pages, n_topics)
        return found

    def are_few(self, usual_entries: int) -> bool:
        most_entries = MAX_ENTRIES if len(self.starts) <= FEWEST_WINDOWS else usual_entries
        return len(self.starts) <= AUTO_WINDOWS and self.entries <= most_entries


def timeline_of(corpus: CorpusData, period: Window, n_topics: int) -> Timeline:
    """The windows of a model that passes over dated pages, once it is known that the engine has room."""
    found = Windows.of(corpus, period, n_topics)
    corpus.blocks().check_room(found.entries, 1, True, _size(len(found.starts), corpus.n_pages, n_topics))
    return Timeline(found.period, found.starts.astype(np.int32))


def check_size(n_windows: int, n_pages: int, n_topics: int) -> None:
    if n_windows > MAX_WINDOWS:
        raise InputError(
            f"{n_windows:,} windows are past the limit of {MAX_WINDOWS:,}: fit with a longer window"
        )
    if n_windows * n_pages * n_topics > MAX_ENTRIES:
        raise InputError(
            f"{_size(n_windows, n_pages, n_topics)} is past the limit "
            f"of {MAX_ENTRIES:,}: fit with a longer window or fewer topics, or prune the vocabulary"
        )


def _size(n_windows: int, n_pages: int, n_topics: int) -> str:
    return f"{n_windows:,} windows × {n_pages:,} pages × {n_topics:,} topics"


def _daily(block: Block, first: int, last: int) -> np.ndarray:
    return np.bincount(block.days - first, np.diff(block.documents.starts), last - first + 1)
