"""Night after night in one workspace: a growing file, late lines, names, forgetting and retention."""

import datetime as dt
import json
import shutil

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests import faults
from tests.helpers import assert_same_tables, contents, counts, done, refused, rows
from topiclib import Corpus, DriftModel, load
from topiclib.files.opening import open_folder
from topiclib.simulation.site import PAGES, simulate_site
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction

SETTINGS = ["model.topics=6", "vocabulary.min_users=1", "mlflow.register_model=false"]
ADDRESS = "203.0.113.9"
NAME = "zebulon"


def night(*arguments, workspace, settings=()):
    return done(*arguments, "-w", workspace, settings=[*SETTINGS, *settings]).out


def append(file, lines):
    with file.open("a") as stream:
        lines.to_csv(stream, index=False, header=not stream.tell())


def expected(workspace, fitted_to):
    """The same from Python, in one go, on the counts as they are now."""
    frame = faults.state(workspace)["counts"].astype({"day": str})
    model = DriftModel(6).fit(Corpus.from_frame(frame[frame["day"] <= fitted_to]))
    return model.update(Corpus.from_frame(frame[frame["day"] > fitted_to]))


def assert_holds(workspace, model):
    for table in ("topics", "mixes", "users"):
        assert_same_tables(getattr(load(workspace), table)(), getattr(model, table)(), 1e-4)


@pytest.fixture(scope="module")
def views():
    frame = simulate_site(users=150, days=10, seed=2).counts.astype({"day": str})
    busiest = frame.groupby("user")["day"].nunique().nlargest(2).index
    names = (
        frame["user"]
        .map(dict(zip(busiest, (ADDRESS, NAME), strict=True)))
        .fillna("v" + frame["user"].astype(str))
    )
    frame = frame.assign(user=names, page=PAGES[frame["page"]])[["day", "user", "page", "count"]]
    return frame[frame["day"] != "2025-01-03"].sort_values("day", kind="stable")


@pytest.fixture(scope="module")
def live(spark, views, tmp_path_factory):
    """A fit to five days, and an update up to the middle of the eighth, from a file that is still growing."""
    folder = tmp_path_factory.mktemp("nightly")
    so_far = (views["day"] < "2025-01-08").sum() + 50
    append(folder / "live.csv", views[:so_far])
    with (folder / "live.csv").open("a") as stream:
        stream.write(f"someday,{NAME},/,1\n")
    night("ingest", folder / "live.csv", workspace=folder / "w")
    assert "run `topiclib fit` first" in refused("update", "-w", folder / "w")
    night("update", "--or-fit", "--day=2025-01-05", workspace=folder / "w")
    night("update", workspace=folder / "w", settings=["model.kind=lda"])
    append(folder / "live.csv", views[so_far:])
    return folder


@pytest.fixture
def workspace(live, tmp_path):
    return shutil.copytree(live / "w", tmp_path / "w")


def test_an_update_reads_no_history_and_with_nothing_new_changes_nothing(workspace):
    model = expected(workspace, "2025-01-05")
    before = contents(workspace)
    assert "Nothing new" in night("update", workspace=workspace)
    assert contents(workspace) == before
    night("fit", "--day=2025-01-05", workspace=workspace)
    for folder in [*workspace.glob("tables/*/*/day=2025-01-0[1-5]"), *workspace.glob("models/*/*/mixes")]:
        shutil.move(folder, folder.with_name(f"hidden-{folder.name}"))
    night("update", workspace=workspace)
    for folder in list(workspace.rglob("hidden-*")):
        shutil.move(folder, folder.with_name(folder.name.removeprefix("hidden-")))
    assert_holds(workspace, model)
    assert "such as 2025-03-01" in refused("update", "--day=01/02/2025", "-w", workspace)


def test_runs_record_their_days_their_parent_and_how_well_each_day_was_forecast(live):
    client = MlflowClient(f"sqlite:///{live}/w/mlflow/mlflow.db")
    update, fit = client.search_runs([client.get_experiment_by_name("topiclib").experiment_id])
    assert (update.data.tags["parent.run"], update.data.params["model.kind"]) == (fit.info.run_id, "drift")
    profile = json.loads(update.inputs.dataset_inputs[0].dataset.profile)
    assert (profile["first_day"], profile["last_day"]) == ("2025-01-06", "2025-01-08")
    logged = [metric.value for metric in client.get_metric_history(update.info.run_id, "update.perplexity")]
    assert logged == [float(row["perplexity"]) for row in rows(live / "w", "updates")]
    assert {"update.unknown_share", "update.refit_due"} <= update.data.metrics.keys()
    status = done("status", "-w", live / "w").out
    for text in ("7, from 2025-01-01 to 2025-01-08", "Gaps:       2025-01-03", update.info.run_id):
        assert text in status


def test_late_lines_are_replayed_from_their_day(live, views, workspace, tmp_path):
    assert "replays from 2025-01-08" in night("ingest", live / "live.csv", workspace=workspace)
    assert sum(counts(workspace).values()) == views["count"].sum()
    assert "2 new days and changed counts from 2025-01-08" in night("status", workspace=workspace)
    assert "replayed from 2025-01-07" in night("update", workspace=workspace)
    assert_holds(workspace, expected(workspace, "2025-01-05"))

    append(tmp_path / "other-server.csv", views[:20].assign(day="2025-01-03"))
    night("ingest", tmp_path / "other-server.csv", workspace=workspace)
    assert "done again" in night("update", "--day=2025-01-03", workspace=workspace)
    assert_same_tables(
        *(model.users() for model in (load(workspace), expected(workspace, "2025-01-05"))), 1e-4
    )
    assert len(list(workspace.glob("models/*"))) <= 10


