"""Whether mobility measures lasting change alone: under simulated habits, and on real tables."""

from __future__ import annotations

from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd
import typer

from benchmarks import designs, tables
from topiclib import Corpus, DriftModel
from topiclib.models.drift.population import Form
from topiclib.models.drift.shuffle import ShuffleTest

app = typer.Typer()


def recovery(truth: designs.Simulation, model: DriftModel) -> dict[str, float]:
    users = model.fit(Corpus.from_frame(truth.counts)).users()
    true = pd.Series(truth.mobility[users["user"]])
    return {
        "median over truth": users["mobility"].median() / true.median(),
        "rank correlation": users["mobility"].corr(true, method="spearman"),
        "coverage": true.between(users["mobility_low"], users["mobility_high"]).mean(),
    }


def finds_drift(model: DriftModel) -> bool:
    verdict = ShuffleTest.from_json(model._fitted.record.learned)  # noqa: SLF001
    return bool(verdict and verdict.shows_drift)


@app.command()
def simulated(seeds: int = 10, first_seed: int = 100, form: str = "own-taste") -> None:
    """The least and the greatest over the seeds, and how often users who hold still are said to."""
    rows = {}
    chosen = range(first_seed, first_seed + seeds)
    for name, habits in designs.HABITS.items():
        model = DriftModel(5, form=cast(Form, form))
        found = pd.DataFrame(recovery(designs.visitors(seed, habits), model) for seed in chosen)
        still = (Corpus.from_frame(designs.visitors(seed, habits, drift=False).counts) for seed in chosen)
        rows[name] = {score: f"{values.min():.2f} to {values.max():.2f}" for score, values in found.items()}
        rows[name]["says no drift"] = f"{sum(not finds_drift(model.fit(one)) for one in still)} of {seeds}"
    print(pd.DataFrame(rows).T.to_string())


@app.command()
def real(folder: Path, topics: int = 20) -> None:
    """Users with ten active days, under three seeds: their median mobility, and its rank correlations."""
    for name in tables.FILES:
        corpus = Corpus.from_frame(tables.read(folder, name))
        fits = [DriftModel(topics, seed).fit(corpus).users().query("active_days >= 10") for seed in range(3)]
        shown = pd.DataFrame({seed: users["mobility"] for seed, users in enumerate(fits)}).dropna(axis=1)
        medians = np.round(shown.median().to_numpy(), 3)
        agreement = shown.corr("spearman").min(axis=None) if len(medians) > 1 else np.nan
        print(
            f"{name}: shown by {len(medians)} of 3, medians {medians}, least rank correlation {agreement:.2f}"
        )


if __name__ == "__main__":
    app()
