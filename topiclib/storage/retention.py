"""Drops the days that `retention.days` no longer keeps."""

import datetime as dt
from collections.abc import Mapping
from statistics import median

import pyarrow.compute as pc

from topiclib.core import catalogue
from topiclib.core.catalogue import Home
from topiclib.core.formatting import pluralize
from topiclib.corpus.dates import latest_possible_day
from topiclib.storage.workspace import Transaction

USUAL_DAYS = 28  # the median of so many earlier days is the size of a usual day
TINY_SHARE = 0.1  # of a usual day
LONG_GAP = dt.timedelta(days=7)
MAX_SILENT_DROP = 3  # days that may go at once without a warning


def first_day_to_keep(rows: Mapping[dt.date, int], keep: int | None) -> dt.date:
    """The first day to keep, given each day's rows. A day that a wrong clock has made pushes none out."""
    if not keep:
        return dt.date.min
    days = _drop_outliers(sorted(day for day in rows if day <= latest_possible_day()), rows)
    return days[-keep] if len(days) > keep else dt.date.min


def _drop_outliers(days: list[dt.date], rows: Mapping[dt.date, int]) -> list[dt.date]:
    """The days without the newest, if those seem to come from a wrong clock.

    They do if together they are smaller than a usual day, and are tiny or follow a long gap.
    """
    end = len(days)
    total = 0
    largest = 0
    busiest = max(rows.values(), default=0)
    for start in range(len(days) - 1, 0, -1):
        total += rows[days[start]]
        largest = max(largest, rows[days[start]])
        if total >= busiest:
            break
        usual = median(rows[day] for day in days[max(start - USUAL_DAYS, 0) : start])
        gap = days[start] - days[start - 1]
        is_next_day = start == len(days) - 1 and gap.days == 1
        has_just_begun = is_next_day and rows[days[start - 1]] >= TINY_SHARE * usual
        stands_apart = largest < TINY_SHARE * usual or gap > LONG_GAP
        if total < usual and stands_apart and not has_just_begun:
            end = start
    return days[:end]


def apply(write: Transaction, keep: int | None) -> list[dt.date]:
    """Keeps only the last `keep` days, and returns those that were dropped."""
    rows = {day: stored.rows for day, stored in write.manifest.days.items()}
    return drop_before(write, first_day_to_keep(rows, keep))


def drop_before(write: Transaction, first: dt.date) -> list[dt.date]:
    """Drops the earlier days from every table of the workspace. Returns those that had counts."""
    dropped = [day for day in write.manifest.days if day < first]
    for table, days in write.manifest.daily.items():
        remaining = {day: stored for day, stored in days.items() if day >= first}
        write.manifest = write.manifest.with_days(table, remaining)
    if not dropped:
        return []
    for spec in catalogue.tables(Home.WORKSPACE):
        if write.has(spec) and "day" in spec.schema.names:
            batches = (batch.cast(spec.schema) for batch in write.batches(spec))
            write.store(spec, (batch.filter(pc.greater_equal(batch["day"], first)) for batch in batches))
    last_dropped = max(*dropped, write.manifest.dropped_to or dt.date.min)
    write.manifest = write.manifest.changed(dropped_to=last_dropped)
    return dropped


def warning(dropped: list[dt.date], keep: int | None) -> str | None:
    if len(dropped) <= MAX_SILENT_DROP:
        return None
    return (
        f"warning: retention.days={keep} drops {pluralize(len(dropped), 'day')} at once, from {min(dropped)} "
        f"to {max(dropped)}. To undo it, raise that, and give their files to `topiclib ingest --again`"
    )
