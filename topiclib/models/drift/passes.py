"""The drift model's work on one block. A block's state is its (users, 3) summary of mobility."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import user_draws
from topiclib.models.drift import kernels
from topiclib.models.drift.population import GRID, Population, learn, summarise

MOBILITY_COLUMNS = ("mobility", "mobility_low", "mobility_high")
LEAST_WORTH = 0.05


class PassSums(NamedTuple):
    page_counts: np.ndarray  # (pages, topics) expected views
    user_mixes: np.ndarray  # (topics,) the sum over users of each one's average mix
    log_probability: float
    views: float
    variance_given_pages: float
    variance_given_mix: float

    @property
    def worth(self) -> float:
        """The share of the doubt about a view's topic that seeing its page removes."""
        if self.variance_given_mix < 1e-5 * self.views:  # one topic: there is no doubt
            return 1.0
        return min(max(1 - self.variance_given_pages / self.variance_given_mix, LEAST_WORTH), 1.0)


class _Pass(NamedTuple):
    topic_counts: np.ndarray
    mixes: np.ndarray
    log_probability: float
    variance_given_pages: float
    variance_given_mix: float


def _run(
    block: Block, phi: np.ndarray, population: Population, page_counts: np.ndarray | None = None
) -> _Pass:
    if block.state is None:
        mobility = np.full(len(block.users), np.exp(population.log_prior) @ GRID)
    else:
        mobility = block.state[:, 0].copy()
    topic_counts = np.empty((len(block.days), phi.shape[1]), np.float32)
    mixes = np.empty((len(block.days), len(population.mean)))
    scores = kernels.expect(
        block.user_starts,
        block.days,
        *block.documents,
        phi,
        population.mean,
        population.spread,
        population.worth,
        mobility,
        np.empty((0, phi.shape[1])) if page_counts is None else page_counts,
        topic_counts,
        mixes,
    )
    return _Pass(topic_counts, mixes, *scores)


def expect(block: Block, phi: np.ndarray, population: Population) -> PassSums:
    page_counts = np.zeros(phi.shape)
    result = _run(block, phi, population, page_counts)
    return PassSums(
        page_counts=page_counts[:, : len(population.mean)],
        user_mixes=np.einsum("d,dk->k", 1 / block.active_days[block.document_users], result.mixes),
        log_probability=result.log_probability,
        views=block.documents.counts.sum(dtype=np.float64),
        variance_given_pages=result.variance_given_pages,
        variance_given_mix=result.variance_given_mix,
    )


def mixes(block: Block, phi: np.ndarray, population: Population) -> np.ndarray:
    """(documents, topics) the smoothed mean of θ."""
    return _run(block, phi, population).mixes


def refresh_mobility(block: Block, phi: np.ndarray, population: Population) -> Block:
    evidence = population.evidence(block, _run(block, phi, population).topic_counts)
    return replace(block, state=summarise(softmax(evidence + population.log_prior, axis=1)))


def mobility(block: Block) -> np.ndarray:
    assert block.state is not None
    return block.state


def pick_users(block: Block, seed: int, fractions: tuple[float, float]) -> Block:
    """`fractions` are the shares taken of one-day users and of returning ones."""
    return block.take_users(
        np.flatnonzero(user_draws(block, seed) < np.where(block.active_days == 1, *fractions))
    )


def learn_population(
    picks: list[Block], phi: np.ndarray, population: Population, fractions: tuple[float, float]
) -> Population:
    sample = Block.concatenate(picks)
    if not len(sample.users):
        return population
    sample = sample.take_users(np.argsort(user_draws(sample, 0)))  # one order, whatever the blocks
    weights = 1 / np.where(sample.active_days == 1, *fractions)
    return learn(population, sample, _run(sample, phi, population).topic_counts, weights / weights.mean())
