"""Profiles, audiences, moves, similarity, segments and recommendations, against stories that are known."""

import copy
import re
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import poch

from benchmarks.moves import CHANGE, GONE, MOVERS, SECTIONS, site
from tests.helpers import assert_same_tables, collected, lifted
from topiclib import LDA, LSI, Corpus, DriftModel, InputError, load
from topiclib.fitted import naming
from topiclib.inference import decayed_mixes, topic_count
from topiclib.report import findings, trust
from topiclib.report.report_data import ReportData
from topiclib.simulation.draws import FIRST_DAY, Habits


@cache
def fit(kind=DriftModel):
    return kind(4).fit(
        Corpus.from_frame(site(0).assign(title=lambda rows: rows["page"].map({"/tea/0": "POSTAGE"})))
    )


def ids(model):
    """Of the sections' topics."""
    best = model.topics().sort_values("probability").groupby("page")["topic"].last()
    return best[[f"/{name}/1" for name in SECTIONS]].to_numpy()


def wide(mixes, column):
    return mixes.pivot(index=["user", "day"], columns="topic", values=column)


@pytest.mark.parametrize("kind", [DriftModel, LDA])
def test_a_profile_is_the_expected_mix_and_knows_no_later_view(kind):
    model = fit(kind)
    day = pd.Timestamp(FIRST_DAY + CHANGE)
    counts = site(0)
    profiles = model.profiles(day).set_index("user").sort_index()
    earlier = counts[counts["day"] < day]
    assert profiles["active_days"].to_dict() == earlier.groupby("user")["day"].nunique().to_dict()
    assert (profiles["last_day"] == earlier.groupby("user")["day"].max()).all()
    assert (profiles["main_topic"] == ids(model)[profiles.index % 4]).mean() > 0.95
    expected = wide(model.mixes(), "expected").xs(day, level="day")
    np.testing.assert_allclose(profiles.filter(like="topic_").loc[expected.index], expected, atol=1e-6)
    other_future = pd.concat([earlier, counts[counts["day"] >= day].assign(page="/cats/1")])
    again = wide(model.transform(Corpus.from_frame(other_future)), "expected").xs(day, level="day")
    np.testing.assert_allclose(again, expected, atol=1e-6)
    now = model.profiles().set_index("user")
    new = [f"topic_{topic}" for topic in ids(model)[(np.array(MOVERS) + 1) % 4]]
    assert (
        np.mean([now[topic][user] - profiles[topic][user] for user, topic in zip(MOVERS, new, strict=True)])
        > 0.1
    )


def test_expected_mixes_against_plain_sums_and_across_an_update(tmp_path):
    counts = site(1, users=80)
    early = counts["day"] < FIRST_DAY + 55
    LDA(4).fit(Corpus.from_frame(counts[early])).save(tmp_path)
    model = load(tmp_path).update(Corpus.from_frame(counts[~early]))
    mixes = model.mixes().query("user == 3")
    weights, population = model._fitted.fading
    observed = wide(mixes, "observed").to_numpy()
    pages = wide(mixes, "pages")[0].to_numpy()
    days = (np.unique(mixes["day"]) - FIRST_DAY).astype("timedelta64[D]").astype(int)

    def polya(seen):
        return np.prod(poch(population, seen)) / poch(population.sum(), seen.sum())

    changes = []
    for day, expected in zip(days, wide(mixes, "expected").to_numpy(), strict=True):
        sums = [
            (0.5 ** ((day - days) / life) * (days < day) * 8 * pages / (8 + pages)) @ observed
            for life in decayed_mixes.HALF_LIVES
        ]
        usual, lately = (population + weights @ parts for parts in (sums, [sums[0], *[sums[1]] * 3]))
        odds = 0.1 / 0.9 * polya(sums[1]) * polya(sums[3] - sums[1]) / polya(sums[3])
        change = max(odds / (1 + odds) - 0.1, 0) / 0.9
        changes.append(change)
        plain = (1 - change) * usual / usual.sum() + change * lately / lately.sum()
        np.testing.assert_allclose(expected, plain, atol=1e-5)
    assert min(changes) == 0 < 0.2 < max(changes)


