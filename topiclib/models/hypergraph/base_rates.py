"""How often each page occurs and repeats with no regard to topics, and the priors centred on that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents
from topiclib.models.hypergraph.objective import MatrixPrior, TopicStacks
from topiclib.models.hypergraph.passes import Likelihood
from topiclib.models.hypergraph.penalty import Penalty

INDEPENDENT_PAGES = 10  # with documents of n pages, the lasso's threshold is √(n / this)
MAX_GAIN_SHARE = 0.8  # the lasso takes at most this share of a typical page's gain from keeping to one topic
MANY_TOPICS = 10  # past this many the threshold falls, or small topics would have no pages of their own
MAX_TIME_WEIGHT = 1e9  # a time weight beyond this changes nothing but rounding
OFFSET = 0.5  # in usual rates, so that a page can enter a topic that has none of it
REPETITION_THRESHOLD = 0.25  # the lasso's threshold for A, over that for P
# The likelihood ignores the scale of A. Unanchored, a rare page takes each column's sum, and so frees all the
# others from their penalties.
ANCHOR = 1.0


class BaseRates(NamedTuple):
    """Sums over documents. A visit is a page in a document, however often it is repeated."""

    visits: np.ndarray  # (pages,)
    repeats: np.ndarray  # (pages,) in documents of several pages
    even_repeats: np.ndarray  # (pages,) the repeats expected if each document spread its own evenly
    sizes: np.ndarray  # (pages + 1,) documents by their number of pages

    @classmethod
    def from_documents(cls, documents: Documents, n_pages: int) -> BaseRates:
        rows = documents.rows
        sizes = np.diff(documents.starts)
        repeats = (documents.counts - 1.0) * (sizes > 1)[rows]
        even = np.bincount(rows, repeats, len(sizes))[rows] / sizes[rows]
        return cls(
            visits=np.bincount(documents.pages, minlength=n_pages),
            repeats=np.bincount(documents.pages, repeats, n_pages),
            even_repeats=np.bincount(documents.pages, even, n_pages),
            sizes=np.bincount(sizes[sizes > 0], minlength=n_pages + 1),
        )

    @classmethod
    def from_block(cls, block: Block, n_pages: int) -> BaseRates:
        return cls.from_documents(block.documents, n_pages)

    @property
    def mean_size(self) -> float:
        return float(self.visits.sum() / self.sizes.sum())

    @property
    def median_size(self) -> int:
        return int(np.searchsorted(np.cumsum(self.sizes), self.sizes.sum() / 2))

    def threshold(self, n_topics: int) -> float:
        """The group lasso's threshold: the standard errors by which a page must differ between topics.

        The pages of a long document depend on each other through more than its topics, so they overstate
        their evidence. In a small corpus, the threshold gives way before it would make all topics alike.
        """
        visits = np.sort(self.visits)
        typical = visits[np.searchsorted(np.cumsum(visits), visits.sum() / 2)]
        cap = MAX_GAIN_SHARE * np.sqrt(typical) * np.log(n_topics) / max(n_topics - 1, 1)
        threshold = float(min(np.sqrt(self.mean_size / INDEPENDENT_PAGES), cap))
        return threshold * min(MANY_TOPICS / n_topics, 1)

    def priors(self, likelihood: Likelihood, window_visits: np.ndarray) -> tuple[MatrixPrior, MatrixPrior]:
        """Priors for the occurrence and repetition matrices."""
        visits = self.visits[:, None] + 0.5
        ceiling = likelihood.link.ceiling
        rates = (self.repeats[:, None] + 1) / (self.even_repeats[:, None] + 1)
        repeats = likelihood.worth * (self.repeats[:, None] + 1)
        windows = (window_visits / window_visits.sum())[:, None, None]
        threshold = self.threshold(likelihood.n_topics)
        usual = visits / (self.sizes.sum() + 1 if ceiling else visits.sum())
        occurrence = Penalty(usual, visits, windows, threshold)
        repetition = Penalty(
            rates / rates.mean(), repeats, windows, REPETITION_THRESHOLD * threshold, anchor=ANCHOR
        )
        return MatrixPrior(occurrence, None if ceiling else 1, ceiling), MatrixPrior(repetition, len(visits))


def with_time_penalty(
    priors: tuple[MatrixPrior, MatrixPrior], time_weights: Sequence[float], static_ratios: TopicStacks
) -> tuple[MatrixPrior, MatrixPrior]:
    """The priors with time penalties, which measure a move against the page's rate in a static fit."""
    scales = ((ratios[0] + OFFSET) / (1 + OFFSET) for ratios in static_ratios)
    occurrence, repetition = (
        prior._replace(penalty=prior.penalty._replace(time_weight=min(weight, MAX_TIME_WEIGHT), scale=scale))
        for prior, weight, scale in zip(priors, time_weights, scales, strict=True)
    )
    return occurrence, repetition


def to_ratios(topics: TopicStacks, priors: tuple[MatrixPrior, MatrixPrior]) -> TopicStacks:
    """The topics in units of each page's base rate, in which they carry over from a sample to the whole."""
    return TopicStacks(*(stack / prior.penalty.usual for stack, prior in zip(topics, priors, strict=True)))


def from_ratios(ratios: TopicStacks, priors: tuple[MatrixPrior, MatrixPrior]) -> TopicStacks:
    """Feasible topics for every window, from one window's ratios to the base rates."""
    every_window = np.ones(priors[0].penalty.windows.shape)
    stacks = (
        prior.feasible(every_window * stack * prior.penalty.usual)
        for stack, prior in zip(ratios, priors, strict=True)
    )
    return TopicStacks(*stacks)
