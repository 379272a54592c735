"""A bounded sample in one task, on whose held-out documents a model learns how far its topics move."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from topiclib.core.numerics.simd import padded
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import Sample
from topiclib.inference import start
from topiclib.inference.passes import PassSums, expect_in_threads
from topiclib.models.moving.timeline import Timeline, tall

R = TypeVar("R")
HELD_OUT = 5  # one document in so many


@dataclass(frozen=True)
class Trial:
    training: Sample  # of dated pages
    held_out: Sample
    timeline: Timeline
    counts: np.ndarray  # (pages, topics) LDA's start, from the training documents

    def expect(self, sample: Sample, phi: np.ndarray) -> PassSums:
        """`phi` is a padded stack, and so are the counts that come back."""
        sums = expect_in_threads(sample.documents, tall(phi), self.counts.shape[1])
        return sums._replace(page_counts=padded(sums.page_counts).reshape(phi.shape))


def run(corpus: CorpusData, timeline: Timeline, n_topics: int, seed: int, task: Callable[[Trial], R]) -> R:
    finish = partial(_run, timeline=timeline, n_pages=corpus.n_pages, n_topics=n_topics, seed=seed, task=task)
    return corpus.on_documents(seed, start.sample_fraction(corpus, n_topics), finish)


def _run(
    picks: list[Sample],
    timeline: Timeline,
    n_pages: int,
    n_topics: int,
    seed: int,
    task: Callable[[Trial], R],
) -> R:
    sample = Sample.join(picks)
    hidden = (np.arange(len(sample.days)) + seed) % HELD_OUT == HELD_OUT - 1
    hidden &= len(hidden) > HELD_OUT * n_topics
    sides = [sample.take(np.flatnonzero(side)) for side in (~hidden, hidden)]
    counts = start.fit_sample(sides[0].documents, n_pages, n_topics, seed)
    training, held_out = (
        side._replace(documents=timeline.dated(side.days, side.documents, n_pages).documents)
        for side in sides
    )
    return task(Trial(training, held_out, timeline, counts))
