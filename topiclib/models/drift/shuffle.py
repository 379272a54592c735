"""Whether users drift at all: a permutation test against the same users with their days shuffled.

If interests last and change, days that are close in time are more alike than others, once the user's average
and the site's trend are taken out. Shuffling keeps whims, repeats and tastes, and destroys only that.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import filled, load, padded, rows, summed
from topiclib.corpus.blocks import Block
from topiclib.models.drift.filtering import Observations

SHUFFLES = 99
LEVEL = 0.01
LEAST_EXCESS = 0.01  # errors in the fitted trend alone can give half of this
LIFETIMES = (3.0, 15.0)  # days, over which closeness fades by 1 / e
ROUNDS = 4
DAY_PRIOR = 20.0  # views, which hold the trend where a day has few users
LEAST_USERS = 10
LEAST_DAYS = 3  # two days are as close in either order


class ShuffleTest(NamedTuple):
    p_value: float  # the share of shuffles whose close days are at least as alike
    excess: float  # the correlation of close days, less that in the shuffles
    users: int  # who had enough days to be tested

    @classmethod
    def of(cls, learned: dict[str, Any]) -> ShuffleTest | None:
        """Reads the result from a model's record. Returns None if the model was not tested."""
        if "shuffle_p_value" not in learned:
            return None
        return cls(*(learned[f"shuffle_{name}"] for name in cls._fields))

    def to_json(self) -> dict[str, Any]:
        return {f"shuffle_{name}": value for name, value in self._asdict().items()}

    @property
    def found(self) -> bool:
        return self.users >= LEAST_USERS and self.p_value <= LEVEL and self.excess >= LEAST_EXCESS

    @property
    def absent(self) -> bool:
        return self.users >= LEAST_USERS and not self.found

    def __str__(self) -> str:
        if self.users < LEAST_USERS:
            return f"Too few users came on {LEAST_DAYS} days or more to tell whether interests drift."
        if self.found:
            return "Interests drift: a user's close days are more alike than when their days are shuffled."
        return (
            "There is no drift to find: users' days are about as alike when they are shuffled. "
            "Do not read anything into mobility."
        )


def tested(sample: Block, seen: Observations, n_topics: int, whim: float, seed: int) -> ShuffleTest:
    """The counts must have been inferred from each day alone, or close days would echo each other."""
    users = np.flatnonzero(sample.active_days >= LEAST_DAYS)
    if not len(users):
        return ShuffleTest(1.0, 0.0, 0)
    residuals = _residuals(sample, seen, n_topics, whim)
    kept = np.exp(-sample.gaps[:, None] / np.array(LIFETIMES))
    rng = np.random.default_rng(seed)
    real, *shuffled = _likeness(users, sample.user_starts, kept, rows(padded(residuals)), rng, SHUFFLES)
    p_value = (1 + np.sum(np.array(shuffled) >= real - 1e-9 * abs(real))) / (1 + SHUFFLES)
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
    most, *_ = _likeness(users, sample.user_starts, kept, rows(padded(lengths * np.eye(n_topics)[0])), rng, 0)
    return ShuffleTest(float(p_value), float((real - np.mean(shuffled)) / (most + 1e-12)), len(users))


def _residuals(sample: Block, seen: Observations, n_topics: int, whim: float) -> np.ndarray:
    """(documents, topics) how each day differs from its user's average, under that day's trend.

    The trend is adjusted to these very counts, so that nothing is left which all of a day's users share.
    """
    counts = seen.counts[:, :n_topics].astype(np.float64)
    factors = seen.factors[:, :n_topics].astype(np.float64)
    counts *= (1 + whim) / (1 + whim * np.maximum(counts.sum(axis=1, keepdims=True), 1))
    views = counts.sum(axis=1, keepdims=True)
    owners = sample.document_users
    days = seen.factor_rows
    by_user, by_day = (
        csr_array((np.ones(len(keys)), (keys, np.arange(len(keys))))) for keys in (owners, days)
    )
    totals = np.maximum(by_user @ counts, 1e-6)
    day_totals = np.maximum(by_day @ counts, 0)

    def expected() -> np.ndarray:
        tilted = average[owners] * factors[days]
        return tilted * (views / tilted.sum(axis=1, keepdims=True))

    average = totals
    for _ in range(ROUNDS):
        average = average * totals / np.maximum(by_user @ expected(), 1e-9)
        factors *= (day_totals + DAY_PRIOR) / (by_day @ expected() + DAY_PRIOR)
    return (counts - expected()) / np.sqrt(views + 1)


@kernel
def _likeness(
    users: np.ndarray,
    user_starts: np.ndarray,
    kept: np.ndarray,
    residuals: np.ndarray,
    rng: np.random.Generator,
    shuffles: int,
) -> np.ndarray:
    """The sum, over pairs of a user's days, of their residuals' product times their closeness.

    The first sum is for the real order of the days, and the others are for shuffles.
    """
    result = np.zeros(1 + shuffles)
    for user in users:
        first = user_starts[user]
        order = np.arange(first, user_starts[user + 1])
        for shuffle in range(len(result)):
            near = far = products = filled(residuals, 0)
            for t in range(len(order)):
                if shuffle:
                    other = t + int(rng.random() * (len(order) - t))
                    order[t], order[other] = order[other], order[t]
                day = load(residuals, order[t])
                near = near * kept[first + t, 0]
                far = far * kept[first + t, 1]
                products += day * (near + far)
                near = near + day
                far = far + day
            result[shuffle] += summed(products)
    return result
