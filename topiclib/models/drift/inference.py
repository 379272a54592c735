"""What a fitted drift model can say of any block of users."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from topiclib.core.numerics import intervals
from topiclib.core.numerics.simd import padded
from topiclib.corpus.blocks import Block
from topiclib.engines import Blocks
from topiclib.inference.interface import Inference
from topiclib.inference.states import Columns, Outlook, no_memory
from topiclib.models.drift import passes, repeats
from topiclib.models.drift.memory import Memory
from topiclib.models.drift.mobility import MOBILITY_COLUMNS
from topiclib.models.drift.population import Population
from topiclib.models.drift.trend import Trend

SETTLING_ROUNDS = 2


@dataclass(frozen=True)
class DriftInference(Inference):
    population: Population
    trend: Trend

    user_columns = MOBILITY_COLUMNS

    @property
    def mix_columns(self) -> tuple[str, ...]:
        return ("weight", "low", "high", *self.population.mobility.mix_columns)

    @property
    def parameters(self) -> passes.Parameters:
        return passes.Parameters(padded(self.topics), self.population, self.trend)

    def prepared(self, blocks: Blocks[Block]) -> Blocks[Block]:
        return blocks.map(self.settled)

    def settled(self, block: Block) -> Block:
        """The block with its users' mobility as its state, so that other methods need not find it again."""
        if block.state is not None:
            return block
        found, parameters = self._narrowed(block)
        for _ in range(SETTLING_ROUNDS):
            found = passes.refresh_mobility(found, parameters)
        return replace(block, state=found.state)

    def page_counts(self, block: Block) -> np.ndarray:
        return passes.run(self._discounted(block), self.parameters, "page_counts").sums.page_counts

    def weights(self, block: Block) -> np.ndarray:
        """The mix of each day's own views, with its whim and the site's trend."""
        return _shares(self._run(self.settled(block), "day_mixes").outputs.day_mixes)

    def mixes(self, block: Block) -> Columns:
        """The lasting mixes, with their intervals."""
        block = self.settled(block)
        beliefs = self._run(block, "beliefs").outputs.beliefs
        weight = _shares(beliefs)
        low, high = intervals.beta(weight, beliefs.sum(axis=1, keepdims=True, dtype=np.float64))
        columns = {"weight": weight, "low": low, "high": high}
        for name in self.population.mobility.mix_columns:
            columns[name] = np.broadcast_to(_state(block)[name][:, None], weight.shape)
        return columns

    def users(self, block: Block) -> Columns:
        firsts = _state(self.settled(block))[block.user_starts[:-1]]
        return {name: np.ascontiguousarray(firsts[name]) for name in self.user_columns}

    def outlook(self, block: Block) -> Outlook:
        block = self.settled(block)
        found = self._run(block, "last_mixes", "tastes").outputs
        pace = self.population.mobility.pace(self.users(block)["mobility"])
        return Outlook(_shares(found.last_mixes), _shares(found.tastes), pace)

    def memory(self, block: Block) -> pa.Array:
        seen = self._run(self.settled(block), "topic_counts").seen
        memory, _ = Memory.read(self.population, no_memory(len(block.users))).update(seen)
        return memory.stored()

    def _discounted(self, block: Block) -> Block:
        return repeats.discounted(block, self.population.repeat_worth)

    def _narrowed(self, block: Block) -> tuple[Block, passes.Parameters]:
        """The discounted block and its parameters. If it is small, they have only its own pages."""
        block = self._discounted(block)
        if len(self.topics) <= len(block.documents.pages):
            return block, self.parameters
        pages, block = block.narrowed()
        return block, self.with_topics(self.topics[pages]).parameters

    def _run(self, block: Block, *wanted: str) -> passes.Pass:
        return passes.run(*self._narrowed(block), *wanted)


def _state(block: Block) -> np.ndarray:
    assert block.state is not None
    return block.state


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True, dtype=np.float64)
