"""Mobility is lasting change alone, whatever else real visitors do."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import designs, habits, scores
from tests.helpers import assert_same_tables
from topiclib import Corpus, DriftModel, InputError
from topiclib.simulation.draws import Habits
from topiclib.simulation.site import PAGES, RISING, simulate_site

pytestmark = pytest.mark.long

ALL = designs.HABITS["all three"]


def fitted(counts, **options):
    return DriftModel(5, **options).fit(Corpus.from_frame(counts))


@pytest.mark.parametrize(
    ("name", "form"), [*((name, "own-taste") for name in designs.HABITS), ("all three", "shared")]
)
def test_mobility_is_found_under_each_habit_and_so_is_the_habit(name, form):
    model = DriftModel(5, form=form)
    true = designs.HABITS[name]
    recovery = habits.recovery(designs.visitors(7, true), model)
    assert 0.7 < recovery["median over truth"] < 1.4
    assert recovery["rank correlation"] > (0.8 if name == "all three" else 0.85)
    assert 0.7 < recovery["coverage"] < 0.9
    assert habits.finds_drift(model)
    learned = model._fitted.record.learned
    assert learned["whim"] == pytest.approx(true.whim, rel=0.35, abs=0.01)
    assert learned["repeat_worth"] == (0 if true.reloads else 1)
    assert bool(learned["trend"]["days"]) == bool(true.trend)


@pytest.mark.parametrize("name", designs.HABITS)
def test_users_who_hold_still_are_said_to(name):
    model = fitted(designs.visitors(7, designs.HABITS[name], users=150, drift=False).counts)
    assert not habits.finds_drift(model)
    assert "There is no drift to find" in model._repr_html_()
    assert model.users().filter(like="mobility").isna().all(axis=None)
    with pytest.raises(InputError, match="left empty, since no drift was found"):
        model.plot_mobility()


def test_mobility_that_would_change_with_the_seed_is_left_empty():
    """Few days say little of a user, so their mobility rests on the topics. Too many are arbitrary."""
    counts = simulate_site(users=400, days=14, seed=0).counts
    right, too_many = (DriftModel(n_topics).fit(Corpus.from_frame(counts)) for n_topics in (6, 16))
    assert right.users()["mobility"].notna().all()
    assert habits.finds_drift(too_many)
    assert too_many.users()["mobility"].isna().all()
    with pytest.raises(InputError, match="would change with the seed"):
        too_many.plot_mobility()


def test_a_steady_rise_of_the_whole_site_is_no_drift():
    truth = designs.visitors(7, Habits(), users=150, drift=False)
    rng = np.random.default_rng(0)
    day_mixes = Habits().day_mixes(rng, truth.mixes, np.outer(np.linspace(-1.5, 1.5, 60), np.eye(5)[0]))
    counts = designs.draw_counts(rng, truth.topics, day_mixes, rng.poisson(6, (150, 60)))
    assert not habits.finds_drift(fitted(counts))


def test_whims_and_trends_are_no_jumps():
    mixes = fitted(designs.visitors(7, ALL, users=100, drift=False).counts, form="bursty").mixes()
    assert (mixes["jump"] > 0.5).mean() < 0.005


def test_mixes_are_the_lasting_ones_and_trends_are_each_days():
    truth = designs.visitors(7, ALL, users=150)
    model = fitted(truth.counts)
    distances = [
        scores.recovery(
            truth._replace(mixes=mixes), model.topics(), model.mixes(), model.users()
        ).mix_distance
        for mixes in (truth.mixes, truth.day_mixes)
    ]
    assert distances[0] < 0.6 * distances[1]
    days = truth.counts.groupby(["user", "day"], as_index=False)["count"].sum()
    views = (
        truth.day_mixes[days["user"], (days["day"] - days["day"].min()).dt.days] * days[["count"]].to_numpy()
    )
    true = pd.DataFrame(views).groupby(days["day"]).sum()
    trends = model.trends().pivot(index="day", columns="topic", values="views")
    np.testing.assert_allclose(trends.sum(axis=1), true.sum(axis=1), rtol=1e-6)
    assert (np.corrcoef(trends.T, true.T)[:5, 5:].max(axis=0) > 0.95).all()


def test_reloads_change_nothing():
    counts = designs.visitors(7, Habits(reloads=0.7), users=100, days=30).counts
    assert_same_tables(fitted(counts).users(), fitted(counts.assign(count=1)).users(), 0.01)


def test_where_every_page_is_opened_daily_reloads_do_not_hide_the_counts():
    truth = designs.classic(20)
    model = fitted(Habits(reloads=0.7).add_reloads(np.random.default_rng(0), truth.counts))
    assert scores.recovery(truth, model.topics(), model.mixes(), model.users()).mix_distance < 0.12


def test_updates_tell_the_habits_from_drift_too():
    truth = designs.visitors(7, ALL)
    later = truth.counts["day"] >= "2025-01-31"
    users = fitted(truth.counts[~later]).update(Corpus.from_frame(truth.counts[later])).users()
    true = pd.Series(truth.mobility[users["user"]])
    assert 0.7 < users["mobility"].median() / true.median() < 1.5
    assert users["mobility"].corr(true, method="spearman") > 0.78


def test_the_simulated_site_has_the_habits_stories_that_fade_and_a_topic_that_rises():
    counts = simulate_site(users=1000, days=14, seed=0).counts
    counts["page"] = PAGES[counts["page"]]
    model = DriftModel(6).fit(Corpus.from_frame(counts))
    learned = model._fitted.record.learned
    assert learned["whim"] > 0.03
    assert learned["repeat_worth"] < 0.5
    (rising,) = model.labels().query(f"label.str.contains('{RISING}')")["topic"]
    shares = model.trends().query(f"topic == {rising}")["share"].to_numpy()
    assert shares[-3:].mean() > 1.5 * shares[:3].mean()
    story = counts[counts["page"] == "/cooking/news/2"].groupby(counts["day"].dt.day)["count"].sum()
    assert story.index.min() > 1
    assert story.get(14, 0) < 0.05 * story.max()
