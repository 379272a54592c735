"""The drift model's fit: first the topics, and then the site's trend and the population under those topics.

The topics are learned without the trend. With it, they would turn from interests into periods of time on any
site whose pages come and go.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from topiclib.core.numerics.convergence import Monitor, noise_of
from topiclib.core.numerics.simd import padded
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.engines import Blocks
from topiclib.inference.momentum import Momentum
from topiclib.inference.passes import largest_first, topics_from
from topiclib.inference.start import first_counts_pooled
from topiclib.models.drift import passes, repeats, sample, shuffle
from topiclib.models.drift.factors import DriftFactors
from topiclib.models.drift.passes import DriftSums, Parameters
from topiclib.models.drift.population import Form, Population
from topiclib.models.drift.trend import Trend, returning_days

FIRST_ROUNDS = 2  # of learning the population, from its first guess
TREND_PASSES = 4
PILOT_DAYS = 2_000  # of the final sample bring the population near its optimum, before all of it is used


class SampleSize(NamedTuple):
    days: int  # of returning users, and at most as many of one-day users
    users: int  # but no fewer returning users than this

    def fractions(self, corpus: CorpusData) -> tuple[float, float]:
        """The shares to sample of one-day users and of returning ones, who must not be crowded out."""
        size = corpus.size
        users = size.users - size.one_day_users
        days = size.documents - size.one_day_users
        returning = max(self.days / max(days, 1), self.users / max(users, 1))
        return min(min(self.days, ONE_DAY_USERS) / max(size.one_day_users, 1), 1.0), min(returning, 1.0)


ONE_DAY_USERS = 1_500
ROUGH = SampleSize(days=1_200, users=40)  # enough for the topics' sake
FINAL = SampleSize(days=10_000, users=100)


class Training(NamedTuple):
    """A corpus as the fit reads it: with repeats at their worth, and no user counting for too much.

    Its pages are in order of their visits. So where repeats are worth nothing, they change nothing at all.
    """

    corpus: CorpusData
    page_ids: np.ndarray  # for each page of the given corpus, its id in this one
    repeat_worth: float

    @classmethod
    def of(cls, corpus: CorpusData, n_topics: int, seed: int) -> Training:
        worth = repeats.learn_worth(corpus.bounded, n_topics, seed)
        corpus = corpus.readers
        by_name = np.array(pc.sort_indices(corpus.page_names))
        page_ids = np.argsort(by_name[np.argsort(-corpus.page_totals.visits[by_name], kind="stable")])
        return cls(corpus.mapped(partial(_as_read, page_ids=page_ids, worth=worth)).bounded, page_ids, worth)


def fit(
    corpus: CorpusData, n_topics: int, form: Form, seed: int, monitor: Monitor
) -> tuple[DriftFactors, np.ndarray]:
    """The model, and its topics' shares of the views."""
    training = Training.of(corpus, n_topics, seed)
    page_counts, population, blocks = _fit_topics(training, n_topics, form, seed, monitor)
    order, shares = largest_first(page_counts.sum(axis=0, dtype=np.float64))
    page_counts = page_counts[:, order]
    population = population._replace(mean=population.mean[order])

    parameters = Parameters(padded(topics_from(page_counts)), population, Trend.none(n_topics))
    squares = _pass(blocks, passes.expect_squares, parameters).page_squares
    parameters = _fit_trend(training.corpus, blocks, parameters)
    blocks.release()
    fractions = FINAL.fractions(training.corpus)
    population, trend, verdict = training.corpus.on_users(
        seed, fractions, partial(_conclude, parameters=parameters, fractions=fractions, seed=seed)
    )
    given = training.page_ids
    return DriftFactors(page_counts[given], squares[given], population, trend, verdict), shares


def _pass(
    blocks: Blocks[Block], task: Callable[[Block, Parameters], DriftSums], parameters: Parameters
) -> DriftSums:
    phi, population, trend = parameters
    return blocks.sum_by_page(partial(_on_block, task, population, trend), phi)


