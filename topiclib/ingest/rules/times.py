"""From a date or a time as it is written, to the clock of the workspace's time zone."""

import datetime as dt
import re
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from topiclib.ingest.limits import VALUE_CHARACTERS

YEARS = range(1600, 3000)
LARGEST_OFFSET = dt.timedelta(hours=18)

_EPOCH = dt.datetime(1970, 1, 1)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+"
_ORDINAL = "(?:st|nd|rd|th)"

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_LOGGED = re.compile(
    r"(\d\d/[A-Za-z]{3}/\d{4}):([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d))? ([+-]\d{4})", re.ASCII
)
_SERIAL = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?", re.ASCII)
_SERIAL_START = dt.datetime(1899, 12, 30)
_UNIX_TIME = re.compile(r"\d{9,19}(?:\.\d*)?|\d\.\d{7,}[eE]\+?\d\d?", re.ASCII)  # not a rounded 1.74E+09
_COMPACT = re.compile(  # as times since 1970, these would be after 2033 or before 1977
    r"^(20\d\d|19\d\d(?=\d{4}T))(0[1-9]|1[0-2])([0-3]\d)T?([0-2]\d)(?:([0-5]\d)(\d\d(?:\.\d+)?)?)?(?!\d)",
    re.ASCII,
)
_DATE_AND_CLOCK = re.compile(
    r"""(?P<date>.*?)
    (?: [T\ :,_]+ (?P<hour>\d\d?) : (?P<minute>\d\d) (?: : (?P<second>\d\d(?:[.,]\d+)?) )?
        [\s\u00a0\u202f]* (?P<half>[AP]M)?
        \s* (?P<zone> Z | UTC | GMT
            | (?:UTC|GMT)? (?P<sign>[+-]) (?P<hours>\d\d?) (?: :? (?P<minutes>\d\d) )? )?
        (?:\ UTC)?
    )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_DECORATION = re.compile(rf"^{_WEEKDAY}|(?<=\d){_ORDINAL}\b|\.$", re.ASCII | re.IGNORECASE)
_NUMBER = rf"(\d\d?){_ORDINAL}?[-/., ]+"
MAY_BE_NUMERIC = r"^\D*\d\d?\w{0,2}[-/., ]+\d"  # for Arrow, to sift out most other times at once
NUMERIC_DATE = re.compile(
    rf"(?:{_WEEKDAY})?{_NUMBER}{_NUMBER}(\d{{4}}|\d\d)(?![-/.]?\d)", re.ASCII | re.IGNORECASE
)


def local_time(text: str, zone: ZoneInfo, order: str, is_utc: bool = False) -> int | None:
    """Microseconds since 1970 on the zone's clock, or None.

    A time with no offset is on that clock, unless `is_utc`. `order` decides dates such as 01/02/2025.
    """
    if len(text) > VALUE_CHARACTERS:
        return None
    try:
        time = _parse_time(text, order)
    except ValueError:
        return None
    if time.year not in YEARS or abs(time.utcoffset() or dt.timedelta()) > LARGEST_OFFSET:
        return None
    if is_utc and not time.tzinfo and ":" in text:
        time = time.replace(tzinfo=dt.UTC)
    if time.tzinfo:
        time = time.astimezone(zone).replace(tzinfo=None)
    return (time - _EPOCH) // dt.timedelta(microseconds=1)


def first_day(text: str) -> str:
    """Spells out a year (2017 or 2017.0) or a month (2017-03, 03/2017, March 2017) as its first day."""
    month = re.sub(r"^(\d{4})(?:[.,]0+)?$", r"\1-01", text)
    month = re.sub(r"^(\d\d?|[A-Za-z]{3,9})[-/ ](\d{4})$", r"\2-\1", month)
    return re.sub(r"^(\d{4})[-/ ](\d\d?|[A-Za-z]{3,9})$", r"\1-\2-01", month)


def from_spreadsheet(text: str) -> str:
    """Spells out a serial date, which counts days and their fractions. Other text stays as it is."""
    if not _SERIAL.fullmatch(text):
        return text
    return (_SERIAL_START + dt.timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))).isoformat()


def possible_date_orders(text: str, pads_months_alone: bool = False) -> frozenset[str] | None:
    """In which orders a date such as 13/02/2025 can be read. None if it is the same in all.

    With `pads_months_alone`, as in Moodle's logs, a month has a leading zero and a day has none.
    """
    date = NUMERIC_DATE.match(text)
    if not date:
        return None
    first, second, third = date.groups()
    if int(first) == int(second):
        return None
    is_day_first = int(second) <= 12
    is_month_first = int(first) <= 12
    # Nobody puts a year before a month unless they pad both.
    is_year_first = int(second) <= 12 and len(first + second + third) == 6 and 0 < int(third) <= 31
    if pads_months_alone:
        is_first_padded = first.startswith("0")
        is_second_padded = second.startswith("0")
        if is_first_padded and not is_second_padded:
            is_day_first = False
        if (is_second_padded and not is_first_padded) or len(first) == 1:
            is_month_first = False
        is_year_first = False
    possible = {"day-first": is_day_first, "month-first": is_month_first, "year-first": is_year_first}
    return frozenset(order for order, is_possible in possible.items() if is_possible) or None


def _parse_time(text: str, order: str) -> dt.datetime:
    """Parses a time in any known form, or raises ValueError."""
    if _ISO.fullmatch(text):
        with suppress(ValueError):  # a leap second, or 24:00
            return dt.datetime.fromisoformat(text)
    if logged := _LOGGED.fullmatch(text):  # as most logs write it, and several times as fast as below
        date, hour_text, minute_text, second_text, offset_text = logged.groups("0")
        elapsed = 3600 * int(hour_text) + 60 * int(minute_text) + int(second_text)
        return _logged_midnight(date, offset_text) + dt.timedelta(0, elapsed)
    text = _COMPACT.sub(lambda match: "{}-{}-{} {}:{}:{}".format(*match.groups("00")), text)
    if _UNIX_TIME.fullmatch(text):
        return _from_unix_time(Decimal(text))
    parts = _DATE_AND_CLOCK.fullmatch(text)
    assert parts  # any text can be its date
    hour = int(parts["hour"] or 0)
    minute = int(parts["minute"] or 0)
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"].upper() == "PM" else 0)
    if hour > 24 or minute > 59:
        raise ValueError(text)
    seconds = min(float((parts["second"] or "0").replace(",", ".")), 59.999999)
    clock = dt.timedelta(hours=hour, minutes=minute, seconds=seconds)
    midnight = _parse_date(parts["date"], order)
    if not parts["zone"]:
        return midnight + min(clock, dt.timedelta(1, microseconds=-1))  # 24:00 ends its own day
    offset = dt.timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
    return midnight.replace(tzinfo=dt.timezone(-offset if parts["sign"] == "-" else offset)) + clock


@lru_cache(10_000)
def _logged_midnight(date: str, offset: str) -> dt.datetime:
    return _parse_time(f"{date} 00:00 {offset}", "day-first")


@lru_cache(10_000)
def _parse_date(text: str, order: str) -> dt.datetime:
    """Parses a date as its midnight, or raises ValueError."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _DECORATION.sub("", text))
    parts = re.split(r"[-/., ]+", text)
    first, second, third = parts
    has_short_year_first = order == "year-first" and len(third) <= 2 and second.isdigit()
    if first.isdigit() and (len(first) == 4 or has_short_year_first):
        year, month, day = parts
    elif first[:1].isalpha() or (second[:1].isdigit() and order == "month-first"):
        month, day, year = parts
    else:
        day, month, year = parts
    day = day.partition("T")[0]  # a clock that cannot be read leaves the date
    if len(year) == 2:
        year = ("20" if year < "70" else "19") + year
    if not (re.fullmatch(r"[12]\d{3}", year) and re.fullmatch(r"\d\d?", day)):
        raise ValueError(text)
    month_number = _MONTHS.index(month[:3].lower()) + 1 if len(month) > 2 else int(month)
    return dt.datetime(int(year), month_number, int(day))


def _from_unix_time(number: Decimal) -> dt.datetime:
    """Reads seconds, or their thousandths, millionths or billionths: whichever gives 1973 to 2128."""
    for unit in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / unit <= 5 * 10**9:
            return _EPOCH.replace(tzinfo=dt.UTC) + dt.timedelta(microseconds=int(number * 10**6 / unit))
    raise ValueError(number)
