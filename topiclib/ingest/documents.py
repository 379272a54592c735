"""Rows of text as documents: their ids, and their words as views."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from topiclib.ingest.cells import PLACE
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.reasons import Reason
from topiclib.storage.manifest import SHORT_DIGEST

_NOT_ROWS = [reason.value for reason in (Reason.HEADER, Reason.BETWEEN_ROWS, Reason.EMPTY_LINE)]


def with_row_ids(table: DataFrame, files: Mapping[int, InputFile]) -> DataFrame:
    """Makes each row a user, named by its file's digest and its number in the file.

    Each split of a file is numbered by itself, so no task sorts a whole file. The table must be cached:
    it is read twice, and has to be split alike both times.
    """
    split, serial = PLACE
    is_row = F.coalesce(~F.col("reason").isin(_NOT_ROWS), F.lit(True))
    splits = table.groupBy("source", split).agg(F.count_if(is_row).alias("rows"))
    before = F.sum("rows").over(Window.partitionBy("source").orderBy(split)) - F.col("rows")
    digests = {"source": list(files), "digest": [file.digest[:SHORT_DIGEST] for file in files.values()]}
    splits = splits.select("source", split, before.alias("before"))
    splits = splits.join(F.broadcast(table.sparkSession.createDataFrame(pa.table(digests))), "source")
    number = F.col("before") + F.count_if(is_row).over(Window.partitionBy("source", split).orderBy(serial))
    table = table.join(F.broadcast(splits), ["source", split])
    return table.withColumn("user", F.concat_ws("-", "digest", number)).drop("before", "digest")


def word_by_word(table: DataFrame) -> DataFrame:
    """A row for each of `words`, as its page. The first one stands for the line."""
    words = F.when(F.col("reason").isNull(), F.col("words"))
    table = table.drop("page").select("*", F.posexplode_outer(words).alias("position", "page"))
    return table.withColumn("lines", F.when(F.col("position") > 0, 0).otherwise(F.col("lines")))
