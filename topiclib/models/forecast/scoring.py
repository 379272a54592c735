"""The one form that every forecast takes, baselines included:

    P(page v | user, day) ∝ history_v + Σ_k mix_k(day) topics_vk + base_v

The first term is sparse and the rest is shared by all users, so no users × pages matrix is ever made.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topiclib.corpus.blocks import Documents
from topiclib.jit import kernel
from topiclib.models.mixer import Outlook


class Profiles(NamedTuple):
    """The users' side."""

    users: pa.Array
    last_days: np.ndarray
    outlook: Outlook
    history: Documents  # a row for each user, of weights and not counts

    def mixes(self, users: np.ndarray, days: np.ndarray | int) -> np.ndarray:
        now, taste, mobility = (values[users] for values in self.outlook)
        return taste + ((1 - mobility) ** (days - self.last_days[users]))[:, None] * (now - taste)


class Forecaster(NamedTuple):
    """The pages' side."""

    topics: np.ndarray  # (pages, topics) scaled
    base: np.ndarray  # (pages,)

    def probabilities(
        self, profiles: Profiles, users: np.ndarray, days: np.ndarray, pages: np.ndarray
    ) -> np.ndarray:
        """For each triple of a position in `profiles`, a day and a page id."""
        starts, ids, weights = profiles.history
        history = csr_array((weights, ids, starts), shape=(len(starts) - 1, len(self.base)))
        mixes = profiles.mixes(users, days)
        scores = history[users, pages] + np.einsum("nk,nk->n", mixes, self.topics[pages]) + self.base[pages]
        return scores / (profiles.history.totals[users] + self._shared_mass(mixes))

    def top(self, profiles: Profiles, day: int, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
        """(users, n) the likeliest page ids and their probabilities. Where pages run out, ids are −1."""
        pages, scores = self.best(profiles, day, n, seen)
        mixes = profiles.mixes(np.arange(len(profiles.users)), day)
        return pages, scores / (profiles.history.totals + self._shared_mass(mixes))[:, None]

    def best(self, profiles: Profiles, day: int, n: int, seen: bool) -> tuple[np.ndarray, np.ndarray]:
        """As `top`, with scores that are not scaled to sum to one."""
        mixes, by_topic = (
            profiles.mixes(np.arange(len(profiles.users)), day),
            np.ascontiguousarray(self.topics.T),
        )
        return _top(*profiles.history, mixes, by_topic, self.base, min(n, len(self.base)), seen)

    def _shared_mass(self, mixes: np.ndarray) -> np.ndarray:
        return np.einsum("nk,k->n", mixes, self.topics.sum(axis=0)) + self.base.sum()


@kernel
def _top(
    starts: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    mixes: np.ndarray,
    by_topic: np.ndarray,
    base: np.ndarray,
    n: int,
    seen: bool,
) -> tuple[np.ndarray, np.ndarray]:
    pages, best = np.full((len(mixes), n), -1, np.int32), np.full((len(mixes), n), -np.inf)
    scores = np.empty(len(base))
    for user in range(len(mixes)):
        for v in range(len(base)):
            scores[v] = base[v]
        for k in range(len(by_topic)):
            share = mixes[user, k]
            for v in range(len(base)):
                scores[v] += share * by_topic[k, v]
        for i in range(starts[user], starts[user + 1]):
            scores[ids[i]] = scores[ids[i]] + weights[i] if seen else -np.inf
        for v in range(len(base)):
            place = n
            while place and scores[v] > best[user, place - 1]:
                if place < n:
                    pages[user, place], best[user, place] = pages[user, place - 1], best[user, place - 1]
                place -= 1
            if place < n:
                pages[user, place], best[user, place] = v, scores[v]
    return pages, best
