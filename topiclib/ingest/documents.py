"""Rows of text as documents: their ids, and their words as views."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import PLACE
from topiclib.storage.manifest import Source

PREFIX_DIGITS = 12

_NOT_ROWS = [reason.value for reason in (Reason.HEADER, Reason.BETWEEN_ROWS, Reason.EMPTY_LINE)]


def with_row_numbers(table: DataFrame) -> DataFrame:
    """Makes each row a user, named by its number in its file.

    Each split of a file is numbered by itself, so no task sorts a whole file. The table must be cached:
    it is read twice, and has to be split alike both times.
    """
    split, serial = PLACE
    is_row = F.coalesce(~F.col("reason").isin(_NOT_ROWS), F.lit(True))
    splits = table.groupBy("source", split).agg(F.count_if(is_row).alias("rows"))
    before = F.sum("rows").over(Window.partitionBy("source").orderBy(split)) - F.col("rows")
    splits = splits.select("source", split, before.alias("before"))
    number = F.col("before") + F.count_if(is_row).over(Window.partitionBy("source", split).orderBy(serial))
    table = table.join(F.broadcast(splits), ["source", split])
    return table.withColumn("user", number.cast("string")).drop("before")


def give_prefixes(views: DataFrame, numbered: Mapping[int, Source], known: Sequence[Source]) -> list[str]:
    """Fills in what stands before the row numbers of each source in `numbered`. Returns doubts.

    A prefix is a digest of the source's counts, so a table has the same ids in every format.
    """
    digest = F.sum(F.xxhash64("day", "user", "page").cast("decimal(20)") * F.col("count"))
    digests = views.where(F.col("source").isin(list(numbered))).groupBy("source").agg(digest)
    taken = {source.id_prefix: source for source in known if source.counted_in == source.id}
    doubts = []
    for number, total in sorted(digests.collect()):
        source, prefix = numbered[number], _prefix(str(total))
        if twin := taken.get(prefix):
            doubts.append(f"{source.file!r} holds the same documents as {twin.file!r}; both are counted")
        while prefix in taken:
            prefix = _prefix(prefix)
        source.id_prefix, taken[prefix] = prefix, source
    return doubts


def _prefix(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:PREFIX_DIGITS]


def word_by_word(table: DataFrame) -> DataFrame:
    """A row for each of `words`, as its page. The first one stands for the line."""
    words = F.when(F.col("reason").isNull(), F.col("words"))
    table = table.drop("page").select("*", F.posexplode_outer(words).alias("position", "page"))
    return table.withColumn("lines", F.when(F.col("position") > 0, 0).otherwise(F.col("lines")))
