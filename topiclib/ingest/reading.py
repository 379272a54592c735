"""Reads the planned files on Spark, in one pass that yields both the views and the accounts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.errors import InputError, TopiclibError
from topiclib.files import Folder
from topiclib.ingest import caching, feeds, members, tables
from topiclib.ingest.accounts import Account
from topiclib.ingest.layouts import Csv
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.logs import requests
from topiclib.ingest.logs.recognition import Log
from topiclib.ingest.plan import Entry
from topiclib.ingest.reasons import REFUSED, Reason
from topiclib.ingest.rows import Reading, union
from topiclib.settings import Settings
from topiclib.settings.values import REWRITE_ARROW
from topiclib.spark import failures

EXAMPLES = 5  # of each file's rejected lines, for each reason


@contextmanager
def events(
    spark: SparkSession,
    entries: Sequence[Entry],
    scratch: Folder,
    settings: Settings,
    shows_all: bool = False,
) -> Iterator[DataFrame]:
    """The rows of `rows.result`, cached, with `members` and their sum as `views`.

    `source` is a position in `entries`.
    """
    cached = ExitStack()

    def cache(frame: DataFrame) -> DataFrame:
        return cached.enter_context(caching.cached(frame))

    _check_patterns(spark, settings)
    with cached:
        try:
            yield cache(_events(Reading(spark, settings, cache, shows_all), entries, scratch))
        except Exception as error:
            if not (failures.is_from_spark(error) and (file := feeds.failed_file(entries, str(error)))):
                raise
            raise InputError(_unreadable(file.path, error)) from None


def visits(events: DataFrame) -> DataFrame:
    """The rows of views. A user may have several in a day, even with the same page."""
    return events.where(F.col("reason") == Reason.VIEW.value)


def views(events: DataFrame) -> DataFrame:
    """With `page` and `count` in place of `members`."""
    return members.one_by_one(visits(events))


def accounts(events: DataFrame, entries: Sequence[Entry]) -> list[Account]:
    """What became of each file's lines. Fills in the days of its source."""
    distinct = events.groupBy("source", "reason", "day", "example").agg(F.sum("lines").alias("lines"))
    totals = distinct.groupBy("source", "reason").agg(
        F.sum("lines"), F.min_by("example", "example", EXAMPLES), F.collect_set("day")
    )
    found: list[dict[Reason, Account]] = [{} for _ in entries]
    for number, text, lines, examples, days in totals.collect():
        reason, entry = Reason(text), entries[number]
        if reason in REFUSED:
            raise InputError(f"{entry.file.path} has {reason}. For example: {examples[0]!r}")
        entry.source.days += sorted(days)
        found[number][reason] = Account(entry.source, reason, lines, tuple(examples or ()))
    for entry, of_file in zip(entries, found, strict=True):
        unseen = entry.file.lines - sum(account.lines for account in of_file.values())
        if unseen > 0 and isinstance(entry.layout, Csv):  # Spark's CSV reader yields rows, not lines
            known = of_file.get(Reason.BETWEEN_ROWS)
            of_file[Reason.BETWEEN_ROWS] = Account(
                entry.source, Reason.BETWEEN_ROWS, unseen + (known.lines if known else 0)
            )
        elif unseen > 0:  # more lines than expected are no fault: a live log grows
            raise TopiclibError(f"{entry.file.path} lost {unseen:,} lines while it was being read: try again")
    return [account for of_file in found for account in of_file.values()]


def _check_patterns(spark: SparkSession, settings: Settings) -> None:
    for pattern in (
        *settings.views.machine_pages,
        *settings.robots.extra_agents,
        *settings.robots.allowed_agents,
        *settings.pages.include,
        *settings.pages.exclude,
        *(rule.partition(REWRITE_ARROW)[0] for rule in settings.pages.rewrite),
    ):
        try:
            spark._jvm.java.util.regex.Pattern.compile(pattern)  # type: ignore[union-attr]
        except Exception:
            raise InputError(
                f"the pattern {pattern!r} in the settings is not a Java regular expression"
            ) from None


def _events(reading: Reading, entries: Sequence[Entry], scratch: Folder) -> DataFrame:
    groups, frames = feeds.grouped(entries, scratch), []
    if logs := [(files, layout) for files, layout in groups if isinstance(layout, Log)]:
        frames.append(requests.read(reading, logs))
    if others := [(files, layout) for files, layout in groups if not isinstance(layout, Log)]:
        frames.append(tables.read(reading, others, dict(enumerate(entry.file for entry in entries))))
    return union(frames)


def _unreadable(file: object, error: Exception) -> str:
    if "exceeds the maximum number of characters" in str(error):
        return f"{file} has a quote that is never closed, or a field past the limit of {LINE_BYTES >> 20} MiB"
    if "columns may have been exceeded" in str(error) or "MALFORMED_CSV_RECORD" in str(error):
        return f"{file} has a row past the limit of {COLUMNS:,} columns"
    return f"cannot read {file}, which may be damaged. {failures.describe(error)}"
