"""The forecast's parts against dense NumPy and finite differences, and what it learns."""

import numpy as np
import pandas as pd
import pytest

from topiclib import LDA, Corpus, DriftModel
from topiclib.corpus.blocks import Block, Documents
from topiclib.fitted.serving import ForecastModel
from topiclib.inference.forecast import neighbours
from topiclib.inference.forecast.backtest import Backtest
from topiclib.inference.forecast.forecaster import Forecaster
from topiclib.inference.forecast.weights import KNEES, Weights
from topiclib.inference.states import States
from topiclib.simulation.site import simulate_site

FRAME = simulate_site(users=150, days=10, seed=5).counts


@pytest.fixture(scope="module")
def case():
    """A site, its users, a later day of theirs, and weights that are nothing special."""
    model = DriftModel(6).fit(Corpus.from_frame(FRAME))
    rng = np.random.default_rng(0)
    site = ForecastModel.of(model._fitted).site
    (batch,) = model._fitted.table("states").arrow().combine_chunks().to_batches()
    n_users = len(batch)
    pages = np.sort([rng.choice(len(site.topics), 3, replace=False) for _ in range(n_users)])
    documents = Documents(
        3 * np.arange(n_users + 1), pages.ravel().astype(np.int32), np.ones(3 * n_users, np.float32)
    )
    day = Block(batch["user"], np.arange(n_users + 1), np.full(n_users, site.cut + 2, np.int32), documents)
    guess = Weights.guess(site.scales)
    return (
        site,
        States.from_batch(batch),
        day,
        guess.from_point(guess.point + rng.normal(0, 0.2, len(guess.point))),
    )


def test_probabilities_match_dense_numpy_and_are_those_that_weights_are_learned_on(case):
    site, states, day, weights = case
    n_pages = len(site.topics)
    ages = site.cut - 1 - states.last_days
    visits = [
        states.views.matrix(n_pages, states.visits[:, i].copy()).toarray()
        * 0.5 ** (ages[:, None] / half_life)
        for i, half_life in enumerate(site.scales.history)
    ]
    now, taste, pace = states.mix_forecast
    expected = taste + (now - taste) * ((1 - pace) ** (day.days - states.last_days))[:, None]
    recent = site.popularity.recent_visits
    components = {
        "history": [states.views.matrix(n_pages).toarray(), *visits],
        "topics": [taste @ site.topics.T, expected @ site.topics.T],
        "neighbours": [np.sqrt(visits[-1]) @ site.similarity.toarray()],
        "rising": [site.popularity.visits],
        "popularity": [counts / counts.sum() for counts in (site.popularity.views, *recent)],
    }
    scores = 0
    for name, part in weights._asdict().items():
        x = np.tensordot(part.shares, components[name], 1) * np.exp(site.features @ part.tilts)
        scores = scores + part.weight * x / (KNEES[name] + x.sum(axis=-1, keepdims=True)) ** part.saturation
    users = day.documents.rows
    pages = day.documents.pages
    dense = (scores / scores.sum(axis=1, keepdims=True))[users, pages]
    np.testing.assert_allclose(
        Forecaster(site, weights).probabilities(states, users, day.days[users], pages), dense, rtol=1e-5
    )
    np.testing.assert_allclose(
        Backtest(site, states, day).score(weights).log_probabilities, np.log(dense), atol=1e-5
    )


def test_the_gradient_matches_finite_differences(case):
    site, states, day, weights = case
    backtest = Backtest(site, states, day)
    point = weights.point
    totals = np.array(
        [
            [backtest.score(weights.from_point(point + sign * step)).total for sign in (1, -1)]
            for step in 1e-5 * np.eye(len(point))
        ]
    )
    np.testing.assert_allclose(
        backtest.score(weights).gradients.sum(axis=0), totals @ [1, -1] / 2e-5, atol=1e-4
    )


def test_neighbours_match_a_dense_product_and_grow_by_a_day(monkeypatch):
    rng = np.random.default_rng(0)
    earlier = rng.gamma(1, size=(60, 120)) * (rng.random((60, 120)) < 0.2)
    later = earlier + (rng.random(earlier.shape) < 0.05)

    def rows(dense):
        user, page = np.nonzero(dense)
        return Documents(
            np.searchsorted(user, np.arange(61)), page.astype(np.int32), dense[user, page].astype(np.float32)
        )

    def product(x, by):
        return np.sqrt(x).T @ (np.sqrt(x) / (1 + np.sqrt(by).sum(axis=1, keepdims=True)))

    def assert_closest(actual, dense):
        alone = np.diag(dense)
        pairs = dense - np.diag(alone)
        cosines = pairs / np.sqrt(np.outer(alone + np.median(alone), alone + np.median(alone)))
        is_top = cosines > (1 + 1e-5) * np.sort(cosines, axis=1)[:, [-neighbours.NEIGHBOURS - 1]]
        np.testing.assert_allclose(actual.diagonal, alone, rtol=1e-5)
        np.testing.assert_allclose(actual.similarity().toarray(), is_top * cosines**2, atol=1e-6)

    first = neighbours.Neighbours.none(120).update(Documents.empty(60), rows(earlier), 120, 1.0, 1.0)
    assert_closest(first, product(earlier, earlier))
    stored = neighbours.Neighbours.from_table(first.to_table(), 120)
    first_sums = first.co_visits.toarray() + np.diag(first.diagonal)
    added = product(later, later) - product(earlier, later)
    assert_closest(stored.update(rows(earlier), rows(later), 120, 0.9, 2.0), 0.9 * first_sums + 2 * added)


def news_site(days=30, users=150):
    """Each day brings a story. Today's and yesterday's take most of the views."""
    rng = np.random.default_rng(0)
    day, user = np.divmod(np.arange(4 * days * users) // 4, users)
    story = 1000 + day - rng.choice(2, len(day), p=[0.3, 0.7])
    page = np.where(rng.random(len(day)) < 0.6, story, rng.integers(40, size=len(day)))
    return pd.DataFrame({"day": np.datetime64("2025-01-01") + day, "user": user, "page": page, "count": 1})


def test_a_new_page_counts_from_its_first_day_and_only_for_the_horizon_that_it_lasts():
    rows = news_site()
    last = rows["day"] == rows["day"].max()
    model = LDA(2).fit(Corpus.from_frame(rows[~last])).update(Corpus.from_frame(rows[last]))
    asked = pd.DataFrame({"day": ["2025-01-31", "2025-02-07"], "user": 3, "page": 1029})
    tomorrow, next_week = model.forecast(asked)
    assert tomorrow > 0.35  # the truth, among the pages that are known, is 0.51
    assert next_week < 0.05
    assert (model.recommend(1)["page"] == 1029).all()


def test_pages_that_go_together_are_recommended_where_topics_cannot_tell():
    """Each of 150 pairs is read one half after the other."""
    rng = np.random.default_rng(0)
    pair = rng.integers(150, size=3000)
    first = rng.integers(2, size=3000)
    day = rng.integers(20, size=3000)
    parts = [
        {"day": day + step, "user": np.arange(3000), "page": 2 * pair + (first ^ step)} for step in (0, 1)
    ]
    rows = pd.concat(map(pd.DataFrame, parts)).query("day < 20").assign(count=1)
    model = LDA(2).fit(
        Corpus.from_frame(rows.assign(day=np.datetime64("2025-01-01") + rows["day"].to_numpy()))
    )
    top = model.recommend(1, seen=False).set_index("user")["page"]
    waiting = np.flatnonzero(day == 19)
    assert (top[waiting] == (2 * pair + (first ^ 1))[waiting]).mean() > 0.95
