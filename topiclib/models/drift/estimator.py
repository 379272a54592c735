"""The drift model's fit loop and estimator."""

from __future__ import annotations

from functools import partial
from typing import Literal, get_args

import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.base import Size
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import pick_users
from topiclib.engines import Engine
from topiclib.models import intervals, tables
from topiclib.models.base import TopicModel, one_of
from topiclib.models.compiled import padded
from topiclib.models.convergence import Monitor
from topiclib.models.drift import passes
from topiclib.models.drift.population import Form, Population
from topiclib.models.lda.passes import PAGE_PRIOR, topics_from
from topiclib.models.lda.start import first_counts_pooled
from topiclib.models.mixer import Columns
from topiclib.models.results import Factors, largest_first

REFRESH_EVERY = 5  # iterations; weighing each user's mobility costs several passes
FIRST_ROUNDS = 3  # of learning the population, from its first guess
SAMPLE_DAYS = 3_000  # user-days of returning users, and as many of one-day users, teach the population
SAMPLE_USERS = 100  # but no fewer returning users than this


class DriftModel(TopicModel):
    """Fixed topics, and mixes that move: θ_t = (1 − λ) θ_{t−1} + λ π_t.

    In the form "own-taste", each user has a mobility λ, and a long-run taste around which the directions π_t
    are drawn. In "shared", all have the same taste. In "bursty", λ is drawn anew each day.
    """

    kind = "drift"
    _pools_days = True

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        *,
        form: Form = "own-taste",
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(n_topics, seed, max_iterations=max_iterations, tolerance=tolerance)
        self.form = one_of("form", form, get_args(Form))

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        blocks = stateless = corpus._blocks()
        page_counts = first_counts_pooled(corpus, n_topics, self.seed)
        topic_views = page_counts.sum(axis=0) + 1
        population = Population.guess(self.form, topic_views / topic_views.sum())
        fractions = _sample_fractions(corpus._size)
        pick = partial(pick_users, draws=corpus._draws(self.seed), fractions=fractions)
        while True:
            phi = padded(topics_from(page_counts))
            if monitor.iterations % REFRESH_EVERY == 0:
                learn = partial(passes.learn_population, phi=phi, population=population, fractions=fractions)
                population = blocks.gather(
                    pick, partial(learn, rounds=1 if monitor.iterations else FIRST_ROUNDS)
                )
                previous = blocks
                blocks = previous.map(partial(passes.refresh_mobility, phi=phi, population=population))
                if previous is not stateless:
                    previous.release()
            sums = blocks.sum(partial(passes.expect, phi=phi, population=population))
            page_counts, population = sums.page_counts, sums.applied_to(population)
            if monitor.done(sums.log_probability / sums.views, span=REFRESH_EVERY):
                break

        order, shares = largest_first(page_counts.sum(axis=0))
        population = population._replace(mean=population.mean[order])
        mixer = passes.DriftMixer(topics_from(page_counts[:, order]), population)
        own = {"topics": partial(_topics_with_intervals, blocks, mixer, corpus._vocabulary.pages)}
        return Factors(mixer, mixer, blocks, shares, {"topics": mixer.topics}, population.to_json(), own)

    def _mixer(self, parameters: Columns) -> passes.DriftMixer:
        return passes.DriftMixer(parameters["topics"], Population.from_json(self._fitted.record.learned))


def _topics_with_intervals(blocks: Engine[Block], mixer: passes.DriftMixer, pages: pa.Array) -> pa.Table:
    """The information on φ_vk is Σ c γ² / φ², so a view that several topics could explain counts for less."""
    sums = blocks.sum(
        partial(passes.expect, phi=padded(mixer.topics), population=mixer.population, squares=True)
    )
    strength = (mixer.population.worth * sums.page_squares + PAGE_PRIOR) / mixer.topics
    low, high = intervals.beta(mixer.topics, strength)
    return tables.topics({"probability": mixer.topics, "low": low, "high": high}, pages)


def _sample_fractions(size: Size) -> tuple[float, float]:
    """Of one-day users and of returning ones. The few who return must not be crowded out of the sample."""
    returning_users, returning_days = size.users - size.one_day_users, size.documents - size.one_day_users
    returning = max(SAMPLE_DAYS / max(returning_days, 1), SAMPLE_USERS / max(returning_users, 1))
    return min(SAMPLE_DAYS / max(size.one_day_users, 1), 1.0), min(returning, 1.0)
