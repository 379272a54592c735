"""Robots that pose as browsers are told by what the site's own readers do, and readers are kept."""

import gzip
import random
import shlex

import numpy as np
import pandas as pd
import pytest

from tests.helpers import FIREFOX, PLAIN, counts, done, line, logged_at, rows
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.robots import evidence
from topiclib.ingest.robots.evidence import BottomK

DAY = 86_400
GOOGLE = "https://www.google.com/"
OLD = "Mozilla/5.0 (Windows NT 6.1; rv:40.0) Gecko/20100101 Firefox/40.1"
SAFARI = "Mozilla/5.0 (Macintosh) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.5 Safari/605.1.15"


def group(network, n, assets=False, day=0, page="/post", scattered=True, **fields):
    """A view from each of `n` addresses. They lie in as many networks, or else in one."""
    lines = []
    for number in range(n):
        client = f"{network}.{number // 200}.{number % 200}.1" if scattered else f"{network}.0.0.{number}"
        time = logged_at(day * DAY + number)
        lines.append(line(page, client, time=time, **fields))
        if assets:
            lines.append(
                line("/site.css", client, time=time, **fields | {"referrer": "https://tea.example/post"})
            )
    return lines


READERS = group(11, 60, assets=True, referrer=GOOGLE) + group(12, 20, assets=True)


def ingest(folder, lines, *settings, name="access.log"):
    (folder / name).write_text("".join(lines))
    return done("ingest", folder / name, "-w", folder / "w", settings=[PLAIN, *settings]).out


def views_by_network(folder):
    views = pd.Series(counts(folder / "w")).groupby(lambda key: key[1].partition(".")[0]).sum()
    return views.to_dict()


def test_groups_are_dropped_named_and_can_be_allowed(tmp_path):
    robots = (
        group(21, 300, agent=OLD)
        + group(22, 40, scattered=False)
        + group(23, 30, referrer="http://seo.example/")
    )
    lines = READERS + robots + group(13, 15)
    said = ingest(tmp_path, lines)
    assert views_by_network(tmp_path) == {"11": 60, "12": 20, "13": 15}
    preview = done("ingest", tmp_path / "access.log", "--dry-run", "-w", tmp_path / "none").out
    for text in (said, preview):
        for row in (f"300  agent     {OLD}", "40  network   22.0.0.0/24", "30  referrer  seo.example"):
            assert row in text
        assert "may remain" not in text
    (suggested,) = shlex.split(said.partition("as with --set ")[2].partition("\n")[0])
    ingest(
        tmp_path,
        lines,
        suggested,
        "robots.allowed_networks=22.0.0.0/24",
        "robots.allowed_referrers=www.seo.example",
    )
    assert sum(views_by_network(tmp_path).values()) == 95 + len(robots)


