"""The workers' arithmetic on columns, against plain Python."""

import random
from collections import Counter

import numpy as np

from tests.helpers import FIREFOX, PLAIN, counts, done, line, read, rows
from topiclib.core.settings import Settings
from topiclib.files.opening import open_folder
from topiclib.ingest import columns
from topiclib.ingest.engines.base import IngestEngine
from topiclib.storage import hyperedges
from topiclib.storage.workspace import Snapshot

PAGES = ["/", "/a", "/B", "/é", "/z", "/\U0001f600", "/\uff5e"]


def test_groups_of_keys_too_large_to_multiply():
    rng = np.random.default_rng(0)
    keys = rng.choice([-(2**31), 0, 7, 2**31 - 1], (5, 2000))
    groups, expected = columns.Groups(*keys), Counter(map(tuple, keys.T))
    found = list(map(tuple, keys.T[groups.rows()]))
    assert list(zip(found, groups.sums(np.ones(2000)), strict=True)) == sorted(expected.items())
    assert [found[number] for number in groups.numbers()] == list(map(tuple, keys.T))


def test_a_rule_runs_once_for_each_distinct_value():
    left, right, calls = ["a", None, "a", "b", None, "a"], ["x", "x", "x", "x", "x", "y"], []

    def rule(*pair):
        calls.append(pair)
        return str(pair)

    found = columns.each(rule, columns.text(left), columns.text(right)).text().to_pylist()
    assert found == list(map(str, zip(left, right, strict=True)))
    assert len(calls) == len(set(calls)) == 4


def test_days_in_several_parts_hold_the_same(tmp_path, monkeypatch):
    rng, expected = random.Random(0), Counter()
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
    whole, parted = tmp_path / "whole", tmp_path / "parted"
    done("ingest", tmp_path / "a", tmp_path / "b", "-w", whole, settings=[PLAIN])
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 5)
    monkeypatch.setattr(columns, "DECODED_ROWS", 7)
    for name in ("b", "a"):
        done("ingest", tmp_path / name, "-w", parted, settings=[PLAIN])

    def held(workspace):
        days = Snapshot(open_folder(workspace)).manifest.days
        totals = {day: (one.rows, one.digest, one.users) for day, one in days.items()}
        return totals, sorted(tuple(row.values()) for row in rows(workspace, "hyperedges"))

    assert counts(parted) == counts(whole) == expected
    in_one_pass = held(whole)
    monkeypatch.setattr(hyperedges, "ROWS_AT_ONCE", 50)
    assert held(parted) == in_one_pass
    assert max(len(list(day.glob("part-*"))) for day in parted.glob("tables/counts/*/day=*")) > 1

    before = held(whole)[0]
    (tmp_path / "c").write_text(line(time="11/Jun/2025:12:00:00 +0000"))
    done("ingest", tmp_path / "c", "-w", whole)
    assert [day.day for day, total in held(whole)[0].items() if total[1] != before[day][1]] == [11]


def test_users_behind_a_proxy_stay_and_still_tell_of_it(tmp_path):
    crowd = (line(agent=f"{FIREFOX}{at % 9}", extra=f' "-" "v=id{at}"') for at in range(80))
    (tmp_path / "log").write_text("".join(crowd) + line())
    _, result = read(tmp_path / "log", Settings(users={"cookie": "v"}))
    assert result.lines == {"view": 80, "robot that keeps changing its agent": 1}
