"""Mobility where λ is drawn anew each day from a Beta: its posterior on a grid, day by day.

The filter tries each λ on each active day, and collapses the mixture to one state by its mean and variance.
A gap of idle days moves the mix as far as its largest λ would.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betainc

from topiclib.corpus.blocks import Block
from topiclib.jit import kernel
from topiclib.models import intervals
from topiclib.models.drift import grids
from topiclib.models.lanes import load, rows, store, summed

EDGES = np.array([0.01, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.8, 0.92, 1.0])  # upper ends of the cells
GRID = np.concatenate([[0.001], (EDGES[:-1] + EDGES[1:]) / 2])
JUMPS = GRID > 0.5
LOOKS_AHEAD = 2


def prior_cdf(log_a: float, log_b: float) -> np.ndarray:
    return betainc(np.exp(log_a), np.exp(log_b), EDGES)


def prior_mean(cdf: np.ndarray) -> float:
    return float(np.diff(cdf, prepend=0) @ GRID)


@kernel
def _weigh(log_likelihood: np.ndarray, cdf: np.ndarray, gap: int, weights: np.ndarray) -> float:
    """Fills weights with the posterior of the largest of `gap` draws, and returns the log evidence."""
    best, below, mass = log_likelihood.max(), 0.0, 0.0
    for g in range(len(cdf)):
        weights[g] = (cdf[g] ** gap - below + 1e-12) * math.exp(log_likelihood[g] - best)
        below = cdf[g] ** gap
        mass += weights[g]
    weights /= mass
    return best + math.log(mass)


@kernel
def _collapse(state: np.ndarray, posterior: np.ndarray, values: np.ndarray) -> None:
    """Fills `values` with the one state that has the mean and the covariance of the mixture of lanes."""
    weights, n_topics = load(posterior, 0), (len(state) - 3) // 2
    for row in range(len(state)):
        values[row] = summed(weights * load(state, row))
    unit = 1e-3  # the trace of the matrix that every covariance is a multiple of
    for k in range(n_topics):
        unit += max(values[k] * (1 - values[k]), 0.0)
    for k in range(n_topics):
        x, y = load(state, k) - values[k], load(state, n_topics + k) - values[n_topics + k]
        for place, product in enumerate((x * x, x * y, y * y)):
            values[2 * n_topics + place] += summed(weights * product) / unit


@kernel
def _filter(
    user_starts: np.ndarray,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    ahead: np.ndarray,
    q: float,
    cdf: np.ndarray,
    grid: np.ndarray,
    posterior: np.ndarray,
    states: np.ndarray,
) -> np.ndarray:
    """(users,) log probability of each user's topic counts. Moves on their (users, rows) states.

    Fills posterior (documents, grid) for each day's λ, given the earlier days and that day's topic counts or,
    if `ahead` has rows, what that day and later ones say of its mix.
    """
    result, state = np.zeros(len(states)), np.empty(states.shape[1], grid.dtype)
    scores, weights, mobility = np.empty(len(cdf)), np.empty(len(cdf)), load(grid, 0)
    for user in range(len(result)):
        for d in range(user_starts[user], user_starts[user + 1]):
            n, gap = topic_counts[d], max(gaps[d], 1)
            grids.recall(state, states[user])
            if gaps[d]:  # not the user's first day
                grids.advance(state, 1 - mobility, mobility * mobility * q)
            store(scores.view(grid.dtype), 0, grids.log_predictive(state, n))
            result[user] += _weigh(scores, cdf, gap, weights)
            if len(ahead):
                store(scores.view(grid.dtype), 0, grids.log_predictive(state, ahead[d]))
            _weigh(scores, cdf, gap, posterior[d])
            grids.observe(state, n)
            _collapse(state, weights.view(grid.dtype), states[user])
    return result


@kernel
def look_ahead(user_starts: np.ndarray, topic_counts: np.ndarray, moves: np.ndarray, q: float) -> np.ndarray:
    """Each day's topic counts plus later days', which count for less the more the mix has moved since."""
    ahead = topic_counts.copy()
    for user in range(len(user_starts) - 1):
        for d in range(user_starts[user + 1] - 1, user_starts[user], -1):
            kept = moves[d, 0] ** 2 / (1 + ahead[d].sum() * moves[d, 1] * q)
            for k in range(ahead.shape[1]):
                ahead[d - 1, k] += kept * ahead[d, k]
    return ahead


def evidence(
    block: Block, topic_counts: np.ndarray, mean: np.ndarray, spread: np.ndarray, cdf: np.ndarray
) -> np.ndarray:
    posterior = np.empty((len(block.days), len(GRID)))
    states, ahead = np.tile(grids.newcomer(mean, spread), (len(block.users), 1)), topic_counts[:0]
    return _filter(
        block.user_starts, block.gaps, topic_counts, ahead, spread[3], cdf, rows(GRID), posterior, states
    )


def smoothed(
    block: Block,
    topic_counts: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    cdf: np.ndarray,
    gaps: np.ndarray | None = None,
    states: np.ndarray | None = None,
) -> np.ndarray:
    """(documents, grid) the posterior of each day's λ, given all of the user's days in the block.

    For users with earlier days, `gaps` reach back to those, and their (users, rows) `states` are moved on.
    """
    posterior, ahead = np.empty((len(block.days), len(GRID))), topic_counts[:0]
    gaps = block.gaps if gaps is None else gaps
    states = np.tile(grids.newcomer(mean, spread), (len(block.users), 1)) if states is None else states
    for remaining in range(LOOKS_AHEAD if len(block.days) > len(block.users) else 0, -1, -1):
        moved = states.copy() if remaining else states
        _filter(block.user_starts, gaps, topic_counts, ahead, spread[3], cdf, rows(GRID), posterior, moved)
        if remaining:
            ahead = look_ahead(block.user_starts, topic_counts, moves(posterior), spread[3])
    return posterior


def unobserved(gaps: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """(documents, grid) the prior of each day's λ."""
    return np.diff(cdf ** np.maximum(gaps, 1)[:, None], prepend=0)


