"""Sources, goals and the next page, against a shop whose truth is known."""

import copy
import io

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

from tests import shop
from tests.helpers import assert_same_tables, done, holding, refused
from topiclib import LDA, AnswerWarning, Corpus, InputError, load
from topiclib.engines.spark.frames import to_arrow

RATES = dict(zip(shop.SECTIONS, (0.05, 0.15, 0.3), strict=True))
VISITS = pd.DataFrame({"visit": [7, 7, 3, 3], "page": ["/", "/bikes/item-2", "/tea/item-4", "/tea/item-5"]})


def fit(events, topics=4, encoder="words"):
    return LDA(topics).fit(Corpus.from_events(events, encoder=encoder))


def by_section(model, rows):
    return rows.assign(section=rows["topic"].map(shop.sections_of(model))).dropna(subset="section")


@pytest.fixture(scope="module")
def events():
    return shop.events()


@pytest.fixture(scope="module")
def model(events):
    return fit(events)


def test_sources_are_those_of_a_plain_count(events, model):
    sources = by_section(model, model.sources())
    assert list(model.sources()) == ["channel", "source", "topic", "visits", "share", "lift"]
    assert set(zip(sources["channel"], sources["source"].fillna(""), strict=True)) == {
        ("search", "google.com"),
        ("referral", "forum.example"),
        ("direct", ""),  # with the visits that the shop itself referred
    }
    first = events.groupby("visit").first()
    forum = sources.query("source == 'forum.example' and section == 'bikes'").iloc[0]
    assert forum["visits"] == pytest.approx((first["referrer"] == shop.FORUM).sum(), rel=0.05)
    assert (forum["share"], forum["lift"]) == pytest.approx((0.5, 3), rel=0.1)
    assert model.sources()["visits"].sum() == len(first)


def test_a_source_that_an_export_repeats_on_every_view_is_not_the_site(events):
    events = events.assign(referrer=events.groupby("visit")["referrer"].transform("first"))
    events = events.assign(page="https://www.shop.example" + events["page"])
    visits = fit(events).sources().groupby("source")["visits"].sum()
    first = events.groupby("visit")["referrer"].first()
    assert visits.to_dict() == {
        "forum.example": (first == shop.FORUM).sum(),
        "google.com": (first == shop.SEARCH).sum(),
    }


def test_no_stored_copy_has_a_source_of_one_user(tmp_path):
    events = shop.events(300, 2, users=60).drop(columns=["section", "visit"])
    events.loc[events["user"] == "u7", "referrer"] = "https://alice.intranet.example/"
    events.to_csv(tmp_path / "events.csv", index=False)
    workspace = tmp_path / "w"
    done(
        "run", tmp_path / "events.csv", "-w", workspace, settings=["model.topics=4", "evaluate.in_run=false"]
    )
    assert "alice.intranet" in done("sources", "-w", workspace).out
    done("publish", "-w", workspace)
    assert sum(DeltaTable(workspace / "published/sources").to_pyarrow_table()["visits"].to_pylist()) == 300
    done("forget", "u7", "-w", workspace)
    assert not holding(workspace, "alice.intranet")


def test_a_best_seller_is_no_step_of_the_checkout():
    events = shop.events(rates=(0.01, 0.01, 0.01))
    starts = events.groupby("visit").first().query("section == 'tea'")[:300]
    landing = starts.assign(page="/tea/kettle+lid", user="x" + starts["user"])
    events.loc[events["page"] == "/tea/item-0", "page"] = "/tea/kettle+lid"
    model = fit(pd.concat([events, landing, landing[:200].assign(event="purchase")]))
    tea = by_section(model, model.goals(events="purchase")).query("section == 'tea'").iloc[0]
    assert tea["converted"] >= 200
    assert model.goals(pages="/tea/kettle+lid")["converted"].sum() > 100  # a name, and no pattern of itself


def test_ids_that_arrow_backs(events, model):
    numbered = events.assign(user=events["visit"]).convert_dtypes(dtype_backend="pyarrow")
    assert len(fit(numbered).users()) == events["visit"].nunique()
    assert model.next_pages(VISITS.convert_dtypes(dtype_backend="pyarrow")).equals(model.next_pages(VISITS))


def test_a_rise_is_traced_to_its_channel(events, model):
    later = shop.events(600, 4, seed=1).query("section == 'guitars'")
    later = later.assign(time=later["time"] + pd.Timedelta(days=21), user="x" + later["user"])
    later["referrer"] = later["referrer"].where(later["visit"].duplicated(), "https://t.co/abc")
    updated = copy.copy(model).update(Corpus.from_events(later))
    trends = by_section(updated, updated.channel_trends())
    last_days = trends[trends["day"] >= "2025-03-22"].groupby(["section", "channel"])["visits"].sum()
    assert last_days.idxmax() == ("guitars", "social")
    assert last_days.sum() == later["visit"].nunique()
    assert np.allclose(updated.channel_trends("week").groupby("day")["share"].sum(), 1)


