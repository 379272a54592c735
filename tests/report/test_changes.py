"""What has changed and since when, on shares whose story is known."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from topiclib.report.trends import Trends

YEARS = pd.to_datetime(["2017", "2018", "2020", "2021", "2022", "2023", "2024"])


def trends_of(days, views):
    """`views` has a row for each day, and a column for each topic."""
    n_days, n_topics = views.shape
    rows = {"day": np.repeat(days.date, n_topics), "topic": np.tile(range(n_topics), n_days)}
    return Trends(pa.table(rows | {"views": views.ravel() / 1}))


def beside_steady(topic_views, days=None, seed=0):
    """Topic 0 has these views on each day, and four others have 300."""
    days = pd.date_range("2025-01-06", periods=len(topic_views)) if days is None else days
    rates = np.column_stack([topic_views, np.full((len(topic_views), 4), 300)])
    return trends_of(days, np.random.default_rng(seed).poisson(rates))


@pytest.mark.parametrize(
    ("spacing", "lengths"), [("D", [6, 24, 100, 300]), ("7D", [8, 53]), ("MS", [5, 30]), ("YS", [3, 7])]
)
def test_shares_that_hold_still_are_seldom_said_to_move(spacing, lengths):
    rng = np.random.default_rng(0)
    alarms = 0
    for number in range(200):
        days = pd.date_range("1990-01-01", periods=lengths[number % len(lengths)], freq=spacing)
        views = rng.gamma(5 * rng.uniform(0.2, 2, (len(days), 1)), size=(len(days), 10))
        alarms += bool(trends_of(days, 20 * views).changes)
    assert alarms <= 8


def test_seven_dates_show_a_rise():
    shares = np.array([0.01] * 5 + [0.04, 0.098])
    change = beside_steady(1200 * shares / (1 - shares), YEARS).changes[0]
    assert (change.is_rise, change.since) == (True, "2023")
    assert (change.before, change.now) == pytest.approx((0.01, 0.098), abs=0.01)


@pytest.mark.parametrize(("length", "start"), [(14, 6), (30, 20), (200, 60)])
@pytest.mark.parametrize("seed", range(3))
def test_a_change_is_dated_and_measured_from_its_start(length, start, seed):
    change = beside_steady([150] * start + [400] * (length - start), seed=seed).changes[0]
    assert change.later.first == dt.date(2025, 1, 6) + dt.timedelta(start)
    assert (change.before, change.now) == pytest.approx((150 / 1350, 400 / 1600), abs=0.025)


def test_a_topic_that_rose_long_ago_and_has_fallen_since_is_said_to_fall():
    years = np.arange(1790, 2027)
    noise = np.random.default_rng(0).lognormal(0, 0.1, len(years))
    share = (0.01 + 0.25 * np.exp(-(((years - 1975) / 22) ** 2))) * noise
    trends = trends_of(pd.to_datetime(years.astype(str)), 5000 * np.column_stack([share, 1 - share]))
    assert not trends.changes[0].is_rise
    assert trends.peak(0) == ("in the 1970s", pytest.approx(0.25, abs=0.02))


@pytest.mark.parametrize(
    ("topic_views", "is_news"),
    [
        ([300] * 5 + [600] * 2, False),  # a weekend
        ([300] * 5 + [600] * 2 + [300] * 3, False),
        ([300] * 7 + [600] * 3, True),
        ([0] * 23 + [2] * 7, False),  # a handful of views
        ([0] * 23 + [15] * 7, True),
        ([2] * 83 + [10, 10, 10, 200, 10, 10, 10], False),  # mostly one day
    ],
)
def test_what_is_no_trend(topic_views, is_news):
    assert (0 in beside_steady(topic_views).changes) == is_news


def test_a_season_outweighs_a_loud_week_and_growth_has_one_span():
    days = pd.date_range("2025-01-01", periods=340)
    rates = np.full((len(days), 8), 300.0)
    rates[-100:, :2] += np.linspace(0, 500, 100)[:, None]
    rates[-4:, 2] += 700
    trends = trends_of(days, np.random.default_rng(0).poisson(rates))
    assert set([topic for topic, change in trends.changes.items() if change.is_rise][:2]) == {0, 1}
    growth = trends.growth.after - trends.growth.before
    assert growth[0] == pytest.approx(growth[1], rel=0.1)


@pytest.mark.parametrize(
    ("days", "periods"),
    [
        (pd.date_range("2025-01-01", periods=24), ["day", "week"]),
        (pd.date_range("2024-12-01", "2025-03-01"), ["day", "week", "month"]),
        (YEARS[:2], ["year"]),
        (YEARS[:1], []),
    ],
)
def test_periods_suit_the_days(days, periods):
    assert [grouping.by for grouping in trends_of(days, np.ones((len(days), 1))).periods] == periods