def _on_block(
    task: Callable[[Block, Parameters], DriftSums],
    population: Population,
    trend: Trend,
    block: Block,
    phi: np.ndarray,
) -> DriftSums:
    return task(block, Parameters(phi, population, trend))


def _as_read(block: Block, page_ids: np.ndarray, worth: float) -> Block:
    return repeats.discounted(block.renumbered(page_ids), worth)


def _fit_topics(
    training: Training, n_topics: int, form: Form, seed: int, monitor: Monitor
) -> tuple[np.ndarray, Population, Blocks[Block]]:
    """The expected page counts, a rough population, and the blocks with its mobility as everybody's."""
    corpus = training.corpus
    no_trend = Trend.none(n_topics)
    if kept := monitor.resume():
        momentum = Momentum.resumed(kept)
        population = Population.guess(form, kept["mean"]).at(kept["point"])
        population = population._replace(worth=float(kept["worth"]))
    else:
        momentum = Momentum.starting(first_counts_pooled(corpus, n_topics, seed))
        topic_views = momentum.page_counts.sum(axis=0, dtype=np.float64) + 1
        fractions = ROUGH.fractions(corpus)
        first = Parameters(momentum.phi, Population.guess(form, topic_views / topic_views.sum()), no_trend)
        population = corpus.on_users(
            seed,
            fractions,
            partial(sample.learn_population, parameters=first, fractions=fractions, rounds=FIRST_ROUNDS),
        )
    population = population._replace(repeat_worth=training.repeat_worth)
    blocks = corpus.blocks().map(partial(passes.with_prior_mobility, population=population))
    noise = noise_of(corpus.page_totals.views, n_topics)
    while True:
        sums = _pass(blocks, passes.expect, Parameters(momentum.phi, population, no_trend))
        population = sums.applied_to(population)
        if monitor.done(sums.log_probability / sums.views, noise=noise):
            return sums.page_counts, population, blocks
        momentum = momentum.update(sums.page_counts, monitor.objectives)
        monitor.keep(
            **momentum._asdict(), mean=population.mean, point=population.point, worth=population.worth
        )


def _fit_trend(corpus: CorpusData, blocks: Blocks[Block], parameters: Parameters) -> Parameters:
    first, last = corpus.day_numbers
    returning = blocks.sum(partial(returning_days, first=first, last=last))
    days = (first + np.flatnonzero(returning)).astype(np.int32)
    parameters = parameters._replace(trend=Trend.flat(days, len(parameters.population.mean)))
    for _ in range(TREND_PASSES if len(days) else 0):
        sums = _pass(blocks, passes.expect_trend, parameters)
        parameters = parameters._replace(
            population=sums.applied_to(parameters.population), trend=parameters.trend.refitted(sums.totals)
        )
    return parameters


def _conclude(
    picks: list[Block], parameters: Parameters, fractions: tuple[float, float], seed: int
) -> tuple[Population, Trend, shuffle.ShuffleTest]:
    """The trend is kept if it predicts the sample's days better than its users' own moves do without it."""
    users = sample.UserSample.of(picks, fractions)
    some, share = users.first(PILOT_DAYS)
    both = parameters, parameters._replace(trend=Trend.none(len(parameters.population.mean)))
    with_trend, without = (one._replace(population=some.learned(one, rounds=1)) for one in both)
    gain = some.evidence(with_trend) - some.evidence(without)
    parameters = with_trend if gain > with_trend.trend.freedom * fractions[1] * share else without
    verdict = users.shuffled(with_trend, seed)
    if verdict.absent:  # a mix that is renewed daily, from a taste that holds still, would fit them too
        parameters = parameters._replace(population=parameters.population.still())
    for part in (some, users):
        parameters = parameters._replace(population=part.learned(parameters, rounds=1))
    return parameters.population, parameters.trend, verdict
