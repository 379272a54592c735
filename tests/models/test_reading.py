"""Topics from pages' text and co-visits together, the navigation, names and stability."""

import numpy as np
import pandas as pd
import pytest

from tests import subjects
from tests.helpers import KINDS
from tests.subjects import HUBS, SUBJECT_OF, SUBJECTS, main_topics, topics_of_subjects, visits
from topiclib import LDA, Corpus, DriftModel, InputError, load
from topiclib.corpus.text.encoders import Encoder
from topiclib.fitted.short_names import Page, short_names
from topiclib.inference.page_prior import AnchoredPrior

NEW_PAGES = pd.DataFrame({"page": ["/n1", "/n2"], "title": ["Baking rye bread", "Astronomy of black holes"]})


def fit(frame, n_topics=4, kind=LDA, seed=0, encoder="words", **options):
    return kind(n_topics, seed).fit(Corpus.from_frame(frame, encoder=encoder, **options))


@pytest.mark.parametrize("kind", ["lda", "drift", "dtm", "topic-tracking"])
def test_visits_of_one_page_find_the_subjects_and_keep_them_through_updates(kind):
    model = fit(visits(), kind=KINDS[kind])
    topics = topics_of_subjects(model)
    labels = model.labels().set_index("topic")
    assert {subject: labels["name"][topic].lower() for subject, topic in topics.items()} == {
        subject: subject for subject in SUBJECTS
    }
    assert labels["stability"].min() > 0.9
    assert not labels["navigation"].any()

    model.update(Corpus.from_frame(visits(days=30, first_day="2025-03-07", seed=1)))
    assert topics_of_subjects(model) == topics
    assert model.labels().set_index("topic")["name"].equals(labels["name"])


@pytest.mark.parametrize("kind", ["supervised", "relational"])
def test_the_kinds_with_side_tables_read_pages_too(kind):
    frame = visits()
    users = frame["user"]
    alike = frame.assign(subject=frame["page"].map(SUBJECT_OF)).sort_values("subject")["user"].to_numpy()
    side_tables = {
        "supervised": pd.DataFrame({"user": users, "outcome": frame["page"].str.contains("guitar")}),
        "relational": pd.DataFrame({"source": alike[:-1:2], "target": alike[1::2]}),
    }
    model = KINDS[kind](4).fit(Corpus.from_frame(frame, encoder="words"), side_tables[kind])
    assert topics_of_subjects(model).keys() == SUBJECTS.keys()


@pytest.mark.long
def test_the_embedding_model_groups_pages_that_share_no_word_and_embeds_each_once(monkeypatch):
    embedded = []
    embed = Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts))
    frame = visits().assign(title=lambda rows: rows["page"].str.split("-").str[1])
    corpus = Corpus.from_frame(frame)
    for seed in range(2):
        main = main_topics(LDA(4, seed).fit(corpus).page_topics())
        assert pd.crosstab(main.index.map(SUBJECT_OF), main).max(axis=1).sum() >= 0.85 * len(SUBJECT_OF)
    assert len(embedded) == len(SUBJECT_OF)


def test_titles_that_mislead_are_ignored():
    frame = visits(pages_a_day=3)
    # Each kind of title is on as many pages of every subject.
    titles = {
        page: f"{list(SUBJECTS)[number % 4]} {page[-3:]}{number}" for number, page in enumerate(SUBJECT_OF)
    }
    model = fit(frame.assign(title=frame["page"].map(titles)))
    assert model._fitted.record.reading.strength == 0
    assert model.topics().equals(fit(frame, encoder="none").topics())
    assert topics_of_subjects(model).keys() == SUBJECTS.keys()


def test_bare_ids_need_no_model_and_are_fitted_as_without_text():
    frame = visits(pages_a_day=3)
    ids = frame.assign(
        page=frame["page"].map({page: f"/p{number:02}" for number, page in enumerate(SUBJECT_OF)})
    )
    model = fit(ids, encoder="/no/such/folder")
    assert model._fitted.record.reading is None
    assert model.topics().equals(fit(ids, encoder="none").topics())
    assert model.labels()["name"].is_unique


@pytest.mark.parametrize("encoder", ["words", "none"])
@pytest.mark.parametrize("kind", [LDA, DriftModel])
def test_pages_that_everybody_passes_through_are_one_topic(kind, encoder):
    model = fit(visits(pages_a_day=3, hubs=0.4), 5, kind, encoder=encoder)
    (navigation,) = model.labels().query("navigation").itertuples()
    assert navigation.name == "Navigation"
    assert navigation.share == pytest.approx(1.2 / 4.2, abs=0.03)
    main = main_topics(model.page_topics())
    assert set(main.index[main == navigation.topic]) == set(HUBS)
    assert navigation.topic not in topics_of_subjects(model).values()
    assert model.topics().query("topic != @navigation.topic and page in @HUBS")["probability"].max() < 0.001


def test_a_usual_name_that_goes_with_one_interest_is_no_navigation():
    frame = visits(2_000, pages_a_day=3, hubs=0.3)
    bakers = frame[frame["page"].str.contains("sourdough")]
    frame = pd.concat([frame[frame["page"] != "/basket"], bakers.assign(page="/basket")])
    model = fit(frame, 5)
    assert main_topics(model.page_topics())["/basket"] == topics_of_subjects(model)["baking"]


