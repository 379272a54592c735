"""Fits against simulations with a known truth. benchmarks/ has the full-size designs."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import designs, scores
from benchmarks.drift_recovery import measure
from topiclib import LDA, Corpus, DriftModel

pytestmark = pytest.mark.long


def test_lda_predicts_nearly_as_well_as_the_true_topics():
    truth = designs.short_visits(seed=11, documents=22_000, pages=1_000, topics=10)
    held_out = truth.counts["user"] >= 20_000
    model = LDA(n_topics=10).fit(Corpus.from_frame(truth.counts[~held_out]))
    fitted, true = (
        scores.completion_perplexity(topics, truth.counts[held_out])
        for topics in (scores.topic_matrix(model.topics(), 1_000), truth.topics)
    )
    assert true < fitted < 1.05 * true


def test_drift_recovers_mixes_and_mobility():
    truth = designs.drifting(seed=11, mobility=np.geomspace(0.01, 0.8, 60), pages=200)
    model = DriftModel(n_topics=5).fit(Corpus.from_frame(truth.counts))
    users = model.users()
    recovery = scores.recovery(truth, model.topics(), model.mixes(), users)
    assert recovery.mix_distance < 0.07
    assert recovery.mobility_correlation > 0.9
    assert users.eval("0 < mobility_low <= mobility <= mobility_high <= 1").all()
    assert 0.65 < recovery.mix_coverage < 0.9
    assert 0.6 < recovery.mobility_coverage < 0.95
    assert 0.65 < recovery.topic_coverage < 0.9


def test_barely_identified_topics_are_found():
    recoveries = [recovered(designs.classic(seed), DriftModel(5)) for seed in (20, 21, 22)]
    assert np.mean([recovery.mix_distance for recovery in recoveries]) < 0.07


def test_the_bursty_form_finds_jumps():
    assert recovered(designs.bursty(seed=11, users=60), DriftModel(5, form="bursty")).jump_auc > 0.95


def test_the_shared_form_ranks_mobility():
    truth = designs.drifting(11, np.geomspace(0.01, 0.8, 60), pages=200, own_taste=False)
    assert recovered(truth, DriftModel(5, form="shared")).mobility_correlation > 0.9


def test_auto_finds_the_number_of_topics():
    for model, truth in (
        (DriftModel(), designs.classic(11)),
        (LDA(), designs.short_visits(11, documents=3000, pages=300, topics=4)),
    ):
        assert len(model.fit(Corpus.from_frame(truth.counts)).labels()) == len(truth.topics)


def recovered(truth, model):
    model.fit(Corpus.from_frame(truth.counts))
    return scores.recovery(truth, model.topics(), model.mixes(), model.users())


def test_bursty_mobility_counts_idle_days():
    truth = designs.bursty(seed=11, users=60)
    thinned = truth.counts[(truth.counts["user"] < 30) | (truth.counts["day"].dt.day % 10 == 1)]
    users = DriftModel(5, form="bursty").fit(Corpus.from_frame(thinned)).users()
    daily, seldom = users.groupby(users["user"] >= 30)["mobility"].mean()
    assert 0.75 < seldom / daily < 1.3


@pytest.mark.parametrize(
    ("design", "form", "seeds"), [(designs.classic, "own-taste", 10), (designs.shared, "shared", 3)]
)
def test_intervals_hold_where_the_topics_are_barely_identified(design, form, seeds):
    """All of one fit's cells share its topics' error, so coverage holds on average over fits."""
    found = pd.DataFrame(measure(design(seed), form) for seed in range(seeds))
    assert found.filter(like="coverage").mean().between(0.7, 0.9).all(), found.mean()
