"""No single user decides anything."""

import copy

import numpy as np
import pandas as pd
import pytest

from tests.helpers import KINDS, assert_same_tables, fit_any
from topiclib import LSI, Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.public import data_of
from topiclib.simulation.site import PAGES, simulate_site

pytestmark = pytest.mark.long

COUNTS = simulate_site(users=400, days=12, seed=4).counts
FRAME = COUNTS.assign(user="u" + COUNTS["user"].astype(str), page=PAGES[COUNTS["page"]])
PAST, TODAY, TOMORROW = (FRAME[FRAME["day"].dt.day.between(*days)] for days in ((1, 10), (11, 11), (12, 12)))


def robot(rows, manner):
    """A million views."""
    days = rows["day"].unique() if manner == "every day" else [rows["day"].max()]
    many = {"every page": rows["page"].unique(), "new pages": [f"/spam/{number}" for number in range(20)]}
    pages = many.get(manner, ["/spam"])
    keys = pd.MultiIndex.from_product([days, ["bot"], pages], names=["day", "user", "page"])
    return pd.concat([rows, keys.to_frame().assign(count=10**6 // len(keys))], ignore_index=True)


def assert_unmoved(clean, spammed):
    rows = TOMORROW[TOMORROW["page"].isin(PAST["page"])]
    change = np.average(np.log(clean.forecast(rows) / spammed.forecast(rows)), weights=rows["count"])
    assert abs(change) < 0.02
    assert not spammed.recommend(1).query("user != 'bot'")["page"].str.contains("/spam").any()
    topics = spammed.topics()
    assert topics[topics["page"].str.contains("/spam")]["probability"].to_numpy().max(initial=0) < 0.02
    assert spammed.trends()["share"].max() < clean.trends()["share"].max() + 0.1


@pytest.fixture(scope="module", params=[name for name, kind in KINDS.items() if kind is not LSI])
def clean(request):
    return fit_any(KINDS[request.param](6), Corpus.from_frame(PAST))


@pytest.mark.parametrize("manner", ["one row", "every day", "every page", "new pages"])
def test_in_a_fit(clean, manner):
    spammed = fit_any(copy.copy(clean), Corpus.from_frame(robot(PAST, manner)))
    assert_unmoved(clean, spammed)
    np.testing.assert_allclose(spammed.objectives, clean.objectives, rtol=1e-5)
    assert_same_tables(spammed.topics(), clean.topics(), 1e-4)
    assert "bot" in set(spammed.users()["user"])


def test_a_user_who_is_only_somewhat_past_the_bounds_takes_no_topic(clean):
    bounds = clean._fitted.record.origin.bounds
    keen = pd.DataFrame(
        {"day": PAST["day"].unique(), "user": "bot", "page": "/spam", "count": int(bounds.page / 2)}
    )
    spammed = fit_any(copy.copy(clean), Corpus.from_frame(pd.concat([PAST, keen])))
    assert spammed.recommend(1).query("page == '/spam'")["user"].tolist() == ["bot"]


@pytest.mark.parametrize("manner", ["one row", "every page", "new pages"])
def test_in_an_update(clean, manner):
    plain, spammed = (
        copy.copy(clean).update(Corpus.from_frame(rows)) for rows in (TODAY, robot(TODAY, manner))
    )
    assert_unmoved(plain, spammed)
    assert not spammed.updates()["refit_due"].item()
    assert (spammed.forecast(robot(TODAY, manner).assign(day="2025-01-12")) > 0).all()


def test_on_days_when_nobody_else_comes(clean):
    days = pd.date_range("2025-01-11", periods=5)
    alone = pd.DataFrame({"day": days, "user": "bot", "page": "/spam", "count": 10**6})
    topics = copy.copy(clean).update(Corpus.from_frame(alone)).topics()
    assert clean.kind == "hypergraph" or topics[topics["page"] == "/spam"]["probability"].max() < 0.1


def test_bounds_hold_in_whole_numbers_and_leave_ordinary_users_alone():
    keen = robot(PAST, "every page").query("user == 'bot'").assign(count=2)
    rows = pd.concat([PAST, keen, keen[:1].assign(page="/spam", count=200)])
    corpus = Corpus.from_frame(rows, partitions=3)
    bounds = data_of(corpus).user_histogram.bounds
    block = Block.concatenate(list(data_of(corpus).bounded.blocks().dataset.collect()))
    documents = block.documents.rows
    thinned = pd.DataFrame(
        {
            "user": block.users.take(block.document_users[documents]),
            "day": block.days[documents],
            "page": block.documents.pages,
            "count": block.documents.counts,
        }
    )
    assert (thinned["count"] % 1 == 0).all()
    for keys, bound in zip((["day", "page"], ["day"], ["page"], []), bounds, strict=True):
        assert thinned.groupby(["user", *keys])["count"].sum().max() < 1.15 * bound
    assert thinned.query("user != 'bot'")["count"].sum() == PAST["count"].sum()
