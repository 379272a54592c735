"""Reads common and combined access logs.

Each line pays for one regular expression and the cheap rules. Lines are then grouped, and addresses, pages
and agents are worked out once per group. Quantifiers are possessive, or a long field would overflow the
JVM's stack.
"""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.ingest import pages, robots, rows, times, users
from topiclib.ingest.layouts import Log
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings

_LINE = (
    r"(?s)^[\x00\uFEFF\s]*+"  # NULs are what copy-and-truncate rotation leaves
    r"(?<head>(?:[^\[]++|\[(?!\d\d?/))*+)"
    r"\[(?<day>\d\d?)/(?<month>\w++)/(?<year>\d{4}):(?<hour>\d\d):(?<minute>\d\d):\d\d(?:[.,]\d++)?"
    r"(?:\s++(?<offsetHours>[+-]\d\d):?(?<offsetMinutes>\d\d))?\]\s++"
    r'"(?<method>[^\s"]*+) *+(?<target>(?:[^"\\]++|\\.|"(?!\s++\d{3}\b))*+)"\s++(?<status>\d{3})\b'
    r'(?:\s++[\d-]++\s++"(?:[^"\\]++|\\.|"(?!\s))*+"\s++"(?<agent>(?:[^"\\]++|\\.?|"(?!\s|$))*+)'
    r'(?:"\s++"?(?<forwarded>[\p{XDigit}.:\[\]%]++))?)?.*+'
)
_FIELDS = (
    "head",
    "day",
    "month",
    "year",
    "hour",
    "minute",
    "offset",
    "method",
    "target",
    "status",
    "agent",
    "forwarded",
)
_JOINED = "\n".join(f"${{{name}}}" for name in _FIELDS).replace("${offset}", "${offsetHours}${offsetMinutes}")

# What stands before the time: "client ident name". The client may be a forwarded list. Where ident is "-",
# as it nearly always is, a virtual host or a syslog prefix may come first.
_ADDRESS = r"(?:\d++\.\d|\[?\p{XDigit}*+:\p{XDigit}*+:)"
_HEAD = (
    rf"^(?:(?:(?!-\s)\S++(?<!,)\s++)*?([^\s,]++)\s++(?={_ADDRESS}[^\s,]*+(?:,\s*+[^\s,]++)*+\s++-\s))??"
    r"([^\s,]++)(?:,\s*+[^\s,]++)*+\s++(?:-|\S++(?=\s++\S++\s*+$))\s++((?!-\s++\S)\S(?:(?!\s-\s).)*?)\s*+$"
)


def read(spark: SparkSession, folder: str, layout: Log, settings: Settings) -> DataFrame:
    lines = spark.read.text(folder, lineSep=layout.newline)
    return rows.result(_views(_requests(lines, settings), settings))


def _requests(lines: DataFrame, settings: Settings) -> DataFrame:
    """Groups of like requests. Lines that a cheap rule drops keep only their reason."""
    line = F.col("value")
    fields = F.split(F.regexp_replace(F.make_valid_utf8(line), _LINE, _JOINED), "\n")
    parsed = lines.select(rows.source_number(), line, fields.alias("fields"))

    field = {name: F.get("fields", index) for index, name in enumerate(_FIELDS)}
    date = times.calendar_date(field["year"], field["month"], field["day"])
    hour, minute = field["hour"].cast("int"), field["minute"].cast("int")
    parsed = parsed.withColumns(
        {
            **{name: field[name] for name in ("head", "method", "status", "agent", "forwarded")},
            "day": times.local_day(date, hour, minute, field["offset"], settings.input.timezone),
            "target": pages.trimmed(_without_protocol(field["target"]), settings.pages),
        }
    )

    unparsed, status = F.size("fields") == 1, F.col("status")
    status_class = F.concat(F.substring(status, 1, 1), F.lit("xx"))
    reason = rows.first_reason(
        (unparsed & line.rlike(r"^[\x00\uFEFF\s]*+$"), Reason.EMPTY_LINE),
        (unparsed, Reason.NOT_A_LOG_LINE),
        (F.col("day").isNull(), Reason.BAD_TIME),
        (~F.upper("method").isin(list(settings.views.methods)), Reason.METHOD),
        (
            ~(status.isin(list(settings.views.statuses)) | status_class.isin(list(settings.views.statuses))),
            Reason.STATUS,
        ),
        (pages.is_asset(F.col("target"), settings.views), Reason.ASSET),
    )
    candidate = F.col("reason").isNull()
    keys = [
        F.when(candidate, F.col(name)).alias(name) for name in ("day", "head", "target", "agent", "forwarded")
    ]
    return (
        parsed.withColumn("reason", reason)
        .groupBy("source", "reason", *keys)
        .agg(F.count("*").alias("lines"), F.min(rows.example(line)).alias("example"))
    )


def _without_protocol(request: Column) -> Column:
    return F.rtrim(F.substring_index(request, " HTTP/", 1))


def _views(requests: DataFrame, settings: Settings) -> DataFrame:
    views = robots.with_robots_marked(requests, settings.robots)
    views = views.withColumn("who", F.split(F.regexp_replace("head", _HEAD, "$1\n$2\n$3"), "\n"))
    views = views.withColumns(
        {"host": F.get("who", 0), "client": F.get("who", 1), "name": pages.unescaped(F.get("who", 2))}
    )
    views = pages.with_page(users.with_user(views, settings.users), settings.pages)
    reason = rows.first_reason(
        (F.col("client").isNull(), Reason.NOT_A_LOG_LINE),
        (F.col("robot"), Reason.ROBOT),
        (~F.col("path").startswith("/"), Reason.BAD_TARGET),
        (pages.is_machine_page(F.col("path"), settings.views), Reason.MACHINE_PAGE),
        (F.col("user").isin("-", "", "unknown") & F.col("is_address"), Reason.NO_USER),
        after=F.col("reason"),
    )
    example = F.coalesce("example", rows.example(F.concat_ws("… ", "head", "target")))
    return views.withColumn("reason", reason).withColumns({"example": example, "count": F.col("lines")})
