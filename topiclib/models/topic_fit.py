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
from topiclib.inference.page_prior import FLAT, AnchoredPrior, PagePrior, Reruns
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
    reruns: Reruns | None  # of its prior, if it had one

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
        reruns = prior.reruns if isinstance(prior, AnchoredPrior) else None
        if reruns and not is_opened.all():  # the other pages' counts are no views
            shares = normalised(shares * factors.view_topics[is_opened].sum(axis=0))
        return cls(model, corpus, read, factors, shares, strength, reruns)

    @property
    def has_prior(self) -> bool:
        return self.reruns is not None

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
        if self.reruns:
            reruns = self.reruns
        elif model._starts_as_lda:
            reruns = stability.rerun_starts(self.corpus.bounded, n_topics, seeds, model._pools_days)
        else:
            pages = np.arange(self.corpus.n_pages)
            reruns = Reruns(pages, [_memberships(*self._refit(seed), pages) for seed in seeds])
        is_interest = np.arange(n_topics) != self.navigation
        memberships = _memberships(self.factors, self.shares, reruns.pages)[:, is_interest]
        result = np.ones(n_topics)
        result[is_interest] = stability.stability(memberships, reruns, self.corpus.bounded.page_totals.visits)
        if self.read and self.read.has_navigation:
            result[~is_interest] = self.read.navigation_stability(seeds)
        return result

    def _refit(self, seed: int) -> tuple[Factors, np.ndarray]:
        model = copy.copy(self.model)
        model.seed = seed
        return model._fit(self.corpus, len(self.shares), Monitor(model.max_iterations, model.tolerance))


def _memberships(factors: Factors, shares: np.ndarray, pages: np.ndarray) -> np.ndarray:
    topics = factors.view_topics
    return memberships_of(topics[pages] ** 2 if (topics < 0).any() else topics[pages], shares)
