"""Ingest and fit on Spark at two sizes, one pass, and a fit in which one user has a third of the data."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer

from benchmarks import designs
from benchmarks.watched import watched
from topiclib import LDA, ConvergenceWarning, Corpus, DriftModel
from topiclib.core import settings
from topiclib.engines.spark import session

app = typer.Typer()

TOPICLIB = [sys.executable, "-m", "topiclib"]
LINES_A_USER = 263  # in the simulator's 14 days, with assets and robots


@app.command()
def sizes(millions: Annotated[list[float] | None, typer.Argument(help="Of lines: 5 and 50.")] = None) -> None:
    """Cold commands, with the default settings but for the engine and the simulation's six topics."""
    found = []
    for size in millions or (5, 50):
        with tempfile.TemporaryDirectory() as scratch:
            users = round(size * 1e6 / LINES_A_USER)
            workspace = ["-w", f"{scratch}/workspace"]
            subprocess.run([*TOPICLIB, "simulate", scratch, f"--users={users}"], check=True)
            for command in (
                ["ingest", f"{scratch}/logs", "--set=engine=spark"],
                ["fit", "--set=engine=spark", "--set=model.topics=6"],
            ):
                with watched([*TOPICLIB, *command, *workspace], stdout=subprocess.DEVNULL) as run:
                    if run.process.wait():
                        raise SystemExit(f"{command[0]} failed")
                    found.append(
                        (size, command[0], run.seconds, *map(run.peak_mb.get, ("python", "driver", "all")))
                    )
    columns = ["million lines", "command", "seconds", "peak MB of Python", "with the JVM", "and the workers"]
    print(pd.DataFrame(found, columns=columns).round(1).to_string(index=False))


@app.command()
def passes(remote: Annotated[str | None, typer.Option(help="A Spark Connect server.")] = None) -> None:
    """The median time of LDA's pass over the short visits, with 20 topics."""
    with tempfile.TemporaryDirectory() as scratch:
        designs.short_visits(100).counts.to_parquet(f"{scratch}/visits", coerce_timestamps="us")
        spark, _ = session.start(settings.Spark(remote=remote), Path(scratch, "spark.log"))
        ends: list[float] = []
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            LDA(20, max_iterations=25, tolerance=0).fit(
                Corpus.from_frame(spark.read.parquet(f"{scratch}/visits")),
                callback=lambda *_: ends.append(time.perf_counter()),
            )
        print(f"{np.median(np.diff(ends)):.3f} s")
        spark.stop()


@app.command()
def skew(seed: int = 100) -> None:
    """A million more views, each a non-zero: of one user, or shared among as many users as they have days."""
    visits = designs.short_visits(seed).counts
    day, page = np.divmod(np.arange(1_000_000), 2_000)
    more = pd.DataFrame({"day": designs.FIRST_DAY + pd.to_timedelta(day, "D"), "page": page, "count": 1})
    with tempfile.TemporaryDirectory() as scratch:
        spark, _ = session.start(settings.Spark(), Path(scratch, "spark.log"))
        for name, users in {"warm-up": -1 - day, "500 users": -1 - day, "one user": -1}.items():
            pd.concat([visits, more.assign(user=users)]).to_parquet(
                f"{scratch}/{name}", coerce_timestamps="us"
            )
            for kind in (LDA, DriftModel):
                start = time.perf_counter()
                model = kind(20).fit(Corpus.from_frame(spark.read.parquet(f"{scratch}/{name}")))
                seconds = time.perf_counter() - start
                print(
                    f"{name}, {model.kind}: {seconds:.1f} s, {len(model.objectives)} iterations", flush=True
                )
        spark.stop()


if __name__ == "__main__":
    app()
