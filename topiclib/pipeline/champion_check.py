"""Looks for signs that a model has learned from bad data, by what the site's regular users open."""

import datetime as dt
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.core.formatting import printable, shortened
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.fitted.updates import regulars
from topiclib.inference.states import States
from topiclib.pipeline import updating
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import model_store
from topiclib.storage.manifest import StoredModel

USUAL_DAYS = 28  # a day is compared with the busiest of so many before it
LEAST_USUAL_DAYS = 3
SURGE = 3.0  # times their views make it abnormal
LEAST_SURGE = 100  # views more
PUSHED = 3.0  # times what the champion and the regular users give a page
MOST_PUSHED = 0.05  # of a forecast may go to pages beyond that; on six sites, ordinary nights reached 0.01
MOST_PUSHED_BY_SURGE = 0.01  # likewise, of an abnormal day's pages
ENOUGH_VISITS = 50
MOST_SCORED_DAYS = 7


class Surge(NamedTuple):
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
    ours: float
    theirs: float
    pushed: float  # the share of our forecast that neither those users nor the champion bear out
    favourite: str  # the page that has most of that


class ChampionCheck:
    """`new_days` are those that `stored` has seen, and the champion has not, or not as they are now."""

    def __init__(
        self, fitter: Fitter, stored: StoredModel, champion: StoredModel, new_days: list[dt.date]
    ) -> None:
        self._fitter = fitter
        self._stored = stored
        self._champion = champion
        self._new_days = new_days
        self._ours, self._theirs = (model_store.read(fitter.write, stored=one) for one in (stored, champion))

    def abnormal_day(self) -> Surge | None:
        """An abnormal day that is the model's last, or whose pages it still pushes on regular users."""
        for surge in self._surges():
            pushed = self._pushed.reindex(self._pages_of(surge.day).index).sum()
            if surge.day == self._stored.last_day or pushed > MOST_PUSHED_BY_SURGE:
                return surge
        return None

    def scores(self) -> RegularScores | None:
        """Scores both models, if enough regular users came. A page that one lacks counts as average."""
        days, visits = self._regular_visits
        forecasts = self._forecasts
        visits = visits.reindex(forecasts.index, fill_value=0)
        if visits.sum() < ENOUGH_VISITS:
            return None
        shares = visits / visits.sum()
        ours, theirs = np.exp(-shares @ np.log(forecasts.fillna(1 / len(forecasts))))
        favourite = printable(shortened(self._pushed.idxmax(), 100))
        return RegularScores(days, ours, theirs, self._pushed.sum(), favourite)

    def _surges(self) -> list[Surge]:
        if not self._new_days:
            return []
        learned = _daily_views(self._ours)
        first = self._new_days[0]
        limit = _daily_views(self._theirs).tail(USUAL_DAYS).max()  # so that one robot makes no day abnormal
        traffic, _ = self._traffic(self._new_days, limit)
        found = []
        for day in self._new_days:
            before = learned[learned.index < day].tail(USUAL_DAYS)
            views = traffic.views[(day - first).days]
            if len(before) >= LEAST_USUAL_DAYS and views > max(
                SURGE * before.max(), before.max() + LEAST_SURGE
            ):
                found.append(Surge(day, self._pages_of(day).sum(), before.max()))
        return found

    def _pages_of(self, day: dt.date) -> pd.Series:
        spark = updating.session(self._fitter, self._champion, [day])
        corpus = updating.later_corpus(self._fitter, [day], spark)
        return pd.Series(corpus.vocabulary.views, corpus.page_names.to_pylist())

    @cached_property
    def _pushed(self) -> pd.Series:
        """What our forecast gives each page far beyond both the champion and the regular users.

        Perplexity would hide it, since our model has the advantage of having seen their day.
        """
        forecasts = self._forecasts.fillna(0)
        (_, visits) = self._regular_visits
        shares = visits.reindex(forecasts.index, fill_value=0) / max(visits.sum(), 1)
        return (forecasts["ours"] - PUSHED * np.maximum(forecasts["theirs"], shares)).clip(lower=0)

    @cached_property
    def _forecasts(self) -> pd.DataFrame:
        return pd.DataFrame({"ours": _site_forecast(self._ours), "theirs": _site_forecast(self._theirs)})

    @cached_property
    def _regular_visits(self) -> tuple[list[dt.date], pd.Series]:
        """Regular users' visits by page, on the last day and on as many before it as give enough."""
        seen = [day for day in self._fitter.write.manifest.days if day <= self._stored.last_day]
        days = list[dt.date]()
        visits = pd.Series(dtype=float)
        for day in reversed(seen[-MOST_SCORED_DAYS:]):
            traffic, pages = self._traffic([day], np.inf)
            days = [day, *days]
            visits = visits.add(pd.Series(traffic.regular_visits, pages), fill_value=0)
            if visits.sum() >= ENOUGH_VISITS:
                break
        return days, visits

    def _traffic(self, days: list[dt.date], most_views: float) -> tuple[regulars.Traffic, list[str]]:
        spark = updating.session(self._fitter, self._champion, days)
        corpus = updating.later_corpus(self._fitter, days, spark)
        champion = model_store.read(self._fitter.write, spark, self._champion)
        return regulars.traffic(champion, corpus, most_views), corpus.page_names.to_pylist()


def _daily_views(model: Fitted) -> pd.Series:
    return model.table("trends").arrow().to_pandas().groupby("day")["views"].sum()


def _site_forecast(model: Fitted) -> pd.Series:
    """Each page's chance tomorrow, for a user of whom nothing is known. No user's own history is in it."""
    pages = ForecastModel.of(model)
    newcomer = States.newcomers(pa.array([""]), model.record.newcomer)
    ids = np.arange(len(pages.names))
    chances = pages.chances(newcomer, np.zeros_like(ids), np.full(len(ids), pages.site.cut), ids)
    return pd.Series(chances, pages.names.to_pylist())
