"""The fast way to cut combined logs against the pattern, and files against their splits."""

import gzip
import random
from collections import Counter
from itertools import chain

import pytest

from tests.helpers import FIREFOX, line, read
from tests.ingest import writers
from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.files.folder import LocalFolder
from topiclib.ingest.formats import cutter
from topiclib.ingest.sources import splits
from topiclib.ingest.sources.fingerprints import fingerprint
from topiclib.ingest.sources.locations import Location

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


def odd_line(rng):
    def some(choices):
        return rng.choice(choices) if rng.random() < 0.6 else choices[0]

    clock = f"{rng.randrange(25):02}:{rng.randrange(61):02}:{rng.randrange(62):02}"
    time = f"{some(DATES)}:{clock} {some(['+0000', '-0330', '+1400', '-1459', '+1900', '+0160'])}"
    request = f"{some(['GET', 'GET', 'POST', 'HEAD', 'get'])} {rng.choice(TARGETS)} HTTP/1.1"
    more = f' "{some(["-", "", "http://a.example/"])}" "{some(AGENTS)}"' * (rng.random() < 0.9)
    answer = f"{some([200, 206, 304, 404])} {some([512, '-'])}"
    return f'{some(HEADS)}[{time}] "{request}" {answer}{more}{some(TAILS)}\n'.encode()


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rng = random.Random(0)
    path = tmp_path_factory.mktemp("logs") / "a.log"
    sound = writers.as_lines("proxied", writers.random_views(rng, 600)).splitlines(keepends=True)
    lines = [odd_line(rng) for _ in range(8000)]
    lines += [writers.damaged(rng, rng.choice(sound), 5) for _ in range(4000)]
    rng.shuffle(lines)
    path.write_bytes(b"".join(sound + lines) + b"\n")
    return path


def outcome(path, rules):
    views, result = read(path, Settings(**rules | {"input": {**rules.get("input", {}), "max_rejected": 1}}))
    return views, result.lines, result.warnings


@pytest.mark.parametrize("rules", [{}, OTHER_RULES], ids=["default", "other"])
def test_cutting_changes_nothing(log, rules, monkeypatch):
    with_cutter = outcome(log, rules)
    monkeypatch.setattr(cutter, "cut", lambda block: (None, dict(enumerate(block.split(b"\n")[:-1]))))
    assert with_cutter == outcome(log, rules)
    assert with_cutter[0].total() > 1000


def test_many_odd_lines_are_regular_and_none_is_lost(log):
    regular, others = cutter.cut(log.read_bytes())
    assert Counter([*regular.raw.to_pylist(), *others.values()]) == Counter(
        log.read_bytes().split(b"\n")[:-1]
    )
    assert min(len(regular.raw), len(others)) > 2000


@pytest.mark.parametrize("cores", [1, 2, 7, 100])
def test_each_line_is_in_one_split(tmp_path, cores, monkeypatch):
    monkeypatch.setattr(splits, "BLOCK_BYTES", 7)
    monkeypatch.setattr(splits, "MIN_TASK_BYTES", 1)
    rng = random.Random(cores)
    files = {}
    contents = {}
    for source, saved in enumerate((bytes, gzip.compress, lambda text: text.replace(b"\n", b"\r\n"), bytes)):
        contents[source] = b"\n".join(b"x" * rng.randrange(12) for _ in range(30)) + b"end\n"[: 4 - source]
        path = tmp_path / str(source)
        path.write_bytes(saved(contents[source]))
        files[source] = fingerprint(Location(path.name, LocalFolder(path)))
    tasks = splits.assign_to_tasks(files, [], cores)
    reassembled = dict.fromkeys(files, b"")
    for split in sorted(chain(*tasks), key=lambda split: split.start):
        reassembled[split.source] += b"".join(split.blocks())
    assert reassembled == contents
    assert len(tasks) >= min(cores, 5)


def test_a_file_that_was_damaged_since_its_check_is_named(tmp_path):
    path = tmp_path / "a.gz"
    path.write_bytes(gzip.compress(line().encode() * 100))
    file = fingerprint(Location("a.gz", LocalFolder(path)))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"a\.gz is truncated or damaged"):
        list(splits.Split(0, file, 0, file.size).blocks())
