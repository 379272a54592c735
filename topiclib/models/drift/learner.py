"""The drift model over one more day: each user's filter takes a step, and the topics take in the views."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.models import intervals, tables
from topiclib.models.daily.learner import ROUNDS, Day, Step, Today, with_new_pages
from topiclib.models.drift import kernels
from topiclib.models.drift.memory import Memory
from topiclib.models.drift.passes import DriftMixer
from topiclib.models.drift.population import Population
from topiclib.models.lanes import rows
from topiclib.models.lda.passes import PAGE_PRIOR, topics_from
from topiclib.models.padding import padded
from topiclib.models.results import Factors


class _Sums(NamedTuple):
    page_counts: np.ndarray
    page_squares: np.ndarray


@dataclass(frozen=True)
class DriftLearner:
    """The population stays as the fit found it."""

    counts: np.ndarray  # (pages, topics) Σ c γ over all days
    squares: np.ndarray  # Σ c γ²
    population: Population

    def after(self, day: Day) -> DriftLearner:
        earlier, counts = with_new_pages(self.counts, day)
        for _ in range(ROUNDS):
            sums = day.sum(partial(_expect, phi=padded(topics_from(counts)), population=self.population))
            counts = earlier + sums.page_counts
        return DriftLearner(counts, with_new_pages(self.squares, day)[0] + sums.page_squares, self.population)

    @property
    def stepper(self) -> Callable[[Today], Step]:
        return partial(_step, phi=padded(topics_from(self.counts)), population=self.population)

    def factors(self, shares: np.ndarray, pages: pa.Array) -> Factors:
        mixer = DriftMixer(topics_from(self.counts), self.population)
        parameters = {"counts": self.counts, "squares": self.squares}
        own = {"topics": partial(self._topics, mixer.topics, pages)}
        return Factors(mixer, mixer, shares, parameters, self.population.to_json(), own)

    def _topics(self, topics: np.ndarray, pages: pa.Array) -> pa.Table:
        """The information on φ_vk is Σ c γ² / φ², so a view that several topics could explain counts less."""
        low, high = intervals.beta(topics, (self.population.worth * self.squares + PAGE_PRIOR) / topics)
        return tables.topics({"probability": topics, "low": low, "high": high}, pages)


def _assign(
    today: Today, memory: Memory, phi: np.ndarray, counts: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """The (users, W) topic counts, under the priors that their earlier days give."""
    mean, variance = memory.prior(today.gaps)
    priors = padded(mean / variance[:, None])
    topic_counts = np.empty_like(priors)
    kernels.expect_day(
        *today.block.documents,
        memory.population.worth,
        *map(rows, (phi, priors, counts, squares, topic_counts)),
    )
    return topic_counts


def _expect(today: Today, phi: np.ndarray, population: Population) -> _Sums:
    counts, squares, n_topics = np.zeros(phi.shape), np.zeros(phi.shape), len(population.mean)
    _assign(today, Memory.read(population, today.before.memory), phi, counts, squares)
    return _Sums(counts[:, :n_topics], squares[:, :n_topics])


def _step(today: Today, phi: np.ndarray, population: Population) -> Step:
    memory, no_sums = Memory.read(population, today.before.memory), np.empty((0, phi.shape[1]))
    memory, jumps = memory.after(today.block, today.gaps, _assign(today, memory, phi, no_sums, no_sums))
    outlook, variance, mobility = memory.belief()
    low, high = intervals.beta(outlook.now, 1 / variance[:, None])
    mixes = {"weight": outlook.now, "low": low, "high": high}
    if jumps is not None:
        mixes["jump"] = np.broadcast_to(jumps[:, None], low.shape)
    return Step(mixes, outlook, memory.stored(), dict(zip(DriftMixer.user_columns, mobility.T, strict=True)))
