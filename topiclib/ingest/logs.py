"""Reads common and combined access logs.

Each line pays for one regular expression and the cheap rules. Lines are then grouped, and addresses, pages
and agents are worked out once per group. Quantifiers are possessive, or a long field would overflow the
JVM's stack.
"""

from __future__ import annotations

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from topiclib.ingest import pages, robots, rows, times, users
from topiclib.ingest.layouts import Log
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Cache
from topiclib.settings import Settings

_LINE = (
    r"(?s)^[\x00\uFEFF\s]*+"  # NULs are what copy-and-truncate rotation leaves
    r"(?<head>(?:[^\[]++|\[(?!\d\d?/))*+)"
    r"\[(?<day>\d\d?)/(?<month>\w++)/(?<year>\d{4}):(?<hour>\d\d):(?<minute>\d\d):\d\d(?:[.,]\d++)?"
    r"(?:\s++(?<offsetHours>[+-]\d\d):?(?<offsetMinutes>\d\d))?\]\s++"
    r'"(?<method>[^\s"]*+) *+(?<target>(?:[^"\\]++|\\.|"(?!\s++\d{3}\b))*+)"\s++(?<status>\d{3})\b'
    r'(?:(?:\s++[^\s"]++)*+\s++'  # the size, and any other bare fields
    r'(?:"(?:[^"\\]++|\\.|"(?!\s))*+"\s++"|"(?![\w-]++://))'  # the referrer, if there is one
    r'(?<agent>(?:[^"\\]++|\\.?|"(?!\s|$))*+)'
    r'(?:"\s++"?(?<forwarded>[\p{XDigit}.:\[\]%]++))?)?.*+'
)
_FIELDS = "head day month year hour minute offset method target status agent forwarded".split()  # noqa: SIM905
_JOINED = "\n".join(f"${{{name}}}" for name in _FIELDS).replace("${offset}", "${offsetHours}${offsetMinutes}")

# What stands before the time: "client ident name". The client may be a forwarded list. Where ident is "-",
# as it nearly always is, a virtual host or a syslog prefix may come first.
_ADDRESS = r"(?:\d++\.\d|\[?\p{XDigit}*+:\p{XDigit}*+:)"
_HEAD = (
    rf"^(?:(?:(?!-\s)\S++(?<!,)\s++)*?([^\s,]++)\s++(?={_ADDRESS}[^\s,]*+(?:,\s*+[^\s,]++)*+\s++-\s))??"
    r"([^\s,]++)(?:,\s*+[^\s,]++)*+\s++(?:-|\S++(?=\s++\S++\s*+$))\s++((?!-\s++\S)\S(?:(?!\s-\s).)*?)\s*+$"
)


def read(spark: SparkSession, folder: str, layout: Log, settings: Settings, cache: Cache) -> DataFrame:
    lines = spark.read.text(folder, lineSep=layout.newline)
    requests = _grouped(_with_cheap_rules(_fields(lines, settings), settings))
    requests = cache(_with_users(requests, settings))  # the robot rules read it again
    return rows.result(_views(requests, settings))


def _fields(lines: DataFrame, settings: Settings) -> DataFrame:
    line = F.col("value")
    fields = F.split(F.regexp_replace(F.make_valid_utf8(line), _LINE, _JOINED), "\n")
    field = {name: F.get("fields", index) for index, name in enumerate(_FIELDS)}
    date = times.calendar_date(field["year"], field["month"], field["day"])
    hour, minute = field["hour"].cast("int"), field["minute"].cast("int")
    target = F.rtrim(F.substring_index(field["target"], " HTTP/", 1))
    return lines.select(rows.source_number(), line.alias("line"), fields.alias("fields")).select(
        "source",
        "line",
        *(field[name].alias(name) for name in ("head", "method", "status", "agent", "forwarded")),
        times.local_day(date, hour, minute, field["offset"], settings.input.timezone).alias("day"),
        pages.trimmed(target, settings.pages).alias("target"),
    )


def _with_cheap_rules(requests: DataFrame, settings: Settings) -> DataFrame:
    status, statuses = F.col("status"), list(settings.views.statuses)
    answered = status.isin(statuses) | F.concat(F.substring(status, 1, 1), F.lit("xx")).isin(statuses)
    reason = rows.first_reason(
        (status.isNull() & F.col("line").rlike(r"^[\x00\uFEFF\s]*+$"), Reason.EMPTY_LINE),
        (status.isNull(), Reason.NOT_A_LOG_LINE),
        (F.col("day").isNull(), Reason.BAD_TIME),
        (~F.upper("method").isin(list(settings.views.methods)), Reason.METHOD),
        (~answered, Reason.STATUS),
        (pages.is_asset(F.col("target"), settings.views), Reason.ASSET),
    )
    return requests.withColumn("reason", reason)


def _grouped(requests: DataFrame) -> DataFrame:
    """A dropped line keeps only its reason, and what the robot rules want to know of it."""
    candidate = F.col("reason").isNull() | (F.col("target") == robots.ROBOTS_TXT)
    telling = candidate | (F.col("reason") == Reason.ASSET.value)
    groups = requests.groupBy(
        "source",
        "reason",
        *(F.when(telling, F.col(name)).alias(name) for name in ("day", "head", "forwarded")),
        *(F.when(candidate, F.col(name)).alias(name) for name in ("target", "agent")),
        rows.example(F.col("line")).alias("example"),  # a key, as an aggregate of text would force a sort
    )
    return groups.agg(F.count("*").alias("lines"))


def _with_users(requests: DataFrame, settings: Settings) -> DataFrame:
    requests = requests.withColumn("who", F.split(F.regexp_replace("head", _HEAD, "$1\n$2\n$3"), "\n"))
    who = {"host": F.get("who", 0), "client": F.get("who", 1), "name": pages.unescaped(F.get("who", 2))}
    requests = users.with_user(requests.withColumns(who), settings.users)
    unparsed = rows.first_reason((F.col("client").isNull(), Reason.NOT_A_LOG_LINE), after=F.col("reason"))
    return requests.withColumn("reason", unparsed).select(
        *("source", "reason", "day", "user", "is_address", "host", "target", "agent", "lines"),
        F.coalesce("example", rows.example(F.col("head"))).alias("example"),
    )


def _views(requests: DataFrame, settings: Settings) -> DataFrame:
    views = pages.with_page(robots.with_robot_reason(requests, settings.robots), settings.pages)
    reason = rows.first_reason(
        (~F.col("path").startswith("/"), Reason.BAD_TARGET),
        (pages.is_machine_page(F.col("path"), settings.views), Reason.MACHINE_PAGE),
        (F.col("user").isin("-", "", "unknown") & F.col("is_address"), Reason.NO_USER),
        after=F.col("reason"),
    )
    example = F.coalesce("example", rows.example(F.col("target")))
    return views.withColumn("reason", reason).withColumns(
        {"example": example, "count": F.col("lines"), "title": F.lit(""), "label": F.lit("")}
    )
