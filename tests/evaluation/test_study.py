import datetime as dt
from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from scipy.special import xlogy

from benchmarks import designs
from topiclib import LDA, Corpus, DriftModel
from topiclib.corpus.base import Pruning
from topiclib.corpus.local import LocalCorpus, checked_pandas
from topiclib.dates import day_number
from topiclib.evaluation import completion, heldout, study
from topiclib.evaluation.labels import Agreement
from topiclib.evaluation.site import simulate_site
from topiclib.models.forecast.blend import Blend, Past, Popularity, Weights
from topiclib.models.forecast.trial import Earlier, Trial
from topiclib.models.lda import passes

CUT = dt.date(2025, 1, 10)
FRAME = simulate_site(users=200, days=12, seed=2).counts
LATER = FRAME["day"] >= str(CUT)


def evaluated(frame):
    table, model = checked_pandas(frame), DriftModel(6)

    def source(end, pruning):
        return LocalCorpus(table.filter(pc.field("day") < end), pruning, partitions=2)

    result = study.Study(source, CUT, 3, Pruning(min_users=5)).evaluate(model)
    return (
        model,
        result,
        pd.DataFrame(
            result.rows, columns=["method", "perplexity", "recall_at_10", "ndcg_at_10", "coherence"]
        ).set_index("method"),
    )


def test_scores_match_plain_pandas():
    model, result, scores = evaluated(FRAME)
    past = FRAME[~LATER].groupby("page").filter(lambda rows: rows["user"].nunique() >= 5)
    future = FRAME[LATER & FRAME["page"].isin(past["page"]) & FRAME["user"].isin(past["user"])]
    assert (result.users, result.views) == (future["user"].nunique(), future["count"].sum())

    def perplexity(probabilities):
        return np.exp(-np.average(np.log(probabilities), weights=future["count"]))

    own = past.pivot_table("count", "user", "page", "sum", fill_value=0)
    shares, pairs = own.sum() / own.sum().sum(), pd.MultiIndex.from_frame(future[["user", "page"]])
    smoothed = (
        (own + s * shares).div(own.sum(axis=1) + s, axis=0).stack()[pairs] for s in np.geomspace(1, 1e3, 60)
    )
    assert scores["perplexity"][study.POPULARITY] == pytest.approx(perplexity(shares[future["page"]]))
    assert scores["perplexity"][study.HISTORY] == pytest.approx(min(map(perplexity, smoothed)), rel=1e-3)
    assert scores["perplexity"][study.FORECAST] == pytest.approx(perplexity(model.forecast(future)), rel=1e-3)

    top, recall, ndcg = model.recommend(10).groupby("user")["page"].agg(list), [], []
    for user, wanted in future.groupby("user")["page"].agg(set).items():
        hits = [rank for rank, page in enumerate(top[user]) if page in wanted]
        recall.append(len(hits) / len(wanted))
        ndcg.append(
            sum(1 / np.log2(rank + 2) for rank in hits)
            / sum(1 / np.log2(np.arange(min(len(wanted), 10)) + 2))
        )
    assert scores.loc[study.FORECAST, ["recall_at_10", "ndcg_at_10"]].tolist() == pytest.approx(
        [np.mean(recall), np.mean(ndcg)], abs=2e-3
    )

    saw, pmi = own > 0, []
    for _, pages in model.topics().groupby("topic").head(10).groupby("topic")["page"]:
        for first, second in zip(*(pages.to_numpy()[side] for side in np.triu_indices(10, 1)), strict=True):
            both = (saw[first] & saw[second]).mean()
            pmi.append(np.log(both / saw[first].mean() / saw[second].mean()) / -np.log(both) if both else -1)
    assert scores["coherence"]["topics"] == pytest.approx(np.mean(pmi))
    assert scores["perplexity"][study.FORECAST] < 0.9 * scores["perplexity"][study.HISTORY]


