"""Held-out forecasts on real data, at several cuts, by the evaluator of `topiclib evaluate`."""

from __future__ import annotations

import datetime as dt
import warnings
from pathlib import Path

import pandas as pd
import typer

from topiclib import ConvergenceWarning, DriftModel
from topiclib.corpus.base import Pruning
from topiclib.corpus.local import LocalCorpus, checked_pandas
from topiclib.evaluation import study

app = typer.Typer()


def compare(counts: pd.DataFrame, n_topics: int, cuts: list[str], seeds: int) -> None:
    table = checked_pandas(counts)

    def source(end: dt.date, pruning: Pruning) -> LocalCorpus:
        return LocalCorpus(table.filter(table["day"].to_numpy() < pd.Timestamp(end)), pruning)

    for cut in cuts:
        with warnings.catch_warnings(action="default", category=ConvergenceWarning):
            results = [
                study.evaluate(DriftModel(n_topics, seed), source, dt.date.fromisoformat(cut), 14, Pruning(5))
                for seed in range(seeds)
            ]
        means = (
            pd.DataFrame(row for result in results for row in result.rows)
            .groupby("method", sort=False)
            .mean()
        )
        means["ratio"] = means["perplexity"] / means["perplexity"][study.HISTORY]
        print(f"\nCut at {cut}: {results[0].views:,} views by {results[0].users:,} users, over {seeds} seeds")
        print(means.round(3).to_string(), flush=True)


@app.command()
def retail(path: Path, seeds: int = 5) -> None:
    """The Online Retail table: one view for each order line with a customer and a positive quantity."""
    lines = pd.read_csv(path).query("Quantity > 0")
    counts = pd.DataFrame(
        {"day": lines["InvoiceDate"], "user": lines["CustomerID"], "page": lines["StockCode"], "count": 1}
    )
    compare(counts, 20, ["2011-05-01", "2011-08-01", "2011-11-01"], seeds)


@app.command()
def log(counts: Path, cuts: list[str], seeds: int = 5) -> None:
    """A Parquet file from `topiclib export counts`."""
    raw = pd.read_parquet(counts)
    for name, frame in {"Raw counts": raw, "Each page once for each user-day": raw.assign(count=1)}.items():
        print(f"\n{name}")
        compare(frame, 8, cuts, seeds)


if __name__ == "__main__":
    app()
