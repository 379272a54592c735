"""Fits the outcomes to the final topics, as a prediction will see them: without any user's own outcome."""

from functools import partial

import numpy as np

from topiclib.core.numerics.simd import padded
from topiclib.corpus.blocks import Block
from topiclib.engines import Blocks
from topiclib.inference import passes
from topiclib.models.supervised import regression
from topiclib.models.supervised.factors import Predictor, SupervisedFactors
from topiclib.models.supervised.regression import OTHERS, Outcome, RegressionSums
from topiclib.models.supervised.supervision import SupervisedPass, Supervision

TOPIC_ERROR = 0.015  # of an effect's size, for errors in the topics. The figure comes from simulations

Examples = tuple[np.ndarray, np.ndarray]


def factors(
    blocks: Blocks[Block], counts: np.ndarray, task: SupervisedPass, chosen: Supervision
) -> SupervisedFactors:
    topics = passes.topics_from(counts)
    (outcome, n_topics, prior) = task
    examples = blocks.map(partial(task.examples, phi=padded(topics)))
    effects = _effects(examples, n_topics, outcome, chosen)
    predictor = Predictor(topics, prior, _predicting(examples, n_topics, outcome, chosen.kept), outcome)
    examples.release()
    validation = {"outcome_weight": float(chosen.weight)}
    if chosen.score is not None:
        validation["outcome_auc" if outcome.is_binary else "outcome_r2"] = chosen.score
    return SupervisedFactors(counts, predictor, effects, validation)


def _effects(examples: Blocks[Examples], n_topics: int, outcome: Outcome, chosen: Supervision) -> np.ndarray:
    """With their standard errors. Shares sum to one, so an effect is against the average topic."""
    coefficients, sums = regression.solved(
        lambda at: examples.sum(partial(_linear, coefficients=at, outcome=outcome)),
        np.zeros(n_topics + OTHERS),
        outcome,
    )
    centring = np.eye(n_topics, n_topics + OTHERS)
    centring[:, :n_topics] -= 1 / n_topics
    effects = centring @ coefficients
    variances = np.diag(centring @ regression.covariance(sums, outcome) @ centring.T)
    errors = np.sqrt(np.maximum(variances, 0) + (chosen.kept_variance + TOPIC_ERROR**2) * effects**2)
    return np.array([chosen.kept * effects, errors]) * (1 if outcome.is_binary else outcome.deviation)


def _predicting(examples: Blocks[Examples], n_topics: int, outcome: Outcome, kept: float) -> np.ndarray:
    """The coefficients of a prediction. If those of the topics are rescaled, the others are fitted again."""
    coefficients, _ = regression.solved(
        lambda at: examples.sum(partial(_curved, coefficients=at, outcome=outcome)),
        np.zeros(2 * n_topics + OTHERS),
        outcome,
    )
    if kept == 1:
        return coefficients
    of_topics = kept * coefficients[:-OTHERS]

    def sums_of(others: np.ndarray) -> RegressionSums:
        gradient, *matrices, loss = examples.sum(
            partial(_curved, coefficients=np.append(of_topics, others), outcome=outcome)
        )
        information, scatter = (matrix[-OTHERS:, -OTHERS:] for matrix in matrices)
        return RegressionSums(gradient[-OTHERS:], information, scatter, loss)

    return np.append(of_topics, regression.solved(sums_of, np.zeros(OTHERS), outcome)[0])


def _linear(examples: Examples, coefficients: np.ndarray, outcome: Outcome) -> RegressionSums:
    return regression.sums_at(coefficients, *examples, outcome)


def _curved(examples: Examples, coefficients: np.ndarray, outcome: Outcome) -> RegressionSums:
    return regression.sums_at(coefficients, regression.with_roots(examples[0]), examples[1], outcome)
