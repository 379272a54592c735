"""What the drift model remembers of a user, so that one more day needs none of the earlier ones.

A row is a filter's θ, μ and covariance after the user's last day, and then three tallies. With one mobility
for all days, a user has a row for each value on the grid, and its first tally is that value's log evidence;
after a single day they would all be equal, so there is one. In the bursty form there is always one row, with
the tallies of `bursty.tallies`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from topiclib.corpus.blocks import Block
from topiclib.models import lanes
from topiclib.models.drift import bursty, grids, steady
from topiclib.models.drift.filtering import FLOOR
from topiclib.models.drift.population import Population
from topiclib.models.mixer import Outlook

TALLIES = 3
TT, EVIDENCE = -TALLIES - 3, -TALLIES  # places in a row


class Belief(NamedTuple):
    outlook: Outlook
    variance: np.ndarray  # (users,) of θ, as the filter's tt
    mobility: np.ndarray  # (users, 3) its mean and interval


class Memory(NamedTuple):
    population: Population
    rows: np.ndarray  # (any, 2 × topics + 6) float32
    places: np.ndarray  # (users, grid) into the rows; the bursty form's grid has one value

    @classmethod
    def read(cls, population: Population, stored: pa.Array) -> Memory:
        """An empty list stands for a newcomer."""
        newcomer = np.append(grids.newcomer(population.mean, population.spread), np.zeros(TALLIES))
        rows = np.concatenate([stored.flatten(), newcomer], dtype=np.float32).reshape(-1, len(newcomer))
        return cls(population, rows, _places(population, np.array(stored.value_lengths()) // len(newcomer)))

    def stored(self) -> pa.Array:
        ends = np.append(0, self.places[:, -1] + 1)
        return pa.ListArray.from_arrays(ends * self.rows.shape[1], self.rows.ravel())

    def prior(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of θ, so many days after each user's last."""
        if self.population.form == "bursty":
            a, noise = (part[:, None] for part in bursty.moves(bursty.unobserved(gaps, self._cdf)).T)
            a, noise = np.where(gaps[:, None], a, 1), noise * (gaps[:, None] > 0)
        else:
            a = (1 - steady.GRID) ** gaps[:, None]
            noise = steady.GRID * (1 - a * a) / (2 - steady.GRID)
        tt, tm, mm = (self.rows[self.places, TT + offset] for offset in range(3))
        variances = a * a * tt + 2 * a * (1 - a) * tm + (1 - a) ** 2 * mm + noise * self.population.spread[3]
        weights = self._weights
        mean = self._average(weights * a, 0) + self._average(weights * (1 - a), 1)
        return _on_simplex(mean), (weights * variances).sum(axis=1)

    def after(
        self, block: Block, gaps: np.ndarray, topic_counts: np.ndarray
    ) -> tuple[Memory, np.ndarray | None]:
        """Over the block's days. In the bursty form, also the probability of a jump on each."""
        mean, spread = self.population.mean, self.population.spread
        if self.population.form == "bursty":
            rows = self.rows[self.places[:, 0]]
            states = rows[:, :-TALLIES].astype(np.float64)
            posterior = bursty.smoothed(block, topic_counts, mean, spread, self._cdf, gaps, states)
            rows[:, :-TALLIES] = states
            rows[:, -TALLIES:] += bursty.tallies(block, gaps, posterior, self._cdf)
            return Memory(self.population, rows, np.arange(len(rows))[:, None]), bursty.jumps(posterior)
        counts = np.where(gaps[block.user_starts[1:] - 1] > 0, len(steady.GRID), 1)
        rows, places = (
            np.zeros((counts.sum(), self.rows.shape[1]), np.float32),
            _places(self.population, counts),
        )
        steady.filter_each(
            block.user_starts,
            gaps,
            topic_counts,
            spread[3],
            lanes.rows(steady.GRID),
            self.rows,
            self.places,
            rows,
            places,
        )
        return Memory(self.population, rows, places), None

    def belief(self) -> Belief:
        weights = self._weights
        if self.population.form == "bursty":
            mobility = bursty.summarise(self.rows[self.places[:, 0], -TALLIES:].astype(np.float64))
            pace = np.full(len(mobility), bursty.prior_mean(self._cdf))
        else:
            mobility = steady.summarise(weights)
            pace = mobility[:, 0]
        now, taste = (_on_simplex(self._average(weights, part)) for part in range(2))
        return Belief(Outlook(now, taste, pace), (weights * self.rows[self.places, TT]).sum(axis=1), mobility)

    @property
    def _cdf(self) -> np.ndarray:
        return bursty.prior_cdf(*self.population.coordinates[4:])

    @property
    def _weights(self) -> np.ndarray:
        """(users, grid) the posterior of each of a user's filters."""
        if self.population.form == "bursty":
            return np.ones(self.places.shape)
        evidence = self.rows[self.places, EVIDENCE]
        return softmax(evidence + steady.log_prior(*self.population.coordinates[4:]), axis=1)

    def _average(self, weights: np.ndarray, part: int) -> np.ndarray:
        """Of θ (0) or μ (1)."""
        n_topics = len(self.population.mean)
        values = self.rows[:, part * n_topics : (part + 1) * n_topics]
        return sum(
            (w[:, None] * values[at] for w, at in zip(weights.T, self.places.T, strict=True)), np.zeros(1)
        )


def _places(population: Population, counts: np.ndarray) -> np.ndarray:
    """For users with so many rows each. One with none gets the row after all of theirs."""
    grid = np.arange(1 if population.form == "bursty" else len(steady.GRID))
    own = (np.cumsum(counts) - counts)[:, None] + np.minimum(grid, counts[:, None] - 1)
    return np.where(counts[:, None], own, counts.sum()).astype(np.int64)


def _on_simplex(means: np.ndarray) -> np.ndarray:
    means = np.maximum(means, FLOOR)
    return means / means.sum(axis=1, keepdims=True)
