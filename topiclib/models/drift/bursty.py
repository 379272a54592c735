"""Mobility where λ is drawn anew each day from a Beta: its posterior on a grid, day by day.

The filter tries each λ on each active day, and collapses the mixture to one state by its mean and variance.
A gap of idle days moves the mix as far as its largest λ would.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from topiclib.core.numerics import intervals
from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import load, rows, store, summed
from topiclib.corpus.blocks import Block
from topiclib.models.drift import grids
from topiclib.models.drift.filtering import Observations, Spread, view_worth
from topiclib.models.drift.mobility import TALLIES, Filters, Memo, Range, day_state

EDGES = np.array([0.01, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.8, 0.92, 1.0])  # upper ends of the cells
GRID = np.concatenate([[0.001], (EDGES[:-1] + EDGES[1:]) / 2])
JUMPS = GRID > 0.5
LOOKS_AHEAD = 2


class Bursty(NamedTuple):
    """λ ~ Beta(a, b), with both shapes under 1, so that it is U-shaped.

    A user has one stored filter, with the tallies of `_tallies`.
    """

    log_a: float = -2.5
    log_b: float = -0.5

    @property
    def ranges(self) -> dict[str, Range]:
        guess = Bursty()
        return {"log_a": Range(guess.log_a, 1, -7, 0), "log_b": Range(guess.log_b, 1, -2.5, 0)}

    @property
    def mix_columns(self) -> tuple[str, ...]:
        return ("jump",)

    @property
    def n_filters(self) -> int:
        return 1

    @property
    def cdf(self) -> np.ndarray:
        return betainc(np.exp(self.log_a), np.exp(self.log_b), EDGES)

    def still(self) -> Bursty:
        return Bursty(log_a=-6)

    def prior_state(self, block: Block) -> np.ndarray:
        return self._state(block, self._unobserved(block.gaps))

    def posterior_state(
        self, block: Block, seen: Observations, mean: np.ndarray, spread: Spread
    ) -> np.ndarray:
        return self._state(block, self.smoothed(seen, spread, _newcomers(seen, mean, spread)))

    def evidence(self, seen: Observations, mean: np.ndarray, spread: Spread, memo: Memo) -> np.ndarray:
        posterior = np.empty((len(seen.gaps), len(GRID)))
        states = _newcomers(seen, mean, spread)
        return _filter(seen, seen.counts[:0], spread, self.cdf, rows(GRID), posterior, states)

    def pace(self, mobility: np.ndarray) -> np.ndarray:
        """The prior's mean, since past jumps say nothing of the next."""
        return np.full(len(mobility), np.diff(self.cdf, prepend=0) @ GRID)

    def steps(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keep, noise = _steps(self._unobserved(gaps))
        return np.where(gaps, keep, 1)[:, None], np.where(gaps, noise, 0)[:, None]

    def weights(self, filters: Filters) -> np.ndarray:
        return np.ones(filters.places.shape)

    def summary(self, filters: Filters) -> np.ndarray:
        return _summarise(filters.tallies[filters.places[:, 0]].astype(np.float64))

    def filtered(
        self, filters: Filters, seen: Observations, spread: Spread
    ) -> tuple[Filters, dict[str, np.ndarray]]:
        own = filters.rows[filters.places[:, 0]]
        states = own[:, :-TALLIES].astype(np.float64)
        posterior = self.smoothed(seen, spread, states)
        own[:, :-TALLIES] = states
        own[:, -TALLIES:] += self._tallies(seen.user_starts, seen.gaps, posterior)
        return Filters(own, np.arange(len(own))[:, None]), {"jump": _jumps(posterior)}

    def smoothed(self, seen: Observations, spread: Spread, states: np.ndarray) -> np.ndarray:
        """(documents, grid) the posterior of each day's λ, given all its user's days. Moves on the states."""
        posterior = np.empty((len(seen.gaps), len(GRID)))
        ahead = seen.counts[:0]
        for _ in range(LOOKS_AHEAD if len(seen.gaps) > len(states) else 0):
            _filter(seen, ahead, spread, self.cdf, rows(GRID), posterior, states.copy())
            ahead = _look_ahead(seen, *_steps(posterior), spread)
        _filter(seen, ahead, spread, self.cdf, rows(GRID), posterior, states)
        return posterior

    def _unobserved(self, gaps: np.ndarray) -> np.ndarray:
        """(documents, grid) the prior of each day's λ."""
        return np.diff(self.cdf ** np.maximum(gaps, 1)[:, None], prepend=0)

    def _state(self, block: Block, posterior: np.ndarray) -> np.ndarray:
        summary = _summarise(self._tallies(block.user_starts, block.gaps, posterior))
        return day_state(*_steps(posterior), summary[block.document_users], _jumps(posterior))

    def _tallies(self, user_starts: np.ndarray, gaps: np.ndarray, posterior: np.ndarray) -> np.ndarray:
        """(users, 3) the number of calendar days, and the mean and the variance of the sum of their λ.

        The posterior is that of a gap's largest λ. Its other days are draws from the prior, below that one.
        """
        cdf = self.cdf
        others = np.maximum(gaps, 1)[:, None] - 1
        lesser, lesser_square = (np.cumsum(np.diff(cdf, prepend=0) * GRID**power) / cdf for power in (1, 2))
        sums = GRID + others * lesser  # (documents, grid) the expected sum of λ over the gap
        first = (posterior * sums).sum(axis=1)
        second = (posterior * (sums**2 + others * (lesser_square - lesser**2))).sum(axis=1)
        by_day = np.column_stack([others[:, 0] + 1, first, second - first**2])
        return np.add.reduceat(by_day, user_starts[:-1])


def _newcomers(seen: Observations, mean: np.ndarray, spread: Spread) -> np.ndarray:
    return np.tile(grids.newcomer(mean, spread), (len(seen.user_starts) - 1, 1))


@kernel
def _weigh(log_likelihood: np.ndarray, cdf: np.ndarray, gap: int, weights: np.ndarray) -> float:
    """Fills weights with the posterior of the largest of `gap` draws, and returns the log evidence."""
    best = log_likelihood.max()
    below = 0.0
    mass = 0.0
    for g in range(len(cdf)):
        weights[g] = (cdf[g] ** gap - below + 1e-12) * math.exp(log_likelihood[g] - best)
        below = cdf[g] ** gap
        mass += weights[g]
    weights /= mass
    return best + math.log(mass)


@kernel
def _collapse(state: np.ndarray, posterior: np.ndarray, values: np.ndarray) -> None:
    """Fills `values` with the one state that has the mean and the covariance of the mixture of lanes."""
    weights = load(posterior, 0)
    n_topics = grids.topics_in(state)
    for row in range(len(state)):
        values[row] = summed(weights * load(state, row))
    unit = 1e-3  # the trace of the matrix that every covariance is a multiple of
    for k in range(n_topics):
        unit += max(values[k] * (1 - values[k]), 0.0)
    for k in range(n_topics):
        x = load(state, k) - values[k]
        y = load(state, n_topics + k) - values[n_topics + k]
        for place, product in enumerate((x * x, x * y, y * y)):
            values[2 * n_topics + place] += summed(weights * product) / unit


@kernel
def _filter(
    seen: Observations,
    ahead: np.ndarray,
    spread: Spread,
    cdf: np.ndarray,
    grid: np.ndarray,
    posterior: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """(users,) log probability of each user's topic counts. Moves on their (users, rows) states.

    Fills posterior (documents, grid) for each day's λ, given the earlier days and that day's topic counts or,
    if `ahead` has rows, what that day and later ones say of its lasting mix.
    """
    result = np.zeros(len(states))
    state = np.empty(states.shape[1], grid.dtype)
    scores = np.empty(len(cdf))
    weights = np.empty(len(cdf))
    mobility = load(grid, 0)
    for user in range(len(result)):
        for d in range(seen.user_starts[user], seen.user_starts[user + 1]):
            n = seen.counts[d]
            factors = seen.factors[seen.factor_rows[d]]
            gap = max(seen.gaps[d], 1)
            grids.recall(state, states[user])
            if seen.gaps[d]:  # not the user's first day
                grids.advance(state, 1 - mobility, mobility * mobility * spread.direction)
            store(scores.view(grid.dtype), 0, grids.log_predictive(state, n, factors, spread.whim))
            result[user] += _weigh(scores, cdf, gap, weights)
            if len(ahead):
                store(scores.view(grid.dtype), 0, grids.log_predictive(state, ahead[d], factors, 0.0))
            _weigh(scores, cdf, gap, posterior[d])
            grids.observe(state, n, factors, spread.whim)
            _collapse(state, weights.view(grid.dtype), states[user])
    return result


@kernel
def _look_ahead(seen: Observations, keep: np.ndarray, noise: np.ndarray, spread: Spread) -> np.ndarray:
    """Each day's topic counts plus later days', as they would have been under that day's trend.

    Counts are at their worth for the lasting mix, and later ones count for less the more it has moved since.
    """
    ahead = seen.counts.copy()
    for d in range(len(ahead)):
        ahead[d] *= view_worth(ahead[d].sum(), spread.whim)
    for user in range(len(seen.user_starts) - 1):
        for d in range(seen.user_starts[user + 1] - 1, seen.user_starts[user], -1):
            then = seen.factors[seen.factor_rows[d - 1]]
            now = seen.factors[seen.factor_rows[d]]
            views = ahead[d].sum()
            held = 0.0
            moved = 0.0
            for k in range(ahead.shape[1]):
                held = held + abs(ahead[d, k])
                moved = moved + abs(ahead[d, k]) * then[k] / now[k]
            kept = keep[d] ** 2 / (1 + views * noise[d] * spread.direction) * held / max(moved, 1e-30)
            for k in range(ahead.shape[1]):
                ahead[d - 1, k] += kept * ahead[d, k] * then[k] / now[k]
    return ahead


def _summarise(tallies: np.ndarray) -> np.ndarray:
    """(users, 3) the mean and the 80% interval of mobility: a user's λ, averaged over calendar days."""
    n_days, sums, variances = tallies.T
    mobility = sums / n_days
    variance = np.maximum(variances, 0) / n_days**2
    strength = np.maximum(mobility * (1 - mobility) / (variance + 1e-12) - 1, 1e-3)
    return np.column_stack([mobility, *intervals.beta(mobility, strength)])


def _jumps(posterior: np.ndarray) -> np.ndarray:
    return np.minimum(posterior @ JUMPS, 1)


def _steps(posterior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The linear step with the same mean and variance. Doubt about λ adds to the direction's own noise."""
    first = posterior @ GRID
    second = posterior @ GRID**2
    return 1 - first, 2 * second - first**2
