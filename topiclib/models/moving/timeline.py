"""A stack of topics, one matrix for each window, as one tall matrix on which LDA's pass runs unchanged.

Page v of a document in window t has the row t × pages + v, and is then called a dated page.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from topiclib.core.settings.windows import Span, Window
from topiclib.corpus.blocks import Block, Documents, regroup
from topiclib.corpus.dates import window_starts


class Timeline(NamedTuple):
    """A model's windows. A day belongs to the last that starts by then, or else to the first."""

    period: Window
    starts: np.ndarray  # (windows,) first days, rising

    @classmethod
    def read(cls, learned: dict[str, Any]) -> Timeline:
        return cls(learned["window"], np.array(learned["window_starts"], "datetime64[D]").astype(np.int32))

    @property
    def learned(self) -> dict[str, Any]:
        return {
            "window": self.period,
            "window_starts": self.starts.astype("datetime64[D]").astype(str).tolist(),
        }

    @property
    def gaps(self) -> np.ndarray:
        """(windows − 1,) the number of periods from each window to the next."""
        return np.maximum(np.round(np.diff(self.starts) / Span.from_window(self.period).days), 1)

    def extended_to(self, day: int) -> Timeline:
        """The timeline, extended by the window of a later day if that is new."""
        start = window_starts(np.array([day], np.int32), self.period)
        return self._replace(starts=np.union1d(self.starts, start))

    def window_indices(self, days: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts[1:], days, side="right")

    def dated(self, days: np.ndarray, documents: Documents, n_pages: int) -> DatedDocuments:
        """The documents, with their page ids replaced by those of dated pages."""
        windows = self.window_indices(days)
        offsets = np.repeat((windows * n_pages).astype(np.int32), np.diff(documents.starts))
        return DatedDocuments(documents._replace(pages=documents.pages + offsets), windows)

    def by_day(self, block: Block, n_pages: int) -> DatedDocuments:
        return self.dated(block.days, block.documents, n_pages)

    def pooled(self, block: Block) -> tuple[Block, np.ndarray]:
        """Pools days into one document for each user and window. Also returns each day's new document."""
        starts = window_starts(block.days, self.period)
        is_first = (block.gaps == 0) | (np.diff(starts, prepend=0) != 0)
        members = np.cumsum(is_first) - 1
        documents = block.documents if is_first.all() else regroup(block.documents, members, is_first.sum())
        user_starts = np.append(members[block.user_starts[:-1]], is_first.sum())
        return Block(block.users, user_starts, starts[is_first], documents), members


class DatedDocuments(NamedTuple):
    documents: Documents  # of dated pages
    windows: np.ndarray  # (documents,)
    user_starts: np.ndarray | None = None  # where a model follows users

    def compact_pages(self) -> tuple[np.ndarray, DatedDocuments]:
        pages, documents = self.documents.compact_pages()
        return pages, self._replace(documents=documents)


def to_tall(stack: np.ndarray) -> np.ndarray:
    """Reshapes a (windows, pages, topics) stack to (dated pages, topics)."""
    return stack.reshape(-1, stack.shape[-1])


def to_wide(stack: np.ndarray) -> np.ndarray:
    """Reshapes a stack to (pages, windows × topics), the form in which it is saved."""
    return np.hstack(list(stack))


def from_wide(matrix: np.ndarray, n_windows: int) -> np.ndarray:
    """Undoes `to_wide`."""
    return np.ascontiguousarray(matrix.reshape(len(matrix), n_windows, -1).swapaxes(0, 1))


def pad_stack(stack: np.ndarray, n_windows: int, n_pages: int, absent: float = 0) -> np.ndarray:
    """A copy that is padded with `absent` for later windows and new pages."""
    padding = [(0, n_windows - len(stack)), (0, n_pages - stack.shape[1]), (0, 0)]
    return np.pad(stack, padding, constant_values=absent)
