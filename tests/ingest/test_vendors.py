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

A, DAY, SITE = "192.0.2.1", "2025-06-10", "shop.example"
TIME, LOCAL, EPOCH = f"{DAY}T12:00:00.123Z", "10/Jun/2025:12:00:00", 1_749_556_800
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
    writer = csv.DictWriter(stream := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return stream.getvalue().encode()


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), stream := io.BytesIO())
    return stream.getvalue()


def as_text(rows):
    return "".join(f"{row}\n" for row in rows).encode()


def haproxy(one, client=A, captured=None):
    return (
        f"{client}:40112 [{LOCAL}.655] https~ app/one 1/0/3/9/+13 {one.status} 2750 - - ---- 1/1/1/1/0 0/0 "
        f'{{{captured or one.agent}}} {{text/html}} "{one.line}"'
    )


def s3(one, operation="REST", bucket="/tea-site"):
    return (
        f"79a5 tea-site [{LOCAL} +0000] {A} - 3E57 {operation}.{one.method}.OBJECT {one.path[1:] or '-'} "
        f'"{one.method} {bucket}{one.target} HTTP/1.1" {one.status} - 113 113 7 6 "-" "{one.agent}" - s9= -'
    )


def cloudfront(one):
    return {
        "date": DAY,
        "time": "12:00:00",
        "x-edge-location": "FRA2",
        "c-ip": A,
        "cs-method": one.method,
        "cs(Host)": "d1.cloudfront.example",
        "cs-uri-stem": one.path,
        "sc-status": str(one.status),
        "cs(User-Agent)": one.agent.replace(" ", "%20"),
        "cs-uri-query": one.query or "-",
        "x-forwarded-for": "-",
    }


def front_door(one):
    found = {
        "httpMethod": one.method,
        "requestUri": f"https://{SITE}:443{one.target}",
        "userAgent": one.agent,
    }
    return found | {"clientIp": A, "socketIp": "10.0.0.1", "httpStatusCode": str(one.status)}


def own_names(one):
    return {
        "Time": TIME,
        "IP": A,
        "Method": one.method,
        "URL": one.target,
        "Status": one.status,
        "UA": one.agent,
    }


# name: (how its rows are saved, a request's row)
LOGS = {
    "HAProxy": (as_text, haproxy),
    "HAProxy by syslog, behind a proxy": (
        as_text,
        lambda one: (
            "Jun 10 12:00:00 lb haproxy[4]: "
            + haproxy(one, "10.0.0.1", f"{SITE}|https://x.example/1|{one.agent}|{A}")
        ),
    ),
    "Envoy": (
        as_text,
        lambda one: (
            f'[{TIME}] "{one.line}" {one.status} - 0 512 9 8 "{A}" "{one.agent}" "id" "{SITE}" "10.0.2.1:80"'
        ),
    ),
    "Istio": (
        as_text,
        lambda one: (
            f'[{TIME}] "{one.line}" {one.status} - via_upstream - "-" 0 733 2 1 "-" "{one.agent}" "id" '
            f'"{SITE}" "10.0.2.1:80" inbound|80|| 127.0.0.6:53361 10.0.2.1:80 {A}:47000 - default'
        ),
    ),
    "Istio in JSON": (
        as_jsonl,
        lambda one: {
            "start_time": TIME,
            "method": one.method,
            "path": one.target,
            "response_code": one.status,
            "user_agent": one.agent,
            "x_forwarded_for": f"{A},10.0.0.2",
            "authority": SITE,
            "downstream_remote_address": "10.0.0.2:0",
        },
    ),
    "S3": (as_text, s3),
    "S3 as a website": (as_text, lambda one: s3(one, "WEBSITE", "")),
    "CloudFront in JSON": (as_jsonl, cloudfront),
    "CloudFront in Parquet": (
        as_parquet,
        lambda one: {
            name.replace("-", "_").replace("(", "_").rstrip(")"): value
            for name, value in cloudfront(one).items()
        },
    ),
    "Front Door": (
        as_jsonl,
        lambda one: {"time": TIME, "category": "FrontDoorAccessLog", "properties": front_door(one)},
    ),
    "Front Door from Log Analytics": (
        as_csv,
        lambda one: (
            {"TimeGenerated [UTC]": "6/10/2025, 12:00:00.123 PM"}
            | {f"{name}_s": value for name, value in front_door(one).items()}
        ),
    ),
    "Cloudflare": (
        as_jsonl,
        lambda one: {
            "ClientIP": A,
            "ClientRequestHost": SITE,
            "ClientRequestMethod": one.method,
            "ClientRequestURI": one.target,
            "ClientRequestUserAgent": one.agent,
            "EdgeResponseStatus": one.status,
            "EdgeStartTimestamp": EPOCH * 10**9,
        },
    ),
    "Fastly": (
        as_jsonl,
        lambda one: {
            "timestamp": f"{DAY}T12:00:00+0000",
            "client_ip": A,
            "host": SITE,
            "url": one.target,
            "request_method": one.method,
            "request_user_agent": one.agent,
            "response_status": one.status,
        },
    ),
    "Google's load balancer": (
        as_jsonl,
        lambda one: {
            "httpRequest": {
                "requestMethod": one.method,
                "requestUrl": f"https://{SITE}{one.target}",
                "status": one.status,
                "userAgent": one.agent,
                "remoteIp": A,
                "serverIp": "10.0.0.5",
            },
            "resource": {"type": "http_load_balancer"},
            "timestamp": TIME,
        },
    ),
    "Traefik in JSON": (
        as_jsonl,
        lambda one: {
            "ClientAddr": f"{A}:4711",
            "ClientHost": A,
            "ClientUsername": "-",
            "DownstreamStatus": one.status,
            "RequestMethod": one.method,
            "RequestPath": one.target,
            "StartUTC": TIME,
            "request_User-Agent": one.agent,
            "level": "info",
            "msg": "",
        },
    ),
    "Traefik": (
        as_text,
        lambda one: (
            f'{A} - - [{LOCAL} +0000] "{one.line}" {one.status} 9 "-" "{one.agent}" 7 "web@docker" '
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


def segment(one):
    page = {"url": one.url, "title": "Tea"}
    own = {"type": "page", "properties": page} if one.is_view else {"type": "track", "event": "Signed Up"}
    context = {"page": page, "ip": A, "userAgent": FIREFOX}
    return own | {"anonymousId": one.anonymous, "userId": one.user, "timestamp": TIME, "context": context}


def snowplow(one):
    cells = dict.fromkeys(range(131), "") | {0: "web", 3: f"{DAY} 12:00:00.100", 124: f"{DAY} 12:00:00.000"}
    cells |= {5: "page_view" if one.is_view else "page_ping", 12: one.user or "", 13: A, 15: one.anonymous}
    return "\t".join((cells | {29: one.url, 30: '"Tea', 77: FIREFOX}).values())


def ga4(one):
    values = {"ga_session_id": {"int_value": 7}, "page_location": {"string_value": one.url}}
    return {
        "event_date": "20250610",
        "event_timestamp": EPOCH * 10**6,
        "event_name": "page_view" if one.is_view else "scroll",
        "event_params": [{"key": key, "value": value} for key, value in values.items()],
        "user_id": one.user,
        "user_pseudo_id": one.anonymous,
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
