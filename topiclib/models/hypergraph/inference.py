"""What a fitted hypergraph model can say of any documents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from topiclib.corpus.blocks import Block, take
from topiclib.inference.interface import Inference
from topiclib.inference.states import Columns
from topiclib.models.hypergraph.objective import TopicStacks
from topiclib.models.hypergraph.passes import Likelihood, weights
from topiclib.numerics.simd import padded


@dataclass(frozen=True)
class WindowedTopics:
    """A day takes the topics of the last window that starts by then, or else of the first."""

    likelihood: Likelihood
    starts: np.ndarray  # (windows,) first days, rising
    stacks: TopicStacks

    @classmethod
    def from_parameters(
        cls, likelihood: Likelihood, starts: np.ndarray, parameters: Columns
    ) -> WindowedTopics:
        stacks = (
            parameters[name].reshape(-1, len(starts), likelihood.n_topics) for name in TopicStacks._fields
        )
        return cls(likelihood, starts, TopicStacks(*(stack.swapaxes(0, 1) for stack in stacks)))

    @property
    def parameters(self) -> Columns:
        """P and A as they are saved. Each is (pages, windows × topics)."""
        return {name: np.hstack(list(stack)) for name, stack in self.stacks._asdict().items()}

    @property
    def inference(self) -> HypergraphInference:
        mean = self.stacks.occurrence.mean(axis=0, dtype=np.float64)
        return HypergraphInference(mean / mean.sum(axis=0), self)

    def weights(self, block: Block) -> np.ndarray:
        n_topics = self.likelihood.n_topics
        windows = np.searchsorted(self.starts[1:], block.days, side="right")
        result = np.empty((len(windows), n_topics))
        for window in np.unique(windows):
            members = np.flatnonzero(windows == window)
            p, a = (padded(stack[window]) for stack in self.stacks)
            result[members] = weights(self.likelihood.mixes(take(block.documents, members), p, a), n_topics)
        return result


@dataclass(frozen=True)
class HypergraphInference(Inference):
    windowed: WindowedTopics

    def weights(self, block: Block) -> np.ndarray:
        return self.windowed.weights(block)
