"""From the lines of logs to requests.

Each line pays for its format's parser and the cheap rules. Lines of all formats are then grouped, and
addresses and pages are worked out once per group. For the regular lines of large combined logs,
`scanning` makes the groups, and finishes the plain ones.
"""

from __future__ import annotations

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topiclib.ingest import pages, rows, users, views
from topiclib.ingest.limits import FIELD_CHARACTERS, LOG_LINE_BYTES, NAME_CHARACTERS
from topiclib.ingest.logs import patterns, wrappers
from topiclib.ingest.logs.parts import PARTS
from topiclib.ingest.logs.recognition import PADDING, Log
from topiclib.ingest.packed.robots import ROBOTS_TXT
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rows import Files, Reading
from topiclib.ingest.scanning import dispatch


def read(reading: Reading, logs: Sequence[tuple[Files, Log]]) -> DataFrame:
    """As packets."""
    found, groups, parsed = [], [], []
    for files, log in logs:
        if not reading.shows_all and dispatch.is_worthwhile(files, log, reading.settings):
            packets, folded, lines = dispatch.scan(reading, files)
            found.append(packets)
            groups += [] if folded is None else [_as_grouped(folded)]
        else:
            lines = reading.spark.read.text(files.paths, lineSep=log.newline).select(*files.origin(), "value")
        if lines is not None:
            parsed.append(_requests(reading, lines, log))
    if parsed:
        groups.append(_grouped(reading, _with_cheap_rules(reading, rows.union(parsed))))
    if groups:
        # Spark would compile all that follows once for each side of a union.
        requests = groups[0] if len(groups) == 1 else reading.cache(rows.union(groups))
        found.append(rows.as_packets(reading, _with_users_and_pages(reading, requests)))
    return rows.union(found)


def _as_grouped(folded: DataFrame) -> DataFrame:
    lacking = dict.fromkeys(("client", "name", "host", "id", "example"), F.lit(None).cast("string"))
    return folded.withColumns({**lacking, "count": F.col("lines")})


def _requests(reading: Reading, lines: DataFrame, log: Log) -> DataFrame:
    """A row for each line in `value`, with every part. Those that the format lacks are null."""
    line, wrapped = F.col("line"), F.col("wrapped")
    lines = lines.withColumn("line", F.btrim(F.make_valid_utf8("value"), F.lit(PADDING))).drop("value")
    too_long = F.octet_length(line) > LOG_LINE_BYTES
    lines = lines.withColumns(
        {
            "too_long": too_long,
            "line": F.when(too_long, F.substring(line, 1, FIELD_CHARACTERS)).otherwise(line),
            "wrapped": F.lit(False),
            "count": F.lit(1).cast("long"),
        }
    )
    lines = log.format.fields(wrappers.unwrapped(lines) if log.wrapped else lines, reading.settings)
    unread = F.col("reason").isin(Reason.NOT_A_LOG_LINE.value, Reason.NOT_JSON.value)
    reason = rows.first_reason(
        (F.col("too_long"), Reason.LONG_LINE),
        (unread & line.rlike(r"^\s*+$"), Reason.EMPTY_LINE),
        (unread & wrappers.is_message(line, wrapped | F.lit(log.only_messages)), Reason.MESSAGE),
    )
    return lines.select(
        *("source", "line", "count", "day", F.coalesce(reason, "reason").alias("reason")),
        *(F.col(part) if part in lines.columns else F.lit(None).cast("string").alias(part) for part in PARTS),
    )


def _with_cheap_rules(reading: Reading, requests: DataFrame) -> DataFrame:
    settings = reading.settings
    target = pages.trimmed(F.rtrim(F.substring_index("target", " HTTP/", 1)), settings.pages)
    requests = users.with_id(requests.withColumn("target", target), settings.users)
    longest = F.greatest(*(F.octet_length(name) for name in ("head", "name", "id")))
    reason = rows.first_reason(
        (F.col("day").isNull(), Reason.BAD_TIME),
        *views.rules(F.col("method"), F.col("status"), settings.views),
        (pages.is_asset(F.col("target"), settings.views), Reason.ASSET),
        (pages.is_too_long(F.col("target")) | (longest > NAME_CHARACTERS), Reason.LONG_NAME),
        after=F.col("reason"),
    )
    return requests.withColumn("reason", reason)


def _grouped(reading: Reading, requests: DataFrame) -> DataFrame:
    """A dropped line keeps only its reason, and what the robot rules want to know of it."""
    candidate = F.col("reason").isNull() | (F.col("target") == ROBOTS_TXT)
    telling = candidate | (F.col("reason") == Reason.ASSET.value)
    requests = requests.withColumns(
        {
            **{name: F.substring(name, 1, FIELD_CHARACTERS) for name in ("agent", "host")},
            "head": F.substring("head", 1, NAME_CHARACTERS),
        }
    )
    who = ("day", "head", "client", "name", "forwarded")
    groups = requests.groupBy(
        "source",
        "reason",
        *(F.when(telling, F.col(name)).alias(name) for name in who),
        *(F.when(candidate, F.col(name)).alias(name) for name in ("target", "agent", "host", "id")),
        reading.example(F.col("line")).alias("example"),  # a key, as an aggregate of text would force a sort
    )
    return groups.agg(F.count("*").alias("lines"), F.sum("count").alias("count"))


def _with_users_and_pages(reading: Reading, requests: DataFrame) -> DataFrame:
    settings = reading.settings
    requests = patterns.with_head_read(requests).withColumn("name", pages.unescaped(F.col("name")))
    unread = F.col("head").isNotNull() & F.col("client").isNull()
    requests = pages.with_page(users.with_user(requests, settings.users), settings.pages)
    reason = rows.first_reason(
        (unread, Reason.NOT_A_LOG_LINE),
        (~F.col("path").startswith("/"), Reason.BAD_TARGET),
        (F.col("page") == "", Reason.NO_PAGE),
        (F.length("page") > NAME_CHARACTERS, Reason.LONG_NAME),
        after=F.col("reason"),
    )
    later_reason = rows.first_reason(
        (pages.is_machine_page(F.col("path"), settings.views), Reason.MACHINE_PAGE),
        *pages.rules(settings.pages),
        (F.col("user").isNull(), Reason.NO_USER),
    )
    shown = F.when(unread, F.col("head")).otherwise(F.col("target"))
    example = F.coalesce("example", reading.example(shown))
    return requests.withColumn("reason", reason).withColumns(
        {"later_reason": later_reason, "example": example}
    )
