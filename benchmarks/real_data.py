"""Held-out forecasts on real data, by the evaluator of `topiclib evaluate`, and what mixes say of size."""

from __future__ import annotations

import datetime as dt
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.scores import mix_matrix
from benchmarks.tables import orders, source
from topiclib import ConvergenceWarning, Corpus, DriftModel, HypergraphModel
from topiclib.corpus.data import Pruning
from topiclib.corpus.local import validate_pandas
from topiclib.fitted.scores import CO_VISITS, DECAYED_HISTORY
from topiclib.models.evaluation import study
from topiclib.models.hypergraph.links import LINKS
from topiclib.models.hypergraph.solvers import SOLVERS

app = typer.Typer()


def compare(counts: pd.DataFrame, n_topics: int, cuts: list[str], seeds: int) -> None:
    for cut in cuts:
        held_out = study.Study(source(counts), dt.date.fromisoformat(cut), 14, Pruning(5), "rolling")
        with warnings.catch_warnings(action="default", category=ConvergenceWarning):
            results = [held_out.evaluate(DriftModel(n_topics, seed)) for seed in range(seeds)]
        means = (
            pd.DataFrame(row for result in results for row in result.rows)
            .groupby("method", sort=False)
            .mean()
        )
        means["ratio"] = means["perplexity"] / means["perplexity"][[DECAYED_HISTORY, CO_VISITS]].min()
        print(f"\nCut at {cut}: {results[0].views:,} views by {results[0].users:,} users, over {seeds} seeds")
        print(means.round(3).to_string(), flush=True)


@app.command()
def baskets(path: Path, seeds: int = 1) -> None:
    """The share of the variance of log basket size that the hypergraph model's mixes explain, linearly."""
    counts = validate_pandas(orders(path)).to_pandas()
    corpus = Corpus.from_frame(counts)
    sizes = np.log(counts.groupby(["user", "day"])["page"].nunique())
    for link, n_topics in product(LINKS, (5, 10, 20)):
        models = (HypergraphModel(n_topics, seed, "month", link=link).fit(corpus) for seed in range(seeds))
        errors = [np.linalg.lstsq(mix_matrix(model.mixes()), sizes)[1][0] for model in models]
        print(
            f"{link} link, {n_topics} topics: {1 - np.mean(errors) / len(sizes) / sizes.var(ddof=0):.1%}",
            flush=True,
        )


@app.command()
def solvers(path: Path) -> None:
    """The hypergraph model's solvers on the Online Retail table, timed from their first iteration."""
    corpus = Corpus.from_frame(orders(path))
    for solver in SOLVERS:
        times: list[float] = []
        model = HypergraphModel(10, 0, "month", solver=solver)
        model.fit(corpus, callback=partial(_note_time, times))
        print(
            f"{solver}: {model.objectives[-1]:.4f} in {len(times)} iterations, {times[-1] - times[0]:.1f} s"
        )
        print("  every fifth:", np.round(model.objectives[::5], 4))


def _note_time(times: list[float], *_: float) -> None:
    times.append(time.perf_counter())


@app.command()
def log(counts: Path, cuts: list[str], seeds: int = 5) -> None:
    """A Parquet file from `topiclib export counts`."""
    compare(pd.read_parquet(counts), 8, cuts, seeds)


if __name__ == "__main__":
    app()
