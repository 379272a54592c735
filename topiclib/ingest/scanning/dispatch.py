"""Decides which logs are scanned, and runs the scan on Spark. The driver never imports the scanner itself."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from topiclib.errors import InputError
from topiclib.ingest import pages
from topiclib.ingest.logs import patterns
from topiclib.ingest.logs.recognition import Log, first_lines
from topiclib.ingest.rows import Files, Reading
from topiclib.ingest.scanning import stretches
from topiclib.ingest.scanning.contract import SCHEMA, YEARS, Rules, Zone
from topiclib.settings import MACHINE_PAGES, Settings
from topiclib.spark import failures

WORTH_BYTES = 32 << 20  # less is read sooner than workers start

_SEEMS_REGULAR = r'\[\d\d/\w{3}/\d{4}:[\d:]{8} [+-]\d{4}\] "[^"]*" \d{3} \S+(?:$| "[^"]*" ")'
_NO_PYTHON = "No module named|PYTHON_VERSION_MISMATCH|Cannot run program"


def is_worthwhile(files: Files, log: Log, settings: Settings) -> bool:
    if log != Log(patterns.COMBINED, "\n") or settings.users.cookie:
        return False
    if sum(file.size for file in files.members.values()) < WORTH_BYTES:
        return False
    lines = first_lines(max(files.members.values(), key=lambda file: file.size))
    return 2 * sum(bool(re.search(_SEEMS_REGULAR, line)) for line in lines) > len(lines)


def scan(reading: Reading, files: Files) -> tuple[DataFrame, DataFrame | None] | None:
    """The folded rows, and any lines that are not regular. None if the executors lack the package."""
    spark, rules = reading.spark, _rules(reading.spark, reading.settings)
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
        rows = reading.cache(rows.repartition(cores) if len(tasks) < cores else rows)
        others = rows.where(F.col("line").isNotNull()).select(
            "source", F.col("line").cast("string").alias("value")
        )
        return rows.where(F.col("line").isNull()).drop("line"), others if others.count() else None
    except Exception as error:
        if failures.is_from_spark(error) and re.search(_NO_PYTHON, str(error)):
            return None
        if failures.is_from_spark(error) and (refusal := re.search(r"errors\.InputError: (.+)", str(error))):
            raise InputError(refusal[1]) from None
        raise


def _from_files(
    tasks: Sequence[list[stretches.Stretch]], rules: Rules, numbers: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    from topiclib.ingest.scanning.folding import folded

    own = (stretch for batch in numbers for number in batch["id"].to_pylist() for stretch in tasks[number])
    return folded(((stretch.source, block) for stretch in own for block in stretches.blocks(stretch)), rules)


def _from_lines(rules: Rules, lines: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from topiclib.ingest.scanning.folding import folded

    return folded(stretches.joined(lines), rules)


def _rules(spark: SparkSession, settings: Settings) -> Rules:
    """The user's own patterns are Java's to run, so with any of them no page is ordinary."""
    views, own = settings.views, settings.pages
    as_usual = set(views.machine_pages) <= set(MACHINE_PAGES) and not (
        own.include or own.exclude or own.rewrite or own.hosts or own.keep_host
    )
    return Rules(
        _zone(spark, settings.input.timezone),
        list(views.methods),
        list(views.statuses),
        pages.asset_extensions(views),
        bool(own.keep_query or own.keep_fragment),
        list(views.machine_pages) if as_usual else ["^"],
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
