"""Counts of simulated and real files against a second parser's. TOPICLIB_DATA names the real ones' folder."""

import csv
import gzip
import os
from collections import Counter
from pathlib import Path

import pytest

from tests.helpers import done, read
from tests.ingest import reference
from topiclib.core.settings.loading import configure
from topiclib.ingest.reasons import Reason

PATHS_ALONE = [f"pages.{rule}=false" for rule in ("content_query", "mask_emails", "drop_one_time_links")]
# The second parser has no rule that learns from the whole site, and drops nobody for a probe.
OWN_VERDICTS = (
    Reason.PROBING,
    Reason.AGENT_GROUP,
    Reason.NETWORK_GROUP,
    Reason.REFERRER_GROUP,
    Reason.PACE,
    Reason.NO_ASSETS,
)


def real(name):
    path = Path(os.environ.get("TOPICLIB_DATA", "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder that TOPICLIB_DATA names")
    return path


def test_simulated_logs(tmp_path):
    done("simulate", tmp_path, "--users=150", "--days=6")
    files = sorted((tmp_path / "logs").iterdir())
    texts = [
        gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes() for file in files
    ]
    lines = [line for text in texts for line in text.decode().splitlines()]
    views, result = read(tmp_path / "logs", configure())
    assert views == reference.views(filter(reference.LINE.match, lines))
    assert result.lines.total() == len(lines) > 2 * views.total() > 1000


@pytest.mark.parametrize("name", ["blog-2016.log.gz", "courses-2015.log.gz"])
def test_a_real_log(name):
    with gzip.open(real(name), "rt", errors="replace", newline="\n") as stream:
        lines = list(stream)
    unjudged, _ = read(real(name), configure(None, [*PATHS_ALONE, "robots.by_behaviour=false"]))
    assert unjudged == reference.views(lines, by_behaviour=False)

    views, result = read(real(name), configure(None, PATHS_ALONE))
    expected = reference.views(lines)
    assert views <= expected
    assert (expected - views).total() == sum(result.lines[reason] for reason in OWN_VERDICTS)
    assert result.lines.total() == len(lines)
    ((busiest, _),) = Counter(line.partition(" ")[0] for line in lines).most_common(1)
    assert sum(count for (_, user, _), count in views.items() if user == busiest) < 0.01 * views.total()


def test_the_retail_table():
    with gzip.open(real("online-retail.csv.gz"), "rt", newline="") as stream:
        expected = Counter(
            (row["InvoiceDate"][:10], row["CustomerID"].removesuffix(".0"), row["StockCode"])
            for row in csv.DictReader(stream)
            if row["CustomerID"]
        )
    columns = {"time": "InvoiceDate", "user": "CustomerID", "page": "StockCode"}
    settings = configure(None, [f"input.columns.{role}={name}" for role, name in columns.items()])
    assert read(real("online-retail.csv.gz"), settings)[0] == expected
