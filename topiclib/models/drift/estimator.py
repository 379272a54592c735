"""The drift model's estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from topiclib.core.numerics.convergence import Monitor
from topiclib.core.settings.values import check_choice
from topiclib.corpus.data import CorpusData
from topiclib.fitted.saved import Record
from topiclib.inference import topic_count
from topiclib.inference.interface import Factors
from topiclib.inference.page_prior import FLAT, PagePrior
from topiclib.inference.states import Columns
from topiclib.models.base import TopicModel
from topiclib.models.base_estimator import ReadsPages
from topiclib.models.drift import fitting
from topiclib.models.drift.factors import DriftFactors
from topiclib.models.drift.population import Form
from topiclib.models.drift.summary import DriftSummary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUGH_TOPICS = 10  # topics used to measure the worth of repeats, before their number is chosen


class DriftModel(TopicModel, ReadsPages):
    """Fixed topics, and mixes that move: θ_t = (1 − λ) θ_{t−1} + λ π_t.

    θ is the lasting part of a user's interests. A day's whim, repeats of a page and the trend of the whole
    site are learned beside it, and do not count as mobility. Its columns are empty where there is no drift,
    or where they would change with the seed. It takes the arguments of `TopicModel`, and:

    Args:
        form: With "own-taste", each user has a mobility λ, and a long-run taste around which the directions
            π_t are drawn. With "shared", all have the same taste. With "bursty", λ is drawn anew each day.

    Example:
        >>> DriftModel(n_topics=2).fit(corpus).users().columns.tolist()
        ['user', 'active_days', 'mobility', 'mobility_low', 'mobility_high']
    """

    kind = "drift"
    _sums_by_page = True
    _pools_days = True
    _summary = DriftSummary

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
        self.form = check_choice("form", form, get_args(Form))

    def plot_mobility(self) -> Figure:
        """Draws the spread of mobility among returning users."""
        return self._plot("mobility")

    @staticmethod
    def _newcomer_mix(record: Record) -> np.ndarray:
        return np.array(record.learned["mean"])

    def _choose(self, corpus: CorpusData, max_topics: int) -> topic_count.Choice:
        training = fitting.TrainingCorpus.from_corpus(corpus, min(ROUGH_TOPICS, max_topics), self.seed)
        return topic_count.choose(training.corpus, self.seed, max_topics, self._pools_days)

    def _fit(
        self, corpus: CorpusData, n_topics: int, monitor: Monitor, prior: PagePrior = FLAT
    ) -> tuple[Factors, np.ndarray]:
        return fitting.fit(corpus, n_topics, self.form, self.seed, monitor, prior)

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return DriftFactors.read(matrices, learned)
