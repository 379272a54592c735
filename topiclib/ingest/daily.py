"""Rewrites whole days of `shares`, `counts` and `hyperedges`."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from topiclib.storage.manifest import Day, Source, table_folder
from topiclib.storage.workspace import Transaction


def rewrite_days(write: Transaction, new: DataFrame, days: set[dt.date], dropped: Collection[Source]) -> None:
    """Adds the shares in `new` (day, source, user, page, count), and takes out those of `dropped`."""
    held, shares = dict(write.manifest.days), new
    if erased := [day for day in days & held.keys() if held[day].erased]:  # or they would seem to change now
        for day, _, digest in _totals(write.daily_frame(new.sparkSession, "counts", erased)):
            held[day] = held[day].model_copy(update={"digest": digest})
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
        totals = _totals(counts)
    finally:
        counts.unpersist()
    untouched = {day: where for day, where in held.items() if day not in days}
    written = {day: Day(write=write.id, rows=rows, digest=digest) for day, rows, digest in totals}
    write.manifest = write.manifest.changed(days=held).with_days(untouched | written)


def _totals(counts: DataFrame) -> list[Row]:
    """Each day, its number of rows, and a digest of them."""
    return counts.groupBy("day").agg(F.count("*"), F.bit_xor(F.xxhash64("user", "page", "count"))).collect()


def _write(write: Transaction, table: str, rows: DataFrame, order: tuple[str, ...]) -> None:
    rows = rows.hint("rebalance", "day").sortWithinPartitions("day", *order)
    rows.write.partitionBy("day").parquet(write.folder.spark_path(table_folder(table, write.id)))
