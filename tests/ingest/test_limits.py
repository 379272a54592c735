"""Input past a limit is refused by a process whose memory and processor time are capped."""

import gzip
import json
import os
import resource
import subprocess
import sys

import pytest

from topiclib.core.errors import InputError
from topiclib.core.settings import MAX_PAGES
from topiclib.corpus.data import Pruning

PAST = {
    "a line of 4 GiB": (lambda: gzip.compress(b"a" * 2**24) * 256, "past the limit of 16 MiB"),
    "deep JSON": (lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "nested past the limit of 999 levels"),
    "many keys": (
        lambda: json.dumps(dict.fromkeys(range(10_001))).encode(),
        "more than 10,000 different keys",
    ),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit(tmp_path, name):
    content, cause = PAST[name]
    (tmp_path / "input").write_bytes(content())
    command = [sys.executable, "-m", "topiclib", "ingest", tmp_path / "input", "-w", tmp_path / "w"]
    small = {"OMP_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}  # which reserve little up front
    result = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=cap, env=os.environ | small, check=False
    )
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr


def test_a_vocabulary_past_the_limit():
    Pruning().check_size(MAX_PAGES)
    with pytest.raises(InputError, match="more than 2,000,000 pages"):
        Pruning().check_size(MAX_PAGES + 1)
