"""One user's filter under every λ of a grid at once: a lane for each value.

A state has a row of lanes for each topic's θ, then for each topic's μ, and then for tt, tm and mm. That is
also the order of a row of `memory`.
"""

from __future__ import annotations

import numpy as np

from topiclib.jit import kernel
from topiclib.models.drift.filtering import FLOOR, Covariance, advanced, observed
from topiclib.models.lanes import Lanes, filled, load, log, store


def newcomer(mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """The state before a user's first day, as one number for each row."""
    return np.concatenate([mean, mean, spread[:3]])


@kernel
def recall(state: np.ndarray, values: np.ndarray) -> None:
    """Gives every lane the same state."""
    for row in range(len(state)):
        store(state, row, values[row])


@kernel
def _covariance(state: np.ndarray) -> Covariance:
    return load(state, len(state) - 3), load(state, len(state) - 2), load(state, len(state) - 1)


@kernel
def _keep(state: np.ndarray, cov: Covariance) -> None:
    for place in range(3):
        store(state, len(state) - 3 + place, cov[place])


@kernel
def advance(state: np.ndarray, a: Lanes, noise: Lanes) -> None:
    n_topics = (len(state) - 3) // 2
    for k in range(n_topics):
        store(state, k, a * load(state, k) + (1 - a) * load(state, n_topics + k))
    _keep(state, advanced(_covariance(state), a, noise))


@kernel
def observe(state: np.ndarray, n: np.ndarray) -> None:
    """Updates the state by a day's topic counts."""
    n_topics, views = (len(state) - 3) // 2, _sums(n)[0]
    cov = observed(_covariance(state), views)
    for k in range(n_topics):
        surprise = n[k] - views * load(state, k)
        store(state, k, load(state, k) + cov[0] * surprise)
        store(state, n_topics + k, load(state, n_topics + k) + cov[1] * surprise)
    _keep(state, cov)


@kernel
def log_predictive(state: np.ndarray, n: np.ndarray) -> Lanes:
    """Dirichlet-multinomial, without its coefficient, for expected counts.

    A count of 2.3 is taken as 3 with probability 0.3, and otherwise 2. The gamma function would instead
    charge a trace of a topic nearly as much as a whole view. Discounted counts can dip below zero: they
    are clipped, keeping their total.
    """
    n_topics, (views, clipped) = (len(state) - 3) // 2, _sums(n)
    strength, mass = 1 / load(state, len(state) - 3), filled(state, 0)
    for k in range(n_topics):
        mass += max(load(state, k), FLOOR)
    scale, score = strength / mass, 0 - log_rising(strength, views)
    for k in range(n_topics):
        if n[k] > 0:
            score += log_rising(max(load(state, k), FLOOR) * scale, n[k] * views / clipped)
    return score


@kernel
def _sums(n: np.ndarray) -> tuple[float, float]:
    """Of all the counts, and of those above zero."""
    views = clipped = 0.0
    for k in range(len(n)):
        views, clipped = views + n[k], clipped + max(n[k], 0.0)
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
