"""Topics' shares over time: which have changed and since when, and how all have grown over one span."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.core.settings.windows import Window
from topiclib.fitted.tables import trends_by
from topiclib.report import change_points
from topiclib.report.change_points import ChangePoint, Series
from topiclib.report.periods import PERIODS, Dates, Periods

MAX_POINTS = 400  # in a chart, unless no longer period has enough
REDUNDANT_SHARE = 0.9  # a period replaces the next shorter one if it has this share of that one's points
GOOD_POINTS = 20  # the period shown first is the longest with this many points
MIN_DAYS_FOR_WEEKS = 21
# A change is reported only if it reaches all three of these.
MIN_DIFFERENCE = 0.005  # as a difference of shares
MIN_RATIO = 1.15  # as a ratio of shares
MIN_VIEWS = 20  # as a number of views
LASTING_DAYS = 90  # a change that is younger weighs less
TOGETHER = 0.2  # of a change's age
PEAK_RATIO = 1.25  # a peak is reported if its share is this many times the present one


class Change(NamedTuple):
    """A topic's share before a change began, and at the last point of its chart."""

    topic: int
    before: float
    now: float
    earlier: Dates  # in which it had the share `before`
    later: Dates  # from the start of the change
    earlier_name: str
    since: str
    chart: Periods

    @property
    def is_rise(self) -> bool:
        return self.now > self.before

    @property
    def size(self) -> float:
        return abs(self.now - self.before)

    @property
    def weight(self) -> float:
        """How much it matters. A long rise says more than the dip at its end, or than one loud week."""
        days = (self.later.last - self.later.first).days + 1
        is_whole_period = self.chart.by not in ("day", "week")
        return self.size * float(np.sqrt(LASTING_DAYS if is_whole_period else min(days, LASTING_DAYS)))

    def goes_with(self, other: Change) -> bool:
        """Whether both go the same way, began at about the same time, and are of a like size."""
        slack = (self.later.last - self.later.first) * TOGETHER
        began_together = abs(self.later.first - other.later.first) <= slack
        return self.is_rise == other.is_rise and began_together and 0.5 <= self.size / other.size <= 2


class Growth(NamedTuple):
    """Every topic's share in one recent span, and in all the time before it."""

    before: pd.Series
    after: pd.Series
    recent_name: str


class Peak(NamedTuple):
    when: str
    share: float


