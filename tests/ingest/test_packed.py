"""The workers' arithmetic on coded rows, against plain Python."""

import datetime as dt
import random
from collections import Counter, defaultdict
from functools import reduce
from operator import xor

import numpy as np
import pyarrow as pa
import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

from tests.helpers import FIREFOX, PLAIN, counts, done, line, rows
from topiclib import settings
from topiclib.folders import open_folder
from topiclib.ingest.packed import coded, days, packets, robots, routing
from topiclib.storage.workspace import Snapshot

DAY = dt.date(2025, 6, 10)


def requests(*given):
    return coded.encoded(pa.Table.from_pylist([{"day": DAY, **one} for one in given], routing.REQUESTS))


def opened(packed):
    found = defaultdict(list)
    for batch in packed:
        for bucket, packet in zip(*batch.to_pydict().values(), strict=True):
            found[bucket] += pa.ipc.open_stream(packet)
    return {bucket: coded.joined(batches) for bucket, batches in found.items()}


def random_shares(seed, size=3000):
    rng = random.Random(seed)
    return [
        {
            "day": DAY + dt.timedelta(rng.choice([0, 0, 0, 1, 5])),
            "source": rng.choice("ba"),
            "user": f"u{rng.randrange(80)}",
            "page": rng.choice(["/", "/a", "/B", "/é", "/z", "/\U0001f600", "/\uff5e"]),
            "count": rng.randint(1, 9),
        }
        for _ in range(size)
    ]


def test_groups_of_keys_too_large_to_multiply():
    rng = np.random.default_rng(0)
    keys = rng.choice([-(2**31), 0, 7, 2**31 - 1], (5, 2000))
    groups, expected = coded.Groups(*keys), Counter(map(tuple, keys.T))
    found = list(map(tuple, keys.T[groups.rows()]))
    assert list(zip(found, groups.sums(np.ones(2000)), strict=True)) == sorted(expected.items())
    assert [found[number] for number in groups.numbers()] == list(map(tuple, keys.T))


@pytest.mark.parametrize("name", ["shares", "counts", "hyperedges"])
def test_daily_tables_are_summed_and_sorted(name, monkeypatch):
    monkeypatch.setattr(coded, "BATCH_ROWS", 70)
    shares, sums = random_shares(0), Counter()
    for row in shares:
        sums[row["day"], *[row["source"]] * (name == "shares"), row["user"], row["page"]] += row["count"]
    batches = days.table(name, coded.encoded(pa.Table.from_pylist(shares)))
    found = [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
    if name == "hyperedges":
        assert len({row[:2] for row in found}) == len(found)
        found = [(day, user, *pair) for day, user, *lists in found for pair in zip(*lists, strict=True)]
    assert found == [(*key, count) for key, count in sorted(sums.items())]


def test_a_digest_depends_on_the_counts_and_not_on_the_buckets(monkeypatch):
    monkeypatch.setattr(packets, "WORTH_A_TASK", 1)

    def digests(shares, cores):
        parts, found = days.Parts(Counter(row["day"] for row in shares), cores), defaultdict(list)
        buckets = opened(parts.routed(coded.encoded(pa.Table.from_pylist(shares))))
        assert set(buckets) == set(range(cores))
        for bucket in buckets.values():
            for total in pa.Table.from_batches(days.totals(bucket)).to_pylist():
                found[total["day"]].append(total["digest"])
        return {day: reduce(xor, own) for day, own in found.items()}

    shares = random_shares(1)
    whole = digests(shares, 1)
    assert digests(shares[::-1], 7) == whole
    shares[0]["count"] += 1
    assert [day for day, digest in digests(shares, 3).items() if digest != whole[day]] == [shares[0]["day"]]


def test_users_behind_a_proxy_are_spread_and_still_tell_of_it():
    proxy = {"address": "192.0.2.1", "lines": 1, "count": 1}
    crowd = [
        proxy
        | {"user": f"id{at}", "known_by": "id", "agent": f"{FIREFOX}{at % 9}", "target": "/", "page": "/"}
        for at in range(800)
    ]
    nameless = proxy | {
        "user": "192.0.2.1",
        "known_by": "address",
        "agent": FIREFOX,
        "target": "/",
        "page": "/",
    }
    buckets = opened(routing.thinned_and_routed(8, requests(*crowd, nameless)))
    assert max(map(len, buckets.values())) < 160
    lines = Counter()
    for bucket in buckets.values():
        for reason, count in zip(robots.reasons(bucket, settings.Robots()), bucket["lines"], strict=True):
            lines[reason.as_py()] += count.as_py()
    assert +lines == {None: 800, "robot that keeps changing its agent": 1}


def test_a_file_that_is_not_understood_shrinks_to_its_examples():
    lines = [{"reason": "not a log line", "example": f"{at:04}", "lines": 1} for at in range(2000, 0, -1)]
    (bucket,) = opened(routing.thinned_and_routed(4, requests(*lines))).values()
    found = {row["example"]: row["lines"] for row in bucket.to_pylist()}
    assert found == {None: 1995, "0001": 1, "0002": 1, "0003": 1, "0004": 1, "0005": 1}


def test_every_example_on_the_maintained_list_is_a_robot():
    agents = sorted({agent for entry in CRAWLER_USER_AGENTS_DATA for agent in entry["instances"]})
    found = robots.reasons(requests(*({"agent": agent} for agent in agents)), settings.Robots()).to_pylist()
    assert len(found) > 1000
    # The list takes one build of Android for a robot, and with it the people who browse on it.
    assert [
        agent for agent, why in zip(agents, found, strict=True) if not why and " Build/" not in agent
    ] == []


def test_days_in_several_parts_hold_the_same(spark, tmp_path, monkeypatch):
    rng = random.Random(0)
    for name in ("a", "b"):
        visits = ((rng.randrange(9), rng.randrange(40), rng.randrange(10, 13)) for _ in range(600))
        text = (
            line(f"/{page}", f"192.0.2.{user}", time=f"{day}/Jun/2025:12:00:00 +0000")
            for page, user, day in visits
        )
        (tmp_path / name).write_text("".join(text))
    whole, parted = tmp_path / "whole", tmp_path / "parted"
    done("ingest", tmp_path / "a", tmp_path / "b", "-w", whole, settings=[PLAIN])
    monkeypatch.setattr(packets, "buckets_for", lambda *_: 5)
    for name in ("a", "b"):
        done("ingest", tmp_path / name, "-w", parted, settings=[PLAIN])

    def held(workspace):
        totals = {
            day: (one.rows, one.digest) for day, one in Snapshot(open_folder(workspace)).manifest.days.items()
        }
        return totals, counts(workspace), sorted(tuple(row.values()) for row in rows(workspace, "hyperedges"))

    assert held(parted) == held(whole)
    assert sum(counts(parted).values()) == 1200
    assert max(len(list(day.glob("part-*"))) for day in parted.glob("tables/counts/*/day=*")) > 1
