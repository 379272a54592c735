"""Whether topics mean something, predict and hold still, beside other clusterings of the same embeddings."""

from __future__ import annotations

import time
from collections.abc import Callable
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.preprocessing import normalize

from benchmarks import scores
from topiclib import Corpus, DriftModel
from topiclib.corpus import page_table
from topiclib.corpus.public import data_of
from topiclib.corpus.text.reading import PageReader

app = typer.Typer()

CASES = [("wikispeedia", 15, 0.85), ("wikispeedia", 15, 0.1), ("retail", 30, 0.85), ("retail", 30, 0.05)]
SEEDS = range(3)
HELD_OUT_USERS = 0.15
SMOOTHING = 0.03  # towards popularity, so that a hard clustering gives every page some chance

READER = PageReader()  # every entrant gets the same vectors, and none is timed for making them


class Site(NamedTuple):
    training: pd.DataFrame
    held_out: pd.DataFrame
    pages: pd.Index
    subjects: pd.Series | None

    @classmethod
    def read(cls, folder: Path, name: str, share: float) -> Site:
        """A `share` of the users, on the pages that two of them opened. A page counts once a day."""
        subjects = None
        if name == "retail":
            rows = pd.read_csv(folder / "online-retail.csv.gz").dropna(subset="CustomerID")
            names = {"InvoiceDate": "time", "CustomerID": "user", "StockCode": "page", "Description": "title"}
            rows = rows[list(names)].rename(columns=names)
        else:
            rows = pd.read_csv(folder / "wikispeedia.csv.gz")
            subjects = pd.read_csv(folder / "wikispeedia-subjects.csv.gz").set_index("page")["subject"]
        rows["day"] = pd.to_datetime(rows.pop("time")).dt.normalize()
        rows = rows.drop_duplicates(["day", "user", "page"]).assign(count=1)
        place = _by_user(rows, seed=100)
        training = rows[place < share]
        training = training[training.groupby("page")["user"].transform("nunique") > 1]
        held_out = rows[(place >= 1 - HELD_OUT_USERS) & rows["page"].isin(training["page"])]
        return cls(training, held_out, pd.Index(training["page"].unique()), subjects)

    def resampled(self, seed: int) -> pd.DataFrame:
        """Without a twentieth of the users, and with every page."""
        return self.training[(_by_user(self.training, seed) > 0.05) | ~self.training["page"].duplicated()]

    def nmi(self, main_topics: pd.Series) -> float:
        if self.subjects is None:
            return np.nan
        pairs = pd.concat([self.subjects, main_topics], axis=1).dropna()
        return float(normalized_mutual_info_score(pairs.iloc[:, 0], pairs.iloc[:, 1]))

    def perplexity(self, memberships: pd.DataFrame) -> float:
        """Of held-out users' days with several pages. All entrants get the same popularity."""
        popularity = normalize([self.training["page"].value_counts()[self.pages]], "l1")
        topics = normalize(memberships.reindex(self.pages).fillna(0).to_numpy().T * popularity, "l1")
        topics = normalize((1 - SMOOTHING) * topics + SMOOTHING * popularity, "l1")
        days = self.held_out[self.held_out.groupby(["day", "user"])["page"].transform("size") > 1]
        days = days.assign(page=self.pages.get_indexer(days["page"]))
        return min(scores.completion_perplexity(topics, days, prior) for prior in (0.05, 0.3))


Entrant = Callable[[Corpus, int, int], pd.DataFrame]  # gives P(topic | page), with a row for each page


@app.command()
def race(folder: Path) -> None:
    entrants: dict[str, Entrant] = {
        "drift": _drift,
        "drift, no text": _drift,
        "k-means": _k_means,
        "BERTopic": _bertopic,
    }
    for name, n_topics, share in CASES:
        site = Site.read(folder, name, share)
        _embedded(_corpus(site.training))
        rows = {}
        for entrant_name, entrant in entrants.items():
            reader = None if entrant_name == "drift, no text" else READER
            fits = []
            seconds = []
            for seed in SEEDS:
                corpus = _corpus(site.resampled(seed), reader)
                start = time.perf_counter()
                fits.append(entrant(corpus, n_topics, seed))
                seconds.append(time.perf_counter() - start)
            rows[entrant_name] = _scores(site, fits) | {"seconds": np.median(seconds)}
        print(
            f"{name}, {n_topics} topics, {share:.0%} of users",
            pd.DataFrame(rows).T.round(3),
            sep="\n",
            flush=True,
        )


