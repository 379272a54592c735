"""From dated, labelled text to a comparison of kinds in MLflow."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.helpers import KINDS, assert_same_tables, done, refused, rows
from topiclib.models.evaluation import labels

WITHOUT_TABLES = [kind for kind in KINDS if kind not in ("supervised", "relational")]
FIELDS = ("tea", "bike", "song")
FIT = ["model.kind=hypergraph", "model.topics=3", "vocabulary.max_share=0.9"]


def write_papers(path, years):
    """A word in all, ten from the paper's field, and a new one in 2023. The last 30 papers have no label."""
    rng = np.random.default_rng(0)
    lines = []
    for number in range(180):
        field = FIELDS[number % 3]
        year = int(rng.choice(years))
        words = ["paper", *(f"{field}{word}" for word in rng.integers(12, size=10))]
        words += [f"new{field}"] * (year == 2023)
        paper = {
            "year": year,
            "text": " ".join(words),
            "field": field if number < 150 else None,
        }
        lines.append(json.dumps(paper))
    path.write_text("\n".join(lines))
    return path


@pytest.fixture(scope="module")
def first_run(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    papers = write_papers(folder / "papers.jsonl", [2020, 2021, 2023])
    return folder / "w", done(
        "run", "--verbose", papers, "-w", folder / "w", settings=[*FIT, "input.columns.label=field"]
    ).out


@pytest.fixture
def workspace(first_run, tmp_path):
    return shutil.copytree(first_run[0], tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))


def table(workspace, name, tmp_path):
    done("export", name, "-w", workspace, "-o", tmp_path / "table.parquet")
    return pd.read_parquet(tmp_path / "table.parquet")


def test_run_fits_windows_and_scores_the_labels(first_run):
    workspace, printed = first_run
    assert "move over 3 years" in printed
    assert "against the labels of 150 documents" in printed
    (topic_scores,) = (row for row in rows(workspace, "evaluation") if row["method"] == "topics")
    assert (topic_scores["accuracy"], topic_scores["nmi"], topic_scores["perplexity"]) == ("1", "1", "")
    assert "paper" not in {row["page"] for row in rows(workspace, "topics")}
    risers = (row for row in rows(workspace, "changes") if (row["direction"], row["rank"]) == ("rising", "1"))
    assert {row["page"] for row in risers if row["window"] == "2023-01-01"} == {f"new{f}" for f in FIELDS}


def test_topics_that_hold_still_say_so(workspace):
    printed = done("fit", "-w", workspace, settings=[*FIT, "model.time_penalty=1e9"]).out
    assert "Over 3 years, no word clearly rose or fell" in printed
    assert rows(workspace, "changes") == []


@pytest.mark.slow
def test_spark_gives_the_same_hypergraph_model(workspace, tmp_path):
    topics = table(workspace, "topics", tmp_path)
    scores = table(workspace, "evaluation", tmp_path)
    for step in ("fit", "evaluate"):
        done(step, "-w", workspace, settings=[*FIT, "engine=spark"])
    assert_same_tables(table(workspace, "topics", tmp_path), topics, 1e-4)
    pd.testing.assert_frame_equal(table(workspace, "evaluation", tmp_path), scores, rtol=1e-3)


def test_kinds_are_children_of_one_run(workspace, tmp_path):
    topics = rows(workspace, "topics")
    printed = done("compare", "-w", workspace, settings=["model.topics=auto"]).out
    assert "LSI has no probabilities" in printed
    assert rows(workspace, "topics") == topics

    scores = table(workspace, "evaluation", tmp_path)
    assert scores.query("method == 'popularity'")["completion_perplexity"].nunique() == 1
    scores = scores.query("method == 'topics'").set_index("kind")
    assert (list(scores.index), set(scores["topics"])) == (WITHOUT_TABLES, {3})
    assert scores.loc["lsi", ["completion_perplexity", "accuracy", "nmi"]].isna().all()
    assert (scores["completion_recall_at_10"] > 0.9).all()
    assert (scores["accuracy"].drop("lsi") == 1).all()

    client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("topiclib").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    children = {run.data.params["model.kind"]: run.data for run in runs if run is not parent}
    assert set(children) == set(WITHOUT_TABLES)
    for kind, child in children.items():
        assert child.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.metrics["evaluation.topics.coherence"] == scores["coherence"][kind]
        assert ("evaluation.topics.accuracy" in child.metrics) == (kind != "lsi")


def test_lsi_says_what_it_lacks(workspace):
    assert "with their loadings" in done("fit", "-w", workspace, settings=[*FIT, "model.kind=lsi"]).out
    for arguments in (["export", "trends"], ["recommend"]):
        assert "no probabilities" in refused(*arguments, "-w", workspace)
    assert "topics hold still" in refused("export", "changes", "-w", workspace)
    assert "fit with model.kind=relational" in refused("suggest-links", "-w", workspace)


@pytest.mark.slow
def test_labels_are_scored_on_a_single_day(spark, tmp_path):
    papers = write_papers(tmp_path / "papers.jsonl", [2020])
    workspace = tmp_path / "w"
    printed = done(
        "run", papers, "--verbose", "-w", workspace, settings=[*FIT, "input.columns.label=field"]
    ).out
    assert "so none is held out" in printed
    assert done("export", "changes", "-w", workspace).out.count("\n") == 1
    done("compare", "LDA,plsa", "lsi", "-w", workspace)
    assert [(row["kind"], row["accuracy"]) for row in rows(workspace, "evaluation")] == [
        ("lda", "1"),
        ("plsa", "1"),
    ]


def test_refusals(workspace, monkeypatch):
    assert "the kinds are drift, hypergraph" in refused("compare", "lda", "nmf", "-w", workspace)
    monkeypatch.setattr(labels, "MAX_LABELS", 2)
    assert "3 different labels are past the limit" in refused("evaluate", "-w", workspace)
