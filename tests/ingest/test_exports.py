"""Exports of product analytics, in each shape that they come in, and the logs of CDNs."""

import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import FIREFOX, counts, done
from topiclib.core.settings import Settings
from topiclib.ingest.formats import proxies, recognition
from topiclib.ingest.formats.records import Findings
from topiclib.ingest.sources import locations
from topiclib.ingest.sources.fingerprints import fingerprint
from topiclib.ingest.sources.splits import Split

TIME = "2025-03-03 10:00:00"
URL = "https://shop.example/tea?utm_source=x"
FROM = "https://search.example/"
PROPERTIES = {"$current_url": URL, "$referrer": FROM}

# name: (a page view, what differs in another event)
EXPORTS = {
    "Umami": (
        {"website_id": "w", "session_id": "u", "created_at": TIME, "url_path": "/tea",
         "url_query": "utm_source=x", "referrer_domain": "search.example", "referrer_path": "/",
         "event_type": 1, "event_name": ""},
        {"event_type": 2, "event_name": "buy"},
    ),
    "PostHog": (
        {"event": "$pageview", "distinct_id": "u", "timestamp": TIME, "properties": PROPERTIES},
        {"event": "buy"},
    ),
    "PostHog activity": (
        {"*.event": "$pageview", "*.distinct_id": "u", "*.timestamp": TIME, "*.properties.$current_url": URL,
         "*.properties.$referrer": FROM},
        {"*.event": "buy"},
    ),
    "Mixpanel": (
        {"event": "$mp_web_page_view", "properties": {"time": 1740996000, "distinct_id": "u", **PROPERTIES}},
        {"event": "buy"},
    ),
    "Mixpanel flat": (
        {"Event Name": "$mp_web_page_view", "Time": 1740996000.5, "Distinct ID": "u", **PROPERTIES},
        {"Event Name": "buy"},
    ),
    "Amplitude": (
        {"event_type": "[Amplitude] Page Viewed", "user_id": None, "device_id": "u", "event_time": TIME,
         "event_properties": {"[Amplitude] Page Location": URL, "referrer": FROM}},
        {"event_type": "buy"},
    ),
    "GA4": (
        {"event_date": "20250303", "event_name": "page_view", "user_pseudo_id": "u", "page_path": "/tea",
         "page_referrer": FROM},
        {"event_name": "buy"},
    ),
    "Segment": (
        {"type": "page", "event": "", "anonymousId": "u", "timestamp": TIME, "context_page_url": URL,
         "context_page_referrer": FROM},
        {"type": "track", "event": "buy"},
    ),
    "Snowplow": (
        {"event": "page_view", "se_action": "", "collector_tstamp": TIME, "domain_userid": "u",
         "page_url": URL, "page_referrer": FROM},
        {"event": "struct", "se_action": "buy"},
    ),
}  # fmt: skip


def write(path, rows):
    if path.suffix == ".jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        return
    flat = [{key: json.dumps(v) if isinstance(v, dict) else v for key, v in row.items()} for row in rows]
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(flat), path)
        return
    with path.open("w") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(flat)


def ingested(path):
    done("ingest", path, "-w", path.with_name("w"), settings=["users.pseudonymize=none"])
    return counts(path.with_name("w"))


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        (name, suffix)
        for name in EXPORTS
        for suffix in (".jsonl", ".csv")
        if (name, suffix) != ("Mixpanel", ".csv")
    ]
    + [("PostHog", ".parquet"), ("Amplitude", ".parquet")],
)
def test_an_export_has_its_views_events_and_referrers(tmp_path, name, suffix):
    view, other = EXPORTS[name]
    path = tmp_path / f"export{suffix}"
    write(path, [view | other, view])
    assert ingested(path) == {("2025-03-03", "u", "/tea"): 1}

    file, table = recognition.recognise(fingerprint(locations.locate(str(path), None)), Settings())
    (records,) = table.read(Split(0, file, 0, file.size), Findings())
    assert table.roles.vendor == name.split()[0]
    assert records["event"].to_pylist()[-2] == "buy"
    assert records["referrer"].to_pylist()[-1] == FROM


def test_a_plain_table_with_properties_is_no_export(tmp_path):
    row = {"event_time": TIME, "user_id": "u", "event_type": "view", "page": "a", "event_properties": {}}
    write(tmp_path / "t.jsonl", [row])
    assert ingested(tmp_path / "t.jsonl") == {("2025-03-03", "u", "a"): 1}


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (
            proxies.PROXY_MANAGER,
            '[03/Mar/2025:10:00:00 +0000] MISS 502, 200 200 - GET https shop.example "/tea" '
            f'[Client 192.0.2.1] [Length 5] [Gzip 2.1] [Sent-to [fd00::1]] "{FIREFOX}" "{FROM}"',
        ),
        (
            proxies.HAPROXY,
            "192.0.2.1:4711 [03/Mar/2025:10:00:00.123] in web/a 1/0/3/6/10 200 5 - - ---- 1/1/1/1/0 0/0 "
            f'{{https://shop.example|{FROM}|{FIREFOX}}} "GET /tea HTTP/1.1"',
        ),
        (
            proxies.S3,
            "owner shop [03/Mar/2025:10:00:00 +0000] 192.0.2.1 - 3E57 WEBSITE.GET.OBJECT tea "
            f'"GET /tea HTTP/1.1" 200 - 5 5 7 6 "{FROM}" "{FIREFOX}" -',
        ),
    ],
)
def test_a_proxy_gives_the_referrer(pattern, line):
    fields = dict(zip(pattern.roles.paths, pattern.parser(Findings())(line), strict=True))
    assert (fields["referrer"], fields["agent"], fields["status"]) == (FROM, FIREFOX, "200")


def test_recbole(tmp_path):
    (tmp_path / "t.inter").write_text("user_id:token\titem_id:token\ttimestamp:float\n1\t21\t1740996000.0\n")
    assert ingested(tmp_path / "t.inter") == {("2025-03-03", "1", "21"): 1}


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("ClientRequestSource", ["eyeball", "edgeWorkerFetch", "earlyHintsCache"]),
        ("WorkerSubrequest", [False, True]),
    ],
)
def test_cloudflare_counts_only_visitors(tmp_path, suffix, column, values):
    request = {
        "EdgeStartTimestamp": 1740996000000000000,
        "ClientIP": "192.0.2.1",
        "ClientRequestMethod": "GET",
        "ClientRequestPath": "/tea",
        "EdgeResponseStatus": 200,
    }
    write(tmp_path / f"log{suffix}", [request | {column: value} for value in values])
    assert ingested(tmp_path / f"log{suffix}") == {("2025-03-03", "192.0.2.1", "/tea"): 1}


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".log"])
def test_cloudfront_with_milliseconds(tmp_path, suffix):
    request = {
        "timestamp(ms)": "1740996000123",
        "c-ip": "192.0.2.1",
        "cs-method": "GET",
        "cs-uri-stem": "/a%2520b",
        "sc-status": "200",
        "cs(User-Agent)": FIREFOX.replace(" ", "%20"),
    }
    path = tmp_path / f"log{suffix}"
    if suffix == ".log":
        path.write_text(f"#Version: 1.0\n#Fields: {' '.join(request)}\n" + "\t".join(request.values()) + "\n")
    else:
        write(path, [request])
    assert ingested(path) == {("2025-03-03", "192.0.2.1", "/a b"): 1}
