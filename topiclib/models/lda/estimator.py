"""LDA's fit loop and estimator."""

from __future__ import annotations

from functools import partial

from topiclib.corpus import Corpus
from topiclib.models.base import TopicModel
from topiclib.models.convergence import Monitor, noise_of
from topiclib.models.lda import passes
from topiclib.models.lda.learner import LdaLearner
from topiclib.models.lda.momentum import Course
from topiclib.models.lda.start import first_counts
from topiclib.models.mixer import Columns
from topiclib.models.results import Factors, largest_first


class LDA(TopicModel):
    """Latent Dirichlet allocation. A document is one user's day, and days are independent."""

    kind = "lda"

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        corpus = corpus._bounded
        blocks, kept = corpus._blocks(), monitor.resume()
        course = Course.resumed(kept) if kept else Course.starting(first_counts(corpus, n_topics, self.seed))
        noise = noise_of(corpus._page_totals.views, n_topics)
        while True:
            sums = blocks.sum(partial(passes.expect_block, phi=course.phi, n_topics=n_topics))
            if monitor.done(sums.log_probability / sums.views, noise=noise):
                break
            course = course.after(sums.page_counts, monitor.objectives)
            monitor.keep(**course._asdict())

        page_counts = sums.page_counts
        order, shares = largest_first(page_counts.sum(axis=0))
        return LdaLearner(page_counts[:, order]).factors(shares, corpus._vocabulary.pages)

    def _mixer(self, parameters: Columns) -> passes.LdaMixer:
        return passes.LdaMixer(passes.topics_from(parameters["counts"]))

    def _learner(self, parameters: Columns) -> LdaLearner:
        return LdaLearner(parameters["counts"])
