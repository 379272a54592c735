"""One ingest of every format: random views, the same damaged, noise, and what real servers wrote."""

import json
import random
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from tests.helpers import FIREFOX, PLAIN, accounts, done, line, views_by_file
from tests.ingest import writers
from tests.ingest.captured import capture

A = "192.0.2.1"
DAY = "2025-06-10"
TABLES = {
    "events.csv": lambda views: writers.as_csv(views, ","),
    "events.tsv": lambda views: writers.as_csv(views, "\t"),
    "events.parquet": writers.as_parquet,
}
VIEWS = {name: writers.random_views(random.Random(name), 60) for name in (*writers.LINES, *TABLES)}
ERROR = '2025/06/10 12:00:00 [error] 7#7: *1 open() failed, request: "GET /x HTTP/1.1"\n'
LONG = line("/long?q=" + "x" * 20_000)
AGENT = FIREFOX.replace(" ", "+")

# name: (content, the user and page of each view, the reasons of the other lines)
CASES = {
    "fields that change": (
        "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)\n"
        f"{DAY} 12:00:00 {A} GET /a 200 {AGENT}\n"
        f"{DAY} 12:00:00 {A} GET /a 200 Mozilla/5.0+(compatible;+bingbot/2.0)\n"
        "#Date: 2025-06-10 13:00:00\r\n#Fields: cs-uri-stem sc-status date time cs-username c-ip\r\n"
        f"/b 200 {DAY} 13:00:00 SHOP\\tom {A}\r\n/c 404 {DAY} 13:00:00 - {A}\r\n/d 200 {DAY}\r\n"
        "#Fields: date time c-ip cs-method cs-uri-stem sc-status cs(User-Agent)\n"
        f'{DAY} 14:00:00 {A} GET /e 200 "{FIREFOX}"\n',
        [(A, "/a"), ("SHOP\\tom", "/b"), (A, "/e")],
        ["header or title"] * 4 + ["robot on the list", "status", "not a log line"],
    ),
    "a container with its messages": (
        "".join(
            json.dumps({"log": text, "stream": "stdout"}) + "\n"
            for text in ("/docker-entrypoint.sh: ready\n", ERROR, line("/a"), line("/b")[:55] + "\n")
        ),
        [(A, "/a")],
        ["server message"] * 2 + ["not a log line"],
    ),
    "repeated by syslog": (
        f"Jun 10 12:00:00 web nginx: message repeated 3 times: [ {line('/a').rstrip()}]\n"
        "Jun 10 12:00:01 web CRON[9]: (root) CMD (true)\n",
        [(A, "/a")] * 3,
        ["server message"],
    ),
    "lines that were joined": (
        line("/a").rstrip() + line("/b") + line("/c"),
        [(A, "/a"), (A, "/b"), (A, "/c")],
        [],
    ),
    "split by containerd": (
        "".join(
            f"{DAY}T12:00:00Z {text}\n"
            for text in (
                f"stdout F {line('/a').rstrip()}",
                f"stdout P {line('/long')[:50]}",
                "stderr F ready",
                f"stdout F {line('/long')[50:].rstrip()}",
            )
        ),
        [(A, "/a"), (A, "/long")],
        ["server message"],
    ),
    "split by Docker": (
        "".join(
            json.dumps({"log": text, "stream": "stdout", "time": DAY}) + "\n"
            for text in (line("/a"), LONG[: 16 << 10], LONG[16 << 10 :])
        ),
        [(A, "/a"), (A, "/long")],
        [],
    ),
    "a key that comes late": (
        "".join(
            json.dumps({"time": DAY, "ip": A, "uri": "/a", "status": status} | more) + "\n"
            for status, more in [
                *[(404, {})] * 300,
                (200, {"user_agent": "curl/8"}),
                (200, {"remote_user": "ada"}),
            ]
        ),
        [("ada", "/a")],
        ["status"] * 300 + ["robot on the list"],
    ),
    "compose": (f"web-1  | {line('/a')}db-1   | ready\n", [(A, "/a")], ["server message"]),
    "coloured": (
        f"\x1b[36mweb_1  |\x1b[0m {line('/a')}\x1b[33mdb_1   | \x1b[0mready\n",
        [(A, "/a")],
        ["server message"],
    ),
    "tagged by Docker": (
        "".join(f"Jun 10 12:00:00 web 3f2a1b9c0d1e[812]: {text}" for text in (line("/a"), ERROR)),
        [(A, "/a")],
        ["server message"],
    ),
    "error.log": (ERROR * 20 + "Stack trace:\n", [], ["server message"] * 21),
    "error.log.1": (
        "nginx: [warn] conflicting server name\n#0 /app/router.php(9): dispatch('GET')\n"
        f'  thrown in /a.php" while reading upstream, client: {A}, server: , request: "GET /a HTTP/1.1"\n',
        [],
        ["server message"] * 3,
    ),
    "an unknown layout": (f"{DAY}T12:00:00Z {A} /a 200\n", [], ["server message"]),
    "keys that change": (
        "".join(
            json.dumps({"time": DAY, "ip": A} | row) + "\n"
            for row in ({"uri": "/a", "status": 200}, {"how": "GET", "to": "/b"}, {"msg": "ready"})
        ),
        [(A, "/a")],
        ["not a log line", "server message"],
    ),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("in")
    workspace = tmp_path_factory.mktemp("w")
    rng = random.Random(0)
    files = {name: content.encode() for name, (content, _, _) in CASES.items()}
    for name, views in VIEWS.items():
        files[name] = TABLES[name](views) if name in TABLES else writers.as_lines(name, views)
    for name in writers.LINES:
        lines = writers.as_lines(name, writers.random_views(rng, 500)).splitlines(keepends=True)
        broken = b"".join(writers.damaged(rng, text) for text in lines[250:])
        if name.endswith(".jsonl"):  # a table that is not UTF-8 is refused whole
            broken = broken.decode(errors="ignore").encode()
        files[f"damaged {name}"] = b"".join(lines[:250]) + broken
    files |= {f"noise {size}": rng.randbytes(size) for size in (1, 7, 300, 50_000)}
    for name, content in files.items():
        (folder / name).write_bytes(content)
    for log in capture.HERE.glob("*.log"):
        shutil.copy(log, folder)
    formats = [writers.OWN_FORMAT, capture.NGINX["nginx-own.log"], capture.APACHE["apache-own.log"]]
    config = tmp_path_factory.mktemp("settings") / "settings.yaml"
    columns = {name: name for name in ("time", "user", "page")}  # damage makes keys such as "pa ge"
    # The files hold the same requests in different forms, and each is to be counted by itself.
    options = {"log_format": formats, "max_rejected": 1, "columns": columns, "overlap": "add"}
    config.write_text(json.dumps({"input": options}))
    result = done("ingest", folder, "-w", workspace, "-c", config, settings=[PLAIN])
    return SimpleNamespace(
        files=files,
        views=views_by_file(workspace),
        reasons=accounts(workspace),
        out=result.out,
        err=result.err,
    )


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_reads_back_as_itself(read, name):
    spell = str.lower if name == "iis" else str
    assert read.views[name] == Counter(
        (str(view.utc.date()), view.user, spell(view.page)) for view in VIEWS[name]
    )


def test_any_bytes_are_accounted_for_line_by_line(read):
    contents = {
        name: content for name, content in read.files.items() if name.startswith(("damaged", "noise"))
    }
    newlines = {name: b"\n" if b"\n" in content else b"\r" for name, content in contents.items()}
    assert {name: sum(read.reasons[name].values()) for name in contents} == {
        name: len(content.removesuffix(newlines[name]).split(newlines[name]))
        for name, content in contents.items()
    }
    assert all(len(read.reasons[f"damaged {name}"]) > 2 for name in writers.LINES)


@pytest.mark.parametrize("name", CASES)
def test_views_and_reasons(read, name):
    _, views, others = CASES[name]
    assert read.views[name] == Counter((DAY, *view) for view in views)
    assert {reason: lines for reason, lines in read.reasons[name].items() if reason != "view"} == Counter(
        others
    )


@pytest.mark.parametrize("name", [*capture.NGINX, *capture.APACHE, "caddy.log"])
def test_what_real_servers_wrote(read, name):
    pages = [
        "/plain",
        "/green tea?id=7",
        "/café",
        "/café",
        '/say"hi"',
        "/back\\slash",
        "/100%",
        "/%41",
        "/a+b",
    ]
    pages += ["/tab\tstop", "/double/slash", "/absolute", "/agent", "/referrer"]
    pages += ["/what" if "own" in name else "/what?now"]  # $uri and %U are logged decoded
    named = A if name == "caddy.log" else "jürg [m]"
    views = [*((A, page) for page in pages), ("2001:db8::7", "/chain"), (named, "/named")]
    assert read.views[name] == Counter(("2026-12-26", *view) for view in views)
    assert read.reasons[name].keys() <= {"view", "method", "status", "static asset", "robot on the list"}


def test_only_unknown_messages_are_warned_of(read):
    assert "an unknown layout', whose lines were taken for server messages" in read.err


def test_the_summary_names_each_format(read):
    for title in ("4 files: AWS load balancer log", "2 files: W3C extended log from CloudFront"):
        assert f"Format of {title}." in read.out