@app.command()
def hidden(folder: Path) -> None:
    """Places the fifth of the articles that the fit has never seen."""
    site = Site.read(folder, "wikispeedia", 0.85)
    pages = site.pages.sort_values()[::5]
    model = DriftModel(15).fit(_corpus(site.training[~site.training["page"].isin(pages)]))
    placed = _memberships(model, pd.DataFrame({"page": pages}))
    print(f"NMI {site.nmi(placed.idxmax(axis=1)):.3f}")


@app.command()
def nightly(folder: Path) -> None:
    """Scores models that were fitted without the last 30 days with views, and then updated over them."""
    for name, n_topics, share in CASES:
        site = Site.read(folder, name, share)
        cut = np.sort(site.training["day"].unique())[-30]
        fits = []
        for seed in SEEDS:
            rows = site.resampled(seed)
            model = DriftModel(n_topics, seed).fit(_corpus(rows[rows["day"] < cut]))
            fits.append(_memberships(model.update(_corpus(rows[rows["day"] >= cut]))))
        print(name, n_topics, share, pd.Series(_scores(site, fits)).round(3).to_dict(), flush=True)


@app.command()
def auto(folder: Path) -> None:
    """The numbers of topics that `auto` chooses, with other seeds and without a twentieth of the users."""
    for name, _, share in CASES:
        site = Site.read(folder, name, share)
        models = (DriftModel("auto", seed).fit(_corpus(site.resampled(seed))) for seed in SEEDS)
        print(name, share, [model.topics()["topic"].nunique() for model in models], flush=True)


def _by_user(rows: pd.DataFrame, seed: int) -> np.ndarray:
    """For each row, a random number that all of its user's rows share."""
    codes, users = pd.factorize(rows["user"], sort=True)
    return np.random.default_rng(seed).random(len(users))[codes]


def _corpus(rows: pd.DataFrame, reader: PageReader | None = READER) -> Corpus:
    corpus = Corpus.from_frame(rows)
    data_of(corpus).reader = reader
    return corpus


def _scores(site: Site, fits: list[pd.DataFrame]) -> dict[str, Any]:
    main = [fit.idxmax(axis=1).reindex(site.pages).fillna(-1) for fit in fits]
    return {
        "perplexity": np.mean(list(map(site.perplexity, fits))),
        "seeds agree": np.mean([adjusted_rand_score(*pair) for pair in combinations(main, 2)]),
        "nmi": np.mean(list(map(site.nmi, main))),
    }


def _memberships(model: DriftModel, pages: pd.DataFrame | None = None) -> pd.DataFrame:
    return model.page_topics(pages).pivot(index="page", columns="topic", values="weight")


def _embedded(corpus: Corpus) -> tuple[pd.Series, np.ndarray]:
    """The pages' texts by their names, and their unit vectors."""
    pages = data_of(corpus).pages
    reading = READER.choose(pages)
    assert reading
    texts = pd.Series(reading.boilerplate.texts(pages).fill_null("").to_pylist(), pages["page"].to_pylist())
    return texts, normalize(page_table.vectors(READER.with_vectors(reading, pages)).astype(np.float32))


def _drift(corpus: Corpus, n_topics: int, seed: int) -> pd.DataFrame:
    return _memberships(DriftModel(n_topics, seed).fit(corpus))


def _k_means(corpus: Corpus, n_topics: int, seed: int) -> pd.DataFrame:
    texts, vectors = _embedded(corpus)
    labels = KMeans(n_topics, n_init=10, random_state=seed).fit_predict(vectors)
    return pd.get_dummies(pd.Series(labels, texts.index), dtype=float)


def _bertopic(corpus: Corpus, n_topics: int, seed: int) -> pd.DataFrame:
    """With its defaults, reduced to so many topics. Its outliers go to the nearest topic."""
    from bertopic import BERTopic
    from umap import UMAP

    texts, vectors = _embedded(corpus)
    umap = UMAP(n_neighbors=15, n_components=5, min_dist=0.0, metric="cosine", random_state=seed)
    labels = np.array(
        BERTopic(umap_model=umap, nr_topics=n_topics + 1).fit_transform(list(texts), vectors)[0]
    )
    found = np.unique(labels[labels >= 0])
    centres = normalize(np.array([vectors[labels == topic].mean(axis=0) for topic in found]))
    labels = np.where(labels >= 0, labels, found[(vectors @ centres.T).argmax(axis=1)])
    return pd.get_dummies(pd.Series(labels, texts.index), dtype=float)


if __name__ == "__main__":
    app()
