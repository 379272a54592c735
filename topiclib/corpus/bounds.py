"""Bounds what one user counts for in all that users share: topics, popularity and the forecast's weights.

Nobody counts for more than twice a heavy user of the same site. Whoever is past that counts for less the
further past they are, since they are ever less likely to be a reader: a million views count as one. Views are
thinned at random, so counts stay whole numbers and every kind of model takes them as it takes any others. A
user's own mixes, history and recommendations still come from all of their views.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from topiclib.core.numerics.jit import kernel
from topiclib.corpus.blocks import Block, Documents
from topiclib.engines import Blocks

HEAVY_SHARE = 0.005  # of the users are heavy, and at least two, so that one cannot set their own bound
MARGIN = 2.0
ROBOT = 10.0  # times past any bound, a user is left out of a fit altogether
LEAST_VIEWS = 10.0  # that anybody may have, however little the others read

# Where nearly all visitors come once, the few regulars are far heavier than them, and still only readers.
# So over all days, anybody may have so many views for each of the site's user-days.
PAGE_PER_DOCUMENT = 0.001
TOTAL_PER_DOCUMENT = 0.005

_STEPS = 8  # bins of the histograms, in each doubling
_BINS = 80 * _STEPS


class Bounds(NamedTuple):
    """The most views of one user that count."""

    page_in_day: float
    day: float
    page: float  # over all days
    total: float

    @property
    def of_days(self) -> Bounds:
        """The bounds on a single day alone."""
        return self._replace(page=np.inf, total=np.inf)

    def applied(self, block: Block) -> Block:
        """The block with its views thinned to the bounds. All days stay, though some may be left empty."""
        return _thinned(block, self.allowed(block), block.documents.pages)

    def allowed(self, block: Block) -> np.ndarray:
        """What each entry counts for."""
        return _allowed(block.user_starts, block.documents, self, _by_page(block))

    def without_robots(self, block: Block) -> Block | None:
        largest = _largest(block.user_starts, block.documents, _by_page(block))
        readers = np.flatnonzero((largest <= ROBOT * np.array(self)).all(axis=1))
        return block.take_users(readers) if len(readers) else None

    def day_views(self, block: Block) -> np.ndarray:
        """(documents,) their views, within the bounds on a day."""
        return block.documents._replace(counts=self.of_days.allowed(block)).totals


class DailyBounds(NamedTuple):
    """The bounds on a day after those on which they were found. Over all days, they grow with the days."""

    bounds: Bounds
    found_days: int
    days: int  # so far, with this one

    def applied(self, day: Block, of_page: np.ndarray, totals: np.ndarray, page_keys: np.ndarray) -> Block:
        """Thins a day whose users already had `of_page` views of each entry's page, and `totals` in all.

        `page_keys` is a number for each page that is the same in any corpus.
        """
        documents = day.documents
        rows = day.documents.rows
        bounds = self.bounds
        counts = np.minimum(bounds.of_days.allowed(day), self._room(bounds.page, of_page))
        room = self._room(bounds.total, totals)
        shares = room / np.maximum(np.bincount(rows, counts, len(room)), room)
        return _thinned(day, counts * shares[rows], page_keys[documents.pages])

    def _room(self, bound: float, used: np.ndarray) -> np.ndarray:
        daily = bound / self.found_days
        return np.maximum(daily * self.days - used.astype(np.float64), daily)


class UserHistogram(NamedTuple):
    """How heavy the users of some blocks are."""

    users: np.ndarray  # (fields of Bounds, bins) by their largest such number of views
    documents: int

    @classmethod
    def of(cls, block: Block) -> UserHistogram:
        largest = _largest(block.user_starts, block.documents, _by_page(block))
        bins = np.ceil(_STEPS * np.log2(np.maximum(largest, 1)) - 1e-6).astype(int)
        return cls(np.array([np.bincount(one, minlength=_BINS) for one in bins.T]), len(block.days))

    @property
    def bounds(self) -> Bounds:
        n_users = self.users[0].sum()
        heavy = self._views_at(min(max(2, HEAVY_SHARE * n_users), n_users))
        found = Bounds(*np.maximum(MARGIN * heavy, LEAST_VIEWS).tolist())
        return found._replace(
            page=max(found.page, PAGE_PER_DOCUMENT * self.documents),
            total=max(found.total, TOTAL_PER_DOCUMENT * self.documents),
        )

    @property
    def has_robots(self) -> bool:
        return bool((self._views_at(1) > ROBOT * np.array(self.bounds)).any())

    def applied(self, blocks: Blocks[Block]) -> Blocks[Block]:
        """The blocks thinned to the bounds, or the very same blocks if nobody is past them."""
        return blocks.map(self.bounds.applied) if (self._views_at(1) > self.bounds).any() else blocks

    def _views_at(self, rank: float) -> np.ndarray:
        """The views of the user at that rank from the top, rounded up to the end of their bin."""
        at_least = np.cumsum(self.users[:, ::-1], axis=1)
        return 2 ** (((at_least >= rank).sum(axis=1) - 1) / _STEPS)


def _by_page(block: Block) -> np.ndarray:
    return np.zeros(block.documents.pages.max(initial=0) + 1)


@kernel
def _largest(user_starts: np.ndarray, documents: Documents, by_page: np.ndarray) -> np.ndarray:
    """(users, fields of Bounds)"""
    starts, pages, counts = documents
    result = np.empty((len(user_starts) - 1, 4))
    for user in range(len(result)):
        page_in_day = day = page = total = 0.0
        for d in range(user_starts[user], user_starts[user + 1]):
            views = 0.0
            for i in range(starts[d], starts[d + 1]):
                by_page[pages[i]] += counts[i]
                page_in_day = max(page_in_day, counts[i])
                views = views + counts[i]
            day = max(day, views)
            total = total + views
        for i in range(starts[user_starts[user]], starts[user_starts[user + 1]]):
            page = max(page, by_page[pages[i]])
            by_page[pages[i]] = 0
        result[user] = page_in_day, day, page, total
    return result


@kernel
def _allowed(
    user_starts: np.ndarray, documents: Documents, bounds: Bounds, by_page: np.ndarray
) -> np.ndarray:
    """Each count times the least share that any of the bounds leaves it."""
    starts, pages, counts = documents
    result = counts.astype(np.float64)
    for user in range(len(user_starts) - 1):
        first = starts[user_starts[user]]
        end = starts[user_starts[user + 1]]
        total = 0.0
        for i in range(first, end):
            by_page[pages[i]] += result[i]
            total += result[i]
        for d in range(user_starts[user], user_starts[user + 1]):
            of_day = _share(np.sum(result[starts[d] : starts[d + 1]]), bounds.day)
            for i in range(starts[d], starts[d + 1]):
                of_page = min(_share(result[i], bounds.page_in_day), _share(by_page[pages[i]], bounds.page))
                result[i] *= min(of_page, of_day, _share(total, bounds.total))
        for i in range(first, end):
            by_page[pages[i]] = 0
    return result


@kernel
def _share(views: float, bound: float) -> float:
    """The share of so many views that counts."""
    return 1.0 if views <= bound else max((bound / views) ** 2, 1 / views)


def _thinned(block: Block, allowed: np.ndarray, page_keys: np.ndarray) -> Block:
    """Counts that were lowered are rounded up or down, by a draw that follows from their day and page."""
    documents = block.documents
    if not len(lowered := np.flatnonzero(allowed < documents.counts)):
        return block
    days = block.days[np.searchsorted(documents.starts, lowered, side="right") - 1]
    draws = pd.util.hash_array(days.astype(np.int64) << 32 | page_keys[lowered]) / 2.0**64
    counts = documents.counts.copy()
    counts[lowered] = np.floor(allowed[lowered].round(6) + draws)
    return replace(block, documents=documents._replace(counts=counts).where(counts > 0))
