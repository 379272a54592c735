"""LDA's work on one block."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents
from topiclib.models.compiled import padded
from topiclib.models.lda import kernels

# Leave-one-out inference spreads each view over topics, which smooths as a prior does. So a small α gives
# the best topics even where the true α is 0.5, and learning α from the data gives worse ones.
MIX_PRIOR = 0.03  # α
PAGE_PRIOR = 0.05  # β


class PassSums(NamedTuple):
    page_counts: np.ndarray  # (pages, topics) expected views
    log_probability: float
    views: float


def topics_from(page_counts: np.ndarray) -> np.ndarray:
    """(pages, topics) the posterior mean of φ. Columns sum to one."""
    return (page_counts + PAGE_PRIOR) / (page_counts.sum(axis=0) + PAGE_PRIOR * len(page_counts))


def expect(documents: Documents, phi: np.ndarray, n_topics: int) -> PassSums:
    page_counts = np.zeros(phi.shape)
    alpha = padded(np.full(n_topics, MIX_PRIOR))
    log_probability = kernels.expect(
        *documents, phi, alpha, page_counts, np.empty((0, len(alpha)), np.float32)
    )
    return PassSums(page_counts[:, :n_topics], log_probability, documents.counts.sum(dtype=np.float64))


def expect_block(block: Block, phi: np.ndarray, n_topics: int) -> PassSums:
    return expect(block.documents, phi, n_topics)


def mixes(block: Block, phi: np.ndarray, n_topics: int) -> np.ndarray:
    """(documents, topics) the posterior mean of θ."""
    alpha = padded(np.full(n_topics, MIX_PRIOR))
    topic_counts = np.empty((len(block.days), len(alpha)), np.float32)
    kernels.expect(*block.documents, phi, alpha, np.empty((0, len(alpha))), topic_counts)
    weights = topic_counts[:, :n_topics].astype(np.float64) + MIX_PRIOR
    return weights / weights.sum(axis=1, keepdims=True)
