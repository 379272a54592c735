"""Keeps one label for each user and day: the one that most of its rows have, in all files."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.files import escape_glob
from topiclib.storage.manifest import Source, table_folder
from topiclib.storage.workspace import Transaction


def store(write: Transaction, views: DataFrame, dropped: Collection[Source]) -> None:
    """Adds the labels of `views` (day, source, user, label, lines), and takes out those of `dropped`."""
    labelled = views.withColumn("label", F.trim("label")).where(F.col("label") != "")
    shares = labelled.groupBy("day", "source", "user", "label").agg(F.sum("lines").alias("rows"))
    if held := write.manifest.document_labels:
        old = views.sparkSession.read.parquet(
            escape_glob(write.folder.spark_path(table_folder("label_shares", held)))
        )
        shares = shares.unionByName(old.where(~F.col("source").isin([source.id for source in dropped])))
    _store(write, shares)


def take_out(
    spark: SparkSession, write: Transaction, days: Collection[dt.date], dropped: Collection[Source]
) -> None:
    if held := write.manifest.document_labels:
        old = spark.read.parquet(escape_glob(write.folder.spark_path(table_folder("label_shares", held))))
        gone = F.col("source").isin([source.id for source in dropped]) & F.col("day").isin(list(days))
        _store(write, old.where(~gone))


def _store(write: Transaction, shares: DataFrame) -> None:
    shares = shares.persist()
    try:
        if shares.isEmpty():
            write.manifest = write.manifest.changed(document_labels=None)
            return
        votes = shares.groupBy("day", "user", "label").agg((-F.sum("rows")).alias("against"))
        best = votes.groupBy("day", "user").agg(F.min(F.struct("against", "label"))["label"].alias("label"))
        for table, rows in (("label_shares", shares), ("document_labels", best.orderBy("day", "user"))):
            rows.write.parquet(write.folder.spark_path(table_folder(table, write.id)))
    finally:
        shares.unpersist()
    write.manifest = write.manifest.changed(document_labels=write.id)
