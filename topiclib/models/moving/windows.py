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
FEWEST_WINDOWS = 6  # `auto` allows this many windows even past its usual number of entries


class Windows(NamedTuple):
    """The windows that have views. An empty one has no topics."""

    period: Window
    starts: np.ndarray  # (windows,) first days
    visits: np.ndarray  # (windows,)
    entries: int  # windows × pages × topics

    @classmethod
    def from_corpus(
        cls, corpus: CorpusData, period: Window, n_topics: int, usual_entries: int = AUTO_ENTRIES
    ) -> Windows:
        """The corpus's windows of a period. "auto" is the shortest period that makes few enough."""
        first_day, last_day = corpus.day_numbers
        daily = corpus.blocks().sum(partial(_daily_visits, first_day=first_day, last_day=last_day))
        days = np.flatnonzero(daily)
        n_pages = corpus.n_pages
        options = []
        for candidate in USUAL_WINDOWS if period == "auto" else (period,):
            starts, day_windows = np.unique(window_starts(first_day + days, candidate), return_inverse=True)
            options.append(
                cls(
                    candidate, starts, np.bincount(day_windows, daily[days]), len(starts) * n_pages * n_topics
                )
            )
        shortest = next((option for option in options if option.are_few(usual_entries)), options[-1])
        # Several periods can give the same windows. Bare years are then called years, and not days.
        alike = [option for option in options if np.array_equal(option.starts, shortest.starts)]
        by_calendar = [option for option in alike if option.period in ("month", "year")]
        chosen = by_calendar[-1] if by_calendar else alike[0]
        check_size(len(chosen.starts), n_pages, n_topics)
        return chosen

    def are_few(self, usual_entries: int) -> bool:
        max_entries = MAX_ENTRIES if len(self.starts) <= FEWEST_WINDOWS else usual_entries
        return len(self.starts) <= AUTO_WINDOWS and self.entries <= max_entries


def choose_timeline(corpus: CorpusData, period: Window, n_topics: int) -> Timeline:
    """Chooses the windows, and checks that the engine has memory for passes over their dated pages."""
    windows = Windows.from_corpus(corpus, period, n_topics)
    corpus.blocks().check_room(
        windows.entries, 1, True, _describe_size(len(windows.starts), corpus.n_pages, n_topics)
    )
    return Timeline(windows.period, windows.starts.astype(np.int32))


def check_size(n_windows: int, n_pages: int, n_topics: int) -> None:
    if n_windows > MAX_WINDOWS:
        raise InputError(
            f"{n_windows:,} windows are past the limit of {MAX_WINDOWS:,}: fit with a longer window"
        )
    if n_windows * n_pages * n_topics > MAX_ENTRIES:
        raise InputError(
            f"{_describe_size(n_windows, n_pages, n_topics)} is past the limit "
            f"of {MAX_ENTRIES:,}: fit with a longer window or fewer topics, or prune the vocabulary"
        )


def _describe_size(n_windows: int, n_pages: int, n_topics: int) -> str:
    return f"{n_windows:,} windows × {n_pages:,} pages × {n_topics:,} topics"


def _daily_visits(block: Block, first_day: int, last_day: int) -> np.ndarray:
    return np.bincount(block.days - first_day, np.diff(block.documents.starts), last_day - first_day + 1)
