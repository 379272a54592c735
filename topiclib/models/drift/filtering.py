"""The drift model's filter and smoother, step by step.

A user's state is their mix θ and their long-run taste μ. Every covariance is a multiple of one matrix, so
a Kalman filter needs one 2 × 2 covariance (tt, tm, mm) for all topics. A day's expected topic counts n, of
total N, observe θ as n / N with variance 1 / N. A belief of mean m and variance tt then acts on a day as
the prior Dir(m / tt), and the filter's update is that prior's conjugate one.

`spread` is (tt, tm, mm) on a user's first day, followed by q, the variance of a day's direction around μ.
"""

from __future__ import annotations

import math

import numpy as np

from topiclib.models.compiled import kernel

Covariance = tuple[float, float, float]

FLOOR = 1e-4  # the filter is linear, so a mean can dip below zero; no topic's share of a prior is less


@kernel
def restart(theta: np.ndarray, mu: np.ndarray, mean: np.ndarray, spread: np.ndarray) -> Covariance:
    """Sets the state to a newcomer's."""
    for k in range(len(mean)):
        theta[k] = mu[k] = mean[k]
    return spread[0], spread[1], spread[2]


@kernel
def recall(row: np.ndarray, theta: np.ndarray, mu: np.ndarray) -> Covariance:
    """Sets the state to the one at the start of a row of `memory`."""
    end = 2 * len(theta)
    for k in range(len(theta)):
        theta[k], mu[k] = row[k], row[len(theta) + k]
    return np.float64(row[end]), np.float64(row[end + 1]), np.float64(row[end + 2])


@kernel
def remember(row: np.ndarray, theta: np.ndarray, mu: np.ndarray, cov: Covariance) -> None:
    end = 2 * len(theta)
    for k in range(len(theta)):
        row[k], row[len(theta) + k] = theta[k], mu[k]
    row[end], row[end + 1], row[end + 2] = cov


@kernel
def steady_step(mobility: float, gap: int) -> tuple[float, float]:
    """For `gap` days at one mobility: a, the weight left on θ, and the variance added, in units of q."""
    a = (1 - mobility) ** gap
    return a, mobility * (1 - a * a) / (2 - mobility)


@kernel
def advance(theta: np.ndarray, mu: np.ndarray, cov: Covariance, a: float, noise: float) -> Covariance:
    """θ ← a θ + (1 − a) μ, plus noise of that variance."""
    tt, tm, mm = cov
    for k in range(len(theta)):
        theta[k] = a * theta[k] + (1 - a) * mu[k]
    return a * a * tt + 2 * a * (1 - a) * tm + (1 - a) ** 2 * mm + noise, a * tm + (1 - a) * mm, mm


@kernel
def observe(theta: np.ndarray, mu: np.ndarray, cov: Covariance, n: np.ndarray, views: float) -> Covariance:
    """Updates the state by a day's topic counts."""
    tt, tm, mm = cov
    keep = 1 / (1 + views * tt)
    for k in range(len(theta)):
        surprise = (n[k] - views * theta[k]) * keep
        theta[k] += tt * surprise
        mu[k] += tm * surprise
    return tt * keep, tm * keep, mm - views * keep * tm * tm


@kernel
def as_prior(mean: np.ndarray, strength: float, alpha: np.ndarray) -> None:
    """Fills alpha with the Dirichlet prior of that mean and total."""
    mass = 0.0
    for k in range(len(mean)):
        mass += max(mean[k], FLOOR)
    for k in range(len(mean)):
        alpha[k] = max(mean[k], FLOOR) * strength / mass


@kernel
def log_rising(x: float, n: float) -> float:
    """log Γ(x + n) − log Γ(x) to 1e-6 for whole n, and a straight line between whole n. For x > 0."""
    whole = int(n)
    y = x + whole
    log_y = math.log(y)
    if whole < 3:
        return (n - whole) * log_y + (math.log(x * (x + 1) if whole == 2 else x) if whole else 0.0)
    upper = (n - whole) * log_y + _stirling(y, log_y)
    if x >= 3:
        return upper - _stirling(x, math.log(x))
    return upper - _stirling(x + 3, math.log(x + 3)) + math.log(x * (x + 1) * (x + 2))


@kernel
def _stirling(z: float, log_z: float) -> float:
    """log Γ(z), less a constant."""
    r = 1 / z
    return (z - 0.5) * log_z - z + r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))


@kernel
def log_predictive(alpha: np.ndarray, strength: float, n: np.ndarray, views: float) -> float:
    """Dirichlet-multinomial, without its coefficient, for expected counts.

    A count of 2.3 is taken as 3 with probability 0.3, and otherwise 2. The gamma function would instead
    charge a trace of a topic nearly as much as a whole view. Discounted counts can dip below zero: they
    are clipped, keeping their total.
    """
    mass = 1e-30
    for k in range(len(alpha)):
        mass += max(n[k], 0.0)
    score = -log_rising(strength, views)
    for k in range(len(alpha)):
        if n[k] > 0:
            score += log_rising(alpha[k], n[k] * views / mass)
    return score


@kernel
def smooth(predicted: np.ndarray, steps: np.ndarray, n: np.ndarray, priors: np.ndarray, length: int) -> None:
    """Fills priors (days, W) with what all of a user's *other* days say of each day's mix.

    The filter leaves, for each day, its predicted θ, its topic counts n, and `steps`: the predicted tt and
    tm, the day's views, and the a that led to it. This is the backward recursion of de Jong's smoother,
    which inverts no matrix; dividing the day's own counts out of the smoothed belief leaves the prior.
    """
    n_topics = predicted.shape[1]
    r_theta, r_mu, others = np.zeros(n_topics), np.zeros(n_topics), np.empty(n_topics)
    ntt = ntm = nmm = 0.0  # the information that later days hold about the state
    for t in range(length - 1, -1, -1):
        tt, tm, views, a = steps[t, 0], steps[t, 1], steps[t, 2], steps[t, 3]
        keep = 1 / (1 + views * tt)
        gain = views * keep * tm
        ntt, ntm = (
            views * keep + keep**2 * ntt - 2 * keep * gain * ntm + gain**2 * nmm,
            keep * ntm - gain * nmm,
        )
        variance = tt - (tt * tt * ntt + 2 * tt * tm * ntm + tm * tm * nmm)
        strength = max(1 / max(variance, 1e-12) - views, 1 / tt)
        for k in range(n_topics):
            r_theta[k] = keep * (n[t, k] - views * predicted[t, k] + r_theta[k]) - gain * r_mu[k]
            smoothed = predicted[t, k] + tt * r_theta[k] + tm * r_mu[k]
            others[k] = (smoothed * (strength + views) - n[t, k]) / strength
            r_mu[k] += (1 - a) * r_theta[k]
            r_theta[k] *= a
        as_prior(others, strength, priors[t])
        ntt, ntm, nmm = a * a * ntt, a * ((1 - a) * ntt + ntm), (1 - a) ** 2 * ntt + 2 * (1 - a) * ntm + nmm
