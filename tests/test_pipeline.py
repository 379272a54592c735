"""From simulated raw logs to topics, as the demo goes."""

import csv
import shutil

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.helpers import PLAIN, assert_same_tables, command, contents, counts, done, refused, rows
from topiclib.simulation.site import SECTIONS
from topiclib.storage import corpora

FIT = ["model.topics=6"]


@pytest.fixture(scope="module")
def site(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users", 400, "--days", 7)
    return folder, done("run", folder / "logs", "--verbose", "-w", folder / "w", settings=[PLAIN])


def test_counts_are_exactly_the_simulated_views(site):
    folder, _ = site
    truth = pd.read_parquet(folder / "truth/counts.parquet").astype({"day": str})
    assert counts(folder / "w") == truth.set_index(["day", "user", "page"])["count"].to_dict()


def test_each_topic_is_one_section_of_the_site(site):
    folder, result = site
    topics = pd.DataFrame(rows(folder / "w", "topics")).astype({"probability": float})
    shares = topics.groupby(["topic", topics["page"].str.split("/").str[1]])["probability"].sum()
    assert sorted(section for _, section in shares[shares > 0.75].index) == sorted(SECTIONS)
    assert "Topic 5" in result.out
    assert "mlflow ui --backend-store-uri sqlite:///" in result.out
    assert "in process" in result.err


def test_run_evaluates_and_logs_the_scores_and_the_choice_of_topics(site):
    folder, result = site
    assert "chose 7 topics" in result.out  # the sections, and the navigation
    assert "The forecast beats the best baseline" in result.out
    scores = {row["method"]: float(row["perplexity"] or "nan") for row in rows(folder / "w", "evaluation")}
    client = MlflowClient(f"sqlite:///{folder}/w/mlflow/mlflow.db")
    (run,) = client.search_runs([client.get_experiment_by_name("topiclib").experiment_id])
    assert run.data.metrics["evaluation.history_popularity.perplexity"] == scores["history + popularity"]
    curve = {
        metric.step: metric.value
        for metric in client.get_metric_history(run.info.run_id, "perplexity_by_topics")
    }
    assert curve[7] < curve[6] < curve[3]
    assert {
        row["day"]
        for row in csv.DictReader(done("export", "trends", "--by=week", "-w", folder / "w").out.splitlines())
    } == {"2024-12-30", "2025-01-06"}


def test_evaluate_follows_the_current_model_and_agrees_on_spark(site, tmp_path):
    workspace = shutil.copytree(site[0] / "w", tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))
    done("fit", "-w", workspace, settings=["model.kind=lda", "model.topics=3"])
    assert "topiclib evaluate" in refused("export", "evaluation", "-w", workspace)
    scores = []
    for engine in ("local", "spark"):
        printed = done(
            "evaluate", "-w", workspace, settings=[f"engine={engine}", "evaluate.cut=2025-01-05"]
        ).out
        assert "3 topics to the days before 2025-01-05" in printed
        assert "held still" not in printed
        columns = ("perplexity", "audience_hits", "next_page_mrr")
        scores.append(
            [float(row[name]) for row in rows(workspace, "evaluation") for name in columns if row[name]]
        )
    assert scores[0] == pytest.approx(scores[1], rel=1e-3)
    assert "leaves nothing on one side" in refused("evaluate", "-w", workspace, settings=["evaluate.days=7"])


