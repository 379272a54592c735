"""Forecasts on real tables: night by night, of pages new to the user, and with a robot among the users."""

from __future__ import annotations

import copy
import datetime as dt
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.sparse import csr_array

from benchmarks import designs, tables
from topiclib import LDA, Corpus, DriftModel, TopicTrackingModel, load
from topiclib.core.kinds import estimator_class
from topiclib.fitted import scores as results
from topiclib.models.base import TopicModel
from topiclib.models.evaluation.study import Study

app = typer.Typer()

TOPICS = 20
CUTS = {
    "deskdrop": ("2016-08-01", "2016-11-01"),
    "course": ("2013-04-01", "2013-06-01"),
    "retail": ("2011-08-01", "2011-11-01"),
}
SHOWN = (results.DECAYED_HISTORY, results.CO_VISITS, "forecast, no topics", results.STILL, results.FORECAST)


@app.command()
def nightly(folder: Path) -> None:
    """Perplexity over 14 days, each forecast from the day before. A page counts once for a user's day."""
    rows = {}
    for name, cuts in CUTS.items():
        source = tables.source(tables.read(folder, name).assign(count=1))
        for cut in cuts:
            study = Study(source, dt.date.fromisoformat(cut), 14)
            drift, lda, tracking = (
                study.evaluate(kind(TOPICS)) for kind in (DriftModel, LDA, TopicTrackingModel)
            )
            rows[name, cut] = {method: drift.scores[method]["perplexity"] for method in SHOWN}
            rows[name, cut] |= {
                "LDA's": lda.scores[results.FORECAST]["perplexity"],
                "topic tracking's": tracking.scores[results.FORECAST]["perplexity"],
                "uncovered": drift.uncovered_share,
            }
    print(pd.DataFrame(rows).T.round(2).to_string())


@app.command()
def new_pages(folder: Path) -> None:
    """Recall at 10 of pages new to the user, at a fixed cut, among pages with five users."""
    for name, days in (("retail", 14), ("deskdrop", 7)):
        counts = tables.read(folder, name)
        for cut in CUTS[name]:
            ages = (pd.Timestamp(cut) - counts["day"]).dt.days - 1
            past = counts[ages >= 0].groupby("page").filter(lambda rows: rows["user"].nunique() >= 5)
            found = _new_page_recalls(past, ages[past.index], counts[ages.between(-days, -1)])
            print(
                name, cut, ", ".join(f"{method} {recall:.3f}" for method, recall in found.items()), flush=True
            )


def _new_page_recalls(past: pd.DataFrame, ages: pd.Series, later: pd.DataFrame) -> dict[str, float]:
    users = pd.Index(past["user"].unique())
    pages = pd.Index(past["page"].unique())

    def matrix(rows: pd.DataFrame, values: pd.Series) -> np.ndarray:
        places = users.get_indexer(rows["user"]), pages.get_indexer(rows["page"])
        return csr_array((values.astype(float), places), shape=(len(users), len(pages))).toarray()

    later = later[later["user"].isin(users) & later["page"].isin(pages)]
    visits = matrix(past, 1 + 0 * ages)
    faded = matrix(past, 0.5 ** (ages / 60))
    wanted = (matrix(later, later["count"]) > 0) & (visits == 0)
    inverse = np.linalg.inv(faded.T @ faded + 300 * np.eye(len(pages)))
    rising = matrix(past, 0.5 ** (ages / 9)).sum(axis=0) / visits.sum(axis=0)
    ours = DriftModel(TOPICS).fit(Corpus.from_frame(past)).recommend(10, seen=False)
    scores = {
        "forecast": matrix(ours, ours["probability"]),
        "popularity": matrix(past, 0.5 ** (ages / 2)).sum(axis=0),
        "EASE": faded @ (np.eye(len(pages)) - inverse / np.diag(inverse)) * rising**0.7,
    }

    def recall(score: np.ndarray) -> float:
        top = np.argsort(-np.where(visits > 0, -np.inf, score), axis=1)[:, :10]
        hits = np.take_along_axis(wanted, top, axis=1).sum(axis=1)
        relevant = wanted.sum(axis=1)
        return float((hits[relevant > 0] / relevant[relevant > 0]).mean())

    return {method: recall(score) for method, score in scores.items()}


@app.command()
def robot(folder: Path, kinds: str = "drift,lda") -> None:
    """How one user's million views of one page move the others' perplexity, in a fit and in an update."""
    for name, (cut, _) in CUTS.items():
        counts = tables.read(folder, name)
        day = pd.Timestamp(cut)
        past = counts[counts["day"] < day]
        today = counts[counts["day"] == day]
        later = counts[counts["day"].between(day + pd.Timedelta(days=1), day + pd.Timedelta(days=7))]
        later = later[later["page"].isin(past["page"])]

        def with_robot(rows: pd.DataFrame) -> Corpus:
            spam = pd.DataFrame({"day": [rows["day"].max()], "user": -1, "page": -1, "count": 10**6})
            return Corpus.from_frame(pd.concat([rows, spam]))

        for kind in kinds.split(","):
            clean, spammed = (
                estimator_class(kind)(TOPICS).fit(one) for one in (Corpus.from_frame(past), with_robot(past))
            )
            updated = [copy.copy(clean).update(one) for one in (Corpus.from_frame(today), with_robot(today))]
            logs = [
                np.average(np.log(one.forecast(later)), weights=later["count"])
                for one in (clean, spammed, *updated)
            ]
            in_fit = np.expm1(logs[0] - logs[1])
            in_update = np.expm1(logs[2] - logs[3])
            iterations = f"{len(clean.objectives)} and {len(spammed.objectives)} iterations"
            print(f"{name} {kind}: {in_fit:+.2%} in a fit, {in_update:+.2%} in an update; {iterations}")


@app.command()
def speed(folder: Path) -> None:
    """Seconds for a fit, for its tables, and for an update of the saved model by the last day."""
    simulated = designs.visitors(0, designs.HABITS["all three"], users=20_000, days=15).counts
    for name, counts in {
        "15 simulated days": simulated,
        **{name: tables.read(folder, name) for name in CUTS},
    }.items():
        last = counts["day"] == counts["day"].max()
        past = counts[~last]
        today = counts[last]
        lda, drift = (_seconds(partial(_fit, kind(TOPICS), past)) for kind in (LDA, DriftModel))
        with tempfile.TemporaryDirectory() as scratch:
            model = _fit(DriftModel(TOPICS), past)
            saving = _seconds(partial(model.save, scratch), repeats=1)
            update = _seconds(partial(_update, load(scratch), today))
        print(
            f"{name}: LDA {lda:.2f}, drift {drift:.2f}, its tables {saving:.2f}, an update {update:.2f}",
            flush=True,
        )


def _fit(model: TopicModel, counts: pd.DataFrame) -> TopicModel:
    return model.fit(Corpus.from_frame(counts))


def _update(model: TopicModel, counts: pd.DataFrame) -> None:
    copy.copy(model).update(Corpus.from_frame(counts))


def _seconds(work: Callable[[], object], repeats: int = 3) -> float:
    return min(timeit.repeat(work, number=1, repeat=repeats))


if __name__ == "__main__":
    app()
