"""What the classical models with probabilities share once their topics are found."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.data import CorpusData, PageTotals
from topiclib.fitted import tables
from topiclib.inference.interface import Factors, Inference, NewDay
from topiclib.inference.passes import largest_first
from topiclib.inference.shrinkage import shrink_towards
from topiclib.inference.states import Columns
from topiclib.models.base import TopicModel
from topiclib.models.lda import LdaFactors


class ClassicalModel(TopicModel):
    """A model with fixed topics. A subclass writes only `_fit_parameters` and `_inference`."""

    def _fit(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> tuple[Factors, np.ndarray]:
        corpus = corpus.bounded
        parameters = self._fit_parameters(corpus, n_topics, monitor)
        views = tables.topic_views(corpus.blocks(), self._inference(parameters))
        order, shares = largest_first(views)
        matrices = {
            name: matrix[:, order] if matrix.shape[1] == n_topics else matrix
            for name, matrix in parameters.items()
        }
        return self._restore(matrices | {"counts": matrices["topics"] * views[order]}, {}), shares

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return ClassicalFactors(matrices, self._inference)

    @abstractmethod
    def _fit_parameters(self, corpus: CorpusData, n_topics: int, monitor: Monitor) -> Columns:
        """Fits `topics`, and what else the inference needs. Each has a column per topic, or just one."""

    @abstractmethod
    def _inference(self, parameters: Columns) -> Inference:
        """The inference under those parameters."""


@dataclass(frozen=True)
class ClassicalFactors(Factors):
    parameters: Columns
    make_inference: Callable[[Columns], Inference]

    @property
    def matrices(self) -> Columns:
        return self.parameters

    @property
    def inference(self) -> Inference:
        return self.make_inference(self.parameters)

    @property
    def forecast_inference(self) -> Inference:
        """These topics can give a page no chance at all, so forecasts smooth them as LDA does."""
        return LdaFactors(self.parameters["counts"]).inference

    def shrink(self, totals: PageTotals, pull: float) -> ClassicalFactors:
        changed = {
            name: shrink_towards(self.parameters[name], totals.views, pull) for name in ("topics", "counts")
        }
        return replace(self, parameters=self.parameters | changed)

    def update(self, day: NewDay) -> ClassicalFactors:
        """These methods have no step for one more day, so its views are shared out as LDA would."""
        counts = LdaFactors(self.parameters["counts"]).update(day).counts + 1e-12
        new_page_counts = counts[len(self.parameters["counts"]) :]
        views = new_page_counts.sum(axis=1, keepdims=True)
        # A new page's rows: the topics that a view of it stands for, or else its share of all views.
        parameters = {
            name: np.vstack(
                [matrix, new_page_counts / views if name == "projection" else views / counts.sum()]
            )
            for name, matrix in self.parameters.items()
            if name not in ("counts", "topics")
        }
        return replace(
            self, parameters=parameters | {"topics": counts / counts.sum(axis=0), "counts": counts}
        )
