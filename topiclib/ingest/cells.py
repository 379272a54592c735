"""Reads a table of any format as rows of text.

Each reader gives source, `rows.PLACE`, reason, and the text of each role, which is empty if it is missing.
A reader may add `tokens`, where the text is a list, and `line`, where a line has no cells to show.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import (
    ArrayType,
    DataType,
    DecimalType,
    IntegerType,
    LongType,
    ShortType,
    StringType,
    StructField,
    StructType,
)

from topiclib.ingest import json_values, rows
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.layouts import Csv, Jsonl, Parquet, Tabular, folder_values, is_token_list
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Files

_PADDING = " \t\r\n\u00a0\ufeff"
_ROUNDED = r"^\d[.,]\d{1,5}E\+\d\d$"  # how a spreadsheet saves a number of twelve digits or more
_BARE_NAN = r'\G((?:[^"N]++|"(?:[^"\\]++|\\.)*+")*+)NaN'  # how Python writes a missing value in JSON


def read(spark: SparkSession, files: Files, layout: Tabular, inputs: Mapping[int, InputFile]) -> DataFrame:
    if isinstance(layout, Csv):
        return _csv(spark, files, layout)
    if isinstance(layout, Jsonl):
        return _jsonl(spark, files, layout)
    return _parquet(spark, files, layout, inputs)


def _is_garbled(layout: Csv | Jsonl) -> Column:
    stored = [role for role, _ in layout.positions if role in ("user", "page", "text", "label")]
    return F.lit(not layout.utf8) & F.concat(*stored).contains("\ufffd")


def _csv(spark: SparkSession, files: Files, layout: Csv) -> DataFrame:
    """One column more than the header has catches shifted rows."""
    width = len(layout.names)
    table = spark.read.csv(
        files.paths,
        schema=", ".join(f"c{index} string" for index in range(width + 1)),
        sep=layout.separator,
        lineSep=layout.newline,
        escape='"',
        multiLine=layout.quoted,  # which keeps a file in one task, so only where it is needed
        maxCharsPerColumn=LINE_BYTES if layout.quoted else None,  # a quote may never be closed
        maxColumns=COLUMNS + 1,
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    cells = [F.coalesce(F.btrim(name, F.lit(_PADDING)), F.lit("")) for name in table.columns]
    table = table.select(
        *files.origin(),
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
    unchecked = F.lit("text" not in table.columns)  # by scans.check_quotes
    reason = rows.first_reason(
        (row == "", Reason.BETWEEN_ROWS),
        (row.isin(sorted(titles)), Reason.HEADER),
        (unchecked & row.contains("\n") & row.rlike(swallowed), Reason.OPEN_QUOTE),
        (_is_garbled(layout), Reason.NOT_UTF8),
        (F.col("extra") != "", Reason.EXTRA_FIELDS),
        *(
            (F.col(role).rlike(_ROUNDED), Reason.ROUNDED_ID)
            for role in ("user", "page")
            if role in table.columns
        ),
    )
    table = table.withColumn("reason", reason).drop("row", "extra")
    if "count" in table.columns and layout.separator == ",":  # then a comma is no decimal mark
        table = table.withColumn("count", F.regexp_replace("count", r"(?<=\d),(?=\d{3}\b)", ""))
    return table


def _jsonl(spark: SparkSession, files: Files, layout: Jsonl) -> DataFrame:
    """Values are parsed as variants, so each row may give a key another type."""
    line, keys = F.col("line"), {role: layout.keys[position] for role, position in layout.positions}
    table = spark.read.text(files.paths, lineSep=layout.newline)
    table = table.select(*files.origin(), F.btrim(F.make_valid_utf8("value"), F.lit(_PADDING)).alias("line"))
    strict = F.when(line.contains("NaN"), F.regexp_replace(line, _BARE_NAN, "$1null")).otherwise(line)
    parsed = json_values.objects(strict)
    table = table.withColumn("objects", F.try_variant_get(parsed, "$", "array<map<string, variant>>"))
    fields = F.when(F.size("objects") == 1, F.get("objects", 0))
    values = {
        role: F.try_variant_get(fields[first], json_values.path(tuple(inner)), "variant")
        if inner
        else fields[first]
        for role, (first, *inner) in keys.items()
    }
    nested = F.lit(False)
    for role, value in values.items():
        table = table.withColumn(role, F.coalesce(value.cast("string"), F.lit("")))
        # Not schema_of_variant, whose memory doubles with each level.
        written = F.when(F.col(role).rlike(r"^[\[{]"), F.to_json(value))
        brackets = F.regexp_replace(written, json_values.STRING, "")
        nested |= brackets.rlike(r"\{|.\[" if role == "text" else r"[\[{]")
        if role == "text":
            table = table.withColumn("tokens", F.try_variant_get(value, "$", "array<string>"))
    reason = rows.first_reason(
        (_is_garbled(layout), Reason.NOT_UTF8),
        (nested, Reason.NESTED),
        after=F.when(line == "", Reason.EMPTY_LINE.value).otherwise(
            json_values.failure(line, fields.isNull())
        ),
    )
    return table.withColumns({"reason": reason, "line": F.when(fields.isNull(), line)}).drop("objects")


def _parquet(
    spark: SparkSession, files: Files, layout: Parquet, inputs: Mapping[int, InputFile]
) -> DataFrame:
    """Only the columns in use are named to Spark, which cannot read every type that Parquet has."""
    stored = {name: kind for name, kind in zip(layout.names, layout.types, strict=True) if kind is not None}
    table = spark.read.schema(
        StructType([StructField(name, _spark_type(kind)) for name, kind in stored.items()])
    )
    cells, garbled = [], F.lit(False)
    for role, position in layout.positions:
        name = layout.names[position]
        value = F.col("`" + name.replace("`", "``") + "`")
        if name not in stored:
            values = json.dumps(
                {number: folder_values(file.path).get(name) for number, file in inputs.items()}
            )
            text = F.from_json(F.lit(values), "map<string, string>")[files.number.cast("string")]
            text = F.nullif(text, F.lit("__HIVE_DEFAULT_PARTITION__"))
        elif role == "text":
            text = value.cast("string")
            garbled = ~F.is_valid_utf8(text)
            if is_token_list(stored[name]):
                cells.append(value.alias("tokens"))
        else:
            text = _as_text(value, stored[name])
        cells.append(F.coalesce(text, F.lit("")).alias(role))
    reason = rows.first_reason((garbled, Reason.NOT_UTF8))
    return table.parquet(*files.paths).select(*files.origin(), reason.alias("reason"), *cells)


def _spark_type(stored: pa.DataType) -> DataType:
    if pa.types.is_timestamp(stored) and stored.unit == "ns":
        return LongType()
    if is_token_list(stored):
        return ArrayType(StringType())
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