def test_a_profile_follows_a_sudden_change(monkeypatch):
    model = LDA(4).fit(Corpus.from_frame(site(1, habits=Habits(whim=1 / 3))))

    def right():
        main = model.profiles().set_index("user").sort_index()["main_topic"]
        is_right = main == ids(model)[(main.index + main.index.isin(MOVERS)) % 4]
        return is_right[list(MOVERS)].mean(), is_right.drop(MOVERS).mean()

    movers, others = right()
    monkeypatch.setattr(decayed_mixes, "CHANGE_PRIOR", 0)
    assert movers > right()[0] + 0.1
    assert others > 0.95


def test_a_rising_audience_has_those_who_took_up_the_topic():
    model = LDA(4).fit(Corpus.from_frame(site(0, habits=Habits(reloads=0.7, whim=1 / 3))))
    for section, topic in enumerate(ids(model)):
        rising = model.audience(topic, rising=True)
        assert rising["change"].is_monotonic_decreasing
        assert len(set(rising["user"][:12]) & {user for user in MOVERS if (user + 1) % 4 == section}) >= 8


def test_a_long_audience_is_not_padded_with_those_who_do_not_care():
    model = fit()
    first = model.labels().iloc[0]
    audience = model.audience(first["label"].upper(), n=400, by="share")
    assert len(model.audience(str(first["topic"]))) < len(audience) < 300
    assert audience["weight"].min() >= first["share"] - 1e-6


def test_an_audience_has_recent_visitors_best_first():
    model = fit()
    bikes = ids(model)[1]
    high = model.audience(bikes, by="share")
    ever = model.audience(bikes, active_within=None)
    assert high["weight"].is_monotonic_decreasing
    assert set(ever["user"]) - set(high["user"]) == {user for user in GONE if user % 4 == 1}
    assert (high["user"][:60] % 4 == 1).mean() > 0.95
    assert_same_tables(
        model.audience(bikes, n=5, by="share")[["user", "weight"]], high[["user", "weight"]][:5], 0
    )


def test_moves_find_those_who_changed_and_few_others():
    moves = pd.concat(LDA(4).fit(Corpus.from_frame(site(seed))).moves() for seed in range(4))
    assert moves["user"].isin(MOVERS).sum() >= 0.8 * 4 * len(MOVERS)
    assert (~moves["user"].isin(MOVERS)).sum() <= 0.03 * 4 * 340


def test_a_move_says_from_what_to_what_and_when():
    model = fit()
    true = model.moves().query("user in @MOVERS").set_index("user")
    assert (true["from_topic"] == ids(model)[true.index % 4]).mean() > 0.9
    assert (true["to_topic"] == ids(model)[(true.index + 1) % 4]).mean() > 0.9
    assert (true["day"] - pd.Timestamp(FIRST_DAY + CHANGE)).abs().median() <= pd.Timedelta(days=2)
    assert model.moves(5)["user"].isin(MOVERS).sum() <= 2


def test_reports_on_data_with_no_change_seldom_claim_any():
    claims = 0
    for seed in range(20):
        counts = site(seed, movers=[], habits=Habits(reloads=0.7, whim=1 / 3), users=160)
        data = ReportData(LDA(4).fit(Corpus.from_frame(counts))._fitted)
        claims += (
            bool(data.trends.changes) or "keep to their interests" not in findings.regular_users(data)[0]
        )
    assert claims <= 1


def test_what_is_alike_and_what_is_typical():
    model = fit()
    pages = model.similar_pages(n=3)
    users = model.similar_users([100, "101"], 5)
    examples = model.examples(4)
    assert (len(pages), pages["rank"][:4].tolist()) == (300, [1, 2, 3, 1])
    assert (pages["page"] != pages["similar"]).all()
    assert (pages["page"].str[:4] == pages["similar"].str[:4]).all()
    assert (
        model.similar_pages("/tea/3", 3)["similar"].tolist()
        == pages.query("page == '/tea/3'")["similar"].tolist()
    )
    roots = np.sqrt(model.profiles().set_index("user").filter(like="topic_"))
    assert users["similar"][:5].tolist() == (roots @ roots.loc[100]).drop(100).nlargest(5).index.tolist()
    assert (examples.groupby("topic")["user"].nunique() == 4).all()
    assert (ids(model)[examples["user"] % 4] == examples["topic"]).mean() > 0.8
    assert len(examples.merge(model.mixes())) == 16


