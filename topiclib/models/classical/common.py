"""What the classical models with probabilities share once their topics are found."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.models import tables
from topiclib.models.base import TopicModel
from topiclib.models.convergence import Monitor
from topiclib.models.lda.passes import LdaMixer, topics_from
from topiclib.models.mixer import Columns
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
        found, blocks = self._parameters(corpus, n_topics, monitor), corpus._blocks()
        views = tables.topic_views(blocks, self._mixer(found))
        order, shares = largest_first(views)
        parameters = {name: m[:, order] if m.shape[1] == n_topics else m for name, m in found.items()}
        ranker = LdaMixer(topics_from(parameters["topics"] * views[order]))
        return Factors(self._mixer(parameters), ranker, blocks, shares, parameters, learned={})

    @abstractmethod
    def _parameters(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Columns:
        """`topics`, and whatever else the mixer needs, each with a column for every topic or just one."""
