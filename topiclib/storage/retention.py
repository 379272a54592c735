"""Drops the days that `retention.days` no longer keeps."""

import datetime as dt
from collections.abc import Mapping
from statistics import median

import pyarrow.compute as pc

from topiclib.core import catalogue
from topiclib.core.catalogue import Home
from topiclib.core.formatting import counted
from topiclib.corpus.dates import latest_possible_day
from topiclib.storage.workspace import Transaction

USUAL_DAYS = 28  # whose median is the size of a usual day
TINY = 0.1  # of a usual day
LONG_GAP = dt.timedelta(7)
FEW_DAYS = 3  # that may go at once without a warning


def first_kept(rows: Mapping[dt.date, int], keep: int | None) -> dt.date:
    """The first day to keep, given each day's rows. A day that a wrong clock has made pushes none out."""
    if not keep:
        return dt.date.min
    days = _without_strays(sorted(day for day in rows if day <= latest_possible_day()), rows)
    return days[-keep] if len(days) > keep else dt.date.min


def _without_strays(days: list[dt.date], rows: Mapping[dt.date, int]) -> list[dt.date]:
    """The newest days are strays if together they are below a usual day, and are tiny or follow a gap."""
    end = len(days)
    total = 0
    largest = 0
    busiest = max(rows.values(), default=0)
    for start in range(len(days) - 1, 0, -1):
        total = total + rows[days[start]]
        largest = max(largest, rows[days[start]])
        if total >= busiest:
            break
        usual = median(rows[day] for day in days[max(start - USUAL_DAYS, 0) : start])
        gap = days[start] - days[start - 1]
        just_begun = start == len(days) - 1 and gap.days == 1 and rows[days[start - 1]] >= TINY * usual
        if total < usual and (largest < TINY * usual or gap > LONG_GAP) and not just_begun:
            end = start
    return days[:end]


def apply(write: Transaction, keep: int | None) -> list[dt.date]:
    """Returns the days that were dropped."""
    rows = {day: held.rows for day, held in write.manifest.days.items()}
    return drop_before(write, first_kept(rows, keep))


def drop_before(write: Transaction, first: dt.date) -> list[dt.date]:
    """Drops the earlier days from every table of the workspace. Returns those that had counts."""
    dropped = [day for day in write.manifest.days if day < first]
    for table, days in write.manifest.daily.items():
        kept = {day: held for day, held in days.items() if day >= first}
        write.manifest = write.manifest.with_days(table, kept)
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
    if len(dropped) <= FEW_DAYS:
        return None
    return (
        f"warning: retention.days={keep} drops {counted(len(dropped), 'day')} at once, from {min(dropped)} "
        f"to {max(dropped)}. To undo it, raise that, and give their files to `topiclib ingest --again`"
    )
