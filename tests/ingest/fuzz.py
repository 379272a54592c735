"""Feeds damaged files to the parsers, for longer than the tests can: python -m tests.ingest.fuzz SEED ROUNDS

A fault is an error other than a refusal, a line that is not accounted for, or a parser that takes too long.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.helpers import read
from tests.ingest import writers
from tests.ingest.captured import capture
from topiclib.core import settings
from topiclib.core.errors import InputError
from topiclib.files.folder import LocalFolder
from topiclib.ingest.formats.recognition import recognise
from topiclib.ingest.sources.fingerprints import fingerprint
from topiclib.ingest.sources.locations import Location

FORMATS = (writers.OWN_FORMAT, capture.NGINX["nginx-own.log"], capture.APACHE["apache-own.log"])
RULES = (
    {},
    {
        "users": {"cookie": "visitor", "with_agent": True, "trusted_proxies": ["198.18.0.0/16"]},
        "pages": {"keep_query": ["q"], "keep_host": True, "keep_fragment": True, "rewrite": [r"\d+ -> :id"]},
    },
)
LONGEST = (40, 40, 3000, 200_000)  # times that a piece of a line is repeated
SECONDS_PER_FILE = 5


def sound_files(rng, count):
    files = {name: writers.as_lines(name, writers.random_views(rng, count)) for name in writers.LINES}
    files |= {log.name: log.read_bytes() * (count // 20 + 1) for log in capture.HERE.glob("*.log")}
    return files | {"events.csv": writers.as_csv(writers.random_views(rng, count), ",")}


def recognise_damaged(rng, folder, options):
    """Files whose first lines are damaged too."""
    outcomes = Counter()
    for name, content in sound_files(rng, 5).items():
        for longest in LONGEST * 5:
            lines = content.splitlines(keepends=True)[:5]
            lines = [writers.damaged(rng, line, longest) if rng.random() < 0.5 else line for line in lines]
            (folder / name).write_bytes(b"".join(lines))
            start = time.perf_counter()
            try:
                recognise(fingerprint(Location(name, LocalFolder(folder / name))), options)
                outcomes["recognised"] += 1
            except InputError:
                outcomes["refused"] += 1
            assert time.perf_counter() - start < SECONDS_PER_FILE, folder / name
    return outcomes


def read_damaged(rng, folder, options):
    """Files that start well."""
    lengths = {}
    for name, content in sound_files(rng, 1500).items():
        lines = content.splitlines(keepends=True)
        longest = rng.choices(LONGEST, weights=(45, 45, 8, 2), k=len(lines))
        longest = [min(times, 500) for times in longest] if name.endswith(".csv") else longest  # of columns
        broken = b"".join(
            writers.damaged(rng, *pair).rstrip() + b"\n" for pair in zip(lines[250:], longest, strict=False)
        )
        if name.startswith("events"):  # tables are refused whole for these
            broken = broken.decode(errors="ignore").replace('"' * name.endswith(".csv"), "").encode()
        (folder / name).write_bytes(b"".join(lines[:250]) + broken)
        lengths[name] = 250 + broken.count(b"\n")
    _, result = read(folder, options)
    accounted = Counter()
    for account in result.entries:
        accounted[account.source.file.rpartition("/")[2]] += account.lines
    assert accounted == lengths, folder
    return Counter({reason.value: lines for reason, lines in result.lines.items()})


def main(seed, rounds):
    folder = Path(tempfile.mkdtemp(prefix="topiclib-fuzz-"))  # kept, to look at a fault
    (folder / "in").mkdir()
    for number in range(seed, seed + rounds):
        rng = random.Random(number)
        start = time.perf_counter()
        columns = {name: name for name in ("time", "user", "page")}
        options = settings.Settings(
            input={"log_format": FORMATS, "columns": columns, "date_order": "day-first", "max_rejected": 1},
            **RULES[number % len(RULES)],
        )
        outcomes = recognise_damaged(rng, folder / "in", options)
        middle = time.perf_counter()
        outcomes += read_damaged(rng, folder / "in", options)
        print(f"seed {number}, {middle - start:.0f} + {time.perf_counter() - middle:.0f} s: {outcomes}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
