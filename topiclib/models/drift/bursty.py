"""Mobility where λ is drawn anew each day from a Beta: its posterior on a grid, day by day.

The filter tries each λ on each active day, and collapses the mixture to one state by its mean and variance.
A gap of idle days moves the mix as far as its largest λ would.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betainc

from topiclib.corpus.blocks import Block
from topiclib.models import intervals
from topiclib.models.compiled import kernel
from topiclib.models.drift.filtering import (
    advance,
    as_prior,
    log_predictive,
    observe,
    recall,
    remember,
    restart,
)
from topiclib.models.lda.kernels import total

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
def _collapse(
    states: np.ndarray, covs: np.ndarray, weights: np.ndarray, state: np.ndarray
) -> tuple[float, float, float]:
    """Fills state (2, topics) with the mean of states (grid, 2, topics), and returns the covariance."""
    state[:] = 0
    for g in range(len(weights)):
        for k in range(state.shape[1]):
            state[0, k] += weights[g] * states[g, 0, k]
            state[1, k] += weights[g] * states[g, 1, k]
    unit = 1e-3  # the trace of the matrix that every covariance is a multiple of
    for k in range(state.shape[1]):
        unit += max(state[0, k] * (1 - state[0, k]), 0.0)
    tt = tm = mm = 0.0
    for g in range(len(weights)):
        tt, tm, mm = tt + weights[g] * covs[g, 0], tm + weights[g] * covs[g, 1], mm + weights[g] * covs[g, 2]
        for k in range(state.shape[1]):
            x, y, w = states[g, 0, k] - state[0, k], states[g, 1, k] - state[1, k], weights[g] / unit
            tt, tm, mm = tt + w * x * x, tm + w * x * y, mm + w * y * y
    return tt, tm, mm


@kernel
def run_filter(
    user_starts: np.ndarray,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    ahead: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    cdf: np.ndarray,
    posterior: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """(users,) log probability of each user's topic counts.

    Fills posterior (documents, grid) for each day's λ, given the earlier days and that day's topic counts or,
    if `ahead` has rows, what that day and later ones say of its mix. If there are `rows` of `memory`, each
    user starts from theirs, and it is moved on.
    """
    n_topics, size = len(mean), len(GRID)
    result = np.zeros(len(user_starts) - 1)
    state, alpha = np.empty((2, n_topics)), np.empty(n_topics)
    states, covs = np.empty((size, 2, n_topics)), np.empty((size, 3))
    today, onwards, weights = np.empty(size), np.empty(size), np.empty(size)
    for user in range(len(result)):
        cov = (
            recall(rows[user], state[0], state[1]) if len(rows) else restart(state[0], state[1], mean, spread)
        )
        for d in range(user_starts[user], user_starts[user + 1]):
            n, views, gap = topic_counts[d], total(topic_counts[d]), gaps[d]
            if gap == 0:  # the user's first day
                as_prior(mean, 1 / cov[0], alpha)
                result[user] += log_predictive(alpha, 1 / cov[0], n, views)
                cov = observe(state[0], state[1], cov, n, views)
                today[:] = 0
                _weigh(today, cdf, 1, posterior[d])
                continue
            for g in range(size):
                theta, mu = states[g, 0], states[g, 1]
                for k in range(n_topics):
                    theta[k], mu[k] = state[0, k], state[1, k]
                moved = advance(theta, mu, cov, 1 - GRID[g], GRID[g] ** 2 * spread[3])
                as_prior(theta, 1 / moved[0], alpha)
                today[g] = onwards[g] = log_predictive(alpha, 1 / moved[0], n, views)
                if len(ahead):
                    onwards[g] = log_predictive(alpha, 1 / moved[0], ahead[d], total(ahead[d]))
                covs[g, 0], covs[g, 1], covs[g, 2] = observe(theta, mu, moved, n, views)
            result[user] += _weigh(today, cdf, gap, weights)
            _weigh(onwards, cdf, gap, posterior[d])
            cov = _collapse(states, covs, weights, state)
        if len(rows):
            remember(rows[user], state[0], state[1], cov)
    return result


@kernel
def look_ahead(user_starts: np.ndarray, topic_counts: np.ndarray, moves: np.ndarray, q: float) -> np.ndarray:
    """Each day's topic counts plus later days', which count for less the more the mix has moved since."""
    ahead = topic_counts.copy()
    for user in range(len(user_starts) - 1):
        for d in range(user_starts[user + 1] - 1, user_starts[user], -1):
            kept = moves[d, 0] ** 2 / (1 + total(ahead[d]) * moves[d, 1] * q)
            for k in range(ahead.shape[1]):
                ahead[d - 1, k] += kept * ahead[d, k]
    return ahead


def evidence(
    block: Block, topic_counts: np.ndarray, mean: np.ndarray, spread: np.ndarray, cdf: np.ndarray
) -> np.ndarray:
    posterior = np.empty((len(block.days), len(GRID)))
    none = topic_counts[:0]
    return run_filter(block.user_starts, block.gaps, topic_counts, none, mean, spread, cdf, posterior, none)


def smoothed(
    block: Block,
    topic_counts: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    cdf: np.ndarray,
    gaps: np.ndarray | None = None,
    rows: np.ndarray | None = None,
) -> np.ndarray:
    """(documents, grid) the posterior of each day's λ, given all of the user's days in the block.

    For users with earlier days, `gaps` reach back to those, and `rows` are as in `run_filter`.
    """
    posterior, ahead = np.empty((len(block.days), len(GRID))), topic_counts[:0]
    gaps, rows = block.gaps if gaps is None else gaps, ahead if rows is None else rows
    for remaining in range(LOOKS_AHEAD if len(block.days) > len(block.users) else 0, -1, -1):
        moved = rows.copy() if remaining else rows
        run_filter(block.user_starts, gaps, topic_counts, ahead, mean, spread, cdf, posterior, moved)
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