def test_segments_differ_where_their_users_do():
    model = fit()
    users = np.arange(402)
    attributes = pd.DataFrame(
        {"User": users, "Likes tea": users % 4 == 2, "lot": np.random.default_rng(0).integers(25, size=402)}
    )
    with pytest.warns(UserWarning, match="4 of 804 attributes"):
        segments = model.segments(pd.concat([attributes] * 2), "likes tea").set_index(["segment", "topic"])
    tea = segments.loc[True, ids(model)[2]]
    assert (tea["users"], tea["low"] > 2) == (100, True)
    np.testing.assert_allclose(segments.groupby("segment")["share"].sum(), 1)
    by_lot = model.segments(attributes[:400], "lot")
    assert 0.68 < by_lot.eval("low <= 1 <= high").mean() < 0.92


def test_recommendations_have_titles_reasons_and_patterns():
    model = fit()
    plain = model.recommend(4)
    without = model.recommend(3, exclude=["^POSTAGE$"])
    assert set(plain.dropna()[["page", "title"]].itertuples(index=False)) == {("/tea/0", "POSTAGE")}
    assert (
        plain["topic"]
        == plain["page"].str.split("/").str[1].map(dict(zip(SECTIONS, ids(model), strict=True)))
    ).all()
    assert (
        without["page"].tolist() == plain[plain["page"] != "/tea/0"].groupby("user").head(3)["page"].tolist()
    )
    assert set(model.recommend(9, include="^/cats/[01]$")["page"]) == {"/cats/0", "/cats/1"}
    for pattern in ("postage", re.compile("POST")):
        assert set(model.recommend(9, include=pattern)["page"]) == {"/tea/0"}
    assert model.similar_pages("POSTAGE").equals(model.similar_pages("/tea/0"))


