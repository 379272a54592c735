"""The drift model's filter and smoother, step by step.

A user's state is their mix θ and their long-run taste μ. Every covariance is a multiple of one matrix, so
a Kalman filter needs one 2 × 2 covariance (tt, tm, mm) for all topics. A day's expected topic counts n, of
total N, observe θ as n / N with variance 1 / N. A belief of mean m and variance tt then acts on a day as
the prior Dir(m / tt), and the filter's update is that prior's conjugate one.

`spread` is (tt, tm, mm) on a user's first day, followed by q, the variance of a day's direction around μ.
"""

from __future__ import annotations

import numpy as np

from topiclib.jit import kernel
from topiclib.models.lanes import Lanes, filled, if_less, load, store, summed

# The lanes are topics, with numbers for the covariance; or they are values of λ, for one topic (see `grids`).
Covariance = tuple[Lanes, Lanes, Lanes]

FLOOR = 1e-4  # the filter is linear, so a mean can dip below zero; no topic's share of a prior is less


@kernel
def advanced(cov: Covariance, a: Lanes, noise: Lanes) -> Covariance:
    """After θ ← a θ + (1 − a) μ, plus noise of that variance."""
    tt, tm, mm = cov
    b = 1 - a
    return a * a * tt + 2 * a * b * tm + b * b * mm + noise, a * tm + b * mm, mm


@kernel
def observed(cov: Covariance, views: float) -> Covariance:
    """After a day's topic counts. Its tt and tm are also the gains of θ and μ on n − N θ."""
    tt, tm, mm = cov
    keep = 1 / (1 + views * tt)
    return tt * keep, tm * keep, mm - views * keep * tm * tm


@kernel
def as_prior(mean: Lanes, floor: Lanes, strength: float) -> Lanes:
    """The Dirichlet prior of that mean and total."""
    mean = max(mean, floor)
    return mean * (strength / summed(mean))


@kernel
def floor_for(mean: Lanes) -> Lanes:
    """From the population's mean, which is zero only in the padding."""
    return if_less(0, mean, FLOOR, 0)


@kernel
def smooth(
    predicted: np.ndarray, steps: np.ndarray, n: np.ndarray, floor: Lanes, priors: np.ndarray, length: int
) -> None:
    """Fills priors, a row for each day, with what all of a user's *other* days say of that day's mix.

    The filter leaves, for each day, its predicted θ, its topic counts n, and `steps`: the predicted tt and
    tm, the day's views, and the a that led to it. This is the backward recursion of de Jong's smoother,
    which inverts no matrix; dividing the day's own counts out of the smoothed belief leaves the prior.
    """
    r_theta = r_mu = filled(floor, 0)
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
        r_theta = keep * (load(n, t) - views * load(predicted, t) + r_theta) - gain * r_mu
        smoothed = load(predicted, t) + tt * r_theta + tm * r_mu
        store(
            priors,
            t,
            as_prior((smoothed * (strength + views) - load(n, t)) * (1 / strength), floor, strength),
        )
        r_theta, r_mu = a * r_theta, r_mu + (1 - a) * r_theta
        ntt, ntm, nmm = a * a * ntt, a * ((1 - a) * ntt + ntm), (1 - a) ** 2 * ntt + 2 * (1 - a) * ntm + nmm
