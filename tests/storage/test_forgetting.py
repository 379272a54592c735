"""`forget` exits 0 only when nothing is left, whatever has happened to the places that were written to."""

import datetime as dt
import os
import random
import shutil

import mlflow
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from tests.helpers import PLAIN, command, contents, counts, done, free_port, holding, line, refused, rows
from topiclib import load
from topiclib.files.folder import LocalFolder
from topiclib.storage import delta
from topiclib.storage.traces import Traces

pytestmark = pytest.mark.long

FIT = ["model.kind=lda", "model.topics=3", "vocabulary.min_users=1"]
UNREGISTERED = [*FIT, "mlflow.register_model=false"]
FIRST = "member00x"
SECOND = "member11x"
OTHER = "member05x"
PAGE = "/account/zeb/orders"
TITLE = "Orders & bills · Zebulon"
SHARED_TITLE = "Welcome back Zebulon"
PRIVATE = (FIRST, PAGE, "Zebulon", "bills")


def events(days, users=range(12)):
    draw = random.Random(days[0])
    return [
        (f"2025-03-{day:02} 10:{visit:02}:00", f"member{user:02}x", f"/s{user % 3}/p{draw.randrange(2)}", "")
        for day in days
        for user in users
        for visit in range(4)
    ]


def private_events(days):
    views = [
        (f"2025-03-{day:02} 11:{visit:02}:00", FIRST, PAGE, TITLE) for day in days for visit in range(30)
    ]
    return [*views, (f"2025-03-{days[0]:02} 12:00:00", FIRST, "/s0/p0", SHARED_TITLE)]


def ingest(workspace, name, views, settings=()):
    path = workspace.with_name(name)
    pd.DataFrame(views, columns=["time", "user", "page", "title"]).to_csv(path, index=False)
    done("ingest", path, "-w", workspace, settings=settings)
    return path


