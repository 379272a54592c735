"""Mixes and counts drawn from a drift model whose parameters are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

FIRST_DAY = np.datetime64("2025-01-01")
BURSTY_BETA = (0.05, 0.5)  # the parameters of the Beta distribution of λ, in the bursty form
TREND_PERSISTENCE = 0.8  # the AR(1) coefficient of the site's trend


class Simulation(NamedTuple):
    """Users and pages are numbered from 0."""

    counts: pd.DataFrame  # day, user, page, count
    topics: np.ndarray  # (topics, pages)
    mixes: np.ndarray  # (users, days, topics) lasting interests
    mobility: np.ndarray  # (users,) or, in the bursty form, (users, days)
    day_mixes: np.ndarray | None = None  # what the views were drawn from, if not `mixes`

    @property
    def mean_mobility(self) -> np.ndarray:
        return self.mobility.reshape(len(self.mixes), -1).mean(axis=1)


class Habits(NamedTuple):
    """What makes days differ, other than lasting change."""

    reloads: float = 0  # the chance that a view is followed by one more of the same page
    whim: float = 0  # the variance of a day's mix around the lasting one, as one over a Dirichlet's total
    trend: float = 0  # the daily step of a log factor on each topic, which all users share

    def day_mixes(
        self, rng: np.random.Generator, mixes: np.ndarray, log_factors: np.ndarray | float = 0
    ) -> np.ndarray:
        """Each day's mixes, from the lasting ones. `log_factors` (days, topics) add to the random trend's."""
        trend = lfilter([1], [1, -TREND_PERSISTENCE], rng.normal(0, self.trend, mixes.shape[1:]), axis=0)
        weights = (mixes + 1e-4) * np.exp(trend + log_factors)
        if self.whim:
            weights = rng.gamma(weights / weights.sum(axis=2, keepdims=True) / self.whim) + 1e-12 * weights
        return weights / weights.sum(axis=2, keepdims=True)

    def add_reloads(self, rng: np.random.Generator, counts: pd.DataFrame) -> pd.DataFrame:
        """The counts with reloads added."""
        return counts.assign(count=counts["count"] + rng.negative_binomial(counts["count"], 1 - self.reloads))


def drift_paths(
    rng: np.random.Generator, first: np.ndarray, tastes: np.ndarray, mobility: np.ndarray, days: int
) -> np.ndarray:
    """(users, days, topics) from θ_t = (1 − λ) θ_{t−1} + λ π_t, with π_t ~ Dir(the user's tastes)."""
    steps = np.broadcast_to(mobility.reshape(len(first), -1), (len(first), days))
    path = [first]
    for day in range(1, days):
        direction = rng.gamma(tastes)
        step = steps[:, day, None]
        path.append((1 - step) * path[-1] + step * direction / direction.sum(axis=1, keepdims=True))
    return np.stack(path, axis=1)


def draw_counts(
    rng: np.random.Generator, topics: np.ndarray, mixes: np.ndarray, lengths: np.ndarray
) -> pd.DataFrame:
    """Draws lengths[user, day] views from mixes[user, day] @ topics."""
    n_topics, n_pages = topics.shape
    by_topic = rng.multinomial(lengths.astype(np.int64).ravel(), mixes.reshape(-1, n_topics))
    views = [
        np.repeat(np.arange(len(by_topic)), n) * n_pages + rng.choice(n_pages, n.sum(), p=topic)
        for n, topic in zip(by_topic.T, topics, strict=True)
    ]
    keys, count = np.unique(np.concatenate(views), return_counts=True)
    user, day = np.divmod(keys // n_pages, mixes.shape[1])
    return pd.DataFrame({"day": FIRST_DAY + day, "user": user, "page": keys % n_pages, "count": count})
