"""The supervised and the relational model: on real outcomes and links, and on simulations of themselves."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tomotopy
import typer
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from benchmarks import designs, scores
from topiclib import LDA, Corpus, RelationalLDA, SupervisedLDA

TOPICS = 20
CUT = "2013-04-01"
SWEEPS = (50, 200, 500)  # of tomotopy

# From training counts, their users' outcomes and test counts, to the test scores and the fit's seconds.
Classifier = Callable[[pd.DataFrame, pd.Series, pd.DataFrame], tuple[np.ndarray, float]]

app = typer.Typer()


def words_of(documents: pd.DataFrame) -> pd.DataFrame:
    words = documents.assign(user=documents["id"], page=documents["text"].str.split()).explode("page")
    return words.value_counts(["user", "page"]).reset_index().assign(day="2000-01-01")


def course_site(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    """The clicks before April of the students who were still enrolled, and whether they passed.

    Pages are numbered, as the peers read no text.
    """
    students = pd.read_csv(folder / "oulad-bbb-2013b-outcomes.csv.gz").set_index("user")
    clicks = pd.read_csv(folder / "oulad-bbb-2013b.csv.gz").rename(columns={"time": "day"})
    clicks = clicks[(clicks["day"] < CUT) & ~clicks["user"].isin(students.index[students["left"] < CUT])]
    clicks = clicks.assign(page=pd.factorize(clicks["page"], sort=True)[0])
    return clicks, students["passed"][np.unique(clicks["user"])]


def poliblog(folder: Path) -> tuple[pd.DataFrame, pd.Series]:
    posts = pd.read_json(folder / "poliblog.jsonl.gz", lines=True)
    return words_of(posts), (posts.set_index("id")["label"] == posts["label"].max()).astype(int)


def supervised(
    training: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, seed: int
) -> tuple[np.ndarray, float]:
    corpus = Corpus.from_frame(training)
    start = time.perf_counter()
    model = SupervisedLDA(TOPICS, seed).fit(
        corpus, outcomes.rename("outcome").rename_axis("user").reset_index()
    )
    seconds = time.perf_counter() - start
    return model.predict(Corpus.from_frame(test)).sort_values("user")["prediction"].to_numpy(), seconds


def lda_mixes(
    training: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, seed: int
) -> tuple[np.ndarray, float]:
    corpora = [Corpus.from_frame(counts.assign(day=CUT)) for counts in (training, test)]
    model = LDA(TOPICS, seed).fit(corpora[0])
    known, unknown = (scores.mix_matrix(model.transform(corpus)) for corpus in corpora)
    return _regressed(known, unknown, outcomes)


def all_pages(training: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame) -> tuple[np.ndarray, float]:
    known, unknown = (counts.pivot_table("count", "user", "page", "sum", 0) for counts in (training, test))
    return _regressed(
        np.log1p(known), np.log1p(unknown.reindex(columns=known.columns, fill_value=0)), outcomes
    )


def peer(
    training: pd.DataFrame, outcomes: pd.Series, test: pd.DataFrame, sweeps: int
) -> tuple[np.ndarray, float]:
    model = tomotopy.SLDAModel(k=TOPICS, vars=["b"], seed=1)
    for user, rows in training.groupby("user"):
        model.add_doc(_tokens(rows), y=[outcomes[user]])
    start = time.perf_counter()
    model.train(sweeps, workers=2)
    seconds = time.perf_counter() - start
    documents = [model.make_doc(_tokens(rows)) for _, rows in test.groupby("user")]
    model.infer(documents, workers=1)
    return np.array([model.estimate(document)[0] for document in documents]), seconds


def _tokens(rows: pd.DataFrame) -> list[str]:
    return list(np.repeat(rows["page"].astype(str), rows["count"]))


def _regressed(known: np.ndarray, unknown: np.ndarray, outcomes: pd.Series) -> tuple[np.ndarray, float]:
    model = LogisticRegressionCV(Cs=8, cv=3, max_iter=500, scoring="neg_log_loss").fit(known, outcomes)
    return model.decision_function(unknown), np.nan


@app.command()
def outcomes(folder: Path, seed: int = 0, peers: bool = True) -> None:
    """The AUC over four folds of users."""
    entrants: dict[str, Classifier] = {
        "supervised": partial(supervised, seed=seed),
        "LDA's mixes": partial(lda_mixes, seed=seed),
        "all pages": all_pages,
    }
    entrants |= {f"tomotopy, {sweeps} sweeps": partial(peer, sweeps=sweeps) for sweeps in SWEEPS if peers}
    for name, (counts, known) in {"course site": course_site(folder), "poliblog": poliblog(folder)}.items():
        for entrant, classify in entrants.items():
            found = []
            for training, test in StratifiedKFold(4, shuffle=True, random_state=seed).split(known, known):
                is_test = counts["user"].isin(known.index[test])
                predicted, seconds = classify(counts[~is_test], known.iloc[training], counts[is_test])
                found.append((roc_auc_score(known.iloc[test], predicted), seconds))
            aucs, times = np.transpose(found)
            print(f"{name}, {entrant}: AUC {aucs.mean():.3f} in {np.median(times):.2f} s", flush=True)


@app.command()
def coverage(seeds: int = 20) -> None:
    """How often the 80% intervals of the effects hold the truth."""
    for binary in (True, False):
        for scale in (2, 0):
            held = []
            for seed in range(seeds):
                truth = designs.with_outcomes(seed, binary, scale=scale)
                model = SupervisedLDA(5).fit(Corpus.from_frame(truth.counts), truth.side_table)
                effects = model.effects().iloc[scores.window_distances(truth.topics, model.topics())[1]]
                held.append((effects["low"] <= truth.effects) & (truth.effects <= effects["high"]))
            print(f"{'binary' if binary else 'numeric'}, effects up to {scale}: {np.mean(held):.0%}")


@app.command()
def links(folder: Path, seeds: int = 3) -> None:
    """On Cora, the AUC of a hidden fifth of the links against random pairs."""
    papers = pd.read_json(folder / "cora.jsonl.gz", lines=True)
    ends = papers[["id", "links"]].explode("links").dropna().to_numpy(int)
    corpus = Corpus.from_frame(words_of(papers))
    pairs = np.unique(np.sort(ends, axis=1), axis=0)
    is_link = csr_array((np.ones(len(pairs)), pairs.T), shape=(len(papers),) * 2)
    for n_topics in (7, TOPICS, "auto"):
        found = []
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            hidden, known = np.split(rng.permutation(pairs), [len(pairs) // 5])
            others = np.sort(rng.integers(len(papers), size=(10 * len(hidden), 2)), axis=1)
            asked = np.vstack([hidden, others[(is_link[*others.T] == 0) & (others[:, 0] != others[:, 1])]])
            start = time.perf_counter()
            model = RelationalLDA(n_topics, seed).fit(
                corpus, pd.DataFrame(known, columns=["source", "target"])
            )
            seconds = time.perf_counter() - start
            predicted = model.link_scores(pd.DataFrame(asked, columns=["source", "target"]))
            found.append(
                f"{roc_auc_score(np.arange(len(asked)) < len(hidden), predicted):.3f} in {seconds:.2f} s"
            )
        print(f"{n_topics} topics: {', '.join(found)}")


if __name__ == "__main__":
    app()
