"""The same requests as each vendor logs them, and the same events as each exports them."""

import csv
import io
import json
from collections import Counter
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import FIREFOX, read
from topiclib.core.settings import Settings

A = "192.0.2.1"
DAY = "2025-06-10"
SITE = "shop.example"
TIME = f"{DAY}T12:00:00.123Z"
LOCAL = "10/Jun/2025:12:00:00"
EPOCH = 1_749_556_800
ROBOT = "Mozilla/5.0 (compatible; Googlebot/2.1)"


class Request(NamedTuple):
    path: str
    query: str = ""
    method: str = "GET"
    status: int = 200
    agent: str = FIREFOX

    @property
    def target(self):
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def line(self):
        return f"{self.method} {self.target} HTTP/1.1"


REQUESTS = [
    Request("/tea", "utm_source=a"),
    Request("/", "p=7"),
    Request("/form", method="POST"),
    Request("/gone", status=404),
    Request("/site.css"),
    Request("/crawled", agent=ROBOT),
]


def as_jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_csv(rows):
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue().encode()


def as_parquet(rows):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), stream)
    return stream.getvalue()


def as_text(rows):
    return "".join(f"{row}\n" for row in rows).encode()


def haproxy(hit, client=A, captured=None):
    return (
        f"{client}:40112 [{LOCAL}.655] https~ app/one 1/0/3/9/+13 {hit.status} 2750 - - ---- 1/1/1/1/0 0/0 "
        f'{{{captured or hit.agent}}} {{text/html}} "{hit.line}"'
    )


def s3(hit, operation="REST", bucket="/tea-site"):
    return (
        f"79a5 tea-site [{LOCAL} +0000] {A} - 3E57 {operation}.{hit.method}.OBJECT {hit.path[1:] or '-'} "
        f'"{hit.method} {bucket}{hit.target} HTTP/1.1" {hit.status} - 113 113 7 6 "-" "{hit.agent}" - s9= -'
    )


def cloudfront(hit):
    return {
        "date": DAY,
        "time": "12:00:00",
        "x-edge-location": "FRA2",
        "c-ip": A,
        "cs-method": hit.method,
        "cs(Host)": "d1.cloudfront.example",
        "cs-uri-stem": hit.path,
        "sc-status": str(hit.status),
        "cs(User-Agent)": hit.agent.replace(" ", "%20"),
        "cs-uri-query": hit.query or "-",
        "x-forwarded-for": "-",
    }


def front_door(hit):
    fields = {
        "httpMethod": hit.method,
        "requestUri": f"https://{SITE}:443{hit.target}",
        "userAgent": hit.agent,
    }
    return fields | {"clientIp": A, "socketIp": "10.0.0.1", "httpStatusCode": str(hit.status)}


def own_names(hit):
    return {
        "Time": TIME,
        "IP": A,
        "Method": hit.method,
        "URL": hit.target,
        "Status": hit.status,
        "UA": hit.agent,
    }


# name: (how its rows are saved, a request's row)
LOGS = {
    "HAProxy": (as_text, haproxy),
    "HAProxy by syslog, behind a proxy": (
        as_text,
        lambda hit: (
            "Jun 10 12:00:00 lb haproxy[4]: "
            + haproxy(hit, "10.0.0.1", f"{SITE}|https://x.example/1|{hit.agent}|{A}")
        ),
    ),
    "Envoy": (
        as_text,
        lambda hit: (
            f'[{TIME}] "{hit.line}" {hit.status} - 0 512 9 8 "{A}" "{hit.agent}" "id" "{SITE}" "10.0.2.1:80"'
        ),
    ),
    "Istio": (
        as_text,
        lambda hit: (
            f'[{TIME}] "{hit.line}" {hit.status} - via_upstream - "-" 0 733 2 1 "-" "{hit.agent}" "id" '
            f'"{SITE}" "10.0.2.1:80" inbound|80|| 127.0.0.6:53361 10.0.2.1:80 {A}:47000 - default'
        ),
    ),
    "Istio in JSON": (
        as_jsonl,
        lambda hit: {
            "start_time": TIME,
            "method": hit.method,
            "path": hit.target,
            "response_code": hit.status,
            "user_agent": hit.agent,
            "x_forwarded_for": f"{A},10.0.0.2",
            "authority": SITE,
            "downstream_remote_address": "10.0.0.2:0",
        },
    ),
    "S3": (as_text, s3),
    "S3 as a website": (as_text, lambda hit: s3(hit, "WEBSITE", "")),
    "CloudFront in JSON": (as_jsonl, cloudfront),
    "CloudFront in Parquet": (
        as_parquet,
        lambda hit: {
            name.replace("-", "_").replace("(", "_").rstrip(")"): value
            for name, value in cloudfront(hit).items()
        },
    ),
    "Front Door": (
        as_jsonl,
        lambda hit: {"time": TIME, "category": "FrontDoorAccessLog", "properties": front_door(hit)},
    ),
    "Front Door from Log Analytics": (
        as_csv,
        lambda hit: (
            {"TimeGenerated [UTC]": "6/10/2025, 12:00:00.123 PM"}
            | {f"{name}_s": value for name, value in front_door(hit).items()}
        ),
    ),
    "Cloudflare": (
        as_jsonl,
        lambda hit: {
            "ClientIP": A,
            "ClientRequestHost": SITE,
            "ClientRequestMethod": hit.method,
            "ClientRequestURI": hit.target,
            "ClientRequestUserAgent": hit.agent,
            "EdgeResponseStatus": hit.status,
            "EdgeStartTimestamp": EPOCH * 10**9,
        },
    ),
    "Fastly": (
        as_jsonl,
        lambda hit: {
            "timestamp": f"{DAY}T12:00:00+0000",
            "client_ip": A,
            "host": SITE,
            "url": hit.target,
            "request_method": hit.method,
            "request_user_agent": hit.agent,
            "response_status": hit.status,
        },
    ),
    "Google's load balancer": (
        as_jsonl,
        lambda hit: {
            "httpRequest": {
                "requestMethod": hit.method,
                "requestUrl": f"https://{SITE}{hit.target}",
                "status": hit.status,
                "userAgent": hit.agent,
                "remoteIp": A,
                "serverIp": "10.0.0.5",
            },
            "resource": {"type": "http_load_balancer"},
            "timestamp": TIME,
        },
    ),
    "Traefik in JSON": (
        as_jsonl,
        lambda hit: {
            "ClientAddr": f"{A}:4711",
            "ClientHost": A,
            "ClientUsername": "-",
            "DownstreamStatus": hit.status,
            "RequestMethod": hit.method,
            "RequestPath": hit.target,
            "StartUTC": TIME,
            "request_User-Agent": hit.agent,
            "level": "info",
            "msg": "",
        },
    ),
    "Traefik": (
        as_text,
        lambda hit: (
            f'{A} - - [{LOCAL} +0000] "{hit.line}" {hit.status} 9 "-" "{hit.agent}" 7 "web@docker" '
            '"http://10.0.0.5:80" 3ms'
        ),
    ),
    "a table in CSV": (as_csv, own_names),
    "a table in Parquet": (as_parquet, own_names),
}


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gets_the_rules_of_logs(tmp_path, name):
    saved, row = LOGS[name]
    (tmp_path / "log").write_bytes(saved(list(map(row, REQUESTS))))
    order = "month-first" if "Analytics" in name else "auto"
    views, result = read(tmp_path / "log", Settings(input={"date_order": order}))
    assert views == {(DAY, A, "/tea"): 1, (DAY, A, "/?p=7"): 1}
    others = Counter(("method", "status", "static asset", "robot on the list"))
    assert result.lines == others + Counter({"view": 2, "header or title": saved is as_csv})
    assert not result.warnings


