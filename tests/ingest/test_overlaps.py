"""Files that share lines or rows, or correct each other."""

import datetime as dt
import gzip
import json
import os
import random
from collections import Counter
from itertools import pairwise

import pandas as pd
import pytest

from tests.helpers import FIREFOX, PLAIN, counts, done, line, read, refused
from topiclib.core.settings import Settings
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.sources import samples

DAY = "2025-06-10"
NEXT_DAY = "2025-06-11"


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
    return [item for group in groups for item in group]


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
    rng = random.Random(seed)
    settings = [PLAIN]
    groups = a_log(rng)
    (tmp_path / "whole").write_text("".join(flat(groups)))
    logs = tmp_path / "logs"
    logs.mkdir()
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
    start = dt.datetime.fromisoformat(f"{DAY}T10:00")
    return "time,user,page\n" + "".join(
        f"{start + dt.timedelta(seconds=offset)},{user},/p\n" for offset in seconds
    )


def daily(day=DAY, **views):
    return "day,user,page,count\n" + "".join(f"{day},{user},/p,{count}\n" for user, count in views.items())


def answered(user):
    """It is read as a log."""
    return events(range(40), user).replace("page", "page,status").replace("/p", "/p,200")


def both(*tables):
    """One table with the rows of all, the last first."""
    return tables[-1] + "".join(table.partition("\n")[2] for table in tables[-2::-1])


def nights(folder, *files, settings=()):
    for number, (name, text) in enumerate(files):
        (folder / name).write_text(text)
        os.utime(folder / name, (10**9 + number,) * 2)
        done("ingest", folder / name, "-w", folder / "w", settings=settings)
    views = Counter()
    for (_, user, _), count in counts(folder / "w").items():
        views[user] += count
    return views


