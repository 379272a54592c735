"""Learns a blend's weights by forecasting the last training days from those before them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import Draws, in_one_order
from topiclib.models.forecast.blend import NOTHING, Blend, Past, Popularity, Weights
from topiclib.models.lda.passes import topics_from
from topiclib.models.mixer import Predictor

MOST_DAYS = 14  # are held back, and at most a quarter of all
SAMPLE_NON_ZEROS = 200_000
STEPS = 30
GUESS_PRECISION = 1.0  # of the prior on each log weight
USER_VIEWS = 5  # the most that one user's held-back views count for: they are far from independent

_POWERS = {"saturation": (0, 0.9), "history_tilt": (0, 1.5), "topic_tilt": (0, 1.5), "drift": (0, 1)}
_LOGGED = {"half_life": (0, 7), "popularity_half_life": (0, 4.5), "overall": (-4, 9)}

_PLAIN = {name: value for name, value in NOTHING._replace(views=1)._asdict().items() if name != "overall"}
_MOSTLY_TOPICS = Weights(views=0.05, visits=0.1, topics=300, saturation=0.3, history_tilt=0, topic_tilt=0.3)

Fixed = Mapping[str, float]


class _Earlier(NamedTuple):
    page_counts: np.ndarray
    non_zeros: int  # of the users who come back


def learn_blends(corpus: Corpus, mixer: Predictor, variants: Sequence[Fixed] = ({},)) -> list[Blend]:
    """A blend for each variant, which names the weights that it holds fixed."""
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
    popularity = blocks.sum(partial(Popularity.of, n_pages=n_pages, cut=last + 1))
    return [Blend.of(found, popularity, last + 1) for found in weights]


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
    trial = Trial(
        sample.take_days(sample.days < cut), sample.take_days(sample.days >= cut), mixer, known, cut
    )
    with threadpool_limits(1):
        # Few users teach little. So the weights are drawn to the nearer of two simple forecasts: the best
        # blend of history and popularity, and topics nearly alone.
        shared = _best(trial, _PLAIN, Weights())[1].overall
        guesses = Weights(topics=shared / 2, recent=shared / 4, overall=shared / 4), _MOSTLY_TOPICS
        return [min(_best(trial, fixed, guess) for guess in guesses)[1] for fixed in variants]


class Trial:
    """The log probability of some users' later views, as a cheap function of the weights."""

    def __init__(self, before: Block, after: Block, mixer: Predictor, known: Popularity, cut: int) -> None:
        scored = known.views[after.documents.pages] > 0
        self._days, self._pages = after.documents.rows[scored], after.documents.pages[scored]
        self._owners, counts = after.document_users, after.documents.counts[scored]
        users = self._owners[self._days]
        self.counts = counts * np.minimum(USER_VIEWS / np.bincount(users, counts)[users], 1)

        self._past, self._known, self._log_tilts = Past.of(before, cut), known, known.log_tilts()
        keys, wanted = self._past.owners << 32 | self._past.pooled.pages, users << 32 | self._pages
        places = np.searchsorted(keys, wanted)
        self._entries = np.where(np.append(keys, -1)[places] == wanted, places, len(keys))

        now, taste, mobility = (values[self._owners] for values in mixer.outlook(before))
        carried = (1 - mobility) ** (after.days - before.last_days[self._owners])
        self._topics, self._mixes = mixer.topics, np.array([taste, carried[:, None] * (now - taste)])
        self._by_topics = np.einsum("snk,nk->sn", self._mixes[:, self._days], self._topics[self._pages])
        self._n_users = len(before.users)

    def log_probabilities(self, weights: Weights) -> np.ndarray:
        log_tilt = weights.log_tilt(self._log_tilts)
        blend = Blend(weights, log_tilt, weights.base(self._known, log_tilt), 0)
        history, lift, parts = weights.history(self._past, log_tilt), blend.lift, np.array([1, weights.drift])
        scores = np.append(history, 0)[self._entries] + lift[self._pages] * (parts @ self._by_topics)
        mass = np.bincount(self._past.owners, history, self._n_users)[self._owners]
        mass = mass + parts @ (self._mixes @ (lift @ self._topics)) + blend.base.sum()
        return np.log((scores + blend.base[self._pages]) / mass[self._days])


def _best(trial: Trial, fixed: Fixed, first: Weights) -> tuple[float, Weights]:
    """The least loss, and the weights that reach it."""
    free = [name for name in Weights._fields if name not in fixed]
    logged = np.array([name not in _POWERS for name in free])
    guess = np.array([getattr(first, name) for name in free], float)
    guess[logged] = np.log(guess[logged])
    precision = GUESS_PRECISION * np.where(logged, 1, 16)

    def weights(point: np.ndarray) -> Weights:
        return Weights(
            **fixed, **dict(zip(free, np.where(logged, np.exp(point), point).tolist(), strict=True))
        )

    def loss(point: np.ndarray) -> float:
        fit = trial.counts @ trial.log_probabilities(weights(point))
        return (0.5 * precision @ (point - guess) ** 2 - fit) / (1 + trial.counts.sum())

    bounds = [(_POWERS | _LOGGED).get(name, (-9, 9)) for name in free]
    options = {"maxiter": STEPS, "eps": 1e-6, "ftol": 1e-7}
    best = minimize(loss, guess, method="L-BFGS-B", bounds=bounds, options=options)
    return best.fun, weights(best.x)
