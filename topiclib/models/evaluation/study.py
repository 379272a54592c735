"""A model beside the baselines and beside its own parts, on days that none of them has seen."""

import datetime as dt
import time
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.numerics.convergence import Callback
from topiclib.core.settings import MAX_PAGES, Mode
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import KEEP_ALL, CorpusData, Pruning
from topiclib.corpus.dates import day_number, day_of
from topiclib.engines import add
from topiclib.fitted.saved import Fitted
from topiclib.fitted.scores import FORECAST, POOLED, POPULARITY, TOPICS, Evaluation
from topiclib.fitted.updates.updater import OnlineUpdater, OpenDay
from topiclib.inference.forecast.weights import horizon_of
from topiclib.inference.interface import Factors, Inference
from topiclib.models import training
from topiclib.models.base import TopicModel
from topiclib.models.checks import capacity
from topiclib.models.evaluation import completion, heldout, methods
from topiclib.models.evaluation.verdict import by_recall, verdict
from topiclib.models.lda import LDA

DAYS = 14
RANKED_DAYS = 20_000  # about so many user-days have their top pages found

# Counts from one day up to, and not including, another, with a choice of pages.
Source = Callable[[dt.date, dt.date, Pruning], CorpusData]
Progress = Callable[[str], None]
Fit = Callable[[TopicModel, CorpusData, Callback], Fitted]


