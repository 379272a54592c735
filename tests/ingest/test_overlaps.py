"""Files that share lines or rows, or correct each other."""

import datetime as dt
import gzip
import os
import random
from itertools import pairwise

import pytest

from tests.helpers import FIREFOX, PLAIN, counts, done, line, read, refused
from topiclib.settings import Settings

DAY = "2025-06-10"


def a_log(rng):
    """Three days of readers, some of whom reload within a second, and of robots that show it late."""
    lines = []
    for second in sorted(rng.sample(range(3 * 86_400), 400)):
        time = f"{dt.datetime(2025, 6, 10) + dt.timedelta(seconds=second):%d/%b/%Y:%H:%M:%S} +0000"
        client = rng.randrange(12)
        pages = ["/a", "/b", "/c.pdf", "/d.css", "/gone"] + ["/robots.txt"] * (client < 2)
        page = rng.choice(pages)
        status = {"/gone": 404, "/c.pdf": rng.choice([200, 206, 206])}.get(page, 200)
        agent = rng.choice([FIREFOX] * 9 + ["curl/8"])
        lines.append(
            [line(page, f"192.0.2.{client}", time=time, status=status, agent=agent)]
            * rng.choice([1, 1, 1, 3])
        )
    return lines


def flat(groups):
    return [one for group in groups for one in group]


def cut_up(rng, groups):
    """Pieces that cover the log and overlap anyhow. One of them holds all the equal lines of a second."""
    edges = [0, *sorted(rng.sample(range(1, len(groups)), rng.randint(1, 6))), len(groups)]
    pieces = [flat(groups[max(start - rng.choice([0, 1, 60]), 0) : end]) for start, end in pairwise(edges)]
    lines = flat(groups)
    for _ in range(rng.randint(1, 4)):
        start = rng.choice([0, rng.randrange(len(lines))])
        pieces.append(lines[start : rng.randint(start + 20, len(lines) + 20)])
    rng.shuffle(pieces)
    return pieces


@pytest.mark.parametrize("seed", range(12))
def test_any_cuts_of_a_log_give_the_counts_of_the_whole(tmp_path, seed):
    rng, settings = random.Random(seed), [PLAIN]
    groups = a_log(rng)
    (tmp_path / "whole").write_text("".join(flat(groups)))
    (logs := tmp_path / "logs").mkdir()
    for piece in cut_up(rng, groups):
        content = "".join(piece).replace("\n", rng.choice(["\n", "\r\n"])).encode()
        path = logs / rng.choice(["access.log", f"{rng.random()}.log"])
        if path.exists():
            done("ingest", logs, "-w", tmp_path / "w", settings=settings)
        path.write_bytes(rng.choice([bytes, gzip.compress])(content))
        if rng.random() < 0.5:
            done("ingest", rng.choice([logs, path]), "-w", tmp_path / "w", settings=settings)
    done("ingest", logs, "-w", tmp_path / "w", settings=settings)
    assert counts(tmp_path / "w") == read(tmp_path / "whole", Settings())[0]


def events(seconds, user="a"):
    return "time,user,page\n" + "".join(f"{DAY}T10:{at // 60:02}:{at % 60:02},{user},/p\n" for at in seconds)


def daily(**views):
    return "day,user,page,count\n" + "".join(f"{DAY},{user},/p,{count}\n" for user, count in views.items())


def nights(folder, *files, settings=()):
    for number, (name, text) in enumerate(files):
        (folder / name).write_text(text)
        os.utime(folder / name, (10**9 + number,) * 2)
        done("ingest", folder / name, "-w", folder / "w", settings=settings)
    return {user: count for (_, user, _), count in counts(folder / "w").items()}


# name: (the first export, the name and content of the second, each user's views)
EXPORTS = {
    "downloaded again, newest first": (events(range(20)), "e (1).csv", events(range(29, -1, -1)), {"a": 30}),
    "a later period that overlaps": (events(range(40)), "f.csv", events(range(20, 60)), {"a": 60}),
    "an older, shorter one": (events(range(40)), "f.csv", events(range(15)), {"a": 40}),
    "a row taken back": (events(range(40)), "f.csv", events({*range(40)} - {7}), {"a": 39}),
    "a corrected part": (events(range(90)), "f.csv", events({*range(30, 60)} - {45}), {"a": 89}),
    "a corrected count": (daily(a=1, b=2, c=3), "e.csv", daily(a=1, b=5, c=3), {"a": 1, "b": 5, "c": 3}),
    "other users": (events(range(20)), "f.csv", events(range(20), "b"), {"a": 20, "b": 20}),
    "another server": (events(range(0, 40, 2)), "f.csv", events(range(1, 40, 2)), {"a": 40}),
    "another separator": (events(range(20)), "f.csv", events(range(20)).replace(",", ";"), {"a": 20}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_second_export(tmp_path, name):
    first, *second, expected = EXPORTS[name]
    assert nights(tmp_path, ("e.csv", first), second) == expected
    assert "Nothing new" in done("ingest", f"{tmp_path}/*.csv", "-w", tmp_path / "w").out


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("add", {"a": 2, "b": 7, "c": 3, "d": 1}),
        ("replace", {"a": 1, "b": 5, "d": 1}),
        ("merge", {"a": 1, "b": 2, "c": 3, "d": 1}),
    ],
)
def test_what_cannot_be_told_is_refused_until_a_setting_decides(tmp_path, choice, expected):
    before = nights(tmp_path, ("app.csv", daily(a=1, b=2, c=3)))
    (tmp_path / "web.csv").write_text(daily(a=1, b=5, d=1))
    message = refused("ingest", tmp_path / "web.csv", "-w", tmp_path / "w")
    assert all(part in message for part in ("app.csv", "web.csv", "input.overlap"))
    assert nights(tmp_path) == before
    assert (
        nights(tmp_path, ("web.csv", daily(a=1, b=5, d=1)), settings=[f"input.overlap={choice}"]) == expected
    )


def test_a_removed_file_gives_its_lines_back_to_their_other_holder(tmp_path):
    lines = [line(f"/{number}", time=f"10/Jun/2025:12:00:{number:02} +0000") for number in range(6)]
    nights(tmp_path, ("a.log", "".join(lines[:4])), ("b.log", "".join(lines[2:])))
    done("remove", tmp_path / "a.log", "-w", tmp_path / "w")
    assert sorted(page for *_, page in counts(tmp_path / "w")) == ["/2", "/3", "/4", "/5"]
