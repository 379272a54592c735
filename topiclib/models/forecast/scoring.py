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
from topiclib.models.compiled import kernel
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

    def to_batch(self) -> pa.RecordBatch:
        now, taste, mobility = self.outlook
        by_topic = np.arange(len(now) + 1) * now.shape[1]
        starts, pages, weights = self.history
        lists = [(by_topic, now.ravel()), (by_topic, taste.ravel()), (starts, pages), (starts, weights)]
        columns = [self.users, self.last_days, mobility, *(pa.ListArray.from_arrays(*pair) for pair in lists)]
        return pa.record_batch(columns, schema=profile_schema(self.users.type))

    @classmethod
    def from_batch(cls, batch: pa.RecordBatch) -> Profiles:
        now, taste, pages, weights = (
            np.array(batch[name].flatten()) for name in ("now", "taste", "page_ids", "weights")
        )
        starts = np.concatenate([[0], np.cumsum(batch["page_ids"].value_lengths())]).astype(np.int64)
        outlook = Outlook(
            now.reshape(len(batch), -1), taste.reshape(len(batch), -1), np.array(batch["mobility"])
        )
        return cls(
            batch["user"],
            np.array(batch["last_day"].cast(pa.int32())),
            outlook,
            Documents(starts, pages, weights),
        )

    @classmethod
    def newcomer(cls, mix: np.ndarray) -> Profiles:
        nothing = Documents(np.zeros(2, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))
        return cls(pa.array([""]), np.zeros(1, np.int32), Outlook(mix[None], mix[None], np.zeros(1)), nothing)


def profile_schema(user_type: pa.DataType) -> pa.Schema:
    mix = pa.list_(pa.float64())
    history = {"page_ids": pa.list_(pa.int32()), "weights": pa.list_(pa.float32())}
    return pa.schema(
        {
            "user": user_type,
            "last_day": pa.date32(),
            "mobility": pa.float64(),
            "now": mix,
            "taste": mix,
            **history,
        }
    )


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
