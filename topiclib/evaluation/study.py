"""A model beside the baselines and beside its own parts, on days that none of them has seen."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.base import KEEP_ALL, Pruning, day_number
from topiclib.corpus.pooled import PooledCorpus
from topiclib.errors import InputError
from topiclib.evaluation import heldout
from topiclib.evaluation.heldout import Method
from topiclib.models.base import TopicModel
from topiclib.models.drift.passes import DriftMixer
from topiclib.models.drift.still import StillMixer
from topiclib.models.forecast.blend import NOTHING, Blend, Weights
from topiclib.models.forecast.learning import held_back_days, learn_blends
from topiclib.models.lda.estimator import LDA
from topiclib.models.mixer import Predictor

POPULARITY, HISTORY, POOLED = BASELINES = ("popularity", "history + popularity", "pooled LDA")
FORECAST, STILL = "forecast", "forecast, mixes held still"
DAYS = 14
LEAST_USERS = 30

_NO_RECENT = {"recent": 0, "history_tilt": 0, "topic_tilt": 0}

# Counts up to, and not including, a day, with a choice of pages.
Source = Callable[[dt.date, Pruning], Corpus]


class Evaluation(NamedTuple):
    kind: str
    cut: dt.date
    days: int
    n_topics: int
    users: int
    views: int
    rows: list[dict[str, Any]]
    verdict: list[str]

    def table(self) -> pa.Table:
        about = {
            "kind": self.kind,
            "cut": self.cut,
            "days": self.days,
            "topics": self.n_topics,
            "users": self.users,
            "views": self.views,
        }
        return pa.Table.from_pylist([row | about for row in self.rows])


def window(first: dt.date, last: dt.date, cut: dt.date | None, days: int | None) -> tuple[dt.date, int]:
    """The first day to score, and how many. By default the last 14, or the last quarter if less."""
    if first == last:
        raise InputError("there is only one day, so none can be held out")
    cut = cut or last - dt.timedelta((days or held_back_days((last - first).days + 1, DAYS)) - 1)
    if not first < cut <= last:
        raise InputError(
            f"the days run from {first} to {last}, so a cut at {cut} leaves nothing on one side: "
            "change evaluate.cut or evaluate.days"
        )
    return cut, min(days or DAYS, (last - cut).days + 1)


def evaluate(
    model: TopicModel,
    source: Source,
    cut: dt.date,
    days: int,
    pruning: Pruning = KEEP_ALL,
    progress: Callable[[str], None] = lambda _: None,
) -> Evaluation:
    """Fits `model` to the days before the cut, and scores known users' views of known pages after it."""
    training = source(cut, pruning)
    blocks = source(cut + dt.timedelta(days), Pruning(given=training._vocabulary))._blocks()
    shares = training._vocabulary.views / training._vocabulary.views.sum()
    smoothing = blocks.sum(partial(heldout.by_smoothing, cut=day_number(cut), shares=shares))
    if not smoothing.views:
        verdict = [f"No user returns to a known page from {cut} on, so nothing can be scored."]
        return Evaluation(model.kind, cut, days, 0, 0, 0, [], verdict)

    model.fit(training, callback=lambda iteration, _: progress(f"iteration {iteration}"))
    progress("baselines and scores")
    methods = _methods(model, training, shares, heldout.SMOOTHINGS[smoothing.log_probability.argmax()])
    sums = blocks.sum(partial(heldout.score, cut=day_number(cut), methods=methods))
    rows: list[dict[str, Any]] = []
    for place, (name, mixer, _) in enumerate(methods):
        scores = {
            "perplexity": float(np.exp(-sums.log_probability[place] / sums.views)),
            "recall_at_10": float(sums.recall[place] / sums.users),
            "ndcg_at_10": float(sums.ndcg[place] / sums.users),
        }
        quality = (
            _quality(training, mixer)
            if name in (POOLED, "topics")
            else dict.fromkeys(("coherence", "diversity"))
        )
        rows.append({"method": name, **scores, **quality})
    n_topics, names = len(model._fitted.record.topic_shares), [method.name for method in methods]
    verdict = _verdict(names, sums)
    if methods[names.index(FORECAST)].blend.weights == Weights():
        verdict.append("The forecast's weights are defaults: nobody returned before the cut.")
    return Evaluation(model.kind, cut, days, n_topics, sums.users, round(sums.views), rows, verdict)


