"""Rewrites whole days of `shares`, `counts` and `hyperedges`."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.files import LocalFolder
from topiclib.ingest import caching
from topiclib.ingest.packed import days, packets
from topiclib.ingest.packed.naming import Naming
from topiclib.ingest.reading import Events
from topiclib.storage.manifest import DAILY_TABLES, Day, Source, table_folder
from topiclib.storage.workspace import Transaction


def rewrite_days(
    write: Transaction, events: Events, naming: Naming, touched: set[dt.date], dropped: Collection[Source]
) -> None:
    """Adds the views of `events`, and takes out the shares of `dropped`."""

    def added(parts: days.Parts) -> list[DataFrame]:
        return [
            packets.apply(events.packets(), lambda views: parts.routed(naming.stored(views)), packets.SCHEMA)
        ]

    _rewrite(events.frame.sparkSession, write, added, events.daily_rows(), touched, dropped)


def take_out(
    spark: SparkSession, write: Transaction, touched: set[dt.date], dropped: Collection[Source]
) -> None:
    _rewrite(spark, write, lambda _: [], Counter(), touched, dropped)


def _rewrite(
    spark: SparkSession,
    write: Transaction,
    added: Callable[[days.Parts], list[DataFrame]],
    new: Counter[dt.date],
    touched: set[dt.date],
    dropped: Collection[Source],
) -> None:
    held = dict(write.manifest.days)
    sizes = {day: new[day] + (held[day].rows if day in held else 1) for day in touched}
    parts, overlap = days.Parts(sizes, spark.sparkContext.defaultParallelism), sorted(touched & held.keys())
    if erased := [day for day in overlap if held[day].erased]:  # or they would seem to change now
        counts = packets.from_rows(write.daily_frame(spark, "counts", erased), parts.routed)
        totals = packets.apply(packets.shuffled(counts, parts.buckets), days.totals, days.TOTALS)
        for day, left in _days(write, totals).items():
            held[day] = held[day].model_copy(update={"digest": left.digest})

    shares = added(parts)
    if overlap:
        old = write.daily_frame(spark, "shares", overlap)
        old = old.where(~F.col("source").isin([source.id for source in dropped]))
        shares.append(packets.from_rows(old, parts.routed))
    written = _write(write, packets.shuffled(reduce(DataFrame.union, shares), parts.buckets))
    untouched = {day: where for day, where in held.items() if day not in touched}
    write.manifest = write.manifest.changed(days=held).with_days(untouched | written)


def _write(write: Transaction, shares: DataFrame) -> dict[dt.date, Day]:
    """The workers write to a mounted disk themselves. Only the JVM reaches a URI."""
    folders = {table: write.folder / table_folder(table, write.id) for table in DAILY_TABLES}
    if isinstance(write.folder, LocalFolder):
        return _days(write, packets.apply(shares, partial(days.written, folders), days.TOTALS))
    with caching.cached(shares) as held:
        for table, schema in DAILY_TABLES.items():
            order = [field.name for field in schema if field.type == pa.string()]
            rows = packets.apply(held, partial(days.table, table), schema).sortWithinPartitions("day", *order)
            rows.write.partitionBy("day").parquet(folders[table].spark_path())
        return _days(write, packets.apply(held, days.totals, days.TOTALS))


def _days(write: Transaction, totals: DataFrame) -> dict[dt.date, Day]:
    """There is a total for each day, and at most one more for each task."""
    rows, digests = Counter[dt.date](), Counter[dt.date]()
    for day, count, digest in totals.collect():
        rows[day] += count
        digests[day] ^= digest
    return {day: Day(write=write.id, rows=rows[day], digest=digests[day]) for day in rows}
