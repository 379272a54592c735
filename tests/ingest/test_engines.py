"""Both engines store the same tables, wherever the inputs and the workspace lie."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys

import pytest

from tests.helpers import PLAIN, done, line, refused, rows
from tests.ingest import test_formats, test_logs, test_text, writers
from topiclib.core.catalogue import TITLES
from topiclib.engines import processes
from topiclib.files.opening import open_folder
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.sources import splits
from topiclib.storage.workspace import Snapshot

pytestmark = pytest.mark.long

TABLES = ("counts", "hyperedges", "visits", "document_labels", "ingest", "rejects")
SETTINGS = [PLAIN, "input.max_rejected=1"]


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """Logs with every case, then files that overlap those, then tables with titles and labels."""
    folders, rng = [tmp_path_factory.mktemp("night") for _ in range(3)], random.Random(0)
    cases = "".join(text for lines, _, _ in test_logs.CASES.values() for text in lines if len(text) < 1000)
    (folders[0] / "cases.log").write_bytes((line() + cases).encode(errors="surrogateescape"))
    for name in ("fields that change", "split by containerd", "a key that comes late"):
        (folders[0] / name).write_text(test_formats.CASES[name][0])
    lines = writers.as_lines("combined", writers.random_views(rng, 300)).splitlines(keepends=True)
    (folders[0] / "a.log.gz").write_bytes(gzip.compress(b"".join(lines[:200])))
    (folders[1] / "b.log").write_bytes(b"".join(lines[100:]).replace(b"\n", b"\r\n") + lines[0][:70])
    (folders[2] / "text.csv").write_text(test_text.as_csv(",", "\n"))
    events = (
        {"day": "2025-06-10", "user": f"u{n % 7}", "page": f"p{n % 5}", "title": f"T{n % 3}", "label": n % 2}
        for n in range(200)
    )
    (folders[2] / "events.jsonl").write_text("".join(json.dumps(event) + "\n" for event in events))
    return folders


def stored(nights, workspace, engine, prefix="", folder=None):
    for night in nights:
        labels = ["input.columns.label=label"] if night == nights[-1] else []
        said = done("ingest", f"{prefix}{night}", "-w", workspace, settings=[*SETTINGS, *labels, engine]).err
    done("remove", "a.log.gz", "-w", workspace, settings=[engine])
    found = {}
    for table in TABLES:
        own = (
            row | {"source": "", "file": row.get("file", "").rpartition("/")[2]}
            for row in rows(workspace, table)
        )
        found[table] = sorted(tuple(row.values()) for row in own)
    snapshot = Snapshot(open_folder(folder or workspace))
    found["titles"] = sorted(tuple(row.values()) for row in snapshot.rows(TITLES))
    days = snapshot.manifest.days
    return found | {"days": {day: (one.rows, one.digest) for day, one in days.items()}}, said


@pytest.fixture(scope="module")
def expected(nights, tmp_path_factory):
    found, _ = stored(nights, tmp_path_factory.mktemp("w"), "engine=local")
    assert all(found.values())
    return found


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(splits, "TASK_BYTES", 1 << 16)
    monkeypatch.setattr(splits, "MIN_TASK_BYTES", 1)
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 3)


def test_several_processes(nights, expected, tmp_path, small_parts, monkeypatch):
    monkeypatch.setattr(processes, "WORTH_PROCESSES", 0)
    monkeypatch.setattr("topiclib.ingest.engine.available_cores", lambda: 2)
    assert stored(nights, tmp_path, "engine=local")[0] == expected


def test_spark(spark, nights, expected, tmp_path, small_parts):
    found, said = stored(nights, tmp_path, "engine=spark")
    assert found == expected
    assert "on Spark" in said


@pytest.mark.classic
def test_spark_where_only_hadoop_reaches_the_files(spark, nights, expected, tmp_path):
    for conf in (spark.conf, spark._jsc.hadoopConfiguration()):
        conf.set("fs.viewfs.mounttable.engines.linkFallback", "file:///")
    found, said = stored(nights, f"viewfs://engines{tmp_path}", "engine=auto", "viewfs://engines", tmp_path)
    assert found == expected
    assert "on Spark" in said


def test_a_refusal_comes_back_from_an_executor(spark, tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(line().encode() * 100)[:-20])
    (tmp_path / "t.csv").write_text('year,text\n2017,tea\n2018,"open\n2019,"tea"\n')
    for name, cause in (("a.gz", "truncated or damaged"), ("t.csv", "starts on line 3")):
        assert cause in refused("ingest", tmp_path / name, "-w", tmp_path / "w", settings=["engine=spark"])


def test_a_whole_run_needs_no_java_and_no_locale(tmp_path):
    done("simulate", tmp_path / "site", "--users=100", "--days=8")
    (tmp_path / "text.csv").write_text("year,text\n2017,the tea\n")
    environment = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": str(tmp_path)}
    environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}  # as under cron
    assert not shutil.which("java", path=environment["PATH"])
    for arguments in (["run", "site/logs", "-w", "w"], ["ingest", "text.csv", "-w", "t"]):
        command = [sys.executable, "-m", "topiclib", *arguments]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "w/report.html").stat().st_size > 10_000
    assert [row["page"] for row in rows(tmp_path / "t", "counts")] == ["tea"]
