"""The drift model's work on one block.

A block's state has a row for each document: the a and the noise of the step into that day, its user's
mobility with an 80% interval and, in the bursty form, the probability of a jump.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import in_one_order
from topiclib.models import intervals
from topiclib.models.drift import bursty, kernels
from topiclib.models.drift.memory import Memory
from topiclib.models.drift.population import Population, learn
from topiclib.models.lanes import rows
from topiclib.models.mixer import Columns, Outlook
from topiclib.models.padding import padded, zeros
from topiclib.models.rounding import one_blas_thread
from topiclib.models.states import no_memory

MOBILITY, JUMP = slice(2, 5), slice(5, 6)
LEAST_WORTH = 0.05
SETTLING_ROUNDS = 2
NEWTON_STEPS = 3


class PassSums(NamedTuple):
    page_counts: np.ndarray  # (pages, topics) expected views, Σ c γ
    page_squares: np.ndarray  # (pages, topics) Σ c γ², if asked for
    user_mixes: np.ndarray  # (topics,) the sum over users of each one's average mix
    log_probability: float
    views: float
    variance_given_pages: float
    variance_given_mix: float

    def applied_to(self, population: Population) -> Population:
        """A view's worth is the share of the doubt about its topic that seeing its page removes."""
        certain = self.variance_given_mix < 1e-5 * self.views  # as with one topic
        worth = 1.0 if certain else 1 - self.variance_given_pages / self.variance_given_mix
        mean = self.user_mixes / self.user_mixes.sum()
        return population._replace(mean=mean, worth=min(max(worth, LEAST_WORTH), 1.0))


class _Pass(NamedTuple):
    topic_counts: np.ndarray  # (documents, topics) padded
    beliefs: np.ndarray  # (documents, topics)
    ends: np.ndarray  # (users, 2, topics)
    sums: PassSums


def _run(
    block: Block, phi: np.ndarray, population: Population, *wanted: str, users: np.ndarray | None = None
) -> _Pass:
    """Of the arrays that grow with pages or users, only those that are named as wanted have rows."""
    state = population.day_state(block, None) if block.state is None else block.state
    n_topics, n_days, width = len(population.mean), len(block.days), phi.shape[1]
    counts, squares = (
        zeros((len(phi) * (name in wanted), width)) for name in ("page_counts", "page_squares")
    )
    topic_counts, beliefs, ends = (
        np.zeros((length * (name in wanted), width), np.float32)
        for name, length in (("topic_counts", n_days), ("beliefs", n_days), ("ends", 2 * len(block.users)))
    )
    user_mixes, users = np.zeros(width), np.arange(len(block.users)) if users is None else users
    log_probability, given_pages, given_mix = kernels.expect(
        *(users, block.user_starts, *block.documents, population.spread, population.worth, state),
        *map(rows, (phi, padded(population.mean), counts, squares, user_mixes, topic_counts, beliefs, ends)),
    )
    views, own = block.documents.counts.sum(dtype=np.float64), np.s_[..., :n_topics]
    sums = PassSums(
        counts[own], squares[own], user_mixes[own], log_probability, views, given_pages, given_mix
    )
    pairs = ends[own].astype(np.float64).reshape(-1, 2, n_topics)
    return _Pass(
        topic_counts, beliefs[own].astype(np.float64), pairs / pairs.sum(axis=2, keepdims=True), sums
    )


def expect(block: Block, phi: np.ndarray, population: Population, squares: bool = False) -> PassSums:
    return _run(block, phi, population, "page_counts", *["page_squares"] * squares).sums


def refresh_mobility(block: Block, phi: np.ndarray, population: Population) -> Block:
    """A single day says nothing of mobility, so those users' counts are not even found."""
    counts = _run(
        block, phi, population, "topic_counts", users=np.flatnonzero(block.active_days > 1)
    ).topic_counts
    return replace(block, state=population.day_state(block, counts))


def learn_population(
    picks: list[Block], phi: np.ndarray, population: Population, fractions: tuple[float, float], rounds: int
) -> Population:
    """Topic counts and the population depend on each other, so a first guess needs several rounds."""
    sample = in_one_order(picks)
    if not len(sample.users):
        return population
    weights = 1 / np.where(sample.active_days == 1, *fractions)
    if rounds == 1:  # the population is no mere guess, so it can tell each user's mobility
        sample = refresh_mobility(sample, phi, population)
    for remaining in reversed(range(rounds)):
        topic_counts, _, _, sums = _run(sample, phi, population, "topic_counts")
        with one_blas_thread():
            population = learn(population, sample, topic_counts, weights / weights.mean(), NEWTON_STEPS)
        if remaining:
            population = population._replace(worth=sums.applied_to(population).worth)
            sample = replace(sample, state=population.day_state(sample, topic_counts))
    return population


@dataclass(frozen=True)
class DriftMixer:
    topics: np.ndarray
    population: Population

    user_columns = ("mobility", "mobility_low", "mobility_high")

    @property
    def mix_columns(self) -> tuple[str, ...]:
        return ("weight", "low", "high", "jump")[: 4 if self.population.form == "bursty" else 3]

    def with_topics(self, topics: np.ndarray) -> Self:
        return replace(self, topics=topics)

    def page_counts(self, block: Block) -> np.ndarray:
        return expect(block, padded(self.topics), self.population).page_counts

    def weights(self, block: Block) -> np.ndarray:
        beliefs = _run(self._settled(block)[0], padded(self.topics), self.population, "beliefs").beliefs
        return beliefs / beliefs.sum(axis=1, keepdims=True)

    def mixes(self, block: Block) -> Columns:
        block, state = self._settled(block)
        beliefs = _run(block, padded(self.topics), self.population, "beliefs").beliefs
        strength = beliefs.sum(axis=1, keepdims=True)
        weight = beliefs / strength
        columns = [weight, *intervals.beta(weight, strength)]
        if self.population.form == "bursty":
            columns.append(np.broadcast_to(state[:, JUMP], weight.shape))
        return dict(zip(self.mix_columns, columns, strict=True))

    def users(self, block: Block) -> Columns:
        _, state = self._settled(block)
        return dict(zip(self.user_columns, state[block.user_starts[:-1], MOBILITY].T, strict=True))

    def outlook(self, block: Block) -> Outlook:
        block, state = self._settled(block)
        ends = _run(block, padded(self.topics), self.population, "ends").ends
        mobility = state[block.user_starts[:-1], MOBILITY.start]
        if self.population.form == "bursty":  # past jumps say nothing of the next
            mobility = np.full_like(
                mobility, bursty.prior_mean(bursty.prior_cdf(*self.population.coordinates[4:]))
            )
        return Outlook(ends[:, 0], ends[:, 1], mobility)

    def memory(self, block: Block) -> pa.Array:
        topic_counts = _run(
            self._settled(block)[0], padded(self.topics), self.population, "topic_counts"
        ).topic_counts
        memory, _ = Memory.read(self.population, no_memory(len(block.users))).after(
            block, block.gaps, topic_counts
        )
        return memory.stored()

    def _settled(self, block: Block) -> tuple[Block, np.ndarray]:
        for _ in range(SETTLING_ROUNDS if block.state is None else 0):
            block = refresh_mobility(block, padded(self.topics), self.population)
        assert block.state is not None
        return block, block.state
