"""Mobility where each user has one λ for all days: its posterior on a grid."""

from __future__ import annotations

import numpy as np
from scipy.special import log_softmax, ndtri, softmax

from topiclib.corpus.blocks import Block
from topiclib.models.compiled import kernel
from topiclib.models.drift.filtering import (
    advance,
    as_prior,
    log_predictive,
    observe,
    recall,
    remember,
    restart,
    steady_step,
)
from topiclib.models.lda.kernels import total

GRID = np.geomspace(0.002, 0.95, 18)
_POSITION = np.linspace(-1, 1, len(GRID))

# The data mostly tell λ × the spread of directions, so all users' log λ share an error that no one user's
# posterior shows. This is its standard deviation in simulations.
SHARED_ERROR = 0.15


def log_prior(centre: float, log_width: float) -> np.ndarray:
    """(grid,) a log-normal, whose centre and width are positions on the grid, from −1 to 1."""
    return log_softmax(-0.5 * ((_POSITION - centre) / np.exp(log_width)) ** 2)


@kernel
def evidence(
    user_starts: np.ndarray,
    days: np.ndarray,
    topic_counts: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
    grid: np.ndarray,
) -> np.ndarray:
    """(users, grid) log probability of each user's topic counts: the product of the filter's predictions."""
    n_topics = len(mean)
    result = np.empty((len(user_starts) - 1, len(grid)))
    theta, mu, alpha = np.empty(n_topics), np.empty(n_topics), np.empty(n_topics)
    for user in range(len(result)):
        first, end = user_starts[user], user_starts[user + 1]
        first_views = total(topic_counts[first])
        as_prior(mean, 1 / spread[0], alpha)
        result[user] = log_predictive(alpha, 1 / spread[0], topic_counts[first], first_views)
        for g in range(len(grid) if end - first > 1 else 0):  # one day knows no mobility
            cov = observe(theta, mu, restart(theta, mu, mean, spread), topic_counts[first], first_views)
            for d in range(first + 1, end):
                n, views = topic_counts[d], total(topic_counts[d])
                a, noise = steady_step(grid[g], days[d] - days[d - 1])
                cov = advance(theta, mu, cov, a, noise * spread[3])
                as_prior(theta, 1 / cov[0], alpha)
                result[user, g] += log_predictive(alpha, 1 / cov[0], n, views)
                cov = observe(theta, mu, cov, n, views)
    return result


@kernel
def filter_each(
    user_starts: np.ndarray,
    gaps: np.ndarray,
    topic_counts: np.ndarray,
    spread: np.ndarray,
    old: np.ndarray,
    old_places: np.ndarray,
    new: np.ndarray,
    new_places: np.ndarray,
) -> None:
    """Takes each user's filters, the rows of `memory`, over their days. The best gets an evidence of 0."""
    n_topics = (old.shape[1] - 6) // 2
    theta, mu, alpha = np.empty(n_topics), np.empty(n_topics), np.empty(n_topics)
    scores = np.empty(len(GRID))
    for user in range(len(user_starts) - 1):
        size = new_places[user, -1] - new_places[user, 0] + 1
        for g in range(size):
            cov, scores[g] = recall(old[old_places[user, g]], theta, mu), old[old_places[user, g], -3]
            for d in range(user_starts[user], user_starts[user + 1]):
                a, noise = steady_step(GRID[g], gaps[d])
                cov, views = advance(theta, mu, cov, a, noise * spread[3]), total(topic_counts[d])
                as_prior(theta, 1 / cov[0], alpha)
                scores[g] += log_predictive(alpha, 1 / cov[0], topic_counts[d], views)
                cov = observe(theta, mu, cov, topic_counts[d], views)
            remember(new[new_places[user, g]], theta, mu, cov)
        best = scores[:size].max()
        for g in range(size):
            new[new_places[user, g], -3] = scores[g] - best


def day_state(block: Block, log_weights: np.ndarray) -> np.ndarray:
    """(documents, 5) as `passes` describes it, from the (users, grid) unnormalised log posterior."""
    summary = summarise(softmax(log_weights, axis=1))[block.document_users]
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
