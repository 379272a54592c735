"""Days as arrays hold them: counted from 1970."""

from __future__ import annotations

import datetime as dt

_EPOCH = dt.date(1970, 1, 1)


def day_number(day: dt.date) -> int:
    return (day - _EPOCH).days


def day_of(number: int) -> dt.date:
    return _EPOCH + dt.timedelta(number)


def latest_possible_day() -> dt.date:
    """No time zone has reached a later one, so only a wrong clock writes it."""
    return dt.datetime.now(dt.UTC).date() + dt.timedelta(1)
