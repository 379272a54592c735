"""The hypergraph model's work on the documents of one window."""

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.simd import rows, zeros
from topiclib.corpus.blocks import Block, Documents, take
from topiclib.models.hypergraph import kernels
from topiclib.models.hypergraph.links import Link


class HypergraphSums(NamedTuple):
    """A gradient is up − down. Matrices are (pages, topics), or broadcast to that."""

    occurring: float  # the log probability of which pages occur, and of the mixes
    repeating: float  # and of the repeats, at their worth
    occurrence_up: np.ndarray
    occurrence_down: np.ndarray
    repetition_up: np.ndarray
    repetition_down: np.ndarray
    repeat_error: float  # squared
    repeat_variance: float  # what the model expects that error to be


class Likelihood(NamedTuple):
    link: Link
    n_topics: int
    worth: float  # of a repeat: below 1 where repeats come in larger bursts than a multinomial's

    def mixes(self, documents: Documents, p: np.ndarray, a: np.ndarray) -> np.ndarray:
        """The likeliest. All three matrices are padded."""
        mixes = self.link.even(documents, self.n_topics)
        self.link.settle(documents, p, a, self.worth, mixes, warm=False)
        return mixes

    def at(self, documents: Documents, p: np.ndarray, a: np.ndarray, mixes: np.ndarray) -> HypergraphSums:
        """The likelihood's sums at given mixes, over documents that are not empty."""
        occurring, p_up, p_down = self.link.sums(documents, p, mixes)
        a_up = zeros(a.shape)
        a_down = zeros(a.shape)
        repeating, error, variance = kernels.repetition_sums(*documents, *map(rows, (a, mixes, a_up, a_down)))
        prior = float(kernels.MIX_PRIOR) * np.log(self.n_topics * weights(mixes, self.n_topics)).sum()
        a_up *= self.worth
        a_down *= self.worth
        p_up, p_down, a_up, a_down = (side[:, : self.n_topics] for side in (p_up, p_down, a_up, a_down))
        return HypergraphSums(
            occurring + prior, self.worth * repeating, p_up, p_down, a_up, a_down, error, variance
        )

    def expect(self, documents: Documents, p: np.ndarray, a: np.ndarray) -> HypergraphSums:
        """Finds the mixes anew, so that a pass keeps no state."""
        if not (sizes := np.diff(documents.starts)).all():
            documents = take(documents, np.flatnonzero(sizes))
        return self.at(documents, p, a, self.mixes(documents, p, a))

    def expect_block(self, block: Block, p: np.ndarray, a: np.ndarray) -> HypergraphSums:
        return self.expect(block.documents, p, a)


def weights(mixes: np.ndarray, n_topics: int) -> np.ndarray:
    """(documents, topics) rows that sum to one."""
    return mixes[:, :n_topics] / mixes.sum(axis=1, keepdims=True, dtype=np.float64)