def test_recommend_on_both_engines(site, tmp_path):
    workspace = shutil.copytree(site[0] / "w", tmp_path / "w")
    for engine in ("local", "spark"):
        done(
            "recommend",
            "-n3",
            "--unseen",
            "-o",
            tmp_path / f"{engine}.parquet",
            "-w",
            workspace,
            settings=[f"engine={engine}"],
        )
    local, on_spark = (pd.read_parquet(tmp_path / f"{engine}.parquet") for engine in ("local", "spark"))
    assert_same_tables(local, on_spark, 1e-9)
    opened = {key[1:] for key in counts(workspace)}
    assert len(local) == 3 * len({user for user, _ in opened})
    assert opened.isdisjoint(zip(local["user"], local["page"], strict=True))
    assert list(workspace.glob("tmp/*")) == []

    result = done("recommend", "-n1", "--user", "198.18.0.2", "--user", "nobody", "-w", workspace)
    assert [row["user"] for row in csv.DictReader(result.out.splitlines())] == ["198.18.0.2", "nobody"]
    assert "population's forecast" in result.err
    assert "days after the fit" in refused("recommend", "--day=2025-01-01", "-w", workspace)


def test_one_day_is_fitted_but_not_evaluated_and_titles_become_labels(spark, tmp_path):
    for name, page in (("a.csv", "1,Tea"), ("b.csv", "2,Pots")):
        (tmp_path / name).write_text(f"day,user,page,title\n2025-01-01,a,{page}\n2025-01-01,b,{page}\n")
    done("ingest", tmp_path / "a.csv", "-w", tmp_path / "w")
    printed = done(
        "run", tmp_path / "b.csv", "--verbose", "-w", tmp_path / "w", settings=["model.topics=1"]
    ).out
    assert "Not evaluated: there is only one day" in printed
    assert rows(tmp_path / "w", "labels")[0]["label"] == "Tea · Pots"


@pytest.mark.parametrize("form", ["shared", "bursty"])
def test_simulators_of_the_other_forms(tmp_path, form):
    assert f"model.form={form}" in done("simulate", tmp_path, "--users=50", "--form", form).out
    assert ("jump" in pd.read_parquet(tmp_path / "truth/mixes.parquet")) == (form == "bursty")


def test_export_to_files(site, tmp_path):
    folder, _ = site
    for name in ("m.csv", "m.parquet"):
        assert "Wrote" in done("export", "mixes", "-w", folder / "w", "-o", tmp_path / name).out
    as_text = pd.read_csv(tmp_path / "m.csv")
    exact = pd.read_parquet(tmp_path / "m.parquet")
    pd.testing.assert_frame_equal(as_text, exact.astype({"day": str}), check_dtype=False)
    assert ".csv or .parquet" in refused("export", "users", "-w", folder / "w", "-o", tmp_path / "m.xlsx")
    assert "cannot write" in refused("export", "users", "-w", folder / "w", "-o", tmp_path / "no/m.csv")
    assert "the tables are" in refused("export", "count", "-w", folder / "w")


def test_auto_turns_to_spark_past_its_size_and_a_cap_is_reported(site, tmp_path, monkeypatch):
    workspace = shutil.copytree(site[0] / "w", tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))
    monkeypatch.setattr(corpora, "LOCAL_MAX_ROWS", 100)
    result = done("fit", "-w", workspace, settings=[*FIT, "model.kind=lda", "model.max_iterations=1"])
    assert "on Spark" in result.err
    assert "stopped at its cap" in result.err
    assert "did not converge" in result.out


def test_a_failed_fit_keeps_the_current_model(site):
    workspace = site[0] / "w"
    before = contents(workspace)
    assert "or fewer" in refused("fit", "-w", workspace, settings=["model.topics=999"])
    assert contents(workspace) == before


def test_commands_need_what_comes_before(tmp_path):
    assert "topiclib ingest" in refused("fit", "-w", tmp_path / "w")
    assert "topiclib fit" in refused("export", "topics", "-w", tmp_path / "w")
    assert command("ingest").status == 2
    assert list(tmp_path.iterdir()) == []


def test_simulate_replaces_only_its_own_files(tmp_path):
    for days in (3, 2):
        done("simulate", "-w", tmp_path, "--users", 10, "--days", days)
    assert len(list(tmp_path.glob("simulated/logs/*"))) == 2
    (tmp_path / "simulated/logs/real.log").touch()
    assert "choose another folder" in refused("simulate", "-w", tmp_path)
