"""Visits, where they came from, and the events beside them."""

import json
import random

import pandas as pd
import pytest

from tests.helpers import FIREFOX, PLAIN, accounts, counts, done, holding, line, logged_at, rows
from topiclib.core.catalogue import VISIT_PARTS
from topiclib.files.opening import open_folder
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.sources import splits
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction

SITE = "https://www.tea.example"
DAY = 86_400


def ingested(folder, *texts, settings=()):
    """A workspace with each text as a file, one call for each."""
    for number, text in enumerate(texts):
        (folder / f"input-{number}").write_text(text)
        done("ingest", folder / f"input-{number}", "-w", folder / "w", settings=[PLAIN, *settings])
    return folder / "w"


def origins(workspace):
    return {row["landing_page"]: (row["channel"], row["source"]) for row in rows(workspace, "visits")}


def requests(workspace):
    batches = Snapshot(open_folder(workspace)).daily_batches("requests")
    return [row for batch in batches for row in batch.to_pylist()]


@pytest.mark.parametrize("seed", [0, 1])
def test_visits_are_those_of_a_plain_loop_across_midnights_files_and_buckets(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(IngestEngine, "buckets_for", lambda *_: 3)
    monkeypatch.setattr(splits, "BLOCK_BYTES", 2000)
    rng = random.Random(seed)
    views = []
    for user in range(12):
        second = rng.randrange(DAY - 7200, DAY)
        gaps = [1500, 1800] if user == 0 else [0, 0, 1, 600, 1800, 1801, 40_000]  # the first never leaves
        for _ in range(120 if user == 0 else 25):
            second += rng.choice(gaps)
            views.append((second, f"192.0.2.{user}", f"/{len(views)}"))
    views.sort(key=lambda view: view[0])
    agents = [FIREFOX, f"{FIREFOX} é"]  # the second makes a line irregular
    lines = [
        line(page, user, time=logged_at(second), agent=rng.choice(agents)) for second, user, page in views
    ]
    cut = next(at for at in range(200, len(views)) if views[at][0] != views[at - 1][0])
    workspace = ingested(
        tmp_path, "".join(lines[cut:]), "".join(lines[:cut]), settings=["robots.by_behaviour=false"]
    )

    expected = []
    latest = {}
    for second, user, page in views:
        if user not in latest or second - latest[user]["end"] > 1800:
            latest[user] = {"user": user, "start": second, "end": second, "views": 0, "landing_page": page}
            expected.append(latest[user])
        latest[user] |= {"end": second, "views": latest[user]["views"] + 1}
    visits = pd.DataFrame(rows(workspace, "visits")).astype({"views": int})
    for name in ("start", "end"):
        visits[name] = (pd.to_datetime(visits[name]) - pd.Timestamp("2025-06-10")).dt.total_seconds()
    by_start = ["user", "start"]
    assert visits.drop(columns=["channel", "source"]).sort_values(by_start).to_dict("records") == (
        pd.DataFrame(expected).sort_values(by_start).to_dict("records")
    )
    assert max(visit["end"] - visit["start"] for visit in expected) > 2 * DAY


ORIGINS = {
    "https://www.google.co.uk/search?q=my+secret+illness": ("search", "google.co.uk"),
    "android-app://com.google.android.googlequicksearchbox/": (
        "search",
        "com.google.android.googlequicksearchbox",
    ),
    "https://duckduckgo.com/": ("search", "duckduckgo.com"),
    "https://docs.google.com/document/d/secret": ("referral", "docs.google.com"),
    "https://google.com.evil.example/": ("referral", "google.com.evil.example"),
    "https://mail.google.com/": ("email", "mail.google.com"),
    "https://gemini.google.com/": ("assistant", "gemini.google.com"),
    "https://l.facebook.com/l.php?u=secret": ("social", "l.facebook.com"),
    "https://t.co/secret": ("social", "t.co"),
    "https://notreddit.com/": ("referral", "notreddit.com"),
    "https://ada:secret@WWW.Partner.example:8443/secret/path?token=secret#secret": (
        "referral",
        "partner.example",
    ),
    "-": ("direct", ""),
    "": ("direct", ""),
    "secret words": ("direct", ""),
}
CAMPAIGNS = {
    "utm_source=Spring+Sale&utm_medium=cpc&utm_term=secret": ("campaign", "spring sale"),
    "utm_medium=Email&utm_source=letter": ("email", "letter"),
    "utm_source=ada%40secret.example": ("campaign", ":email"),
    "utm_source=chatgpt.com": ("assistant", "chatgpt.com"),
    "gclid=secret": ("campaign", "bing.com"),
}


def test_channels_and_sources_and_nothing_else_of_an_outside_referrer(tmp_path):
    lines = [line(f"/{number}", f"192.0.2.{number}", referrer=text) for number, text in enumerate(ORIGINS)]
    lines += [
        line(f"/c{number}?{query}", f"198.51.100.{number}", referrer="https://bing.com/")
        for number, query in enumerate(CAMPAIGNS)
    ]
    lines.append(line("/common", "203.0.113.1").partition(' "-"')[0] + "\n")
    workspace = ingested(tmp_path, "".join(lines))
    assert origins(workspace) == {
        **{f"/{number}": origin for number, origin in enumerate(ORIGINS.values())},
        **{f"/c{number}": origin for number, origin in enumerate(CAMPAIGNS.values())},
        "/common": ("unknown", ""),
    }
    assert not holding(workspace, "secret+", "secret/", "/secret", "=secret", "secret.example", "secret@")


def test_every_format_gives_its_referrer(tmp_path):
    time = "2025-06-10T12:00:00Z"
    bing = "https://www.bing.com/search?q=x"
    caddy = {"remote_ip": "192.0.2.3", "method": "GET", "uri": "/caddy", "headers": {}}
    workspace = ingested(
        tmp_path,
        f"#Fields: date time c-ip cs-uri-stem sc-status cs(Referer)\n2025-06-10 12:00:00 "
        f"192.0.2.1 /w3c 200 {bing}\n",
        "#Fields: date time c-ip cs-uri-stem sc-status\n2025-06-10 12:00:00 192.0.2.2 /w3c-without 200\n",
        json.dumps({"ts": time, "request": caddy, "status": 200}) + "\n",
        json.dumps({"time": time, "ip": "192.0.2.4", "path": "/json", "status": 200, "http_referer": bing})
        + "\n",
        f"time,user,page,Referrer\n{time},a,/table,bing.com\n{time},b,/table-empty,\n",
        f"time,user,page\n{time},c,/table-without\n",
    )
    assert origins(workspace) == {
        **dict.fromkeys(("/w3c", "/json", "/table"), ("search", "bing.com")),
        **dict.fromkeys(("/caddy", "/table-empty"), ("direct", "")),
        **dict.fromkeys(("/w3c-without", "/table-without"), ("unknown", "")),
    }


@pytest.mark.parametrize(
    "evidence",
    [
        line("/a", time=logged_at(0)) + line("/site.css", time=logged_at(1), referrer=f"{SITE}/a"),
        line("/a", time=logged_at(0)) + line("/b", time=logged_at(9), referrer=f"{SITE}/a"),
        "tea.example:443 " + line("/a", time=logged_at(0)),
    ],
    ids=["an asset", "the next page", "a virtual host"],
)
def test_the_sites_own_hosts_are_found_and_their_referrers_are_pages(tmp_path, evidence):
    others = [
        line("/resumed", "192.0.2.2", referrer=f"{SITE}/caf%C3%A9;jsessionid=secret?q=secret"),
        line("/private", "192.0.2.3", referrer="https://shop.tea.example/reset/MQ/5x1-0a1b2c"),
        line("/photo.png", "192.0.2.4", referrer="https://forum.example/secret"),  # a hotlink, and a click
        line("/linked", "192.0.2.4", referrer="https://forum.example/secret"),
        line("/", "192.0.2.5", time=logged_at(0), referrer="http://spam-1.example/"),
        line("/", "192.0.2.5", time=logged_at(5), referrer="http://spam-2.example/"),
    ]
    workspace = ingested(tmp_path, evidence + "".join(others))
    assert Snapshot(open_folder(workspace)).manifest.own_hosts == ["tea.example"]
    assert origins(workspace)["/resumed"] == origins(workspace)["/private"] == ("direct", "")
    assert origins(workspace)["/linked"] == ("referral", "forum.example")
    referring = {row["page"]: row["referrer_page"] for row in requests(workspace)}
    assert [referring[page] for page in ("/resumed", "/private", "/linked")] == ["/café", None, None]
    assert not holding(workspace, "/secret", "=secret", "0a1b2c")


def test_a_host_that_is_found_later_is_no_source_of_earlier_visits(tmp_path):
    later = logged_at(40 * DAY)
    workspace = ingested(
        tmp_path,
        line("/first", referrer=f"{SITE}/a"),
        line("/a", time=later) + line("/site.css", time=later, referrer=f"{SITE}/a"),
    )
    assert origins(workspace)["/first"] == ("direct", "")


def test_forget_and_remove_reach_visits_and_referring_pages(tmp_path):
    ada = line("/profile/lovelace", "192.0.2.7", referrer="https://lovelace.example/")
    other = "tea.example " + line("/a", "192.0.2.8", referrer=f"{SITE}/profile/lovelace")
    workspace = ingested(tmp_path, ada + other, line("/b", "192.0.2.9", referrer="https://removed.example/"))
    done("remove", tmp_path / "input-1", "-w", workspace)
    done("forget", "192.0.2.7", "-w", workspace)
    assert list(origins(workspace)) == ["/a"]
    assert not holding(workspace, "lovelace", "192.0.2.7", "removed.example")


def test_a_day_without_parts_has_the_same_visits(tmp_path):
    seconds = [DAY - 5000, DAY - 60, DAY + 60, DAY + 5000]
    text = "".join(line(f"/{second}", time=logged_at(second), referrer="https://t.co/") for second in seconds)
    workspace = ingested(tmp_path, text)
    expected = rows(workspace, "visits")
    with transaction(open_folder(workspace)) as write:
        write.manifest = write.manifest.with_days(VISIT_PARTS.name, {})
    assert rows(workspace, "visits") == expected
    assert [row["views"] for row in expected] == ["1", "2", "1"]


def events(*kinds):
    rows = (
        f"2025-06-10 10:{at // 60:02}:{at % 60:02},u,{kind},{page}\n" for at, (kind, page) in enumerate(kinds)
    )
    return "time,user,Event Name,page\n" + "".join(rows)


@pytest.mark.parametrize("n_before", [1, 3000], ids=["at once", "past the sample"])
def test_only_page_views_count_and_other_events_are_kept(tmp_path, n_before):
    table = events(
        *[("scroll", "/a" * 40)] * n_before, ("Page View", "/b"), ("purchase", "/b"), ("sign_up", "")
    )
    workspace = ingested(tmp_path, table, table.replace("time,", "timestamp,"))
    assert counts(workspace) == {("2025-06-10", "u", "/b"): 1}
    assert accounts(workspace)["input-0"] == {
        "view": 1,
        "another kind of event": n_before + 2,
        "header or title": 1,
    }
    kept = [
        (row["event"], row["page"])
        for row in requests(workspace)
        if row["verdict"] == "another kind of event"
    ]
    assert kept[n_before:] == [("purchase", "/b"), ("sign_up", None)]


@pytest.mark.parametrize(
    ("kinds", "settings", "views"),
    [(("like", "open"), [], 2), (("view", "buy", "like"), ["input.where.event_name=view,buy"], 2)],
)
def test_all_events_are_views_if_none_is_named_so_or_those_that_are_asked_for(
    tmp_path, kinds, settings, views
):
    workspace = ingested(tmp_path, events(*((kind, "/a") for kind in kinds)), settings=settings)
    assert counts(workspace) == {("2025-06-10", "u", "/a"): views}
