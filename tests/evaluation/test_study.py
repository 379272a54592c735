import datetime as dt
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy

from benchmarks import designs, tables
from topiclib import LDA, Corpus, DriftModel
from topiclib.corpus.data import Pruning
from topiclib.corpus.dates import day_number
from topiclib.corpus.public import data_of
from topiclib.fitted import scores as results
from topiclib.inference import passes
from topiclib.models import training
from topiclib.models.evaluation import completion, study
from topiclib.models.evaluation.labels import Agreement
from topiclib.simulation.site import simulate_site

pytestmark = pytest.mark.long

CUT = dt.date(2025, 1, 10)
FRAME = simulate_site(users=200, days=12, seed=2).counts
LATER = FRAME["day"] >= str(CUT)


def evaluated(frame, mode="fixed"):
    held_out = study.Study(tables.source(frame, partitions=2), CUT, 3, Pruning(min_users=5), mode)
    fitted = training.fit(DriftModel(6), held_out.training)
    evaluation = held_out.evaluate(DriftModel(6), fit=lambda *_: fitted)
    return training.restore_estimator(fitted), evaluation, pd.DataFrame(evaluation.scores).T


def perplexity(probabilities, rows):
    return np.exp(-np.average(np.log(probabilities), weights=rows["count"]))


def ranking_scores(recommended, rows):
    """Each user's recall and NDCG."""
    top = recommended.groupby("user")["page"].agg(list)
    by_user = []
    for user, relevant in rows.groupby("user")["page"].agg(set).items():
        hits = np.array([rank for rank, page in enumerate(top[user]) if page in relevant])
        ideal = np.arange(min(len(relevant), 10))
        by_user.append((len(hits) / len(relevant), sum(1 / np.log2(hits + 2)) / sum(1 / np.log2(ideal + 2))))
    return by_user


def new_to_user(rows, past):
    keys = ["user", "page"]
    return rows[~pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(past[keys]))]


def test_scores_at_a_fixed_cut_match_plain_pandas():
    model, evaluation, scores = evaluated(FRAME)
    past = FRAME[~LATER].groupby("page").filter(lambda rows: rows["user"].nunique() >= 5)
    covered = FRAME[LATER & FRAME["page"].isin(past["page"])]
    future = covered[covered["user"].isin(past["user"])]
    assert (evaluation.users, evaluation.views) == (future["user"].nunique(), future["count"].sum())
    assert evaluation.uncovered_share == pytest.approx(
        1 - covered["count"].sum() / FRAME[LATER]["count"].sum()
    )

    history = past.pivot_table("count", "user", "page", "sum", fill_value=0)
    shares = history.sum() / history.sum().sum()
    pairs = pd.MultiIndex.from_frame(future[["user", "page"]])
    smoothed = (
        (history + s * shares).div(history.sum(axis=1) + s, axis=0).stack()[pairs]
        for s in np.geomspace(1, 1e3, 60)
    )
    perplexities = scores["perplexity"]
    assert perplexities[results.POPULARITY] == pytest.approx(perplexity(shares[future["page"]], future))
    assert perplexities[results.HISTORY] == pytest.approx(
        min(perplexity(probabilities, future) for probabilities in smoothed), rel=0.02
    )
    assert perplexities[results.FORECAST] == pytest.approx(
        perplexity(model.forecast(future), future), rel=1e-5
    )
    assert scores.loc[results.FORECAST, ["recall_at_10", "ndcg_at_10"]].tolist() == pytest.approx(
        np.mean(ranking_scores(model.recommend(10), future), axis=0)
    )
    new = ranking_scores(model.recommend(10, seen=False), new_to_user(future, past))
    assert scores["new_recall_at_10"][results.FORECAST] == pytest.approx(np.mean(new, axis=0)[0])

    saw = history > 0
    pmi = []
    for _, pages in model.topics().groupby("topic").head(10).groupby("topic")["page"]:
        for first, second in zip(*(pages.to_numpy()[side] for side in np.triu_indices(10, 1)), strict=True):
            both = (saw[first] & saw[second]).mean()
            pmi.append(np.log(both / saw[first].mean() / saw[second].mean()) / -np.log(both) if both else -1)
    assert scores["coherence"]["topics"] == pytest.approx(np.mean(pmi))
    assert perplexities[results.FORECAST] < 0.9 * perplexities[results.HISTORY]


