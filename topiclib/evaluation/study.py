"""A model beside the baselines and beside its own parts, on days that none of them has seen."""

from __future__ import annotations

import datetime as dt
import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from topiclib.corpus import Corpus
from topiclib.corpus.base import KEEP_ALL, Pruning
from topiclib.corpus.blocks import Block
from topiclib.dates import day_number
from topiclib.errors import InputError
from topiclib.evaluation import completion, heldout
from topiclib.evaluation.heldout import Method
from topiclib.evaluation.results import FORECAST, HISTORY, POOLED, POPULARITY, STILL, TOPICS, Evaluation
from topiclib.evaluation.verdict import by_recall, verdict
from topiclib.models.base import TopicModel
from topiclib.models.checks import capacity
from topiclib.models.drift.mixer import DriftMixer
from topiclib.models.drift.still import StillMixer
from topiclib.models.forecast.blend import NOTHING, Blend, Weights
from topiclib.models.forecast.learning import held_back_days, learn_blends
from topiclib.models.lda.estimator import LDA
from topiclib.models.lda.passes import LdaMixer
from topiclib.models.mixer import Predictor, Ranker

DAYS = 14

_NO_RECENT = {"recent": 0, "history_tilt": 0, "topic_tilt": 0}

# Counts up to, and not including, a day, with a choice of pages.
Source = Callable[[dt.date, Pruning], Corpus]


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


class Study:
    """One cut of the days, so that every model is fitted to the same views and scored on the same."""

    def __init__(self, source: Source, cut: dt.date, days: int, pruning: Pruning = KEEP_ALL) -> None:
        self.cut, self.days, self.training = cut, days, source(cut, pruning)
        vocabulary, self._cut = self.training._vocabulary, day_number(cut)
        self._whole = source(cut + dt.timedelta(days), Pruning(given=vocabulary))
        self._by_user = self.training._mapped(Block.pooled)
        self._shares = vocabulary.views / vocabulary.views.sum()
        self._smoothing = self._whole._blocks().sum(
            partial(heldout.by_smoothing, cut=self._cut, shares=self._shares)
        )
        self._completable = completion.count(self._whole, self._cut)
        self._pooled = cache(self._fit_pooled)

    def evaluate(self, model: TopicModel, progress: Callable[[str], None] = lambda _: None) -> Evaluation:
        """Fits `model` to the days before the cut, and scores views of known pages after it."""
        result = Evaluation(model.kind, self.cut, self.days)
        if not self._smoothing.views:
            result.verdict.append(
                f"No user returns to a known page from {self.cut} on, so no forecast is scored."
            )
            if not self._completable:
                return result
        start = time.monotonic()
        model.fit(self.training, callback=lambda iteration, _: progress(f"iteration {iteration}"))
        result.seconds, result.topics = time.monotonic() - start, len(model._fitted.record.topic_shares)
        progress("baselines and scores")
        assert model._fitted.ranker
        rankers = {
            POPULARITY: LdaMixer(self._shares[:, None]),
            POOLED: self._pooled(result.topics, model.seed),
            TOPICS: model._fitted.ranker,
        }
        if self._smoothing.views:
            self._score_forecasts(result, rankers[TOPICS], rankers[POOLED])
        if self._completable:
            self._score_completion(result, rankers)
        for name in (POOLED, TOPICS):
            top = heldout.top_pages(rankers[name].topics)
            found = self.training._blocks().sum(partial(heldout.together, top=top, n_pages=len(self._shares)))
            result.add(name, coherence=heldout.coherence(found), diversity=heldout.diversity(top))
        if not model._has_probabilities:
            result.verdict.append(
                f"{type(model).__name__} has no probabilities, and so no perplexity or forecast."
            )
        return result

    def _fit_pooled(self, n_topics: int, seed: int) -> Ranker:
        ranker = LDA(min(n_topics, capacity(self._by_user)), seed).fit(self._by_user)._fitted.ranker
        assert ranker
        return ranker

    def _score_forecasts(self, result: Evaluation, ranker: Ranker, pooled: Ranker) -> None:
        methods = self._methods(ranker, pooled)
        sums = self._whole._blocks().sum(partial(heldout.score, cut=self._cut, methods=methods))
        result.users, result.views, names = sums.users, round(sums.views), [method.name for method in methods]
        for place, name in enumerate(names):
            result.add(
                name,
                perplexity=np.exp(-sums.log_probability[place] / sums.views),
                recall_at_10=sums.recall[place] / sums.users,
                ndcg_at_10=sums.ndcg[place] / sums.users,
            )
        if FORECAST in names:
            result.verdict += verdict(names, sums)
            if methods[names.index(FORECAST)].blend.weights == Weights():
                result.verdict.append("The forecast's weights are defaults: nobody returned before the cut.")
        else:
            result.verdict.append(by_recall(names, sums))

    def _score_completion(self, result: Evaluation, rankers: dict[str, Ranker]) -> None:
        sums = completion.score(self._whole, self._cut, list(rankers.values()))
        result.completed_documents = sums.documents
        for place, name in enumerate(rankers):
            result.add(
                name,
                completion_perplexity=np.exp(-sums.log_probability[place] / sums.views),
                completion_recall_at_10=sums.recall[place] / sums.documents,
            )

    def _methods(self, ranker: Ranker, pooled: Ranker) -> list[Method]:
        smoothing = heldout.SMOOTHINGS[self._smoothing.log_probability.argmax()]
        methods = [
            Method(POPULARITY, pooled, self._plain(base=1)),
            Method(HISTORY, pooled, self._plain(base=smoothing, views=1)),
            Method(POOLED, pooled, self._plain(topics=1)),
            Method(TOPICS, ranker, self._plain(topics=1)),
        ]
        if isinstance(ranker, Predictor):
            whole, no_recent, no_topics = learn_blends(self.training, ranker, [{}, _NO_RECENT, {"topics": 0}])
            methods += [
                Method("topics + history", ranker, no_recent),
                Method(FORECAST, ranker, whole),
                Method("forecast, no topics", pooled, no_topics),
            ]
        if isinstance(ranker, DriftMixer):
            still = StillMixer.of(ranker, self._by_user)
            methods.insert(3, Method("topics, mixes held still", still, self._plain(topics=1)))
            methods.append(Method(STILL, still, learn_blends(self.training, still)[0]))
        return methods

    def _plain(self, base: float = 0, **weights: float) -> Blend:
        cut = self.training._day_numbers[1] + 1
        return Blend(NOTHING._replace(**weights), np.zeros(len(self._shares)), base * self._shares, cut)
