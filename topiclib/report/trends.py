"""Topics' shares over time, and which of them are rising or falling now."""

import datetime as dt
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtr

from topiclib.core.numerics.chance import discoveries
from topiclib.core.settings.windows import Window, noun_of
from topiclib.fitted.tables import trends_by

PERIODS = ("day", "week", "month", "year", "decade")
MOST_POINTS = 400  # in a plot, unless no longer period has enough
ALIKE = 0.9  # a period that leaves so many of a shorter one's points takes its place
GOOD_POINTS = 8  # the first period shown is the longest with so many
RECENT_DAYS = (7, 28, 91)  # with views. Whole weeks, so that weekdays cancel
EARLIER_SPANS = 2  # times as many days before those are what they are compared with
LEAST_POINTS = 0.005  # of share: a smaller change is no news
LEAST_RATIO = 1.15  # likewise
LEAST_VIEWS = 20  # that a change must be worth
PEAK_RATIO = 1.5  # by which a peak must lie above the present, to be told of


class Dates(NamedTuple):
    first: dt.date
    last: dt.date

    def __str__(self) -> str:
        """As it stands in a sentence."""
        first, last = self
        are_years = (last - first).days > 1000 or {(day.month, day.day) for day in self} == {(1, 1)}
        if first == last:
            return f"in {first.year}" if are_years else f"on {first}"
        return f"between {first.year} and {last.year}" if are_years else f"between {first} and {last}"


class Change(NamedTuple):
    topic: int
    before: float
    after: float
    earlier: Dates
    recent: Dates

    @property
    def rank(self) -> tuple[dt.timedelta, float]:
        return self.recent.last - self.recent.first, -abs(self.after - self.before)


class Peak(NamedTuple):
    when: str
    share: float


