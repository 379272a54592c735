"""The outcome as a generalised linear model of a user's topics and activity, fitted from sums.

The features are z̄, the share of the user's views in each topic, then the logs of their views, different pages
and active days, and a constant. Without activity, topics would stand in for it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from topiclib.corpus.blocks import Documents
from topiclib.inference import passes

N_COVARIATES = 4  # the features after the topics: three of activity, and the constant
PRIOR_DEVIATION = 4.0  # of a coefficient's Gaussian prior, in log odds or the outcome's own deviations
INTERCEPT_DEVIATION = 100.0  # of the intercept's prior
ROOT_SCALE = 0.25  # scales √z̄ down, which gives its coefficients a narrower prior
MAX_ITERATIONS = 60
MAX_STEP = 3.0  # in a logistic coefficient, as Newton's method can overshoot


class Outcome(NamedTuple):
    """The outcome's family, logistic or Gaussian, and its statistics."""

    is_binary: bool
    users: int  # who have an outcome
    mean: float
    deviation: float

    def standardise(self, values: np.ndarray) -> np.ndarray:
        return values if self.is_binary else (values - self.mean) / self.deviation

    def expected(self, scores: np.ndarray) -> np.ndarray:
        """The inverse link: the expected outcome at these linear scores, standardised."""
        return expit(scores) if self.is_binary else scores

    def losses(self, scores: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Minus each user's log likelihood."""
        return np.logaddexp(0, scores) - values * scores if self.is_binary else (values - scores) ** 2 / 2


class RegressionSums(NamedTuple):
    gradient: np.ndarray
    information: np.ndarray  # Fisher's: minus the Hessian
    scatter: np.ndarray  # Σ g gᵀ over the users' gradients g
    loss: float


def features(
    documents: Documents, days: np.ndarray, phi: np.ndarray, n_topics: int, prior: float
) -> np.ndarray:
    """(users, features), from documents that each have all of a user's views, and their active `days`."""
    counts = passes.topic_counts(documents, phi, n_topics, prior) + 1e-9
    activity = np.log1p([documents.totals, np.diff(documents.starts), days]).T
    return np.column_stack([passes.normalised(counts), activity, np.ones(len(counts))])


def with_roots(x: np.ndarray) -> np.ndarray:
    """The features of a prediction have √z̄ first, since a little of a topic often says as much as a lot."""
    return np.hstack([ROOT_SCALE * np.sqrt(x[:, :-N_COVARIATES]), x])


def sums_at(coefficients: np.ndarray, x: np.ndarray, y: np.ndarray, outcome: Outcome) -> RegressionSums:
    """The sums of the log likelihood. `y` is standardised, and NaN for users who have no outcome."""
    x = x[~np.isnan(y)]
    y = y[~np.isnan(y)]
    scores = x @ coefficients
    expected = outcome.expected(scores)
    variances = expected * (1 - expected) if outcome.is_binary else np.ones(len(y))
    gradients = x * (y - expected)[:, None]
    return RegressionSums(
        gradients.sum(axis=0), (x.T * variances) @ x, gradients.T @ gradients, outcome.losses(scores, y).sum()
    )


def newton_step(coefficients: np.ndarray, sums: RegressionSums, outcome: Outcome) -> np.ndarray:
    """One step of Newton's method."""
    prior = _prior_precision(sums, outcome)
    step = np.linalg.solve(sums.information + np.diag(prior), sums.gradient - prior * coefficients)
    if outcome.is_binary:
        step = step / max(np.abs(step).max() / MAX_STEP, 1)
    return coefficients + step


def solve(
    compute_sums: Callable[[np.ndarray], RegressionSums], coefficients: np.ndarray, outcome: Outcome
) -> tuple[np.ndarray, RegressionSums]:
    """Newton's method from `coefficients`, where `compute_sums` gives the sums at any others."""
    for _ in range(MAX_ITERATIONS):
        sums = compute_sums(coefficients)
        earlier = coefficients
        coefficients = newton_step(coefficients, sums, outcome)
        if np.abs(coefficients - earlier).max() < 1e-5:
            break
    return coefficients, sums


def fit(x: np.ndarray, y: np.ndarray, outcome: Outcome) -> tuple[np.ndarray, RegressionSums]:
    """Fits the regression to features and outcomes that are in memory."""
    return solve(partial(sums_at, x=x, y=y, outcome=outcome), np.zeros(x.shape[1]), outcome)


def covariance(sums: RegressionSums, outcome: Outcome) -> np.ndarray:
    """The coefficients' covariance: for a numeric outcome the sandwich, as noise varies by user."""
    prior = _prior_precision(sums, outcome)
    inverse = np.linalg.inv(sums.information + np.diag(prior))
    if outcome.is_binary:
        return inverse
    users = sums.information[-1, -1]
    scatter = sums.scatter * users / max(users - len(prior), 1)
    return inverse @ (scatter + np.diag(prior) * _residual_variance(sums)) @ inverse


def _residual_variance(sums: RegressionSums) -> float:
    """The residual variance of a numeric outcome."""
    return (2 * sums.loss + 1) / (sums.information[-1, -1] + 1)


def _prior_precision(sums: RegressionSums, outcome: Outcome) -> np.ndarray:
    """The precision of each coefficient's prior, on the scale of `information`."""
    deviations = np.append(np.full(len(sums.gradient) - 1, PRIOR_DEVIATION), INTERCEPT_DEVIATION)
    return (1 if outcome.is_binary else _residual_variance(sums)) / deviations**2
