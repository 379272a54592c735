"""Audiences and the next page on real tables, beside their peers, and the time of a served request."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from benchmarks import tables
from topiclib import Corpus, DriftModel

app = typer.Typer()

TOPICS = 20
MONTH = pd.Timedelta(days=30)
AUDIENCE_CUTS = {
    "retail": ("2011-05-01", "2011-08-01", "2011-10-10"),
    "deskdrop": ("2016-08-01", "2016-10-01", "2016-12-01"),
    "course": ("2013-04-01", "2013-05-15", "2013-07-01"),
}
NEXT_PAGE_CUTS = {"store": ("2021-01-06", "2021-01-13"), "wikispeedia": ("2012-09-01", "2013-06-01")}
TOP = 20
STEPS = 3_000
NEIGHBOURS = 500  # of V-SKNN, among the latest visits that share a page
LATEST_VISITS = 2_500


@app.command()
def audiences(folder: Path) -> None:
    """The share of each topic's top tenth who open its pages within 30 days."""
    results = {}
    for name, cuts in AUDIENCE_CUTS.items():
        counts = tables.read(folder, name).assign(count=1)
        for cut in cuts:
            results[name, cut] = _hit_rates(counts, pd.Timestamp(cut))
    rows = pd.DataFrame(results).T
    rows["ratio"] = rows["chance"] / rows.filter(like="days").max(axis=1)
    print(rows.round(3).to_string(), f"mean ratio {rows['ratio'].mean():.3f}", sep="\n")


def _hit_rates(counts: pd.DataFrame, cut: pd.Timestamp) -> pd.Series:
    model = DriftModel(TOPICS).fit(Corpus.from_frame(counts[counts["day"] < cut]))
    main_topics = model.page_topics().sort_values("weight").groupby("page")["topic"].last()
    active = counts.loc[counts["day"].between(cut - MONTH, cut, "left"), "user"].unique()
    views = counts[counts["user"].isin(active)].join(main_topics, on="page", how="inner")
    n_listed = len(active) // 10
    rates = []
    for topic, rows in views.groupby("topic"):
        came = rows.loc[rows["day"].between(cut, cut + MONTH, "left"), "user"]
        days = rows[rows["day"] < cut].drop_duplicates(["user", "day"])
        ages = (cut - days["day"]).dt.days
        lists = {
            f"days {half_life}": (0.5 ** (ages / half_life))
            .groupby(days["user"])
            .sum()
            .nlargest(n_listed)
            .index
            for half_life in (14, 60, 1000)
        }
        everybody = model.audience(int(topic), n=len(active))
        lists["share"] = everybody.nlargest(n_listed, "weight")["user"]
        lists["chance"] = everybody["user"][:n_listed]
        hits = {name: np.isin(users, came).sum() / n_listed for name, users in lists.items()}
        rates.append(hits | {"predicted": everybody["chance"][:n_listed].mean()})
    return pd.DataFrame(rates).mean()


@app.command()
def next_page(folder: Path) -> None:
    """The mean reciprocal rank of the next page in a top 20, over steps after a cut."""
    for name, cuts in NEXT_PAGE_CUTS.items():
        steps = _steps(pd.read_csv(folder / f"{name}.csv.gz", parse_dates=["time"]))
        for cut in cuts:
            past = steps[steps["time"] < cut]
            asked = steps[(steps["time"] >= cut) & (steps["depth"] > 0)].sample(STEPS, random_state=0)
            prefixes = [
                steps["id"].to_numpy()[row - min(depth, 10) : row] for row, depth in asked["depth"].items()
            ]
            n_pages = steps["id"].max() + 1
            entrants = {
                "sequential rules": _sequential_rules(past, prefixes, n_pages),
                "V-SKNN": _session_neighbours(past, prefixes, n_pages),
                "next_pages": _next_pages(past, prefixes, steps.groupby("id")["page"].first()),
            }
            scores = {
                entrant: sum(
                    1 / (top.index(page) + 1)
                    for top, page in zip(lists, asked["id"], strict=True)
                    if page in top
                )
                / STEPS
                for entrant, lists in entrants.items()
            }
            print(name, cut, pd.Series(scores).round(3).to_dict(), flush=True)


def _steps(events: pd.DataFrame) -> pd.DataFrame:
    """The views without reloads, with their visits, and their pages' ids."""
    views = events[events["event"] == "page_view"] if "event" in events else events
    views = views.sort_values(["user", "time"], kind="stable")
    is_start = ~(views.groupby("user")["time"].diff() <= pd.Timedelta(minutes=30))
    views = views.assign(visit=is_start.cumsum(), id=pd.factorize(views["page"])[0])
    views = views[is_start | (views["id"].diff() != 0)].reset_index(drop=True)
    return views.assign(depth=views.groupby("visit").cumcount())


def _top(scores: np.ndarray, last: int) -> list[int]:
    scores[last] = -1
    best = np.argpartition(-scores, TOP)[:TOP]
    return best[np.argsort(-scores[best])].tolist()