class Trends:
    def __init__(self, daily: pa.Table) -> None:
        self._daily = daily
        self._views = {"day": _wide(daily)}

    def views(self, by: Window) -> pd.DataFrame:
        """A row for each period, by its first day, and a column for each topic's id."""
        if by not in self._views:
            self._views[by] = _wide(trends_by(self._daily, by))
        return self._views[by]

    def shares(self, by: Window) -> pd.DataFrame:
        return self.views(by).div(self.views(by).sum(axis=1), axis=0)

    @cached_property
    def periods(self) -> list[Window]:
        """The periods worth a plot, shortest first. Of two that group the days alike, the longer stays."""
        sizes = [len(self.views(by)) for by in PERIODS]
        points = {
            n: by for by, n, longer in zip(PERIODS, sizes, [*sizes[1:], 0], strict=True) if longer < ALIKE * n
        }
        found = [
            (n, by)
            for n, by in points.items()
            if n > (2 if by in ("year", "decade") and len(points) > 2 else 1)
        ]
        return [by for n, by in found if n <= MOST_POINTS] or [by for _, by in found[-1:]]

    @cached_property
    def best_period(self) -> Window:
        periods = self.periods or ["day"]
        return next((by for by in periods[::-1] if len(self.views(by)) >= GOOD_POINTS), periods[0])

    @cached_property
    def latest(self) -> dict[int, Change]:
        """Each topic's share in the shortest recent span and just before it, whether or not they differ."""
        return {change.topic: change for change in self._compared(self._spans[0])[0]}

    @cached_property
    def changes(self) -> dict[int, Change]:
        """Those that stand out from the usual ups and downs and still hold, each over its shortest span.

        The most recent come first, and among those the largest.
        """
        tested = [pair for days in self._spans for pair in zip(*self._compared(days), strict=True)]
        most = discoveries(np.array([p_value for _, p_value in tested]))
        found = dict[int, Change]()
        for change in (change for change, p_value in tested if p_value <= most):
            (low, high) = sorted((change.before, change.after))
            now = self.latest[change.topic].after
            holds = (now - change.before) * (change.after - change.before) >= (high - low) ** 2 / 2
            if holds and high >= max(low + LEAST_POINTS, LEAST_RATIO * low) and self._is_broad(change):
                found.setdefault(change.topic, change)
        return dict(sorted(found.items(), key=lambda pair: pair[1].rank))

    def peak(self, topic: int) -> Peak | None:
        """An earlier period in which the topic was far larger than now. One with few views does not count."""
        by = self.best_period
        now = self.latest[topic]
        totals = self.views(by).sum(axis=1)
        shares = self.shares(by)[topic][totals >= totals.median() / 4]
        day = shares.idxmax().date()
        if (
            by == "day"
            or shares.idxmax() == totals.index[-1]
            or day >= now.recent.first
            or shares.max() < max(PEAK_RATIO * now.after, self.changes.get(topic, now).before)
        ):
            return None
        return Peak(period_name(day, by), float(shares.max()))

    def _is_broad(self, change: Change) -> bool:
        """Whether it is more than a few views, one day's burst, or the difference that a weekend makes."""
        daily = self.views("day")
        shift = change.after - change.before
        views = pd.DataFrame({"own": daily[change.topic], "all": daily.sum(axis=1)})
        earlier, recent = (
            views[str(span.first) : str(span.last)] for span in (change.earlier, change.recent)
        )
        pairs = [(_without_burst(earlier), recent) if shift < 0 else (earlier, _without_burst(recent))]
        if (change.recent.last - change.recent.first).days < 6:
            pairs.append((_like(earlier, recent), _like(recent, earlier)))
        return abs(shift) * recent["all"].sum() >= LEAST_VIEWS and all(
            len(before) and len(after) and (_share(after) - _share(before)) / shift >= 0.5
            for before, after in pairs
        )

    @property
    def _spans(self) -> list[int]:
        n_days = len(self.views("day"))
        third = max(n_days // 3, min(n_days // 2, 2), 1)
        return sorted(
            {*(days for days in RECENT_DAYS if days < third), third - third % 7 if third > 7 else third}
        )

    def _compared(self, days: int) -> tuple[list[Change], np.ndarray]:
        """With each one's p-value, from a t-test in which days are the independent units."""
        views = self.views("day")
        parts = views[-(1 + EARLIER_SPANS) * days : -days], views[-days:]
        shares = [(part.sum() / part.sum().sum()).to_numpy() for part in parts]
        spans = [Dates(part.index[0].date(), part.index[-1].date()) for part in parts]
        changes = [Change(topic, *pair, *spans) for topic, *pair in zip(views.columns, *shares, strict=True)]
        if (freedom := len(parts[0]) + len(parts[1]) - 2) < 2:
            return changes, np.ones(len(changes))
        # A small day scatters more than a large one by chance, and as much by the day's own ups and downs.
        totals = [part.sum(axis=1).to_numpy() for part in parts]
        squares = sum(
            total @ (part.to_numpy() / total[:, None] - share) ** 2
            for part, total, share in zip(parts, totals, shares, strict=True)
        )
        of_views = squares / freedom * sum(1 / total.sum() for total in totals)
        of_days = (
            squares
            / np.concatenate(totals).mean()
            / freedom
            * sum(total @ total / total.sum() ** 2 for total in totals)
        )
        t = np.abs(shares[1] - shares[0]) / np.sqrt(np.maximum(of_views, of_days) + 1e-300)
        return changes, 2 * stdtr(freedom, -t)


def period_name(first: dt.date, by: Window) -> str:
    names = {
        "week": f"the week of {first}",
        "month": f"{first:%B} {first.year}",
        "year": str(first.year),
        "decade": f"the {first.year}s",
    }
    return names.get(by, str(first) if by == "day" else f"the {noun_of(by)} from {first}")


def _share(views: pd.DataFrame) -> float:
    return float(views["own"].sum() / views["all"].sum())


def _without_burst(views: pd.DataFrame) -> pd.DataFrame:
    excess = views["own"] - _share(views) * views["all"]
    return views.drop(excess.idxmax()) if len(views) > 1 else views


def _like(views: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Its weekend days if the others have any, and likewise its working days."""
    return views[np.isin(views.index.day_of_week > 4, others.index.day_of_week > 4)]


def _wide(trends: pa.Table) -> pd.DataFrame:
    return trends.to_pandas(date_as_object=False).pivot(index="day", columns="topic", values="views")
