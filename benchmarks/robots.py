"""Robots that pose as browsers: the verdicts against a simulation's truth, and night by night."""

import contextlib
import gzip
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import typer

from topiclib.cli import main

app = typer.Typer()


@app.command()
def simulated(seeds: int = 3, users: int = 1000, days: int = 14) -> None:
    """Precision and recall are of the robots' views that no rule on agents knows."""
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as scratch:
            _run("simulate", scratch, f"--users={users}", f"--days={days}", f"--seed={seed}", "--disguises")
            logs = [Path(scratch, "logs")]
            readers = pd.read_parquet(Path(scratch, "truth/counts.parquet"))["user"].unique()
            before = _counts(logs, "--set=robots.by_behaviour=false")
            after = _counts(logs)
        robots_before = before.drop(readers, level="user", errors="ignore")
        robots_after = after.drop(readers, level="user", errors="ignore")
        caught = robots_before.sum() - robots_after.sum()
        dropped = before.sum() - after.sum()
        print(
            f"seed {seed}: robots' share {robots_before.sum() / before.sum():.1%} -> "
            f"{robots_after.sum() / after.sum():.1%}, precision {caught / dropped:.2%}, "
            f"recall {caught / robots_before.sum():.1%}"
        )


@app.command()
def nightly(log: Path) -> None:
    """LOG is a combined log in gzip. It is ingested whole, and a day at a time."""
    days = defaultdict(list)
    for line in gzip.decompress(log.read_bytes()).splitlines(keepends=True):
        if date := re.search(rb"\[(\d\d/\w{3}/\d{4})", line):
            days[pd.to_datetime(date[1].decode(), format="%d/%b/%Y")].append(line)
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{day:%Y-%m-%d}.log") for day in sorted(days)]
        for file, day in zip(files, sorted(days), strict=True):
            file.write_bytes(b"".join(days[day]))
        whole = _counts([Path(scratch)])
        by_night = _counts(files)
    difference = by_night.sub(whole, fill_value=0)
    print(
        f"{whole.sum():,} views at once. Night by night, {difference.clip(lower=0).sum():,.0f} more "
        f"and {-difference.clip(upper=0).sum():,.0f} fewer."
    )


def _counts(inputs: Iterable[Path], *options: str) -> pd.Series:
    """Views by day, user and page, after an ingest of each input in turn."""
    with tempfile.TemporaryDirectory() as workspace:
        for path in inputs:
            _run("ingest", str(path), "-w", workspace, "--set=users.pseudonymize=none", *options)
        _run("export", "counts", "-w", workspace, "-o", f"{workspace}/counts.parquet")
        return pd.read_parquet(f"{workspace}/counts.parquet").set_index(["day", "user", "page"])["count"]


def _run(*arguments: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        main(list(arguments))


if __name__ == "__main__":
    app()
