"""What the drift model knows of users in general, and how that is learned from a sample of them."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from topiclib.engines import Blocks
from topiclib.models.drift.bursty import Bursty
from topiclib.models.drift.filtering import Covariance, Observations, Spread
from topiclib.models.drift.mobility import Memo, Mobility, Range
from topiclib.models.drift.steady import Steady

Form = Literal["own-taste", "shared", "bursty"]
MOBILITY: dict[Form, type[Mobility]] = {"own-taste": Steady, "shared": Steady, "bursty": Bursty}

NO_WHIM = -9.0  # the log variance that stands for none at all

_NUDGE = 1e-4
_STEP_SIZES = (1.0, 0.3, 0.1, 0.03)
_LEAST_GAIN = 0.2  # nats, over the whole sample
_FIRST_WHIMS = (-7.0, -5.0, -3.0, -1.5, 0.0)


class LogVariances(NamedTuple):
    """The form in which `Spread` is learned."""

    first: float = 0.0
    taste: float = -0.5
    correlation: float = 0.0  # the logit of that between a first mix and the taste
    direction: float = -0.5
    whim: float = -7.0


_GUESS = LogVariances()
_RANGES = {
    "first": Range(_GUESS.first, 0.25, -7, 3),
    "taste": Range(_GUESS.taste, 0.25, -7, 3),
    "correlation": Range(_GUESS.correlation, 0.25, -5, 5),
    # The data mostly tell λ times this, so it is held more firmly. If all directions lay together, any λ
    # would leave a user where they are.
    "direction": Range(_GUESS.direction, 4, -2, 3),
    "whim": Range(_GUESS.whim, 0.02, NO_WHIM, 3),
}


class Population(NamedTuple):
    form: Form
    mean: np.ndarray  # (topics,) the lasting mix expected of a newcomer
    variances: LogVariances
    mobility: Mobility
    worth: float = 0.7  # of a view, in topic counts: 1 if no two topics share a page
    repeat_worth: float = 1.0  # of a page's further views on one day, beside its first

    @classmethod
    def guess(cls, form: Form, mean: np.ndarray) -> Population:
        return cls(form, mean, LogVariances(), MOBILITY[form]())

    @classmethod
    def from_json(cls, learned: dict[str, Any]) -> Population:
        return cls(
            form=learned["form"],
            mean=np.array(learned["mean"]),
            variances=LogVariances(**learned["log_variances"]),
            mobility=MOBILITY[learned["form"]](**learned["mobility_prior"]),
            worth=learned["worth"],
            repeat_worth=learned["repeat_worth"],
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "mean": self.mean.tolist(),
            "log_variances": self.variances._asdict(),
            "mobility_prior": self.mobility._asdict(),
            "worth": self.worth,
            "repeat_worth": self.repeat_worth,
            "whim": self.spread.whim,  # for people to read
        }

    @property
    def spread(self) -> Spread:
        """The variances themselves. With a shared direction, every taste is the population's mean."""
        first, taste, odds, direction, whim = np.exp(self.variances).tolist()
        if self.form == "shared":
            taste = 0.0
        cross = (first * taste) ** 0.5 * odds / (1 + odds)
        return Spread(Covariance(first, cross, taste), direction, max(whim - float(np.exp(NO_WHIM)), 0.0))

    @property
    def point(self) -> np.ndarray:
        """The numbers that `learn` moves."""
        return np.array([*self.variances, *self.mobility._asdict().values()])

    def at(self, point: np.ndarray) -> Population:
        variances, prior = np.split(point, [len(self.variances)])
        return self._replace(
            variances=LogVariances(*variances.tolist()), mobility=MOBILITY[self.form](*prior.tolist())
        )

    def still(self) -> Population:
        """The population with users who hardly move, as a start for learning."""
        variances = self.variances._replace(direction=_GUESS.direction, first=_GUESS.first)
        return self._replace(variances=variances, mobility=self.mobility.still())

    def evidence(self, seen: Observations, memo: Memo) -> np.ndarray:
        """(users,) log probability of the topic counts, with mobility summed out."""
        return self.mobility.evidence(seen, self.mean, self.spread, memo)


def with_rough_whim(population: Population, seen: Observations, weights: np.ndarray) -> Population:
    """The evidence is flat where the whim is far too small, so Newton steps need to start near it."""
    guess, precision, _, _ = _RANGES["whim"]
    trials = [population._replace(variances=population.variances._replace(whim=one)) for one in _FIRST_WHIMS]

    def objective(trial: Population) -> float:
        return weights @ trial.evidence(seen, {}) - 0.5 * precision * (trial.variances.whim - guess) ** 2

    return trials[int(Blocks.of(trials).gather(objective, np.argmax))]


def learn(population: Population, seen: Observations, weights: np.ndarray, steps: int) -> Population:
    """Newton steps on the sample's evidence. The covariance of users' gradients stands for the curvature."""
    guess, precision, lowest, highest = np.array(list((_RANGES | population.mobility.ranges).values())).T
    memo: Memo = {}

    def evidence(point: np.ndarray) -> np.ndarray:
        return population.at(point).evidence(seen, memo)

    def objective(point: np.ndarray, by_user: np.ndarray) -> float:
        return weights @ by_user - 0.5 * precision @ (point - guess) ** 2

    point = population.point
    by_user = evidence(point)
    for _ in range(steps):
        nudged = Blocks.of(list(point + _NUDGE * np.eye(len(point)))).gather(evidence, np.column_stack)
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
                point = trial
                by_user = found
                break
        else:
            break
    return population.at(point)
