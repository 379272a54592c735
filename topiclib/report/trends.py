"""Topics' shares over time, and which of them are rising or falling now."""

import datetime as dt
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import stdtr

from topiclib.core.numerics.multiple_testing import benjamini_hochberg
from topiclib.core.settings.windows import Window, window_noun
from topiclib.fitted.tables import trends_by

PERIODS = ("day", "week", "month", "year", "decade")
MAX_POINTS = 400  # in a plot, unless no longer period has enough
REDUNDANT_SHARE = 0.9  # a period replaces the next shorter one if it has this share of that one's points
GOOD_POINTS = 8  # the period shown first is the longest with this many points
RECENT_DAYS = (7, 28, 91)  # with views. Whole weeks, so that weekdays cancel
EARLIER_SPANS = 2  # a recent span is compared with this many times as many days before it
# A change is reported only if it reaches all three of these.
MIN_DIFFERENCE = 0.005  # as a difference of shares
MIN_RATIO = 1.15  # as a ratio of shares
MIN_VIEWS = 20  # as a number of views
PEAK_RATIO = 1.5  # a peak is reported if its share is this many times the present one


class Dates(NamedTuple):
    first: dt.date
    last: dt.date

    def __str__(self) -> str:
        """The span as a phrase, such as "between 1990 and 2020"."""
        first, last = self
        are_new_years_days = all((day.month, day.day) == (1, 1) for day in self)
        are_years = (last - first).days > 1000 or are_new_years_days
        if first == last:
            return f"in {first.year}" if are_years else f"on {first}"
        return f"between {first.year} and {last.year}" if are_years else f"between {first} and {last}"


class Change(NamedTuple):
    """A topic's share in a recent span of days, and in the span before it."""

    topic: int
    before: float
    after: float
    earlier: Dates
    recent: Dates

    @property
    def rank(self) -> tuple[dt.timedelta, float]:
        """A sort key: the shortest recent span first, and then the largest change."""
        return self.recent.last - self.recent.first, -abs(self.after - self.before)


class Peak(NamedTuple):
    when: str
    share: float


