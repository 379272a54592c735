"""A workspace that holds names as they were written goes on with today's spellings."""

from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest

import topiclib
from tests.helpers import counts, done
from topiclib.ingest.rules import applying

FIT = ["model.kind=lda", "model.topics=2", "mlflow.register_model=false"]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def names_as_written():
    """Ingests, fits and forgets without any respelling, as the earlier releases did."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("topiclib.ingest.rules.users.plain_id", str)
        patch.setattr("topiclib.ingest.rules.pages.without_tracking", lambda name, kept: name)
        patch.setattr("topiclib.ingest.rules.words.plain_text", str)
        patch.setattr("topiclib.storage.forgetting.id_spellings", lambda name: [name])
        patch.setattr("topiclib.storage.spellings.rename_in_process", lambda rows, *_: rows)
        applying.rules_for.cache_clear()
        yield
    applying.rules_for.cache_clear()


def ingest(name, days, suffix, settings=()):
    pages = enumerate(["/offer?fbclid=1", "/offer", "/tea", "/tea/"])
    views = [
        f"2025-03-0{day} 10:0{minute}:01,{user}{suffix},{page}\n"
        for minute, page in pages
        for day in days
        for user in (1, 2, 3)
    ]
    Path(name).write_text("time,user,page\n" + "".join(views))
    done("ingest", name, settings=settings)


def views_by_day():
    views = Counter()
    for (day, _, _), count in counts("workspace").items():
        views[int(day[-1])] += count
    return views


@pytest.mark.parametrize(("pseudonymize", "suffix"), [("personal", ""), ("personal", ".0"), ("all", ".0")])
def test_an_overlapping_export_counts_once_and_brings_nobody_back(pseudonymize, suffix):
    with names_as_written():
        ingest("old.csv", [1, 2], ".0", [f"users.pseudonymize={pseudonymize}"])
        done("forget", "3.0")
    ingest("new.csv", [2, 3], suffix)
    assert views_by_day() == {1: 8, 2: 8, 3: 8}
    done("forget", "2")
    assert views_by_day() == {1: 4, 2: 4, 3: 4}


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_model_with_both_spellings_goes_on_and_a_fit_merges_them(engine):
    with names_as_written():
        ingest("old.csv", [1, 2], ".0")
        done("fit", settings=FIT)
    ingest("new.csv", [3], "")
    for command, suffix, n_pages in (("update", ".0", 4), ("fit", "", 2)):
        done(command, settings=[*FIT, f"engine={engine}"])
        model = topiclib.load("workspace")
        assert sorted(model.users()["user"]) == [f"{user}{suffix}" for user in (1, 2, 3)]
        assert set(model.users()["active_days"]) == {3}
        assert model.topics()["page"].nunique() == n_pages


def test_a_document_is_known_again_though_its_words_differ():
    texts = ["2025-03-01,<p>green&nbsp;tea</p>", "2025-03-02,see https://tea.example/pots", "2025-03-03,cups"]
    Path("old.csv").write_text("\n".join(["date,text", *texts, ""]))
    Path("new.csv").write_text("\n".join(["date,text", *texts, "2025-03-04,kettles", ""]))
    with names_as_written():
        done("ingest", "old.csv")
        (user,) = {user for _, user, word in counts("workspace") if word == "cups"}
        done("forget", user)
    before = views_by_day()
    done("ingest", "old.csv", "--again")
    assert views_by_day() == {1: 2, 2: 1} != before

    with names_as_written():
        done("ingest", "old.csv", "--again")
    done("ingest", "new.csv")
    assert len({user for day, user, _ in counts("workspace") if day < "2025-03-03"}) == 2
