"""Finds the weights that maximise the backtests' log probability, and updates them day by day.

The Hessian is approximated by the outer products of users' gradients. It is stored with the weights as their
`curvature`, and decays, so that one Newton step a day does about what a refit to the recent days would.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.weights import LearnedWeights, Weights, WeightSpace

MAX_ITERATIONS = 20
REMEMBERED_DAYS = 14
MAX_STEP = 0.5  # the largest change of any one parameter in a day
MAX_DISTANCE = (
    8.0  # before a day's step, parameters are clipped to this far from the guess, so none sticks at zero
)


def fit_weights(backtests: Sequence[Backtest], space: WeightSpace, centre: Weights) -> LearnedWeights:
    """The maximum a posteriori weights, by L-BFGS, under a Gaussian prior around `centre`."""
    start = space.point(centre)
    views = sum(backtest.views for backtest in backtests)
    if not views:
        return LearnedWeights(centre, np.zeros((len(start), len(start))))

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = [backtest.score(space.weights(point)) for backtest in backtests]
        all_gradients = np.vstack([score.gradients for score in scores])
        return sum(score.total for score in scores), all_gradients[:, space.free]

    # Precondition by the Cholesky factor of the Hessian at the start.
    _, gradients = evaluate(start)
    root = np.linalg.cholesky(_curvature(gradients) + np.diag(space.precision + 1)).T

    def loss(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal gradients
        step = solve_triangular(root, whitened)
        total, gradients = evaluate(start + step)
        gradient = space.precision * step - gradients.sum(axis=0)
        return 0.5 * space.precision @ step**2 - total, solve_triangular(root, gradient, trans="T")

    options = {"maxiter": MAX_ITERATIONS, "maxfun": MAX_ITERATIONS + 5, "ftol": 0, "gtol": 0.05}
    optimum = minimize(loss, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    curvature = _curvature(gradients) * REMEMBERED_DAYS / len(backtests)
    return LearnedWeights(space.weights(start + solve_triangular(root, optimum.x)), curvature)


def newton_step(learned: LearnedWeights, space: WeightSpace, backtest: Backtest) -> LearnedWeights:
    """The weights after one online Newton step on a day's backtest."""
    if not backtest.views:
        return learned
    guess = space.point(space.guess)
    point = np.clip(space.point(learned.weights), guess - MAX_DISTANCE, guess + MAX_DISTANCE)
    gradients = backtest.score(space.weights(point)).gradients[:, space.free]
    day_curvature = gradients.T @ gradients
    if learned.curvature.any():
        curvature = (1 - 1 / REMEMBERED_DAYS) * learned.curvature + day_curvature
    else:
        curvature = REMEMBERED_DAYS * day_curvature  # as if the days before had been like this one
    gradient = gradients.sum(axis=0) - space.precision * (point - guess) / REMEMBERED_DAYS
    step = np.linalg.solve(curvature + np.diag(space.precision + 1), gradient)
    weights = space.weights(point + step / max(np.abs(step).max() / MAX_STEP, 1))
    return LearnedWeights(weights, curvature, learned.fitted or learned.weights)


def _curvature(gradients: np.ndarray) -> np.ndarray:
    centred = gradients - gradients.mean(axis=0)
    return centred.T @ centred