def test_rolling_scores_are_those_of_nightly_updates():
    model, evaluation, scores = evaluated(FRAME, "rolling")
    scored = []
    probabilities = []
    lists = []
    for _, rows in FRAME[LATER].groupby("day"):
        states = model._fitted.table("states").frame()
        users = states["user"][states["page_ids"].map(len) > 0]
        known = rows[rows["user"].isin(users) & rows["page"].isin(model.topics()["page"])]
        scored.append(known)
        probabilities.append(model.forecast(known))
        lists += ranking_scores(model.recommend(10), known)
        model.update(Corpus.from_frame(rows))
    scored = pd.concat(scored)
    assert (evaluation.users, evaluation.views) == (scored["user"].nunique(), scored["count"].sum())
    assert scores.loc[
        results.FORECAST, ["perplexity", "recall_at_10", "ndcg_at_10"]
    ].tolist() == pytest.approx(
        [perplexity(np.concatenate(probabilities), scored), *np.mean(lists, axis=0)], rel=1e-4
    )
    perplexities = scores["perplexity"]
    assert (
        perplexities[results.FORECAST]
        < perplexities[results.CO_VISITS]
        < perplexities[results.DECAYED_HISTORY]
        < perplexities[results.HISTORY]
    )
    assert evaluation.uncovered_share < evaluated(FRAME)[1].uncovered_share


def test_nothing_after_the_cut_reaches_the_model():
    changed = FRAME.assign(
        page=FRAME["page"].where(~LATER, FRAME["page"] // 2 + 200), count=FRAME["count"] + 50 * LATER
    )
    first, _, _ = evaluated(FRAME)
    second, _, _ = evaluated(changed)
    pd.testing.assert_frame_equal(first.topics(), second.topics())
    pd.testing.assert_frame_equal(first.recommend(), second.recommend())


def test_too_few_users_are_said_to_be_too_few():
    assert "Too few users return to tell" in evaluated(FRAME[~LATER | (FRAME["user"] < 9)])[1].verdict[0]
    assert "No user returns" in evaluated(FRAME.assign(user=FRAME["user"] + 1000 * LATER))[1].verdict[0]


def test_a_baseline_that_wins_is_said_to_win():
    """After the cut, users keep to whichever pages everybody liked, and not to their own."""
    pages = FRAME["page"].mask(LATER, np.random.default_rng(0).permutation(FRAME["page"]))
    assert evaluated(FRAME.assign(page=pages))[1].verdict[0].startswith("A baseline wins")


@pytest.mark.parametrize("seed", [0, 1])
def test_drift_is_credited_only_where_mixes_move(seed):
    for mobility, helps in ((0.0, False), (0.2, True)):
        truth = designs.drifting(seed, np.full(150, mobility), pages=100, days=10)
        assert ("Drift itself helps" in evaluated(truth.counts)[1].verdict[-1]) == helps


def test_default_weights_are_said_to_be_defaults():
    assert "weights are defaults" in evaluated(FRAME[FRAME["day"] >= "2025-01-09"])[1].verdict[-1]


def test_completion_matches_dense_numpy():
    corpus = Corpus.from_frame(FRAME, partitions=1)
    cut = day_number(CUT)
    ranker = LDA(6).fit(corpus)._fitted.factors().inference
    (block,) = data_of(corpus).blocks().dataset.collect()
    chosen = np.flatnonzero((block.days >= cut) & (block.documents.lengths > 1))
    halves = completion.halves(block, chosen)
    shown, hidden = (half.matrix(len(ranker.topics)).toarray() for half in halves)
    assert (shown + hidden == block.documents.matrix(len(ranker.topics)).toarray()[chosen]).all()
    assert set((shown > 0).sum(axis=1) - (hidden > 0).sum(axis=1)) == {0, 1}
    assert not (shown * hidden).any()

    probabilities = (
        passes.mixes(halves[0], ranker.topics, passes.FORECAST_PRIOR) @ ranker.topics.T * (shown == 0)
    )
    hits = np.take_along_axis(hidden > 0, np.argsort(-probabilities, kind="stable")[:, :10], axis=1)
    sums = completion.score(data_of(Corpus.from_frame(FRAME, partitions=3)), cut, [ranker.topics])
    assert (sums.documents, sums.views) == (len(chosen), hidden.sum())
    assert sums.log_probability[0] == pytest.approx(
        xlogy(hidden, probabilities / probabilities.sum(axis=1)[:, None]).sum()
    )
    assert sums.recall[0] == pytest.approx((hits.sum(axis=1) / (hidden > 0).sum(axis=1)).sum())


def test_agreement_by_brute_force():
    counts = np.random.default_rng(0).integers(1, 20, (3, 4))
    joint = counts / counts.sum()
    labels = joint.sum(axis=1)
    topics = joint.sum(axis=0)
    information = (joint * np.log(joint / np.outer(labels, topics))).sum()
    agreement = Agreement.of(counts)
    assert agreement.accuracy == pytest.approx(
        max(joint[range(3), order].sum() for order in permutations(range(4), 3))
    )
    assert agreement.nmi == pytest.approx(
        -2 * information / (labels @ np.log(labels) + topics @ np.log(topics))
    )
