"""A workspace of an earlier release goes on under today's rules for files."""

import tarfile
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import counts, done, rows
from tests.releases.keep_inputs import SETTINGS, log, table, wrapped
from topiclib.core.catalogue import TITLES
from topiclib.files.opening import open_folder
from topiclib.files.records import FORMAT_VERSION
from topiclib.storage.workspace import Snapshot

VIEWS = {1: 12, 2: 12, 3: 12, 4: 12, 5: 12, 6: 4, 7: 2, 8: 6}  # by day of the month


@pytest.fixture(params=[1, 2])
def version(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"inputs-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="tar")
    monkeypatch.chdir(tmp_path)
    return request.param


def ingest(**files):
    for name, text in files.items():
        Path("in", name.replace("_", ".")).write_text(text)
    return done("ingest", "in", settings=SETTINGS).out


def views():
    by_day = Counter()
    for (day, _, _), count in counts("workspace").items():
        by_day[int(day[-2:])] += count
    return by_day


def titles():
    return {row["page"]: row["title"] for row in Snapshot(open_folder("workspace")).rows(TITLES)}


def assert_as_kept(*tables):
    for name in tables:
        done("export", name, "-o", "now.parquet")
        expected = pd.read_parquet(f"expected/{name}.parquet").astype(str)
        now = pd.read_parquet("now.parquet").astype(str)
        assert sorted(now.itertuples(index=False)) == sorted(expected.itertuples(index=False))


def test_no_table_changes_by_the_migration_or_by_counting_anew(version):
    assert_as_kept("counts", "hyperedges", "ingest", "document_labels")
    done("forget", "nobody")
    assert Snapshot(open_folder("workspace")).manifest.format_version == FORMAT_VERSION
    assert_as_kept("counts", "hyperedges", "ingest", "document_labels")
    assert "Nothing new" in ingest()
    ingest(other_log="".join(log(day, [20]) for day in VIEWS))
    assert views() == {day: count + 1 for day, count in VIEWS.items()}
    done("remove", "in/other.log")
    assert_as_kept("counts", "hyperedges", "document_labels")
    assert titles() == {"/tea": "Tea", "/pots": "Pots"}
    assert not list(Path("workspace/tables").glob("*shares"))


def test_remove_follows_rotation_and_takes_titles_and_labels(version):
    done("remove", "in/access.log.1", "in/access.log.2.gz", "in/pots.csv")
    ingest()
    assert views() == {day: count for day, count in VIEWS.items() if day not in (1, 2, 5)}
    assert titles() == {"/tea": "Tea"}
    assert {row["day"][-1] for row in rows("workspace", "document_labels")} == {"4", "6", "7"}


def test_files_that_repeat_stored_ones_count_once_and_lose_nothing(version):
    ingest(
        march_log=log(2) + log(1, range(14)),
        later_log=wrapped(log(3, range(1, 13))),
        filtered_csv=table(4, users=range(1, 12)),
        access_log=log(8),
    )
    assert views() == VIEWS | {1: 14, 3: 13 - (version == 1), 8: 12}  # format 1 tells no view from its like
    done("remove", "in/march.log", "in/later.log", "in/filtered.csv")
    assert views() == VIEWS | {8: 12}


def test_a_document_is_known_by_its_earlier_id(version):
    (earlier,) = Snapshot(open_folder("workspace")).current_prefixes
    assert "Removed 1 user" in done("forget", f"{earlier}-2").out
    assert "black" not in {page for _, _, page in counts("workspace")}