class Trends:
    def __init__(self, daily: pa.Table) -> None:
        self._daily = daily
        self._views = {"day": _views_by_topic(daily)}

    def views(self, by: Window) -> pd.DataFrame:
        """A row for each period, by its first day, and a column for each topic's id."""
        if by not in self._views:
            self._views[by] = _views_by_topic(trends_by(self._daily, by))
        return self._views[by]

    def shares(self, by: Window) -> pd.DataFrame:
        return self.views(by).div(self.views(by).sum(axis=1), axis=0)

    @cached_property
    def periods(self) -> list[Window]:
        """The periods worth a plot, shortest first. Of two that group the days alike, the longer stays."""
        sizes = [len(self.views(by)) for by in PERIODS]
        points = {
            n: by
            for by, n, longer in zip(PERIODS, sizes, [*sizes[1:], 0], strict=True)
            if longer < REDUNDANT_SHARE * n
        }
        candidates = []
        for n, by in points.items():
            min_points = 3 if by in ("year", "decade") and len(points) > 2 else 2
            if n >= min_points:
                candidates.append((n, by))
        return [by for n, by in candidates if n <= MAX_POINTS] or [by for _, by in candidates[-1:]]

    @cached_property
    def best_period(self) -> Window:
        periods = self.periods or ["day"]
        return next((by for by in periods[::-1] if len(self.views(by)) >= GOOD_POINTS), periods[0])

    @cached_property
    def latest(self) -> dict[int, Change]:
        """Each topic's share in the shortest recent span and just before it, whether or not they differ."""
        changes, _ = self._test_changes(self._spans[0])
        return {change.topic: change for change in changes}

    @cached_property
    def changes(self) -> dict[int, Change]:
        """The significant changes that still hold, by topic, each over its shortest span.

        The most recent come first, and among those the largest.
        """
        tested = [pair for days in self._spans for pair in zip(*self._test_changes(days), strict=True)]
        p_cutoff = benjamini_hochberg(np.array([p_value for _, p_value in tested]))
        changes = dict[int, Change]()
        significant = [change for change, p_value in tested if p_value <= p_cutoff]
        for change in significant:
            low, high = sorted((change.before, change.after))
            now = self.latest[change.topic].after
            still_holds = (now - change.before) * (change.after - change.before) >= (high - low) ** 2 / 2
            is_large = high >= max(low + MIN_DIFFERENCE, MIN_RATIO * low)
            if still_holds and is_large and self._is_robust(change):
                changes.setdefault(change.topic, change)
        return dict(sorted(changes.items(), key=lambda pair: pair[1].rank))

    def peak(self, topic: int) -> Peak | None:
        """An earlier period in which the topic was far larger than now. One with few views does not count."""
        by = self.best_period
        now = self.latest[topic]
        totals = self.views(by).sum(axis=1)
        shares = self.shares(by)[topic][totals >= totals.median() / 4]
        day = shares.idxmax().date()
        is_recent = shares.idxmax() == totals.index[-1] or day >= now.recent.first
        is_low = shares.max() < max(PEAK_RATIO * now.after, self.changes.get(topic, now).before)
        if by == "day" or is_recent or is_low:
            return None
        return Peak(period_name(day, by), float(shares.max()))

    def _is_robust(self, change: Change) -> bool:
        """Whether a change is more than a few views, one day's burst, or the effect of a weekend."""
        daily = self.views("day")
        shift = change.after - change.before
        views = pd.DataFrame({"topic": daily[change.topic], "all": daily.sum(axis=1)})
        earlier = views[str(change.earlier.first) : str(change.earlier.last)]
        recent = views[str(change.recent.first) : str(change.recent.last)]
        pairs = [(_without_burst(earlier), recent) if shift < 0 else (earlier, _without_burst(recent))]
        if (change.recent.last - change.recent.first).days < 6:
            pairs.append((_matching_weekdays(earlier, recent), _matching_weekdays(recent, earlier)))
        return abs(shift) * recent["all"].sum() >= MIN_VIEWS and all(
            len(before) and len(after) and (_share(after) - _share(before)) / shift >= 0.5
            for before, after in pairs
        )

    @property
    def _spans(self) -> list[int]:
        """The lengths of the recent spans to test, in days. The longest is about a third of all days."""
        n_days = len(self.views("day"))
        third = max(n_days // 3, min(n_days // 2, 2), 1)
        longest = third - third % 7 if third > 7 else third
        return sorted({*(days for days in RECENT_DAYS if days < third), longest})

    def _test_changes(self, days: int) -> tuple[list[Change], np.ndarray]:
        """Each topic's change over the last `days`, and p-values from a t-test with days as its units."""
        views = self.views("day")
        parts = [views[-(1 + EARLIER_SPANS) * days : -days], views[-days:]]
        shares = [(part.sum() / part.sum().sum()).to_numpy() for part in parts]
        spans = [Dates(part.index[0].date(), part.index[-1].date()) for part in parts]
        changes = [Change(topic, *pair, *spans) for topic, *pair in zip(views.columns, *shares, strict=True)]
        dof = len(parts[0]) + len(parts[1]) - 2
        if dof < 2:
            return changes, np.ones(len(changes))
        # Two variances of the difference, of which the larger counts. Sampling noise falls with a day's
        # views, and variation from day to day does not.
        totals = [part.sum(axis=1).to_numpy() for part in parts]
        squares = sum(
            total @ (part.to_numpy() / total[:, None] - share) ** 2
            for part, total, share in zip(parts, totals, shares, strict=True)
        )
        sampling_variance = squares / dof * sum(1 / total.sum() for total in totals)
        daily_variance = (
            squares
            / np.concatenate(totals).mean()
            / dof
            * sum(total @ total / total.sum() ** 2 for total in totals)
        )
        t = np.abs(shares[1] - shares[0]) / np.sqrt(np.maximum(sampling_variance, daily_variance) + 1e-300)
        return changes, 2 * stdtr(dof, -t)


def period_name(first: dt.date, by: Window) -> str:
    names = {
        "week": f"the week of {first}",
        "month": f"{first:%B} {first.year}",
        "year": str(first.year),
        "decade": f"the {first.year}s",
    }
    return names.get(by, str(first) if by == "day" else f"the {window_noun(by)} from {first}")


def _share(views: pd.DataFrame) -> float:
    return float(views["topic"].sum() / views["all"].sum())


def _without_burst(views: pd.DataFrame) -> pd.DataFrame:
    """Drops the day on which the topic's views most exceed its overall share."""
    excess = views["topic"] - _share(views) * views["all"]
    return views.drop(excess.idxmax()) if len(views) > 1 else views


def _matching_weekdays(views: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The weekend days of `views` if `others` has any, and its working days if `others` has any."""
    return views[np.isin(views.index.day_of_week > 4, others.index.day_of_week > 4)]


def _views_by_topic(trends: pa.Table) -> pd.DataFrame:
    """The table `trends` with a row for each day, and a column of views for each topic."""
    return trends.to_pandas(date_as_object=False).pivot(index="day", columns="topic", values="views")
