"""The priors that all users of the drift model share, and their fit to a sample by empirical Bayes."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from topiclib.engines import Blocks
from topiclib.models.drift.bursty import Bursty
from topiclib.models.drift.filtering import Covariance, Observations, Spread
from topiclib.models.drift.mobility import EvidenceCache, Mobility, ParameterPrior
from topiclib.models.drift.steady import Steady

Form = Literal["own-taste", "shared", "bursty"]
MOBILITY: dict[Form, type[Mobility]] = {"own-taste": Steady, "shared": Steady, "bursty": Bursty}

NO_WHIM = -9.0  # the log variance that stands for none at all

_DELTA = 1e-4  # the step of a finite difference
_STEP_SIZES = (1.0, 0.3, 0.1, 0.03)
_MIN_GAIN = 0.2  # nats, over the whole sample
_FIRST_WHIMS = (-7.0, -5.0, -3.0, -1.5, 0.0)


class LogVariances(NamedTuple):
    """The unconstrained form in which `Spread` is learned."""

    first: float = 0.0
    taste: float = -0.5
    correlation: float = 0.0  # the logit of the correlation between a first mix and the taste
    direction: float = -0.5
    whim: float = -7.0


_GUESS = LogVariances()
_PRIORS = {
    "first": ParameterPrior(_GUESS.first, 0.25, -7, 3),
    "taste": ParameterPrior(_GUESS.taste, 0.25, -7, 3),
    "correlation": ParameterPrior(_GUESS.correlation, 0.25, -5, 5),
    # The data mostly identify λ times this variance, so its prior is tighter. If it were zero, any λ would
    # leave a user at their taste.
    "direction": ParameterPrior(_GUESS.direction, 4, -2, 3),
    "whim": ParameterPrior(_GUESS.whim, 0.02, NO_WHIM, 3),
}


class Population(NamedTuple):
    form: Form
    mean: np.ndarray  # (topics,) the lasting mix expected of a newcomer
    variances: LogVariances
    mobility: Mobility
    worth: float = 0.7  # what a view is worth in topic counts: 1 if no two topics share a page
    repeat_worth: float = 1.0  # w: c views of a page on one day count as 1 + w (c − 1)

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
        """The parameters that `learn` optimises, as one vector."""
        return np.array([*self.variances, *self.mobility._asdict().values()])

    def with_point(self, point: np.ndarray) -> Population:
        """The population with the parameters of a vector like `point`."""
        variances, prior = np.split(point, [len(self.variances)])
        return self._replace(
            variances=LogVariances(*variances.tolist()), mobility=MOBILITY[self.form](*prior.tolist())
        )

    def still(self) -> Population:
        """The population with users who hardly move, as a start for learning."""
        variances = self.variances._replace(direction=_GUESS.direction, first=_GUESS.first)
        return self._replace(variances=variances, mobility=self.mobility.still())

    def evidence(self, observations: Observations, cache: EvidenceCache) -> np.ndarray:
        """(users,) log probability of the topic counts, with mobility summed out."""
        return self.mobility.evidence(observations, self.mean, self.spread, cache)


def with_rough_whim(population: Population, observations: Observations, weights: np.ndarray) -> Population:
    """The population with the best whim of a coarse grid.

    The evidence is flat where the whim is far too small, so Newton's method needs to start near it.
    """
    guess, precision, _, _ = _PRIORS["whim"]
    trials = [
        population._replace(variances=population.variances._replace(whim=whim)) for whim in _FIRST_WHIMS
    ]

    def objective(trial: Population) -> float:
        return (
            weights @ trial.evidence(observations, {}) - 0.5 * precision * (trial.variances.whim - guess) ** 2
        )

    return trials[int(Blocks.of(trials).gather(objective, np.argmax))]


def learn(population: Population, observations: Observations, weights: np.ndarray, steps: int) -> Population:
    """Maximises the sample's evidence plus the log prior, by Newton steps within the bounds.

    The covariance of the users' gradients stands in for the Hessian, as in the BHHH method.
    """
    guess, precision, lowest, highest = np.array(list((_PRIORS | population.mobility.priors).values())).T
    cache: EvidenceCache = {}

    def evidence(point: np.ndarray) -> np.ndarray:
        return population.with_point(point).evidence(observations, cache)

    def objective(point: np.ndarray, by_user: np.ndarray) -> float:
        return weights @ by_user - 0.5 * precision @ (point - guess) ** 2

    point = population.point
    by_user = evidence(point)
    for _ in range(steps):
        shifted = Blocks.of(list(point + _DELTA * np.eye(len(point)))).gather(evidence, np.column_stack)
        scores = (shifted - by_user[:, None]) / _DELTA
        gradient = weights @ scores - precision * (point - guess)
        centred = scores - weights @ scores / weights.sum()
        at_lower_bound = (point <= lowest) & (gradient < 0)
        at_upper_bound = (point >= highest) & (gradient > 0)
        free = ~(at_lower_bound | at_upper_bound)
        curvature = np.einsum("u,ui,uj->ij", weights, centred * free, centred * free) + np.diag(precision + 1)
        step = np.linalg.solve(curvature, gradient * free)
        if step @ gradient < 2 * _MIN_GAIN:
            break
        for size in _STEP_SIZES:
            trial = np.clip(point + size * step / max(np.abs(step).max(), 1), lowest, highest)
            trial_by_user = evidence(trial)
            if objective(trial, trial_by_user) > objective(point, by_user):
                point = trial
                by_user = trial_by_user
                break
        else:
            break
    return population.with_point(point)
