"""What the drift model learns from a bounded sample of users, in a single task."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from topiclib.core.numerics.blas import one_blas_thread
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import in_one_order
from topiclib.models.drift import passes, shuffle
from topiclib.models.drift.passes import Parameters
from topiclib.models.drift.population import Population, learn, with_rough_whim

NEWTON_STEPS = 3


class UserSample(NamedTuple):
    block: Block
    weights: np.ndarray  # (users,) how many users each stands for, scaled to a mean of one

    @classmethod
    def of(cls, picks: list[Block], fractions: tuple[float, float]) -> UserSample:
        block = in_one_order(picks)
        weights = 1 / np.where(block.active_days == 1, *fractions)
        return cls(block, weights * len(weights) / max(weights.sum(), 1))

    def first(self, days: int) -> tuple[UserSample, float]:
        """A random part of the sample with about so many days, and its share of all the days."""
        n_users = min(int(np.searchsorted(self.block.user_starts, days)), len(self.weights))
        part = self.block.between_users(0, n_users)
        return UserSample(part, self.weights[:n_users]), len(part.days) / max(len(self.block.days), 1)

    def evidence(self, parameters: Parameters) -> float:
        """The log probability of its topic counts, each day's given the days before."""
        seen = passes.run(self.block, parameters, "topic_counts").seen
        return float(parameters.population.evidence(seen, {}).sum())

    def learned(self, parameters: Parameters, rounds: int) -> Population:
        """Topic counts and the population depend on each other, so a first guess needs several rounds."""
        block = self.block
        population = parameters.population
        if not len(block.users):
            return population
        if rounds == 1:  # the population is no mere guess, so it can tell each user's mobility
            block = passes.refresh_mobility(block, parameters)
        for done in range(rounds):
            _, seen, sums = passes.run(block, parameters._replace(population=population), "topic_counts")
            with one_blas_thread():
                if rounds > 1 and not done and (block.active_days > 1).any():
                    population = with_rough_whim(population, seen, self.weights)
                population = learn(population, seen, self.weights, NEWTON_STEPS)
            if done < rounds - 1:
                population = population._replace(worth=sums.applied_to(population).worth)
                block = passes.with_mobility(block, seen, population)
        return population

    def shuffled(self, parameters: Parameters, seed: int) -> shuffle.ShuffleTest:
        block = self.block
        population = parameters.population
        owners = block.users.take(block.document_users)
        days_alone = Block(owners, np.arange(len(block.days) + 1), block.days, block.documents)
        seen = passes.run(days_alone, parameters, "topic_counts").seen
        return shuffle.tested(block, seen, len(population.mean), population.spread.whim, seed)


def learn_population(
    picks: list[Block], parameters: Parameters, fractions: tuple[float, float], rounds: int
) -> Population:
    return UserSample.of(picks, fractions).learned(parameters, rounds)
