"""The drift model's fit loop and estimator."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal, get_args

from topiclib.corpus import Corpus
from topiclib.corpus.base import Size
from topiclib.corpus.sampling import pick_users
from topiclib.models.base import TopicModel
from topiclib.models.checks import one_of
from topiclib.models.convergence import Monitor, noise_of
from topiclib.models.drift import passes
from topiclib.models.drift.learner import DriftLearner
from topiclib.models.drift.population import Form, Population
from topiclib.models.lda.momentum import Course
from topiclib.models.lda.passes import topics_from
from topiclib.models.lda.start import first_counts_pooled
from topiclib.models.mixer import Columns
from topiclib.models.padding import padded
from topiclib.models.results import Factors, largest_first

if TYPE_CHECKING:
    from matplotlib.figure import Figure

REFRESH_EVERY = 8  # iterations; weighing each user's mobility costs two passes
SPAN = 3  # iterations that must agree. One more refresh falls within the first such
FIRST_ROUNDS = 3  # of learning the population, from its first guess
SAMPLE_DAYS = 3_000  # user-days of returning users, and as many of one-day users, teach the population
SAMPLE_TOPICS = 8  # beyond these, each day tells more, and down to a third of them serve
SAMPLE_USERS = 100  # but no fewer returning users than this


class DriftModel(TopicModel):
    """Fixed topics, and mixes that move: θ_t = (1 − λ) θ_{t−1} + λ π_t.

    In the form "own-taste", each user has a mobility λ, and a long-run taste around which the directions π_t
    are drawn. In "shared", all have the same taste. In "bursty", λ is drawn anew each day.
    """

    kind = "drift"
    _pools_days = True
    _sums = 2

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

    def plot_mobility(self) -> Figure:
        """The spread of mobility among returning users."""
        return self._plot("mobility")

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        blocks = stateless = corpus._blocks()
        if kept := monitor.resume():
            course = Course.resumed(kept)
            population = Population(self.form, kept["mean"], kept["coordinates"], float(kept["worth"]))
        else:
            course = Course.starting(first_counts_pooled(corpus, n_topics, self.seed))
            topic_views = course.page_counts.sum(axis=0) + 1
            population = Population.guess(self.form, topic_views / topic_views.sum())
        fractions, noise = (
            _sample_fractions(corpus._size, n_topics),
            noise_of(corpus._vocabulary.views, n_topics),
        )
        pick = partial(pick_users, draws=corpus._draws(self.seed), fractions=fractions)
        while True:
            phi = course.phi
            if monitor.iterations % REFRESH_EVERY == 0 or monitor.iterations == SPAN:
                if blocks is not stateless:
                    blocks.release()
                    _, mean, coordinates, worth = population
                    monitor.keep(**course._asdict(), mean=mean, coordinates=coordinates, worth=worth)
                learn = partial(passes.learn_population, phi=phi, population=population, fractions=fractions)
                population = stateless.gather(
                    pick, partial(learn, rounds=1 if monitor.iterations else FIRST_ROUNDS)
                )
                # Each refresh starts afresh, so that a checkpoint needs nothing of any user.
                blocks = stateless.map(partial(passes.refresh_mobility, phi=phi, population=population))
            sums = blocks.sum(partial(passes.expect, phi=phi, population=population))
            page_counts, population = sums.page_counts, sums.applied_to(population)
            if monitor.done(sums.log_probability / sums.views, SPAN, noise):
                break
            course = course.after(page_counts, monitor.objectives)

        order, shares = largest_first(page_counts.sum(axis=0))
        page_counts, population = page_counts[:, order], population._replace(mean=population.mean[order])
        phi, previous = padded(topics_from(page_counts)), blocks
        blocks = previous.map(partial(passes.refresh_mobility, phi=phi, population=population))
        previous.release()
        sums = blocks.sum(partial(passes.expect, phi=phi, population=population, squares=True))
        learner = DriftLearner(page_counts, sums.page_squares, population)
        return learner.factors(shares, corpus._vocabulary.pages)._replace(blocks=blocks)

    def _mixer(self, parameters: Columns) -> passes.DriftMixer:
        return passes.DriftMixer(topics_from(parameters["counts"]), self._learner(parameters).population)

    def _learner(self, parameters: Columns) -> DriftLearner:
        population = Population.from_json(self._fitted.record.learned)
        return DriftLearner(parameters["counts"], parameters["squares"], population)


def _sample_fractions(size: Size, n_topics: int) -> tuple[float, float]:
    """Of one-day users and of returning ones. The few who return must not be crowded out of the sample."""
    returning_users, returning_days = size.users - size.one_day_users, size.documents - size.one_day_users
    days = SAMPLE_DAYS * min(max(SAMPLE_TOPICS / n_topics, 1 / 3), 1)
    returning = max(days / max(returning_days, 1), SAMPLE_USERS / max(returning_users, 1))
    return min(days / max(size.one_day_users, 1), 1.0), min(returning, 1.0)
