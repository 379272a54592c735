"""The windows of time that each get their own topics."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple, get_args

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.dates import Window, window_starts
from topiclib.errors import InputError

MAX_ENTRIES = 25_000_000  # windows × pages × topics; the driver needs about 250 bytes for each
MAX_WINDOWS = 2_000  # a step solves a windows × windows system for each topic
AUTO_WINDOWS = 24
AUTO_ENTRIES = 5_000_000


class Windows(NamedTuple):
    """The windows that have views. An empty one has no topics."""

    period: Window
    starts: np.ndarray  # (windows,) first days
    visits: np.ndarray  # (windows,)
    entries: int

    @classmethod
    def of(cls, corpus: CorpusData, period: Window | Literal["auto"], n_topics: int) -> Windows:
        """`auto` is the shortest period that makes few enough windows."""
        first, last = corpus.day_numbers
        daily = corpus.blocks().sum(partial(_daily, first=first, last=last))
        days, n_pages = np.flatnonzero(daily), corpus.n_pages
        options = []
        for tried in get_args(Window) if period == "auto" else (period,):
            starts, place = np.unique(window_starts(first + days, tried), return_inverse=True)
            options.append(
                cls(tried, starts, np.bincount(place, daily[days]), len(starts) * n_pages * n_topics)
            )
        few = (o for o in options if len(o.starts) <= AUTO_WINDOWS and o.entries <= AUTO_ENTRIES)
        starts = next(few, options[-1]).starts
        found = [o for o in options if np.array_equal(o.starts, starts)][-1]  # bare years are years, not days
        check_size(len(found.starts), n_pages, n_topics)
        return found


def check_size(n_windows: int, n_pages: int, n_topics: int) -> None:
    if n_windows > MAX_WINDOWS:
        raise InputError(
            f"{n_windows:,} windows are past the limit of {MAX_WINDOWS:,}: fit with a longer window"
        )
    if n_windows * n_pages * n_topics > MAX_ENTRIES:
        raise InputError(
            f"{n_windows:,} windows × {n_pages:,} pages × {n_topics:,} topics is past the limit "
            f"of {MAX_ENTRIES:,}: fit with a longer window or fewer topics, or prune the vocabulary"
        )


def _daily(block: Block, first: int, last: int) -> np.ndarray:
    return np.bincount(block.days - first, np.diff(block.documents.starts), last - first + 1)
