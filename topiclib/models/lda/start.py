"""First topics, from a bounded sample in a single task: on Spark, many passes for the price of one job."""

from __future__ import annotations

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block, Documents, regroup, take
from topiclib.corpus.sampling import Sample, in_one_order, pick_users
from topiclib.models.lda.passes import MIX_PRIOR, expect, topics_from
from topiclib.models.padding import padded
from topiclib.models.spectral import cluster_counts

SAMPLE_DOCUMENTS = 30_000
SAMPLE_NON_ZEROS = 3_000_000
LEAST_PASSES, MOST_PASSES = 5, 400
RUN_VIEWS = 1_200  # a user's days are pooled until they hold about this many views
PRIOR_PER_VIEW = 1e-3
POOLED_WORK = 10_000_000  # non-zeros × passes
MOMENTUM = 0.93
SETTLED = 1e-4  # the distance by which topics move in a pass, in total variation


def first_counts(corpus: Corpus, n_topics: int, seed: int) -> np.ndarray:
    """(pages, topics) expected views within the sample."""
    return corpus._blocks().gather(
        partial(Sample.pick, draws=corpus._draws(seed), fraction=_sample_fraction(corpus, n_topics)),
        partial(_fit_picks, n_pages=len(corpus._vocabulary.pages), n_topics=n_topics, seed=seed),
    )


def first_counts_pooled(corpus: Corpus, n_topics: int, seed: int) -> np.ndarray:
    """The same from users' pooled days, which show what belongs together across visits, and cost less."""
    fraction = max(_sample_fraction(corpus, n_topics), 50 * n_topics / corpus._size.users)
    return corpus._blocks().gather(
        partial(pick_users, draws=corpus._draws(seed), fractions=(fraction, fraction)),
        partial(_fit_pooled, n_pages=len(corpus._vocabulary.pages), n_topics=n_topics, seed=seed),
    )


def runs(block: Block, least: int) -> np.ndarray:
    """(documents,) numbers runs of each user's consecutive days: shorter ones, if there would be few."""
    views = block.documents.totals
    before = np.cumsum(views) - views
    before -= before[block.user_starts[:-1]][block.document_users]
    part = before // max(min(RUN_VIEWS, views.sum() / least), 1)
    return np.cumsum((block.gaps == 0) | (np.diff(part, prepend=0) != 0)) - 1


def _sample_fraction(corpus: Corpus, n_topics: int) -> float:
    return corpus._size.fraction(SAMPLE_DOCUMENTS, SAMPLE_NON_ZEROS, least=50 * n_topics)


def fit_sample(sample: Documents, n_pages: int, n_topics: int, seed: int, work: int = 0) -> np.ndarray:
    """Clusters the documents, then passes over them: more often if `work`, in non-zeros, allows.

    Where no document keeps to one topic, the data fit any simplex of topics that is wide enough. A prior that
    grows with the documents' length pushes it outwards, slowly, until pages' probabilities reach zero.
    """
    sample = take(sample, np.flatnonzero(np.diff(sample.starts)))
    rng = np.random.default_rng(seed)
    # Clusters can be empty or alike. A little noise lets their topics part.
    page_counts = np.random.default_rng([seed, 1]).gamma(1.0, 0.1, (n_pages, n_topics))
    if not len(sample.pages):
        return page_counts
    with threadpool_limits(1):  # one rounding, whatever the cores
        page_counts += cluster_counts(sample, n_pages, n_topics, rng)
    topics, prior = topics_from(page_counts), MIX_PRIOR + PRIOR_PER_VIEW * sample.totals.mean()
    trial = topics
    for done in range(min(max(work // len(sample.pages), LEAST_PASSES), MOST_PASSES)):
        page_counts = expect(sample, padded(trial), n_topics, prior).page_counts
        last, topics = topics, topics_from(page_counts)
        if done >= LEAST_PASSES and np.abs(topics - last).sum() < 2 * n_topics * SETTLED:
            break
        # Once the large moves are over, momentum carries the slow ones further.
        trial = topics * (topics / last) ** min(max(done + 1 - LEAST_PASSES, 0) / 10, MOMENTUM)
        trial /= trial.sum(axis=0)
    return page_counts


def _fit_picks(picks: list[Sample], n_pages: int, n_topics: int, seed: int) -> np.ndarray:
    return fit_sample(Sample.join(picks).documents, n_pages, n_topics, seed)


def _fit_pooled(picks: list[Block], n_pages: int, n_topics: int, seed: int) -> np.ndarray:
    sample = in_one_order(picks)
    run = runs(sample, least=10 * n_topics)
    pooled = regroup(sample.documents, run, run.max(initial=-1) + 1)
    return fit_sample(pooled, n_pages, n_topics, seed, POOLED_WORK)
