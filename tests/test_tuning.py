"""A command tunes its own processes, and the library leaves its caller's alone."""

import os
import subprocess
import sys

import pytest

COMMAND = "from topiclib.cli import main; main(['--version'])"
LIBRARY = "from topiclib import LDA"
SHOW_POOL = "import pyarrow; print(pyarrow.default_memory_pool().backend_name)"


@pytest.mark.parametrize(
    ("start", "chosen", "is_tuned"),
    [(COMMAND, None, True), (COMMAND, "mimalloc", False), (LIBRARY, None, False)],
)
def test_only_a_command_chooses_the_allocator_and_only_if_nobody_has(start, chosen, is_tuned):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("ARROW_")}
    if chosen:
        environment["ARROW_DEFAULT_MEMORY_POOL"] = chosen
    script = f"{start}; {SHOW_POOL}"
    pool = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()[-1]
    assert (pool == "system") == is_tuned
