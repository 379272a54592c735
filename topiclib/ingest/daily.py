"""Rewrites whole days of `shares`, `counts` and `hyperedges`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from topiclib.ingest import caching, members
from topiclib.storage.manifest import Day, Source, table_folder
from topiclib.storage.workspace import Transaction


def rewrite_days(write: Transaction, new: DataFrame, days: set[dt.date], dropped: Collection[Source]) -> None:
    """Adds the shares in `new` (day, source, user, members), and takes out those of `dropped`."""
    held, shares = dict(write.manifest.days), new
    if erased := [day for day in days & held.keys() if held[day].erased]:  # or they would seem to change now
        for day, _, digest in _totals(write.daily_frame(new.sparkSession, "counts", erased)):
            held[day] = held[day].model_copy(update={"digest": digest})
    if overlap := sorted(days & held.keys()):
        old = write.daily_frame(new.sparkSession, "shares", overlap)
        old = old.where(~F.col("source").isin([source.id for source in dropped]))
        shares = new.unionByName(old.select("day", "source", "user", members.single().alias("members")))
    with caching.cached(_user_days(shares)) as rows:
        counts = rows.select("day", "user", F.inline("members"))
        lists = (F.coalesce(f"members.{name}", F.array()).alias(f"{name}s") for name in ("page", "count"))
        hyperedges = rows.select("day", "user", *lists)  # coalesced, so that Parquet has them as required
        totals = _totals(counts)
        _write(write, "shares", _shares(rows), ("source", "user", "page"))
        _write(write, "counts", counts, ("user", "page"))
        _write(write, "hyperedges", hyperedges, ("user",))
    untouched = {day: where for day, where in held.items() if day not in days}
    written = {day: Day(write=write.id, rows=rows, digest=digest) for day, rows, digest in totals}
    write.manifest = write.manifest.changed(days=held).with_days(untouched | written)


def _user_days(shares: DataFrame) -> DataFrame:
    """day, user, members and sources, laid out as the files will be. With several sources, also `parts`."""
    # Lists get no smaller by being combined before the shuffle, so Spark is kept from it.
    groups = shares.repartition("user", "day").groupBy("user", "day")
    rows = groups.agg(F.collect_list(F.struct("source", "members")).alias("parts"))
    sources = F.col("parts.source")
    sources = F.when(F.size("parts") == 1, sources).otherwise(F.array_distinct(sources))
    rows = rows.select(
        *("day", "user", members.merged(F.col("parts.members")).alias("members"), sources.alias("sources")),
        F.when(F.size(sources) > 1, F.col("parts")).alias("parts"),
    )
    return rows.hint("rebalance", "day").sortWithinPartitions("day", "user")


def _shares(user_days: DataFrame) -> DataFrame:
    own = F.filter("parts", lambda part: part["source"] == F.col("source"))["members"]
    own = F.when(F.col("parts").isNull(), F.col("members")).otherwise(members.merged(own))
    rows = user_days.withColumn("source", F.explode("sources")).select(
        "day", "source", "user", own.alias("members")
    )
    return members.one_by_one(rows)


def _totals(counts: DataFrame) -> list[Row]:
    """Each day, its number of rows, and a digest of them."""
    return counts.groupBy("day").agg(F.count("*"), F.bit_xor(F.xxhash64("user", "page", "count"))).collect()


def _write(write: Transaction, table: str, rows: DataFrame, order: tuple[str, ...]) -> None:
    rows = rows.sortWithinPartitions("day", *order)
    rows.write.partitionBy("day").parquet(write.folder.spark_path(table_folder(table, write.id)))
