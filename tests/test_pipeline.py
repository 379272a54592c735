"""From simulated raw logs to topics, as the demo goes."""

import shutil

import pandas as pd
import pytest

from tests.helpers import PLAIN, command, contents, counts, done, refused, rows
from topiclib import pipeline
from topiclib.evaluation.site import SECTIONS

FIT = ["model.topics=6"]


@pytest.fixture(scope="module")
def site(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users", 400, "--days", 7)
    return folder, done("run", folder / "logs", "-w", folder / "w", settings=[*FIT, PLAIN])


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


def test_export_to_files(site, tmp_path):
    folder, _ = site
    for name in ("m.csv", "m.parquet"):
        assert "Wrote" in done("export", "mixes", "-w", folder / "w", "-o", tmp_path / name).out
    as_text, exact = pd.read_csv(tmp_path / "m.csv"), pd.read_parquet(tmp_path / "m.parquet")
    pd.testing.assert_frame_equal(as_text, exact.astype({"day": str}), check_dtype=False)
    assert ".csv or .parquet" in refused("export", "users", "-w", folder / "w", "-o", tmp_path / "m.xlsx")
    assert "cannot write" in refused("export", "users", "-w", folder / "w", "-o", tmp_path / "no/m.csv")
    assert "the tables are" in refused("export", "count", "-w", folder / "w")


def test_auto_turns_to_spark_past_its_size_and_a_cap_is_reported(site, tmp_path, monkeypatch):
    workspace = shutil.copytree(site[0] / "w", tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))
    monkeypatch.setattr(pipeline, "LOCAL_MAX_ROWS", 100)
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
