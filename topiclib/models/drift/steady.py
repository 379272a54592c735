"""Mobility where each user has one λ for all days: its posterior on a grid."""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, ndtri, softmax

from topiclib.corpus.blocks import Block
from topiclib.jit import kernel
from topiclib.models.drift import grids
from topiclib.models.lanes import Lanes, add_to, filled, load, rows, store

GRID = np.geomspace(0.002, 0.95, 18)
_POSITION = np.linspace(-1, 1, len(GRID))

# The data mostly tell λ × the spread of directions, so all users' log λ share an error that no one user's
# posterior shows. This is its standard deviation in simulations.
SHARED_ERROR = 0.15


def log_prior(centre: float, log_width: float) -> np.ndarray:
    """(grid,) a log-normal, whose centre and width are positions on the grid, from −1 to 1."""
    return log_softmax(-0.5 * ((_POSITION - centre) / np.exp(log_width)) ** 2)


def evidence(
    block: Block, topic_counts: np.ndarray, mean: np.ndarray, spread: np.ndarray, users: np.ndarray
) -> np.ndarray:
    """(users, grid) log probability of those users' topic counts: the product of the filter's predictions."""
    first, result = grids.newcomer(mean, spread), np.empty((len(users), len(GRID)))
    _evidence(users, block.user_starts, block.gaps, topic_counts, first, spread[3], rows(GRID), rows(result))
    return result


@kernel
def _evidence(
    users: np.ndarray,
    user_starts: np.ndarray,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    newcomer: np.ndarray,
    q: float,
    grid: np.ndarray,
    result: np.ndarray,
) -> None:
    state = np.empty(len(newcomer), grid.dtype)
    for place, user in enumerate(users):
        grids.recall(state, newcomer)
        store(
            result,
            place,
            _filter(state, user_starts[user], user_starts[user + 1], gaps, topic_counts, q, grid),
        )


@kernel
def filter_each(
    user_starts: np.ndarray,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    q: float,
    grid: np.ndarray,
    old: np.ndarray,
    old_places: np.ndarray,
    new: np.ndarray,
    new_places: np.ndarray,
) -> None:
    """Takes each user's filters, the rows of `memory`, over their days. The best gets an evidence of 0."""
    values = np.empty((old.shape[1] - 2, len(GRID)))  # the state, and then the evidence
    lanes = values.ravel().view(grid.dtype)
    for user in range(len(user_starts) - 1):
        for g in range(len(GRID)):
            for row in range(len(values)):
                values[row, g] = old[old_places[user, g], row]
        score = _filter(lanes[:-1], user_starts[user], user_starts[user + 1], gaps, topic_counts, q, grid)
        add_to(lanes, len(lanes) - 1, score)
        best = values[-1].max()
        for g in range(new_places[user, -1] - new_places[user, 0] + 1):
            values[-1, g] -= best
            for row in range(len(values)):
                new[new_places[user, g], row] = values[row, g]


@kernel
def _filter(
    state: np.ndarray,
    first: int,
    end: int,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    q: float,
    grid: np.ndarray,
) -> Lanes:
    mobility, score = load(grid, 0), filled(grid, 0)
    noise = q * mobility / (2 - mobility)  # of an endless gap
    for d in range(first, end):
        a, factor, gap = filled(grid, 1), 1 - mobility, gaps[d]
        while gap:  # a = (1 − λ)^gap, by squaring
            a, factor, gap = a * factor if gap & 1 else a, max(factor * factor, 1e-30), gap >> 1
        grids.advance(state, a, noise * (1 - a * a))
        score += grids.log_predictive(state, topic_counts[d])
        grids.observe(state, topic_counts[d])
    return score


def day_state(block: Block, log_weights: np.ndarray, places: np.ndarray) -> np.ndarray:
    """(documents, 5) as `passes` describes it. A user's place is their row of unnormalised log posteriors."""
    summary = summarise(softmax(log_weights, axis=1))[places[block.document_users]]
    mobility = summary[:, 0]
    a = (1 - mobility) ** block.gaps
    return np.column_stack([a, mobility * (1 - a * a) / (2 - mobility), summary])


def summarise(posterior: np.ndarray) -> np.ndarray:
    """(users, 3) the mean and the 80% interval of mobility, from its (users, grid) posterior."""
    edges = np.concatenate([GRID[:1] ** 2 / GRID[1], GRID, [1 / GRID[-1]]])
    edges = np.log(edges[:-1] * edges[1:]) / 2  # each grid value stands for the cell around it
    below = np.cumsum(posterior, axis=1)
    users = np.arange(len(posterior))

    def quantile(level: float) -> np.ndarray:
        cell = (below < level).sum(axis=1)
        within = 1 - (below[users, cell] - level) / posterior[users, cell]
        return edges[cell] + within * np.diff(edges)[cell]

    mean, median = posterior @ GRID, quantile(0.5)
    below_by, above_by = (
        np.hypot(quantile(level) - median, ndtri(0.9) * SHARED_ERROR) for level in (0.1, 0.9)
    )
    return np.column_stack(
        [mean, np.minimum(np.exp(median - below_by), mean), np.clip(np.exp(median + above_by), mean, 1)]
    )