def test_auto_counts_the_navigation_as_one_more_topic():
    assert len(fit(visits(pages_a_day=4, hubs=0.4), "auto").labels()) == 5


def test_pages_that_nobody_has_opened_are_placed_found_and_recommended(tmp_path):
    frame = visits(pages_a_day=2)
    fit(frame, kind=DriftModel, pages=NEW_PAGES).save(tmp_path)
    with_catalogue = load(tmp_path)
    without = fit(frame, kind=DriftModel)
    updated = fit(frame, kind=DriftModel).update(
        Corpus.from_frame(visits(50, days=1, first_day="2025-03-07", seed=1), pages=NEW_PAGES)
    )
    for model, rows in ((with_catalogue, None), (without, NEW_PAGES), (updated, None)):
        topics = topics_of_subjects(model)
        main = main_topics(model.page_topics(rows))
        assert (main["/n1"], main["/n2"]) == (topics["baking"], topics["astronomy"])

    baker = frame[frame["page"].str.contains("baking")]["user"].iloc[0]
    for model in (with_catalogue, updated):
        assert all("baking" in page for page in model.similar_pages("/n1", 5)["similar"])
        assert "/n1" in model.similar_pages(subjects.PAGES[0, 0], 12)["similar"].tolist()
        assert model.recommend(2, users=baker, include="^/n")["page"].tolist() == ["/n1", "/n2"]
    assert with_catalogue.labels()["share"].sum() == pytest.approx(1)


def test_an_update_places_a_new_page_by_its_text():
    model = fit(visits(hubs=0.4), 5, DriftModel)
    later = pd.DataFrame(
        {"day": "2025-03-09", "user": list("abab"), "page": ["/guitar-slides"] * 2 + ["/login"] * 2}
    )
    model.update(Corpus.from_frame(later.assign(count=1)))
    main = main_topics(model.page_topics())
    assert main["/guitar-slides"] == topics_of_subjects(model)["guitar"]
    assert main["/login"] == main["/"]


@pytest.mark.parametrize("kind", ["hypergraph", "plsa", "lsi", "spoc", "topic-score"])
def test_the_other_kinds_take_a_catalogue_and_name_their_topics(kind):
    labels = fit(visits(pages_a_day=5), kind=KINDS[kind], pages=NEW_PAGES).labels()
    assert labels["name"].is_unique
    assert labels["stability"].between(0, 1).all()


def test_spark_agrees(spark, monkeypatch):
    monkeypatch.setattr("topiclib.corpus.text.reading.WORTH_EXECUTORS", 0)
    frame = visits(pages_a_day=2, hubs=0.3).astype({"day": str})
    local = LDA(5).fit(Corpus.from_frame(frame, pages=NEW_PAGES))
    on_spark = LDA(5).fit(
        Corpus.from_frame(spark.createDataFrame(frame), pages=spark.createDataFrame(NEW_PAGES))
    )
    keys = ["page", "topic"]
    weights = on_spark.page_topics().toPandas().set_index(keys)["weight"]
    assert (weights - local.page_topics().set_index(keys)["weight"]).abs().max(skipna=False) < 1e-3
    assert on_spark.labels().toPandas()["name"].tolist() == local.labels()["name"].tolist()


def test_topics_in_noise_are_shaky():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(
        {
            "day": "2025-03-01",
            "user": np.arange(4_000) // 10,
            "page": rng.integers(300, size=4_000),
            "count": 1,
        }
    )
    assert fit(noise, 6).labels()["stability"].max() < 0.5


def test_many_topics_have_themes_and_names_that_differ():
    labels = fit(visits(2_000, pages_a_day=2), 16).labels()
    assert labels["name"].str.lower().is_unique
    assert labels["name"].str.split().map(len).max() <= 4
    assert 2 <= labels["theme"].nunique() <= 6
    assert fit(visits()).labels()["theme"].isna().all()


def test_a_name_is_the_phrase_that_sets_a_topic_apart():
    def pages(*headings):
        return [Page(str(number), heading, "", 1) for number, heading in enumerate(headings)]

    topics = [
        pages("apache spark quick guide", "apache spark on ubuntu", "spark summit", "apache spark talks"),
        pages("RED HOT WATER BOTTLE", "HOT WATER BOTTLE TEA", "SCOTTIE HOT WATER BOTTLE"),
        pages("Camp Mug", "Blue Mug", "Steel Tumbler", "Cork Tumbler"),
        pages("Eagle", "Owl"),
        pages("Eagle", "Owl"),
    ]
    assert short_names(topics) == ["Apache Spark", "Hot Water Bottle", "Mug & Tumbler", "Eagle, Owl", "Owl"]


def test_a_prior_moves_counts_between_topics_and_keeps_each_pages_total():
    anchors = np.array([[1.0, 0, 0], [0, 0, 1], [0.5, 0.5, 0]])
    prior = AnchoredPrior(
        anchors, anchors, np.array([0.5, 0, 0]), np.array([False, False, True]), navigation=2
    )
    counts = np.array([[2.0, 4, 2, 0], [1, 1, 1, 0], [0, 0, 0, 0]])  # with a column of padding
    assert prior.apply(counts).tolist() == [[6, 2, 0, 0], [0, 0, 3, 0], [0.5, 0.5, 0, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pages": NEW_PAGES[["title"]]}, "no column 'page'"),
        ({"pages": []}, "a frame"),
        ({"encoder": 3}, "encoder"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        Corpus.from_frame(visits(10), **options)
