"""Looks for signs that a model has learned from bad data, by what the site's regular users open."""

import datetime as dt
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.core.formatting import printable, shorten
from topiclib.corpus import merging
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates import regulars
from topiclib.inference.states import States
from topiclib.pipeline import updating
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel

BASELINE_DAYS = 28  # a day is compared with the busiest of this many days before it
MIN_BASELINE_DAYS = 3
SURGE_RATIO = 3.0  # a day is abnormal if it has this many times the busiest day's views
MIN_SURGE_VIEWS = 100  # and at least this many views more
EXCESS_RATIO = 3.0  # forecast beyond this multiple of a page's share with the champion and regulars is excess
MAX_EXCESS = 0.05  # of the forecast; on six sites, ordinary nights reached 0.01
MAX_SURGE_EXCESS = 0.01  # of the forecast, counting only the pages of an abnormal day
MIN_REGULAR_VISITS = 50
MAX_SCORED_DAYS = 7


class Surge(NamedTuple):
    """A day with far more views than the days before it."""

    day: dt.date
    views: float
    busiest: float

    def __str__(self) -> str:
        return (
            f"{self.day} is abnormal, with {self.views:,.0f} views where the busiest of the days before had "
            f"{self.busiest:,.0f}. If they are not real, `topiclib remove --day {self.day}` takes them out"
        )


class RegularScores(NamedTuple):
    """Perplexities of the regular users' visits, under each model's forecast for the site as a whole."""

    days: list[dt.date]
    perplexity: float
    champion_perplexity: float
    excess: float  # the share of the challenger's forecast that neither those users nor the champion support
    top_excess_page: str


class ChampionCheck:
    """Compares a new model, the challenger, with the champion.

    `new_days` are the days that the challenger has seen and the champion has not, or that have changed since.
    """

    def __init__(
        self, fitter: Fitter, challenger: StoredModel, champion: StoredModel, new_days: list[dt.date]
    ) -> None:
        self._fitter = fitter
        self._challenger = challenger
        self._champion = champion
        self._new_days = new_days
        self._challenger_model = model_store.read(fitter.write, stored=challenger)
        self._champion_model = model_store.read(fitter.write, stored=champion)

    def abnormal_day(self) -> Surge | None:
        """An abnormal day that is the model's last, or whose pages its forecast still favours."""
        for surge in self._surges():
            excess = self._excess.reindex(self._views_by_page(surge.day).index).sum()
            if surge.day == self._challenger.last_day or excess > MAX_SURGE_EXCESS:
                return surge
        return None

    def scores(self) -> RegularScores | None:
        """Scores both models, if enough regular users came. A page that one lacks counts as average."""
        days, visits = self._regular_visits
        forecasts = self._forecasts
        visits = visits.reindex(forecasts.index, fill_value=0)
        if visits.sum() < MIN_REGULAR_VISITS:
            return None
        shares = visits / visits.sum()
        perplexity, champion_perplexity = np.exp(-shares @ np.log(forecasts.fillna(1 / len(forecasts))))
        top_excess_page = printable(shorten(self._excess.idxmax(), 100))
        return RegularScores(days, perplexity, champion_perplexity, self._excess.sum(), top_excess_page)

    def _surges(self) -> list[Surge]:
        if not self._new_days:
            return []
        daily_views = _daily_views(self._challenger_model)
        first = self._new_days[0]
        max_user_views = (
            _daily_views(self._champion_model).tail(BASELINE_DAYS).max()
        )  # so that one robot makes no day abnormal
        traffic, _ = self._traffic(self._new_days, max_user_views)
        surges = []
        for day in self._new_days:
            before = daily_views[daily_views.index < day].tail(BASELINE_DAYS)
            views = traffic.views[(day - first).days]
            busiest = before.max()
            is_surge = views > max(SURGE_RATIO * busiest, busiest + MIN_SURGE_VIEWS)
            if len(before) >= MIN_BASELINE_DAYS and is_surge:
                surges.append(Surge(day, self._views_by_page(day).sum(), busiest))
        return surges

    def _views_by_page(self, day: dt.date) -> pd.Series:
        spark = updating.choose_session(self._fitter, self._champion, [day])
        corpus = updating.unpruned_corpus(self._fitter, [day], spark, self._challenger_model)
        return pd.Series(corpus.vocabulary.views, corpus.page_names.to_pylist())

    @cached_property
    def _excess(self) -> pd.Series:
        """For each page, the challenger's forecast far beyond both the champion's and regulars' visits.

        Perplexity would hide this, since the challenger has the advantage of having seen those visits.
        """
        forecasts = self._forecasts.fillna(0)
        _, visits = self._regular_visits
        shares = visits.reindex(forecasts.index, fill_value=0) / max(visits.sum(), 1)
        return (forecasts["challenger"] - EXCESS_RATIO * np.maximum(forecasts["champion"], shares)).clip(
            lower=0
        )

    @cached_property
    def _forecasts(self) -> pd.DataFrame:
        """Both models' forecasts, under the challenger's spelling of each page."""
        challenger = _site_forecast(self._challenger_model)
        champion = _site_forecast(self._champion_model)
        champion.index = merging.find_pages(champion.index.tolist(), challenger.index.tolist())
        return pd.DataFrame(
            {"challenger": challenger, "champion": champion.groupby(level=0, sort=False).sum()}
        )

    @cached_property
    def _regular_visits(self) -> tuple[list[dt.date], pd.Series]:
        """Regular users' visits by page, on the last day and on as many before it as give enough."""
        seen = [day for day in self._fitter.write.manifest.days if day <= self._challenger.last_day]
        days = list[dt.date]()
        visits = pd.Series(dtype=float)
        for day in reversed(seen[-MAX_SCORED_DAYS:]):
            traffic, pages = self._traffic([day], np.inf)
            days = [day, *days]
            visits = visits.add(pd.Series(traffic.regular_visits, pages), fill_value=0)
            if visits.sum() >= MIN_REGULAR_VISITS:
                break
        return days, visits

    def _traffic(self, days: list[dt.date], max_user_views: float) -> tuple[regulars.Traffic, list[str]]:
        spark = updating.choose_session(self._fitter, self._champion, days)
        champion = model_store.read(self._fitter.write, spark, self._champion)
        corpus = updating.unpruned_corpus(self._fitter, days, spark, self._challenger_model, champion)
        return regulars.traffic(champion, corpus, max_user_views), corpus.page_names.to_pylist()


def _daily_views(model: Fitted) -> pd.Series:
    return model.table("trends").arrow().to_pandas().groupby("day")["views"].sum()


def _site_forecast(model: Fitted) -> pd.Series:
    """Each page's probability tomorrow for a new user, so that no user's history is in it."""
    forecast = ForecastModel.of(model)
    newcomer = States.newcomers(pa.array([""]), model.record.newcomer_mix)
    ids = np.arange(len(forecast.names))
    probabilities = forecast.probabilities(
        newcomer, np.zeros_like(ids), np.full(len(ids), forecast.site.cut), ids
    )
    return pd.Series(probabilities, forecast.names.to_pylist())
