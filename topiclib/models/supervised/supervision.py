"""How outcomes shape the topics, and how far they should.

A user's views lean towards the topics that would have predicted their outcome better. In Blei and McAuliffe's
model one outcome weighs as much as one view, and so changes next to nothing. Here its weight is chosen by
cross-validation, and is zero unless it clearly helps.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.sampling import in_one_order
from topiclib.engines.local import side_by_side
from topiclib.inference import passes
from topiclib.inference.momentum import carried_on
from topiclib.models.supervised import regression
from topiclib.models.supervised.outcomes import outcomes_and_days
from topiclib.models.supervised.regression import OTHERS, Outcome, RegressionSums
from topiclib.numerics.blas import one_blas_thread
from topiclib.numerics.simd import padded

WEIGHTS = (1.0, 3.0)
FOLDS = 4
PASSES = 6  # for each weight, from the topics of the one before
MOMENTUM = 0.5
CLEAR = 1.5  # standard errors by which a weight must beat none
LEAST_USERS = 40  # with an outcome, for folds to tell anything


class SupervisedSums(NamedTuple):
    page_counts: np.ndarray
    log_probability: float
    views: float
    gradient: np.ndarray
    information: np.ndarray
    scatter: np.ndarray
    loss: float

    @property
    def of_outcomes(self) -> RegressionSums:
        return RegressionSums(self.gradient, self.information, self.scatter, self.loss)


def examples(block: Block, phi: np.ndarray, n_topics: int, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
    """The users' features, and their standard outcomes."""
    values, days = outcomes_and_days(block)
    return regression.features(block.documents, days, phi, n_topics), outcome.standard(values)


def expect(
    block: Block, phi: np.ndarray, coefficients: np.ndarray, outcome: Outcome, weight: float
) -> SupervisedSums:
    documents, n_topics = block.documents, len(coefficients) - OTHERS
    (x, y), sums = examples(block, phi, n_topics, outcome), passes.expect(documents, phi, n_topics)
    if weight:
        sums = sums._replace(page_counts=_leaning(documents, phi, x, y, coefficients, outcome, weight))
    return SupervisedSums(*sums, *regression.sums_at(coefficients, x, y, outcome))


def _leaning(
    documents: Documents,
    phi: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    coefficients: np.ndarray,
    outcome: Outcome,
    weight: float,
) -> np.ndarray:
    """Expected views. Each leans by weight × the user's residual × the topic's standard effect."""
    residuals = np.nan_to_num(y - outcome.expected(x @ coefficients)) * (1 if outcome.is_binary else 0.5)
    effects = coefficients[:-OTHERS] - coefficients[:-OTHERS].mean()
    return passes.tilted_counts(
        documents, phi, weight * np.outer(np.clip(residuals, -1, 1), effects / (effects.std() + 1e-9))
    )


class Supervision(NamedTuple):
    """What the users of a sample say, each predicted without their own outcome."""

    weight: float
    coefficients: np.ndarray  # to start from
    kept: float = 1.0  # the part of the topics' effects that holds for users whose outcome no topic has seen
    kept_variance: float = 0.0
    score: float | None = None  # the AUC, or R²


class _Fold(NamedTuple):
    counts: np.ndarray
    coefficients: np.ndarray
    x: np.ndarray


def choose(picks: list[Block], counts: np.ndarray, outcome: Outcome) -> Supervision:
    sample, n_topics = in_one_order(picks), counts.shape[1]
    x, y = examples(sample, padded(passes.topics_from(counts)), n_topics, outcome)
    known = np.flatnonzero(~np.isnan(y))
    with one_blas_thread():
        coefficients, _ = regression.fitted(x, y, outcome)
        if len(known) < LEAST_USERS:
            return Supervision(0, coefficients)
        fold_of = np.arange(len(known)) % FOLDS
        shown = [
            np.where(np.isin(np.arange(len(y)), known[fold_of == fold]), np.nan, y) for fold in range(FOLDS)
        ]
        folds = [_Fold(counts, regression.fitted(x, own, outcome)[0], x) for own in shown]
        best = plain = _judged(folds, known, fold_of, y[known], outcome, 0)
        for weight in WEIGHTS:
            calls = [
                partial(_advanced, fold, sample, own, outcome, weight)
                for fold, own in zip(folds, shown, strict=True)
            ]
            folds = side_by_side(calls, len(sample.documents.pages))
            found = _judged(folds, known, fold_of, y[known], outcome, weight)
            if (gains := plain[1] - found[1]).sum() <= 0:
                break
            if gains.mean() > CLEAR * gains.std() / np.sqrt(len(gains)) and found[1].sum() < best[1].sum():
                best = found
    return best[0]._replace(coefficients=coefficients)


def _advanced(fold: _Fold, sample: Block, y: np.ndarray, outcome: Outcome, weight: float) -> _Fold:
    counts, coefficients, x = fold
    earlier, n_topics = counts, counts.shape[1]
    phi = padded(passes.topics_from(counts))
    for _ in range(PASSES):
        earlier, counts = counts, _leaning(sample.documents, phi, x, y, coefficients, outcome, weight)
        phi = carried_on(counts, earlier, MOMENTUM)
        x, _ = examples(sample, phi, n_topics, outcome)
        coefficients = regression.stepped(
            coefficients, regression.sums_at(coefficients, x, y, outcome), outcome
        )
    return _Fold(counts, coefficients, x)


def _judged(
    folds: list[_Fold], known: np.ndarray, fold_of: np.ndarray, y: np.ndarray, outcome: Outcome, weight: float
) -> tuple[Supervision, np.ndarray]:
    """With each user's loss. Topics that have seen outcomes overstate effects, so those are rescaled."""
    x = np.empty((len(known), 1 + OTHERS))
    for fold, (_, coefficients, own) in enumerate(folds):
        members = own[known[fold_of == fold]]
        x[fold_of == fold] = np.column_stack(
            [members[:, :-OTHERS] @ coefficients[:-OTHERS], members[:, -OTHERS:]]
        )
    rescaled, sums = regression.fitted(x, y, outcome)
    kept, variance = float(np.clip(rescaled[0], 0, 1)), float(regression.covariance(sums, outcome)[0, 0])
    if rescaled[0] < 0:  # folds mirror each other where there is nothing to find
        rescaled = np.append(0, regression.fitted(x[:, 1:], y, outcome)[0])
    scores = x @ rescaled
    found = Supervision(weight, rescaled, score=_score(scores, y, outcome))
    return found._replace(kept=kept, kept_variance=variance) if weight else found, outcome.losses(scores, y)


def _score(scores: np.ndarray, y: np.ndarray, outcome: Outcome) -> float | None:
    if y.min() == y.max():
        return None
    if not outcome.is_binary:
        return float(1 - np.mean((y - scores) ** 2) / y.var())
    return float((rankdata(scores)[y == 1].mean() - (y.sum() + 1) / 2) / (y == 0).sum())
