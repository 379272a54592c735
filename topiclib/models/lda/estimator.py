"""LDA's fit loop and estimator."""

from __future__ import annotations

from functools import partial

import numpy as np

from topiclib.corpus import Corpus
from topiclib.models import tables
from topiclib.models.base import Factors, TopicModel, largest_first
from topiclib.models.compiled import padded
from topiclib.models.convergence import Monitor
from topiclib.models.lda import passes
from topiclib.models.lda.start import first_counts


class LDA(TopicModel):
    """Latent Dirichlet allocation. A document is one user's day, and days are independent."""

    kind = "lda"

    def _fit(self, corpus: Corpus, monitor: Monitor) -> Factors:
        blocks, n_topics = corpus._blocks(), self.n_topics
        page_counts: np.ndarray = first_counts(corpus, n_topics, self.seed)
        while True:
            phi = padded(passes.topics_from(page_counts))
            sums = blocks.sum(partial(passes.expect_block, phi=phi, n_topics=n_topics))
            page_counts = sums.page_counts
            if monitor.done(sums.log_probability / sums.views):
                break

        page_counts = page_counts[:, largest_first(page_counts)]
        topics = passes.topics_from(page_counts)
        mixes = partial(passes.mixes, phi=padded(topics), n_topics=n_topics)
        return Factors(
            topics=topics,
            topic_views=page_counts.sum(axis=0),
            mixes=tables.mixes(blocks, mixes, corpus._user_type),
            users=tables.users(blocks, None, (), corpus._user_type),
            learned={},
        )
