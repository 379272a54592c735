"""What every reader returns, and the pieces that they build it from."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.ingest.reasons import REFUSED, REJECTED, Reason

EXAMPLE_CHARACTERS = 160

Cache = Callable[[DataFrame], DataFrame]  # keeps a frame until the ingest ends


def source_number() -> Column:
    """Spark reads links named by each file's position among the inputs."""
    return F.substring_index("_metadata.file_name", ".", 1).cast("int").alias("source")


def first_reason(*rules: tuple[Column, Reason], after: Column | None = None) -> Column:
    """The reason of the first rule that holds, unless `after` has one already. Null if none does."""
    reason = F.when(F.lit(False) if after is None else after.isNotNull(), after)
    for condition, why in rules:
        reason = reason.when(condition, why.value)
    return reason


def example(text: Column) -> Column:
    """For a line that was not understood, something to show the user."""
    failed = F.col("reason").isin([reason.value for reason in REJECTED | REFUSED])
    return F.when(failed, F.make_valid_utf8(F.substring(text, 1, EXAMPLE_CHARACTERS)))


def union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda left, right: left.unionByName(right), frames)


def result(rows: DataFrame) -> DataFrame:
    """The readers' contract. A row stands for `lines` lines; only views keep a day, a user and a page."""
    view = F.col("reason").isNull()
    return rows.select(
        "source",
        F.coalesce("reason", F.lit(Reason.VIEW.value)).alias("reason"),
        *(
            F.when(view, F.col(name)).alias(name)
            for name in ("day", "user", "is_address", "page", "title", "label", "count")
        ),
        "lines",
        "example",
    )
