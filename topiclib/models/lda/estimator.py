"""LDA's fit loop and estimator."""

from __future__ import annotations

from functools import partial

from topiclib.corpus import Corpus
from topiclib.models.base import TopicModel
from topiclib.models.convergence import Monitor
from topiclib.models.lda import passes
from topiclib.models.lda.learner import LdaLearner
from topiclib.models.lda.start import first_counts
from topiclib.models.mixer import Columns
from topiclib.models.padding import padded
from topiclib.models.results import Factors, largest_first


class LDA(TopicModel):
    """Latent Dirichlet allocation. A document is one user's day, and days are independent."""

    kind = "lda"

    def _fit(self, corpus: Corpus, n_topics: int, monitor: Monitor) -> Factors:
        blocks, kept = corpus._blocks(), monitor.resume()
        page_counts = kept["page_counts"] if kept else first_counts(corpus, n_topics, self.seed)
        while True:
            phi = padded(passes.topics_from(page_counts))
            sums = blocks.sum(partial(passes.expect_block, phi=phi, n_topics=n_topics))
            page_counts = sums.page_counts
            if monitor.done(sums.log_probability / sums.views):
                break
            monitor.keep(page_counts=page_counts)

        order, shares = largest_first(page_counts.sum(axis=0))
        return LdaLearner(page_counts[:, order]).factors(shares, corpus._vocabulary.pages)

    def _mixer(self, parameters: Columns) -> passes.LdaMixer:
        return passes.LdaMixer(passes.topics_from(parameters["counts"]))

    def _learner(self, parameters: Columns) -> LdaLearner:
        return LdaLearner(parameters["counts"])
