"""Spark Connect, in processes of their own: one that has used it can start no classic session."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.helpers import counts, free_port, line
from tests.servers import connect_server

pytestmark = [
    pytest.mark.classic,
    pytest.mark.skipif(
        not (find_spec("pyspark.sql.classic") and find_spec("grpc")), reason="needs Spark 4 and gRPC"
    ),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect")) as address:
        yield address


def test_what_must_hold_on_any_session(server):
    tests = Path(__file__).with_name("test_sessions.py")
    arguments = ["-q", "--tb=short", "-p", "no:cacheprovider", "-m", "not slow", f"--connect={server}", tests]
    subprocess.run([sys.executable, "-m", "pytest", *arguments], check=True)


def test_a_command_connects_by_its_setting_and_names_what_it_cannot_do(server, tmp_path):
    def ingest(what, address):
        words = [sys.executable, "-m", "topiclib", "ingest", what, f"--set=spark.remote={address}"]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "log").write_text(line())
    dead = ingest("log", f"sc://127.0.0.1:{free_port()}/;token=hunter2")
    assert (dead.returncode, "hunter2" in dead.stderr) == (1, False)
    assert "no Spark Connect server answers" in dead.stderr
    assert "Spark Connect does not offer" in ingest("viewfs://logs/", server).stderr
    assert "on Spark" in ingest("log", server).stderr
    assert len(counts(tmp_path / "workspace")) == 1
