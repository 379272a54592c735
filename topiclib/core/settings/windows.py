"""Windows of time, as people name them: `week`, `decade`, `3 days` or `20 years`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from topiclib.core.errors import InputError

Window = str

EXAMPLES = "day, week, month, quarter, year, decade, or a span such as '3 days' or '20 years'"
# Shortest first. The last holds all dates.
USUAL_WINDOWS = (
    *("day", "week", "month", "quarter", "year", "2 years", "5 years", "decade"),
    *(f"{years} years" for years in (20, 50, 100, 500, 10_000)),
)

_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12, "decade": 120}
_NAME = re.compile(rf"(?:0*([1-9]\d{{0,4}})[ _-]*)?({'|'.join(_DAYS | _MONTHS)})s?")


class Span(NamedTuple):
    """A window's length. Windows lie on a fixed grid: weeks start on Monday, and decades as in 1990."""

    length: int
    in_months: bool  # or else in days

    @classmethod
    def from_window(cls, window: Window) -> Span:
        count, unit = _parse_window("window", window)
        return cls(count * (_DAYS | _MONTHS)[unit], unit in _MONTHS)

    @property
    def offset(self) -> int:
        """How far the first month or day of 1970 is past a point of the grid. That day was a Thursday."""
        return 1970 * 12 if self.in_months else 3

    @property
    def days(self) -> float:
        return self.length * (365.25 / 12 if self.in_months else 1)


def check_window(name: str, value: Any) -> Window:
    """Returns a window in its canonical spelling. `name` is what an error calls the argument."""
    count, unit = _parse_window(name, value)
    return unit if count == 1 else f"{count} {unit}s"


def auto_or_window(value: Any) -> Window:
    return "auto" if str(value).strip().lower() == "auto" else check_window("window", value)


def window_noun(window: Window) -> str:
    """What one such window is called in a sentence."""
    count, unit = _parse_window("window", window)
    return unit if count == 1 else f"{count}-{unit} window"


def _parse_window(name: str, value: Any) -> tuple[int, str]:
    match = _NAME.fullmatch(str(value).strip().lower())
    if not match:
        raise InputError(f"{name} must be one of {EXAMPLES}, not {value!r}")
    return int(match[1] or 1), match[2]