TWO_USERS = both(events(range(40)), events(range(40), "b"))
# name: (the first export, the name and content of the second, each user's views)
EXPORTS = {
    "downloaded again, newest first": (events(range(20)), "e (1).csv", events(range(29, -1, -1)), {"a": 30}),
    "a later period that overlaps": (events(range(40)), "f.csv", events(range(20, 60)), {"a": 60}),
    "an older, shorter one": (events(range(40)), "f.csv", events(range(15)), {"a": 40}),
    "a row less": (events(range(40)), "f.csv", events({*range(40)} - {7}), {"a": 40}),
    "a row less, under a like name": (events(range(40)), "e (1).csv", events({*range(40)} - {7}), {"a": 40}),
    "filtered": (TWO_USERS, "f.csv", events(range(40)), {"a": 40, "b": 40}),
    "the whole, after a filtered one": (events(range(40)), "f.csv", TWO_USERS, {"a": 40, "b": 40}),
    "a row taken back": (events(range(40)), "e.csv", events({*range(40)} - {7}), {"a": 39}),
    "a corrected part": (events(range(90)), "e.csv", events({*range(30, 60)} - {45}), {"a": 89}),
    "a corrected count": (daily(a=1, b=2, c=3), "e.csv", daily(a=1, b=5, c=3), {"a": 1, "b": 5, "c": 3}),
    "corrected ids": (events(range(40)), "e.csv", events(range(40), "b"), {"b": 40}),
    "corrected ids, in a later period": (
        events(range(40)),
        "e.csv",
        events(range(10, 50), "b"),
        {"a": 10, "b": 40},
    ),
    "cut within a second": (
        TWO_USERS,
        "e.csv",
        both(events(range(10, 60)), events(range(11, 60), "b")),
        {"a": 60, "b": 60},
    ),
    "the next period": (events(range(40)), "e.csv", events(range(40, 60)), {"a": 60}),
    "the next, with a late row": (
        events(range(40)),
        "e.csv",
        both(events([3], "b"), events(range(40, 60))),
        {"a": 60, "b": 1},
    ),
    "the next, from the same second": (
        events(range(40)),
        "e.csv",
        events(range(39, 60), "b"),
        {"a": 40, "b": 21},
    ),
    "the next, with a row sent again": (events(range(40)), "e.csv", events([3, *range(40, 60)]), {"a": 60}),
    "the period before, with a late row": (
        events(range(20, 60)),
        "e.csv",
        both(events(range(20)), events([55], "b")),
        {"a": 60, "b": 1},
    ),
    "the next day, with a late row": (
        daily(a=9),
        "e.csv",
        both(daily(b=1), daily(NEXT_DAY, b=9)),
        {"a": 9, "b": 10},
    ),
    "corrected ids, and a day more": (daily(a=9), "e.csv", both(daily(b=9), daily(NEXT_DAY, b=9)), {"b": 18}),
    "corrected ids, with statuses": (answered("a"), "e.csv", answered("b"), {"b": 40}),
    "more days, and the last one whole": (
        both(daily(a=1, b=2), daily(NEXT_DAY, a=1)),
        "f.csv",
        both(daily(a=1, b=2), daily(NEXT_DAY, a=1, b=4)),
        {"a": 2, "b": 6},
    ),
    "its sums by day": (TWO_USERS, "f.csv", daily(a=40, b=40), {"a": 40, "b": 40}),
    "other users": (events(range(20)), "f.csv", events(range(20), "b"), {"a": 20, "b": 20}),
    "another server": (events(range(0, 40, 2)), "f.csv", events(range(1, 40, 2)), {"a": 40}),
    "another separator": (events(range(20)), "f.csv", events(range(20)).replace(",", ";"), {"a": 20}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_a_second_export(tmp_path, name):
    first, *second, expected = EXPORTS[name]
    assert nights(tmp_path, ("e.csv", first), second, settings=[PLAIN]) == expected
    assert "Nothing new" in done("ingest", f"{tmp_path}/*.csv", "-w", tmp_path / "w").out
    done("remove", tmp_path / second[0], "-w", tmp_path / "w")
    alone = tmp_path / "alone"
    alone.mkdir()
    assert nights(tmp_path) == nights(alone, ("e.csv", first), settings=[PLAIN])


# name: two tables, whose equal rows could as well be different views
DOUBTFUL = {
    "days alone": (daily(a=1, b=1, c=1), daily(a=1, b=1)),
    "cut in turns": (events([*range(0, 40, 2), 21]), events(range(1, 40, 2))),
    "cut within a second": (events(range(20)), events(range(19, 40))),
    "each with rows of its own": (events({*range(40)} - {7}), events({*range(40)} - {9})),
    "other sums by day": (TWO_USERS, daily(a=40, b=7)),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_tables_that_could_add_or_merge_are_refused(tmp_path, name):
    for file, text in zip(("part-1.csv", "part-2.csv"), DOUBTFUL[name], strict=True):
        (tmp_path / file).write_text(text)
    message = refused("ingest", f"{tmp_path}/*.csv", "-w", tmp_path / "w")
    assert all(part in message for part in ("part-1.csv", "part-2.csv", "input.overlap"))


def test_a_dry_run_on_the_starts_of_tables_only_warns(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "LINES", 40)
    for name in ("all", "shuffled"):
        (tmp_path / f"{name}.csv").write_text(events(random.Random(name).sample(range(60), 60)))
    assert "a real run needs input.overlap" in done("ingest", tmp_path, "--dry-run").out
    done("ingest", tmp_path, "-w", tmp_path / "w")
    assert nights(tmp_path) == {"a": 60}


def test_the_whole_export_settles_two_filtered_ones(tmp_path):
    for name, missing in (("all", ()), ("one", {7}), ("other", {9})):
        (tmp_path / f"{name}.csv").write_text(events({*range(40)} - {*missing}))
    done("ingest", f"{tmp_path}/*.csv", "-w", tmp_path / "w")
    assert nights(tmp_path) == {"a": 40}


def test_a_choice_holds_when_the_file_grows(tmp_path):
    nights(
        tmp_path, ("app.csv", daily(a=1, b=1)), ("web.csv", daily(a=1, c=1)), settings=["input.overlap=add"]
    )
    assert nights(tmp_path, ("web.csv", daily(a=1, c=1, d=1))) == {"a": 2, "b": 1, "c": 1, "d": 1}


def test_an_export_that_is_put_back_or_read_again_counts_again(tmp_path):
    good = TWO_USERS
    bad = events(range(40))
    assert nights(tmp_path, ("e.csv", good), ("e.csv", bad)) == {"a": 40}
    assert nights(tmp_path, ("e.csv", good)) == {"a": 40, "b": 40}
    assert nights(tmp_path, ("f.csv", events({*range(40)} - {7})), settings=["input.overlap=replace"]) == {
        "a": 39
    }
    done("ingest", tmp_path / "e.csv", "--again", "-w", tmp_path / "w")
    assert nights(tmp_path) == {"a": 40, "b": 40}


def test_a_day_that_an_export_written_over_could_correct_or_add_to_is_refused(tmp_path):
    nights(tmp_path, ("e.csv", daily(a=4)))
    (tmp_path / "e.csv").write_text(both(daily(b=9), daily(NEXT_DAY, b=9)))
    assert "e.csv and its earlier version" in refused("ingest", tmp_path / "e.csv", "-w", tmp_path / "w")


@pytest.mark.parametrize("first", ["e.csv", "*.csv"])
def test_a_table_that_was_moved_away_is_not_written_over(tmp_path, first):
    nights(tmp_path, ("e.csv", TWO_USERS))
    (tmp_path / "e.csv").rename(tmp_path / "e.1.csv")
    (tmp_path / "e.csv").write_text(events(range(40)))
    done("ingest", f"{tmp_path}/{first}", "-w", tmp_path / "w")
    done("ingest", f"{tmp_path}/*.csv", "-w", tmp_path / "w")
    assert nights(tmp_path) == {"a": 40, "b": 40}


def test_logs_at_one_path_always_merge(tmp_path):
    logs = [("a.log", line(client=client)) for client in ("192.0.2.1", "192.0.2.2")]
    assert len(nights(tmp_path, *logs, settings=["input.overlap=replace"])) == 2


def precise_views(rng):
    """With reloads within a second, and equal rows."""
    start = dt.datetime.fromisoformat(DAY)
    times = [start + dt.timedelta(microseconds=rng.randrange(2 * 10**9)) for _ in range(300)]
    frame = pd.DataFrame(
        {
            "time": times,
            "ip": [f"192.0.2.{rng.randrange(3)}" for _ in times],
            "path": rng.choices(["/a", "/b"], k=300),
        }
    )
    reloads = frame[:30].assign(time=frame["time"][:30] + dt.timedelta(milliseconds=400))
    return pd.concat([frame, frame[30:40], reloads])


@pytest.mark.parametrize("is_a_log", [False, True])
@pytest.mark.parametrize(
    ("unit", "how", "written"),
    [
        ("us", "floor", None),
        ("ms", "round", None),
        ("s", "floor", None),
        ("s", "round", None),
        ("min", "floor", "%F %R"),
    ],
)
def test_parquet_beside_its_csv(tmp_path, unit, how, written, is_a_log):
    frame = precise_views(random.Random(0))
    frame = frame.assign(status=200, agent=FIREFOX) if is_a_log else frame
    frame.to_parquet(tmp_path / "t.parquet")
    coarser = frame.assign(time=getattr(frame["time"].dt, how)(unit))
    coarser.to_csv(tmp_path / "t.csv", index=False, date_format=written)
    output = done("ingest", f"{tmp_path}/t.*", "-w", tmp_path / "w", settings=[PLAIN]).out
    assert ("access log in Parquet" in output) == is_a_log
    assert nights(tmp_path) == frame["ip"].value_counts().to_dict()


def test_padded_names_are_the_same_in_every_format(tmp_path):
    frame = pd.DataFrame(
        {"time": [f"{DAY} 10:00:{second:02}" for second in range(5)], "user": "a  ", "page": "/p\xa0"}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    done("ingest", f"{tmp_path}/t.*", "-w", tmp_path / "w")
    assert counts(tmp_path / "w") == {(DAY, "a", "/p"): 5}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda text: json.dumps({"log": text, "stream": "stdout", "time": f"{DAY}T12:00:00Z"}) + "\n",
        lambda text: json.dumps({"MESSAGE": text.strip(), "_PID": "7"}) + "\n",
        lambda text: f"{DAY}T12:00:00.5Z stdout F {text}",
        lambda text: f"Jun 10 12:00:00 web nginx[7]: {text}",
        lambda text: f"web-1  | {text}",
    ],
)
def test_a_log_beside_its_wrapped_copy(tmp_path, wrap):
    lines = flat(a_log(random.Random(0)))
    nights(
        tmp_path,
        ("a.log", "".join(lines[:400])),
        ("b.log", "".join(map(wrap, lines[200:]))),
        settings=[PLAIN],
    )
    (tmp_path / "whole").write_text("".join(lines))
    assert counts(tmp_path / "w") == read(tmp_path / "whole", Settings())[0]


def test_a_document_in_two_files_counts_once_in_any_number_of_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 5)
    rows = [f"2017,tea{letter} pot{letter}\n" for letter in "abcdefghijklmnopqrst"]
    views = nights(
        tmp_path,
        ("a.csv", "year,text\n" + "".join(rows[:15])),
        ("b.csv", "year,text\n" + "".join(rows[::-1])),
    )
    assert list(views.values()) == [2] * 20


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
