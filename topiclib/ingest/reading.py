"""Reads the planned files on Spark, in one pass that yields both the counts and the accounts."""

from __future__ import annotations

import re
from collections import defaultdict
from contextlib import ExitStack

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.errors import InputError, TopiclibError
from topiclib.files import Folder, escape_glob, local_path
from topiclib.ingest import daily, documents, labels, logs, tables, titles, users, words
from topiclib.ingest.accounts import Account
from topiclib.ingest.layouts import Csv, Layout, Log, merged, roles
from topiclib.ingest.plan import Entry, Plan
from topiclib.ingest.reasons import REFUSED, Reason
from topiclib.ingest.rows import Cache, union
from topiclib.settings import Settings
from topiclib.spark import failures
from topiclib.storage.workspace import Transaction


def count_views(
    spark: SparkSession, write: Transaction, plan: Plan, settings: Settings
) -> tuple[list[Account], list[str]]:
    """Adds the plan's files to the workspace and fills in their days. Returns accounts and doubts."""
    entries, cached = plan.to_read, ExitStack()

    def cache(frame: DataFrame) -> DataFrame:
        cached.callback(frame.unpersist)
        return frame.persist()

    _check_patterns(spark, settings)
    try:
        events = cache(_events(spark, entries, write.scratch, settings, cache))
        accounts = _accounts(events, entries)
        filled = {role for entry in entries for role in roles(entry.layout)}
        views = events.where(F.col("reason") == Reason.VIEW.value)
        doubts = _finish_texts(views, plan, settings)
        if new_days := {day for entry in entries for day in entry.source.days}:
            views = _stored_views(views, entries, write, settings)
            shares = views.select("day", "source", "user", "page", "count")
            daily.rewrite_days(write, shares, new_days, plan.replaced)
            if "title" in filled:
                titles.store(write, events)
            if "label" in filled or (write.manifest.document_labels and plan.replaced):
                labels.store(write, views, plan.replaced)
        return accounts, doubts
    except Exception as error:
        failed = failures.is_from_spark(error) and re.search(
            rf"FAILED_READ.*?{write.id}/\d+/(\d+)", str(error)
        )
        if not failed:
            raise
        path = entries[int(failed[1])].file.path
        raise InputError(f"cannot read {path}, which may be damaged. {failures.describe(error)}") from None
    finally:
        cached.close()


def _check_patterns(spark: SparkSession, settings: Settings) -> None:
    for pattern in (
        *settings.views.machine_pages,
        *settings.robots.extra_agents,
        *settings.robots.allowed_agents,
    ):
        try:
            spark._jvm.java.util.regex.Pattern.compile(pattern)  # type: ignore[union-attr]
        except Exception:
            raise InputError(
                f"the pattern {pattern!r} in the settings is not a Java regular expression"
            ) from None


def _events(
    spark: SparkSession, entries: list[Entry], scratch: Folder, settings: Settings, cache: Cache
) -> DataFrame:
    groups: dict[Layout, dict[int, Entry]] = defaultdict(dict)
    for number, entry in enumerate(entries):
        assert entry.layout
        groups[entry.layout][number] = entry
    folders = {
        _link(members, scratch / str(position)): merged(
            [entry.layout for entry in members.values() if entry.layout]
        )
        for position, members in enumerate(groups.values())
    }
    frames = [
        logs.read(spark, folder, layout, settings, cache)
        for folder, layout in folders.items()
        if isinstance(layout, Log)
    ]
    if others := {folder: layout for folder, layout in folders.items() if not isinstance(layout, Log)}:
        files = dict(enumerate(entry.file for entry in entries))
        frames += tables.read(spark, others, files, settings, cache)
    return (
        union(frames)
        .groupBy("source", "reason", "day", "user", "is_address", "page", "title", "label", "example")
        .agg(F.sum("count").alias("count"), F.sum("lines").alias("lines"))
    )


def _link(members: dict[int, Entry], folder: Folder) -> str:
    """Fills a folder with links whose names Spark cannot mistake, and returns its path."""
    path = local_path(folder.spark_path())
    path.mkdir(parents=True)
    for number, entry in members.items():
        (path / f"{number}{entry.file.suffix}").symlink_to(entry.file.path)
    return escape_glob(folder.spark_path())


def _accounts(events: DataFrame, entries: list[Entry]) -> list[Account]:
    totals = events.groupBy("source", "reason").agg(F.sum("lines"), F.min("example"), F.collect_set("day"))
    found: list[dict[Reason, Account]] = [{} for _ in entries]
    for number, text, lines, example, days in totals.collect():
        reason, entry = Reason(text), entries[number]
        if reason in REFUSED:
            raise InputError(f"{entry.file.path} has {reason}. For example: {example!r}")
        entry.source.days += sorted(days)
        found[number][reason] = Account(entry.source, reason, lines, example)
    for entry, accounts in zip(entries, found, strict=True):
        unseen = entry.file.lines - sum(account.lines for account in accounts.values())
        if unseen > 0 and isinstance(entry.layout, Csv):  # Spark's CSV reader yields rows, not lines
            known = accounts.get(Reason.BETWEEN_ROWS)
            accounts[Reason.BETWEEN_ROWS] = Account(
                entry.source, Reason.BETWEEN_ROWS, unseen + (known.lines if known else 0)
            )
        elif unseen > 0:  # more lines than expected are no fault: a live log grows
            raise TopiclibError(f"{entry.file.path} lost {unseen:,} lines while it was being read: try again")
    return [account for accounts in found for account in accounts.values()]


def _finish_texts(views: DataFrame, plan: Plan, settings: Settings) -> list[str]:
    """Fills in the prefixes of the documents' ids, and returns the doubts about the text."""
    texts = {at: entry.source for at, entry in enumerate(plan.to_read) if "text" in roles(entry.layout)}
    doubts = []
    if texts and not settings.input.columns.user:
        doubts += documents.give_prefixes(views, texts, plan.sources)
    if texts and settings.text.separator == "none":
        doubts += [
            f"{texts[number].file!r} seems to have no spaces between words, so whole phrases count as "
            "words: give your own tokens, as a list of strings or with text.separator"
            for number in words.unspaced_sources(views.where(F.col("source").isin(list(texts))))[:1]
        ]
    return doubts


def _stored_views(
    views: DataFrame, entries: list[Entry], write: Transaction, settings: Settings
) -> DataFrame:
    """With users and sources as the workspace names them."""
    names = {
        "source": range(len(entries)),
        "id": [entry.source.id for entry in entries],
        "prefix": pa.array([entry.source.id_prefix for entry in entries], pa.string()),
    }
    views = views.join(F.broadcast(views.sparkSession.createDataFrame(pa.table(names))), "source")
    views = views.withColumn("user", F.concat_ws("-", "prefix", "user"))
    if settings.users.pseudonymize != "none":
        views = users.pseudonymized(views, settings.users.pseudonymize == "all", write.secret)
    return views.drop("source", "prefix").withColumnRenamed("id", "source")