def test_ids_and_names_outlive_refits(workspace):
    def sections():
        topics = load(workspace).topics()
        return (
            topics.loc[topics.groupby("topic")["probability"].idxmax()]
            .set_index("topic")["page"]
            .str.split("/")
            .str[1]
            .to_dict()
        )

    first = sections()
    night("label", 1, "=Mine", workspace=workspace)
    assert "no topic 9" in refused("label", 9, "x", "-w", workspace)
    assert "keep their ids: 6" in night(
        "fit", workspace=workspace, settings=["model.seed=5", "model.kind=lda"]
    )
    assert sections() == first
    assert rows(workspace, "labels")[1]["label"] == "'=Mine"
    later = pd.DataFrame({"day": ["2025-02-01"], "user": "a", "page": "/", "count": 1})
    assert load(workspace).update(Corpus.from_frame(later)).labels()["label"][1] == "=Mine"
    assert "Vanished" in night("fit", workspace=workspace, settings=["model.topics=5"])
    assert "New: 6." in night("fit", workspace=workspace)
    assert "/" in night("label", 1, "", workspace=workspace)


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_forgotten_users_leave_no_trace_and_do_not_come_back(live, workspace, tmp_path, engine):
    if engine == "spark":  # fewer days and models, as each takes a few jobs
        night("fit", "--day=2025-01-02", workspace=workspace)
    before = faults.state(workspace)
    (pseudonym,) = {user for user in before["users"]["user"] if user.startswith("u-")}
    gone = [pseudonym, NAME]
    open_folder(workspace).write("tmp/recommend-0123456789ab/left.txt", NAME.encode())
    (tmp_path / "users.txt").write_text(f"\ufeff::ffff:{ADDRESS}\r\n\r\nnobody\r\n")
    output = night(
        "forget", NAME, "--file", tmp_path / "users.txt", workspace=workspace, settings=[f"engine={engine}"]
    )
    assert "Removed 2 users" in output
    assert "Not in the workspace: nobody." in output
    assert f"Erased them from {3 if engine == 'spark' else 2} MLflow runs" in output
    for path in workspace.rglob("*.*"):
        if path.is_file() and "mlflow" not in path.parts and path.suffix != ".crc":
            text = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_text()
            assert not any(name in text for name in (*gone, ADDRESS)), path
    unexpired = {
        name: table[~table["user"].isin(gone)] if "user" in table else table for name, table in before.items()
    }
    faults.assert_same_state(faults.state(workspace), unexpired)
    if engine == "spark":
        return

    output = night("ingest", live / "live.csv", workspace=workspace, settings=["retention.days=7"])
    assert "drops 2 days, up to 2025-01-02" in output
    assert "replays from 2025-01-08" in output
    assert NAME not in str(rows(workspace, "rejects"))
    assert min(Snapshot(open_folder(workspace)).manifest.days).isoformat() == "2025-01-04"
    assert not {user for _, user, _ in counts(workspace)} & set(gone)
    night("update", workspace=workspace)
    assert list(workspace.glob("tables/*/*/day=2025-01-01")) == []


def test_a_replay_gives_up_no_day_that_retention_has_dropped(views, workspace, tmp_path):
    late = views[views["day"] == "2025-01-08"][:2].assign(day=["2025-01-07", "2099-01-01"], user="late")
    append(tmp_path / "late.csv", late)
    learned = {row["day"] for row in rows(workspace, "trends")}
    night("ingest", tmp_path / "late.csv", workspace=workspace, settings=["retention.days=3"])
    assert {day for day, _, _ in counts(workspace)} == {
        "2025-01-06",
        "2025-01-07",
        "2025-01-08",
        "2099-01-01",
    }
    assert "replayed from 2025-01-06" in night("update", workspace=workspace)
    assert {row["day"] for row in rows(workspace, "trends")} == learned
    assert "late" in {row["user"] for row in rows(workspace, "users")}

    with transaction(open_folder(workspace)) as write:
        write.manifest = write.manifest.changed(changed_from=dt.date(2025, 1, 4))
    assert "enter the model at its next fit" in night("update", workspace=workspace)
    assert {row["day"] for row in rows(workspace, "trends")} == learned
    assert "Nothing to do" in night("fit", "--day=2025-01-05", "--unless-past", workspace=workspace)


@pytest.mark.classic
def test_a_workspace_behind_a_uri(spark, live, tmp_path):
    """Hadoop's viewfs is a filesystem of its own, which only Spark can open."""
    (tmp_path / "store").mkdir()
    spark.conf.set("fs.viewfs.mounttable.nightly.link./store", (tmp_path / "store").as_uri())
    uri = "viewfs://nightly/store/my topics"
    night("ingest", live / "live.csv", workspace=uri)
    result = done("fit", "--day=2025-01-08", "-w", uri, settings=[*SETTINGS, "checkpoint_seconds=0"])
    assert "set mlflow.tracking_uri" in result.err
    shutil.copy(live / "w/mlflow/mlflow.db", tmp_path / "mlflow.db")
    assert "Logged as" in night(
        "update", workspace=uri, settings=[f"mlflow.tracking_uri=sqlite:///{tmp_path}/mlflow.db"]
    )
    local = tmp_path / "store/my topics"
    assert_holds(uri, expected(local, "2025-01-08"))
    assert rows(uri, "trends") == rows(local, "trends")
    assert (local / "secret.key").stat().st_mode & 0o077 == 0
    assert "no connector" in refused("status", "-w", "nofs://x/y")
