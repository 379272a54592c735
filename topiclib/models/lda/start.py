"""First topics, from a bounded sample in a single task: on Spark, many passes for the price of one job."""

from __future__ import annotations

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block, Documents, concatenate, take
from topiclib.corpus.sampling import document_draws
from topiclib.models.compiled import padded
from topiclib.models.lda.passes import expect, topics_from
from topiclib.models.spectral import cluster_counts

SAMPLE_DOCUMENTS = 30_000
SAMPLE_NON_ZEROS = 3_000_000
SAMPLE_PASSES = 5


def first_counts(corpus: Corpus, n_topics: int, seed: int) -> np.ndarray:
    """(pages, topics) expected views within the sample."""
    size = corpus._size
    documents = size.documents - size.empty_documents
    wanted = max(min(SAMPLE_DOCUMENTS, documents * SAMPLE_NON_ZEROS / size.non_zeros), 50 * n_topics)
    return corpus._blocks().gather(
        partial(_pick, seed=seed, fraction=wanted / documents),
        partial(_fit_sample, n_pages=len(corpus._vocabulary.pages), n_topics=n_topics, seed=seed),
    )


def _pick(block: Block, seed: int, fraction: float) -> tuple[np.ndarray, Documents]:
    draws = document_draws(block, seed)
    chosen = np.flatnonzero((draws < fraction) & (np.diff(block.documents.starts) > 0))
    return draws[chosen], take(block.documents, chosen)


def _fit_sample(
    picks: list[tuple[np.ndarray, Documents]], n_pages: int, n_topics: int, seed: int
) -> np.ndarray:
    draws, parts = zip(*picks, strict=True)
    sample = take(concatenate(parts), np.argsort(np.concatenate(draws)))  # one order, whatever the blocks
    rng = np.random.default_rng(seed)
    with threadpool_limits(1):  # and one rounding, whatever the cores
        page_counts = cluster_counts(sample, n_pages, n_topics, rng)
    # Clusters can be empty or alike. A little noise lets their topics part.
    page_counts += rng.gamma(1.0, 0.1, page_counts.shape)
    for _ in range(SAMPLE_PASSES):
        page_counts = expect(sample, padded(topics_from(page_counts)), n_topics).page_counts
    return page_counts