def test_robots_with_agents_of_their_own_and_a_fast_crawler_are_dropped(tmp_path):
    spam = [line("/post", f"21.{number}.0.1", agent=f"{OLD} Toolbar/{number}") for number in range(100)]
    crawler = [line(f"/{number}", "22.0.0.1", time=logged_at(number // 2)) for number in range(60)]
    ingest(tmp_path, READERS + spam + crawler)
    assert views_by_network(tmp_path) == {"11": 60, "12": 20}


@pytest.mark.parametrize(
    "people",
    [
        group(13, 80),
        group(13, 30, assets=True, agent=SAFARI) + group(14, 25, agent=SAFARI),
        group(13, 10, assets=True, agent=OLD)
        + group(13, 10, day=5, agent=OLD)
        + group(14, 9, assets=True, day=5),
        group(13, 100, page="/paper.pdf", agent=OLD),
        group(13, 30, agent="Lynx/2.9.0 libwww-FM/2.14"),
        [line("/post", f"13.{number}.0.1", name=f"13.user{number}", agent=OLD) for number in range(50)],
        group(10, 50, agent=OLD),
        group(13, 50, day=1) + group(14, 10, day=1, agent=OLD),
    ],
    ids=[
        "as many warm caches as cold ones",
        "a browser that caches more",
        "those who loaded assets on another day",
        "a PDF",
        "a text browser",
        "signed in",
        "private addresses",
        "the day on which the assets move to a CDN",
    ],
)
def test_readers_who_load_no_asset_are_kept(tmp_path, people):
    lines = READERS + people + group(21, 200, agent=f"{OLD} Toolbar")
    ingest(tmp_path, lines)
    views = views_by_network(tmp_path)
    assert "21" not in views
    assert sum(views.values()) == sum("site.css" not in text for text in READERS + people)


@pytest.mark.parametrize("n_with_assets", [0, 8, 30])
def test_behind_a_cdn_nobody_is_dropped_and_the_summary_says_so(tmp_path, n_with_assets):
    rng = random.Random(0)
    lines = []
    for number in range(600):
        fields = {"client": f"11.{number % 40}.0.{number // 40}", "agent": f"{FIREFOX} {rng.randrange(30)}"}
        lines.append(line("/post", referrer=rng.choice([GOOGLE, "-", "https://friend.example/"]), **fields))
        if number < n_with_assets:
            lines.append(line("/site.css", **fields))
    assert "Robots that pose as browsers may remain" in ingest(tmp_path, lines)
    assert views_by_network(tmp_path) == {"11": 600}


def test_a_table_is_not_judged(tmp_path):
    said = ingest(tmp_path, ["day,ip,page\n", *(f"2025-06-10,13.0.0.{number},/a\n" for number in range(50))])
    ingest(tmp_path, READERS, name="other.log")
    assert "may remain" not in said
    assert views_by_network(tmp_path)["13"] == 50


@pytest.mark.parametrize(
    ("requests", "is_robot"),
    [
        ([("/.git/config", 200, "-")], True),
        ([("/app/.env.bak", 404, "-")], True),
        ([("/index.php?file=../../../etc/passwd", 200, "-")], True),
        ([("/wp-login.php", 200, "-")], True),
        ([("/phpmyadmin/", 404, "-")], True),
        ([("/administrator/", 404, "-")], False),  # the site runs Joomla
        ([("/wp-admin/", 404, "-"), ("/site.css", 200, "-")], False),
        ([("/guides/.env", 200, GOOGLE)], False),
        ([("/blog/phpmyadmin/", 200, "-"), ("/search?q=/etc/passwd", 200, "-")], False),
        ([("/wp-content/uploads/old.pdf", 404, "-")], False),
    ],
)
def test_a_client_that_probes_is_a_robot_whatever_it_is_answered(tmp_path, requests, is_robot):
    reader = [
        line("/post", "11.0.0.1"),
        line("/components/com_x/a.css", "11.0.0.1", referrer="https://tea.example/"),
    ]
    client = [
        line(target, "21.0.0.1", status=status, referrer=referrer) for target, status, referrer in requests
    ]
    beside = line("/beside", "21.0.0.1", agent=SAFARI)
    ingest(tmp_path, [*reader, *client, line("/home", "21.0.0.1"), beside])
    pages = {page for _, _, page in counts(tmp_path / "w")}
    assert ("/home" not in pages) == is_robot
    assert "/beside" in pages


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users=120", "--days=6", "--disguises")
    done("ingest", folder / "logs", "-w", folder / "w", settings=[PLAIN])
    return folder


def test_precision_and_recall_against_the_simulations_truth(site):
    truth = pd.read_parquet(site / "truth/counts.parquet")
    counted = pd.Series(counts(site / "w"))
    is_reader = counted.index.get_level_values(1).isin(truth["user"])
    logs = b"".join(gzip.decompress(path.read_bytes()) for path in (site / "logs").iterdir())
    robots_views = sum(
        text.startswith((b"100.", b"203.")) and b'" 200 ' in text for text in logs.splitlines()
    )
    assert robots_views > 0.3 * truth["count"].sum()
    assert counted[is_reader].sum() >= 0.99 * truth["count"].sum()
    assert counted[~is_reader].sum() <= 0.05 * robots_views


def test_night_by_night_ends_close_to_one_ingest(tmp_path):
    """The first nights have too few readers to judge by, so they are judged again."""
    nights = [
        group(11 + day, 9, assets=True, day=day, referrer=GOOGLE) + group(31 + day, 20, day=day, agent=OLD)
        for day in range(6)
    ]
    assert "may remain" in ingest(tmp_path, nights[0])
    assert views_by_network(tmp_path) == {"11": 9, "31": 20}
    for day, lines in enumerate(nights[1:]):
        ingest(tmp_path, lines, name=f"{day}.log")
    assert views_by_network(tmp_path) == {str(11 + day): 9 for day in range(6)}


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_buckets_and_engines_agree_exactly(site, tmp_path, engine, request, monkeypatch):
    if engine == "spark":
        request.getfixturevalue("spark")
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 4)
    logs = sorted((site / "logs").iterdir())
    for files in (logs[:-1], logs[-1:], logs):  # the second call reads stored evidence
        again = ["--again"] if files == logs else []
        done("ingest", *files, *again, "-w", tmp_path, settings=[PLAIN, f"engine={engine}"])
    for table in ("counts", "visits"):
        assert sorted(map(str, rows(tmp_path, table))) == sorted(map(str, rows(site / "w", table)))


def test_a_small_sample_judges_nearly_as_all_rows_do(site, tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "SAMPLE_ROWS", 600)
    done("ingest", site / "logs", "-w", tmp_path, settings=[PLAIN])
    assert sum(counts(tmp_path).values()) == pytest.approx(sum(counts(site / "w").values()), rel=0.1)


def test_a_sample_does_not_depend_on_how_its_rows_were_split():
    rng = np.random.default_rng(0)
    hashes = rng.integers(0, 300, 1000).astype(np.uint64).view([("address", np.uint64)])
    whole = BottomK.of(hashes, 100)
    parts = [BottomK.of(part, 100) for part in np.split(hashes, [30, 500, 510])]
    merged = (parts[3] + parts[0]) + (parts[1] + parts[2])
    assert 90 < len(whole.rows) <= 100
    assert np.array_equal(np.sort(merged.rows["address"]), np.sort(whole.rows["address"]))


def test_with_few_assets_in_the_log_one_software_may_be_the_sites_own(tmp_path):
    reader = [line("/post", "11.0.0.1"), line("/favicon.ico", "11.0.0.1")]
    owner = [line(target, "21.0.0.1") for target in ("/wp-login.php", "/wp-admin/", "/draft")]
    scanner = [line(target, "22.0.0.1") for target in ("/wp-login.php", "/phpmyadmin/", "/home")]
    ingest(tmp_path, [*reader, *owner, *scanner])
    assert {page for _, _, page in counts(tmp_path / "w")} == {"/post", "/draft"}


def test_the_verdicts_do_not_depend_on_the_workspaces_key(tmp_path):
    """Each robot's first second has two agents, of which only one is a robots' own."""
    readers = [
        line(target, f"11.0.{number}.1", referrer=GOOGLE)
        for number in range(60)
        for target in ("/post", "/site.css")
    ]
    robots = [
        line("/spam", f"21.0.{number}.1", **agent)
        for number in range(20)
        for agent in ({"agent": SAFARI}, {})
    ]
    (tmp_path / "access.log").write_text("".join(readers + robots))
    for workspace in "abcdef":
        done("ingest", tmp_path / "access.log", "-w", tmp_path / workspace)
        assert {page for _, _, page in counts(tmp_path / workspace)} == {"/post"}
