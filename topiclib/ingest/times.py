"""Dates and times as they are written, to the day on which they fall in the workspace's time zone."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.errors import InputError
from topiclib.ingest.limits import VALUE_CHARACTERS

_MONTHS = ",jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec"
_CLOCK = (
    r"(?i)^(.*?)(?:[T :,_]+(\d\d?):(\d\d)(?::\d\d(?:[.,]\d+)?)?[\s\u00a0\u202f]*([AP]M)?"
    r"\s*(Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)?(?: UTC)?)?$"
)
_WEEKDAY, _ORDINAL = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", "(?:st|nd|rd|th)"
_DECORATION = rf"(?i)^{_WEEKDAY}|(?<=\d){_ORDINAL}\b|\.$"
_EPOCH = r"^\d{9,19}(\.\d*)?$|^\d\.\d{7,}[eE]\+?\d+$"  # not 1.74E+09, which a spreadsheet has rounded
# As epoch times, these would be after 2033 or before 1977.
_COMPACT = (
    r"^(20\d\d|19\d\d(?=\d{4}T))(0[1-9]|1[0-2])([0-3]\d)T?([0-2]\d)(?:([0-5]\d)(?:\d\d(?:\.\d+)?)?)?(?!\d)"
)
_PLAIN = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:\d\d)?)?\z"  # ISO 8601
_NUMBER = rf"(\d\d?){_ORDINAL}?[-/., ]+"
# Where day and month could be swapped.
NUMERIC_DATE = rf"(?i)^(?:{_WEEKDAY})?{_NUMBER}{_NUMBER}(\d{{4}}|\d\d)(?![-/.]?\d)"
PIECES = ("year", "month", "day", "hour", "minute", "offset")


class AmbiguousDates(InputError):
    def __init__(self, file: object, example: str) -> None:
        super().__init__(
            f"{file}: in dates such as {example!r}, day and month could be swapped; "
            "set input.date_order to day-first or month-first"
        )


def logged_day(pieces: Mapping[str, Column], zone: str) -> Column:
    """From the pieces of a time that a log's format has told apart."""
    year = F.concat(F.lit("20"), pieces["shortYear"]) if "shortYear" in pieces else pieces.get("year")
    if year is None or not {"month", "day"} <= pieces.keys():
        return _epoch_day(F.substring(pieces["epoch"], 1, VALUE_CHARACTERS), zone)
    hour, minute = (pieces.get(name, F.lit("0")).try_cast("int") for name in ("hour", "minute"))
    if "half" in pieces:
        hour = hour % 12 + F.when(F.upper(pieces["half"]) == "P", 12).otherwise(0)
    offset = pieces.get("offset", pieces.get("zone", F.lit(""))) if "hour" in pieces else F.lit("")
    offset = F.when(offset.isin("Z", "UTC", "GMT"), "0").otherwise(F.replace(offset, F.lit(":"), F.lit("")))
    return local_day(calendar_date(year, pieces["month"], pieces["day"]), hour, minute, offset, zone)


def calendar_date(year: Column, month: Column, day: Column) -> Column:
    """From text. The month is a number or an English name. Null if there is no such date."""
    position = F.instr(F.lit(_MONTHS), F.concat(F.lit(","), F.lower(F.substring(month, 1, 3))))
    named = ((position + 3) / 4).cast("int").cast("string")
    number = F.when(F.length(month) > 2, named).otherwise(month)
    date = F.concat(year, F.lit("-"), number, F.lit("-"), day).try_cast("date")
    return F.when((F.length(year) == 4) & year.between("1600", "2999"), date)


def local_day(date: Column, hour: Column, minute: Column, offset: Column, zone: str) -> Column:
    """`offset` is text such as -0530, and empty for a time that is already in `zone`."""
    hhmm = offset.try_cast("int")
    east = (hhmm / 100).cast("int") * 60 + hhmm % 100
    minutes = F.unix_date(date).cast("long") * 1440 + hour * 60 + minute - east
    shifted = F.when(F.abs(hhmm) <= 1800, instant_day(F.timestamp_seconds(minutes * 60), zone))
    return F.when((hour <= 24) & (minute < 60), F.when(offset == "", date).otherwise(shifted))


def instant_day(instant: Column, zone: str) -> Column:
    return F.from_utc_timestamp(instant, zone).cast("date")