@pytest.mark.parametrize("goal", [{"events": "Purchase"}, {"pages": "^/thank"}])
def test_goals_have_the_known_rates_whatever_is_read_afterwards(events, model, goal):
    goals = by_section(model, model.goals(**goal)).set_index("section")
    assert len(model.goals(**goal)) == len(RATES)
    visits = events.assign(bought=events["event"] == "purchase").groupby(["section", "visit"])["bought"].any()
    assert goals["converted"].to_dict() == visits.groupby("section").sum().to_dict()
    assert goals["visits"].to_dict() == visits.groupby("section").size().to_dict()
    assert goals["rate"].to_dict() == pytest.approx(RATES, abs=0.03)


def test_equal_rates_are_found_equal_even_where_the_checkout_has_only_an_id():
    covered = []
    for seed in range(8):
        events = shop.events(1200, rates=(0.1, 0.1, 0.1), seed=seed)
        events = events[
            events["event"].eq("purchase").groupby(events["visit"]).cumsum().eq(0)
            | events["event"].eq("purchase")
        ]
        events = events.assign(page=pd.factorize(events["page"])[0])
        goals = fit(events, 3, "none").goals(events="purchase").query("visits > 100")
        assert goals["rate"].between(0.05, 0.16).all()
        covered += list((goals["low"] <= 0.1) & (goals["high"] >= 0.1))
    assert 0.6 <= np.mean(covered) <= 0.97


def test_a_few_regular_buyers_widen_the_interval(events, model):
    buyers = events["visit"].isin(events.loc[events["event"] == "purchase", "visit"])
    regulars = events.assign(user=events["user"].mask(buyers, "b" + (events["visit"] % 23).astype(str)))
    widths = [
        rows["high"] - rows["low"]
        for rows in (one.goals(events="purchase") for one in (model, fit(regulars)))
    ]
    assert widths[1].mean() > 1.5 * widths[0].mean()


def test_goals_are_suggested(model):
    with pytest.warns(AnswerWarning, match=r"goals.events=purchase .*goals.pages=\^/thank-you\$"):
        assert model.goals()["goal"].unique().tolist() == ["purchase", "^/thank-you$"]
    with pytest.warns(
        AnswerWarning, match="no visit has the event 'sale'. Likely goals: goals.events=purchase"
    ):
        assert not model.goals(events="sale")["converted"].any()
    for bad in ({"pages": "("}, {"events": [""]}, {"pages": 3}):
        with pytest.raises(InputError):
            model.goals(**bad)


def test_the_next_page_follows_the_order_with_its_true_chance(model):
    best = model.next_pages(VISITS, 2)
    assert list(best) == ["visit", "rank", "page", "score"]
    assert best["visit"].tolist() == [7, 7, 3, 3]
    assert best["page"].tolist() == ["/bikes/item-3", "/bikes/item-5", "/tea/item-6", "/tea/item-0"]
    assert best["score"][0] / best["score"][1] == pytest.approx(0.85 / 0.15, rel=0.4)
    everything = model.next_pages(VISITS, 100, navigation=True).groupby("visit")["score"]
    assert everything.sum().between(0.97, 1.0001).all()
    assert model.next_pages(VISITS.iloc[[0, 1, 1, 2, 3, 3]], 2).equals(best)  # a reload is no step


def test_navigation_is_recommended_only_when_asked(model):
    at_basket = pd.DataFrame({"visit": "a", "page": ["/basket"]})
    assert model.next_pages(at_basket, 1, navigation=True)["page"].tolist() == ["/thank-you"]
    assert "/" in set(model.recommend(3, navigation=True)["page"])
    for offered in (model.recommend(30), model.next_pages(VISITS, 30)):
        assert {"/", "/basket"}.isdisjoint(offered["page"])


def test_unknown_pages_users_and_empty_frames(model):
    with pytest.warns(AnswerWarning, match="'/nowhere'"), pytest.warns(AnswerWarning, match="'nobody'"):
        rows = model.next_pages(pd.DataFrame({"Visit": [1], "Page": "/nowhere", "user": "nobody"}), 5)
    assert len(rows) == 5
    assert model.next_pages(VISITS[:0]).empty
    for bad in (VISITS.assign(page=None), VISITS[["page"]], ["/"]):
        with pytest.raises(InputError):
            model.next_pages(bad)


def test_a_known_user_gets_their_own_interest_from_the_home_page():
    events = shop.events(1500)
    events["user"] = events["section"] + (events["visit"] % 40).astype(str)
    visits = pd.DataFrame(
        {"visit": shop.SECTIONS, "page": "/", "user": [f"{name}5" for name in shop.SECTIONS]}
    )
    rows = fit(events).next_pages(visits, 3)
    assert all(page.startswith(f"/{visit}") for visit, page in zip(rows["visit"], rows["page"], strict=True))


def test_counts_alone_give_pages_of_the_same_topic(events):
    counts = events.query("event == 'page_view'").rename(columns={"time": "day"}).assign(count=1)
    rows = LDA(4).fit(Corpus.from_frame(counts, encoder="words")).next_pages(VISITS[:2], 3)
    assert rows["page"].str.startswith("/bikes").all()


