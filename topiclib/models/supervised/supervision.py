"""How outcomes shape the topics, and how far they should.

A user's views lean towards the topics that would have predicted their outcome better. In Blei and McAuliffe's
model one outcome weighs as much as one view, and so changes next to nothing. Here it bears on each of
the user's views, but only if cross-validation shows that this helps.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.core.numerics.simd import padded
from topiclib.corpus.blocks import Block, Documents
from topiclib.corpus.sampling import in_one_order
from topiclib.engines.local import side_by_side
from topiclib.inference import passes
from topiclib.inference.momentum import carried_on
from topiclib.models.supervised import regression
from topiclib.models.supervised.outcomes import outcomes_and_days
from topiclib.models.supervised.regression import OTHERS, Outcome, RegressionSums

WEIGHT = 1.0  # twice as much makes the passes swing
FOLDS = 4
PASSES = 8  # in each fold
PRIOR_PASSES = 10
MOST_PRIOR = 1.0
MOMENTUM = 0.8
CLEAR = 1.5  # standard errors by which the outcomes must help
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


class SupervisedPass(NamedTuple):
    outcome: Outcome
    n_topics: int
    prior: float  # α

    def examples(self, block: Block, phi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The users' features, and their standard outcomes."""
        values, days = outcomes_and_days(block)
        x = regression.features(block.documents, days, phi, self.n_topics, self.prior)
        return x, self.outcome.standard(values)

    def expect(
        self, block: Block, phi: np.ndarray, coefficients: np.ndarray, weight: float
    ) -> SupervisedSums:
        (x, y) = self.examples(block, phi)
        sums = passes.expect(block.documents, phi, self.n_topics, self.prior)
        if weight:
            leans = weight * self.leans(x, y, coefficients)
            sums = sums._replace(page_counts=passes.tilted_counts(block.documents, phi, leans, self.prior))
        return SupervisedSums(
            **sums._asdict(), **regression.sums_at(coefficients, x, y, self.outcome)._asdict()
        )

    def leans(self, x: np.ndarray, y: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """(users, topics) each user's residual times each topic's effect, both on a scale of about one."""
        residuals = np.nan_to_num(y - self.outcome.expected(x @ coefficients))
        residuals = residuals if self.outcome.is_binary else np.clip(residuals / 2, -1, 1)
        effects = coefficients[:-OTHERS] - coefficients[:-OTHERS].mean()
        return np.outer(residuals, effects / (effects.std() + 1e-9))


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


def start(
    picks: list[Block], counts: np.ndarray, outcome: Outcome
) -> tuple[np.ndarray, SupervisedPass, Supervision]:
    """Learns α and the outcomes' weight from a sample, and returns its (pages, topics) counts with them."""
    sample = in_one_order(picks)
    counts, prior = _with_prior(sample.documents, counts)
    task = SupervisedPass(outcome, counts.shape[1], prior)
    return counts, task, _chosen(sample, counts, task)


def _with_prior(documents: Documents, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """Goes on with the α under which two views of a user share a topic as often as they are seen to.

    LDA's own small α draws topics towards each other and mixes apart, which would make effects too small.
    """
    earlier = counts
    prior = passes.MIX_PRIOR
    n_topics = counts.shape[1]
    views = documents.totals
    for done in range(PRIOR_PASSES if (views > 1).any() and n_topics > 1 else 0):
        phi = carried_on(counts, earlier, min(done / (done + 1), MOMENTUM))
        if done % 2 == 0:
            own = passes.topic_counts(documents, phi, n_topics, prior)
            alike = (((own**2).sum(axis=1) - views) / np.maximum(views * (views - 1), 1))[views > 1].mean()
            by_chance = min((passes.normalised(own.sum(axis=0)) ** 2).sum(), 0.999)
            strength = (1 - by_chance) / max(alike - by_chance, 1e-3) - 1
            prior = float(np.clip(strength / n_topics, passes.MIX_PRIOR, MOST_PRIOR))
        earlier = counts
        counts = passes.expect_in_threads(documents, phi, n_topics, prior).page_counts
    return counts, prior


def _chosen(sample: Block, counts: np.ndarray, task: SupervisedPass) -> Supervision:
    (x, y) = task.examples(sample, padded(passes.topics_from(counts)))
    outcome = task.outcome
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
        plain, plain_losses = _judged(folds, known, fold_of, y[known], outcome, 0)
        calls = [partial(_advanced, fold, sample, own, task) for fold, own in zip(folds, shown, strict=True)]
        folds = side_by_side(calls, len(sample.documents.pages))
        shaped, losses = _judged(folds, known, fold_of, y[known], outcome, WEIGHT)
    gains = plain_losses - losses
    helps = gains.mean() > CLEAR * gains.std() / np.sqrt(len(gains))
    return (shaped if helps else plain)._replace(coefficients=coefficients)


def _advanced(fold: _Fold, sample: Block, y: np.ndarray, task: SupervisedPass) -> _Fold:
    (counts, coefficients, x) = fold
    outcome = task.outcome
    phi = padded(passes.topics_from(counts))
    for _ in range(PASSES):
        leans = WEIGHT * task.leans(x, y, coefficients)
        earlier = counts
        counts = passes.tilted_counts(sample.documents, phi, leans, task.prior)
        phi = carried_on(counts, earlier, MOMENTUM)
        x, _ = task.examples(sample, phi)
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
        of_topics = own[:, :-OTHERS] @ coefficients[:-OTHERS]
        centred = np.column_stack([of_topics - of_topics.mean(), own[:, -OTHERS:]])
        x[fold_of == fold] = centred[known[fold_of == fold]]
    rescaled, sums = regression.fitted(x, y, outcome)
    kept = float(np.clip(rescaled[0], 0, 1))
    variance = float(regression.covariance(sums, outcome)[0, 0])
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
