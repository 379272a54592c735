"""Chooses the number of topics by held-out prediction on a sample, in one task."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents, regroup
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import merge_samples
from topiclib.inference.initialisation import day_runs, fit_sample
from topiclib.inference.passes import FORECAST_PRIOR, mixes, topics_from

CANDIDATES = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 32, 40, 50, 64, 80, 100, 128, 160, 200)
MANY_TOPICS = (
    50  # from here on candidates are expensive, and each must clearly do better for the search to go on
)
DUPLICATE_OVERLAP = 0.9  # two topics with this much probability in common are duplicates
SAMPLE_NON_ZEROS = 300_000
WORK = 4_000_000  # non-zeros × passes, for each candidate
HELD_OUT = 0.25
PATIENCE = 3  # candidates in a row that do no better
NEGLIGIBLE = 0.002  # of log probability per view
CLEAR_GAIN = 0.1
TOPIC_COST = 0.003  # of log probability per view, which each topic must earn
FEW_TOPICS = 6  # up to here a topic need only gain beyond chance
BANDWIDTH = 0.6  # of the smoothing, in the log of the number of topics
FLAT_SEARCH = 25  # topics, up to which the search goes without one


class Choice(NamedTuple):
    n_topics: int
    perplexities: dict[int, float]  # of each candidate that was tried


def choose(corpus: CorpusData, seed: int, max_topics: int, pool_days: bool) -> Choice:
    """Chooses at most `max_topics` topics. With `pool_days`, a document is a run of one user's days."""
    fraction = max(SAMPLE_NON_ZEROS / corpus.size.non_zeros, 100 / corpus.size.users)
    return corpus.run_on_user_sample(
        seed,
        (fraction, fraction),
        partial(_choose, n_pages=corpus.n_pages, seed=seed, max_topics=max_topics, pool_days=pool_days),
    )


def _choose(picks: list[Block], n_pages: int, seed: int, max_topics: int, pool_days: bool) -> Choice:
    training, held_out = _split(merge_samples(picks), pool_days, np.random.default_rng(seed))
    is_trained_page = np.bincount(training.pages, minlength=n_pages)[held_out.pages] > 0
    scored = is_trained_page & (training.totals[held_out.rows] > 0)
    rows = held_out.rows[scored]
    pages = held_out.pages[scored]
    counts = held_out.counts[scored]

    def score(n_topics: int) -> np.ndarray:
        topics = topics_from(fit_sample(training, n_pages, n_topics, seed, WORK))
        predicted = np.einsum("nk,nk->n", mixes(training, topics, FORECAST_PRIOR)[rows], topics[pages])
        return np.bincount(rows, counts * np.log(predicted)) / counts.sum()

    return search_topic_count(score if scored.any() else None, max_topics)


def search_topic_count(score: Callable[[int], np.ndarray] | None, max_topics: int) -> Choice:
    """The fewest topics that predict within a standard error of the best, and that each earn their cost.

    `score` gives independent parts of the log probability per held-out view. It is None if there are none.
    """
    if max_topics < 2 or score is None:
        return Choice(min(max_topics, CANDIDATES[0]), {})
    scores: dict[int, np.ndarray] = {}
    for n_topics in (candidate for candidate in CANDIDATES if candidate <= max_topics):
        scores[n_topics] = score(n_topics)
        best = max(scores, key=lambda candidate: scores[candidate].sum())
        # While there is no clear gain, the curve's ups and downs are those of its starts, and no peak.
        has_gained = scores[best].sum() - scores[CANDIDATES[0]].sum() >= CLEAR_GAIN
        if sum(candidate > best for candidate in scores) >= PATIENCE and (
            has_gained or n_topics >= FLAT_SEARCH
        ):
            break
        if n_topics >= MANY_TOPICS:
            best_before = max(terms.sum() for terms in list(scores.values())[:-1])
            if scores[n_topics].sum() < best_before + TOPIC_COST * (n_topics - list(scores)[-2]):
                break

    def is_near_best(n_topics: int) -> bool:
        losses = scores[best] - scores[n_topics]
        return losses.sum() <= max(losses.std() * np.sqrt(len(losses)), NEGLIGIBLE)

    perplexities = {n_topics: float(np.exp(-terms.sum())) for n_topics, terms in scores.items()}
    chosen = next(filter(is_near_best, scores))
    totals = {n_topics: float(terms.sum()) for n_topics, terms in scores.items()}
    fewer = [total for n_topics, total in totals.items() if n_topics < chosen]
    if fewer and totals[chosen] - max(fewer) < CLEAR_GAIN:
        chosen = min(chosen, max(_smoothed_optimum(totals), FEW_TOPICS))
    return Choice(chosen, perplexities)


def _smoothed_optimum(scores: dict[int, float]) -> int:
    """The number past which a topic gains less than it costs, on a local linear fit of the scores.

    On real sites the curve has no sharp peak, and its highest point is a matter of chance.
    """
    numbers = np.arange(min(scores), max(scores) + 1)
    smoothed = []
    for number in numbers:
        distances = np.log(np.array(list(scores)) / number)
        weights = np.exp(-((distances / BANDWIDTH) ** 2) / 4)
        smoothed.append(np.polyfit(distances, list(scores.values()), 1, w=weights)[1])
    return int(numbers[np.argmax(smoothed - TOPIC_COST * numbers)])


def count_distinct_topics(topics: np.ndarray) -> int:
    """The number of columns of a (pages, topics) matrix that do not duplicate an earlier one."""
    roots = np.sqrt(topics)
    close = np.argwhere(np.tril(roots.T @ roots >= DUPLICATE_OVERLAP, -1))  # an upper bound on the overlap
    duplicates = {
        later
        for later, earlier in close
        if topics[:, [later, earlier]].min(axis=1).sum() >= DUPLICATE_OVERLAP
    }
    return topics.shape[1] - len(duplicates)


def _split(sample: Block, pool_days: bool, rng: np.random.Generator) -> tuple[Documents, Documents]:
    """Splits into training and held-out views: whole days of a pooled run, or else whole pages of a day.

    A page's reloads stay on one side, since predicting them is trivial.
    """
    run = day_runs(sample, least=100) if pool_days else np.arange(len(sample.days))
    documents = sample.documents
    rows = sample.documents.rows
    by_day = rng.random(len(run)) < HELD_OUT
    by_page = rng.random(len(rows)) < HELD_OUT
    hidden = np.where((np.bincount(run)[run] > 1)[rows], by_day[rows], by_page)
    training, held_out = (
        regroup(documents._replace(counts=documents.counts * part), run, run.max(initial=-1) + 1)
        for part in (~hidden, hidden)
    )
    return training, held_out
