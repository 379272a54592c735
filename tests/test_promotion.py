"""Bad data does not reach the registry's alias, and can be taken out again."""

import shutil
from unittest.mock import Mock

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.helpers import accounts, assert_same_tables, counts, done, refused
from topiclib import load
from topiclib.files import parquet
from topiclib.pipeline import fitting
from topiclib.simulation.site import PAGES, simulate_site

SITE = simulate_site(users=60, days=14, seed=1).counts.astype({"day": str})
SITE = SITE.assign(page=PAGES[SITE["page"]])[["day", "user", "page", "count"]]
BAD_DAY = "2025-01-11"
USUAL = int(SITE.groupby("day")["count"].sum().median())


def spam(users, views, pages=1):
    rows = [(BAD_DAY, f"bot{user}", f"/spam/{page}", views) for user in range(users) for page in range(pages)]
    return pd.DataFrame(rows, columns=SITE.columns)


@pytest.fixture(scope="module")
def fitted(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promotion")
    SITE.to_csv(folder / "site.csv", index=False)
    done("ingest", folder / "site.csv", "-w", folder / "w")
    done("fit", "--day=2025-01-10", "-w", folder / "w", settings=["model.topics=6", "model.kind=lda"])
    return folder / "w"


@pytest.fixture
def night(fitted, tmp_path):
    """Runs a command in a copy of the workspace. Returns the version with the alias, and what was said."""
    workspace = shutil.copytree(fitted, tmp_path / "w")

    def run(*arguments, settings=()):
        output = done(*arguments, "-w", workspace, settings=settings).out
        client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
        return int(client.get_registered_model("topiclib").aliases["champion"]), output

    return run


@pytest.mark.parametrize("attack", [None, spam(1, 10**6)], ids=["ordinary", "one robot"])
def test_ordinary_nights_are_checked_and_promoted(night, tmp_path, attack):
    if attack is not None:
        attack.to_csv(tmp_path / "bad.csv", index=False)
        night("ingest", tmp_path / "bad.csv")
    for version, day in enumerate((BAD_DAY, "2025-01-12"), 2):
        holder, output = night("update", f"--day={day}")
        assert holder == version
        assert f"perplexity for regular users on {day}" in output


def test_a_night_measures_the_champion_s_states_once(night, monkeypatch):
    spy = Mock(wraps=parquet)
    monkeypatch.setattr(fitting, "parquet", spy)
    assert night("update", f"--day={BAD_DAY}")[0] == 2  # so the champion's check has run
    assert (spy.row_count.call_count, spy.size.call_count) == (1, 1)


def test_an_abnormal_day_keeps_the_alias_until_it_is_removed(night, fitted, tmp_path):
    spam(60, 50 * USUAL // 60).to_csv(tmp_path / "bad.csv", index=False)
    night("ingest", tmp_path / "bad.csv")
    holder, output = night("update", f"--day={BAD_DAY}")
    assert holder == 1
    assert f"{BAD_DAY} is abnormal" in output
    assert night("update", "--day=2025-01-12")[0] == 1
    assert night("fit", "--day=2025-01-12", settings=["model.topics=6", "model.kind=lda"])[0] == 1

    holder, output = night("remove", "bad.csv")
    assert (holder, f"Removed the views of {BAD_DAY} in 1 file" in output) == (5, True)
    assert counts(tmp_path / "w") == counts(fitted)
    assert "/spam/0" not in set(load(tmp_path / "w").topics()["page"])
    assert accounts(tmp_path / "w")["bad.csv"]["removed on request"] == 60
    assert "Nothing new" in night("ingest", tmp_path / "bad.csv")[1]


def test_spam_that_is_no_surge_is_found_by_the_regular_users(night, tmp_path):
    spam(USUAL // 10, 1, pages=10).to_csv(tmp_path / "bad.csv", index=False)
    night("ingest", tmp_path / "bad.csv")
    holder, output = night("update", f"--day={BAD_DAY}")
    assert (holder, "do not open, such as /spam/" in output) == (1, True), output


def test_a_removed_day_leaves_the_model_and_stays_out_when_its_file_grows(night, fitted, tmp_path):
    workspace = tmp_path / "w"
    grown = tmp_path / "site.csv"
    night("update", f"--day={BAD_DAY}")
    holder, _ = night("remove", f"--day={BAD_DAY}")
    assert holder == 3
    assert_same_tables(load(workspace).topics(), load(fitted).topics(), 0)

    grown.write_text((fitted.parent / "site.csv").read_text() + "2025-01-15,1,/,1\n")
    night("ingest", grown)
    assert {day for day, _, _ in counts(workspace)} == set(SITE["day"]) - {BAD_DAY} | {"2025-01-15"}
    night("ingest", grown, "--again")
    assert sum(counts(workspace).values()) == SITE["count"].sum() + 1

    assert "was not ingested" in refused("remove", "other.csv", "-w", workspace)
    assert "no counts of 2024-01-01" in refused("remove", "--day=2024-01-01", "-w", workspace)
    assert "no counts at all" in refused("remove", grown, fitted.parent / "site.csv", "-w", workspace)
