"""The worth w of a repeat: c views of a page on one day count as 1 + w (c − 1).

Where every view is a fresh draw from the day's mix, a repeat is as good as a first view. Where people reload
a page, or come back to it between others, counts scatter far more than draws would, or do not follow the mix.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from topiclib.corpus.blocks import Block, regroup, take
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import merge_samples
from topiclib.inference.initialisation import day_runs, fit_sample
from topiclib.inference.passes import mixes, topics_from

SAMPLE_NON_ZEROS = 25_000
SAMPLE_USERS = 50  # the fewest in the sample
WORK = 150_000  # non-zeros × passes, for the rough topics
PAGES_PER_TOPIC = 2  # a day's pages per rough topic. More topics could explain any burst as a mix

# Both measures are about 1 if views are independent draws. Over these ranges the worth rises from 0 to 1.
SCATTER = (0.15, 0.4)  # the variance of independent draws, over the observed variance
SLOPE = (0.5, 0.8)  # of the regression of observed on expected repeats

# In a dense corpus the same pages are opened daily. Only their counts tell topics, so w stays above 0.
DENSE_COMMON_PAGES = 4  # it is dense if two random days have more pages than this in common
DENSE_REPEATED_SHARE = 0.8  # or if more than this share of a day's pages were opened on the user's day before


def learn_worth(corpus: CorpusData, n_topics: int, seed: int) -> float:
    size = corpus.size
    if size.views == size.non_zeros:
        return 0.0
    fraction = max(SAMPLE_NON_ZEROS / size.non_zeros, SAMPLE_USERS / size.users)
    return corpus.run_on_user_sample(
        seed, (fraction, fraction), partial(_estimate_worth, n_topics=n_topics, seed=seed)
    )


def discount_repeats(block: Block, worth: float) -> Block:
    """The block with each count c replaced by 1 + worth × (c − 1)."""
    if worth == 1:
        return block
    counts = 1 + np.float32(worth) * (block.documents.counts - 1)
    return replace(block, documents=block.documents._replace(counts=counts))


def _estimate_worth(pieces: list[Block], n_topics: int, seed: int) -> float:
    """Estimates w on the odd days of a sample, under rough topics that are fitted to the even days."""
    sample = merge_samples(pieces)
    page_ids, pages = np.unique(sample.documents.pages, return_inverse=True)
    sample = replace(sample, documents=sample.documents._replace(pages=pages.astype(np.int32)))
    measured = np.arange(len(sample.days)) % 2 == 1
    training = sample.take_days(~measured)
    documents = take(sample.documents, np.flatnonzero(measured))
    if not len(training.documents.pages) or not len(documents.pages):
        return 1.0
    run = day_runs(training, least=10 * n_topics)
    pooled = regroup(training.documents, run, run.max() + 1)
    dense = _is_dense(sample)
    pages_per_day = len(pages) // int((np.diff(sample.documents.starts) > 0).sum())
    n_topics = min(n_topics, len(page_ids) if dense else max(pages_per_day // PAGES_PER_TOPIC, 1))
    topics = topics_from(fit_sample(pooled, len(page_ids), n_topics, seed, WORK))
    probabilities = np.einsum("nk,nk->n", mixes(documents, topics)[documents.rows], topics[documents.pages])

    # The mean and the variance of a zero-truncated binomial count.
    views = documents.totals[documents.rows]
    probabilities = np.clip(probabilities, 1e-9, 1 - 1e-9)
    present = -np.expm1(views * np.log1p(-probabilities))
    mean = views * probabilities / present
    variance = mean * (1 - probabilities + views * probabilities - mean)
    explained = (variance.sum() + 1) / (((documents.counts - mean) ** 2).sum() + 1)
    if dense:
        return float(min(explained / SCATTER[1], 1) ** 0.5)
    slope = ((documents.counts - 1) @ (mean - 1) + 1) / (((mean - 1) ** 2).sum() + 1)
    return float(np.interp(explained, SCATTER, (0, 1)) * np.interp(slope, SLOPE, (0, 1)))


def _is_dense(sample: Block) -> bool:
    rows = sample.documents.rows
    pages = sample.documents.pages
    has_day_before = sample.gaps[rows] > 0
    opened_before = sample.documents.counts_at(rows[has_day_before] - 1, pages[has_day_before]) > 0
    in_common = ((np.bincount(pages) / len(sample.days)) ** 2).sum()
    return bool(
        in_common > DENSE_COMMON_PAGES or opened_before.sum() > DENSE_REPEATED_SHARE * len(opened_before)
    )
