"""Days as arrays hold them, counted from 1970, and the weeks, months and years that they fall in."""

import datetime as dt
from typing import Literal

import numpy as np

Window = Literal["day", "week", "month", "year"]

_EPOCH = dt.date(1970, 1, 1)


def day_number(day: dt.date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> dt.date:
    return _EPOCH + dt.timedelta(number)


def latest_possible_day() -> dt.date:
    """The last day that any time zone has reached. Only a wrong clock writes a later one."""
    return dt.datetime.now(dt.UTC).date() + dt.timedelta(1)


def window_starts(days: np.ndarray, window: Window | None) -> np.ndarray:
    """The first day of each day's window, in days since 1970. Weeks start on Monday."""
    if window is None:
        return np.zeros_like(days)
    if window == "week":
        return days - (days + 3) % 7  # 1970-01-01 was a Thursday
    unit = f"datetime64[{window[0].upper()}]"
    return days.astype("datetime64[D]").astype(unit).astype("datetime64[D]").astype(days.dtype)
