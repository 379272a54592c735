"""Turns the rows of tables into views. In an event table, users, pages and counts are taken as given."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.errors import InputError
from topiclib.ingest import cells, documents, pages, rows, times, users, words
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.layouts import Tabular, has_periods, roles
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Cache
from topiclib.settings import Settings


def read(
    spark: SparkSession,
    folders: Mapping[str, Tabular],
    files: Mapping[int, InputFile],
    settings: Settings,
    cache: Cache,
) -> list[DataFrame]:
    """Each folder holds tables of one layout. `files` has the input behind each source number."""
    events: list[DataFrame] = []
    texts: list[DataFrame] = []
    for folder, layout in folders.items():
        table = _completed(cells.read(spark, folder, layout, files))
        if has_periods(layout):
            table = table.withColumn("time", times.first_day(F.col("time")))
        (texts if "text" in roles(layout) else events).append(table)
    found = []
    if events:
        table = _checked(rows.union(events), (F.col("page") == "", Reason.NO_PAGE), files, settings)
        found.append(_with_path_rules(table, settings) if settings.pages.rules_for_tables else table)
    if texts:
        table = rows.union(texts)
        if not settings.input.columns.user:
            table = documents.with_row_numbers(cache(table))
        table = words.with_words(table, settings.text)
        table = _checked(table, (F.size("words") == 0, Reason.NO_WORDS), files, settings)
        found.append(documents.word_by_word(table))
    return [rows.result(table) for table in found]


def _completed(table: DataFrame) -> DataFrame:
    defaults = {
        **dict.fromkeys(("user", "page", "text", "title", "label"), F.lit("")),
        "count": F.lit("1"),
        "line": F.lit(None).cast("string"),
        "tokens": F.lit(None).cast("array<string>"),
    }
    return table.withColumns({name: value for name, value in defaults.items() if name not in table.columns})


def _day_first(table: DataFrame, order: str, files: Mapping[int, InputFile]) -> Column:
    """For dates such as 01/02/2025: the setting, or what the other dates of the same file prove."""
    if order != "auto":
        return F.lit(order == "day-first")
    first, second, year = (F.regexp_extract("time", times.NUMERIC_DATE, group) for group in (1, 2, 3))
    first, second = first.try_cast("int"), second.try_cast("int")
    proves_day = (first > 12) & (F.length(year) == 4)  # 25/03/01 may start with its year
    evidence = (
        table.where(F.col("reason").isNull() & F.col("time").rlike(times.NUMERIC_DATE) & (first != second))
        .groupBy("source")
        .agg(
            F.bool_or(proves_day).alias("day_first"),
            F.bool_or((second > 12) & (first <= 12)).alias("month_first"),
            F.min("time").alias("example"),
        )
        .collect()
    )
    for file in evidence:
        if file.day_first == file.month_first:
            raise InputError(
                f"{files[file.source].path}: in dates such as {file.example!r}, day and month could be "
                "swapped; set input.date_order to day-first or month-first"
            )
    return F.col("source").isin([file.source for file in evidence if file.day_first])


def _checked(
    table: DataFrame, empty: tuple[Column, Reason], files: Mapping[int, InputFile], settings: Settings
) -> DataFrame:
    """Reads the time and the count, and gives a reason to each row that is no view."""
    day_first = _day_first(table, settings.input.date_order, files)
    table = times.with_day(table, day_first, settings.input.timezone)
    written = F.regexp_replace("count", r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}\b)", "")
    number = F.replace(written, F.lit(","), F.lit(".")).try_cast("decimal(20,8)")
    reason = rows.first_reason(
        (F.col("day").isNull(), Reason.BAD_TIME),
        (F.col("user") == "", Reason.NO_USER),
        empty,
        (written.rlike(r"^[1-9]\d{0,2}(?:[.,]\d{3})+$"), Reason.AMBIGUOUS_COUNT),
        (number.isNull() | (number < 0) | (number % 1 != 0), Reason.BAD_COUNT),
        (number == 0, Reason.ZERO_COUNT),
        after=F.col("reason"),
    )
    shown = F.concat_ws(" | ", "time", "user", F.concat("page", "text"), "count")
    table = table.withColumn("reason", reason).withColumns(
        {
            "example": rows.example(F.coalesce("line", shown)),
            "count": number.cast("long"),
            "lines": F.lit(1).cast("long"),
            "is_address": F.lit(False),
        }
    )
    return table if settings.users.pseudonymize == "none" else users.with_addresses_marked(table)


def _with_path_rules(events: DataFrame, settings: Settings) -> DataFrame:
    events = pages.with_page(events.withColumns({"target": F.col("page"), "host": F.lit("")}), settings.pages)
    reason = rows.first_reason(
        (pages.is_asset(F.col("path"), settings.views), Reason.ASSET),
        (pages.is_machine_page(F.col("path"), settings.views), Reason.MACHINE_PAGE),
        after=F.col("reason"),
    )
    return events.withColumn("reason", reason)
