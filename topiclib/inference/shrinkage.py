"""Keeps a fit from predicting worse than popularity, as one with too many topics for its data would.

Chance alone lets topics fit the documents that they have seen. Where a fit gains no more than that, it is
done again without some documents. If it loses on those, its topics are pulled towards popularity.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, Sample
from topiclib.inference import passes
from topiclib.inference.interface import Factors
from topiclib.numerics.convergence import noise_of

PULLS = (0, 0.02, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95, 0.99)
LEAST_DOCUMENTS = 5_000  # in a corpus, for a part of them to tell
SCREENED, HELD_OUT = 1_000, 10_000  # documents
MOST_HELD_OUT = 0.1
LEVEL = 0.0005  # of log probability per view. Of pulls that are so close, the strongest is the safest
PRIOR = 0.1  # on the mixes: the usual one in tests of topic models


def guarded(
    corpus: CorpusData, factors: Factors, seed: int, fit: Callable[[CorpusData], Factors]
) -> tuple[Factors, float]:
    """The factors, and how far they were pulled."""
    corpus = corpus.bounded
    documents, totals = corpus.size.documents, corpus.page_totals
    if documents < LEAST_DOCUMENTS or (topics := factors.view_topics).shape[1] < 2:
        return factors, 0
    seed += 1  # or these would be the documents of the start
    (gain,) = corpus.on_documents(
        seed, SCREENED / documents, partial(_gains, topics=topics, views=totals.views, pulls=[0])
    )
    if gain > noise_of(totals.views, topics.shape[1]):
        return factors, 0
    fraction = min(HELD_OUT / documents, MOST_HELD_OUT)
    rest = corpus.mapped(partial(_without, draws=corpus.draws(seed), fraction=fraction))
    score = partial(_gains, topics=fit(rest).view_topics, views=rest.page_totals.views, pulls=PULLS)
    rest.blocks().release()
    if (gains := corpus.on_documents(seed, fraction, score))[0] >= 0:
        return factors, 0
    pull = PULLS[np.flatnonzero(gains >= gains.max() - LEVEL)[-1]]
    return factors.pulled(totals, pull), pull


def towards(matrix: np.ndarray, rates: np.ndarray, pull: float) -> np.ndarray:
    """Mixes each column of a (..., pages, topics) array with the pages' `rates`, and keeps its sum."""
    target = (rates / rates.sum())[:, None] * matrix.sum(axis=-2, keepdims=True)
    return ((1 - pull) * matrix + pull * target).astype(matrix.dtype)


def _without(block: Block, draws: Draws, fraction: float) -> Block | None:
    kept = draws.of_documents(block) >= fraction
    return block.take_days(kept) if kept.any() else None


def _gains(picks: list[Sample], topics: np.ndarray, views: np.ndarray, pulls: Sequence[float]) -> np.ndarray:
    """For each pull, the log probability per view over popularity's. Half a document predicts the rest."""
    sample = Sample.join(picks).documents
    pages, sample = sample.where(views[sample.pages] > 0).narrowed()
    shown = np.random.default_rng(0).binomial(sample.counts.astype(np.int64), 0.5).astype(np.float32)
    seen, hidden, popularity = (
        sample._replace(counts=shown).where(shown > 0),
        sample.counts - shown,
        views[pages] / views.sum(),
    )
    gains = []
    for pull in pulls:
        phi = (1 - pull) * topics[pages] + pull * popularity[:, None] + 1e-12
        predicted = np.einsum("nk,nk->n", passes.mixes(seen, phi, PRIOR)[sample.rows], phi[sample.pages])
        gains.append(hidden @ np.log(predicted / popularity[sample.pages]) / max(hidden.sum(), 1))
    return np.array(gains)
