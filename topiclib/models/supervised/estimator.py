"""Supervised LDA's fit loop and estimator."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from topiclib.core.numerics.convergence import Callback, Monitor, parameters_per_view
from topiclib.corpus.data import CorpusData
from topiclib.corpus.public import Corpus, data_of
from topiclib.inference import passes, topic_count
from topiclib.inference.initialisation import initial_counts
from topiclib.inference.interface import Factors
from topiclib.inference.momentum import Momentum
from topiclib.inference.page_prior import FLAT, PagePrior
from topiclib.inference.states import Columns
from topiclib.models import training
from topiclib.models.base import TopicModel
from topiclib.models.base_estimator import ReadsPages
from topiclib.models.supervised import final, regression, supervision
from topiclib.models.supervised.factors import SupervisedFactors
from topiclib.models.supervised.outcomes import COLUMNS, label_users
from topiclib.models.supervised.summary import SupervisedSummary

SAMPLE_USERS = 10_000  # in the sample on which the outcomes' weight is chosen
SAMPLE_NON_ZEROS = 500_000


class SupervisedLDA(TopicModel, ReadsPages):
    """Topics that are shaped to predict an outcome of each user (Blei and McAuliffe 2007).

    It takes the arguments of `TopicModel`.

    Example:
        >>> outcomes = pd.DataFrame({"user": ["a", "b"], "outcome": [True, False]})
        >>> SupervisedLDA(n_topics=2).fit(corpus, outcomes).effects().columns.tolist()
        ['topic', 'effect', 'low', 'high']
    """

    kind = "supervised"
    _pools_days = True
    _side_columns = COLUMNS
    _summary = SupervisedSummary

    def fit(self, corpus: Corpus, outcomes: Any = None, *, callback: Callback | None = None) -> Self:
        """Fits the model from scratch.

        Args:
            corpus: The counts to fit. Users with no outcome still help to find the topics.
            outcomes: A frame of user and outcome, which is a number, or true or false. If it has a `day`,
                only the user's views before that count. A warning tells of rows that match no user.
            callback: Called as `callback(iteration, objective)` after each iteration.

        Returns:
            The estimator itself.

        Example:
            >>> outcomes = pd.DataFrame({"user": ["a", "b"], "outcome": [True, False]})
            >>> len(SupervisedLDA(n_topics=2).fit(corpus, outcomes).effects())
            2
        """
        self._result = training.fit_with_side_table(self, data_of(corpus), outcomes, callback)
        return self

    def predict(self, corpus: Corpus) -> Any:
        """Returns user and prediction: the chance of a binary outcome, or the expected number.

        Args:
            corpus: Counts of any users. Activity counts too, so give a span like that before the outcomes.

        Example:
            >>> outcomes = pd.DataFrame({"user": ["a", "b"], "outcome": [True, False]})
            >>> SupervisedLDA(n_topics=2).fit(corpus, outcomes).predict(later)["user"].tolist()
            ['c']
        """
        data = data_of(corpus)
        factors = self._fitted.factors()
        assert isinstance(factors, SupervisedFactors)
        task = partial(factors.predictor.rows, page_ids=self._page_ids(data))
        schema = pa.schema({"user": data.user_type, "prediction": pa.float64()})
        return data.blocks().table(task, schema).frame()

    def effects(self) -> Any:
        """Returns topic, effect, low and high, which bound an 80% interval.

        An effect compares a user who reads only that topic with one who reads all topics evenly, and is as
        active. It is in log odds, or in the outcome's own units.
        """
        return self._fitted.table("effects").frame()

    def _choose(self, corpus: CorpusData, max_topics: int) -> topic_count.Choice:
        users, _ = label_users(corpus.bounded)
        choice = topic_count.choose(users, self.seed, max_topics, pool_days=False)
        users.blocks().release()
        return choice

    def _fit(
        self, corpus: CorpusData, n_topics: int, monitor: Monitor, prior: PagePrior = FLAT
    ) -> tuple[Factors, np.ndarray]:
        users, outcome = label_users(corpus.bounded)
        blocks = users.blocks()
        counts = initial_counts(users, n_topics, self.seed, prior)
        fraction = users.size.sampling_rate(SAMPLE_USERS, SAMPLE_NON_ZEROS, least=200)
        counts, task, validated = users.run_on_user_sample(
            self.seed, (fraction, fraction), partial(supervision.start, counts=counts, outcome=outcome)
        )
        momentum = Momentum.from_counts(prior.apply(counts))
        coefficients = validated.coefficients
        checkpoint = monitor.resume()
        if checkpoint:
            momentum = Momentum.from_checkpoint(checkpoint)
            coefficients = checkpoint["coefficients"]
        noise = parameters_per_view(users.page_totals.views, n_topics)
        while True:
            sums = blocks.sum_by_page(
                partial(task.expect, coefficients=coefficients, weight=validated.weight), momentum.phi
            )
            coefficients = regression.newton_step(coefficients, sums.regression_sums, outcome)
            objective = sums.log_probability / sums.views - validated.weight * sums.loss / outcome.users
            counts = prior.apply(sums.page_counts)
            if monitor.done(objective, noise=noise):
                break
            momentum = momentum.update(counts, monitor.objectives)
            monitor.offer_checkpoint(**momentum._asdict(), coefficients=coefficients)
        order, shares = passes.largest_first(counts.sum(axis=0, dtype=np.float64))
        counts = counts[:, order]
        factors = final.fit_factors(blocks, counts, task, validated)
        blocks.release()
        return factors, shares

    def _restore(self, matrices: Columns, learned: dict[str, Any]) -> Factors:
        return SupervisedFactors.read(matrices, learned)
