"""Keeps the forecast's weights current: a Newton step each day, on how well that day was forecast.

The products of users' gradients stand for the curvature. They are summed over days, and fade, so a step
is about what fitting the weights anew to the last days would do. Stored visits have already faded by one
half-life, so that weight stays.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.models.daily.learner import Today
from topiclib.models.forecast.blend import Weights
from topiclib.models.forecast.serving import Pages
from topiclib.models.forecast.trial import Earlier, Space, Trial

DAYS = 7  # that the curvature remembers
PRIOR = 5  # times a weak one, which steadies the weights where few users return
NUDGE = 1e-5


class Slopes(NamedTuple):
    gradient: np.ndarray
    products: np.ndarray


def slopes(today: Today, pages: Pages) -> Slopes:
    """Of the users who return. The day's pages must be among `pages`."""
    (block, before), space = today, _space(pages.weights)
    visits = before.visits_on(pages.cut - 1, pages.weights.half_life)
    earlier = Earlier(before.last_days, before.outlook, before.views, lambda _: visits)
    trial, point = Trial(earlier, block, pages.topics, pages.popularity), space.point(pages.weights)
    counts = trial.counts * (np.diff(before.views.starts) > 0)[trial.users]
    here, *nudged = (
        np.bincount(
            trial.users, counts * trial.log_probabilities(space.weights(point + nudge)), len(block.users)
        )
        for nudge in NUDGE * np.eye(len(point) + 1, len(point), -1)
    )
    scores = (np.array(nudged) - here) / NUDGE
    return Slopes(scores.sum(axis=1), np.einsum("iu,ju->ij", scores, scores))


def stepped(weights: Weights, curvature: np.ndarray, day: Slopes) -> tuple[Weights, np.ndarray]:
    """The new weights and curvature. An empty curvature stands for days that were like this one."""
    space = _space(weights)
    curvature = (1 - 1 / DAYS) * curvature + day.products if curvature.any() else DAYS * day.products
    point, (lowest, highest) = space.point(weights), space.bounds.T
    free = ~(((point <= lowest) & (day.gradient < 0)) | ((point >= highest) & (day.gradient > 0)))
    step = np.linalg.solve(
        curvature * np.outer(free, free) + np.diag(PRIOR * space.precision), day.gradient * free
    )
    return space.weights(np.clip(point + step, lowest, highest)), curvature


def _space(weights: Weights) -> Space:
    return Space({"half_life": weights.half_life})