def test_nothing_after_the_cut_reaches_the_model():
    other = FRAME.assign(
        page=FRAME["page"].where(~LATER, FRAME["page"] // 2 + 200), count=FRAME["count"] + 50 * LATER
    )
    (first, *_), (second, *_) = evaluated(FRAME), evaluated(other)
    pd.testing.assert_frame_equal(first.topics(), second.topics())
    pd.testing.assert_frame_equal(first.recommend(), second.recommend())


def test_too_few_users_are_said_to_be_too_few():
    assert "Too few users return to tell" in evaluated(FRAME[~LATER | (FRAME["user"] < 9)])[1].verdict[0]
    assert "No user returns" in evaluated(FRAME.assign(user=FRAME["user"] + 1000 * LATER))[1].verdict[0]


def test_a_baseline_that_wins_is_said_to_win():
    """After the cut, users keep to whichever pages everybody liked, and not to their own."""
    pages = FRAME["page"].mask(LATER, np.random.default_rng(0).permutation(FRAME["page"]))
    assert evaluated(FRAME.assign(page=pages))[1].verdict[0].startswith("A baseline wins")


def test_weights_are_learned_on_the_forecast_that_is_served():
    corpus, cut = Corpus.from_frame(FRAME, partitions=1), day_number(CUT)
    mixer = DriftModel(6).fit(corpus)._fitted.ranker
    (block,) = corpus._blocks()._blocks
    before, after = heldout.split(block, cut)
    known, weights = Popularity.of(block, len(mixer.topics), cut), Weights(saturation=0.4, drift=0.6)
    blend, rows, pages = Blend.of(weights, known, cut), after.documents.rows, after.documents.pages
    served = blend.forecaster(mixer.topics).probabilities(
        blend.profiles(before, mixer.outlook(before)), after.document_users[rows], after.days[rows], pages
    )
    past = Past.of(before, cut)
    earlier = Earlier(before.last_days, mixer.outlook(before), past.pooled, past.visits)
    learned = Trial(earlier, after, mixer.topics, known).log_probabilities(weights)
    np.testing.assert_allclose(learned, np.log(served[known.views[pages] > 0]), atol=1e-5)


@pytest.mark.parametrize("seed", [0, 1])
def test_drift_is_credited_only_where_mixes_move(seed):
    for mobility, helps in ((0.0, False), (0.2, True)):
        truth = designs.drifting(seed, np.full(150, mobility), pages=100, days=10)
        assert ("Drift itself helps" in evaluated(truth.counts)[1].verdict[-1]) == helps


def test_default_weights_are_said_to_be_defaults():
    assert "weights are defaults" in evaluated(FRAME[FRAME["day"] >= "2025-01-09"])[1].verdict[-1]


def test_completion_matches_dense_numpy():
    corpus, cut = Corpus.from_frame(FRAME, partitions=1), day_number(CUT)
    ranker, (block,) = LDA(6).fit(corpus)._fitted.ranker, corpus._blocks()._blocks
    chosen = np.flatnonzero((block.days >= cut) & (np.diff(block.documents.starts) > 1))
    halves = completion.halves(block, chosen)
    shown, hidden = (half.matrix(len(ranker.topics)).toarray() for half in halves)
    assert (shown + hidden == block.documents.matrix(len(ranker.topics)).toarray()[chosen]).all()
    assert set((shown > 0).sum(axis=1) - (hidden > 0).sum(axis=1)) == {0, 1}
    assert not (shown * hidden).any()

    chances = passes.mixes(halves[0], ranker.topics, passes.FORECAST_PRIOR) @ ranker.topics.T * (shown == 0)
    hits = np.take_along_axis(hidden > 0, np.argsort(-chances, kind="stable")[:, :10], axis=1)
    sums = completion.score(Corpus.from_frame(FRAME, partitions=3), cut, [ranker])
    assert (sums.documents, sums.views) == (len(chosen), hidden.sum())
    assert sums.log_probability[0] == pytest.approx(
        xlogy(hidden, chances / chances.sum(axis=1)[:, None]).sum()
    )
    assert sums.recall[0] == pytest.approx((hits.sum(axis=1) / (hidden > 0).sum(axis=1)).sum())


def test_agreement_by_brute_force():
    counts = np.random.default_rng(0).integers(1, 20, (3, 4))
    joint = counts / counts.sum()
    labels, topics = joint.sum(axis=1), joint.sum(axis=0)
    information = (joint * np.log(joint / np.outer(labels, topics))).sum()
    found = Agreement.of(counts)
    assert found.accuracy == pytest.approx(
        max(joint[range(3), order].sum() for order in permutations(range(4), 3))
    )
    assert found.nmi == pytest.approx(-2 * information / (labels @ np.log(labels) + topics @ np.log(topics)))
