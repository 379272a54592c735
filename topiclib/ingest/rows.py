"""What every reader returns, and the pieces that they build it from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.ingest.inputs import InputFile
from topiclib.ingest.reasons import REFUSED, REJECTED, Reason
from topiclib.settings import Settings

EXAMPLE_CHARACTERS = 300
PLACE = ("split", "serial")  # sorts a file's rows as they stand in it


@dataclass(frozen=True)
class Reading:
    spark: SparkSession
    settings: Settings
    cache: Callable[[DataFrame], DataFrame]  # keeps a frame until the ingest ends
    shows_all: bool = False  # whether every line is an example, which only a sample can afford

    def example(self, text: Column) -> Column:
        """For a line that was not understood, something to show the user."""
        failed = F.col("reason").isin([reason.value for reason in REJECTED | REFUSED])
        return F.when(failed | self.shows_all, F.make_valid_utf8(F.substring(text, 1, EXAMPLE_CHARACTERS)))


class Files(NamedTuple):
    """Inputs of one layout, as Spark is to read them."""

    paths: list[str]
    number: Column  # of a row's file among the inputs
    members: Mapping[int, InputFile]  # by that number
    mounted: bool  # whether executors find them on a disk of their own, and so need no Hadoop to read them

    def origin(self) -> list[Column]:
        place = (F.col("_metadata.file_block_start"), F.monotonically_increasing_id())
        return [
            value.alias(name) for value, name in zip((self.number, *place), ("source", *PLACE), strict=True)
        ]


def first_reason(*rules: tuple[Column, Reason], after: Column | None = None) -> Column:
    """The reason of the first rule that holds, unless `after` has one already. Null if none does."""
    reason = F.when(F.lit(False) if after is None else after.isNotNull(), after)
    for condition, why in rules:
        reason = reason.when(condition, why.value)
    return reason


def union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right), frames)


def result(rows: DataFrame, *content: str) -> DataFrame:
    """A row stands for `lines` lines. Only views keep a day, a user and their `content`."""
    view = F.col("reason").isNull()
    return rows.select(
        "source",
        F.coalesce("reason", F.lit(Reason.VIEW.value)).alias("reason"),
        *(
            F.when(view, F.col(name)).alias(name)
            for name in ("day", "user", "known_by", "title", "label", *content)
        ),
        "lines",
        "example",
    )