def test_named_users_get_their_recommendations_and_unknown_ones_the_populations():
    model = fit()
    expected = model.recommend(3).set_index("user").loc[[7, 2]].reset_index()
    pd.testing.assert_frame_equal(model.recommend(3, users=[7, "2", 7]), expected)
    with pytest.warns(UserWarning, match="does not know the user '007' .did you mean '7'"):
        assert model.recommend(1, users=["007", 7])["user"].tolist() == ["007", "7"]
    with pytest.warns(UserWarning, match="population's forecast|2 other users") as warnings:
        strangers = model.recommend(1, users=range(1000, 1012))
    assert len(warnings) == 11
    assert strangers["user"].tolist() == list(range(1000, 1012))
    assert strangers["page"].nunique() == 1


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("profiles", {"day": "2024-01-01"}, "nobody had any views before"),
        ("profiles", {"day": "soon"}, "must be a date"),
        ("audience", {"topic": 9}, "no single topic 9; its topics are 0, 1, 2, 3"),
        ("moves", {"days": 0}, "1 or more"),
        ("similar_pages", {"pages": ["/Garden/1 "]}, "did you mean '/garden/1'"),
        ("similar_pages", {"pages": ["/gardn/12"]}, "did you mean '/garden/12'"),
        ("similar_users", {"users": ["7.0"]}, "did you mean '7'"),
        ("similar_pages", {"pages": ["Postage"]}, "did you mean 'POSTAGE'"),
        ("similar_users", {"users": []}, "at least one"),
        ("similar_users", {"users": None}, "at least one"),
        ("segments", {"attributes": pd.DataFrame({"user": [1]}), "by": "plan"}, "no column 'plan'"),
        ("recommend", {"users": []}, "at least one user"),
        ("recommend", {"exclude": "("}, "regular expressions"),
        ("recommend", {"include": "nothing"}, "leave no page"),
    ],
)
def test_misuse(method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(fit(), method)(**arguments)


def test_a_model_without_mixes_says_so():
    for method in (fit(LSI).profiles, fit(LSI).moves, fit(LSI).examples, fit(LSI).similar_pages):
        with pytest.raises(InputError, match="no probabilities"):
            method()


def test_spark_gives_the_same_answers(spark, tmp_path):
    LDA(4).fit(Corpus.from_frame(site(2, users=80))).save(tmp_path)
    local = load(tmp_path)
    large = load(tmp_path, spark)
    plans = pd.DataFrame({"user": range(80), "plan": np.arange(80) % 3})
    questions = {
        "profiles": ["2025-02-01"],
        "audience": [1],
        "moves": [],
        "similar_pages": [None, 2],
        "similar_users": [[1, 2]],
        "examples": [],
    }
    answers = [
        (getattr(local, name)(*arguments), getattr(large, name)(*arguments))
        for name, arguments in questions.items()
    ]
    for expected, on_spark in [
        *answers,
        (local.segments(plans, "plan"), large.segments(lifted(spark, plans), "plan")),
    ]:
        assert len(expected)
        keys = list(expected.select_dtypes(exclude="float"))
        frames = (
            frame.astype(dict.fromkeys(keys, str)).sort_values(keys, ignore_index=True)
            for frame in (expected, collected(on_spark))
        )
        pd.testing.assert_frame_equal(*frames)
    assert collected(large.audience(1))["chance"].is_monotonic_decreasing


@pytest.mark.parametrize(
    ("share", "pages", "before"), [(0.2, 30, 0.004), (0.2, 600, 0.025), (0, 30, 0.004), (0, 600, 0.025)]
)
def test_a_new_topic_of_rare_pages_makes_a_refit_due(share, pages, before):
    counts = site(3, movers=[], habits=Habits())
    rng = np.random.default_rng(0)
    later = counts["day"] >= FIRST_DAY + 53
    taken = rng.random(len(counts)) < np.where(later, (counts["user"] % 5 == 0) * 5 * share, 0) + before
    counts.loc[taken, "page"] = [f"/rare/{page}" for page in rng.integers(pages, size=taken.sum())]
    model = (
        copy.copy(fit(LDA)).fit(Corpus.from_frame(counts[~later])).update(Corpus.from_frame(counts[later]))
    )
    last = model.updates().iloc[-1]
    assert (last["refit_due"], last["surge_share"]) == (share > 0, pytest.approx(share, abs=0.05))


def test_topics_are_named_by_what_their_pages_share():
    assert set(fit(LDA).labels()["label"].str.split(" · ").str[0]) == {f"/{name}/ pages" for name in SECTIONS}
    titles = [
        f"RED {kind} {thing}" for kind in ("CHRISTMAS", "Garden") for thing in ("KIT", "BOX", "MUG", "BAG")
    ]
    topics = np.kron(np.eye(2), np.full((4, 1), 0.25))
    pages = list("abcdefgh")
    labels = naming.labels(topics, np.full(2, 0.5), pa.table({"page": pages, "title": titles}))
    assert [label.split(" · ")[0] for label in labels["label"].to_pylist()] == [
        "“christmas” pages",
        "“garden” pages",
    ]


def test_words_that_stand_together_name_a_topic_in_their_order():
    titles = [
        f"{prefix} {kind}" for kind in ("HOT WATER BOTTLE", "KEEP CALM") for prefix in ("RED", "OLD", "BIG")
    ]
    topics = np.kron(np.eye(2), np.full((3, 1), 1 / 3))
    pages = list("abcdef")
    labels = naming.labels(topics, np.full(2, 0.5), pa.table({"page": pages, "title": titles}))
    names = [label.split(" · ")[0] for label in labels["label"].to_pylist()]
    assert names == ["“hot water bottle” pages", "“keep calm” pages"]


def test_a_site_that_is_all_home_page_has_no_twins_and_is_told_so():
    rng = np.random.default_rng(0)
    rows = {"day": FIRST_DAY + rng.integers(10, size=9000), "user": rng.integers(600, size=9000), "count": 1}
    pages = np.where(
        rng.random(9000) < 0.99, "/", np.char.add("/rare/", rng.integers(20, size=9000).astype(str))
    )
    model = DriftModel().fit(Corpus.from_frame(pd.DataFrame(rows | {"page": pages})))
    assert model.labels()["label"].tolist() == ["/"]
    assert "too little content" in " ".join(trust.verdict(ReportData(model._fitted)))


@pytest.mark.parametrize(("best", "last_tried"), [(100, 128), (40, 50), (999, 200)])
def test_auto_goes_past_fifty_topics_while_more_do_better(best, last_tried):
    choice = topic_count.search_topic_count(lambda n: np.full(4, -abs(np.log(n / best))), 1000)
    assert (choice.n_topics, max(choice.perplexities)) == (min(best, 200), last_tried)
