"""Daily numbers added up by period, as a chart draws them, and the words for dates."""

from __future__ import annotations

import datetime as dt
from typing import NamedTuple

import numpy as np
import pandas as pd

from topiclib.core.settings.windows import Window, window_noun
from topiclib.corpus.dates import day_of, window_starts

PERIODS = ("day", "week", "month", "year", "decade")


def date_name(day: dt.date) -> str:
    return f"{day.day} {day:%B} {day.year}"


def period_name(first: dt.date, by: Window) -> str:
    """The period that starts on a day."""
    names = {
        "day": date_name(first),
        "month": f"{first:%B} {first.year}",
        "year": str(first.year),
        "decade": f"the {first.year}s",
    }
    return names.get(by, f"the {window_noun(by)} from {date_name(first)}")


class Dates(NamedTuple):
    first: dt.date
    last: dt.date

    def __str__(self) -> str:
        """Such as "1 to 6 January 2025". Dates that all start a year or a month are named as those."""
        first, last = self
        if first.day == last.day == 1 and first != last:
            by = "year" if first.month == last.month == 1 else "month"
            return f"{period_name(first, by)} to {period_name(last, by)}"
        if first == last:
            return date_name(first)
        start = date_name(first)
        if first.year == last.year:
            start = str(first.day) if first.month == last.month else f"{first.day} {first:%B}"
        return f"{start} to {date_name(last)}"


class Periods(NamedTuple):
    """A grouping of some days. Weeks are counted back from the last day, so that the latest is whole."""

    by: str
    days: pd.DatetimeIndex
    starts: np.ndarray  # (periods,) as day numbers
    of_day: np.ndarray  # (days,) the index of each one's period

    @classmethod
    def of(cls, days: pd.DatetimeIndex, by: str) -> Periods:
        numbers = days.to_numpy("datetime64[D]").astype(np.int32)
        starts = (
            numbers[-1] - 6 - (numbers[-1] - numbers) // 7 * 7 if by == "week" else window_starts(numbers, by)
        )
        return cls(by, days, *np.unique(starts, return_inverse=True))

    @property
    def size(self) -> int:
        return len(self.starts)

    def sums(self, daily: pd.DataFrame) -> pd.DataFrame:
        """A row for each period, from one for each day. A day that is not among `days` is left out."""
        return daily.reindex(self.days, fill_value=0).groupby(self.of_day).sum()

    def shares(self, daily: pd.DataFrame) -> pd.DataFrame:
        sums = self.sums(daily)
        return sums.div(sums.sum(axis=1), axis=0)

    def name(self, period: int) -> str:
        first = day_of(int(self.starts[period]))
        if self.by == "week":
            return f"the week to {date_name(first + dt.timedelta(6))}"
        return period_name(first, self.by)

    def during(self, period: int) -> str:
        return f"{'on' if self.by == 'day' else 'in'} {self.name(period)}"

    def dates(self, first: int, last: int) -> Dates:
        """The first day with views in one period, and the last in another."""
        days = self.days[(self.of_day >= first) & (self.of_day <= last)]
        return Dates(days[0].date(), days[-1].date())

    def span_name(self, first: int, last: int) -> str:
        if self.by in ("day", "week"):
            return str(self.dates(first, last))
        return self.name(first) if first == last else f"{self.name(first)} to {self.name(last)}"