def window(first: dt.date, last: dt.date, cut: dt.date | None, days: int | None) -> tuple[dt.date, int]:
    """The first day to score, and how many. By default the last 14, or the last quarter if less."""
    if first == last:
        raise InputError("there is only one day, so none can be held out")
    cut = cut or last - dt.timedelta((days or max(min(DAYS, ((last - first).days + 1) // 4), 1)) - 1)
    if not first < cut <= last:
        raise InputError(
            f"the days run from {first} to {last}, so a cut at {cut} leaves nothing on one side: "
            "change evaluate.cut or evaluate.days"
        )
    return cut, min(days or DAYS, (last - cut).days + 1)


class Study:
    """One cut of the days, so that every model is fitted to the same views and scored on the same."""

    def __init__(
        self, source: Source, cut: dt.date, days: int, pruning: Pruning = KEEP_ALL, mode: Mode = "rolling"
    ) -> None:
        self.cut = cut
        self.days = days
        self.mode = mode
        self._cut = day_number(cut)
        self.training = source(dt.date.min, cut, pruning).with_readers_pages
        end = cut + dt.timedelta(days)
        self._later = source(cut, end, Pruning(max_pages=MAX_PAGES))
        self._whole = source(dt.date.min, end, Pruning(given=self.training.vocabulary))
        self._by_user = self.training.mapped(Block.pooled)
        self._returns = self._whole.blocks().sum(
            partial(heldout.returns, cut=self._cut, rolling=mode == "rolling")
        )
        self._completable = completion.count(self._whole, self._cut)
        self._pooled = cache(self._fit_pooled)

    def evaluate(
        self, model: TopicModel, progress: Progress = lambda _: None, fit: Fit = training.fit
    ) -> Evaluation:
        """Fits such a model to the days before the cut, and scores views of known pages after it."""
        result = Evaluation(model.kind, self.cut, self.days, mode=self.mode)
        if not self._returns.later:
            result.verdict.append(
                f"No user returns to a known page from {self.cut} on, so no forecast is scored."
            )
            if not self._completable:
                return result
        start = time.monotonic()
        fitted = fit(model, self.training, lambda iteration, _: progress(f"iteration {iteration}"))
        result.seconds = time.monotonic() - start
        result.topics = len(fitted.record.topic_ids)
        progress("baselines and scores")
        views = self.training.bounded.page_totals.views + 1e-9
        pooled = self._pooled(result.topics, model.seed)
        own = fitted.factors().forecast_inference
        topics = {
            POPULARITY: (views / views.sum())[:, None],
            POOLED: pooled.inference.topics,
            TOPICS: own.topics,
        }
        if self._returns.later:
            self._score_forecasts(result, fitted, pooled, progress)
        if self._completable:
            self._score_completion(result, topics, None if fitted.record.has_probabilities else own)
        for name in (POOLED, TOPICS):
            top = heldout.top_pages(topics[name])
            found = self.training.blocks().sum(partial(heldout.together, top=top, n_pages=len(views)))
            result.add(name, coherence=heldout.coherence(found), diversity=heldout.diversity(top))
        if not fitted.record.has_probabilities:
            result.verdict.append(
                f"{type(model).__name__} has no probabilities, and so no perplexity or forecast."
            )
        return result

    def _fit_pooled(self, n_topics: int, seed: int) -> Factors:
        return training.fit(LDA(min(n_topics, capacity(self._by_user)), seed), self._by_user).factors()

    def _score_forecasts(
        self, result: Evaluation, model: Fitted, pooled: Factors, progress: Progress
    ) -> None:
        # The baselines need a model's sums over users and pages, which one without forecasts does not keep.
        carrier = model if model.record.has_probabilities else training.fit(LDA(1), self.training)
        run = OnlineUpdater(carrier, carrier.factors(), self._later)
        days = run.days
        site = run.pages.site
        ahead = (
            np.diff(days, prepend=site.cut - 1).max() if self.mode == "rolling" else days[-1] - site.cut + 1
        )
        found = methods.methods_for(
            self.training, model, pooled.inference, run.pages.learned, site.scales, int(horizon_of(ahead)) + 1
        )
        if self.mode == "rolling":
            sums = self._rolling(run, days, found, pooled, progress)
        else:
            sums = run.work.sum(self._scoring(run, found).all_days)
        run.work.release()

        names = [method.name for method in found]
        views = sums.views.sum()
        result.users = sums.users
        result.views = round(views)
        result.uncovered_share = float(sums.uncovered_views / sums.all_views)
        result.new_user_share = float((sums.all_views - sums.uncovered_views - views) / sums.all_views)
        with np.errstate(invalid="ignore"):  # a score of no lists is NaN, and is left out
            for place, name in enumerate(names):
                result.add(
                    name,
                    perplexity=np.exp(-sums.per_view[place]),
                    recall_at_10=sums.recall[place] / sums.lists,
                    ndcg_at_10=sums.ndcg[place] / sums.lists,
                    new_recall_at_10=sums.new_recall[place] / sums.new_lists,
                )
        result.verdict += verdict(names, sums) if FORECAST in names else [by_recall(names, sums)]
        if FORECAST in names and not self._returns.earlier:
            result.verdict.append("The forecast's weights are defaults: nobody returned before the cut.")

    def _rolling(
        self,
        run: OnlineUpdater,
        days: list[int],
        found: list[methods.Method],
        pooled: Factors,
        progress: Progress,
    ) -> heldout.ForecastSums:
        """Each day is scored, and then the model and its rivals learn it as an update would."""

        def learn_beside(day: OpenDay) -> None:
            nonlocal found, pooled
            learned = day.gather(partial(methods.reweighed, methods=found, site=run.pages.site))
            found = [method._replace(learned=one) for method, one in zip(found, learned, strict=True)]
            pooled = pooled.update(day)

        sums = None
        for day in days:
            progress(f"forecasting {day_of(day)}")
            run.open(day)
            sums = add(sums, run.work.sum(self._scoring(run, found).open_day))
            if day != days[-1]:
                run.learn(day, learn_beside)
                found = [
                    methods.current(one, run.pages.learned, run.pages.site.topics, pooled.inference)
                    for one in found
                ]
        assert sums
        return sums

    def _scoring(self, run: OnlineUpdater, found: list[methods.Method]) -> heldout.Scoring:
        ranked = RANKED_DAYS / self._returns.later
        return heldout.Scoring(
            run.pages, run.page_ids, found, run.start.record.origin.bounds, self._cut, ranked
        )

    def _score_completion(
        self, result: Evaluation, topics: dict[str, np.ndarray], ranking: Inference | None
    ) -> None:
        scored = [one for name, one in topics.items() if not (ranking and name == TOPICS)]
        sums = completion.score(self._whole.bounded, self._cut, scored, ranking)
        result.completed_documents = sums.documents
        for place, name in enumerate(topics):
            result.add(
                name,
                completion_perplexity=np.exp(-sums.log_probability[place] / sums.views),
                completion_recall_at_10=sums.recall[place] / sums.documents,
            )
