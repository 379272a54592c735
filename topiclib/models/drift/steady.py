"""Mobility where each user has one λ for all days: its posterior on a grid."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, ndtri, softmax

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import Lanes, add_to, filled, load, rows, store
from topiclib.corpus.blocks import Block
from topiclib.models.drift import grids
from topiclib.models.drift.filtering import Observations, Spread
from topiclib.models.drift.mobility import TALLIES, Filters, Memo, Range, day_state, places_of

GRID = np.geomspace(0.002, 0.95, 18)
_POSITION = np.linspace(-1, 1, len(GRID))

# The data mostly tell λ × the spread of directions, so all users' log λ share an error that no one user's
# posterior shows. This is its standard deviation in simulations.
SHARED_ERROR = 0.15


class Steady(NamedTuple):
    """λ is log-normal. Its centre and width are positions on the grid, from −1 to 1.

    A user has a stored filter for each λ, whose first tally is its log evidence. After a single day they
    would all be equal, so there is one.
    """

    centre: float = 0.2
    log_width: float = -0.7

    @property
    def ranges(self) -> dict[str, Range]:
        guess = Steady()
        return {
            "centre": Range(guess.centre, 1, -1.5, 1.5),
            "log_width": Range(guess.log_width, 4, -2.2, -0.6),
        }

    @property
    def mix_columns(self) -> tuple[str, ...]:
        return ()

    @property
    def n_filters(self) -> int:
        return len(GRID)

    @property
    def log_prior(self) -> np.ndarray:
        return log_softmax(-0.5 * ((_POSITION - self.centre) / np.exp(self.log_width)) ** 2)

    def still(self) -> Steady:
        return Steady(centre=-1, log_width=-1.5)

    def prior_state(self, block: Block) -> np.ndarray:
        return state_of(block, self.log_prior[None], np.zeros(len(block.users), int))

    def posterior_state(
        self, block: Block, seen: Observations, mean: np.ndarray, spread: Spread
    ) -> np.ndarray:
        # One day knows no mobility, so the last row, the prior, serves for all who have no more.
        returning = np.flatnonzero(block.active_days > 1)
        places = np.full(len(block.users), -1)
        places[returning] = np.arange(len(returning))
        by_value = np.pad(grid_evidence(seen, mean, spread, returning), ((0, 1), (0, 0)))
        return state_of(block, by_value + self.log_prior, places)

    def evidence(self, seen: Observations, mean: np.ndarray, spread: Spread, memo: Memo) -> np.ndarray:
        if spread not in memo:  # the costly part does not depend on the prior of λ
            by_value = grid_evidence(seen, mean, spread, np.arange(len(seen.user_starts) - 1))
            best = by_value.max(axis=1)
            memo[spread] = best, np.exp(by_value - best[:, None])
        best, ratios = memo[spread]
        return best + np.log(ratios @ np.exp(self.log_prior))

    def pace(self, mobility: np.ndarray) -> np.ndarray:
        return mobility

    def steps(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _steps(GRID, gaps[:, None])

    def weights(self, filters: Filters) -> np.ndarray:
        return softmax(filters.tallies[filters.places, 0] + self.log_prior, axis=1)

    def summary(self, filters: Filters) -> np.ndarray:
        return summarise(self.weights(filters))

    def filtered(
        self, filters: Filters, seen: Observations, spread: Spread
    ) -> tuple[Filters, dict[str, np.ndarray]]:
        counts = np.where(seen.gaps[seen.user_starts[1:] - 1] > 0, len(GRID), 1)
        new = Filters(
            np.zeros((counts.sum(), filters.rows.shape[1]), np.float32), places_of(counts, len(GRID))
        )
        _filter_each(seen, spread, rows(GRID), filters, new)
        return new, {}


def grid_evidence(seen: Observations, mean: np.ndarray, spread: Spread, users: np.ndarray) -> np.ndarray:
    """(users, grid) log probability of those users' topic counts: the product of the filter's predictions."""
    result = np.empty((len(users), len(GRID)))
    _evidence(users, seen, grids.newcomer(mean, spread), spread, rows(GRID), rows(result))
    return result


@kernel
def _evidence(
    users: np.ndarray,
    seen: Observations,
    newcomer: np.ndarray,
    spread: Spread,
    grid: np.ndarray,
    result: np.ndarray,
) -> None:
    state = np.empty(len(newcomer), grid.dtype)
    for place, user in enumerate(users):
        grids.recall(state, newcomer)
        store(result, place, _filter(state, user, seen, spread, grid))


@kernel
def _filter_each(seen: Observations, spread: Spread, grid: np.ndarray, old: Filters, new: Filters) -> None:
    """Takes each user's stored filters over their days. The best gets an evidence of 0."""
    values = np.empty((old.rows.shape[1] - TALLIES + 1, len(GRID)))  # the state, and then the evidence
    lanes = values.ravel().view(grid.dtype)
    for user in range(len(seen.user_starts) - 1):
        for g in range(len(GRID)):
            for row in range(len(values)):
                values[row, g] = old.rows[old.places[user, g], row]
        add_to(lanes, len(lanes) - 1, _filter(lanes[:-1], user, seen, spread, grid))
        best = values[-1].max()
        for g in range(new.places[user, -1] - new.places[user, 0] + 1):
            values[-1, g] -= best
            for row in range(len(values)):
                new.rows[new.places[user, g], row] = values[row, g]


