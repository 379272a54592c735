"""What the drift model knows of users in general, and how that is learned from a sample of them."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.engines.local import LocalEngine
from topiclib.models.drift import bursty, steady

Form = Literal["own-taste", "shared", "bursty"]
Memo = dict[bytes, tuple[np.ndarray, np.ndarray]]

# The coordinates: log variances of a first mix and of tastes, the logit of their correlation, the log
# variance of a day's direction, and two for the prior of λ (see steady.log_prior and bursty.prior_cdf).
# Each has a first guess, the precision with which it is held there where the data say nothing, and bounds.
_VARIANCES = [(0.0, 0.25, -7, 3), (-0.5, 0.25, -7, 3), (0.0, 0.25, -5, 5), (-0.5, 0.25, -7, 3)]
_STEADY = np.array([*_VARIANCES, (0.2, 1, -1.5, 1.5), (-0.7, 1, -2.2, 1)]).T
_BURSTY = np.array([*_VARIANCES, (-2.5, 1, -7, 0), (-0.5, 1, -2.5, 0)]).T  # shapes under 1: always U-shaped

_NUDGE = 1e-4
_STEP_SIZES = (1.0, 0.3, 0.1, 0.03)
_LEAST_GAIN = 0.2  # nats, over the whole sample


class Population(NamedTuple):
    form: Form
    mean: np.ndarray  # (topics,) the mix expected of a newcomer
    coordinates: np.ndarray
    worth: float = 0.7  # of a view, in topic counts: 1 if no two topics share a page

    @classmethod
    def guess(cls, form: Form, mean: np.ndarray) -> Population:
        return cls(form, mean, _ranges(form)[0])

    @classmethod
    def from_json(cls, learned: dict[str, Any]) -> Population:
        return cls(
            learned["form"], np.array(learned["mean"]), np.array(learned["coordinates"]), learned["worth"]
        )

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"mean": self.mean.tolist(), "coordinates": self.coordinates.tolist()}

    @property
    def spread(self) -> np.ndarray:
        """As the filter takes it. With a shared direction, every taste is the population's mean."""
        first, taste, odds, direction = np.exp(self.coordinates[:4])
        taste *= self.form != "shared"
        return np.array([first, np.sqrt(first * taste) * odds / (1 + odds), taste, direction])

    def day_state(self, block: Block, topic_counts: np.ndarray | None) -> np.ndarray:
        """Mobility given the topic counts or, without them, its prior."""
        if self.form == "bursty":
            cdf = bursty.prior_cdf(*self.coordinates[4:])
            if topic_counts is None:
                return bursty.day_state(block, bursty.unobserved(block.gaps, cdf), cdf)
            posterior = bursty.smoothed(block, topic_counts, self.mean, self.spread, cdf)
            return bursty.day_state(block, posterior, cdf)
        # One day knows no mobility, so the last row, the prior, serves for all who have no more.
        returning = np.flatnonzero((block.active_days > 1) & (topic_counts is not None))
        grid, places = np.zeros((len(returning) + 1, len(steady.GRID))), np.full(len(block.users), -1)
        if topic_counts is not None and len(returning):
            grid[:-1] = steady.evidence(block, topic_counts, self.mean, self.spread, returning)
            places[returning] = np.arange(len(returning))
        return steady.day_state(block, grid + steady.log_prior(*self.coordinates[4:]), places)

    def evidence(self, block: Block, topic_counts: np.ndarray, memo: Memo) -> np.ndarray:
        """(users,) log probability of the topic counts, with mobility summed out."""
        if self.form == "bursty":
            return bursty.evidence(
                block, topic_counts, self.mean, self.spread, bursty.prior_cdf(*self.coordinates[4:])
            )
        if (key := self.spread.tobytes()) not in memo:  # the costly part does not depend on the prior of λ
            grid = steady.evidence(block, topic_counts, self.mean, self.spread, np.arange(len(block.users)))
            memo[key] = (best := grid.max(axis=1)), np.exp(grid - best[:, None])
        best, ratios = memo[key]
        return best + np.log(ratios @ np.exp(steady.log_prior(*self.coordinates[4:])))


def learn(
    population: Population, sample: Block, topic_counts: np.ndarray, weights: np.ndarray, steps: int
) -> Population:
    """Newton steps on the sample's evidence. The covariance of users' gradients stands for the curvature."""
    guess, precision, lowest, highest = _ranges(population.form)
    memo: Memo = {}

    def evidence(point: np.ndarray) -> np.ndarray:
        return population._replace(coordinates=point).evidence(sample, topic_counts, memo)

    def objective(point: np.ndarray, by_user: np.ndarray) -> float:
        return weights @ by_user - 0.5 * precision @ (point - guess) ** 2

    point = population.coordinates
    by_user = evidence(point)
    for _ in range(steps):
        nudged = LocalEngine(list(point + _NUDGE * np.eye(len(point)))).gather(evidence, np.column_stack)
        scores = (nudged - by_user[:, None]) / _NUDGE
        gradient = weights @ scores - precision * (point - guess)
        centred = scores - weights @ scores / weights.sum()
        free = ~(((point <= lowest) & (gradient < 0)) | ((point >= highest) & (gradient > 0)))
        curvature = np.einsum("u,ui,uj->ij", weights, centred * free, centred * free) + np.diag(precision + 1)
        step = np.linalg.solve(curvature, gradient * free)
        if step @ gradient < 2 * _LEAST_GAIN:
            break
        for size in _STEP_SIZES:
            trial = np.clip(point + size * step / max(np.abs(step).max(), 1), lowest, highest)
            if objective(trial, found := evidence(trial)) > objective(point, by_user):
                point, by_user = trial, found
                break
        else:
            break
    return population._replace(coordinates=point)


def _ranges(form: Form) -> np.ndarray:
    return _BURSTY if form == "bursty" else _STEADY
