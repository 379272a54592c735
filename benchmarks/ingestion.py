"""`topiclib ingest` with every default filter, beside a plain Spark job on the same combined logs."""

from __future__ import annotations

import gzip
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from pyspark.sql import functions as F

from topiclib import settings
from topiclib.spark import session

app = typer.Typer()

FIELDS = ("client", "time", "method", "target", "status")
COMBINED = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+)[^"]*" (\d{3}) \S+ "[^"]*" "[^"]*"'


class Seconds(NamedTuple):
    start_up: float  # Python's imports, and Spark's start
    work: float
    cold: float


@app.command()
def compare(
    logs: Annotated[Path | None, typer.Argument(help="A file or a folder. By default, simulated.")] = None,
    users: Annotated[int, typer.Option(help="Of the simulation: each adds about 130 lines.")] = 60_000,
    copies: Annotated[int, typer.Option(max=80, help="Of a gzip file, each with other clients.")] = 0,
    repeats: int = 1,
) -> None:
    """Each job runs in a fresh process, with the same JVM settings. Of repeats, the fastest counts."""
    topiclib = [sys.executable, "-m", "topiclib"]
    with tempfile.TemporaryDirectory() as scratch:
        if logs is None:
            subprocess.run([*topiclib, "simulate", scratch, f"--users={users}"], check=True)
            logs = Path(scratch, "logs")
        elif copies:
            logs = _multiplied(logs, copies, Path(scratch, "logs"))
        theirs, ours = [], []
        for number in range(repeats):
            theirs.append(_timed([sys.executable, __file__, "plain", str(logs), f"{scratch}/plain-{number}"]))
            ours.append(_timed([*topiclib, "ingest", str(logs), "-w", f"{scratch}/workspace-{number}"]))
    slow, fast = (min(runs, key=lambda run: run.cold) for runs in (theirs, ours))
    ratios = [left / right for left, right in zip(slow, fast, strict=True)]
    print(f"{'':16}{'start-up':>10}{'work':>10}{'cold':>10}")
    for title, row, unit in (
        ("plain Spark", slow, "s"),
        ("topiclib ingest", fast, "s"),
        ("ratio", ratios, "x"),
    ):
        print(f"{title:16}" + "".join(f"{value:8.2f} {unit}" for value in row))


@app.command()
def plain(logs: Path, counts: Path) -> None:
    """The plain job alone: one regexp_extract per field, a filter on method and status, and a groupBy."""
    with tempfile.TemporaryDirectory() as scratch:
        spark, _ = session.start(settings.Spark(), Path(scratch, "spark.log"))
        print("Ingesting", file=sys.stderr, flush=True)
        fields = (F.regexp_extract("value", COMBINED, at).alias(name) for at, name in enumerate(FIELDS, 1))
        requests = spark.read.text(str(logs)).select(*fields)
        views = requests.where((F.col("method") == "GET") & F.col("status").rlike("^2|304"))
        views.groupBy(
            F.try_to_timestamp("time", F.lit("dd/MMM/yyyy:HH:mm:ss Z")).cast("date").alias("day"),
            "client",
            F.substring_index("target", "?", 1).alias("page"),
        ).count().write.parquet(str(counts))
        spark.stop()


def _multiplied(log: Path, copies: int, folder: Path) -> Path:
    """A busier site with the same habits. Each copy's IPv4 clients get a first number of their own."""
    folder.mkdir()
    text = gzip.decompress(log.read_bytes())
    for copy in range(copies):
        (folder / f"access-{copy}.log").write_bytes(re.sub(rb"(?m)^\d+\.", b"%d." % (11 + copy), text))
    return folder


def _timed(command: list[str]) -> Seconds:
    """By the lines of progress. Checking the input is work, though it comes before Spark's start."""
    start, seen, said = time.perf_counter(), {}, ""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for said in process.stderr or ():
            seen[said.partition(" ")[0].strip()] = time.perf_counter() - start
    cold = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(said)
    start_up = seen["Ingesting"] - (seen.get("Starting", 0) - seen.get("Checking", 0))
    return Seconds(start_up, cold - start_up, cold)


if __name__ == "__main__":
    app()
