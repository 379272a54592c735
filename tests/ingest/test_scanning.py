"""The scanner of large combined logs, against the SQL that reads all other lines."""

import gzip
import ipaddress
import random
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pytest

from tests.helpers import FIREFOX, line, read
from tests.ingest import writers
from topiclib.errors import InputError
from topiclib.ingest import inputs, job
from topiclib.ingest.locations import LocalFile
from topiclib.ingest.packed import packets
from topiclib.ingest.plan import Entry, Plan
from topiclib.ingest.scanning import dispatch, folding, stretches
from topiclib.ingest.scanning.contract import Rules, Zone
from topiclib.settings import Settings

HEADS = (
    *(
        "10.0.0.1 - - ",
        "10.0.0.1 - ada ",
        "2001:DB8::1 - - ",
        "2001:db8::1 - - ",
        "[::1]:80 - - ",
        "shop.example:443 192.0.2.7 - - ",
    ),
    *("192.0.2.8, 10.0.0.2 - - ", "- - - ", "junk ", r"192.0.2.9 - a\x20b ", "192.0.2.9 - 192.0.2.1 ", ""),
)
DATES = (
    "29/Feb/2024",
    "29/Feb/2025",
    "31/Apr/2025",
    "30/Mar/2025",
    "01/Jan/1990",
    "31/Dec/2039",
    "1/jun/2040",
)
TARGETS = (
    *(
        "/",
        "/a",
        "/a?q=1",
        "/a#top",
        "/a#b?c",
        "//a",
        "/%61",
        r"/\x61",
        "/A.CSS",
        "/a.css?v=1",
        "/a.js;s=1.x",
    ),
    *("css", "?q", "*", "/robots.txt", "/robots.txt?x", "/feed/", "/Sitemap.XML", "http://shop.example/a"),
    *("/a b", "/é", "/b.css/", "/a\\", '/a\\"', "/" + "x" * 1100),
)
AGENTS = (FIREFOX, FIREFOX, "", "-", "curl/8", "Mozilla/4.0 (compatible; MSIE 6.0)", r"a \x22b\x22", 'a "b"')
TAILS = (
    *("", "", "\r", " ", " 0.004 cache=HIT", " 192.0.2.5", ' "-"', ' "192.0.2.5, 10.0.0.2" 0.1', ' "::2"'),
    *(' "0.004" "192.0.2.5"', ' 7 "192.0.2.5"', ' "192.0.2.5', '"', "x", '  "192.0.2.5"'),
)
OTHER_RULES = {
    "input": {"timezone": "America/St_Johns"},
    "views": {"methods": "GET POST", "statuses": "200 3xx", "asset_extensions": "js txt"},
    "users": {"forwarded": "always", "with_agent": True},
    "pages": {"keep_query": ["q"], "keep_fragment": True},
}
RULES = Rules(Zone([], [0]), ["GET"], ["2xx"], ["css"], False, [], 3)


def odd_line(rng):
    def some(choices):
        return rng.choice(choices) if rng.random() < 0.6 else choices[0]

    clock = f"{rng.randrange(25):02}:{rng.randrange(61):02}:{rng.randrange(62):02}"
    time = f"{some(DATES)}:{clock} {some(['+0000', '-0330', '+1400', '-1459', '+1900', '+0160'])}"
    request = f"{some(['GET', 'GET', 'POST', 'HEAD', 'get'])} {rng.choice(TARGETS)} HTTP/1.1"
    more = f' "{some(["-", "", "http://a.example/"])}" "{some(AGENTS)}"' * (rng.random() < 0.9)
    answer = f"{some([200, 206, 304, 404])} {some([512, '-'])}"
    return f'{some(HEADS)}[{time}] "{request}" {answer}{more}{some(TAILS)}\n'.encode()


