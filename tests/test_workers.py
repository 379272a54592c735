"""Worker processes, as a user's own script starts them."""

import subprocess
import sys

import pytest

from tests.helpers import line

PRELUDE = """
import sys

with open("runs.txt", "a") as runs:
    runs.write("run\\n")
"""
USES_WORKERS = """
import os
from contextlib import closing

from topiclib.core.processes import Workers

main_module = sys.modules["__main__"]
with closing(Workers(2)) as workers:
    assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]
    assert workers.map(os.path.basename, ["a/b"]) == ["b"]
assert sys.modules["__main__"] is main_module
"""
RUNS_A_COMMAND = """
from topiclib import cli

cli.main(["run", "access.log", "-w", "workspace", "--set", "evaluate.in_run=false"])
"""


def run_unguarded(folder, body, arguments):
    """Runs a script that has no `if __name__ == "__main__"`, and returns how often its top level ran."""
    (folder / "script.py").write_text(PRELUDE + body)
    process = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return len((folder / "runs.txt").read_text().splitlines())


@pytest.mark.parametrize("arguments", [["script.py"], ["-m", "script"]], ids=["file", "module"])
def test_workers_do_not_run_the_main_script_again(tmp_path, arguments):
    assert run_unguarded(tmp_path, USES_WORKERS, arguments) == 1


@pytest.mark.slow
def test_a_script_without_a_guard_can_run_a_command(tmp_path):
    views = (line(f"/{(user + step) % 12}", f"192.0.2.{user}") for user in range(1, 40) for step in range(4))
    (tmp_path / "access.log").write_text("".join(views))
    assert run_unguarded(tmp_path, RUNS_A_COMMAND, ["script.py"]) == 1
