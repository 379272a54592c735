"""The workers' arithmetic on columns, against plain Python."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa

from tests.helpers import FIREFOX, PLAIN, counts, done, line, read, rows
from topiclib.core.settings import Settings
from topiclib.files.opening import open_folder
from topiclib.ingest import columns, splitting
from topiclib.ingest.engine import IngestEngine
from topiclib.storage import user_groups
from topiclib.storage.workspace import Snapshot

PAGES = ["/", "/a", "/B", "/é", "/z", "/\U0001f600", "/\uff5e"]


def test_groups_of_keys_too_large_to_multiply():
    rng = np.random.default_rng(0)
    keys = rng.choice([-(2**31), 0, 7, 2**31 - 1], (5, 2000))
    groups = columns.Groups(*keys)
    expected = Counter(map(tuple, keys.T))
    distinct = list(map(tuple, keys.T[groups.representatives()]))
    assert list(zip(distinct, groups.sums(np.ones(2000)), strict=True)) == sorted(expected.items())
    assert [distinct[number] for number in groups.group_ids()] == list(map(tuple, keys.T))


def test_rows_are_split_by_a_key_in_their_order():
    rows = pa.record_batch({"key": [300, 0, 300, 7], "page": columns.text(["a", "b", "c", "d"])})
    positions = splitting.positions_by(rows, "key", mask=np.array([True, True, True, False]))
    assert [(key, list(part)) for key, part in positions.items()] == [(0, [1]), (300, [0, 2])]
    pages = {key: part["page"].dictionary.to_pylist() for key, part in splitting.split_by(rows, "key")}
    assert pages == {0: ["b"], 7: ["d"], 300: ["a", "c"]}
    assert not list(splitting.split_by(rows[:0], "key"))


def test_a_rule_runs_once_for_each_distinct_value():
    left = ["a", None, "a", "b", None, "a"]
    right = ["x", "x", "x", "x", "x", "y"]
    calls = []

    def rule(*pair):
        calls.append(pair)
        return str(pair)

    texts = columns.map_distinct(rule, columns.text(left), columns.text(right)).text().to_pylist()
    assert texts == list(map(str, zip(left, right, strict=True)))
    assert len(calls) == len(set(calls)) == 4


def test_days_in_several_parts_hold_the_same(tmp_path, monkeypatch):
    rng = random.Random(0)
    expected = Counter()
    for name in ("a", "b"):
        views = [
            (rng.randrange(10, 13), f"192.0.2.{rng.randrange(40)}", rng.choice(PAGES)) for _ in range(600)
        ]
        expected.update((f"2025-06-{day}", user, page) for day, user, page in views)
        text = (
            line(page, user, time=f"{day}/Jun/2025:12:00:00 +0000", extra=f" {name}")
            for day, user, page in views
        )
        (tmp_path / name).write_text("".join(text))
    whole = tmp_path / "whole"
    parted = tmp_path / "parted"
    done("ingest", tmp_path / "a", tmp_path / "b", "-w", whole, settings=[PLAIN])
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 5)
    monkeypatch.setattr(columns, "DECODED_ROWS", 7)
    for name in ("b", "a"):
        done("ingest", tmp_path / name, "-w", parted, settings=[PLAIN])

    def contents(workspace):
        days = Snapshot(open_folder(workspace)).manifest.days
        totals = {day: (stored.rows, stored.digest, stored.users) for day, stored in days.items()}
        return totals, sorted(tuple(row.values()) for row in rows(workspace, "hyperedges"))

    assert counts(parted) == counts(whole) == expected
    in_one_pass = contents(whole)
    monkeypatch.setattr(user_groups, "ROWS_AT_ONCE", 50)
    assert contents(parted) == in_one_pass
    assert max(len(list(day.glob("part-*"))) for day in parted.glob("tables/counts/*/day=*")) > 1

    before = contents(whole)[0]
    (tmp_path / "c").write_text(line(time="11/Jun/2025:12:00:00 +0000"))
    done("ingest", tmp_path / "c", "-w", whole)
    assert [day.day for day, total in contents(whole)[0].items() if total[1] != before[day][1]] == [11]


def test_users_behind_a_proxy_stay_and_still_tell_of_it(tmp_path):
    crowd = (line(agent=f"{FIREFOX}{number % 9}", extra=f' "-" "v=id{number}"') for number in range(80))
    (tmp_path / "log").write_text("".join(crowd) + line())
    _, result = read(tmp_path / "log", Settings(users={"cookie": "v"}))
    assert result.lines == {"view": 80, "robot that keeps changing its agent": 1}
