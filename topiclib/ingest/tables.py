"""Reads event tables in CSV and Parquet. Users, pages and counts are taken as given."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, DecimalType, IntegerType, LongType, ShortType, StructField, StructType

from topiclib.errors import InputError
from topiclib.ingest import pages, rows, times, users
from topiclib.ingest.layouts import Csv, Parquet, folder_values
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings

_PADDING = " \t\r\n\u00a0\ufeff"


def read(
    spark: SparkSession, folders: Mapping[str, Csv | Parquet], files: Mapping[int, Path], settings: Settings
) -> DataFrame:
    """Each folder holds tables of one layout. `files` names the input behind each source number."""
    frames = [
        _csv_cells(spark, folder, layout)
        if isinstance(layout, Csv)
        else _parquet_cells(spark, folder, layout, files)
        for folder, layout in folders.items()
    ]
    defaults = {"count": F.lit("1"), "title": F.lit("")}
    cells = rows.union(
        [
            frame.withColumns({name: value for name, value in defaults.items() if name not in frame.columns})
            for frame in frames
        ]
    )
    day_first = _day_first(cells, settings.input.date_order, files)
    return rows.result(_events(times.with_day(cells, day_first, settings.input.timezone), settings))


def _csv_cells(spark: SparkSession, folder: str, layout: Csv) -> DataFrame:
    """source, reason, and each role's text. One column more than the header has catches shifted rows."""
    width = len(layout.names)
    table = spark.read.csv(
        folder,
        schema=", ".join(f"c{index} string" for index in range(width + 1)),
        sep=layout.separator,
        lineSep=layout.newline,
        escape='"',
        multiLine=layout.quoted,  # which keeps a file in one task, so only where it is needed
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    cells = [F.coalesce(F.btrim(name, F.lit(_PADDING)), F.lit("")) for name in table.columns]
    table = table.select(
        rows.source_number(),
        F.concat_ws("", *cells).alias("row"),
        cells[-1].alias("extra"),
        *(cells[position].alias(role) for role, position in layout.positions),
    )
    row, separator = F.col("row"), re.escape(layout.separator)
    titles = ["".join(cell.strip(_PADDING) for cell in title[: width + 1]) for title in layout.headings]
    # Inside a field, a line with the header's number of separators, and a digit where the time would be.
    cell, time = f"[^\n{separator}]*+", dict(layout.positions)["time"]
    swallowed = (
        rf"\n(?=(?:{cell}{separator}){{{time}}}[^\n{separator}]*?\d\d)(?:{cell}{separator}){{{width - 1}}}"
    )
    reason = rows.first_reason(
        (row == "", Reason.BETWEEN_ROWS),
        (row.isin(sorted(titles)), Reason.HEADER),
        (row.contains("\n") & row.rlike(swallowed), Reason.OPEN_QUOTE),
        (F.lit(not layout.utf8) & F.concat("user", "page").contains("\ufffd"), Reason.NOT_UTF8),
        (F.col("extra") != "", Reason.EXTRA_FIELDS),
    )
    table = table.withColumn("reason", reason).drop("row", "extra")
    if "count" in table.columns and layout.separator == ",":  # then a comma is no decimal mark
        table = table.withColumn("count", F.regexp_replace("count", r"(?<=\d),(?=\d{3}\b)", ""))
    return table


def _parquet_cells(spark: SparkSession, folder: str, layout: Parquet, files: Mapping[int, Path]) -> DataFrame:
    """Only the columns in use are named to Spark, which cannot read every type that Parquet has."""
    stored = {name: kind for name, kind in zip(layout.names, layout.types, strict=True) if kind is not None}
    table = spark.read.schema(
        StructType([StructField(name, _spark_type(kind)) for name, kind in stored.items()])
    )
    cells = []
    for role, position in layout.positions:
        name = layout.names[position]
        if name in stored:
            text = _as_text(F.col("`" + name.replace("`", "``") + "`"), stored[name])
        else:
            values = json.dumps({number: folder_values(path).get(name) for number, path in files.items()})
            text = F.from_json(F.lit(values), "map<string, string>")[rows.source_number().cast("string")]
            text = F.nullif(text, F.lit("__HIVE_DEFAULT_PARTITION__"))
        cells.append(F.coalesce(text, F.lit("")).alias(role))
    return table.parquet(folder).select(
        rows.source_number(), F.lit(None).cast("string").alias("reason"), *cells
    )


def _spark_type(stored: pa.DataType) -> DataType:
    if pa.types.is_timestamp(stored) and stored.unit == "ns":
        return LongType()
    if pa.types.is_unsigned_integer(stored):
        return {8: ShortType(), 16: IntegerType(), 32: LongType(), 64: DecimalType(20)}[stored.bit_width]
    return from_arrow_type(stored, prefer_timestamp_ntz=True)


def _as_text(value: Column, stored: pa.DataType) -> Column:
    if pa.types.is_timestamp(stored):
        if stored.unit == "ns":
            value = F.timestamp_seconds(F.floor(value.cast("decimal(20)") / 10**9))
        return F.concat(value.cast("string"), F.lit("Z" if stored.tz else ""))
    if pa.types.is_floating(stored) or pa.types.is_decimal(stored):
        # Whole numbers become floats in a column with a missing value.
        whole = F.when(value % 1 == 0, value.try_cast("long").cast("string"))
        return F.when(~F.isnan(value), F.coalesce(whole, value.cast("string")))
    text = value.cast("string")
    readable = F.is_valid_utf8(text) & F.lit(not pa.types.is_fixed_size_binary(stored))
    return F.when(readable, text).otherwise(F.lower(F.hex(text.cast("binary"))))  # such as a UUID


def _day_first(cells: DataFrame, order: str, files: Mapping[int, Path]) -> Column:
    """For dates such as 01/02/2025: the setting, or what the other dates of the same file prove."""
    if order != "auto":
        return F.lit(order == "day-first")
    first, second, year = (F.regexp_extract("time", times.NUMERIC_DATE, group) for group in (1, 2, 3))
    first, second = first.try_cast("int"), second.try_cast("int")
    proves_day = (first > 12) & (F.length(year) == 4)  # 25/03/01 may start with its year
    evidence = (
        cells.where(F.col("reason").isNull() & F.col("time").rlike(times.NUMERIC_DATE) & (first != second))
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
                f"{files[file.source]}: in dates such as {file.example!r}, day and month could be swapped; "
                "set input.date_order to day-first or month-first"
            )
    return F.col("source").isin([file.source for file in evidence if file.day_first])


def _events(cells: DataFrame, settings: Settings) -> DataFrame:
    written = F.regexp_replace("count", r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}\b)", "")
    number = F.replace(written, F.lit(","), F.lit(".")).try_cast("decimal(20,8)")
    reason = rows.first_reason(
        (F.col("day").isNull(), Reason.BAD_TIME),
        (F.col("user") == "", Reason.NO_USER),
        (F.col("page") == "", Reason.NO_PAGE),
        (written.rlike(r"^[1-9]\d{0,2}(?:[.,]\d{3})+$"), Reason.AMBIGUOUS_COUNT),
        (number.isNull() | (number < 0) | (number % 1 != 0), Reason.BAD_COUNT),
        (number == 0, Reason.ZERO_COUNT),
        after=F.col("reason"),
    )
    events = cells.withColumn("reason", reason).withColumns(
        {
            "example": rows.example(F.concat_ws(" | ", "time", "user", "page", "count")),
            "count": number.cast("long"),
            "lines": F.lit(1).cast("long"),
            "is_address": F.lit(False),
        }
    )
    if settings.pages.rules_for_tables:
        events = pages.with_page(
            events.withColumns({"target": F.col("page"), "host": F.lit("")}), settings.pages
        )
        reason = rows.first_reason(
            (pages.is_asset(F.col("path"), settings.views), Reason.ASSET),
            (pages.is_machine_page(F.col("path"), settings.views), Reason.MACHINE_PAGE),
            after=F.col("reason"),
        )
        events = events.withColumn("reason", reason)
    return events if settings.users.pseudonymize == "none" else users.with_addresses_marked(events)
