"""Turns the rows of tables into views. In an event table, users, pages and counts are taken as given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.ingest import cells, documents, pages, rows, times, users, views, words
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.layouts import Tabular, has_periods, roles
from topiclib.ingest.limits import FIELD_CHARACTERS, NAME_CHARACTERS, VALUE_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Files, Reading


def read(
    reading: Reading, tables: Sequence[tuple[Files, Tabular]], inputs: Mapping[int, InputFile]
) -> DataFrame:
    """As packets. `inputs` has the file behind each source number."""
    options = reading.settings
    events: list[DataFrame] = []
    texts: list[DataFrame] = []
    for files, layout in tables:
        table = _completed(cells.read(reading.spark, files, layout, inputs))
        if has_periods(layout):
            table = table.withColumn("time", times.first_day(F.col("time")))
        (texts if "text" in roles(layout) else events).append(table)
    found = []
    if events:
        table = _checked(reading, rows.union(events), (F.col("page") == "", Reason.NO_PAGE), inputs)
        found.append(_with_asked_rules(table, options))
    if texts:
        table = rows.union(texts)
        if not options.input.columns.user:
            table = documents.with_row_numbers(reading.cache(table))
        table = words.with_words(table, options.text)
        table = _checked(reading, table, (F.size("words") == 0, Reason.NO_WORDS), inputs)
        found.append(documents.word_by_word(table).drop("agent"))
    return rows.union([rows.as_packets(reading, table) for table in found])


def _completed(table: DataFrame) -> DataFrame:
    defaults = {
        **dict.fromkeys(("user", "page", "text", "title", "label"), F.lit("")),
        **dict.fromkeys(("line", "method", "status", "agent", "host"), F.lit(None).cast("string")),
        "count": F.lit("1"),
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
            raise times.AmbiguousDates(files[file.source].path, file.example[:VALUE_CHARACTERS])
    return F.col("source").isin([file.source for file in evidence if file.day_first])


def _checked(
    reading: Reading, table: DataFrame, empty: tuple[Column, Reason], files: Mapping[int, InputFile]
) -> DataFrame:
    """Reads the time and the count, and gives a reason to each row that is no view."""
    options = reading.settings
    day_first = _day_first(table, options.input.date_order, files)
    table = times.with_day(table, day_first, options.input.timezone)
    written = F.when(F.octet_length("count") <= VALUE_CHARACTERS, F.col("count"))
    written = F.regexp_replace(written, r"(?<=\d)[ '\u00a0\u202f\u2019](?=\d{3}\b)", "")
    number = F.replace(written, F.lit(","), F.lit(".")).try_cast("decimal(20,8)")
    reason = rows.first_reason(
        (F.col("day").isNull(), Reason.BAD_TIME),
        (F.col("user") == "", Reason.NO_USER),
        empty,
        (F.greatest(F.length("user"), F.length("page")) > NAME_CHARACTERS, Reason.LONG_NAME),
        (written.rlike(r"^[1-9]\d{0,2}(?:[.,]\d{3})++$"), Reason.AMBIGUOUS_COUNT),
        (number.isNull() | (number < 0) | (number % 1 != 0), Reason.BAD_COUNT),
        (number == 0, Reason.ZERO_COUNT),
        after=F.col("reason"),
    )
    shown = F.concat_ws(" | ", "time", "user", F.concat("page", "text"), "count")
    table = table.withColumn("reason", reason).withColumns(
        {
            "example": reading.example(F.coalesce("line", shown)),
            "count": number.cast("long"),
            "lines": F.lit(1).cast("long"),
            "known_by": F.lit(users.BY_NAME),
        }
    )
    return table if options.users.pseudonymize == "none" else users.with_addresses_marked(table)


def _with_asked_rules(events: DataFrame, options: settings.Settings) -> DataFrame:
    """The rules of logs, as far as a column or a setting asks for them."""
    path, rules = F.col("path"), views.rules(F.col("method"), F.col("status"), options.views)
    if options.pages.rules_for_tables:
        events = pages.with_page(events.withColumn("target", F.col("page")), options.pages)
        rules += [
            (pages.is_asset(path, options.views), Reason.ASSET),
            (pages.is_machine_page(path, options.views), Reason.MACHINE_PAGE),
        ]
    else:
        page = pages.rewritten(F.col("page"), options.pages)
        events = events.withColumns({"path": F.col("page"), "page": page, "host": F.lower("host")})
    rules += [*pages.rules(options.pages), (F.col("page") == "", Reason.NO_PAGE)]
    sound = F.col("reason").isNull()
    emptied = F.when(sound & (F.col("page") == ""), F.substring(path, 1, rows.EXAMPLE_CHARACTERS))
    return events.drop("target").withColumns(
        {
            "later_reason": F.when(sound, rows.first_reason(*rules)),
            "agent": F.when(sound, F.make_valid_utf8(F.substring("agent", 1, FIELD_CHARACTERS))),
            "example": F.coalesce("example", emptied),
        }
    )
