"""What a fitted hypergraph model can say of any documents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from topiclib.corpus.blocks import Block, take
from topiclib.models.hypergraph.objective import Topics
from topiclib.models.hypergraph.passes import Likelihood, weights
from topiclib.models.mixer import Columns
from topiclib.models.padding import padded


@dataclass(frozen=True)
class HypergraphMixer:
    """A day takes the topics of the last window that starts by then, or else of the first."""

    likelihood: Likelihood
    starts: np.ndarray  # (windows,) first days, rising
    stacks: Topics

    mix_columns = ("weight",)
    user_columns = ()

    @classmethod
    def from_parameters(
        cls, likelihood: Likelihood, starts: np.ndarray, parameters: Columns
    ) -> HypergraphMixer:
        stacks = (parameters[name].reshape(-1, len(starts), likelihood.n_topics) for name in Topics._fields)
        return cls(likelihood, starts, Topics(*(stack.swapaxes(0, 1) for stack in stacks)))

    @property
    def parameters(self) -> Columns:
        """Each is (pages, windows × topics)."""
        return {name: np.hstack(list(stack)) for name, stack in self.stacks._asdict().items()}

    @property
    def topics(self) -> np.ndarray:
        mean = self.stacks.occurrence.mean(axis=0, dtype=np.float64)
        return mean / mean.sum(axis=0)

    def weights(self, block: Block) -> np.ndarray:
        n_topics, windows = (
            self.likelihood.n_topics,
            np.searchsorted(self.starts[1:], block.days, side="right"),
        )
        result = np.empty((len(windows), n_topics))
        for window in np.unique(windows):
            members = np.flatnonzero(windows == window)
            p, a = (padded(stack[window]) for stack in self.stacks)
            result[members] = weights(self.likelihood.mixes(take(block.documents, members), p, a), n_topics)
        return result

    def mixes(self, block: Block) -> Columns:
        return {"weight": self.weights(block)}

    def users(self, block: Block) -> Columns:
        return {}