def test_a_log_without_agents_says_so(tmp_path):
    (tmp_path / "log").write_text(haproxy(REQUESTS[0], captured=SITE) + "\n")
    (warning,) = read(tmp_path / "log", Settings())[1].warnings
    assert "no user agents" in warning


class Event(NamedTuple):
    is_view: bool
    user: str | None
    anonymous: str
    url: str


EVENTS = [
    Event(True, "ada", "c1", f"https://{SITE}/tea?utm_source=a"),
    Event(False, "ada", "c1", f"https://{SITE}/tea"),
    Event(True, None, "c2", f"https://{SITE}/pots#top"),
]


def segment(hit):
    page = {"url": hit.url, "title": "Tea"}
    by_type = {"type": "page", "properties": page} if hit.is_view else {"type": "track", "event": "Signed Up"}
    context = {"page": page, "ip": A, "userAgent": FIREFOX}
    return by_type | {
        "anonymousId": hit.anonymous,
        "userId": hit.user,
        "timestamp": TIME,
        "context": context,
    }


def snowplow(hit):
    cells = dict.fromkeys(range(131), "") | {0: "web", 3: f"{DAY} 12:00:00.100", 124: f"{DAY} 12:00:00.000"}
    cells |= {
        5: "page_view" if hit.is_view else "page_ping",
        12: hit.user or "",
        13: A,
        15: hit.anonymous,
    }
    return "\t".join((cells | {29: hit.url, 30: '"Tea', 77: FIREFOX}).values())


def ga4(hit):
    values = {"ga_session_id": {"int_value": 7}, "page_location": {"string_value": hit.url}}
    return {
        "event_date": "20250610",
        "event_timestamp": EPOCH * 10**6,
        "event_name": "page_view" if hit.is_view else "scroll",
        "event_params": [{"key": key, "value": value} for key, value in values.items()],
        "user_id": hit.user,
        "user_pseudo_id": hit.anonymous,
    }


EXPORTS = {
    "Segment": (as_jsonl, segment),
    "Snowplow": (as_text, snowplow),
    "GA4": (as_jsonl, ga4),
    "GA4 in Parquet": (as_parquet, ga4),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_only_the_page_views_of_an_export_count(tmp_path, name):
    saved, row = EXPORTS[name]
    (tmp_path / "export").write_bytes(saved(list(map(row, EVENTS))))
    views, result = read(tmp_path / "export", Settings())
    assert views == {(DAY, "ada", "/tea"): 1, (DAY, "c2", "/pots"): 1}
    assert result.lines == {"view": 2, "another kind of event": 1}


def test_moodles_export(tmp_path):
    names = ("Time", "User full name", "Affected user", "Event context", "Component", "Event name")
    rows = [
        ("10/06/25, 09:05:10", "Ida", "-", "Page: Kites", "Page", "Course module viewed"),
        ("9/06/25, 21:40", "Ida", "-", "Course: Wind", "System", "Course viewed"),
        ("9/06/25, 21:41", "Ida", "-", "Quiz: Knots", "Quiz", "Quiz attempt submitted"),
        ("9/06/25, 22:00", "-", "Ida", "Course: Wind", "System", "Course viewed"),
    ]
    (tmp_path / "logs.csv").write_bytes(as_csv([dict(zip(names, row, strict=True)) for row in rows]))
    views, _ = read(tmp_path / "logs.csv", Settings())
    assert views == {(DAY, "Ida", "Page: Kites"): 1, ("2025-06-09", "Ida", "Course: Wind"): 1}