def behaving(rng):
    """Addresses on both sides of each threshold of the robot rules."""
    for number in range(150):
        client, pages, agents = (
            f"198.18.0.{number}",
            rng.choice([1, 4, 5, 33]),
            rng.choice([1, 3, 4, 8, 9, 66]),
        )
        for at in range(max(pages, agents)):
            target = f"/{at % pages}" if at % pages != 2 else "/%32"
            yield line(target, client, agent=f"{FIREFOX}.{at % agents}")
        for target in ("/robots.txt", "/a.css", "/a.js"):
            if rng.random() < 0.3:
                yield line(target, client, status=rng.choice([200, 404]), agent=f"{FIREFOX}.0")
    for client, views in (("198.18.1.0", 1000), ("198.18.1.1", 1001), ("10.0.0.9", 2500)):
        yield from (line(f"/{at}", client) for at in range(views))


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    rng, folder = random.Random(0), tmp_path_factory.mktemp("logs")
    sound = writers.as_lines("proxied", writers.random_views(rng, 600)).splitlines(keepends=True)
    lines = [*(odd_line(rng) for _ in range(8000)), *(text.encode() for text in behaving(rng))]
    lines += [writers.damaged(rng, rng.choice(sound), 5) for _ in range(4000)]
    rng.shuffle(lines)
    (folder / "a.log").write_bytes(b"".join(sound[:300] + lines).rstrip())
    (folder / "b.log.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + b"".join(sound[300:] + lines[:3000])))
    return folder


def outcome(spark, path, settings):
    views, result = read(spark, path, settings)
    accounts = {(one.source.file.rpartition("/")[2], *one[1:]) for one in result.accounts}
    return views, accounts, len(result.doubts)


@pytest.mark.parametrize(
    ("rules", "mounted"),
    [({}, True), pytest.param(OTHER_RULES, False, marks=pytest.mark.slow)],
    ids=["default", "other"],
)
def test_scanning_changes_nothing(spark, logs, rules, mounted, monkeypatch):
    expected, scans = outcome(spark, logs, Settings(**rules)), []

    def scan(reading, files, scan=dispatch.scan):
        scans.append(scan(reading, files._replace(mounted=mounted)))
        return scans[-1]

    monkeypatch.setattr(dispatch, "WORTH_BYTES", 0)
    monkeypatch.setattr(dispatch, "scan", scan)
    monkeypatch.setattr(packets, "buckets_for", lambda *_: 5)
    assert outcome(spark, logs, Settings(**rules)) == expected
    assert any(scans)


def finished(rows):
    tables = (pa.ipc.open_stream(row["packet"]).read_all() for row in rows if row["packet"])
    return [request for table in tables for request in table.to_pylist()]


def test_many_odd_lines_are_regular(logs):
    text = (logs / "a.log").read_bytes() + b"\n"
    rows = [row for batch in folding.folded([(0, text)], RULES) for row in batch.to_pylist()]
    others, groups = sum(row["line"] is not None for row in rows), sum(row["lines"] or 0 for row in rows)
    assert others + groups + sum(row["lines"] for row in finished(rows)) == text.count(b"\n")
    assert 2000 < others < text.count(b"\n") / 2
    assert 500 < groups < text.count(b"\n") / 2


def test_only_canonical_addresses_are_finished():
    rng, clients = random.Random(0), {"a:1", "1:2:3", "1:2:3:4:5:6:7:8:9", "1::2::3", "01::2", "::ffff:1:2"}
    for _ in range(3000):
        groups = [f"{rng.choice([0, 1, 0xAB, 0x2001]):x}" for _ in range(8)]
        start = rng.randrange(8)
        clients |= {
            ":".join(groups),
            ":".join(groups[:start]) + "::" + ":".join(groups[rng.randint(start + 1, 8) :]),
        }
    block = "".join(line("/", client) for client in clients).encode()
    found = finished(row for batch in folding.folded([(0, block)], RULES) for row in batch.to_pylist())
    assert len(found) > len(clients) / 4
    assert [row["user"] for row in found if str(ipaddress.ip_address(row["user"])) != row["user"]] == []


def test_folding_in_parts_loses_nothing(monkeypatch):
    monkeypatch.setattr(folding, "HELD_BYTES", 1)
    block = "".join(line(f"/{at % 2}", f"192.0.2.{at % 5}") for at in range(20)).encode()
    rows = [row for batch in folding.folded([(0, block)] * 2, RULES) for row in batch.to_pylist()]
    found = sorted((row["user"], row["page"], row["count"]) for row in finished(rows))
    assert found == sorted([(f"192.0.2.{at % 5}", f"/{at % 2}", 2) for at in range(10)] * 2)


@pytest.mark.parametrize("cores", [1, 2, 7, 100])
def test_each_line_is_in_one_stretch(tmp_path, cores, monkeypatch):
    monkeypatch.setattr(stretches, "BLOCK_BYTES", 7)
    rng, files, contents = random.Random(cores), {}, {}
    for source in range(4):
        contents[source] = b"\n".join(b"x" * rng.randrange(12) for _ in range(30)) + b"end\n"
        path = tmp_path / str(source)
        path.write_bytes(
            gzip.compress(contents[source]) if source == 2 else contents[source][: -source or None]
        )
        contents[source] = contents[source][:-3] + b"\n" if source == 3 else contents[source]
        files[source] = inputs.fingerprint(LocalFile(path.name, path))
    found = dict.fromkeys(files, b"")
    for stretch in sorted(chain(*stretches.shared_out(files, cores)), key=lambda one: one.start):
        found[stretch.source] += b"".join(stretches.blocks(stretch))
    assert found == contents


def test_a_file_that_was_damaged_since_its_check_is_named(tmp_path):
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(line().encode() * 100)[:-20])
    with pytest.raises(InputError, match=r"a\.gz is truncated or damaged"):
        list(stretches.blocks(stretches.Stretch(0, LocalFile("a.gz", path), "gzip", 0, 10**6)))


def test_a_huge_gzip_file_is_announced(tmp_path):
    def notes(*files):
        unread = inputs.unread(LocalFile("big.gz", tmp_path))
        entries = [Entry(None, replace(unread, compression=kind, size=size), None) for kind, size in files]
        return job.slow_files(Plan([], entries), 2)

    (note,) = notes(("gzip", 1 << 30), ("gzip", 1 << 20))
    assert "big.gz is 1,024 MiB" in note
    assert notes((None, 1 << 30)) == notes(("gzip", 1 << 20)) == notes(*[("gzip", 1 << 30)] * 2) == []
