import io
import json
import subprocess
import sys
import time

import pyarrow as pa
import pytest

from tests.helpers import contents, refused
from topiclib import TopiclibError
from topiclib.core.formatting import printable
from topiclib.core.settings import Settings
from topiclib.files import lease
from topiclib.files.opening import open_folder
from topiclib.storage import export, model_store
from topiclib.storage.manifest import FitSettings, StoredModel
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction

DYING_WRITER = """
import os, sys
from topiclib.files.opening import open_folder
from topiclib.storage.writing import transaction
with transaction(open_folder(sys.argv[1])) as write:
    write.folder.write(f"models/{write.id}/file", b"x")
    os._exit(9)
"""


def add_model(write, pin=False):
    write.folder.write(f"models/{write.id}/file", b"x")
    model = StoredModel(
        id=write.id, folder=f"models/{write.id}", fit=write.id, last_day="2025-01-01", mixes=[],
        recipe=FitSettings.of(Settings()), pinned=pin,
    )  # fmt: skip
    write.manifest = write.manifest.changed(
        models=write.manifest.models | {write.id: model}, chain=[write.id]
    )
    model_store.keep_only(write, set())


def committed(folder, pin=False):
    with transaction(folder) as write:
        add_model(write, pin)
    return write.id


def test_a_write_is_seen_only_once_committed(tmp_path):
    folder = open_folder(tmp_path)
    first = committed(folder)
    with transaction(folder) as write:
        add_model(write)
        assert Snapshot(folder).current_model().id == first
    assert Snapshot(folder).current_model().id == write.id


def test_an_interrupted_write_leaves_nothing(tmp_path):
    folder = open_folder(tmp_path)
    committed(folder)
    before = contents(tmp_path)

    def interrupted():
        with transaction(folder) as write:
            add_model(write)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == before


def test_cleaning_keeps_the_last_two_what_is_pinned_and_what_is_not_ours(tmp_path):
    folder = open_folder(tmp_path)
    pinned = committed(folder, pin=True)
    assert subprocess.run([sys.executable, "-c", DYING_WRITER, tmp_path]).returncode == 9
    assert len(list(tmp_path.glob("models/*"))) == 2
    folder.write("models/mine/notes", b"")
    later = [committed(folder) for _ in range(3)]
    assert {path.name for path in tmp_path.glob("models/*")} == {pinned, *later[1:], "mine"}
    assert (folder / "manifest").list() == ["00000003.json", "00000004.json"]


def test_all_that_a_manifest_names_is_synced_before_anything_older_goes(tmp_path):
    """By the calls that the process makes, as Python's audit hook reports them."""
    script = """
import os, sys
from pathlib import Path
from tests.storage.test_workspace import add_model, committed, open_folder, transaction
folder = open_folder(sys.argv[1])
committed(folder), committed(folder)
sync = os.fsync
os.fsync = lambda descriptor: print(end=f"sync {os.fstat(descriptor).st_ino}\\n") or sync(descriptor)
sys.addaudithook(lambda event, args: event in ("os.link", "shutil.rmtree") and print(event, *args[:2]))
with transaction(folder) as write:
    add_model(write)
    (folder.path / f"models/{write.id}/by-spark").write_text("x")
"""
    calls = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True).stdout
    before, _, after = calls.partition("manifest/00000003.json")
    model = tmp_path / Snapshot(open_folder(tmp_path)).current_model().folder
    for path in (model.parent, model, *model.iterdir()):
        assert f"sync {path.stat().st_ino}\n" in before, path
    synced, deleted, _ = after.partition(f"shutil.rmtree {tmp_path}/models/")
    assert deleted
    assert f"sync {(tmp_path / 'manifest').stat().st_ino}\n" in synced


def test_a_second_writer_is_refused(tmp_path):
    folder = open_folder(tmp_path)
    with transaction(folder), pytest.raises(TopiclibError, match="another command is writing"):
        committed(folder)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 5)


@pytest.mark.usefixtures("short_lease")
def test_a_lease_refuses_a_second_writer_and_ends(tmp_path):
    folder = open_folder(tmp_path)
    with lease.acquire(folder) as check:
        time.sleep(0.1)
        with pytest.raises(TopiclibError, match="another command is writing"), lease.acquire(folder):
            pass
        check()
    assert folder.list() == []


@pytest.mark.usefixtures("short_lease")
def test_a_silent_holder_loses_its_lease_and_cannot_commit(tmp_path, monkeypatch):
    folder = open_folder(tmp_path)
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 1000)
    with lease.acquire(folder) as stalled:
        time.sleep(0.1)
        monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.02)
        monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
        with lease.acquire(folder) as check:
            for _ in range(3):
                with pytest.raises(TopiclibError, match="another has taken over"):
                    stalled()
                check()


def test_a_lost_manifest_does_not_cost_the_tables(tmp_path):
    folder = open_folder(tmp_path)
    orphan = committed(folder)
    folder.delete("manifest")
    for _ in range(3):
        committed(folder)
    assert (tmp_path / f"models/{orphan}/file").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps({"format_version": 99}), "upgrade topiclib"),
        ("{", "damaged"),
        (json.dumps({"format_version": 1, "written_by": "topiclib 9.0", "chain": 1}), "is from topiclib 9.0"),
    ],
)
def test_an_unreadable_manifest_is_refused(tmp_path, text, cause):
    open_folder(tmp_path).write("manifest/00000001.json", text.encode())
    assert cause in refused("fit", "-w", tmp_path)
    assert cause in refused("export", "counts", "-w", tmp_path)


def test_visitors_text_stays_text():
    stream = io.BytesIO()
    export.to_csv([pa.record_batch({"page": ["=1+1", "@a", "-2+3", "\r=1", "-5", '/a,"b"']})], stream)
    assert stream.getvalue().decode() == 'page\n"\'=1+1"\n"\'@a"\n"\'-2+3"\n"\'\r=1"\n"-5"\n"/a,""b"""\n'
    assert printable("/é\x1b[2J\n") == r"/é\x1b[2J\n"
