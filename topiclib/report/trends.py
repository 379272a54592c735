"""Topics' shares over time, and which of them rose or fell."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtr

from topiclib.fitted.tables import trends_by
from topiclib.settings.windows import Window

PERIODS = ("day", "week", "month", "year", "decade")
MOST_POINTS = 800  # in a plot, unless no longer period has enough
GOOD_POINTS = 8  # the first period shown is the longest with so many
LEAST_POINTS, LEAST_RATIO = 0.005, 1.1  # of share: a smaller change is no news
GREAT_POINTS, GREAT_RATIO = 0.03, 1.25
CHANCE = 0.1  # that any topic of those that hold still is said to move


class Change(NamedTuple):
    topic: int
    before: float
    after: float
    clear: bool


class Trends:
    def __init__(self, daily: pa.Table) -> None:
        self._daily, self._views = daily, _wide(daily, "views")
        self._third = -(-len(self._views) // 3)

    def shares(self, by: Window) -> pd.DataFrame:
        """A row for each period, by its first day, and a column for each topic's id."""
        return _wide(trends_by(self._daily, by), "share")

    @property
    def periods(self) -> list[Window]:
        """The periods worth a plot, shortest first. Of two that group the days alike, the longer stays."""
        points = {len(self.shares(by)): by for by in PERIODS}
        found = [
            (n, by)
            for n, by in points.items()
            if n > (2 if by in ("year", "decade") and len(points) > 2 else 1)
        ]
        return [by for n, by in found if n <= MOST_POINTS] or [by for _, by in found[-1:]]

    @property
    def best_period(self) -> Window:
        periods = self.periods or ["day"]
        return next((by for by in periods[::-1] if len(self.shares(by)) >= GOOD_POINTS), periods[0])

    @property
    def spans(self) -> list[tuple[dt.date, dt.date]]:
        """The first and the last third of the days, which `changes` compares."""
        days = self._views.index.date
        return [(days[0], days[self._third - 1]), (days[-self._third], days[-1])]

    @property
    def latest(self) -> Change | None:
        """The topic that rose most in the latest period, if by much. A day or a new period is noise."""
        views = _wide(trends_by(self._daily, by := self.best_period), "views")
        totals = views.sum(axis=1)
        if by == "day" or len(views) < 3 or totals.iloc[-1] < totals.iloc[-2] / 2:
            return None
        before, after = views.iloc[-2] / totals.iloc[-2], views.iloc[-1] / totals.iloc[-1]
        topic = (after - before).idxmax()
        great = after[topic] >= max(before[topic] + GREAT_POINTS, GREAT_RATIO * before[topic])
        return Change(topic, before[topic], after[topic], clear=False) if great else None

    @property
    def changes(self) -> list[Change]:
        """The changes, from the largest rise to the largest fall. A clear one stands out from the noise."""
        views = self._views.to_numpy()
        (before, early), (after, late) = _share(views[: self._third]), _share(views[-self._third :])
        clear = (np.abs(after - before) >= LEAST_POINTS) & (
            np.maximum(before, after) >= LEAST_RATIO * np.minimum(before, after)
        )
        t = np.abs(after - before) / np.sqrt(early + late + 1e-300)
        clear &= self._third > 1 and 2 * stdtr(2 * self._third - 2, -t) < CHANCE / len(clear)
        found = map(Change, self._views.columns, before, after, clear)
        return sorted(found, key=lambda change: change.before - change.after)


def _wide(trends: pa.Table, value: str) -> pd.DataFrame:
    return trends.to_pandas(date_as_object=False).pivot(index="day", columns="topic", values=value)


def _share(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each topic's share of (days, topics) views, and its variance with days as independent units."""
    totals = views.sum(axis=1, keepdims=True)
    share = views.sum(axis=0) / totals.sum()
    squares = ((views - share * totals) ** 2).sum(axis=0) * len(views) / max(len(views) - 1, 1)
    return share, squares / totals.sum() ** 2
