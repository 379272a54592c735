"""Outcomes and links on the command line: files as people save them, pseudonyms, and `forget`."""

import pandas as pd
import pytest

from benchmarks import designs
from tests.helpers import done, holding, refused, rows
from topiclib import load
from topiclib.core.privacy import pseudonym
from topiclib.files.opening import open_folder
from topiclib.storage.workspace import Snapshot

pytestmark = pytest.mark.long

QUIET = ["model.topics=5", "mlflow.register_model=false"]


def mail(users):
    return [f"person{user}@example.org" for user in users]


@pytest.fixture
def workspace(tmp_path):
    counts = designs.with_outcomes(0, True, users=120).counts
    days = designs.FIRST_DAY + counts.index.to_numpy() % 4
    counts.assign(user=mail(counts["user"]), day=days).to_csv(tmp_path / "views.csv", index=False)
    done("ingest", tmp_path / "views.csv", "-w", tmp_path / "w")
    return tmp_path / "w"


def test_outcomes_in_any_spelling_give_the_same_model(workspace, tmp_path):
    outcomes = designs.with_outcomes(0, False, users=120).side_table.round(2)
    outcomes = outcomes.assign(user=mail(outcomes["user"]), day="2025-01-13")
    outcomes.loc[120] = "stranger@example.org", 1.0, "2025-01-13"
    outcomes.to_parquet(tmp_path / "a.parquet")
    outcomes.to_json(tmp_path / "b.jsonl.gz", orient="records", lines=True)
    messy = outcomes.assign(day="13.01.2025").set_axis(["User ID", "SPEND", "Date"], axis=1)
    text = messy.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    (tmp_path / "c.csv").write_text(f"Spend by user;;\r\n;;\r\n{text};;\r\n", "utf-8-sig")
    settings = [*QUIET, "model.kind=supervised"]
    assert "set model.outcomes" in refused("fit", "-w", workspace, settings=settings)
    assert "set model.outcome_column" in refused(
        "fit", "-w", workspace, settings=[*settings, f"model.outcomes={tmp_path}/c.csv"]
    )
    fits = []
    for name, more in (("a.parquet", []), ("b.jsonl.gz", []), ("c.csv", ["model.outcome_column=spend"])):
        result = done(
            "fit", "-w", workspace, settings=[*settings, f"model.outcomes={tmp_path / name}", *more]
        )
        assert "1 of 121 outcomes name a user who has no views, such as 'stranger@example.org'" in result.err
        assert "1 match no user" in result.out
        assert "views before their outcome's day" in result.out
        fits.append(rows(workspace, "effects"))
    assert fits[0] == fits[1] == fits[2]
    assert len(rows(workspace, "users")[0]["prediction"]) > 0
    assert holding(workspace, "example.org") == []
    done("report", "-w", workspace)
    assert "cross-validated R²" in (workspace / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            b"user,outcome\nperson1@example.org,1\nperson1@example.org,0\n",
            "'person1@example.org' has different",
        ),
        (b"who,outcome\na,1\n", "set input.columns.user"),
        (b'[{"user": "a", "outcome": 1}', "its JSON array breaks off"),
        ("user,outcome\n".encode("utf-16-le"), "UTF-8\n"),
    ],
)
def test_a_bad_file_is_refused_in_its_own_words(workspace, tmp_path, text, message):
    (tmp_path / "a.csv").write_bytes(text)
    assert message in refused("fit", "-w", workspace, settings=[*QUIET, f"model.outcomes={tmp_path}/a.csv"])


def test_an_edge_list_may_have_spaces_but_needs_a_header(workspace, tmp_path):
    links = designs.with_links(0, users=120, links=400).side_table.apply(mail)
    settings = [*QUIET, f"model.links={tmp_path}/edges.txt"]
    links.to_csv(tmp_path / "edges.txt", sep=" ", index=False, header=False)
    assert "give it a header with source and target" in refused("fit", "-w", workspace, settings=settings)
    links.to_csv(tmp_path / "edges.txt", sep=" ", index=False)
    assert "of its 400 links" in done("fit", "-w", workspace, settings=settings).out


def test_links_go_through_update_compare_and_forget(workspace, tmp_path):
    links = designs.with_links(0, users=120, links=400).side_table.apply(mail)
    links.set_axis(["From", "To"], axis=1).to_csv(tmp_path / "links.tsv", sep="\t", index=False)
    settings = [*QUIET, f"model.links={tmp_path}/links.tsv"]
    assert "of its 400 links" in done("fit", "--day", "2025-01-03", "-w", workspace, settings=settings).out
    done("update", "-w", workspace)
    assert "relational" in done("compare", "relational", "lda", "-w", workspace).out
    user = links["source"][0]
    stored = pseudonym(Snapshot(open_folder(workspace)).secret, user)
    assert holding(workspace, stored)
    done("forget", user, "-w", workspace)
    assert holding(workspace, stored) == []
    assert len(load(workspace).suggest_links(2)) == 2 * 119

    pd.DataFrame({"day": ["2099-01-01"], "user": user, "page": 1}).to_csv(tmp_path / "back.csv", index=False)
    done("ingest", tmp_path / "back.csv", "-w", workspace)
    n_user_links = links.isin([user]).any(axis=1).sum()
    assert (
        f"{n_user_links} match no user"
        in done("fit", "--day", "2099-01-01", "-w", workspace, settings=settings).out
    )

    links.apply(lambda names: names.str.upper()).to_csv(tmp_path / "links.tsv", index=False)
    assert "where the counts have 'person" in refused("fit", "-w", workspace, settings=settings)
