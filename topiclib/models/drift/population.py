"""What the drift model knows of users in general, and how that is learned from a sample of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp

from topiclib.corpus.blocks import Block
from topiclib.models.drift import kernels

GRID = np.geomspace(0.002, 0.95, 18)  # the values of mobility that are weighed
_POSITION = np.linspace(-1, 1, len(GRID))

# Log variances of a first mix and of tastes, the logit of their correlation, the log variance of a day's
# direction, and the centre and log width of mobility's log-normal prior, as positions on the grid.
_GUESS = np.array([0.0, -0.5, 0.0, -0.5, 0.2, -0.7])
_BOUNDS = [(-7.0, 3.0), (-7.0, 3.0), (-5.0, 5.0), (-7.0, 3.0), (-1.5, 1.5), (-2.2, 1.0)]
_GUESS_WEIGHT = np.array([0.25, 0.25, 0.25, 0.25, 1.0, 1.0])  # holds them where the data say nothing
_OPTIMISER_STEPS = 8


class Population(NamedTuple):
    mean: np.ndarray  # (topics,) the mix expected of a newcomer
    coordinates: np.ndarray  # as in _GUESS
    worth: float = 0.7  # of a view, in topic counts: 1 if no two topics share a page

    @classmethod
    def guess(cls, mean: np.ndarray) -> Population:
        return cls(mean, _GUESS)

    @property
    def spread(self) -> np.ndarray:
        """As the kernels take it."""
        first, taste, odds, direction = np.exp(self.coordinates[:4])
        return np.array([first, np.sqrt(first * taste) * odds / (1 + odds), taste, direction])

    @property
    def log_prior(self) -> np.ndarray:
        """(grid,) of mobility."""
        centre, log_width = self.coordinates[4:]
        return log_softmax(-0.5 * ((_POSITION - centre) / np.exp(log_width)) ** 2)

    def evidence(self, block: Block, topic_counts: np.ndarray) -> np.ndarray:
        return kernels.evidence(block.user_starts, block.days, topic_counts, self.mean, self.spread, GRID)


def learn(population: Population, sample: Block, topic_counts: np.ndarray, weights: np.ndarray) -> Population:
    """A few steps towards the coordinates that make the sample likeliest, with mobility summed out."""
    scale = 1 / np.sqrt(len(sample.days))
    tables: dict[bytes, np.ndarray] = {}  # the costly part does not depend on mobility's prior

    def loss(coordinates: np.ndarray) -> float:
        trial, key = population._replace(coordinates=coordinates), coordinates[:4].tobytes()
        if key not in tables:
            tables[key] = trial.evidence(sample, topic_counts)
        fit = weights @ logsumexp(tables[key] + trial.log_prior, axis=1)
        return scale * (0.5 * _GUESS_WEIGHT @ (coordinates - _GUESS) ** 2 - fit)

    options = {"maxiter": _OPTIMISER_STEPS, "eps": 1e-4, "ftol": 0}
    best = minimize(loss, population.coordinates, method="L-BFGS-B", bounds=_BOUNDS, options=options)
    return population._replace(coordinates=best.x)


def summarise(posterior: np.ndarray) -> np.ndarray:
    """(users, 3) the mean and the 80% interval of mobility, from its (users, grid) posterior."""
    edges = np.concatenate([GRID[:1] ** 2 / GRID[1], GRID, [1 / GRID[-1]]])
    edges = np.log(edges[:-1] * edges[1:]) / 2  # each grid value stands for the cell around it
    below = np.cumsum(posterior, axis=1)
    users = np.arange(len(posterior))

    def quantile(level: float) -> np.ndarray:
        cell = (below < level).sum(axis=1)
        within = 1 - (below[users, cell] - level) / posterior[users, cell]
        return np.exp(edges[cell] + within * np.diff(edges)[cell])

    mean = posterior @ GRID
    return np.column_stack([mean, np.minimum(quantile(0.1), mean), np.maximum(quantile(0.9), mean)])
