"""First topics, from a bounded sample in a single task: on Spark, many passes for the price of one job."""

from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.numerics.convergence import noise_of
from topiclib.core.numerics.simd import padded
from topiclib.corpus.blocks import Block, Documents, regroup, take
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Sample, in_one_order
from topiclib.inference.momentum import carried_on
from topiclib.inference.passes import MIX_PRIOR, expect_in_threads, topics_from
from topiclib.inference.spectral import cluster_counts

SAMPLE_DOCUMENTS = 30_000
SAMPLE_NON_ZEROS = 3_000_000
BATCHES = (12, 12, 8, 8, 4)  # the most, in each of the first passes
BATCH_PAGE_VISITS = 8  # the least that a batch has for each page
STEPS_IN_A_PASS = 3  # the sum of the weights of its batches
MOST_PASSES = 400
RUN_VIEWS = 1_200  # a user's days are pooled until they hold about this many views
PRIOR_PER_VIEW = 1e-3
SLIGHT_WORK = 1_000_000  # non-zeros × passes; past it, moves far below the topics' noise end the start
POOLED_WORK = 10_000_000
SHORT_DAYS_WORK = 3_000_000  # in its place, where days are too short for topics to be pushed so finely
SHORT_DAY_VIEWS = 30
MOMENTUM = 0.93
SETTLED = 1e-4  # the distance by which topics move in a pass, in total variation
MOST_ENTRIES = 25_000_000  # pages × topics


class _SampleCounts(NamedTuple):
    pages: np.ndarray | slice
    counts: np.ndarray


def first_counts(corpus: CorpusData, n_topics: int, seed: int) -> np.ndarray:
    """(pages, topics) expected views within the sample."""
    task = partial(_fit_picks, n_pages=corpus.n_pages, n_topics=n_topics, seed=seed)
    return _widened(corpus.on_documents(seed, sample_fraction(corpus, n_topics), task), corpus.n_pages)


def first_counts_pooled(corpus: CorpusData, n_topics: int, seed: int) -> np.ndarray:
    """First counts from users' pooled days, which show what belongs together across visits, and cost less."""
    fraction = max(sample_fraction(corpus, n_topics), 50 * n_topics / corpus.size.users)
    task = partial(_fit_pooled, n_pages=corpus.n_pages, n_topics=n_topics, seed=seed)
    return _widened(corpus.on_users(seed, (fraction, fraction), task), corpus.n_pages)


def runs(block: Block, least: int) -> np.ndarray:
    """(documents,) numbers runs of each user's consecutive days: shorter ones, if there would be few."""
    views = block.documents.totals
    before = np.cumsum(views) - views
    before -= before[block.user_starts[:-1]][block.document_users]
    part = before // max(min(RUN_VIEWS, views.sum() / least), 1)
    return np.cumsum((block.gaps == 0) | (np.diff(part, prepend=0) != 0)) - 1


def sample_fraction(corpus: CorpusData, n_topics: int) -> float:
    return corpus.size.fraction(SAMPLE_DOCUMENTS, SAMPLE_NON_ZEROS, least=50 * n_topics)


def fit_sample(
    sample: Documents, n_pages: int, n_topics: int, seed: int, work: int = SLIGHT_WORK
) -> np.ndarray:
    """Clusters the documents, then passes over them: more often if `work`, in non-zeros, allows.

    Where no document keeps to one topic, the data fit any simplex of topics that is wide enough. A prior that
    grows with the documents' length pushes it outwards, slowly, until pages' probabilities reach zero.
    """
    if not (lengths := np.diff(sample.starts)).all():
        sample = take(sample, np.flatnonzero(lengths))
    # Clusters can be empty or alike. A little noise lets their topics part.
    page_counts = np.random.default_rng([seed, 1]).gamma(1.0, 0.1, (n_pages, n_topics))
    if not len(sample.pages):
        return page_counts
    with one_blas_thread():
        page_counts += cluster_counts(sample, n_pages, n_topics, np.random.default_rng(seed))
    prior = MIX_PRIOR + PRIOR_PER_VIEW * sample.counts.sum(dtype=np.float64) / (len(sample.starts) - 1)

    def counts_in(documents: Documents, phi: np.ndarray) -> np.ndarray:
        return expect_in_threads(documents, phi, n_topics, prior).page_counts

    # Topics move after each batch, so a pass makes the way of several. Batches grow as they settle.
    for most in BATCHES:
        batches = sample.split(min(most, 1 + len(sample.pages) // (BATCH_PAGE_VISITS * n_pages)))
        step = min(STEPS_IN_A_PASS / len(batches), 1)
        whole = np.zeros_like(page_counts)
        for batch in batches:
            found = counts_in(batch, padded(topics_from(page_counts)))
            whole += found
            page_counts *= 1 - step
            page_counts += step * len(batches) * found

    earlier = page_counts = whole
    noise = noise_of(whole.sum(axis=1), n_topics)
    for done in range(len(BATCHES), min(work // len(sample.pages), MOST_PASSES)):
        # Once the large moves are over, momentum carries the slow ones further.
        phi = carried_on(page_counts, earlier, min((done - len(BATCHES)) / 10, MOMENTUM))
        earlier = page_counts
        page_counts = counts_in(sample, phi)
        moved = np.abs(topics_from(page_counts) - topics_from(earlier)).sum() / (2 * n_topics)
        if moved < max(SETTLED, noise / 10 if done * len(sample.pages) > SLIGHT_WORK else 0):
            break
    return page_counts


def _fit_picks(picks: list[Sample], n_pages: int, n_topics: int, seed: int) -> _SampleCounts:
    return _fit_rows(Sample.join(picks).documents, n_pages, n_topics, seed, SLIGHT_WORK)


def _fit_pooled(picks: list[Block], n_pages: int, n_topics: int, seed: int) -> _SampleCounts:
    sample = in_one_order(picks)
    run = runs(sample, least=10 * n_topics)
    pooled = regroup(sample.documents, run, run.max(initial=-1) + 1)
    short = pooled.counts.sum(dtype=np.float64) < SHORT_DAY_VIEWS * len(sample.days)
    return _fit_rows(pooled, n_pages, n_topics, seed, SHORT_DAYS_WORK if short else POOLED_WORK)


def _fit_rows(sample: Documents, n_pages: int, n_topics: int, seed: int, work: int) -> _SampleCounts:
    """Of a large vocabulary, only the pages that the sample has are fitted."""
    if n_pages * n_topics <= MOST_ENTRIES:
        return _SampleCounts(slice(None), fit_sample(sample, n_pages, n_topics, seed, work))
    pages, sample = sample.narrowed()
    return _SampleCounts(pages, fit_sample(sample, len(pages), n_topics, seed, work).astype(np.float32))


def _widened(rows: _SampleCounts, n_pages: int) -> np.ndarray:
    counts = np.zeros((n_pages, rows.counts.shape[1]), rows.counts.dtype)
    counts[rows.pages] = rows.counts
    return counts