def _methods(model: TopicModel, training: Corpus, shares: np.ndarray, smoothing: float) -> list[Method]:
    mixer = model._fitted.mixer
    by_user = PooledCorpus(training)
    n_topics = min(
        len(model._fitted.record.topic_shares), by_user._size.documents - by_user._size.empty_documents
    )
    pooled = LDA(n_topics, model.seed).fit(by_user)._fitted.mixer
    assert mixer
    assert pooled

    def plain(base: float = 0, **weights: float) -> Blend:
        cut = training._day_numbers[1] + 1
        return Blend(NOTHING._replace(**weights), np.zeros(len(shares)), base * shares, cut)

    whole, no_recent, no_topics = learn_blends(training, mixer, [{}, _NO_RECENT, {"topics": 0}])
    methods = [
        Method(POPULARITY, pooled, plain(base=1)),
        Method(HISTORY, pooled, plain(base=smoothing, views=1)),
        Method(POOLED, pooled, plain(topics=1)),
        Method("topics", mixer, plain(topics=1)),
        Method("topics + history", mixer, no_recent),
        Method(FORECAST, mixer, whole),
        Method("forecast, no topics", pooled, no_topics),
    ]
    if isinstance(mixer, DriftMixer):
        still = StillMixer.of(mixer, by_user)
        methods.insert(3, Method("topics, mixes held still", still, plain(topics=1)))
        methods.append(Method(STILL, still, learn_blends(training, still)[0]))
    return methods


def _quality(training: Corpus, mixer: Predictor) -> dict[str, float]:
    top = heldout.top_pages(mixer.topics)
    found = training._blocks().sum(partial(heldout.together, top=top, n_pages=len(mixer.topics)))
    return {"coherence": heldout.coherence(found), "diversity": heldout.diversity(top)}


def _verdict(names: list[str], sums: heldout.Sums) -> list[str]:
    """A difference counts when it is over two standard errors."""
    ours = names.index(FORECAST)
    rival = max(map(names.index, BASELINES), key=lambda place: sums.log_probability[place])

    def compared(other: int) -> tuple[int, str]:
        gain = (sums.log_probability[ours] - sums.log_probability[other]) / sums.views
        clear = abs(gain) > max(2 * heldout.standard_error(sums, ours, other), 1e-3)
        return int(
            np.sign(gain)
        ) * clear, f"perplexity is {abs(np.expm1(-gain)):.1%} {'lower' if gain > 0 else 'higher'}"

    sign, change = compared(rival)
    if sums.users < LEAST_USERS:
        return [
            f"Too few users return to tell ({sums.users}). Against {names[rival]}, the forecast's {change}."
        ]
    lines = [
        {
            1: f"The forecast beats the best baseline, {names[rival]}: its {change}.",
            0: f"The forecast and the best baseline, {names[rival]}, cannot be told apart: its {change}.",
            -1: f"A baseline wins: against {names[rival]}, the forecast's {change}.",
        }[sign]
    ]
    finder = max(map(names.index, BASELINES), key=lambda place: sums.recall[place])
    if sums.recall[finder] > sums.recall[ours]:
        theirs, own = sums.recall[[finder, ours]] / sums.users
        lines.append(f"On recall at 10, {names[finder]} is ahead: {theirs:.3f} against {own:.3f}.")
    if STILL in names:
        sign, change = compared(names.index(STILL))
        effect = {1: "helps", 0: "makes no clear difference", -1: "hurts"}[sign]
        lines.append(f"Drift itself {effect}: {change} than with mixes held still.")
    return lines