def _sequential_rules(past: pd.DataFrame, prefixes: list[np.ndarray], n_pages: int) -> list[list[int]]:
    """Ludewig and Jannach 2018, with a little of the page before and of popularity."""
    pages = past["id"].to_numpy()
    rules = csr_array((n_pages, n_pages))
    for distance in range(1, 6):
        ends = np.flatnonzero(past["depth"] >= distance)
        rules += csr_array(
            (np.full(len(ends), distance**-2.0), (pages[ends - distance], pages[ends])), rules.shape
        )
    chances = normalize(rules, "l1").toarray()
    popularity = np.bincount(pages, minlength=n_pages) / len(pages)
    return [
        _top(chances[prefix[-1]] + 0.15 * chances[prefix[-2:-1]].sum(axis=0) + 0.02 * popularity, prefix[-1])
        for prefix in prefixes
    ]


def _session_neighbours(past: pd.DataFrame, prefixes: list[np.ndarray], n_pages: int) -> list[list[int]]:
    """V-SKNN (Ludewig and Jannach 2018), with quadratic weights by position. Visits need two pages."""
    rows = past[past.groupby("visit")["depth"].transform("max") > 0].sort_values("time", kind="stable")
    rows = rows.drop_duplicates(["visit", "id"])
    visits = csr_array(
        (np.ones(len(rows)), (pd.factorize(rows["visit"])[0], rows["id"])), (rows["visit"].nunique(), n_pages)
    )
    by_page = visits.T.tocsr()
    lists = []
    for prefix in prefixes:
        has_page = by_page[prefix]
        latest = np.unique(has_page.indices)[-LATEST_VISITS:]
        weighted = has_page[:, latest].toarray() * (np.arange(1, len(prefix) + 1)[:, None] / len(prefix)) ** 2
        nearest = np.argsort(-weighted.sum(axis=0), kind="stable")[:NEIGHBOURS]
        weights = (weighted.sum(axis=0) * weighted.max(axis=0))[nearest]
        lists.append(_top(weights @ visits[latest[nearest]], prefix[-1]))
    return lists


def _next_pages(past: pd.DataFrame, prefixes: list[np.ndarray], names: pd.Series) -> list[list[int]]:
    model = DriftModel(TOPICS).fit(Corpus.from_events(past))
    visits = pd.Series(prefixes).explode().map(names).rename_axis("visit").reset_index(name="page")
    with warnings.catch_warnings(action="ignore"):  # of pages that came out after the cut
        rows = model.next_pages(visits, TOP, navigation=True)
    return pd.Series(pd.Index(names).get_indexer(rows["page"])).groupby(rows["visit"]).agg(list).tolist()


@app.command()
def served(pages: int = 100_000, topics: int = 50) -> None:
    """Milliseconds for one request inside the registered model: the median, and the 95th percentile."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow

    rng = np.random.default_rng(0)
    visit = np.repeat(np.arange(2 * pages), 5)
    user = visit % (pages // 5)
    within = np.minimum(
        rng.lognormal(5.5, 1.5, len(visit)).astype(int), rng.integers(pages // topics, size=len(visit))
    )
    within[: pages * 2] = rng.permutation(2 * pages) % (pages // topics)
    seconds = visit * (20 * 86_400 // visit.max()) + np.arange(len(visit)) % 5
    events = pd.DataFrame({"time": pd.to_datetime(seconds + 1_740_000_000, unit="s"), "user": user})
    events["page"] = user % topics * (pages // topics) + within
    with tempfile.TemporaryDirectory() as scratch:
        events.to_parquet(f"{scratch}/events.parquet")
        settings = [f"--set=model.topics={topics}", "--set=model.kind=lda", "--set=vocabulary.min_users=1"]
        for words in (["ingest", f"{scratch}/events.parquet"], ["fit", *settings]):
            subprocess.run(
                [sys.executable, "-m", "topiclib", *words, "-w", f"{scratch}/w"],
                check=True,
                capture_output=True,
            )
        mlflow.set_tracking_uri(f"sqlite:///{scratch}/w/mlflow/mlflow.db")
        model = mlflow.pyfunc.load_model("models:/topiclib@champion").unwrap_python_model()
    print(f"{len(model.pages):,} pages")
    asked = events.astype(str).groupby(visit).agg(user=("user", "first"), pages=("page", list))[-200:]
    parameters = {"n": 10, "navigation": False, "seen": True, "details": False}
    for columns in (["user"], ["pages"], ["user", "pages"]):
        requests = (asked[columns][row : row + 1] for row in range(len(asked)))
        times = [
            timeit.timeit(partial(model.predict, None, request, parameters), number=1) for request in requests
        ]
        print(" and ".join(columns), np.round(1000 * np.quantile(times, [0.5, 0.95]), 1))


if __name__ == "__main__":
    app()
