"""What each kind of model does with one more day."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block
from topiclib.models.mixer import Columns, Outlook
from topiclib.models.results import Factors
from topiclib.models.states import States

ROUNDS = 3  # passes over a day, in which its new pages find their topics
HALF_LIFE = 50  # updated days, in which the counts behind the topics fade by half

Sums = TypeVar("Sums", bound=tuple[Any, ...])


class Today(NamedTuple):
    """Some users' documents of one day, in the model's page ids."""

    block: Block
    before: States  # in the same order. A newcomer has no active day
    recalled: tuple[np.ndarray, ...] = ()  # what the learner's `recall` made of them

    @property
    def gaps(self) -> np.ndarray:
        return np.where(self.before.active_days, self.block.days - self.before.last_days, 0).astype(np.int32)


class Day(Protocol):
    """One day of all users, as the driver sees it. Pages past those that the model had are new.

    No user counts for too much in its views, visits or sums.
    """

    @property
    def number(self) -> int: ...

    @property
    def documents(self) -> int: ...

    @property
    def views(self) -> np.ndarray:
        """(pages,)"""

    @property
    def visits(self) -> np.ndarray:
        """(pages,)"""

    def sum(self, task: Callable[[Today], Sums]) -> Sums: ...


class Step(NamedTuple):
    """What the day says of its users. A kind with no memory gets its outlook from all of a user's views."""

    mixes: Columns
    day_mixes: np.ndarray  # (users, topics) of the day's own views
    outlook: Outlook | None = None
    memory: pa.Array | None = None
    users: Mapping[str, np.ndarray] = {}


class Learner(Protocol):
    @property
    def recall(self) -> Callable[[Today], tuple[np.ndarray, ...]] | None:
        """A task that runs once for a day, on what it needs of the users' memories in every pass."""

    def after(self, day: Day) -> Self:
        """With the day's views in its topics."""

    @property
    def stepper(self) -> Callable[[Today], Step]:
        """A task for the day that it has just learned."""

    def factors(self, shares: np.ndarray, pages: pa.Array) -> Factors: ...


def with_new_pages(page_counts: np.ndarray, day: Day) -> tuple[np.ndarray, np.ndarray]:
    """The faded counts with zeros for the new pages, and a guess with their views spread over the topics."""
    known = len(page_counts)
    counts = np.pad(page_counts * 0.5 ** (1 / HALF_LIFE), ((0, len(day.views) - known), (0, 0)))
    guess, sizes = counts.copy(), counts.sum(axis=0) + 1
    guess[known:] = np.outer(day.views[known:], sizes / sizes.sum())
    return counts, guess
