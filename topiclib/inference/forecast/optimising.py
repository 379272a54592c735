"""Finds the weights that would have forecast some trials best, and keeps them current day by day.

The products of users' gradients stand for the curvature. It is kept with the weights and fades, so a day's
Newton step is about what fitting them anew to the last days would do.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.weights import LearnedWeights, Weights, WeightSpace

STEPS = 20
REMEMBERED_DAYS = 14
LONGEST_STEP = 0.5  # of any one number, in a day
FURTHEST = 8.0  # that any number is from its guess when a day's step starts, so that none is stuck at zero


def best(backtests: Sequence[Backtest], space: WeightSpace, centre: Weights) -> LearnedWeights:
    """Few users teach little, so the weights are drawn towards `centre`."""
    start = space.point(centre)
    views = sum(backtest.views for backtest in backtests)
    if not views:
        return LearnedWeights(centre, np.zeros((len(start), len(start))))

    def outcome(point: np.ndarray) -> tuple[float, np.ndarray]:
        found = [backtest.outcome(space.weights(point)) for backtest in backtests]
        return sum(one.total for one in found), np.vstack([one.gradients for one in found])[:, space.free]

    # The search is in coordinates in which the curvature at the start is the same in all directions.
    _, gradients = outcome(start)
    root = np.linalg.cholesky(_curvature(gradients) + np.diag(space.precision + 1)).T

    def loss(moved: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal gradients
        step = solve_triangular(root, moved)
        total, gradients = outcome(start + step)
        slope = space.precision * step - gradients.sum(axis=0)
        return 0.5 * space.precision @ step**2 - total, solve_triangular(root, slope, trans="T")

    options = {"maxiter": STEPS, "maxfun": STEPS + 5, "ftol": 0, "gtol": 0.05}
    found = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    curvature = _curvature(gradients) * REMEMBERED_DAYS / len(backtests)
    return LearnedWeights(space.weights(start + solve_triangular(root, found.x)), curvature)


def stepped(learned: LearnedWeights, space: WeightSpace, backtest: Backtest) -> LearnedWeights:
    if not backtest.views:
        return learned
    guess = space.point(space.guess)
    point = np.clip(space.point(learned.weights), guess - FURTHEST, guess + FURTHEST)
    gradients = backtest.outcome(space.weights(point)).gradients[:, space.free]
    today = gradients.T @ gradients
    if learned.curvature.any():
        curvature = (1 - 1 / REMEMBERED_DAYS) * learned.curvature + today
    else:
        curvature = REMEMBERED_DAYS * today  # as if the days before had been like this one
    slope = gradients.sum(axis=0) - space.precision * (point - guess) / REMEMBERED_DAYS
    step = np.linalg.solve(curvature + np.diag(space.precision + 1), slope)
    return LearnedWeights(space.weights(point + step / max(np.abs(step).max() / LONGEST_STEP, 1)), curvature)


def _curvature(gradients: np.ndarray) -> np.ndarray:
    centred = gradients - gradients.mean(axis=0)
    return centred.T @ centred
