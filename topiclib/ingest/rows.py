"""What every reader returns, and the pieces that they build it from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.ingest.inputs import InputFile
from topiclib.ingest.packed import packets
from topiclib.ingest.packed.routing import REQUESTS, thinned_and_routed
from topiclib.ingest.pages import matches_any
from topiclib.ingest.reasons import REFUSED, REJECTED, Reason
from topiclib.settings import Settings

EXAMPLE_CHARACTERS = 300
PLACE = ("split", "serial")  # sorts a file's rows as they stand in it


@dataclass(frozen=True)
class Reading:
    spark: SparkSession
    settings: Settings
    cache: Callable[[DataFrame], DataFrame]  # keeps a frame until the ingest ends
    buckets: int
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


def as_packets(reading: Reading, requests: DataFrame) -> DataFrame:
    """From columns of REQUESTS, of which any may be lacking."""
    options, lacking = reading.settings.robots, set(REQUESTS.names) - set(requests.columns)
    requests = requests.withColumns(dict.fromkeys(sorted(lacking), F.lit(None).cast("string")))
    requests = requests.withColumns(
        {
            "named": matches_any(F.col("agent"), options.extra_agents),
            "allowed": matches_any(F.col("agent"), options.allowed_agents),
            **{
                name: F.when(F.col("reason").isNull(), F.col(name))
                for name in ("user", "page", "title", "label")
            },
        }
    )
    columns = (F.col(field.name).cast(field.dataType) for field in from_arrow_schema(REQUESTS))
    return packets.from_rows(requests.select(*columns), partial(thinned_and_routed, reading.buckets))
