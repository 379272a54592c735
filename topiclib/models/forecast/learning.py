"""Learns a blend's weights by forecasting the last training days from those before them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import Draws, in_one_order
from topiclib.models.forecast.blend import NOTHING, Blend, Past, Popularity, Weights
from topiclib.models.forecast.trial import Earlier, Fixed, Space, Trial
from topiclib.models.lda.passes import topics_from
from topiclib.models.mixer import Predictor
from topiclib.models.rounding import one_blas_thread

MOST_DAYS = 14  # are held back, and at most a quarter of all
SAMPLE_NON_ZEROS = 200_000
STEPS = 30

_PLAIN = {name: value for name, value in NOTHING._replace(views=1)._asdict().items() if name != "overall"}
_MOSTLY_TOPICS = Weights(views=0.05, visits=0.1, topics=300, saturation=0.3, history_tilt=0, topic_tilt=0.3)


class _Earlier(NamedTuple):
    page_counts: np.ndarray
    non_zeros: int  # of the users who come back


def learn_blends(corpus: Corpus, mixer: Predictor, variants: Sequence[Fixed] = ({},)) -> list[Blend]:
    """A blend for each variant, which names the weights that it holds fixed."""
    found, cut = popularity(corpus), corpus._day_numbers[1] + 1
    return [Blend.of(weights, found, cut) for weights in learn_weights(corpus, mixer, variants)]


def popularity(corpus: Corpus) -> Popularity:
    n_pages, cut = len(corpus._vocabulary.pages), corpus._day_numbers[1] + 1
    return corpus._blocks().sum(partial(Popularity.of, n_pages=n_pages, cut=cut))


def learn_weights(corpus: Corpus, mixer: Predictor, variants: Sequence[Fixed] = ({},)) -> list[Weights]:
    first, last = corpus._day_numbers
    blocks, n_pages, cut = (
        corpus._blocks(),
        len(mixer.topics),
        last + 1 - held_back_days(last - first + 1, MOST_DAYS),
    )
    weights = [Weights(**fixed) for fixed in variants]
    earlier = blocks.sum(partial(_earlier, mixer=mixer, cut=cut))
    if earlier.non_zeros:
        # Topics and popularity as they would be without the held-back days, or they would look too good.
        known = blocks.sum(partial(Popularity.of, n_pages=n_pages, cut=cut))
        learn = partial(
            _learn,
            mixer=mixer.with_topics(topics_from(earlier.page_counts)),
            known=known,
            cut=cut,
            variants=variants,
        )
        pick = partial(_pick, cut=cut, draws=corpus._draws(0), fraction=SAMPLE_NON_ZEROS / earlier.non_zeros)
        weights = blocks.gather(pick, learn)
    return weights


def held_back_days(days: int, most: int) -> int:
    return max(min(most, days // 4), 1)


def _returns(block: Block, cut: int) -> np.ndarray:
    return (block.days[block.user_starts[:-1]] < cut) & (block.last_days >= cut)


def _earlier(block: Block, mixer: Predictor, cut: int) -> _Earlier:
    non_zeros = np.diff(block.documents.starts[block.user_starts])[_returns(block, cut)].sum()
    return _Earlier(mixer.page_counts(block.take_days(block.days < cut)), int(non_zeros))


def _pick(block: Block, cut: int, draws: Draws, fraction: float) -> Block:
    return block.take_users(np.flatnonzero(_returns(block, cut) & (draws.of_users(block) < fraction)))


def _learn(
    picks: list[Block], mixer: Predictor, known: Popularity, cut: int, variants: Sequence[Fixed]
) -> list[Weights]:
    sample = in_one_order(picks)
    if not len(sample.users) or not known.views.any():
        return [Weights(**fixed) for fixed in variants]
    before = sample.take_days(sample.days < cut)
    past = Past.of(before, cut)
    earlier = Earlier(before.last_days, mixer.outlook(before), past.pooled, past.visits)
    trial = Trial(earlier, sample.take_days(sample.days >= cut), mixer.topics, known)
    with one_blas_thread():
        # Few users teach little. So the weights are drawn to the nearer of two simple forecasts: the best
        # blend of history and popularity, and topics nearly alone.
        shared = _best(trial, _PLAIN, Weights())[1].overall
        guesses = Weights(topics=shared / 2, recent=shared / 4, overall=shared / 4), _MOSTLY_TOPICS
        return [min(_best(trial, fixed, guess) for guess in guesses)[1] for fixed in variants]


def _best(trial: Trial, fixed: Fixed, first: Weights) -> tuple[float, Weights]:
    """The least loss, and the weights that reach it."""
    space = Space(fixed)
    guess = space.point(first)

    def loss(point: np.ndarray) -> float:
        fit = trial.counts @ trial.log_probabilities(space.weights(point))
        return (0.5 * space.precision @ (point - guess) ** 2 - fit) / (1 + trial.counts.sum())

    options = {"maxiter": STEPS, "eps": 1e-6, "ftol": 1e-7}
    best = minimize(loss, guess, method="L-BFGS-B", bounds=space.bounds, options=options)
    return best.fun, space.weights(best.x)
