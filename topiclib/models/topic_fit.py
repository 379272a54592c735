"""One run of an estimator's fit loop, under what its pages say, and the reruns that test its stability."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.convergence import Monitor
from topiclib.corpus.data import CorpusData
from topiclib.corpus.text.reading import Reading
from topiclib.inference import stability
from topiclib.inference.interface import Factors
from topiclib.inference.page_prior import FLAT, PagePrior
from topiclib.inference.passes import normalised
from topiclib.inference.text.learning import ReadPages
from topiclib.inference.text.placing import memberships_of
from topiclib.models.base_estimator import BaseEstimator, ReadsPages


def read_pages(model: BaseEstimator, corpus: CorpusData) -> ReadPages | None:
    """The corpus with its pages read, unless the kind reads none or they have only ids."""
    if not isinstance(model, ReadsPages):
        return None
    return ReadPages.of(corpus, model.n_topics if isinstance(model.n_topics, int) else None, model.seed)


@dataclass(frozen=True)
class TopicFit:
    """A fit of so many topics, with all that was learned of its pages on the way."""

    model: BaseEstimator
    corpus: CorpusData
    read: ReadPages | None
    factors: Factors
    shares: np.ndarray
    strength: float  # of the text
    has_prior: bool

    @classmethod
    def run(
        cls, model: BaseEstimator, corpus: CorpusData, read: ReadPages | None, n_topics: int, monitor: Monitor
    ) -> TopicFit:
        prior: PagePrior = FLAT
        strength = 0.0
        if read:
            assert isinstance(model, ReadsPages)
            prior, strength = read.learn_prior(n_topics, model.seed)
            factors, shares = model._fit(corpus, n_topics, monitor, prior)
        else:
            factors, shares = model._fit(corpus, n_topics, monitor)
        is_opened = corpus.vocabulary.views > 0
        if prior is not FLAT and not is_opened.all():  # the other pages' counts are no views
            shares = normalised(shares * factors.view_topics[is_opened].sum(axis=0))
        return cls(model, corpus, read, factors, shares, strength, prior is not FLAT)

    @property
    def pages(self) -> pa.Table:
        return self.read.pages if self.read else self.corpus.pages

    @property
    def reading(self) -> Reading | None:
        return self.read.reading.model_copy(update={"strength": self.strength}) if self.read else None

    @property
    def navigation(self) -> int | None:
        """The column of the navigation topic."""
        if not (self.read and self.read.has_navigation):
            return None
        return int((self.factors.view_topics[self.read.is_navigation].sum(axis=0) * self.shares).argmax())

    def stability(self) -> np.ndarray:
        """(topics,) how often reruns with other seeds find each."""
        model = self.model
        n_topics = len(self.shares)
        if n_topics == 1:
            return np.ones(1)
        seeds = stability.other_seeds(model.seed)
        pages: np.ndarray | slice = slice(None)
        if self.read and self.has_prior:
            pages, reruns = self.read.reruns(n_topics, self.strength, seeds)
        elif model._starts_as_lda:
            pages, reruns = stability.rerun_starts(self.corpus.bounded, n_topics, seeds, model._pools_days)
        else:
            reruns = [_memberships(*self._refit(seed), pages) for seed in seeds]
        is_interest = np.arange(n_topics) != self.navigation
        memberships = _memberships(self.factors, self.shares, pages)[:, is_interest]
        visits = self.corpus.bounded.page_totals.visits[pages]
        result = np.ones(n_topics)
        result[is_interest] = stability.stability(memberships, reruns, visits)
        if self.read and self.read.has_navigation:
            result[~is_interest] = self.read.navigation_stability(seeds)
        return result

    def _refit(self, seed: int) -> tuple[Factors, np.ndarray]:
        model = copy.copy(self.model)
        model.seed = seed
        return model._fit(self.corpus, len(self.shares), Monitor(model.max_iterations, model.tolerance))


def _memberships(factors: Factors, shares: np.ndarray, pages: np.ndarray | slice) -> np.ndarray:
    topics = factors.view_topics
    return memberships_of(topics[pages] ** 2 if (topics < 0).any() else topics[pages], shares)
