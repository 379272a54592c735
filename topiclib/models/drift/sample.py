"""What the drift model learns from a bounded sample of users, in a single task."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import merge_samples
from topiclib.models.drift import passes, reliability, shuffle
from topiclib.models.drift.doubt import TopicDoubt
from topiclib.models.drift.passes import Parameters
from topiclib.models.drift.population import Population, learn, with_rough_whim

NEWTON_STEPS = 3
ASSESSED_DAYS = 6_000


class UserSample(NamedTuple):
    block: Block
    weights: np.ndarray  # (users,) how many users each stands for, scaled to a mean of one

    @classmethod
    def from_pieces(cls, pieces: list[Block], fractions: tuple[float, float]) -> UserSample:
        block = merge_samples(pieces)
        weights = 1 / np.where(block.active_days == 1, *fractions)
        return cls(block, weights * len(weights) / max(weights.sum(), 1))

    def head(self, days: int) -> tuple[UserSample, float]:
        """The sample's first users, with about `days` user-days, and their share of all its days.

        Users are in random order, so this is a random subsample.
        """
        n_users = min(int(np.searchsorted(self.block.user_starts, days)), len(self.weights))
        part = self.block.between_users(0, n_users)
        return UserSample(part, self.weights[:n_users]), len(part.days) / max(len(self.block.days), 1)

    def evidence(self, parameters: Parameters) -> float:
        """The log probability of the sample's topic counts, each day's given the days before."""
        observations = passes.run(self.block, parameters, "topic_counts").observations
        return float(parameters.population.evidence(observations, {}).sum())

    def fit_population(self, parameters: Parameters, rounds: int) -> Population:
        """Fits the population, in `rounds` that alternate with inferring the topic counts."""
        block = self.block
        population = parameters.population
        if not len(block.users):
            return population
        if rounds == 1:  # the population is already near its optimum, so users' mobility can be inferred
            block = passes.refresh_mobility(block, parameters)
        for iteration in range(rounds):
            _, observations, sums = passes.run(
                block, parameters._replace(population=population), "topic_counts"
            )
            with one_blas_thread():
                if rounds > 1 and iteration == 0 and (block.active_days > 1).any():
                    population = with_rough_whim(population, observations, self.weights)
                population = learn(population, observations, self.weights, NEWTON_STEPS)
            if iteration < rounds - 1:
                population = population._replace(worth=sums.update_population(population).worth)
                block = passes.with_mobility(block, observations, population)
        return population

    def assess(self, parameters: Parameters) -> tuple[float, TopicDoubt]:
        """The reliability of the sampled users' mobility, and the doubt that is left about the topics."""
        sample, _ = self.head(ASSESSED_DAYS)
        if not len(sample.weights):
            return 0.0, TopicDoubt()
        block = passes.refresh_mobility(sample.block, parameters)
        beliefs = passes.run(block, parameters, "beliefs").outputs.beliefs
        with one_blas_thread():
            return reliability.reliability(block), TopicDoubt.of(beliefs, parameters.population)

    def test_drift(self, parameters: Parameters, seed: int) -> shuffle.ShuffleTest:
        """Runs the permutation test for drift, on topic counts that are inferred from each day alone."""
        block = self.block
        population = parameters.population
        owners = block.users.take(block.document_users)
        days_alone = Block(owners, np.arange(len(block.days) + 1), block.days, block.documents)
        observations = passes.run(days_alone, parameters, "topic_counts").observations
        return shuffle.permutation_test(
            block, observations, len(population.mean), population.spread.whim, seed
        )


def learn_population(
    pieces: list[Block], parameters: Parameters, fractions: tuple[float, float], rounds: int
) -> Population:
    return UserSample.from_pieces(pieces, fractions).fit_population(parameters, rounds)
