"""The penalised negative log likelihood, as a function of the topics: each pass finds the best mixes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from topiclib.models.hypergraph.passes import PassSums
from topiclib.models.hypergraph.penalty import Penalty
from topiclib.models.padding import padded


class Topics(NamedTuple):
    """Each is (windows, pages, topics)."""

    occurrence: np.ndarray  # P
    repetition: np.ndarray  # A

    def windows(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each one's P and A, as kernels take them."""
        return ((padded(p), padded(a)) for p, a in zip(*self, strict=True))


class Factor(NamedTuple):
    """Where P or A may lie, and its penalty. Its columns have a fixed sum, or its entries a ceiling."""

    penalty: Penalty
    total: float | None
    ceiling: float | None = None

    def feasible(self, stack: np.ndarray) -> np.ndarray:
        stack = np.clip(stack, self.floor, self.ceiling)
        return stack * (self.total / stack.sum(axis=1, keepdims=True)) if self.total else stack

    @property
    def floor(self) -> np.ndarray:
        return 1e-6 * self.penalty.usual


class Point(NamedTuple):
    topics: Topics
    loss: float
    gradients: list[np.ndarray]  # for P and A
    curvatures: list[np.ndarray]  # diagonal; with no penalty, a step by them is that of EM
    ties: list[np.ndarray]  # the time penalty's curvature
    dispersion: float  # of the repeats, over what the model expects


class Objective(NamedTuple):
    expect: Callable[[Topics], Sequence[PassSums]]  # a pass, with sums for each window
    factors: tuple[Factor, Factor]

    def at(self, topics: Topics) -> Point:
        by_window: Iterator[Any] = map(np.array, zip(*self.expect(topics), strict=True))
        sums = PassSums(*by_window)
        loss, gradients, curvatures, ties = -np.sum(sums.occurring + sums.repeating), [], [], []
        sides = (sums.occurrence_up, sums.occurrence_down), (sums.repetition_up, sums.repetition_down)
        for factor, stack, (up, down) in zip(self.factors, topics, sides, strict=True):
            terms = factor.penalty.at(stack)
            loss += terms.value
            ties.append(terms.tie)
            gradients.append(terms.gradient + down - up)
            curvatures.append(terms.curvature + down / stack + (up / (1 - stack) if factor.ceiling else 0))
        dispersion = (np.sum(sums.repeat_error) + 1) / (np.sum(sums.repeat_variance) + 1)
        return Point(topics, float(loss), gradients, curvatures, ties, float(dispersion))

    def aligned(self, topics: Topics) -> Topics | None:
        """Each window's topics in the order nearest to the other windows', or None if that is how they are.

        Of the whole objective, only the time penalty depends on that order.
        """
        topics, changed = Topics(*(stack.copy() for stack in topics)), False
        totals = [np.sqrt(stack).sum(axis=0) for stack in topics]
        for window in range(len(topics.occurrence) if len(topics.occurrence) > 1 else 0):
            nearness = np.zeros((topics.occurrence.shape[2],) * 2)
            for (penalty, *_), stack, others in zip(self.factors, topics, totals, strict=True):
                others -= np.sqrt(stack[window])
                nearness += (others * penalty.counts / penalty.usual).T @ np.sqrt(stack[window])
            ids, order = linear_sum_assignment(nearness, maximize=True)
            better = nearness[ids, order].sum() > (1 + 1e-6) * nearness.trace()
            for stack, others in zip(topics, totals, strict=True):
                stack[window] = stack[window][:, order if better else ids]
                others += np.sqrt(stack[window])
            changed = changed or better
        return topics if changed else None
