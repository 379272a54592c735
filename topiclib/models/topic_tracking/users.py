"""The users' filter, and how much each user keeps of their past.

It runs on topic counts that were inferred without that past, to avoid circularity: a strong prior would
make a user's windows look alike.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.inference.passes import MIX_PRIOR, normalised
from topiclib.inference.states import as_lists, as_matrix
from topiclib.models.topic_tracking import kernels
from topiclib.models.topic_tracking.kernels import SCALES

ROUNDS = 20  # Newton steps on each user's persistence
POPULATION_ROUNDS = 40
PRIOR_DEVIATION = 1.5  # the prior's standard deviation of log persistence between users
LIMITS = np.log([0.1, 1e4])


class Persistence(NamedTuple):
    """The population's typical persistence α, and how it is divided among the time scales."""

    typical: float  # the views that a user's past is worth
    shares: np.ndarray  # (SCALES + 1,) w: each scale's share of that

    @classmethod
    def guess(cls) -> Persistence:
        return cls(5.0, np.full(SCALES + 1, 1 / (SCALES + 1)))

    @classmethod
    def learn(cls, starts: np.ndarray, counts: np.ndarray) -> Persistence:
        """Fits it to the (windows, topics) counts of a sample of users, whom `starts` delimits."""
        population = cls.guess()
        log_persistence = np.full(len(starts) - 1, np.log(population.typical))
        for _ in range(POPULATION_ROUNDS):
            scale_draws = np.zeros(SCALES + 1)
            past = UserPast.none(log_persistence, counts.shape[1])
            filtered = past.advance(starts, counts, population.shares, scale_draws=scale_draws)
            slope, curvature = filtered.evidence.T
            # A Newton step on the prior's mean, with each user's own persistence integrated out.
            centre = np.log(population.typical)
            damping = 1 + PRIOR_DEVIATION**2 * curvature
            weights = curvature / damping
            gradient = (weights * (log_persistence - centre) + slope / damping).sum()
            centre = _clipped_step(centre, gradient / (weights.sum() + 1))
            population = cls(float(np.exp(centre)), normalised(scale_draws + 1))
            log_persistence = population.newton_step(log_persistence, slope, curvature)
        return population

    def newton_step(
        self, log_persistence: np.ndarray, slope: np.ndarray, curvature: np.ndarray
    ) -> np.ndarray:
        """One Newton step on users' log persistence, under the population's prior."""
        gradient = slope - (log_persistence - np.log(self.typical)) / PRIOR_DEVIATION**2
        return _clipped_step(log_persistence, gradient / (curvature + PRIOR_DEVIATION**-2))

    def filter_users(self, starts: np.ndarray, counts: np.ndarray, rounds: int = ROUNDS) -> FilteredUsers:
        """Filters users from their first window on, after `rounds` Newton steps on their own persistence."""
        log_persistence = np.full(len(starts) - 1, np.log(self.typical))
        for _ in range(rounds):
            past = UserPast.none(log_persistence, counts.shape[1])
            slope, curvature = past.advance(starts, counts, self.shares).evidence.T
            log_persistence = self.newton_step(log_persistence, slope, curvature)
        return UserPast.none(log_persistence, counts.shape[1]).advance(starts, counts, self.shares)


class UserPast(NamedTuple):
    """All that is kept of some users. Their last window is still open, and not yet in the scales."""

    log_persistence: np.ndarray  # (users,)
    curvature: np.ndarray  # (users,) of the evidence for it
    n_closed: np.ndarray  # (users,) windows in the scales
    scales: np.ndarray  # (users, SCALES, topics)
    counts: np.ndarray  # (users, topics) of the open window

    @classmethod
    def none(cls, log_persistence: np.ndarray, n_topics: int) -> UserPast:
        """Users with no past."""
        n_users = len(log_persistence)
        scales = np.zeros((n_users, SCALES, n_topics))
        counts = np.zeros((n_users, n_topics))
        return cls(log_persistence, np.zeros(n_users), np.zeros(n_users), scales, counts)

    @classmethod
    def read(cls, memory: pa.Array, typical: float, n_topics: int) -> UserPast:
        """Reads users' stored memories. A newcomer's is empty."""
        (blank,) = cls.none(np.log([typical]), n_topics).flat
        values = as_matrix(memory, len(blank), blank)
        numbers, scales, counts = np.split(values, [3, 3 + SCALES * n_topics], axis=1)
        log_persistence, curvature, n_closed = numbers.T.copy()
        return cls(
            log_persistence, curvature, n_closed, scales.reshape(-1, SCALES, n_topics).copy(), counts.copy()
        )

    @property
    def flat(self) -> np.ndarray:
        scales = self.scales.reshape(-1, SCALES * self.counts.shape[1])
        return np.column_stack([self.log_persistence, self.curvature, self.n_closed, scales, self.counts])

    @property
    def memory(self) -> pa.Array:
        return as_lists(self.flat.astype(np.float32))

    def advance(
        self,
        starts: np.ndarray,
        counts: np.ndarray,
        shares: np.ndarray,
        close_last: bool = False,
        scale_draws: np.ndarray | None = None,
    ) -> FilteredUsers:
        """Filters the users over these windows, which replace the open one. Each user has at least one."""
        n_closed = self.n_closed.copy()
        scales = self.scales.copy()
        priors = np.empty_like(counts)
        evidence = np.zeros((len(n_closed), 2))
        scale_draws = np.empty(0) if scale_draws is None else scale_draws
        persistence = np.exp(self.log_persistence)
        kernels.track_users(
            starts,
            counts,
            shares,
            persistence,
            MIX_PRIOR,
            close_last,
            n_closed,
            scales,
            priors,
            evidence,
            scale_draws,
        )
        still_open = counts[starts[1:] - 1] * (not close_last)
        return FilteredUsers(
            self._replace(n_closed=n_closed, scales=scales, counts=still_open), priors, evidence
        )

    def prior(self, shares: np.ndarray) -> np.ndarray:
        """(users, topics) the Dirichlet prior of the open window."""
        return self.advance(np.arange(len(self.n_closed) + 1), self.counts, shares).priors

    def close_window(self, chosen: np.ndarray, shares: np.ndarray) -> UserPast:
        """Ends the `chosen` users' open windows, and takes a Newton step on their persistence."""
        past, _, evidence = self.advance(
            np.arange(len(chosen) + 1), self.counts * chosen[:, None], shares, close_last=True
        )
        curvature = self.curvature + evidence[:, 1]
        step = evidence[:, 0] / (curvature + PRIOR_DEVIATION**-2)
        log_persistence = _clipped_step(self.log_persistence, step)
        return UserPast(
            log_persistence, curvature, past.n_closed, past.scales, self.counts * ~chosen[:, None]
        )

    def expected(self, shares: np.ndarray) -> np.ndarray:
        """(users, topics) the mix of their next window."""
        return normalised(self.close_window(np.ones(len(self.n_closed), bool), shares).prior(shares))


class FilteredUsers(NamedTuple):
    past: UserPast
    priors: np.ndarray  # (windows, topics)
    evidence: np.ndarray  # (users, 2) the slope and the curvature in log persistence


def _clipped_step(log_persistence: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Moves log persistence by at most 1, and keeps it within `LIMITS`."""
    return np.clip(log_persistence + np.clip(step, -1, 1), *LIMITS)
