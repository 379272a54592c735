"""No kind predicts worse than popularity, even with far too many topics."""

import numpy as np
import pytest

from benchmarks import designs, scores
from benchmarks.race import data, ours
from topiclib import LDA, PLSA, Corpus, DriftModel, HypergraphModel
from topiclib.report.trust import too_many_topics

pytestmark = pytest.mark.long


@pytest.mark.parametrize("kind", [LDA, PLSA, HypergraphModel])
def test_topics_that_are_only_noise_are_pulled_to_popularity(kind):
    counts = designs.short_visits(0, documents=7000, pages=300, topics=1).counts
    counts = counts.assign(page=np.unique(counts["page"], return_inverse=True)[1])
    training = counts[counts["user"] < 5500]
    held_out = counts[counts["user"] >= 5500]
    held_out = held_out[held_out["page"].isin(training["page"])]
    pages = np.unique(training["page"])
    held_out = held_out.assign(page=np.searchsorted(pages, held_out["page"]))
    model = kind(8).fit(Corpus.from_frame(training))
    topics = ours.matrix(model.topics(), len(training) / training["count"].sum()).reshape(8, -1)
    popularity = training.groupby("page")["count"].sum().to_numpy()[None] / training["count"].sum()
    baseline = scores.completion_perplexity(popularity, held_out)
    assert scores.completion_perplexity(topics, held_out) < 1.005 * baseline
    assert "ask for fewer" in too_many_topics(model._fitted.record)


def test_a_small_site_is_guarded_too():
    counts = designs.short_visits(0, documents=1200, pages=300, topics=1).counts
    assert LDA(20).fit(Corpus.from_frame(counts))._fitted.record.pull > 0.5


@pytest.mark.parametrize("kind", [LDA, DriftModel])
def test_topics_with_fewer_views_than_pages_are_no_worse_than_popularity(kind):
    counts = designs.short_visits(7, documents=1500, topics=40).counts
    split = data._split(counts, 40, "year", 7)
    model = kind(40).fit(Corpus.from_frame(split.training.drop(columns="window")))
    popularity = np.bincount(split.training["page"], split.training["count"])[None]
    assert split.perplexity(ours.matrix(model.topics(), 1)) < 1.005 * split.perplexity(popularity)
    assert model.topics().notna().all(axis=None)


def test_real_topics_are_left_alone():
    counts = designs.short_visits(0, documents=6000, pages=1000, topics=8).counts
    assert LDA(8).fit(Corpus.from_frame(counts))._fitted.record.pull == 0


def test_topics_that_only_show_across_short_days_are_left_alone():
    counts = designs.visitors(7, designs.HABITS["none"], users=1200, days=12).counts
    one_page_days = counts.groupby(["user", "day"]).sample(1, random_state=0)
    assert DriftModel(5).fit(Corpus.from_frame(one_page_days))._fitted.record.pull == 0
