"""LDA over one more day: its expected counts are added to those of all the days before."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.models.daily.learner import ROUNDS, Day, Step, Today, with_new_pages
from topiclib.models.lda import passes
from topiclib.models.mixer import Mixer
from topiclib.models.padding import padded
from topiclib.models.results import Factors


@dataclass(frozen=True)
class LdaLearner:
    counts: np.ndarray  # (pages, topics)

    recall = None

    @property
    def mixer(self) -> passes.LdaMixer:
        return passes.LdaMixer(passes.topics_from(self.counts))

    def after(self, day: Day) -> LdaLearner:
        earlier, counts = with_new_pages(self.counts, day)
        for _ in range(ROUNDS):
            task = partial(_expect, phi=padded(passes.topics_from(counts)), n_topics=counts.shape[1])
            counts = earlier + day.sum(task).page_counts
        return LdaLearner(counts)

    @property
    def stepper(self) -> Callable[[Today], Step]:
        return partial(by_itself, mixer=self.mixer)

    def factors(self, shares: np.ndarray, pages: pa.Array) -> Factors:
        mixer = self.mixer
        return Factors(mixer, mixer, shares, {"counts": self.counts}, learned={})


def by_itself(today: Today, mixer: Mixer) -> Step:
    """For a kind in which a day's mix owes nothing to the days before."""
    mixes = mixer.mixes(today.block)
    return Step(mixes, mixes["weight"])


def _expect(today: Today, phi: np.ndarray, n_topics: int) -> passes.PassSums:
    return passes.expect_block(today.block, phi, n_topics)
