"""The hypergraph model on simulations with a known truth."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import designs, scores
from topiclib import LDA, PLSA, SPOC, Corpus, HypergraphModel, InputError, TopicSCORE, load

pytestmark = pytest.mark.long

SECTION = 30


def fitted(counts, n_topics=4, **options):
    return HypergraphModel(n_topics, 0, "year", **options).fit(Corpus.from_frame(counts))


def error(truth, model):
    return scores.mix_error(truth.mixes, scores.mix_matrix(model.mixes()))


@pytest.fixture(scope="module")
def sections():
    """Three sections over four years. The third opens in the second year and the second closes after it.

    In the last year, page 0 rises within the first section and page 1 falls. Page 2 is always reloaded.
    """
    rng = np.random.default_rng(0)
    p = np.tile(0.005 + 0.3 * np.repeat(np.eye(3), SECTION, axis=0), (4, 1, 1))
    p[:, :2, 0] = [[0.1, 0.7]] * 3 + [[0.7, 0.1]]
    a = np.ones(p.shape)
    a[:, 2] = 8
    topics = [rng.choice(present, 300) for present in ([0, 1], [0, 1, 2], [0, 2], [0, 2])]
    truth = designs.moving_topics(rng, p, a, np.eye(3)[topics])
    return truth, fitted(truth.counts, 3)


def test_overlapping_topics_are_told_apart_by_their_repeats():
    truth = designs.overlap(0, 0.35)
    corpus = Corpus.from_frame(truth.counts)
    model = fitted(truth.counts)
    assert model.converged
    assert error(truth, model) < 0.6 * min(
        error(truth, kind(4).fit(corpus)) for kind in (LDA, PLSA, TopicSCORE, SPOC)
    )


def test_the_time_penalty_beats_independent_windows_and_one_pooled_window():
    truth = designs.overlap(0, 0.7, documents=100, drift=0.8)
    models = (
        fitted(truth.counts),
        fitted(truth.counts, time_penalty=0),
        fitted(truth.counts.assign(day="2025-01-01")),
    )
    tied, *others = (scores.occurrence_error(truth, model.topics()) for model in models)
    assert tied < 0.97 * min(others)


def test_the_time_weight_follows_the_drift():
    still, moving = (
        fitted(designs.overlap(1, 0.7, 150, drift).counts)._fitted.record.learned for drift in (0, 0.6)
    )
    assert still["occurrence_time_penalty"] > 5 * moving["occurrence_time_penalty"]


@pytest.mark.parametrize("link", ["exposure", "paper"])
def test_neither_solver_ever_loses_and_they_agree(sections, link):
    truth, _ = sections
    options = {"link": link, "time_penalty": 100, "tolerance": 1e-5}
    quick, plain = (
        fitted(truth.counts, 3, solver=name, **options) for name in ("multiplicative", "gradient")
    )
    for model in (quick, plain):
        assert np.diff(model.objectives).min() >= 0
        assert error(truth, model) < 0.05
    assert -1e-4 < quick.objectives[-1] - plain.objectives[-1] < 3e-3


def test_topics_appear_and_vanish_and_keep_their_ids(sections):
    truth, model = sections
    assert error(truth, model) < 0.05
    shares = model.trends("year").pivot(index="day", columns="topic", values="share").to_numpy()
    assert (shares > 0.02).T.tolist() == [[1, 1, 1, 1], [0, 1, 1, 1], [1, 1, 0, 0]]
    topics = model.topics()
    top = topics.groupby(["topic", "window"]).head(10)
    assert (top["page"] // SECTION == top["topic"].map({0: 0, 1: 2, 2: 1})).all()
    assert set(model.changes()["topic"]) == {0}  # the others come and go, but their pages hold still


def test_untied_windows_keep_the_ids_of_their_topics(sections):
    truth, _ = sections
    mixes = scores.mix_matrix(fitted(truth.counts, 3, time_penalty=0).mixes())
    assignments = pd.DataFrame(
        {"window": np.arange(1200) // 300, "true": truth.mixes.argmax(axis=1), "id": mixes.argmax(axis=1)}
    )
    ids = assignments.groupby(["true", "window"])["id"].agg(lambda of: of.mode()[0])
    assert ids.groupby("true").nunique().tolist() == [1, 1, 1]


def test_topics_that_hold_still_have_no_changes():
    assert fitted(designs.overlap(1, 0.7, 150, drift=0).counts).changes().empty


def test_rising_and_falling_pages(sections):
    truth, model = sections
    first = (
        model.changes().query("topic == 0 and window >= '2028-01-01' and rank == 1").set_index("direction")
    )
    assert first["page"].to_dict() == {"rising": 0, "falling": 1}
    by_window = model.topics().query("topic == 0 and page == 0")["probability"]
    assert first.loc["rising", ["previous_probability", "probability"]].tolist() == by_window[-2:].tolist()
    assert by_window.tolist() == pytest.approx(
        truth.occurrence[:, 0, 0] / truth.occurrence[0, :, 0].sum(), rel=0.4
    )


def test_occurrence_and_repetition_are_kept_apart(sections):
    truth, model = sections
    topics = model.topics()
    size = truth.counts.groupby("user").size().median()
    np.testing.assert_allclose(topics.groupby(["window", "topic"])["occurrence"].sum(), size)
    np.testing.assert_allclose(topics.groupby(["window", "topic"])["repetition"].mean(), 1)
    pages = topics.query("topic == 0").groupby("page")[["occurrence", "repetition"]].mean()
    assert (pages.loc[2] / pages.loc[3 : SECTION - 1].mean()).tolist() == pytest.approx([1, 8], rel=0.2)


def test_empty_windows_are_left_out(sections, tmp_path):
    counts = sections[0].counts
    model = fitted(counts[counts["day"] != "2027-01-01"], 3)
    assert model.topics()["window"].dt.year.unique().tolist() == [2025, 2026, 2028]
    assert model.changes().query("window >= '2028-01-01'")["previous_window"].dt.year.unique() == [2026]
    first_user = counts[counts["user"] == 0]
    mixes = [
        model.transform(Corpus.from_frame(first_user.assign(day=day)))["weight"]
        for day in ("2026-01-01", "2027-06-01")
    ]
    pd.testing.assert_series_equal(*mixes)
    fitted(counts[counts["day"] == "2025-01-01"], 2).save(tmp_path)
    assert load(tmp_path).changes().shape == (0, 10)


def test_the_window_and_the_number_of_topics_are_chosen(sections):
    model = HypergraphModel().fit(Corpus.from_frame(sections[0].counts))
    assert (len(model.labels()), model._fitted.record.learned["window"]) == (3, "year")


@pytest.mark.parametrize("seed", [100, 102])
def test_topics_that_overlap_much_are_counted_right(seed):
    model = HypergraphModel(seed=seed, window="year", time_penalty=100)
    assert len(model.fit(Corpus.from_frame(designs.overlap(seed, 0.35).counts)).labels()) == 4


def test_exposure_keeps_size_out_of_the_mixes():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(200, 0.3), 2)
    sizes = rng.lognormal(2.5, 1, (600, 1)).round() + 1
    counts = designs.draw_counts(rng, topics, rng.dirichlet([0.3, 0.3], (600, 1)), sizes)
    log_size = np.log(counts.groupby("user").size())
    explained = {}
    for link in ("exposure", "paper"):
        mixes = scores.mix_matrix(fitted(counts, 3, link=link).mixes())
        explained[link] = np.linalg.lstsq(mixes, log_size)[1][0] / len(log_size) / log_size.var()
    assert 1 - explained["exposure"] < 0.1 < 0.4 < 1 - explained["paper"]


def test_misuse():
    for name, value in (("window", "era"), ("link", "logit"), ("solver", "adam"), ("time_penalty", -1)):
        with pytest.raises(InputError, match=f"{name} must be"):
            HypergraphModel(2, **{name: value})
    days = pd.date_range("2000-01-01", periods=2001)
    corpus = Corpus.from_frame(pd.DataFrame({"day": days, "user": 1, "page": range(2001), "count": 1}))
    with pytest.raises(InputError, match="2,001 windows are past the limit"):
        HypergraphModel(2, window="day").fit(corpus)
    with pytest.raises(InputError, match="2,001 pages × 50 topics is past the limit"):
        HypergraphModel(50, window="week").fit(corpus)
    with pytest.raises(InputError, match="topics hold still"):
        LDA(2).fit(corpus)._fitted.table("changes")


def test_no_rare_page_takes_a_topic_s_repetition():
    """The likelihood ignores the scale of A, so the penalties would gain if one page held all of it."""
    counts = designs.short_visits(0, documents=6_000, topics=10).counts
    counts = counts.assign(
        user=counts["user"] // 4,
        day=counts["day"].min(),
        count=np.random.default_rng(0).geometric(0.7, len(counts)),
    )
    repetition = HypergraphModel(10, tolerance=1e-5).fit(Corpus.from_frame(counts)).topics()["repetition"]
    assert repetition.median() > 0.6
