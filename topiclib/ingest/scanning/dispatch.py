"""Decides which logs are scanned, and runs the scan on Spark. The driver never imports the scanner itself."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.errors import InputError
from topiclib.ingest import pages
from topiclib.ingest.logs import patterns
from topiclib.ingest.logs.recognition import Log, first_lines
from topiclib.ingest.packed import packets
from topiclib.ingest.rows import Files, Reading
from topiclib.ingest.scanning import stretches
from topiclib.ingest.scanning.contract import GROUP, SCHEMA, YEARS, Rules, Zone
from topiclib.settings import MACHINE_PAGES, Settings
from topiclib.spark import failures

WORTH_BYTES = 32 << 20  # less is read sooner than workers load the kernels

_SEEMS_REGULAR = r'\[\d\d/\w{3}/\d{4}:[\d:]{8} [+-]\d{4}\] "[^"]*" \d{3} \S+(?:$| "[^"]*" ")'


def is_worthwhile(files: Files, log: Log, settings: Settings) -> bool:
    if log != Log(patterns.COMBINED, "\n") or settings.users.cookie:
        return False
    if sum(file.size for file in files.members.values()) < WORTH_BYTES:
        return False
    lines = first_lines(max(files.members.values(), key=lambda file: file.size))
    return 2 * sum(bool(re.search(_SEEMS_REGULAR, line)) for line in lines) > len(lines)


def scan(reading: Reading, files: Files) -> tuple[DataFrame, DataFrame | None, DataFrame | None]:
    """Packets of finished requests, any other groups of regular lines, and any lines that are not regular."""
    spark, rules = reading.spark, _rules(reading)
    cores, schema = spark.sparkContext.defaultParallelism, from_arrow_schema(SCHEMA)
    tasks = stretches.shared_out(files.members, cores)
    if files.mounted:
        rows = spark.range(len(tasks), numPartitions=len(tasks))
        rows = rows.mapInArrow(partial(_from_files, tasks, rules), schema)
    else:
        rows = spark.read.text(files.paths, lineSep="\n")
        rows = rows.select(files.number.alias("source"), F.col("value").cast("binary"))
        rows = rows.mapInArrow(partial(_from_lines, rules), schema)
    try:
        rows = reading.cache(rows)
        groups, lines = rows.agg(F.count("lines"), F.count("line")).collect()[0]
    except Exception as error:
        if failures.is_from_spark(error) and (refusal := re.search(r"errors\.InputError: (.+)", str(error))):
            raise InputError(refusal[1]) from None
        raise

    def rest(count: int, mark: str, *columns: Column | str) -> DataFrame | None:
        own = rows.where(F.col(mark).isNotNull()).select("source", *columns)
        return None if not count else own.repartition(cores) if len(tasks) < cores else own

    finished = rows.where(F.col("packet").isNotNull()).select(packets.SCHEMA.names)
    return (
        finished,
        rest(groups, "lines", *GROUP),
        rest(lines, "line", F.col("line").cast("string").alias("value")),
    )


def _from_files(
    tasks: Sequence[list[stretches.Stretch]], rules: Rules, numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    from topiclib.ingest.scanning.folding import folded

    own = (stretch for batch in numbers for number in batch["id"].to_pylist() for stretch in tasks[number])
    return folded(((stretch.source, block) for stretch in own for block in stretches.blocks(stretch)), rules)


def _from_lines(rules: Rules, lines: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from topiclib.ingest.scanning.folding import folded

    return folded(stretches.joined(lines), rules)


def _rules(reading: Reading) -> Rules:
    """The user's own patterns are Java's to run, so with any of them the workers finish no request."""
    settings = reading.settings
    views, own, users, robots = settings.views, settings.pages, settings.users, settings.robots
    as_usual = set(views.machine_pages) <= set(MACHINE_PAGES) and not (
        (own.include or own.exclude or own.rewrite or own.hosts or own.keep_host)
        or (users.with_agent or users.trusted_proxies or robots.extra_agents or robots.allowed_agents)
    )
    return Rules(
        _zone(reading.spark, settings.input.timezone),
        list(views.methods),
        list(views.statuses),
        pages.asset_extensions(views),
        bool(own.keep_query or own.keep_fragment),
        list(views.machine_pages) if as_usual else None,
        reading.buckets,
    )


def _zone(spark: SparkSession, name: str) -> Zone:
    """From Java's database of zones, which the other lines go by, and which may differ from Python's."""
    jvm: Any = spark._jvm
    zone = jvm.java.time.ZoneId.of(name, jvm.java.time.ZoneId.SHORT_IDS).getRules()
    start, end = (
        int(dt.datetime(year, 7, 1, tzinfo=dt.UTC).timestamp()) for year in (YEARS[0] - 1, YEARS.stop)
    )
    instant = jvm.java.time.Instant.ofEpochSecond(start)
    found = Zone([], [zone.getOffset(instant).getTotalSeconds()])
    while (change := zone.nextTransition(instant)) and (second := change.toEpochSecond()) < end:
        found.changes.append(second)
        found.offsets.append(change.getOffsetAfter().getTotalSeconds())
        instant = change.getInstant()
    return found
