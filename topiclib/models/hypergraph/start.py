"""Fits to documents that are at hand in one task: topics that hold still, from the better of two starts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from topiclib.core.numerics.convergence import Monitor
from topiclib.core.numerics.simd import padded, rows
from topiclib.corpus.blocks import Documents
from topiclib.engines import Blocks
from topiclib.engines.local import threads_for
from topiclib.inference import passes
from topiclib.inference.spectral import clusters
from topiclib.inference.start import fit_sample
from topiclib.models.hypergraph import kernels
from topiclib.models.hypergraph.base_rates import BaseRates, ratios_of, topics_from
from topiclib.models.hypergraph.links import LINKS, Link
from topiclib.models.hypergraph.objective import MatrixPrior, Objective, Point, TopicStacks
from topiclib.models.hypergraph.passes import HypergraphSums, Likelihood, weights
from topiclib.models.hypergraph.solvers import multiplicative

EXTRA_RANK = 6  # singular vectors beyond one for each topic, so that one large theme cannot take them all
RESTARTS = 10
CLUSTERS_HEAD_START = 0.03  # of log probability per document; where the two are level, clusters sort better
FIRST_ROUND = 15
ROUNDS = (10, 20)  # the most iterations between estimates of a repeat's worth
SETTLED = 1e-4  # of log probability per visit, in an iteration


class StaticFit(NamedTuple):
    likelihood: Likelihood
    ratios: TopicStacks  # of one window


def fit_still(sample: Documents, n_pages: int, n_topics: int, link: Link, seed: int) -> StaticFit:
    """Fits topics that hold still. No document may be empty.

    Clusters part small themes well, but cut a large one into even pieces. LDA's topics do the reverse. So
    both are tried, and judged by a document's log probability under a prior that has the topics' own sizes.
    """
    usual = BaseRates.of(sample, n_pages)
    likelihood = Likelihood(LINKS["exposure"], n_topics, worth=1.0)
    rng = np.random.default_rng(seed)
    first_mixes = [_from_clusters(sample, usual, n_topics, rng), _from_lda(sample, n_pages, n_topics, seed)]
    starts = [_ratios(sample, usual, likelihood, mixes) for mixes in first_mixes]
    likelihood = likelihood._replace(worth=1 / max(starts[0][1], 1))
    factors = usual.factors(likelihood, np.ones(1))
    tried = []
    for (ratios, _), head_start in zip(starts, (CLUSTERS_HEAD_START, 0), strict=True):
        descent = Descent([sample])
        point = descent.run(likelihood, factors, topics_from(ratios, factors), FIRST_ROUND)
        score = head_start - point.loss / (len(sample.starts) - 1) - entr(descent.shares(n_topics)).sum()
        tried.append((score, descent, point))
    _, descent, point = max(tried, key=lambda one: one[0])
    for iterations in ROUNDS:
        ratios = ratios_of(point.topics, factors)
        likelihood = Likelihood(link, n_topics, 1 / max(point.dispersion, 1))
        factors = usual.factors(likelihood, np.ones(1))
        point = descent.run(likelihood, factors, topics_from(ratios, factors), iterations)
    return StaticFit(likelihood, ratios_of(point.topics, factors))


class Descent:
    """A descent over each window's documents, none of them empty. Mixes carry over from pass to pass."""

    def __init__(self, windows: Sequence[Documents]) -> None:
        self._visits = sum(len(documents.pages) for documents in windows)
        pieces = -(-threads_for(self._visits) // len(windows))
        parts = [
            _WindowPart(window, part) for window, whole in enumerate(windows) for part in whole.split(pieces)
        ]
        self._all = parts
        self._parts = Blocks.of(parts).groups(lambda part: part.window)

    def shares(self, n_topics: int) -> np.ndarray:
        """(topics,) the mean mix after the last run."""
        return np.vstack([weights(part.mixes, n_topics) for part in self._all]).mean(axis=0)

    def run(
        self,
        likelihood: Likelihood,
        factors: tuple[MatrixPrior, MatrixPrior],
        topics: TopicStacks,
        iterations: int,
        tolerance: float = SETTLED,
    ) -> Point:
        def expect(now: TopicStacks) -> list[HypergraphSums]:
            tasks = [partial(_WindowPart.expect, likelihood=likelihood, p=p, a=a) for p, a in now.windows()]
            return list(self._parts.sum(dict(enumerate(tasks))).values())

        objective = Objective(expect, factors)
        monitor = Monitor(iterations, tolerance)
        points = multiplicative(objective, objective.at(topics), {})
        return next(point for point in points if monitor.done(-point.loss / self._visits))


@dataclass
class _WindowPart:
    window: int
    documents: Documents
    link: Link | None = None  # under which the mixes were found
    mixes: np.ndarray = field(init=False)

    def expect(self, likelihood: Likelihood, p: np.ndarray, a: np.ndarray) -> HypergraphSums:
        if isinstance(self.link, type(likelihood.link)):  # a link that came from the driver is a copy
            self.link.settle(self.documents, p, a, likelihood.worth, self.mixes, warm=True)
        else:
            self.link = likelihood.link
            self.mixes = likelihood.mixes(self.documents, p, a)
        return likelihood.at(self.documents, p, a, self.mixes)


def _from_lda(sample: Documents, n_pages: int, n_topics: int, seed: int) -> np.ndarray:
    return passes.mixes(sample, passes.topics_from(fit_sample(sample, n_pages, n_topics, seed)))


def _from_clusters(
    sample: Documents, usual: BaseRates, n_topics: int, rng: np.random.Generator
) -> np.ndarray:
    """Mixes from clusters of TF-IDF rows."""
    n_documents = len(sample.starts) - 1
    n_pages = len(usual.visits)
    values = np.sqrt(sample.counts) * (1 + np.log((1 + n_documents) / (1 + usual.visits)))[sample.pages]
    values /= np.sqrt(np.bincount(sample.rows, values**2))[sample.rows]
    labels = clusters(
        sample._replace(counts=values.astype(np.float32)),
        n_pages,
        n_topics,
        n_topics + EXTRA_RANK,
        rng,
        RESTARTS,
    )
    # Clusters can be empty or alike. A little noise lets their topics part.
    return 0.9 * np.eye(n_topics)[labels] + 0.1 * rng.dirichlet(np.full(n_topics, 10), n_documents)


def _ratios(
    sample: Documents, usual: BaseRates, likelihood: Likelihood, mixes: np.ndarray
) -> tuple[TopicStacks, float]:
    """The ratios that these mixes give, and the dispersion of repeats around them."""
    n_pages = len(usual.visits)
    n_topics = likelihood.n_topics
    factors = usual.factors(likelihood, np.ones(1))
    p = sample.matrix(n_pages, np.ones(len(sample.pages))).T @ mixes
    p += (0.3 * usual.visits[:, None] + 0.5) / n_topics
    rates = padded(np.repeat(factors[1].penalty.usual, n_topics, axis=1))
    up = np.zeros(rates.shape)
    down = np.zeros(rates.shape)
    _, error, variance = kernels.repetition_sums(*sample, *map(rows, (rates, padded(mixes), up, down)))
    repetition = ((rates * up + 10) / (rates * down + 10))[None, :, :n_topics]
    return TopicStacks(p[None] / p.sum(axis=0) / factors[0].penalty.usual, repetition), (error + 1) / (
        variance + 1
    )