def published(table):
    return pa.table(DeltaTable(table).scan()).to_pandas()


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A fit with its report and its registered model, and an update."""
    workspace = tmp_path_factory.mktemp("forgetting") / "w"
    ingest(workspace, "a.csv", events([1, 2, 3, 4, 5]) + private_events([1, 2, 3, 4, 5]))
    done("fit", "--day=2025-03-04", "-w", workspace, settings=FIT)
    done("report", "-w", workspace)
    done("update", "-w", workspace, settings=UNREGISTERED)
    return workspace


@pytest.fixture
def workspace(fitted, tmp_path):
    return shutil.copytree(fitted, tmp_path / "w")


@pytest.fixture
def place(workspace, tmp_path):
    done("publish", "--to", tmp_path / "pub", "-w", workspace)
    return tmp_path / "pub"


def test_private_pages_and_titles_go_and_nothing_else_changes(fitted, workspace, place):
    client = mlflow.MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    client.update_model_version("topiclib", "1", f"It pushes pages such as {PAGE}. If those are not real")
    (workspace / "spark-logs").mkdir(exist_ok=True)
    (workspace / "spark-logs/a.log").write_text(f"Task failed on {PAGE}\n")
    kinds = {path.name for path in holding(workspace, PAGE)}
    assert kinds >= {"work.json", "summary.txt", "report.html", "input_example.json", "pages.parquet"}
    assert TITLE in str(rows(workspace, "labels"))
    mixes = [row for row in rows(workspace, "mixes") if row["user"] != FIRST]
    original = contents(fitted)

    assert "1 page that nobody else had" in done("forget", FIRST, "-w", workspace).out
    assert holding(workspace, *PRIVATE) + holding(place, *PRIVATE) == []
    assert {plot.stat().st_size for plot in workspace.glob("mlflow/artifacts/*/artifacts/plots/*")} == {0}
    assert rows(workspace, "mixes") == mixes
    assert len(published(place / "mixes")) == len(mixes)
    assert "erased" not in done("recommend", "--top=100", "-w", workspace).out + str(
        rows(workspace, "labels")
    )
    assert "erased" not in str(set(load(workspace).similar_pages(n=100)["similar"]))
    served = mlflow.pyfunc.load_model(client.get_model_version("topiclib", "1").source)
    assert served.predict(pd.DataFrame({"day": ["2025-04-01"], "user": OTHER, "page": "/s0/p0"}))[0] > 0
    assert contents(fitted) == original

    before = contents(workspace) | contents(place)
    done("forget", FIRST, "-w", workspace)
    assert contents(workspace) | contents(place) == before
    ingest(workspace, "b.csv", events([6]))
    done("update", "-w", workspace, settings=UNREGISTERED)
    assert holding(workspace, *PRIVATE) == []


def test_other_tools_and_killed_writes_hide_nothing(workspace, place):
    table = DeltaTable(place / "counts")
    properties = {"delta.dataSkippingNumIndexedCols": "9", "delta.enableChangeDataFeed": "true"}
    table.alter.set_table_properties(properties)
    table = DeltaTable(place / "counts")
    table.update({"count": "count + 1"}, predicate=f"user = '{FIRST}'")
    write_deltalake(table, pa.table(table.scan()).slice(0, 1), mode="append")
    table.optimize.compact()
    for days in range(30, 55):
        table.alter.set_table_properties({"delta.logRetentionDuration": f"interval {days} days"})
    table.create_checkpoint()
    for commit in sorted((place / "counts/_delta_log").glob("*.json"))[:3]:
        commit.unlink()
    assert {path.parent.name for path in holding(place / "counts", FIRST)} >= {"_delta_log", "_change_data"}
    whole = next((place / "users").glob("*.parquet"))
    leftovers = [
        whole.with_name(f"{whole.name}#1"),
        workspace / ".partial-0123456789abcdef",
        workspace / "tables/counts/write=20250101T000000-abcdef/day=2025-03-01/part-0.parquet",
    ]
    for leftover in leftovers:
        leftover.parent.mkdir(parents=True, exist_ok=True)
        leftover.write_bytes(whole.read_bytes()[:-20])
    notes = place / "users/notes.txt"
    notes.write_text("mine")
    others = published(place / "counts").query("user != @FIRST")

    done("forget", FIRST, "-w", workspace)
    assert [leftover for leftover in leftovers if leftover.exists()] == []
    assert holding(place, *PRIVATE) == []
    assert len(published(place / "counts")) == len(others)
    before = contents(place)
    done("forget", FIRST, "-w", workspace)
    assert contents(place) == before
    os.utime(notes, (0, 0))
    done("publish", "--to", place, "-w", workspace)
    assert notes.exists()


def test_a_missing_place_waits_for_a_second_call_or_is_said_to_be_gone(workspace, place, tmp_path):
    away = place.rename(tmp_path / "away")
    place.mkdir()
    result = command("forget", FIRST, "-w", workspace)
    assert (result.status, f"--gone {place}" in result.err) == (1, True)
    assert list(place.iterdir()) + holding(workspace, *PRIVATE) == []
    away.replace(place)
    done("forget", FIRST, "-w", workspace)
    assert holding(place, *PRIVATE) == []
    assert not (workspace / "erasures").exists()

    shutil.rmtree(place)
    assert str(place) in refused("forget", SECOND, "--gone", tmp_path / "typo", "-w", workspace)
    done("forget", SECOND, "--gone", place, "-w", workspace)
    done("forget", OTHER, "-w", workspace)
    assert not place.exists()


def test_a_call_that_is_cut_off_at_any_deletion_is_finished_by_the_next(workspace, monkeypatch):
    done("publish", "-w", workspace)
    delete = LocalFolder.delete
    met = set()

    def dying(folder, name=""):
        step = (folder.path.name, name.partition("/")[0])
        if step not in met:
            met.add(step)
            raise SystemExit(137)
        delete(folder, name)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFolder, "delete", dying)
        statuses = [command("forget", FIRST, "-w", workspace).status]
        while statuses[-1] == 137:
            statuses.append(command("forget", FIRST, "-w", workspace).status)
    assert (len(statuses) > 8, statuses[-1]) == (True, 0)
    assert holding(workspace, *PRIVATE) == []


def test_neither_a_copy_nor_a_backup_brings_anybody_back(workspace, place, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "copy")
    ingest(workspace, "b.csv", events([6]))
    done("publish", "--to", place, "-w", workspace)
    done("fit", "-w", workspace, settings=[*UNREGISTERED, "model.topics=2"])
    done("forget", FIRST, "-w", workspace)
    assert set(published(place / "mixes")["topic"]) == set(published(place / "labels")["topic"]) == {0, 1, 2}

    assert "stale copy" in refused("publish", "--to", place, "-w", copy)
    done("forget", SECOND, "-w", copy)
    assert holding(place, SECOND, *PRIVATE) == []
    assert published(place / "counts")["day"].max() == dt.date(2025, 3, 6)
    assert "another copy" in done("publish", "--to", place, "-w", workspace).err
    assert holding(place, SECOND) == []

    shutil.rmtree(workspace)
    assert "another copy" in done("publish", "--to", place, "-w", copy).err
    assert holding(place, SECOND, *PRIVATE) == []
    assert OTHER in set(published(place / "users")["user"])


def test_a_table_of_the_last_release_is_known_after_its_log_is_cleaned_up(workspace, place):
    users = pa.table(DeltaTable(place / "users").scan())
    shutil.rmtree(place / "users")
    write_deltalake(place / "users", users, configuration={"delta.dataSkippingNumIndexedCols": "0"})
    assert delta.open_if_published(LocalFolder(place / "users")) is None
    table = DeltaTable(place / "users")
    table.alter.set_table_properties({"delta.logRetentionDuration": "interval 1 days"})
    table.create_checkpoint()
    min((place / "users/_delta_log").glob("*.json")).unlink()
    done("forget", FIRST, "-w", workspace)
    assert holding(place, FIRST) == []


def test_a_report_goes_though_no_table_holds_the_user(workspace):
    reports = [workspace / "report.html", *workspace.glob("mlflow/artifacts/*/artifacts/report.html")]
    for report in reports:
        report.write_text(report.read_text() + '<p class="user"><bdi>long&amp;gone</bdi>')
    assert "Not in the workspace" in done("forget", "long&gone", "-w", workspace).out
    assert (len(reports), holding(workspace, "long&amp;gone")) == (2, [])


def test_each_store_that_was_logged_to_must_be_searched(workspace, tmp_path):
    stores = []
    for name in ("first", "second"):
        database = shutil.copy(workspace / "mlflow/mlflow.db", tmp_path / f"{name}.db")
        stores.append(f"mlflow.tracking_uri=sqlite:///{database}")
        elsewhere = [f"mlflow.artifact_location={tmp_path / name}", f"mlflow.experiment={name}"]
        done("fit", "-w", workspace, settings=[*UNREGISTERED, stores[-1], *elsewhere])
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/second.db")
    for number in range(101):
        client.create_experiment(f"later {number}", str(tmp_path / "unused"))
    result = command("forget", FIRST, "--in-mlflow", "-w", workspace, settings=stores[:1])
    assert (result.status, stores[1] in result.err) == (1, True)
    assert holding(tmp_path / "first", *PRIVATE) == [] != holding(tmp_path / "second", PAGE)
    done("forget", FIRST, "--in-mlflow", "-w", workspace, settings=stores[1:])
    assert holding(tmp_path / "second", *PRIVATE) == []


def test_a_removed_files_title_leaves_every_model_though_no_count_changes(workspace):
    again = [(time, user, page, "CHEAP PILLS") for time, user, page, _ in events([1, 2, 3, 4, 5])]
    bad = ingest(workspace, "bad.csv", again)
    done("fit", "-w", workspace, settings=UNREGISTERED)
    assert "CHEAP PILLS" in str(rows(workspace, "labels"))
    before = counts(workspace)
    done("remove", bad, "-w", workspace)
    assert counts(workspace) == before
    assert holding(workspace, "CHEAP PILLS") == []
    assert SHARED_TITLE in done("recommend", "--top=100", "-w", workspace).out


def test_retention_reaches_the_workspaces_own_runs(workspace):
    ingest(workspace, "b.csv", events([6], range(1, 12)), settings=["retention.days=3"])
    ingest(workspace, "c.csv", events([7, 8], range(1, 12)), settings=["retention.days=4"])
    expired = list(workspace.glob("mlflow/artifacts/*/expired"))
    assert len(expired) == 1
    assert holding(expired[0].parent, FIRST, OTHER) == []
    done("update", "-w", workspace, settings=UNREGISTERED)
    done("fit", "-w", workspace, settings=[*UNREGISTERED, "retention.days=2"])
    assert holding(workspace / "mlflow", FIRST) == []
    assert not (workspace / "report.html").exists() or not holding(workspace, f"<bdi>{FIRST}")
    mixes = workspace.glob("mlflow/artifacts/*/artifacts/factors/mixes/*.parquet")
    assert {day.day for file in mixes for day in pq.read_table(file)["day"].to_pylist()} == {7, 8}


def test_an_address_names_its_users_of_every_agent(tmp_path):
    agents = [f"Mozilla/5.0 (X11; Linux x86_64; rv:{n}.0) Gecko/20100101 Firefox/{n}.0" for n in (139, 140)]
    lines = [line("/a", client, agent=agent) for client in ("192.0.2.1", "192.0.2.2") for agent in agents]
    (tmp_path / "a.log").write_text("".join(lines))
    done("ingest", tmp_path / "a.log", "-w", tmp_path / "w", settings=[PLAIN, "users.with_agent=true"])
    assert "Removed 1 user" in done("forget", "192.0.2.1", "-w", tmp_path / "w").out
    assert holding(tmp_path / "w", "192.0.2.1") == []
    assert len(counts(tmp_path / "w")) == 2


def test_a_document_goes_from_every_file_that_repeats_it(tmp_path):
    workspace = tmp_path / "w"
    texts = [f"2025-01-01 10:00:0{second},{word}\n" for second, word in enumerate(["zebra", "apple", "pear"])]
    for name, kept in (("a.csv", texts[:2]), ("b.csv", texts)):
        (tmp_path / name).write_text("time,text\n" + "".join(kept))
        done("ingest", tmp_path / name, "-w", workspace)
    (document,) = (user for _, user, page in counts(workspace) if page == "zebra")
    done("forget", document, "-w", workspace)
    assert holding(workspace, "zebra") == []
    done("remove", tmp_path / "a.csv", "-w", workspace)
    assert {page for _, _, page in counts(workspace)} == {"apple", "pear"}


def test_a_late_log_with_a_new_agent_at_a_forgotten_address_stays_out(tmp_path):
    workspace = tmp_path / "w"
    for name, version in (("a.log", 139), ("late.log", 140)):
        agent = f"Mozilla/5.0 (X11; Linux x86_64; rv:{version}.0) Gecko/20100101 Firefox/{version}.0"
        lines = [line(f"/{name}/{n}", f"192.0.2.{n}", agent=agent) for n in (1, 2)]
        (tmp_path / name).write_text("".join(lines))
    done("ingest", tmp_path / "a.log", "-w", workspace, settings=["users.with_agent=true"])
    done("forget", "192.0.2.1", "-w", workspace)
    done("ingest", tmp_path / "late.log", "-w", workspace, settings=["users.with_agent=true"])
    assert {page for _, _, page in counts(workspace)} == {"/a.log/2", "/late.log/2"}


def test_a_page_is_private_though_a_robot_has_fetched_it(tmp_path):
    crawled = [line("/robots.txt", "192.0.2.9"), line(PAGE, "192.0.2.9")]
    (tmp_path / "a.log").write_text("".join([line(PAGE), line("/a", "192.0.2.2"), *crawled]))
    done("ingest", tmp_path / "a.log", "-w", tmp_path / "w")
    assert len(counts(tmp_path / "w")) == 2
    done("forget", "192.0.2.1", "-w", tmp_path / "w")
    assert holding(tmp_path / "w", PAGE) == []


def test_pages_that_begin_like_a_private_one_stay_in_labels_and_summaries(workspace, tmp_path):
    post = "/2025/03/01/a-post-with-a-very-long-name/"
    shared = [(time, user, f"{post}{page[-1]}", "") for time, user, page, _ in events([4, 5]) * 9]
    private = [("2025-03-05 13:00:00", SECOND, page, "") for page in (post, f"{post}zebulon")]
    ingest(workspace, "b.csv", shared + private)
    done("fit", "-w", workspace, settings=UNREGISTERED)
    done("publish", "-w", workspace)
    done("forget", SECOND, "-w", workspace)
    assert holding(workspace, "zebulon") == []
    assert f"{post}0" in str(list(published(workspace / "published/labels")["label"]))
    assert "summary.txt" in {path.name for path in holding(workspace, f"{post}0")}


@pytest.mark.parametrize("has_key", [True, False])  # the last release stored none for plain names
def test_a_backup_with_plain_names_brings_nobody_back(tmp_path, has_key):
    workspace = tmp_path / "w"
    place = tmp_path / "pub"
    ingest(workspace, "a.csv", events([1, 2]), settings=[PLAIN])
    done("fit", "-w", workspace, settings=UNREGISTERED)
    done("publish", "--to", place, "-w", workspace)
    backup = shutil.copytree(workspace, tmp_path / "backup")
    if not has_key:
        (backup / "secret.key").unlink(missing_ok=True)
    done("forget", FIRST, "-w", workspace)
    shutil.rmtree(workspace)
    backup.rename(workspace)
    result = command("publish", "--to", place, "-w", workspace)
    assert holding(place, FIRST) == []
    assert (result.status, "another copy" in result.err) == (0 if has_key else 2, True)


def test_retention_reaches_the_earlier_models_that_the_workspace_keeps(workspace):
    pinned = [*UNREGISTERED, "mlflow.user_factors_max_mb=0.000001"]
    done("fit", "-w", workspace, settings=pinned)
    ingest(workspace, "b.csv", events([6, 7], range(1, 12)), settings=["retention.days=3"])
    ingest(workspace, "c.csv", events([8], range(1, 12)), settings=["retention.days=3"])
    done("fit", "-w", workspace, settings=UNREGISTERED)
    for name in ("one", "two"):
        done("label", "0", name, "-w", workspace)
    assert holding(workspace, FIRST) == []
    client = mlflow.MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    (run,) = client.search_runs(["1"], "tags.user_factors = 'by location'")
    assert len(pq.read_table(run.data.tags["location.users"].removeprefix("file:"))) == 11
    assert "version 2" in done("fit", "-w", workspace, settings=FIT).out


def test_retention_reaches_runs_that_are_logged_or_get_a_report_late(workspace):
    down = [*UNREGISTERED, f"mlflow.tracking_uri=http://127.0.0.1:{free_port()}"]
    assert command("fit", "-w", workspace, settings=down).status == 1
    ingest(workspace, "b.csv", events([6, 7], range(1, 12)), settings=["retention.days=2"])
    done("update", "--day=2025-03-05", "-w", workspace)
    done("report", "-w", workspace)
    assert holding(workspace / "mlflow", FIRST, "<bdi>member") == []


def test_a_short_page_is_not_seen_in_numbers_or_in_longer_names():
    traces = Traces.of(b"", pages=["1", "/index"])
    others = "  1.5%  /index.html\n  0.1%  /index%20old"
    assert traces.redact_lines(f"{others}\n  2.5%  1\nsuch as /index.") == f"{others}\n(erased)\n(erased)"
