"""What earlier releases stored still opens, whole, and what they offered is still there."""

import datetime as dt
import inspect
import json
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
from topiclib.fitted import migration, saved
from topiclib.storage import erased
from topiclib.storage.export import table_names
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction

pytestmark = pytest.mark.long

HERE = Path(__file__).parent


def extract(version, folder):
    with tarfile.open(HERE / f"format-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="tar")
    return folder


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION))
def kept(request, tmp_path_factory):
    return extract(request.param, tmp_path_factory.mktemp("kept"))


def test_models_give_their_tables_and_go_on(kept):
    counts = pd.read_parquet(kept / "expected/counts.parquet")
    later = counts.assign(day="2025-02-01")
    folders = sorted(kept.glob("models/*"))
    assert len(folders) in (8, 12)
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
    tables = [path for path in kept.glob("expected/*") if "-" not in path.stem]
    assert len(tables) >= 11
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
    assert min(erased.forgotten_hashes(snapshot).values()) > dt.date(2026, 1, 1)  # when they were forgotten
    assert {source.rules for source in snapshot.sources()} == {snapshot.sources()[0].rules}


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def tables_of(fitted):
    return {name: fitted.table(name).arrow().to_pylist() for name in fitted.record.tables}


def update_as_format_2(workspace):
    """Leaves the last update as format 2 stored one: converted, but sharing its fit's mixes and states."""
    snapshot = Snapshot(open_folder(workspace))
    stored = snapshot.current_model()
    fitted = saved.load_into_memory(migration.read(snapshot.folder / stored.folder))
    states = [f"{snapshot.manifest.models[stored.fit].folder}/00000001/states", "tables/states/write=layer"]
    fitted.table("states").write(snapshot.folder / states[1])
    snapshot.folder.delete(stored.folder)
    saved.write(
        fitted, snapshot.folder / stored.folder, fitted.record.mixes_at, [f"../../{name}" for name in states]
    )

    def mark(record):
        del record["smoothed_until"]
        record.update(format_version=2, from_format_1=True)

    edit_json(workspace / stored.folder / "model-00000001.json", mark)
    edit_json(
        max(workspace.glob("manifest/*.json")),
        lambda manifest: manifest["models"][stored.id].update(states=states),
    )


@pytest.mark.parametrize("updated_by_format_2", [False, True])
def test_the_first_write_stores_models_of_format_1_anew(tmp_path, updated_by_format_2):
    workspace = extract(1, tmp_path) / "workspace"
    folder = open_folder(workspace)
    old = Snapshot(folder)
    expected = {
        key: tables_of(migration.read(folder / model.folder)) for key, model in old.manifest.models.items()
    }
    if updated_by_format_2:
        update_as_format_2(workspace)
        assert (
            tables_of(migration.read(folder / old.current_model().folder)) == expected[old.current_model().id]
        )

    with transaction(folder) as write:
        pass
    fit, update = write.manifest.models.values()
    assert update.mixes[0] == fit.mixes[0]
    for stored in (fit, update):
        assert not migration.needs_conversion(folder / stored.folder)
        fitted = saved.read(folder / stored.folder)
        assert fitted.record.smoothed_until == fit.last_day
        assert tables_of(fitted) == expected[stored.id]


def test_files_that_a_run_points_to_outlast_the_conversion_but_not_forget(tmp_path):
    workspace = extract(1, tmp_path) / "workspace"
    stored = Snapshot(open_folder(workspace)).current_model()
    edit_json(
        max(workspace.glob("manifest/*.json")),
        lambda manifest: manifest["models"][stored.id].update(pinned=True),
    )
    pointed_to = [workspace / stored.folder / "00000001/users", workspace / stored.mixes[-1]]
    for name in ("a", "b", "c"):
        done("label", 1, name, "-w", workspace)
    assert all(path.exists() for path in pointed_to)
    assert not (workspace / stored.mixes[0]).exists()
    done("forget", rows(workspace, "users")[0]["user"], "-w", workspace)
    assert not any(path.exists() for path in pointed_to)


def surface():
    """A line for each public name, argument, flag and setting."""
    lines = {f"setting {key}" for key in (*KEYS, "spark.conf", "input.where")}
    lines |= {f"table {name}" for name in table_names()}
    main = typer.main.get_command(app)
    lines |= {f"topiclib {flag}" for option in main.params for flag in option.opts}
    for name, command in main.commands.items():
        for option in command.params:
            lines |= {f"topiclib {name} {flag}" for flag in option.opts + option.secondary_opts}
    for name in topiclib.__all__:
        lines.add(name)
        if name.endswith(("Error", "Warning")):
            continue
        exported = getattr(topiclib, name)
        members = {f"{name}.{key}": member for key, member in inspect.getmembers(exported) if key[0] != "_"}
        for label, member in ({name: exported} | members).items():
            lines |= {label, *argument_lines(label, member)}
    return lines


def argument_lines(label, member):
    arguments = inspect.signature(member).parameters.values() if callable(member) else ()
    for position, argument in enumerate(arguments):
        if argument.name != "self":
            prefix = "" if argument.kind is argument.KEYWORD_ONLY else f"{position}: "
            yield f"{label}({prefix}{argument.name})"


def test_the_public_surface_is_the_recorded_one():
    """Lines are added to surface.txt on purpose, and never leave it."""
    assert surface() == set((HERE / "surface.txt").read_text().splitlines())
