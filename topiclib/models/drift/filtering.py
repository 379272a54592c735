"""The drift model's filter and smoother, step by step.

A user's state is their lasting mix θ and their long-run taste μ. Every covariance is a multiple of one
matrix, so a Kalman filter needs one 2 × 2 covariance for all topics. Topic counts n, of total N, observe θ as
n / N with variance 1 / N. A belief of mean m and variance v then acts on a day as the prior Dir(m / v), and
the filter's update is that prior's conjugate one.

A day's views are not drawn from θ itself. The site's trend multiplies it by a factor for each topic, and the
day's whim scatters it. `day_prior` leads from θ to the day's mix, and `lasting_counts` leads back.
"""

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import Lanes, filled, if_less, load, store, summed

FLOOR = 1e-4  # the filter is linear, so a mean can dip below zero; no topic's share of a prior is less


class Covariance(NamedTuple):
    """Numbers where the lanes are topics. Where the lanes are values of λ (see `grids`), lanes."""

    mix: Lanes
    cross: Lanes
    taste: Lanes


class Spread(NamedTuple):
    """The model's variances, each as one over the total of a Dirichlet."""

    first: Covariance  # on a user's first day
    direction: float  # of a day's direction around the taste
    whim: float  # of a day's mix around the lasting one


class Observations(NamedTuple):
    """Some users' days, as the filters of mobility take them."""

    user_starts: np.ndarray  # (users + 1,)
    gaps: np.ndarray  # (documents,) days since the user's day before, and 0 on their first
    counts: np.ndarray  # (documents, padded topics)
    factors: np.ndarray  # (distinct days, padded topics) the site's trend
    factor_rows: np.ndarray  # (documents,)


# What the filter leaves of each day for the smoother.
FILTERED = np.dtype([(name, np.float64) for name in ("variance", "cross", "views", "keep")])


@kernel
def advanced(cov: Covariance, keep: Lanes, noise: Lanes) -> Covariance:
    """The covariance after θ ← keep θ + (1 − keep) μ, plus noise of that variance."""
    pull = 1 - keep
    mix = keep * keep * cov.mix + 2 * keep * pull * cov.cross + pull * pull * cov.taste + noise
    return Covariance(mix, keep * cov.cross + pull * cov.taste, cov.taste)


@kernel
def observed(cov: Covariance, views: float) -> Covariance:
    """The covariance after a day's topic counts. `mix` and `cross` are also the gains on n − N θ."""
    left = 1 / (1 + views * cov.mix)
    return Covariance(cov.mix * left, cov.cross * left, cov.taste - views * left * cov.cross * cov.cross)


@kernel
def as_prior(mean: Lanes, floor: Lanes, strength: float) -> Lanes:
    """The Dirichlet prior of that mean and total."""
    mean = max(mean, floor)
    return mean * (strength / summed(mean))


@kernel
def floor_for(mean: Lanes) -> Lanes:
    """The least weight of each topic. It is zero in the padding, as the population's mean is."""
    return if_less(0, mean, FLOOR, 0)


@kernel
def day_strength(variance: Lanes, whim: float) -> Lanes:
    """The total of the Dirichlet on a day's mix, given the variance of the lasting one."""
    return 1 / (variance + whim + variance * whim)


@kernel
def view_worth(views: float, whim: float) -> float:
    """What each of a day's views is worth for the lasting mix, since they all share one whim."""
    return (1 + whim) / (1 + max(views, 1.0) * whim)


@kernel
def day_prior(mean: Lanes, variance: float, factors: Lanes, whim: float) -> Lanes:
    """The Dirichlet on a day's mix, from the belief about the lasting one."""
    tilted = mean * factors
    return tilted * (day_strength(variance, whim) / summed(tilted))


@kernel
def untilted(count: Lanes, views: float, mean: Lanes, variance: Lanes, lift: Lanes) -> Lanes:
    """The count that would move the belief as far, had the trend not lifted its topic by that factor.

    A topic that the trend holds down has few views, and so the day tells little about it.
    """
    doubt = variance * views
    return views * mean + (count - views * mean * lift) * ((1 + doubt) / (1 + doubt * lift))


@kernel
def lasting_counts(
    n: Lanes, mean: Lanes, variance: float, factors: Lanes, whim: float
) -> tuple[Lanes, float]:
    """A day's topic counts as evidence of the lasting mix, and the number of views that they are worth."""
    views = np.float64(summed(n))
    worth = view_worth(views, whim)
    lift = factors * (1 / summed(mean * factors))
    return untilted(n * worth, views * worth, mean, variance, lift), views * worth


@kernel
def smooth(
    predicted: np.ndarray, days: np.ndarray, n: np.ndarray, floor: Lanes, priors: np.ndarray, length: int
) -> None:
    """Fills priors, a row for each day, with what all of a user's *other* days say of the lasting mix then.

    It takes each day's predicted θ, its `FILTERED` numbers and its lasting counts n. This is the backward
    recursion of de Jong's smoother, which inverts no matrix; dividing the day's own counts out of the
    smoothed belief leaves the prior.
    """
    pull_mix = pull_taste = filled(floor, 0)
    later = Covariance(0.0, 0.0, 0.0)  # the information that later days hold about the state
    for t in range(length - 1, -1, -1):
        variance = days[t].variance
        cross = days[t].cross
        views = days[t].views
        keep = days[t].keep
        left = 1 / (1 + views * variance)
        gain = views * left * cross
        later = Covariance(
            views * left + left**2 * later.mix - 2 * left * gain * later.cross + gain**2 * later.taste,
            left * later.cross - gain * later.taste,
            later.taste,
        )
        explained = variance**2 * later.mix + 2 * variance * cross * later.cross + cross**2 * later.taste
        strength = max(1 / max(variance - explained, 1e-12) - views, 1 / variance)
        pull_mix = left * (load(n, t) - views * load(predicted, t) + pull_mix) - gain * pull_taste
        smoothed = load(predicted, t) + variance * pull_mix + cross * pull_taste
        others = (smoothed * (strength + views) - load(n, t)) * (1 / strength)
        store(priors, t, as_prior(others, floor, strength))

        pull_taste = pull_taste + (1 - keep) * pull_mix
        pull_mix = keep * pull_mix
        later = Covariance(
            keep * keep * later.mix,
            keep * ((1 - keep) * later.mix + later.cross),
            (1 - keep) ** 2 * later.mix + 2 * (1 - keep) * later.cross + later.taste,
        )
