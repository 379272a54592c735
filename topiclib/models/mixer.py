"""What a fitted model can say of any block of users, with its topics held fixed."""

from __future__ import annotations

from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block

Columns = dict[str, np.ndarray]


class Outlook(NamedTuple):
    """The mix expected Δ days after a user's last is a × now + (1 − a) × taste, a = (1 − mobility)^Δ."""

    now: np.ndarray  # (users, topics)
    taste: np.ndarray  # (users, topics)
    mobility: np.ndarray  # (users,)


class Ranker(Protocol):
    """What it takes to rank pages for a user. Small and picklable, so that it can be broadcast."""

    @property
    def topics(self) -> np.ndarray:
        """(pages, topics)"""

    def outlook(self, block: Block) -> Outlook: ...


@runtime_checkable
class Predictor(Ranker, Protocol):
    """And to give them probabilities: topics and mixes sum to one."""

    def with_topics(self, topics: np.ndarray) -> Self: ...

    def page_counts(self, block: Block) -> np.ndarray:
        """(pages, topics) expected views."""


@runtime_checkable
class Remembering(Protocol):
    """A predictor that needs more of a user's past than the sum of their views."""

    @property
    def user_columns(self) -> tuple[str, ...]: ...

    def users(self, block: Block) -> Columns: ...

    def memory(self, block: Block) -> pa.Array:
        """A list of numbers for each user."""


class Mixer(Protocol):
    """What the tables need. A block's state, if it has one, is this mixer's."""

    @property
    def topics(self) -> np.ndarray:
        """(pages, topics), over all days."""

    @property
    def mix_columns(self) -> tuple[str, ...]: ...

    @property
    def user_columns(self) -> tuple[str, ...]: ...

    def weights(self, block: Block) -> np.ndarray:
        """(documents, topics) the mix of each one's own views."""

    def mixes(self, block: Block) -> Columns:
        """Each of `mix_columns` as (documents, topics)."""

    def users(self, block: Block) -> Columns:
        """Each of `user_columns` as (users,)."""
