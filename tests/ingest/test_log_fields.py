"""A log field that is declared as docs/internals/extending.md says needs no other change.

The schemas are built on import, so the fields are added to a copy of the package, run in another process.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import topiclib
from tests.helpers import FIREFOX, PLAIN, accounts, counts, done, line
from topiclib.core.log_fields import LOG_FIELDS, LogField, declare
from topiclib.files.opening import open_folder
from topiclib.storage.workspace import Snapshot

pytestmark = pytest.mark.long

PACKAGE = Path(topiclib.__file__).parent
ORIGIN = """
declare(
    LogField(
        "origin",
        "origin",
        headers=("Origin",),
        stored_as=pa.string(),
        rule="topiclib.ingest.rules.sizes:origin",
    )
)
"""
ORIGIN_RULE = """
def origin(text, options):
    return text.split("/")[2]
"""
SENT_ORIGIN = "https://a.example/secret"
BOTH = (512, "a.example")
SIZE_ALONE = (512, None)  # the combined format has no other header
NEITHER = (None, None)
TIME = "2025-06-10T12:00:00Z"
LAYOUTS = [
    "$time_iso8601|$remote_addr|$request|$status|$body_bytes_sent|$http_origin",
    '%h;%t;"%r";%>s;%{Origin}i;%b',
]
ENGINES = ["local", pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.slow])]


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """Runs a command of a topiclib that also stores `size` and `origin`."""
    root = tmp_path_factory.mktemp("extended")
    package = shutil.copytree(PACKAGE, root / "topiclib", ignore=shutil.ignore_patterns("*.nb?"))
    section = (
        (PACKAGE.parent / "docs/internals/extending.md").read_text().partition("## Adding a log field")[2]
    )
    declaration, rule = re.findall(r"(?s)```python\n(.*?)```", section)[:2]
    with (package / "core/log_fields.py").open("a") as file:
        file.write(declaration + ORIGIN)
    (package / "ingest/rules/sizes.py").write_text(rule + ORIGIN_RULE)
    settings = package / "core/settings/__init__.py"
    start = "class Columns(Group):\n"
    settings.write_text(settings.read_text().replace(start, f"{start}    size: str | None = None\n"))

    def run(*arguments):
        result = subprocess.run(
            [sys.executable, "-m", "topiclib", *map(str, arguments), f"--set={PLAIN}"],
            cwd=root,
            env=os.environ | {"PYTHONPATH": str(root)},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr

    return run


def stored(workspace):
    return [
        row
        for batch in Snapshot(open_folder(workspace)).daily_batches("requests")
        for row in batch.to_pylist()
    ]


def fields_by_page(workspace):
    return {row["page"]: (row["size"], row["origin"]) for row in stored(workspace) if row["page"]}


def request(path, **changes):
    usual = {
        "time": TIME,
        "ip": "192.0.2.1",
        "method": "GET",
        "status": 200,
        "bytes": 512,
        "origin": SENT_ORIGIN,
    }
    return usual | {"path": path} | changes


def event(page, **changes):
    return {"time": TIME, "user": "ada", "page": page, "size": 512, "origin": SENT_ORIGIN} | changes


def test_stored_fields_are_read_from_every_format(extended, tmp_path):
    caddy = {"remote_ip": "192.0.2.1", "method": "GET", "uri": "/caddy", "headers": {"Origin": [SENT_ORIGIN]}}
    texts = {
        "combined": line("/combined")
        + line("/irregular", agent=f'{FIREFOX} \\"é\\"')
        + line("/signed-in", name="ada")
        + line("/style.css") * 2
        + line("/placeholders").replace(" 512 ", " - ")
        + line("/common").partition(' "-"')[0]
        + "\nnot a line\n",
        "syslog": "Jun 10 12:00:00 web nginx: " + line("/syslog"),
        "nginx": f"{TIME}|192.0.2.1|GET /nginx HTTP/1.1|200|512|{SENT_ORIGIN}\n",
        "apache": f'192.0.2.1;[10/Jun/2025:12:00:00 +0000];"GET /apache HTTP/1.1";200;{SENT_ORIGIN};512\n',
        "w3c": "#Fields: date time c-ip cs-uri-stem sc-status sc-bytes cs(Origin)\n"
        f"2025-06-10 12:00:00 192.0.2.1 /w3c 200 512 {SENT_ORIGIN}\n",
        "json": json.dumps(request("/json")) + "\n" + json.dumps(request("/refused", bytes="many")) + "\n",
        "caddy": json.dumps({"ts": TIME, "request": caddy, "status": 200, "size": 512}) + "\n",
        "csv": pd.DataFrame([request("/csv")]).to_csv(index=False),
        "events": pd.DataFrame([event("/events")]).to_csv(index=False),
        "named": pd.DataFrame([event("/named", weight=7)]).to_csv(index=False),
        "without": f"time,user,page\n{TIME},ada,/without\n",
        "nested": json.dumps(event("/nested-json", size=[1])) + "\n",
    }
    logs = tmp_path / "logs"
    logs.mkdir()
    for name, text in texts.items():
        (logs / name).write_text(text)
    pd.DataFrame([request("/parquet")]).to_parquet(logs / "parquet")
    pd.DataFrame([event("/nested-parquet", size=[1])]).to_parquet(logs / "nested-parquet")
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"input": {"log_format": LAYOUTS, "columns": {"size": "weight"}}}))

    extended("ingest", logs, "-w", tmp_path / "w", "-c", config)

    with_both = "nginx apache w3c json caddy csv events parquet"
    assert fields_by_page(tmp_path / "w") == {f"/{name}": BOTH for name in with_both.split()} | {
        "/placeholders": NEITHER,
        "/without": NEITHER,
        **dict.fromkeys(("/common", "/combined", "/irregular", "/signed-in", "/syslog"), SIZE_ALONE),
        "/named": (7, "a.example"),
        **dict.fromkeys(("/refused", "/nested-json", "/nested-parquet"), (None, "a.example")),
    }
    others = [row for row in stored(tmp_path / "w") if not row["page"]]
    assert {(row["size"], row["origin"]) for row in others} == {NEITHER}
    assert 2 in [row["lines"] for row in others]  # the assets are still added up


@pytest.mark.parametrize("engine", ENGINES)
def test_earlier_days_read_as_empty_and_tombstones_keep_no_field(extended, tmp_path, engine):
    workspace = tmp_path / "w"
    options = ("-w", workspace, f"--set=engine={engine}")
    (tmp_path / "old.log").write_text(line("/old"))
    (tmp_path / "new.log").write_text(line("/new"))
    done("ingest", tmp_path / "old.log", "-w", workspace, settings=[PLAIN])
    assert "size" not in stored(workspace)[0]

    extended("ingest", tmp_path / "new.log", *options)
    assert fields_by_page(workspace) == {"/old": NEITHER, "/new": SIZE_ALONE}

    extended("ingest", tmp_path / "old.log", "--again", *options)
    extended("remove", tmp_path / "new.log", *options)
    fields = {row["verdict"]: (row["size"], row["origin"]) for row in stored(workspace)}
    assert fields == {"view": SIZE_ALONE, "removed on request": NEITHER}


def test_a_parquet_line_is_the_same_line_once_a_field_is_declared(extended, tmp_path):
    workspace = tmp_path / "w"
    pd.DataFrame([request("/a")]).to_parquet(tmp_path / "day")
    pd.DataFrame([request("/a"), request("/b")]).to_parquet(tmp_path / "month")
    done("ingest", tmp_path / "day", "-w", workspace, settings=[PLAIN])
    extended("ingest", tmp_path / "month", "-w", workspace)
    assert list(counts(workspace).values()) == [1, 1]
    assert accounts(workspace)["month"] == {"view": 1, "counted in another file": 1}


@pytest.mark.parametrize(
    ("log_field", "message"),
    [
        (LogField("agent"), "shares its name or an alias with agent"),
        (LogField("browser", "browser ua"), "shares its name or an alias with agent"),
        (LogField("weight", stored_as=pa.int64()), "needs both"),
    ],
)
def test_a_faulty_declaration_is_refused(log_field, message):
    with pytest.raises(ValueError, match=message):
        declare(log_field)
    assert log_field not in LOG_FIELDS.values()