class Trends:
    def __init__(self, daily: pa.Table, views_per_document: float = 1) -> None:
        self._table = daily
        self._views_per_document = max(views_per_document, 1)
        views = by_day(daily, "topic", "views")
        self.daily = views[views.sum(axis=1) > 0]

    def shares(self, by: Window) -> pd.DataFrame:
        """As the table `trends` has them: a row for each period, and a column for each topic's id."""
        views = by_day(trends_by(self._table, by), "topic", "views")
        return views.div(views.sum(axis=1), axis=0)

    @cached_property
    def periods(self) -> list[Periods]:
        """The periods worth a chart, shortest first. Of two that group the days alike, the longer stays."""
        if len(self.daily) < 2:
            return []
        groupings = [Periods.of(self.daily.index, by) for by in PERIODS]
        longer_sizes = [*(periods.size for periods in groupings[1:]), 0]
        distinct = [
            periods
            for periods, longer in zip(groupings, longer_sizes, strict=True)
            if longer < REDUNDANT_SHARE * periods.size
        ]
        candidates = [distinct[0], *(periods for periods in distinct[1:] if periods.size >= 3)]
        return [periods for periods in candidates if periods.size <= MAX_POINTS] or candidates[-1:]

    @cached_property
    def usual(self) -> Periods:
        """The periods that a chart shows first. From three weeks on they are no days, whose shares jump."""
        periods = self.periods
        if len(periods) > 1 and periods[0].by == "day" and periods[0].size >= MIN_DAYS_FOR_WEEKS:
            periods = periods[1:]
        return next((longer for longer in periods[::-1] if longer.size >= GOOD_POINTS), periods[0])

    def chart_of(self, topic: int) -> Periods:
        return self.changes[topic].chart if topic in self.changes else self.usual

    @cached_property
    def changes(self) -> dict[int, Change]:
        """The changes beyond chance that still hold, by topic. The weightiest come first."""
        periods = self.periods[0]
        views = periods.sums(self.daily)
        series = Series(
            periods.starts.astype(float),
            periods.shares(self.daily).to_numpy(),
            views.sum(axis=1).to_numpy() / self._views_per_document,
            periods.days.day_of_week > 4 if periods.by == "day" else np.zeros(periods.size, bool),
        )
        changes = []
        for topic, points in zip(views.columns, change_points.find(series), strict=True):
            lasting = filter(None, (self._measure(topic, point, views, series.is_sparse) for point in points))
            if change := max(lasting, key=lambda change: change.weight, default=None):
                changes.append(change)
        return {change.topic: change for change in sorted(changes, key=lambda change: -change.weight)}

    @cached_property
    def growth(self) -> Growth:
        """The recent span is four weeks, or one week of a short history, or else the last few periods."""
        periods = self.periods[0]
        span = periods.starts[-1] - periods.starts[0] + 1
        if periods.by in ("day", "week") and span >= 14:
            length = 28 if span >= 112 else 7
            n_recent = int((periods.starts > periods.starts[-1] - length).sum())
        else:
            n_recent = max(periods.size // (3 if periods.by == "day" else 8), 1)
        views = periods.sums(self.daily)
        before, after = (part.sum() / part.sum().sum() for part in (views[:-n_recent], views[-n_recent:]))
        return Growth(before, after, periods.span_name(periods.size - n_recent, periods.size - 1))

    def growth_in_points(self, topic: int) -> float:
        return float(100 * (self.growth.after[topic] - self.growth.before[topic]))

    def direction(self, topic: int) -> int:
        """1 or −1 for a change that has taken the share past its long-run level. A swing back to it has 0."""
        if topic not in self.changes:
            return 0
        sign = 1 if self.changes[topic].is_rise else -1
        return sign if sign * self.growth_in_points(topic) >= 50 * MIN_DIFFERENCE else 0

    def latest(self, topic: int) -> float:
        """The last point of the topic's chart."""
        return float(self.chart_of(topic).shares(self.daily)[topic].iloc[-1])

    def peak(self, topic: int) -> Peak | None:
        """The top of the topic's chart, if that is well above its end and rests on enough views."""
        periods = self.chart_of(topic)
        shares = periods.shares(self.daily)[topic].to_numpy()
        totals = periods.sums(self.daily).sum(axis=1).to_numpy()
        top = int(shares.argmax())
        if shares[top] < PEAK_RATIO * shares[-1] + 1e-3 or totals[top] < np.median(totals) / 4:
            return None
        return Peak(periods.during(top), float(shares[top]))

    def _measure(self, topic: int, point: ChangePoint, views: pd.DataFrame, is_sparse: bool) -> Change | None:
        """None if the change is small, has passed, or is one period's burst."""
        periods = self.periods[0]
        rows = pd.DataFrame({"topic": views[topic], "all": views.sum(axis=1)})
        earlier = rows[point.first : point.start]
        later = rows[point.start :]
        is_within_last = periods.starts[point.start] > self.usual.starts[-1]
        chart = periods if is_within_last else self.usual
        before = _share(earlier)
        now = float(chart.shares(self.daily)[topic].iloc[-1])
        shift = _share(later) - before
        is_large = max(before, now) >= max(min(before, now) + MIN_DIFFERENCE, MIN_RATIO * min(before, now))
        if not is_large or (shift > 0) != point.is_rise or abs(shift) * later["all"].sum() < MIN_VIEWS:
            return None
        shifts = [now - before]
        if not is_sparse:
            shifts.append(
                _share(_without_burst(later)) - before
                if shift > 0
                else _share(later) - _share(_without_burst(earlier))
            )
        if min(other / shift for other in shifts) < 0.5:
            return None
        return Change(
            topic,
            before,
            now,
            periods.dates(point.first, point.start - 1),
            periods.dates(point.start, periods.size - 1),
            periods.span_name(point.first, point.start - 1),
            periods.name(point.start),
            chart,
        )


def by_day(rows: pa.Table, column: str, values: str) -> pd.DataFrame:
    """A row for each day, and a column of sums for each value of `column`."""
    frame = rows.to_pandas(date_as_object=False)
    return frame.groupby(["day", column])[values].sum().unstack(fill_value=0)


def _share(views: pd.DataFrame) -> float:
    return float(views["topic"].sum() / views["all"].sum())


def _without_burst(views: pd.DataFrame) -> pd.DataFrame:
    """Drops the period in which the topic's views most exceed its overall share."""
    excess = views["topic"] - _share(views) * views["all"]
    return views.drop(excess.idxmax()) if len(views) > 1 else views
