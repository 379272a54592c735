"""The column `members`: a row's pages, each once and in order, with their counts.

Views travel in such lists, so that what concerns their user is done once for all of them.
"""

from __future__ import annotations

from collections.abc import Callable

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

TYPE = "array<struct<page: string, count: long>>"


def single() -> Column:
    """From `page` and `count`."""
    return F.array(F.struct("page", "count"))


def one_by_one(rows: DataFrame) -> DataFrame:
    """A row for each member, with its `page` and `count`."""
    return rows.select("*", F.inline("members")).drop("members")


def merged(lists: Column) -> Column:
    """From a list of them."""

    def without_repeats(members: Column) -> Column:
        distinct = F.size(F.array_distinct(members["page"])) == F.size(members)
        return F.when(distinct, members).otherwise(_summed(members))

    several = _using(F.sort_array(F.flatten(lists)), without_repeats)
    return F.when(F.size(lists) == 1, lists[0]).otherwise(several)


def _summed(members: Column) -> Column:
    """Adds up the runs of equal pages."""

    def runs(ends: Column) -> Column:
        def run(end: Column, number: Column) -> Column:
            start = F.coalesce(F.get(ends, number - 1), F.lit(-1)) + 1
            count = F.aggregate(
                F.sequence(start, end), F.lit(0).cast("long"), lambda total, at: total + members[at]["count"]
            )
            return F.struct(members[end]["page"].alias("page"), count.alias("count"))

        return F.transform(ends, run)

    def ends_run(at: Column) -> Column:
        return ~members[at]["page"].eqNullSafe(F.get(members, at + 1)["page"])

    return _using(F.filter(F.sequence(F.lit(0), F.size(members) - 1), ends_run), runs)


def _using(value: Column, body: Callable[[Column], Column]) -> Column:
    """Computes `value` once, however often `body` reads it."""
    return F.transform(F.array(value), body)[0]
