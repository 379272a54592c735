"""Days as arrays hold them, counted from 1970, and the windows that they fall in."""

import datetime as dt

import numpy as np

from topiclib.core.settings.windows import Span, Window

_EPOCH = dt.date(1970, 1, 1)


def day_number(day: dt.date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> dt.date:
    return _EPOCH + dt.timedelta(number)


def latest_possible_day() -> dt.date:
    """The last day that any time zone has reached. Only a wrong clock writes a later one."""
    return dt.datetime.now(dt.UTC).date() + dt.timedelta(1)


def window_starts(days: np.ndarray, window: Window | None) -> np.ndarray:
    """The first day of each day's window, in days since 1970."""
    if window is None:
        return np.zeros_like(days)
    span = Span.from_window(window)
    if span.in_months:
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        first_months = months - (months + span.offset) % span.length
        starts = first_months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    else:
        starts = days - (days + span.offset) % span.length
    return np.maximum(starts, day_number(dt.date.min)).astype(days.dtype)
