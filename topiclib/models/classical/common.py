"""What the classical models with probabilities share once their topics are found."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.models import tables
from topiclib.models.base import TopicModel
from topiclib.models.convergence import Monitor
from topiclib.models.daily.learner import Day, Step, Today
from topiclib.models.lda.learner import LdaLearner, by_itself
from topiclib.models.lda.passes import LdaMixer, topics_from
from topiclib.models.mixer import Columns, Mixer
from topiclib.models.results import Factors, largest_first


@dataclass(frozen=True)
class PlainMixer:
    """A weight for each document and topic, and nothing on users."""

    topics: np.ndarray

    mix_columns = ("weight",)
    user_columns = ()

    @abstractmethod
    def weights(self, block: Block) -> np.ndarray: ...

    def mixes(self, block: Block) -> Columns:
        return dict.fromkeys(self.mix_columns, self.weights(block))

    def users(self, block: Block) -> Columns:
        return {}


class ClassicalModel(TopicModel):
    """Its topics can give a page no chance at all, so it forecasts from topics smoothed as LDA's are."""

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        corpus = corpus._bounded
        found, blocks = self._parameters(corpus, n_topics, monitor), corpus._blocks()
        views = tables.topic_views(blocks, self._mixer(found))
        order, shares = largest_first(views)
        parameters = {name: m[:, order] if m.shape[1] == n_topics else m for name, m in found.items()}
        parameters["counts"] = parameters["topics"] * views[order]
        return self._learner(parameters).factors(shares, corpus._vocabulary.pages)

    @abstractmethod
    def _parameters(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Columns:
        """`topics`, and whatever else the mixer needs, each with a column for every topic or just one."""

    def _learner(self, parameters: Columns) -> ClassicalLearner:
        return ClassicalLearner(parameters, self._mixer)


@dataclass(frozen=True)
class ClassicalLearner:
    """These methods have no step for one more day, so its views are shared out as LDA would."""

    parameters: Columns
    mixer_of: Callable[[Columns], Mixer]

    recall = None

    def after(self, day: Day) -> ClassicalLearner:
        counts = LdaLearner(self.parameters["counts"]).after(day).counts + 1e-12
        new = counts[len(self.parameters["counts"]) :]
        views = new.sum(axis=1, keepdims=True)
        # A new page's rows: the topics that a view of it stands for, or else its share of all views.
        parameters = {
            name: np.vstack([matrix, new / views if name == "projection" else views / counts.sum()])
            for name, matrix in self.parameters.items()
            if name not in ("counts", "topics")
        }
        return replace(
            self, parameters=parameters | {"topics": counts / counts.sum(axis=0), "counts": counts}
        )

    @property
    def stepper(self) -> Callable[[Today], Step]:
        return partial(by_itself, mixer=self.mixer_of(self.parameters))

    def factors(self, shares: np.ndarray, pages: pa.Array) -> Factors:
        ranker = LdaMixer(topics_from(self.parameters["counts"]))
        return Factors(self.mixer_of(self.parameters), ranker, shares, self.parameters, learned={})
