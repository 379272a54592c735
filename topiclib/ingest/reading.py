"""Reads the planned files on Spark, in one pass that yields both the views and the accounts."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F

from topiclib.errors import InputError, TopiclibError
from topiclib.files import Folder
from topiclib.ingest import caching, feeds, tables
from topiclib.ingest.accounts import Account
from topiclib.ingest.layouts import Csv, roles
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.logs import requests
from topiclib.ingest.logs.recognition import Log
from topiclib.ingest.packed import coded, judging, packets
from topiclib.ingest.packed.tallies import EXAMPLES
from topiclib.ingest.plan import Entry
from topiclib.ingest.reasons import REFUSED, Reason
from topiclib.ingest.rows import Reading, union
from topiclib.privacy import redacted
from topiclib.settings import Settings
from topiclib.settings.values import REWRITE_ARROW
from topiclib.spark import failures

_TEXT_BYTES = 4  # for each word, where the file may be compressed


class Events(NamedTuple):
    """What the input holds. A `source` is a position among its entries."""

    frame: DataFrame  # of `judging.SCHEMA`, cached
    tallies: list[Row]  # source, reason, day (of views alone), lines, rows, examples

    def packets(self) -> DataFrame:
        """Of `judging.VIEWS`. A user may have several rows in a day, even with the same page."""
        return self.frame.where(F.col("packet").isNotNull())

    def views(self) -> DataFrame:
        return packets.apply(self.packets(), partial(coded.decoded, schema=judging.VIEWS), judging.VIEWS)

    def daily_rows(self) -> Counter[dt.date]:
        found: Counter[dt.date] = Counter()
        for tally in self.tallies:
            if not tally.reason:
                found[tally.day] += tally.rows
        return found


@contextmanager
def events(
    spark: SparkSession,
    entries: Sequence[Entry],
    scratch: Folder,
    settings: Settings,
    shows_all: bool = False,
) -> Iterator[Events]:
    cached = ExitStack()

    def cache(frame: DataFrame) -> DataFrame:
        return cached.enter_context(caching.cached(frame))

    _check_patterns(spark, settings)
    size = sum(
        file.size // _TEXT_BYTES if "text" in roles(layout) else file.lines for _, file, layout in entries
    )
    buckets = packets.buckets_for(size, spark.sparkContext.defaultParallelism)
    with cached:
        try:
            frame = cache(_judged(Reading(spark, settings, cache, buckets, shows_all), entries, scratch))
            yield Events(frame, _tallies(frame))
        except Exception as error:
            if not (failures.is_from_spark(error) and (file := feeds.failed_file(entries, str(error)))):
                raise
            raise InputError(_unreadable(file.path, error)) from None


def accounts(events: Events, entries: Sequence[Entry]) -> list[Account]:
    """What became of each file's lines. Fills in the days of its source."""
    found: list[dict[Reason, Account]] = [{} for _ in entries]
    for number, text, day, lines, _, examples in sorted(events.tallies, key=lambda tally: tally.day):
        reason, entry = Reason(text or Reason.VIEW), entries[number]
        if reason in REFUSED:
            raise InputError(f"{entry.file.path} has {reason}. For example: {redacted(examples[0])!r}")
        entry.source.days += [day] * (reason is Reason.VIEW and day not in entry.source.removed)
        if known := found[number].get(reason):
            lines, examples = lines + known.lines, sorted({*examples, *known.examples})[:EXAMPLES]
        if lines:
            found[number][reason] = Account(entry.source, reason, lines, tuple(examples))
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


def _judged(reading: Reading, entries: Sequence[Entry], scratch: Folder) -> DataFrame:
    groups, frames = feeds.grouped(entries, scratch), []
    if logs := [(files, layout) for files, layout in groups if isinstance(layout, Log)]:
        frames.append(requests.read(reading, logs))
    if others := [(files, layout) for files, layout in groups if not isinstance(layout, Log)]:
        frames.append(tables.read(reading, others, dict(enumerate(entry.file for entry in entries))))
    rules = judging.Rules(
        reading.settings.robots,
        reading.settings.pages,
        [number for number, entry in enumerate(entries) if "text" not in roles(entry.layout)],
        [number for number, entry in enumerate(entries) if isinstance(entry.layout, Log)],
    )
    return packets.apply(
        packets.shuffled(union(frames), reading.buckets), partial(judging.judged, rules), judging.SCHEMA
    )


def _tallies(frame: DataFrame) -> list[Row]:
    groups = frame.where(F.col("lines").isNotNull()).groupBy("source", "reason", "day")
    examples = F.slice(F.sort_array(F.collect_set("example")), 1, EXAMPLES).alias("examples")
    return groups.agg(F.sum("lines").alias("lines"), F.sum("rows").alias("rows"), examples).collect()


def _unreadable(file: object, error: Exception) -> str:
    if "exceeds the maximum number of characters" in str(error):
        return f"{file} has a quote that is never closed, or a field past the limit of {LINE_BYTES >> 20} MiB"
    if "columns may have been exceeded" in str(error) or "MALFORMED_CSV_RECORD" in str(error):
        return f"{file} has a row past the limit of {COLUMNS:,} columns"
    return f"cannot read {file}, which may be damaged. {failures.describe(error)}"
