"""`topiclib ingest` and `run`, cold and from the command line, beside GoAccess, DuckDB and a plain Spark job.

LOG is a combined log in gzip. Larger inputs are copies of it, each with other clients.
"""

from __future__ import annotations

import datetime as dt
import gzip
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import typer

from benchmarks.watched import watched
from topiclib.simulation.site import write_site

app = typer.Typer()

FIELDS = ("client", "time", "method", "target", "status")
COMBINED = r'^(\S+) \S+ \S+ \[([^\]]+)\] "(\S+) (\S+)[^"]*" (\d{3}) \S+ "[^"]*" "[^"]*"'
OWN_RULES = (
    "--set=pages.exclude=^/private/",
    r"--set=pages.rewrite=/\d+/ -> /:id/",
    "--set=robots.extra_agents=Ours",
)

_NUMBERS = itertools.count()


@app.command()
def small(log: Path, lines: int = 100_000, repeats: int = 3) -> None:
    """Of repeats, the fastest counts."""
    with _copies(log, lines) as logs:
        _peers(logs, repeats)
        _show("topiclib ingest", [_topiclib("ingest", logs) for _ in range(repeats)])
        _show("topiclib run", [_topiclib("run", logs) for _ in range(repeats)])


@app.command()
def large(log: Path, lines: int = 2_000_000, repeats: int = 3, peers: bool = True) -> None:
    """In process, with the default rules and with one's own."""
    with _copies(log, lines) as logs:
        if peers:
            _peers(logs, repeats)
            _show("with own rules", [_topiclib("ingest", logs, *OWN_RULES) for _ in range(repeats)])
        _show("topiclib ingest", [_topiclib("ingest", logs, "--set=engine=local") for _ in range(repeats)])


@app.command()
def spark(log: Path, lines: int = 8_000_000, repeats: int = 2) -> None:
    """Both jobs start their own JVM, with the same settings."""
    with _copies(log, lines) as logs:
        _show("plain Spark", [_own("plain", logs, _fresh(logs)) for _ in range(repeats)])
        _show("topiclib ingest", [_topiclib("ingest", logs, "--set=engine=spark") for _ in range(repeats)])


