"""What earlier releases stored still opens, whole, and what they offered is still there."""

import datetime as dt
import inspect
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import typer

import topiclib
from tests.helpers import assert_same_tables, done, rows
from topiclib.cli import app
from topiclib.core.settings.loading import KEYS
from topiclib.files.opening import open_folder
from topiclib.files.records import FORMAT_VERSION
from topiclib.storage import erased
from topiclib.storage.export import table_names
from topiclib.storage.workspace import Snapshot

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION))
def kept(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with tarfile.open(HERE / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return folder


def test_models_give_their_tables_and_go_on(kept):
    counts = pd.read_parquet(kept / "expected/counts.parquet")
    later = counts.assign(day="2025-02-01")
    assert len(folders := sorted(kept.glob("models/*"))) in (8, 12)
    for folder in folders:
        model = topiclib.load(folder)
        for path in kept.glob(f"expected/{folder.name}-*.parquet"):
            expected = pd.read_parquet(path)
            assert_same_tables(
                getattr(model, path.stem.rpartition("-")[2])()[expected.columns], expected, 1e-6
            )
        assert len(model.transform(topiclib.Corpus.from_frame(counts))) == len(model.mixes())
        if folder.name != "lsi":
            assert len(model.update(topiclib.Corpus.from_frame(later)).updates()) == 1
            assert len(model.profiles()) == len(model.users())


def test_the_workspace_gives_its_tables_and_goes_on(kept, tmp_path):
    workspace = kept / "workspace"
    assert len(tables := [path for path in kept.glob("expected/*") if "-" not in path.stem]) >= 11
    for path in tables:
        done("export", path.stem, "-w", workspace, "-o", tmp_path / path.name)
        expected = pd.read_parquet(path)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / path.name)[expected.columns], expected)
    users = {row["user"] for row in rows(workspace, "users")}
    done("ingest", kept / "next.log.gz", "-w", workspace)
    assert "2025-01-06" in done("update", "-w", workspace).out
    assert len(users & {row["user"] for row in rows(workspace, "mixes") if row["day"] == "2025-01-06"}) > 3
    done("report", "-w", workspace)
    assert "profiles" in done("publish", "-w", workspace).out
    assert "A name" in (workspace / "report.html").read_text()
    assert not [path for path in workspace.rglob("*") if path.stat().st_mode & 0o007]
    snapshot = Snapshot(open_folder(workspace))
    assert min(erased.marks(snapshot).values()) > dt.date(2026, 1, 1)  # when they were forgotten
    assert {source.rules for source in snapshot.sources()} == {snapshot.sources()[0].rules}


def surface():
    """A line for each public name, argument, flag and setting."""
    found = {f"setting {key}" for key in (*KEYS, "spark.conf", "input.where")} | {
        f"table {name}" for name in table_names()
    }
    found |= {f"topiclib {flag}" for option in typer.main.get_command(app).params for flag in option.opts}
    for name, command in typer.main.get_command(app).commands.items():
        found |= {
            f"topiclib {name} {flag}"
            for option in command.params
            for flag in option.opts + option.secondary_opts
        }
    for name in topiclib.__all__:
        own = getattr(topiclib, name)
        members = {} if name.endswith(("Error", "Warning")) else dict(inspect.getmembers(own))
        for label, member in (
            {name: own} | {f"{name}.{key}": members[key] for key in members if key[0] != "_"}
        ).items():
            has_arguments = members and callable(member)
            arguments = inspect.signature(member).parameters.values() if has_arguments else ()
            found |= {label} | {
                f"{label}({'' if one.kind is one.KEYWORD_ONLY else f'{place}: '}{one.name})"
                for place, one in enumerate(arguments)
                if one.name != "self"
            }
    return found


def test_the_public_surface_is_the_recorded_one():
    """Lines are added to surface.txt on purpose, and never leave it."""
    assert surface() == set((HERE / "surface.txt").read_text().splitlines())