def first_day(time: Column) -> Column:
    """Spells out a year (2017 or 2017.0) or a month (2017-03, 03/2017, March 2017) as its first day."""
    month = F.regexp_replace(time, r"^(\d{4})(?:[.,]0+)?$", "$1-01")
    month = F.regexp_replace(month, r"^(\d\d?|[A-Za-z]{3,9})[-/ ](\d{4})$", "$2-$1")
    return F.regexp_replace(month, r"^(\d{4})[-/ ](\d\d?|[A-Za-z]{3,9})$", "$1-$2-01")


def with_day(rows: DataFrame, day_first: Column, zone: str) -> DataFrame:
    """Adds `day` from the text in `time`, or null. `day_first` decides dates such as 01/02/2025."""
    time = F.col("spelt_out")
    rows = rows.withColumn("plain", F.col("time").rlike(_PLAIN))
    short = ~F.col("plain") & (F.octet_length("time") <= VALUE_CHARACTERS)
    short = F.when(short, F.translate("time", "\n", " "))
    spelt_out = F.regexp_replace(
        F.regexp_replace(short, _COMPACT, "$1-$2-$3 $4:$5"), r"(?<= \d\d):(?!\d)", ":00"
    )
    rows = rows.withColumn("spelt_out", spelt_out)
    fields = F.split(F.regexp_replace(time, _CLOCK, "$1\n$2\n$3\n$4\n$5"), "\n")
    rows = rows.withColumn("clock", fields)
    date, hour, minute, half, offset = (F.get("clock", index) for index in range(5))
    date = F.regexp_replace(F.regexp_replace(date, _DECORATION, ""), r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
    rows = rows.withColumn("parts", F.split(date, r"[-/., ]+"))

    hours = F.coalesce(hour.try_cast("int"), F.lit(0))
    hours = F.when(half == "", hours).otherwise(hours % 12 + F.when(F.upper(half) == "PM", 12).otherwise(0))
    offset = F.regexp_replace(F.regexp_replace(offset, r"(?i)^(Z|UTC|GMT)$", "+0"), r"[A-Za-z:]", "")
    offset = F.regexp_replace(offset, r"^([+-]\d\d?)$", "$100")
    minutes = F.coalesce(minute.try_cast("int"), F.lit(0))
    written = local_day(_date(day_first), hours, minutes, offset, zone)
    day = F.when(time.rlike(_EPOCH), _epoch_day(time, zone)).otherwise(written)
    day = F.when(F.col("plain"), _plain_day(F.col("time"), zone)).otherwise(day)
    return rows.withColumn("day", day).drop("plain", "spelt_out", "clock", "parts")


def _plain_day(time: Column, zone: str) -> Column:
    """Most times are written so, and typed columns always. Their pieces have fixed places."""
    date = F.when(F.left(time, F.lit(4)).between("1600", "2999"), F.left(time, F.lit(10)).try_cast("date"))
    hour, minute = (F.coalesce(F.substring(time, at, 2).try_cast("int"), F.lit(0)) for at in (12, 15))
    has_offset = (F.octet_length(time) > 16) & F.substring(time, -6, 1).isin("+", "-")
    offset = F.when(has_offset, F.replace(F.right(time, F.lit(6)), F.lit(":"), F.lit("")))
    return local_day(date, hour, minute, offset.when(time.endswith("Z"), "0").otherwise(""), zone)


def _date(day_first: Column) -> Column:
    first, second, third = (F.get("parts", index) for index in range(3))
    century = F.when(F.length(third) != 2, "").when(third < "70", "20").otherwise("19")
    year = F.concat(century, third)
    month_leads = first.rlike("^[A-Za-z]") | (second.rlike(r"^\d") & ~day_first)
    return (
        F.when(F.size("parts") != 3, None)
        .when(first.rlike(r"^\d{4}$"), calendar_date(first, second, third))
        .when(month_leads, calendar_date(year, first, second))
        .otherwise(calendar_date(year, second, first))
    )


def _epoch_day(time: Column, zone: str) -> Column:
    """Seconds, or their thousandths, millionths or billionths: whichever falls between 1973 and 2128."""
    number = time.try_cast("decimal(38,9)")
    seconds = F.coalesce(
        *(F.when((number / unit).between(1e8, 5e9), number / unit) for unit in (1, 10**3, 10**6, 10**9))
    )
    return instant_day(F.timestamp_seconds(F.floor(seconds).cast("long")), zone)
