"""Audiences, in back-tests on users whose habits are known."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from benchmarks import tables
from topiclib import LDA, AnswerWarning, Corpus, InputError
from topiclib.inference import returning
from topiclib.models.evaluation.study import Study

FIRST = pd.Timestamp("2025-01-01")
CUT = FIRST + pd.Timedelta(days=120)


def visits(users=1200, days=150, seed=0, pace=0.04, risers=0):
    """Users come at their own pace, for their own mix of four topics. Risers turn to topic 0 near the end."""
    rng = np.random.default_rng(seed)
    paces = np.minimum(pace * rng.lognormal(0, 1, users), 0.9)
    mixes = rng.dirichlet(np.full(4, 0.6), users)
    user, day = np.nonzero(rng.random((users, days)) < paces[:, None])
    topic = (rng.random((len(user), 1)) > mixes[user].cumsum(axis=1)).sum(axis=1)
    topic[(user < risers) & (day >= days - 15)] = 0
    rows = pd.DataFrame({"day": FIRST + pd.to_timedelta(day, "D"), "user": user, "topic": topic, "count": 1})
    return pd.concat([rows.assign(page=topic * 10 + rng.integers(10, size=len(user))) for _ in range(3)])


def topic_of(model, page):
    return int(model.page_topics().query(f"page == {page}").set_index("topic")["weight"].idxmax())


@pytest.fixture(scope="module")
def rows():
    return visits()


@pytest.fixture(scope="module")
def model(rows):
    return LDA(4).fit(Corpus.from_frame(rows[rows["day"] < CUT]))


def test_the_chance_is_calibrated_and_beats_the_share(rows, model):
    came = rows.query("day >= @CUT and topic == 2")["user"]
    topic = topic_of(model, 20)
    everybody = model.audience(topic, n=10_000)
    assert everybody["chance"].is_monotonic_decreasing
    assert (
        len(everybody)
        == rows[rows["day"].between(CUT - pd.Timedelta(days=30), CUT, "left")]["user"].nunique()
    )
    thirds = everybody.assign(hit=everybody["user"].isin(came)).groupby(pd.qcut(everybody["chance"], 3))
    np.testing.assert_allclose(thirds["chance"].mean(), thirds["hit"].mean(), atol=0.07)
    by_chance, by_share = (
        model.audience(topic, n=80, by=by)["user"].isin(came).mean() for by in ("chance", "share")
    )
    assert by_chance > by_share + 0.1
    with pytest.raises(InputError, match="by must be"):
        model.audience(topic, by="luck")


def test_a_short_history_gives_a_shorter_horizon(rows):
    short = LDA(4).fit(Corpus.from_frame(rows[rows["day"] < FIRST + pd.Timedelta(days=21)]))
    with pytest.warns(AnswerWarning, match="next 10 days"):
        assert short.audience(0, n=5)["chance"].between(0, 1).all()
    one_day = LDA(4).fit(Corpus.from_frame(rows[rows["day"] == FIRST]))
    with pytest.warns(AnswerWarning, match="goes by share"):
        assert one_day.audience(0, n=5)["weight"].is_monotonic_decreasing


def test_rising_lists_the_risers_and_hardly_anybody_else():
    rows = visits(500, 70, pace=0.6, risers=40)
    model = LDA(4).fit(Corpus.from_frame(rows))
    listed = model.audience(topic_of(model, 0), rising=True)["user"]
    assert (listed < 40).sum() >= 16
    assert (listed >= 40).sum() <= 0.015 * 460
    assert len(model.audience(topic_of(model, 10), rising=True, n=100)) <= 0.015 * 500


def test_the_regression_is_scikit_learns():
    rng = np.random.default_rng(0)
    features = np.concatenate([rng.normal(size=(300, 3, 2)), np.ones((300, 3, 1))], axis=2)
    hits = rng.random((300, 3)) < 1 / (1 + np.exp(-features @ [1, -2, 0.5] - [0, 1, -1]))
    weights, intercepts = returning._regress(features, hits, np.ones(hits.shape))
    scales = np.sqrt([returning.PRECISION] * 2 + [0.01] + [returning.INTERCEPT_PRECISION] * 3)
    design = np.hstack([features.reshape(-1, 3), np.tile(np.eye(3), (300, 1))]) / scales
    twin = LogisticRegression(fit_intercept=False, tol=1e-9, max_iter=1000).fit(design, hits.ravel())
    np.testing.assert_allclose(np.append(weights, intercepts), twin.coef_[0] / scales, atol=1e-3)


def test_evaluate_runs_the_back_test(rows):
    evaluation = Study(tables.source(rows), dt.date(2025, 5, 1), 5).evaluate(LDA(4))
    hits = {
        method: scores["audience_hits"]
        for method, scores in evaluation.scores.items()
        if "audience_hits" in scores
    }
    assert hits["audience"] > 2 * hits["any recent visitor"]
    assert hits["audience"] == pytest.approx(hits["best list by counting"], rel=0.15)
