"""The users' filter, and how much each user keeps of their past.

It runs on topic counts that were found with no regard to that past. Otherwise a strong prior would make a
user's windows look alike, and so prove itself.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.inference.passes import MIX_PRIOR, normalised
from topiclib.inference.states import as_lists, as_matrix
from topiclib.models.topic_tracking import kernels
from topiclib.models.topic_tracking.kernels import SCALES

ROUNDS = 20  # of Newton's steps on each user's persistence
POPULATION_ROUNDS = 40
SPREAD = 1.5  # of log persistence between users, before their views are seen
LIMITS = np.log([0.1, 1e4])


class Persistence(NamedTuple):
    """What the users have in common."""

    typical: float  # the views that a user's past is worth
    shares: np.ndarray  # (SCALES + 1,) of that

    @classmethod
    def guess(cls) -> Persistence:
        return cls(5.0, np.full(SCALES + 1, 1 / (SCALES + 1)))

    @classmethod
    def learn(cls, starts: np.ndarray, counts: np.ndarray) -> Persistence:
        """From the (windows, topics) counts of a sample of users, whom `starts` delimits."""
        found = cls.guess()
        own = np.full(len(starts) - 1, np.log(found.typical))
        for _ in range(POPULATION_ROUNDS):
            credit = np.zeros(SCALES + 1)
            past = UserPast.none(own, counts.shape[1])
            slope, curvature = past.over(starts, counts, found.shares, credit=credit).evidence.T
            trust = curvature / (1 + SPREAD**2 * curvature)
            pull = (trust * (own - np.log(found.typical)) + slope / (1 + SPREAD**2 * curvature)).sum()
            centre = np.clip(np.log(found.typical) + np.clip(pull / (trust.sum() + 1), -1, 1), *LIMITS)
            found = cls(float(np.exp(centre)), normalised(credit + 1))
            own = found.improved(own, slope, curvature)
        return found

    def improved(self, own: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """One Newton step on users' log persistence, under the population's prior."""
        step = (slope - (own - np.log(self.typical)) / SPREAD**2) / (curvature + SPREAD**-2)
        return np.clip(own + np.clip(step, -1, 1), *LIMITS)

    def followed(self, starts: np.ndarray, counts: np.ndarray, rounds: int = ROUNDS) -> Followed:
        """Users from their first window on, with a persistence of their own unless there are no `rounds`."""
        own = np.full(len(starts) - 1, np.log(self.typical))
        for _ in range(rounds):
            own = self.improved(
                own, *UserPast.none(own, counts.shape[1]).over(starts, counts, self.shares).evidence.T
            )
        return UserPast.none(own, counts.shape[1]).over(starts, counts, self.shares)


class UserPast(NamedTuple):
    """All that is kept of some users. Their last window is still open, and not yet in the scales."""

    log_persistence: np.ndarray  # (users,)
    curvature: np.ndarray  # (users,) of the evidence for it
    seen: np.ndarray  # (users,) windows in the scales
    scales: np.ndarray  # (users, SCALES, topics)
    counts: np.ndarray  # (users, topics) of the open window

    @classmethod
    def none(cls, log_persistence: np.ndarray, n_topics: int) -> UserPast:
        n_users = len(log_persistence)
        scales = np.zeros((n_users, SCALES, n_topics))
        counts = np.zeros((n_users, n_topics))
        return cls(log_persistence, np.zeros(n_users), np.zeros(n_users), scales, counts)

    @classmethod
    def read(cls, memory: pa.Array, typical: float, n_topics: int) -> UserPast:
        """A newcomer has an empty memory."""
        (blank,) = cls.none(np.log([typical]), n_topics).flat
        values = as_matrix(memory, len(blank), blank)
        numbers, scales, counts = np.split(values, [3, 3 + SCALES * n_topics], axis=1)
        own, curvature, seen = numbers.T.copy()
        return cls(own, curvature, seen, scales.reshape(-1, SCALES, n_topics).copy(), counts.copy())

    @property
    def flat(self) -> np.ndarray:
        scales = self.scales.reshape(-1, SCALES * self.counts.shape[1])
        return np.column_stack([self.log_persistence, self.curvature, self.seen, scales, self.counts])

    @property
    def memory(self) -> pa.Array:
        return as_lists(self.flat.astype(np.float32))

    def over(
        self,
        starts: np.ndarray,
        counts: np.ndarray,
        shares: np.ndarray,
        close_last: bool = False,
        credit: np.ndarray | None = None,
    ) -> Followed:
        """Takes the users over these windows, in place of the open one. Each has at least one."""
        seen = self.seen.copy()
        scales = self.scales.copy()
        priors = np.empty_like(counts)
        evidence = np.zeros((len(seen), 2))
        credit = np.empty(0) if credit is None else credit
        given = starts, counts, shares, np.exp(self.log_persistence), MIX_PRIOR, close_last
        kernels.track_users(*given, seen, scales, priors, evidence, credit)
        still_open = counts[starts[1:] - 1] * (not close_last)
        return Followed(self._replace(seen=seen, scales=scales, counts=still_open), priors, evidence)

    def prior(self, shares: np.ndarray) -> np.ndarray:
        """(users, topics) of the open window."""
        return self.over(np.arange(len(self.seen) + 1), self.counts, shares).priors

    def closed(self, chosen: np.ndarray, shares: np.ndarray) -> UserPast:
        """Once the `chosen` users' open windows are over. Each such window moves their persistence a step."""
        past, _, evidence = self.over(np.arange(len(chosen) + 1), self.counts * chosen[:, None], shares, True)
        curvature = self.curvature + evidence[:, 1]
        own = np.clip(
            self.log_persistence + np.clip(evidence[:, 0] / (curvature + SPREAD**-2), -1, 1), *LIMITS
        )
        return UserPast(own, curvature, past.seen, past.scales, self.counts * ~chosen[:, None])

    def expected(self, shares: np.ndarray) -> np.ndarray:
        """(users, topics) the mix of their next window."""
        return normalised(self.closed(np.ones(len(self.seen), bool), shares).prior(shares))


class Followed(NamedTuple):
    past: UserPast
    priors: np.ndarray  # (windows, topics)
    evidence: np.ndarray  # (users, 2) the slope and the curvature in log persistence
