"""Fits against simulations with a known truth. benchmarks/ has the full-size designs."""

import numpy as np

from topiclib import LDA, Corpus, DriftModel
from topiclib.evaluation import designs, scores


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
    truth = designs.own_taste(seed=11, mobility=np.geomspace(0.01, 0.8, 60), pages=200)
    model = DriftModel(n_topics=5).fit(Corpus.from_frame(truth.counts))
    users = model.users()
    found = scores.recovery(truth, model.topics(), model.mixes(), users)
    assert found.mix_distance < 0.07
    assert found.mobility_correlation > 0.9
    assert users.eval("0 < mobility_low <= mobility <= mobility_high <= 1").all()
