"""How often everybody has opened each page, on several time scales."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from topiclib.corpus.blocks import Block


class Scales(BaseModel, frozen=True):
    """The time scales of a model's decayed sums, which it stores. Half-lives are in days, in rising order."""

    popularity: tuple[float, ...] = (0.3, 1, 3, 9, 27)  # half-lives of everybody's visits
    history: tuple[float, ...] = (2, 12, 72)  # half-lives of a user's own visits
    prior_visits: float = 0.5  # the pseudo-count in a page's ratio of recent to expected visits
    # If set, a page's similarities are divided by this plus their sum, so that a large family of like pages
    # cannot crowd out the others.
    similarity_knee: float | None = None


FIT_SCALES = Scales(similarity_knee=0.1)


class Popularity(NamedTuple):
    """Sums over blocks. A visit is a page on a user's day, however often it was reloaded."""

    views: np.ndarray  # (pages,)
    visits: np.ndarray  # (pages,)
    recent_visits: np.ndarray  # (half-lives, pages)

    @classmethod
    def of(cls, block: Block, n_pages: int, cut: int, scales: Scales) -> Popularity:
        """A block's sums over the days before `cut`."""
        block = block.take_days(block.days < cut)
        _, pages, counts = block.documents
        rows = block.documents.rows
        ages = cut - 1 - block.days
        recent = [
            np.bincount(pages, (0.5 ** (ages / half_life))[rows], n_pages) for half_life in scales.popularity
        ]
        visits = np.bincount(pages, minlength=n_pages).astype(np.float64)
        return cls(np.bincount(pages, counts, n_pages).astype(np.float64), visits, np.array(recent))

    def update(self, days: int, views: np.ndarray, visits: np.ndarray, scales: Scales) -> Popularity:
        """The sums `days` later. The last day had these views and visits, which may include new pages."""
        padding = (0, len(views) - len(self.views))
        decay = 0.5 ** (days / np.array(scales.popularity))
        recent = np.pad(self.recent_visits, ((0, 0), padding)) * decay[:, None]
        return Popularity(
            np.pad(self.views, padding) + views, np.pad(self.visits, padding) + visits, recent + visits
        )

    @property
    def shares(self) -> np.ndarray:
        """(pages,) each page's share of all views. It is positive even if its views were thinned away."""
        views = np.maximum(self.views, 0.5)
        return views / views.sum()

    def distributions(self) -> np.ndarray:
        """(pages, 1 + half-lives) each page's share of all views, and of the recent visits."""
        totals = np.maximum(self.recent_visits.sum(axis=1, keepdims=True), 1e-100)
        return np.column_stack([self.shares, (self.recent_visits / totals).T])

    def features(self, scales: Scales) -> np.ndarray:
        """(pages, half-lives + 2) the log features by which a forecast may tilt each page's score.

        They are a page's recent share of visits over its overall share, on each time scale; its visits; and
        its views for each visit.
        """
        shares = self.visits / max(self.visits.sum(), 1)
        expected = self.recent_visits.sum(axis=1, keepdims=True) * shares
        rising = np.log((self.recent_visits + scales.prior_visits) / (expected + scales.prior_visits))
        size = np.log(self.visits + 1)
        per_visit = (self.views.sum() + 1) / (self.visits.sum() + 1)
        repeats = np.log((self.views / per_visit + 5) / (self.visits + 5))
        return np.column_stack([rising.T, size - shares @ size, repeats])
