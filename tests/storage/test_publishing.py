"""The published Delta tables, as DuckDB reads them."""

import shutil
import threading
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from deltalake import DeltaTable

from tests.helpers import command, done, holding, refused, rows
from topiclib.files.opening import open_folder
from topiclib.simulation.site import PAGES, simulate_site
from topiclib.storage.writing import transaction

pytestmark = pytest.mark.long

QUIET = ["model.kind=lda", "model.topics=3", "mlflow.register_model=false"]
COUNTS = simulate_site(users=60, days=8, seed=2).counts
COUNTS = COUNTS.assign(user=[f"name{user}x" for user in COUNTS["user"]], page=PAGES[COUNTS["page"]])


def query(table, sql):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.register("t", DeltaTable(table).to_pyarrow_dataset())
        return connection.sql(sql).fetchall()


def ingest(workspace, first, last):
    chosen = COUNTS[COUNTS["day"].dt.day.between(first, last)]
    path = workspace.with_name(f"{first}.csv")
    chosen.assign(title="About " + chosen["page"]).to_csv(path, index=False)
    done("ingest", path, "-w", workspace)


@pytest.fixture
def workspace(tmp_path):
    ingest(tmp_path / "w", 1, 5)
    done("fit", "-w", tmp_path / "w", settings=QUIET)
    for topic in range(3):
        done("label", topic, f"Name {topic}", "-w", tmp_path / "w")
    return tmp_path / "w"


def test_a_reader_never_sees_half_a_day_or_a_doubled_one(workspace):
    done("publish", "-w", workspace)
    tables = workspace / "published"
    seen = []
    stop = threading.Event()
    assert query(
        tables / "topics",
        "select count(*) from t where title = 'About ' || page and label = 'Name ' || topic",
    ) == [(len(rows(workspace, "topics")),)]
    first_files = set(DeltaTable(tables / "mixes").file_uris())

    def read():
        while not stop.wait(0.01):
            seen.append(dict(query(tables / "counts", "select day::text, sum(count) from t group by 1")))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for day in (6, 7, 8):
            ingest(workspace, day, day)
            done("update", "-w", workspace)
            done("publish", "-w", workspace)
        assert first_files < set(
            DeltaTable(tables / "mixes").file_uris()
        )  # earlier days were not written again
        done("remove", "--day", "2025-01-02", "-w", workspace)
        done("publish", "-w", workspace)
        assert reader.is_alive()
    finally:
        stop.set()
        reader.join()
    true = COUNTS.groupby(COUNTS["day"].astype(str))["count"].sum().to_dict()
    assert all(totals.items() <= true.items() for totals in seen)
    assert {len(totals) for totals in seen} >= {5, 6, 7}
    for name in ("counts", "mixes", "trends"):
        assert query(tables / name, "select count(*), count(distinct day) from t") == [
            (len(rows(workspace, name)), 7)
        ]
    assert "0 of them changed" in done("publish", "-w", workspace).out


def test_forget_reaches_every_place_and_every_version(workspace, tmp_path):
    elsewhere = tmp_path / "for dashboards"
    for options in ([], ["--to", elsewhere]):
        done("publish", "-w", workspace, *options)
    users = sorted(row["user"] for row in rows(workspace, "users"))
    ingest(workspace, 6, 6)
    done("update", "-w", workspace)
    done("publish", "-w", workspace)
    assert holding(elsewhere, users[0])
    assert "published tables" in done("forget", users[0], users[-1], "-w", workspace).out
    assert holding(workspace, users[0], users[-1]) + holding(elsewhere, users[0], users[-1]) == []
    assert query(elsewhere / "profiles", "select count(*), min(main_label) from t") == [
        (len(users) - 2, "Name 0")
    ]


def test_no_tables_are_made_under_a_disk_that_is_not_mounted(workspace, tmp_path):
    lake = tmp_path / "disk/lake"
    for _ in range(2):  # tables that were deleted from a disk that is there are made anew
        done("publish", "--to", lake, "-w", workspace)
        shutil.rmtree(lake)
    with transaction(open_folder(workspace)) as write:
        assert Path(write.manifest.mounts[str(lake)]).is_mount()
        write.manifest = write.manifest.changed(mounts={str(lake): str(lake.parent)})
    result = command("publish", "--to", lake, "-w", workspace)
    assert (result.status, "not mounted" in result.err, lake.exists()) == (1, True, False)


def test_other_files_are_left_alone(workspace, tmp_path):
    (tmp_path / "mine/topics").mkdir(parents=True)
    mine = tmp_path / "mine/topics/part-0.parquet"
    pd.DataFrame({"a": [1]}).to_parquet(mine)
    assert "holds other files" in refused("publish", "--to", tmp_path / "mine", "-w", workspace)
    assert mine.exists()
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["topics"]


def test_another_workspaces_tables_are_left_alone(workspace, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(workspace, other)
    done("publish", "--to", tmp_path / "lake", "-w", workspace)
    assert "another workspace" in refused("publish", "--to", tmp_path / "lake", "-w", other)
    done("publish", "--to", f"{tmp_path}/lake/", "-w", workspace)


def test_forget_goes_on_past_a_place_that_is_spoiled(workspace, tmp_path):
    for name in ("replaced", "broken", "good"):
        done("publish", "--to", tmp_path / name, "-w", workspace)
    shutil.rmtree(tmp_path / "replaced/users")
    (tmp_path / "replaced/users").mkdir()
    mine = tmp_path / "replaced/users/mine.csv"
    mine.write_text("a")
    min((tmp_path / "broken/users/_delta_log").glob("*.json")).write_text("{")
    user = rows(workspace, "users")[0]["user"]
    result = command("forget", user, "-w", workspace)
    assert (result.status, "broken/users" in result.err) == (1, True)
    assert mine.exists()
    assert [holding(folder, user) for folder in (workspace, tmp_path / "replaced", tmp_path / "good")] == [
        []
    ] * 3
