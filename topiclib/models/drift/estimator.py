"""The drift model's fit loop and estimator."""

from __future__ import annotations

from functools import partial

from topiclib.corpus import Corpus
from topiclib.corpus.base import Size
from topiclib.models import tables
from topiclib.models.base import Factors, TopicModel, largest_first
from topiclib.models.compiled import padded
from topiclib.models.convergence import Monitor
from topiclib.models.drift import passes
from topiclib.models.drift.population import GRID, Population
from topiclib.models.lda.passes import topics_from
from topiclib.models.lda.start import first_counts

REFRESH_EVERY = 5  # iterations; weighing each user's mobility costs several passes
SAMPLE_DAYS = 3_000  # user-days of returning users, and as many of one-day users, teach the population
SAMPLE_USERS = 100  # but no fewer returning users than this


class DriftModel(TopicModel):
    """Fixed topics, and mixes that move: θ_t = (1 − λ) θ_{t−1} + λ π_t.

    Each user has a mobility λ, and a long-run taste around which the directions π_t are drawn.
    `users()` adds mobility and its 80% interval, mobility_low and mobility_high.
    """

    kind = "drift"

    def _fit(self, corpus: Corpus, monitor: Monitor) -> Factors:
        blocks = stateless = corpus._blocks()
        page_counts = first_counts(corpus, self.n_topics, self.seed)
        topic_views = page_counts.sum(axis=0) + 1
        population = Population.guess(topic_views / topic_views.sum())
        fractions = _sample_fractions(corpus._size)
        pick = partial(passes.pick_users, seed=self.seed, fractions=fractions)
        while True:
            phi = padded(topics_from(page_counts))
            if monitor.iterations % REFRESH_EVERY == 0:
                learn = partial(passes.learn_population, phi=phi, population=population, fractions=fractions)
                population = blocks.gather(pick, learn)
                previous = blocks
                blocks = previous.map(partial(passes.refresh_mobility, phi=phi, population=population))
                if previous is not stateless:
                    previous.release()
            sums = blocks.sum(partial(passes.expect, phi=phi, population=population))
            page_counts = sums.page_counts
            population = population._replace(mean=sums.user_mixes / sums.user_mixes.sum(), worth=sums.worth)
            if monitor.done(sums.log_probability / sums.views, span=REFRESH_EVERY):
                break

        order = largest_first(page_counts)
        page_counts, population = page_counts[:, order], population._replace(mean=population.mean[order])
        topics = topics_from(page_counts)
        mixes = partial(passes.mixes, phi=padded(topics), population=population)
        return Factors(
            topics=topics,
            topic_views=page_counts.sum(axis=0),
            mixes=tables.mixes(blocks, mixes, corpus._user_type),
            users=tables.users(blocks, passes.mobility, passes.MOBILITY_COLUMNS, corpus._user_type),
            learned={
                "mean_mix": population.mean.tolist(),
                "worth": population.worth,
                "spread": population.spread.tolist(),
                "mobility_grid": GRID.tolist(),
                "mobility_log_prior": population.log_prior.tolist(),
            },
        )


def _sample_fractions(size: Size) -> tuple[float, float]:
    """Of one-day users and of returning ones. The few who return must not be crowded out of the sample."""
    returning_users, returning_days = size.users - size.one_day_users, size.documents - size.one_day_users
    returning = max(SAMPLE_DAYS / max(returning_days, 1), SAMPLE_USERS / max(returning_users, 1))
    return min(SAMPLE_DAYS / max(size.one_day_users, 1), 1.0), min(returning, 1.0)