@app.command()
def visitors(many: int = 250_000, few: int = 1_000, repeats: int = 2) -> None:
    """A simulated day of a site with `many` users, against as many lines from the days of one with `few`."""
    with tempfile.TemporaryDirectory() as scratch:
        for users in (few, many):
            folder = Path(scratch, str(users))
            lines = write_site(folder, users, many // users, 0, "own-taste", False, lambda day: None)
            ingests = [_topiclib("ingest", folder / "logs", "--set=engine=local") for _ in range(repeats)]
            seconds = _show(f"{users:,} users", ingests)
            print(f"{'':20}{seconds / lines * 1e6:8.2f} µs for each of {lines:,} lines")


@app.command()
def installed(log: Path, lines: int = 100_000, repeats: int = 3) -> None:
    """First commands after `pip install` in a new environment, each beside the same command later."""
    with _copies(log, lines) as logs:
        _show("fetching the encoder", [_topiclib("run", logs)])
        subprocess.run([sys.executable, "-m", "venv", environment := _fresh(logs)], check=True)
        _show("pip install", [[f"{environment}/bin/pip", "install", str(Path(__file__).parents[1])]])

        def first_and_later(title: str, *options: str) -> None:
            first, *later = (
                [f"{environment}/bin/topiclib", "run", str(logs), "-w", str(_fresh(logs)), *options]
                for _ in range(1 + repeats)
            )
            _show(f"first {title}", [first])
            _show("later", later)

        first_and_later("run")
        first_and_later("37 topics", "--set=model.topics=37")
        first_and_later("90 topics", "--set=model.topics=90")
        first_and_later(
            "on Spark", "--set=model.topics=27", "--set=engine=spark", "--set=evaluate.in_run=false"
        )


@app.command()
def night(log: Path, lines: int = 20_000, repeats: int = 3) -> None:
    """A folder of 365 known files in gzip and a new one, against the new one alone."""
    with _copies(log, lines) as logs:
        text = b"".join(path.read_bytes() for path in logs.iterdir())
        (year := _fresh(logs)).mkdir()
        for number in range(366):
            day = f"[{dt.date(2024, 1, 1) + dt.timedelta(number):%d/%b/%Y}:".encode()
            last = year / f"{number}.log.gz"
            last.write_bytes(gzip.compress(re.sub(rb"\[\d\d/\w{3}/\d{4}:", day, text), 1))
            if number == 364:
                _show("the first 365", [command := _topiclib("ingest", year)])
        known = Path(command[command.index("-w") + 1])
        copies = [shutil.copytree(known, _fresh(logs)) for _ in range(repeats)]
        _show("the new file alone", [_topiclib("ingest", last, workspace=_fresh(logs)) for _ in copies])
        _show("all 366", [_topiclib("ingest", year, workspace=copy) for copy in copies])


@app.command()
def duck(logs: Path, counts: Path) -> None:
    """What the plain Spark job does, in DuckDB."""
    import duckdb

    whole_lines = "columns = {'line': 'text'}, delim = '\x01', quote = '', auto_detect = false"
    lines = f"read_csv($files, {whole_lines}, ignore_errors = true)"
    duckdb.sql(
        f"""select strptime(time, '%d/%b/%Y:%H:%M:%S %z')::date, client, split_part(target, '?', 1), count(*)
        from (select unnest(regexp_extract(line, $pattern, {list(FIELDS)})) from {lines})
        where method = 'GET' and (status like '2%' or status = '304') group by all""",
        params={"files": f"{logs}/*", "pattern": COMBINED},
    ).write_parquet(str(counts))


@app.command()
def plain(logs: Path, counts: Path) -> None:
    """The plain job alone: one regexp_extract per field, a filter on method and status, and a groupBy."""
    from pyspark.sql import functions as F

    from topiclib.core import settings
    from topiclib.engines.spark import session

    with tempfile.TemporaryDirectory() as scratch:
        spark, _ = session.start(settings.Spark(), Path(scratch, "spark.log"))
        fields = (F.regexp_extract("value", COMBINED, at).alias(name) for at, name in enumerate(FIELDS, 1))
        requests = spark.read.text(str(logs)).select(*fields)
        views = requests.where((F.col("method") == "GET") & F.col("status").rlike("^2|304"))
        views.groupBy(
            F.try_to_timestamp("time", F.lit("dd/MMM/yyyy:HH:mm:ss Z")).cast("date").alias("day"),
            "client",
            F.substring_index("target", "?", 1).alias("page"),
        ).count().write.parquet(str(counts))
        spark.stop()


@contextmanager
def _copies(log: Path, lines: int) -> Iterator[Path]:
    """A busier site with the same habits. Each copy's IPv4 clients get a first number of their own."""
    whole = gzip.decompress(log.read_bytes()).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "logs")).mkdir()
        for copy, start in enumerate(range(0, lines, len(whole))):
            text = re.sub(rb"(?m)^\d+\.", b"%d." % (11 + copy), b"".join(whole[: lines - start]))
            (folder / f"access-{copy}.log").write_bytes(text)
        yield folder


def _peers(logs: Path, repeats: int) -> None:
    page = ["--log-format=COMBINED", "--no-progress", f"--output={_fresh(logs)}.html"]
    _show("GoAccess", [["goaccess", *map(str, sorted(logs.iterdir())), *page]] * repeats)
    _show("DuckDB", [_own("duck", logs, _fresh(logs)) for _ in range(repeats)])


def _fresh(logs: Path) -> Path:
    return logs.parent / f"out-{next(_NUMBERS)}"


def _topiclib(command: str, logs: Path, *options: str, workspace: Path | None = None) -> list[str]:
    return [
        sys.executable,
        "-m",
        "topiclib",
        command,
        str(logs),
        "-w",
        str(workspace or _fresh(logs)),
        *options,
    ]


def _own(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "benchmarks.ingestion", *map(str, arguments)]


def _show(title: str, commands: list[list[str]]) -> float:
    runs = []
    for command in commands:
        with watched(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            _, said = run.process.communicate()
            if run.process.returncode:
                raise SystemExit(said)
            runs.append((run.seconds, run.peak_mb["all"]))
    print(f"{title:20}{min(runs)[0]:8.2f} s{min(runs)[1]:8,} MB in all its processes", flush=True)
    return min(runs)[0]


if __name__ == "__main__":
    app()