def test_updates_learn_new_paths_however_the_days_are_split(model, tmp_path):
    times = pd.date_range("2025-03-25", periods=900, freq="7min").repeat(2)
    later = pd.DataFrame(
        {"time": times, "user": np.arange(1800) // 2, "page": ["/bikes/item-2", "/new"] * 900}
    )
    at_once = copy.copy(model).update(Corpus.from_events(later))
    model.save(tmp_path)
    daily = load(tmp_path)
    for _, rows in later.groupby(later["time"].dt.date):
        daily.update(Corpus.from_events(rows))
    daily.save(tmp_path)
    assert at_once.next_pages(VISITS[1:2], 1)["page"].tolist() == ["/new"]
    assert_same_tables(at_once.next_pages(VISITS), load(tmp_path).next_pages(VISITS), 1e-6)
    assert_same_tables(at_once.sources(), load(tmp_path).sources(), 1e-9)


def test_events_as_people_have_them(events, model):
    spelled = events.assign(time=events["time"].dt.strftime("%Y-%m-%dT%H:%M:%S+02:00")).rename(
        columns=str.upper
    )
    zoned = events.assign(time=events["time"].dt.tz_localize("Asia/Tokyo"))
    for frame in (spelled, zoned):
        assert fit(frame).channel_trends().equals(model.channel_trends())
    for times in (1_700_000_000, "3/4/2025 10:00", None):
        with pytest.raises(InputError, match="column 'time'"):
            Corpus.from_events(events.assign(time=times))
    orders = pd.DataFrame(
        {"time": "2025-03-01", "user": [1, 2], "page": ["a", "b"], "event": ["order", "refund"]}
    )
    assert "2 pages" in repr(Corpus.from_events(orders))


def test_spark_agrees(events, model, spark):
    rows = events.assign(time=events["time"].astype(str)).to_dict("records")
    on_spark = fit(spark.createDataFrame(rows))
    visits = VISITS.assign(user=[None, None, "u5", "u5"])
    for ask in (
        lambda one: one.sources().fillna(""),
        lambda one: one.channel_trends("week"),
        lambda one: one.goals(events="purchase"),
        lambda one: one.next_pages(visits, 3),
    ):
        assert_same_tables(ask(model), to_arrow(ask(on_spark)).to_pandas(date_as_object=False), 1e-3)
    frame = spark.createDataFrame([(7, "/"), (7, "/bikes/item-2")], "visit long, page string")
    assert [row["page"] for row in on_spark.next_pages(frame, 2).collect()] == [
        "/bikes/item-3",
        "/bikes/item-5",
    ]


@pytest.mark.long
@pytest.mark.parametrize("engine", ["local", "spark"])
def test_the_commands_through_a_night(events, engine, tmp_path, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    workspace = ["-w", tmp_path / "w"]
    settings = [f"engine={engine}", "model.topics=4", "model.kind=lda", "pages.encoder=words"]

    def table(*arguments):
        return pd.read_csv(io.StringIO(done(*arguments, *workspace, settings=settings[:1]).out))

    events.drop(columns=["section", "visit"]).to_csv(tmp_path / "events.csv", index=False)
    done("ingest", tmp_path / "events.csv", *workspace)
    done("fit", "--day=2025-03-19", *workspace, settings=[*settings, "goals.events=purchase"])
    assert table("goals")["converted"].sum() < (events["event"] == "purchase").sum()
    done("update", *workspace, settings=settings[:1])
    assert table("goals")["converted"].sum() == (events["event"] == "purchase").sum()
    assert table("sources")["visits"].sum() == events["visit"].nunique()
    assert table("recommend", "--pages", "/, /bikes/item-2", "-n", 1)["page"].tolist() == ["/bikes/item-3"]
    if engine == "spark":
        return
    (tmp_path / "visits.csv").write_text("Session;URL\na;/tea/item-4\n\nb;/tea/item-5\n")
    assert table("next-pages", tmp_path / "visits.csv", "-n", 1)["page"].tolist() == [
        "/tea/item-5",
        "/tea/item-6",
    ]
    assert "--pages goes only" in refused("recommend", "--pages=/", "--unseen", *workspace)
    scores = done("evaluate", *workspace).out
    assert "The next page of new visitors" in scores
    ranks = table("export", "evaluation").set_index("method")["next_page_mrr"]
    assert ranks["next page"] > 2 * ranks["popularity"]
    done("publish", *workspace)
    for name in ("sources", "channel_trends", "goals"):
        published = DeltaTable(tmp_path / "w/published" / name).to_pandas()
        assert published["visits"].sum() == events["visit"].nunique()
        assert published["label"].notna().all()
    done("forget", "u2999", *workspace)
    assert not holding(tmp_path / "w/models", "u2999")
    assert table("sources")["visits"].sum() == events["visit"].nunique() - 1
