"""Rewrites whole days of `shares`, `counts` and `hyperedges`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topiclib.storage import retention
from topiclib.storage.manifest import Day, Source, table_folder
from topiclib.storage.workspace import Transaction


def rewrite_days(
    write: Transaction, new: DataFrame, new_days: set[dt.date], dropped: Collection[Source], keep: int | None
) -> None:
    """Adds the shares in `new` (day, source, user, page, count), and takes out those of `dropped`."""
    held, days = write.manifest.days, new_days.union(*(source.days for source in dropped))
    first = retention.first_kept(days | held.keys(), keep)
    days = {day for day in days if day >= first}
    shares = new = new.where(F.col("day") >= first) if keep else new
    if overlap := sorted(days & held.keys()):
        old = write.daily_frame(new.sparkSession, "shares", overlap)
        shares = new.unionByName(old.where(~F.col("source").isin([source.id for source in dropped])))
    counts = shares.groupBy("day", "user", "page").agg(F.sum("count").alias("count")).persist()
    members = F.sort_array(F.collect_list(F.struct("page", "count")))
    hyperedges = counts.groupBy("day", "user").agg(members.alias("members"))
    hyperedges = hyperedges.select(
        "day", "user", F.col("members.page").alias("pages"), F.col("members.count").alias("counts")
    )
    try:
        _write(write, "shares", shares, ("source", "user", "page"))
        _write(write, "counts", counts, ("user", "page"))
        _write(write, "hyperedges", hyperedges, ("user",))
        digest = F.bit_xor(F.xxhash64("user", "page", "count"))
        totals = counts.groupBy("day").agg(F.count("*"), digest).collect()
    finally:
        counts.unpersist()
    untouched = {day: where for day, where in held.items() if day not in days}
    written = {day: Day(write=write.id, rows=rows, digest=digest) for day, rows, digest in totals}
    write.manifest = write.manifest.with_days(untouched | written)


def _write(write: Transaction, table: str, rows: DataFrame, order: tuple[str, ...]) -> None:
    rows = rows.hint("rebalance", "day").sortWithinPartitions("day", *order)
    rows.write.partitionBy("day").parquet(write.folder.spark_path(table_folder(table, write.id)))
