"""An estimator's arguments, and the hooks that each kind of model fills in. `training` works on these."""

from __future__ import annotations

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.numerics.convergence import Monitor
from topiclib.core.settings.values import check_integer
from topiclib.corpus.data import CorpusData
from topiclib.corpus.side_tables import SideColumns
from topiclib.fitted.saved import Fitted, Record
from topiclib.fitted.summary import Summary
from topiclib.inference import topic_count
from topiclib.inference.interface import Factors
from topiclib.inference.page_prior import FLAT, PagePrior
from topiclib.inference.states import Columns


class BaseEstimator(ABC):
    """What a fit needs of an estimator. A new kind subclasses `TopicModel`, which adds the public methods."""

    kind: ClassVar[str]
    _has_probabilities: ClassVar[bool] = True
    _sums: ClassVar[int] = 1  # the most (pages, topics) matrices that a pass returns
    _sums_by_page: ClassVar[bool] = False  # whether all its passes use `Engine.sum_by_page`
    _side_columns: ClassVar[SideColumns | None] = None  # the columns of its outcomes or links, if any
    _pools_days: ClassVar[bool] = False  # whether its topics start from users' pooled days
    _starts_as_lda: ClassVar[bool] = True  # or else only whole refits can test its topics' stability
    _summary: ClassVar[type[Summary]] = Summary  # what commands and the report say of a fit

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        *,
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        self.n_topics = n_topics if n_topics == "auto" else check_integer("n_topics", n_topics, least=1)
        self.seed = check_integer("seed", seed, least=0)
        self.max_iterations = check_integer("max_iterations", max_iterations, least=1)
        if not (isinstance(tolerance, Real) and tolerance >= 0):
            raise InputError(f"tolerance must be a number of 0 or more, not {tolerance!r}")
        self.tolerance: float = float(tolerance)
        self._result: Fitted | None = None

    @abstractmethod
    def _fit(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> tuple[Factors, np.ndarray]:
        """Runs the fit loop. Returns the factors and each topic's share of the views, largest first."""

    @abstractmethod
    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        """Rebuilds the factors from their saved `matrices` and `learned` values."""

    @staticmethod
    def _newcomer_mix(record: Record) -> np.ndarray:
        """The mix to expect of an unknown user. By default it is the topics' shares at the fit."""
        return np.array(record.origin.shares)

    def _choose(self, corpus: CorpusData, max_topics: int) -> topic_count.Choice:
        """Chooses the number of topics, up to `max_topics`."""
        return topic_count.choose(corpus.bounded, self.seed, max_topics, self._pools_days)


class ReadsPages(ABC):
    """Marks an estimator whose fit loop keeps to what the pages' text and the site's navigation say."""

    @abstractmethod
    def _fit(
        self, corpus: CorpusData, n_topics: int, monitor: Monitor, prior: PagePrior = FLAT
    ) -> tuple[Factors, np.ndarray]:
        """As `BaseEstimator._fit`. It starts from the prior, and applies it to the counts of each pass."""
