"""The drift model's estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

from topiclib.corpus import Corpus
from topiclib.models import choice
from topiclib.models.base import TopicModel
from topiclib.models.checks import one_of
from topiclib.models.convergence import Monitor
from topiclib.models.drift import fitting
from topiclib.models.drift.learner import DriftLearner
from topiclib.models.drift.mixer import DriftMixer
from topiclib.models.drift.population import Form
from topiclib.models.mixer import Columns
from topiclib.models.results import Factors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUGH_TOPICS = 10  # with which repeats are measured, before the number of topics is chosen


class DriftModel(TopicModel):
    """Fixed topics, and mixes that move: θ_t = (1 − λ) θ_{t−1} + λ π_t.

    In the form "own-taste", each user has a mobility λ, and a long-run taste around which the directions π_t
    are drawn. In "shared", all have the same taste. In "bursty", λ is drawn anew each day.

    θ is the lasting part of a user's interests. A day's whim, repeats of a page and the trend of the whole
    site are learned beside it, and do not count as mobility.
    """

    kind = "drift"
    _sums = 2

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        *,
        form: Form = "own-taste",
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(n_topics, seed, max_iterations=max_iterations, tolerance=tolerance)
        self.form = one_of("form", form, get_args(Form))

    def plot_mobility(self) -> Figure:
        """The spread of mobility among returning users."""
        return self._plot("mobility")

    def _choose(self, corpus: Corpus, most: int) -> choice.Choice:
        training = fitting.Training.of(corpus, min(ROUGH_TOPICS, most), self.seed)
        return choice.choose(training.corpus, self.seed, most, pool_days=True)

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        learner, shares = fitting.fit(corpus, n_topics, self.form, self.seed, monitor)
        return learner.factors(shares, corpus._vocabulary.pages)

    def _mixer(self, parameters: Columns) -> DriftMixer:
        return self._learner(parameters).mixer

    def _learner(self, parameters: Columns) -> DriftLearner:
        return DriftLearner.read(parameters, self._fitted.record.learned)
