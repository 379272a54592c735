"""Keeps a fit from predicting worse than popularity, as one with too many topics for its data would.

Chance alone lets topics fit the documents that they have seen. Where a fit gains no more than that, it is
done again without some users. If it gains nothing on those, its topics are pulled towards popularity.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from topiclib.core.numerics.convergence import noise_of
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Draws, in_one_order
from topiclib.inference import passes
from topiclib.inference.interface import Factors

PULLS = (0, 0.02, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95, 0.99)
LEAST_DOCUMENTS = 1_000  # in a corpus, for a part of them to tell
LEAST_USERS = 500  # likewise
SCREENED = 1_000  # documents
HELD_OUT = 10_000  # documents
MOST_HELD_OUT = 0.1
MOST_HELD_OUT_OF_FEW = 0.2
LEAST_GAIN = 0.01  # over popularity, in log probability per view
LEVEL = 0.002  # pulls that score so closely are level
PRIORS = (0.1, 0.5, 2.5)  # on the mixes. The first is the usual one in tests of topic models


def guarded(
    corpus: CorpusData, factors: Factors, seed: int, fit: Callable[[CorpusData], Factors]
) -> tuple[Factors, float]:
    """The factors, and how far they were pulled."""
    corpus = corpus.bounded
    seed += 1  # or the sample would be that of the start
    size = corpus.size
    totals = corpus.page_totals
    if (
        size.documents < LEAST_DOCUMENTS
        or size.users < LEAST_USERS
        or (topics := factors.view_topics).shape[1] < 2
    ):
        return factors, 0
    fraction = max(SCREENED / size.documents, 100 / size.users)
    seen = corpus.on_users(
        seed, (fraction, fraction), partial(_gains, topics=topics, views=totals.views, pulls=[0])
    )
    if seen.max() > noise_of(totals.views, topics.shape[1]):
        return factors, 0
    most = MOST_HELD_OUT if size.documents > HELD_OUT / 2 else MOST_HELD_OUT_OF_FEW
    fraction = min(max(HELD_OUT / size.documents, 1_000 / size.users), most)
    rest = corpus.mapped(partial(_without, draws=corpus.draws(seed), fraction=fraction))
    score = partial(_gains, topics=fit(rest).view_topics, views=rest.page_totals.views, pulls=PULLS)
    rest.blocks().release()
    pull = _pull(corpus.on_users(seed, (fraction, fraction), score))
    return factors.pulled(totals, pull) if pull else factors, pull


def _pull(gains: np.ndarray) -> float:
    """The least pull at which the topics gain under any test, or else the best under the usual one."""
    if (gaining := gains.max(axis=1) >= LEAST_GAIN).any():
        return PULLS[gaining.argmax()]
    return PULLS[np.flatnonzero(gains[:, 0] >= gains[:, 0].max() - LEVEL)[-1]]


def towards(matrix: np.ndarray, rates: np.ndarray, pull: float) -> np.ndarray:
    """Mixes each column of a (..., pages, topics) array with the pages' `rates`, and keeps its sum."""
    target = (rates / rates.sum())[:, None] * matrix.sum(axis=-2, keepdims=True)
    return ((1 - pull) * matrix + pull * target).astype(matrix.dtype)


def counts_towards(counts: np.ndarray, rates: np.ndarray, pull: float) -> np.ndarray:
    """As `towards`, but it pulls the page prior too, which on a small site is much of a topic."""
    return np.maximum(towards(counts + passes.PAGE_PRIOR, rates, pull) - passes.PAGE_PRIOR, 0)


def _without(block: Block, draws: Draws, fraction: float) -> Block | None:
    kept = np.flatnonzero(draws.of_users(block) >= fraction)
    return block.take_users(kept) if len(kept) else None


def _gains(picks: list[Block], topics: np.ndarray, views: np.ndarray, pulls: Sequence[float]) -> np.ndarray:
    """(pulls, tests) gains over popularity. Good topics can fail one test, by its prior or by short days."""
    sample = in_one_order(picks)
    units = [sample, sample.pooled()] if (sample.active_days > 1).any() else [sample]
    return np.hstack([_completed(unit.documents, topics, views, pulls) for unit in units])


def _completed(
    documents: Documents, topics: np.ndarray, views: np.ndarray, pulls: Sequence[float]
) -> np.ndarray:
    """(pulls, priors) the log probability per view over popularity's. Half a document predicts the rest."""
    pages, documents = documents.where(views[documents.pages] > 0).narrowed()
    shown = np.random.default_rng(0).binomial(documents.counts.astype(np.int64), 0.5).astype(np.float32)
    seen = documents._replace(counts=shown).where(shown > 0)
    hidden = documents.counts - shown
    popularity = views[pages] / views.sum()
    gains = np.empty((len(pulls), len(PRIORS)))
    for row, pull in enumerate(pulls):
        phi = (1 - pull) * topics[pages] + pull * popularity[:, None] + 1e-12
        rows = documents.rows
        lifts = (phi / popularity[:, None])[documents.pages]
        for column, prior in enumerate(PRIORS):
            predicted = np.einsum("nk,nk->n", passes.mixes(seen, phi, prior)[rows], lifts)
            gains[row, column] = (hidden * np.log(predicted)).sum() / max(hidden.sum(), 1)
    return gains
