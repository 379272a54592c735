"""A column of pages that is declared in the catalogue needs no other change."""

import pandas as pd
import pyarrow as pa
import pytest

from tests.helpers import PLAIN, done, holding, lifted
from topiclib import LDA, Corpus, InputError, load
from topiclib.core import catalogue
from topiclib.core.catalogue import TEXT, Home, PageColumn, TableSpec
from topiclib.corpus import page_table
from topiclib.corpus.public import data_of
from topiclib.files.opening import open_folder
from topiclib.storage.writing import transaction

TYPES = {"shelf": TEXT, "tags": pa.list_(TEXT), "vector": pa.list_(pa.float32())}
FACTS = TableSpec("facts", Home.WORKSPACE, pa.schema({"page": TEXT} | TYPES), grain=("page",))
PAGES = [f"/p{number}" for number in range(6)]


def declare(monkeypatch):
    monkeypatch.setitem(catalogue.TABLES, FACTS.name, FACTS)
    for name, value_type in TYPES.items():
        monkeypatch.setitem(catalogue.PAGE_COLUMNS, name, PageColumn(name, value_type, source=FACTS))


@pytest.fixture
def declared(monkeypatch):
    declare(monkeypatch)


@pytest.fixture(params=["local", pytest.param("spark", marks=pytest.mark.spark)])
def corpus_of(request):
    spark = request.getfixturevalue("spark") if request.param == "spark" else None
    return lambda frame: Corpus.from_frame(lifted(spark, frame) if spark else frame, partitions=1)


def views(day, pages, users=6):
    rows = [
        (f"2025-03-0{day}", f"user{user}", page, 1 + number)
        for user in range(users)
        for number, page in enumerate(pages)
    ]
    return pd.DataFrame(rows, columns=["day", "user", "page", "count"])


def facts(page, edition="old"):
    return {
        "page": page,
        "shelf": f"{edition} shelf of {page}",
        "tags": [edition, f"tag of {page}"],
        "vector": [float(ord(page[-1])), float(ord(edition[0]))],
    }


def unknown(page):
    return {"page": page} | dict.fromkeys(TYPES)


def with_facts(frame, rows):
    return frame.merge(pd.DataFrame(rows), on="page")


def by_page(rows):
    return {row["page"]: row for row in rows}


def known_to(model):
    """The made-up columns of a model's pages. None of them may pass for a matrix."""
    assert list(model._fitted.matrices()) == ["counts"]
    return by_page(model._fitted.pages(list(TYPES)).to_pylist())


FIRST = [*map(facts, PAGES[:5]), unknown("/p5")]
CHANGED = [facts("/p0", "new"), facts("/p5", "new"), facts("/p9", "new"), unknown("/p8")]
FIRST_DAY = with_facts(views(1, PAGES), FIRST)
SECOND_DAY = with_facts(views(2, [*by_page(CHANGED), "/p1"]), [*CHANGED, unknown("/p1")])


def test_a_frames_columns_reach_the_model(declared):
    assert known_to(LDA(1).fit(Corpus.from_frame(FIRST_DAY))) == by_page(FIRST)


def test_an_update_adds_and_replaces_values_and_keeps_the_rest(declared, corpus_of):
    model = LDA(1).fit(Corpus.from_frame(FIRST_DAY)).update(corpus_of(SECOND_DAY))
    assert known_to(model) == by_page(FIRST) | by_page(CHANGED)
    assert list(known_to(model)) == model._fitted.table("pages").arrow()["page"].to_pylist()


def test_columns_are_saved_and_a_loaded_model_goes_on(declared, tmp_path):
    LDA(1).fit(Corpus.from_frame(FIRST_DAY)).save(tmp_path / "fitted")
    load(tmp_path / "fitted").update(Corpus.from_frame(SECOND_DAY)).save(tmp_path / "updated")
    assert known_to(load(tmp_path / "updated")) == by_page(FIRST) | by_page(CHANGED)


def test_a_workspaces_columns_reach_the_model_and_are_forgotten_with_their_page(declared, tmp_path):
    workspace = tmp_path / "w"
    settings = [PLAIN, "model.kind=lda", "model.topics=1", "vocabulary.min_users=1"]
    settings += ["mlflow.register_model=false", "mlflow.user_factors=false"]

    def run(command, frame, rows):
        frame.to_csv(tmp_path / f"{command}.csv", index=False)
        done("ingest", tmp_path / f"{command}.csv", "-w", workspace, settings=settings)
        with transaction(open_folder(workspace)) as write:
            write.store(FACTS, pa.Table.from_pylist(rows, FACTS.schema).to_batches())
            write.commit()
        done(command, "-w", workspace, settings=settings)

    first = [*map(facts, PAGES), facts("/diary")]
    run("fit", pd.concat([views(1, PAGES), views(1, ["/diary"], users=1)]), [*first, facts("/unopened")])
    assert known_to(load(workspace)) == by_page(first)

    changed = [facts("/p0", "new"), facts("/p9", "new")]
    run("update", views(2, ["/p0", "/p9"]), [*changed, facts("/diary")])
    expected = by_page(first) | by_page(changed)
    assert known_to(load(workspace)) == expected

    done("forget", "user0", "-w", workspace, settings=settings)
    left = known_to(load(workspace))
    (placeholder,) = set(left) - set(expected)
    del expected["/diary"]
    assert left == expected | {placeholder: unknown(placeholder)}
    assert holding(workspace, "/diary") == []


def test_columns_follow_their_pages_when_a_robots_pages_are_dropped(declared):
    crawled = [f"/crawled{number}" for number in range(50)]
    robot = views(1, crawled, users=1).assign(user="robot", count=10**6)
    frame = pd.concat([views(1, PAGES, users=300), robot])
    corpus = data_of(Corpus.from_frame(with_facts(frame, map(facts, PAGES + crawled))))
    assert corpus.page_names[0].as_py() in crawled
    renumbered = corpus.without_outlier_pages.pages.select(["page", *TYPES])
    assert renumbered.to_pylist() == [facts(page) for page in reversed(PAGES)]


def test_a_model_from_before_a_column_was_declared_takes_it_in(monkeypatch, tmp_path):
    LDA(1).fit(Corpus.from_frame(views(1, PAGES))).save(tmp_path)
    declare(monkeypatch)
    model = load(tmp_path).update(Corpus.from_frame(with_facts(views(2, ["/p0"]), [facts("/p0")])))
    assert known_to(model) == by_page(map(unknown, PAGES)) | {"/p0": facts("/p0")}


def test_the_text_with_the_most_views_wins_and_then_the_least(declared, corpus_of):
    rows = {"page": list("aaabbb"), "Shelf ": [" y", "y", "x", "y", "x", ""], "count": [2, 2, 3, 1, 1, 4]}
    corpus = corpus_of(pd.DataFrame({"day": "2025-03-01", "user": 1, **rows}))
    assert data_of(corpus).pages["shelf"].to_pylist() == ["y", "x"]


def test_values_of_another_type_are_refused(declared):
    with pytest.raises(InputError, match="column 'vector' must hold"):
        Corpus.from_frame(views(1, PAGES).assign(vector="north"))


def test_no_values_change_nothing(declared):
    pages = page_table.from_names(pa.array(PAGES))
    assert page_table.update_values(pages, FACTS.schema.empty_table()).equals(pages)