@kernel
def _filter(state: np.ndarray, user: int, seen: Observations, spread: Spread, grid: np.ndarray) -> Lanes:
    mobility = load(grid, 0)
    score = filled(grid, 0)
    noise = spread.direction * mobility / (2 - mobility)  # of an endless gap
    for d in range(seen.user_starts[user], seen.user_starts[user + 1]):
        keep = filled(grid, 1)
        factor = 1 - mobility
        gap = seen.gaps[d]
        while gap:  # keep = (1 − λ)^gap, by squaring
            keep = keep * factor if gap & 1 else keep
            factor = max(factor * factor, 1e-30)
            gap = gap >> 1
        grids.advance(state, keep, noise * (1 - keep * keep))
        n = seen.counts[d]
        factors = seen.factors[seen.factor_rows[d]]
        score += grids.log_predictive(state, n, factors, spread.whim)
        grids.observe(state, n, factors, spread.whim)
    return score


def _steps(mobility: np.ndarray, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keep = (1 - mobility) ** gaps
    return keep, mobility * (1 - keep * keep) / (2 - mobility)


def state_of(block: Block, log_weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A user's place is their row of unnormalised log posteriors. Steps take the estimate of λ."""
    summary = summarise(softmax(log_weights, axis=1))[places[block.document_users]]
    return day_state(*_steps(summary[:, 0], block.gaps), summary, jump=0)


def summarise(posterior: np.ndarray) -> np.ndarray:
    """(users, 3) the geometric mean and the 80% interval of mobility, from its (users, grid) posterior."""
    edges = np.concatenate([GRID[:1] ** 2 / GRID[1], GRID, [1 / GRID[-1]]])
    edges = np.log(edges[:-1] * edges[1:]) / 2  # each grid value stands for the cell around it
    below = np.cumsum(posterior, axis=1)
    users = np.arange(len(posterior))

    def quantile(level: float) -> np.ndarray:
        cell = (below < level).sum(axis=1)
        within = 1 - (below[users, cell] - level) / posterior[users, cell]
        return edges[cell] + within * np.diff(edges)[cell]

    mean = np.exp(posterior @ np.log(GRID))
    median = quantile(0.5)
    below_by, above_by = (
        np.hypot(quantile(level) - median, ndtri(0.9) * SHARED_ERROR) for level in (0.1, 0.9)
    )
    return np.column_stack(
        [mean, np.minimum(np.exp(median - below_by), mean), np.clip(np.exp(median + above_by), mean, 1)]
    )
