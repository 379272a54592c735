"""Mixes and counts drawn from a drift model whose parameters are known."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

FIRST_DAY = np.datetime64("2025-01-01")
BURSTS = (0.05, 0.5)  # the Beta of a bursty λ


class Simulation(NamedTuple):
    """Users and pages are numbered from 0."""

    counts: pd.DataFrame  # day, user, page, count
    topics: np.ndarray  # (topics, pages)
    mixes: np.ndarray  # (users, days, topics)
    mobility: np.ndarray  # (users,) or, in the bursty form, (users, days)

    @property
    def mean_mobility(self) -> np.ndarray:
        return self.mobility.reshape(len(self.mixes), -1).mean(axis=1)


def drift_paths(
    rng: np.random.Generator, first: np.ndarray, tastes: np.ndarray, mobility: np.ndarray, days: int
) -> np.ndarray:
    """(users, days, topics) from θ_t = (1 − λ) θ_{t−1} + λ π_t, with π_t ~ Dir(the user's tastes)."""
    steps = np.broadcast_to(mobility.reshape(len(first), -1), (len(first), days))
    path = [first]
    for day in range(1, days):
        direction, step = rng.gamma(tastes), steps[:, day, None]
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
