"""One user's filter under every λ of a grid at once: a lane for each value.

A state has a row of lanes for each topic's θ, then for each topic's μ, and then for each field of
`Covariance`. A stored filter (see `memory`) starts with the same numbers in the same order.
"""

import numpy as np

from topiclib.core.numerics.jit import kernel
from topiclib.core.numerics.simd import Lanes, filled, load, log, store
from topiclib.models.drift.filtering import (
    FLOOR,
    Covariance,
    Spread,
    advanced,
    day_strength,
    observed,
    untilted,
    view_worth,
)

COVARIANCE_ROWS = len(Covariance._fields)
TRACE = 0.005  # of a view


def newcomer(mean: np.ndarray, spread: Spread) -> np.ndarray:
    """The state before a user's first day, as one number for each row."""
    return np.concatenate([mean, mean, spread.first])


@kernel
def topics_in(state: np.ndarray) -> int:
    return (len(state) - COVARIANCE_ROWS) // 2


@kernel
def recall(state: np.ndarray, values: np.ndarray) -> None:
    """Gives every lane the same state."""
    for row in range(len(state)):
        store(state, row, values[row])


@kernel
def _covariance(state: np.ndarray) -> Covariance:
    first = len(state) - COVARIANCE_ROWS
    return Covariance(load(state, first), load(state, first + 1), load(state, first + 2))


@kernel
def _set_covariance(state: np.ndarray, cov: Covariance) -> None:
    first = len(state) - COVARIANCE_ROWS
    store(state, first, cov.mix)
    store(state, first + 1, cov.cross)
    store(state, first + 2, cov.taste)


@kernel
def advance(state: np.ndarray, keep: Lanes, noise: Lanes) -> None:
    n_topics = topics_in(state)
    for k in range(n_topics):
        store(state, k, keep * load(state, k) + (1 - keep) * load(state, n_topics + k))
    _set_covariance(state, advanced(_covariance(state), keep, noise))


@kernel
def _masses(state: np.ndarray, factors: np.ndarray) -> tuple[Lanes, Lanes]:
    """The sum of θ, floored, without the trend's factors and with them."""
    plain = tilted = filled(state, 0)
    for k in range(topics_in(state)):
        share = max(load(state, k), FLOOR)
        plain = plain + share
        tilted = tilted + share * factors[k]
    return plain, tilted


@kernel
def observe(state: np.ndarray, n: np.ndarray, factors: np.ndarray, whim: float) -> None:
    """Updates the state by a day's topic counts."""
    n_topics = topics_in(state)
    before = _covariance(state)
    (plain, tilted) = _masses(state, factors)
    total, _ = _sums(n)
    worth = view_worth(total, whim)
    views = total * worth
    scale = 1 / plain
    lift = plain / tilted
    cov = observed(before, views)
    for k in range(n_topics):
        mix = load(state, k)
        count = untilted(n[k] * worth, views, max(mix, FLOOR) * scale, before.mix, lift * factors[k])
        surprise = count - views * mix
        store(state, k, mix + cov.mix * surprise)
        store(state, n_topics + k, load(state, n_topics + k) + cov.cross * surprise)
    _set_covariance(state, cov)


@kernel
def log_predictive(state: np.ndarray, n: np.ndarray, factors: np.ndarray, whim: float) -> Lanes:
    """Dirichlet-multinomial, without its coefficient, for expected counts.

    A count of 2.3 is taken as 3 with probability 0.3, and otherwise 2. The gamma function would instead
    charge a trace of a topic nearly as much as a whole view. Discounted counts can dip below zero, and
    most topics have only a trace: those are left out, and the others keep the total.
    """
    (views, clipped) = _sums(n)
    (_, tilted) = _masses(state, factors)
    strength = day_strength(_covariance(state).mix, whim)
    scale = strength / tilted
    score = 0 - log_rising(strength, views)
    for k in range(topics_in(state)):
        if n[k] > TRACE:
            count = (n[k] - TRACE) * views / clipped
            score += log_rising(max(load(state, k), FLOOR) * scale * factors[k], count)
    return score


@kernel
def _sums(n: np.ndarray) -> tuple[float, float]:
    """The sum of all the counts, and the sum of what they have above a trace."""
    views = clipped = 0.0
    for k in range(len(n)):
        views = views + n[k]
        clipped = clipped + max(n[k] - TRACE, 0.0)
    return views, clipped


@kernel
def log_rising(x: Lanes, n: float) -> Lanes:
    """log Γ(x + n) − log Γ(x) to 1e-6 for whole n, and a straight line between whole n. For x > 0."""
    whole = int(n)
    y = x + whole
    log_y = log(y)
    if whole == 0:
        return n * log_y
    first = x if whole == 1 else x * (x + 1) if whole == 2 else x * (x + 1) * (x + 2)
    result = (n - whole) * log_y + log(first)
    return result if whole <= 3 else result + _stirling(y, log_y) - _stirling(x + 3, log(x + 3))


@kernel
def _stirling(z: Lanes, log_z: Lanes) -> Lanes:
    """log Γ(z), less a constant."""
    r = 1 / z
    return (z - 0.5) * log_z - z + r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))