def day_state(block: Block, posterior: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """(documents, 6) as `passes` describes it."""
    summary = summarise(tallies(block, block.gaps, posterior, cdf))
    return np.column_stack([moves(posterior), summary[block.document_users], jumps(posterior)])


def tallies(block: Block, gaps: np.ndarray, posterior: np.ndarray, cdf: np.ndarray) -> np.ndarray:
    """(users, 3) the number of calendar days, and the mean and the variance of the sum of their λ.

    The posterior is that of a gap's largest λ. Its other days are draws from the prior, below that one.
    """
    others = np.maximum(gaps, 1)[:, None] - 1
    lesser, lesser_square = (np.cumsum(np.diff(cdf, prepend=0) * GRID**power) / cdf for power in (1, 2))
    sums = GRID + others * lesser  # (documents, grid) the expected sum of λ over the gap
    first = (posterior * sums).sum(axis=1)
    second = (posterior * (sums**2 + others * (lesser_square - lesser**2))).sum(axis=1)
    parts = others[:, 0] + 1, first, second - first**2
    return np.column_stack([np.bincount(block.document_users, part, len(block.users)) for part in parts])


def summarise(tallies: np.ndarray) -> np.ndarray:
    """(users, 3) the mean and the 80% interval of mobility: a user's λ, averaged over calendar days."""
    n_days, sums, variances = tallies.T
    mobility, variance = sums / n_days, np.maximum(variances, 0) / n_days**2
    strength = np.maximum(mobility * (1 - mobility) / (variance + 1e-12) - 1, 1e-3)
    return np.column_stack([mobility, *intervals.beta(mobility, strength)])


def jumps(posterior: np.ndarray) -> np.ndarray:
    return np.minimum(posterior @ JUMPS, 1)


def moves(posterior: np.ndarray) -> np.ndarray:
    """The linear step with the same mean and variance. Doubt about λ adds to the direction's own noise."""
    first, second = posterior @ GRID, posterior @ GRID**2
    return np.column_stack([1 - first, 2 * second - first**2])
