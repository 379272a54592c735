"""Pages that go together: for each page, the few that its readers most often open too.

The table grows with pages and not with users. It is made from a bounded sample of them, and a day's update
adds only what that day's users brought.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from topiclib.core import catalogue
from topiclib.core.numerics.jit import kernel
from topiclib.corpus.blocks import Documents

NEIGHBOURS = 50  # for each page
MOST_PAGES = 100_000  # that have any: the most read
USER_PAGES = 100  # that count of each user: the latest and most visited
POWER = 2  # of the cosine, which leaves the closest pages most of the weight


class Neighbours(NamedTuple):
    """Σ x_v x_w / (1 + Σ x) over users, where x is the root of their faded visits."""

    together: csr_array  # (pages, pages) for each page's neighbours
    alone: np.ndarray  # (pages,) the same sum for a page with itself

    @classmethod
    def none(cls, n_pages: int) -> Neighbours:
        return cls(csr_array((n_pages, n_pages), dtype=np.float32), np.zeros(n_pages, np.float32))

    @classmethod
    def from_table(cls, table: pa.Table, n_pages: int) -> Neighbours:
        page, other, values = (np.array(table[name]) for name in catalogue.NEIGHBOURS.schema.names)
        pair = page != other
        alone = np.zeros(n_pages, np.float32)
        alone[page[~pair]] = values[~pair]
        starts = np.searchsorted(page[pair], np.arange(n_pages + 1))
        return cls(csr_array((values[pair], other[pair], starts), shape=(n_pages, n_pages)), alone)

    def to_table(self) -> pa.Table:
        pairs = self.together.tocoo()
        held = np.flatnonzero(self.alone)
        columns = (pairs.row, held), (pairs.col, held), (pairs.data, self.alone[held])
        return pa.table([np.concatenate(both) for both in columns], schema=catalogue.NEIGHBOURS.schema)

    def update(
        self, earlier: Documents, later: Documents, n_pages: int, faded: float, weight: float
    ) -> Neighbours:
        """The neighbours once some users' faded visits, a row each, have grown from `earlier` to `later`.

        What was there is multiplied by `faded`, and each of these users stands for `weight` users.
        """
        later = later.where(_strongest(later, USER_PAGES))
        rows = later.rows
        after = np.sqrt(later.counts)
        before = np.minimum(np.sqrt(earlier.at(rows, later.pages)), after)
        scale = (weight / (1 + np.bincount(rows, after))[rows]).astype(np.float32)
        added = np.where(after - before > 1e-4, after - before, 0)

        def matrix(values: np.ndarray) -> csr_array:
            return later._replace(counts=values).where(values > 0).matrix(n_pages)

        # after ⊗ after − before ⊗ before = added ⊗ after + before ⊗ added
        left = vstack([matrix(added * scale), matrix(before * scale)], "csr").T.tocsr()
        right = vstack([matrix(after), matrix(added)], "csr")
        alone = np.pad(self.alone, (0, n_pages - len(self.alone))) * faded
        alone = (alone + np.bincount(later.pages, scale * added * (after + before), n_pages)).astype(
            np.float32
        )
        old = rows_of(self.together * faded, n_pages)
        held = np.sort(np.argsort(-alone, kind="stable")[: min(MOST_PAGES, np.count_nonzero(alone))])
        kept = _closest(held, old, rows_of(left, n_pages), rows_of(right, right.shape[0]), _norms(alone))
        return Neighbours(Documents(*kept).matrix(n_pages), alone)

    def similarity(self) -> csr_array:
        """(pages, pages) from a page that a user has opened, to one that they may."""
        pairs = self.together
        norms = _norms(self.alone)
        cosines = pairs.data * np.repeat(norms, np.diff(pairs.indptr)) * norms[pairs.indices]
        return csr_array(
            (cosines.astype(np.float64) ** POWER, pairs.indices, pairs.indptr), shape=pairs.shape
        )


def rows_of(matrix: csr_array, n_rows: int) -> Documents:
    """The matrix as kernels take it, with empty rows added up to that number."""
    starts = np.pad(matrix.indptr.astype(np.int64), (0, n_rows - matrix.shape[0]), mode="edge")
    return Documents(
        starts, matrix.indices.astype(np.int32, copy=False), matrix.data.astype(np.float32, copy=False)
    )


def _norms(alone: np.ndarray) -> np.ndarray:
    """One over each page's length. The median is added, so that rare pages are not close by chance."""
    return (alone + (np.median(alone[alone > 0]) if alone.any() else 1)).astype(np.float32) ** -0.5


@kernel
def _strongest(documents: Documents, most: int) -> np.ndarray:
    """A mask of each row's largest entries."""
    starts, _, counts = documents
    kept = np.ones(len(counts), np.bool_)
    for row in range(len(starts) - 1):
        if starts[row + 1] - starts[row] > most:
            order = np.argsort(-counts[starts[row] : starts[row + 1]], kind="mergesort")
            kept[starts[row] + order[most:]] = False
    return kept


@kernel
def _closest(
    held: np.ndarray, old: Documents, left: Documents, right: Documents, norms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `held` rows of old + left @ right, each with only its entries of the largest cosines."""
    starts = np.zeros(len(norms) + 1, np.int64)
    used = 0
    pages = np.empty(len(held) * NEIGHBOURS, np.int32)
    values = np.empty(len(held) * NEIGHBOURS, np.float32)
    sums = np.zeros(len(norms))
    touched = np.empty(len(norms) + 1, np.int32)
    for page in held:
        n_touched = 0
        for i in range(old.starts[page], old.starts[page + 1]):
            touched[n_touched] = old.pages[i]
            sums[old.pages[i]] = old.counts[i] + 1e-30
            n_touched += 1
        for i in range(left.starts[page], left.starts[page + 1]):
            user = left.pages[i]
            weight = np.float64(left.counts[i])
            for j in range(right.starts[user], right.starts[user + 1]):
                other = right.pages[j]
                touched[n_touched] = other
                n_touched += sums[other] == 0
                sums[other] += weight * right.counts[j] + 1e-30
        sums[page] = 0
        candidates = touched[:n_touched]
        cosines = sums[candidates] * norms[candidates]
        least = (
            np.partition(cosines, n_touched - NEIGHBOURS - 1)[-NEIGHBOURS - 1]
            if n_touched > NEIGHBOURS
            else 0.0
        )
        for i, other in enumerate(candidates):
            if cosines[i] > least * (1 + 1e-5):  # pages that tie for the last place are all left out
                pages[used] = other
                values[used] = sums[other]
                used = used + 1
                starts[page + 1] = starts[page + 1] + 1
            sums[other] = 0
    return np.cumsum(starts), pages[:used], values[:used]
