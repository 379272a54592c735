"""The part of the counts that says which pages belong together."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block, Documents, regroup, take


class CovisitTotals(NamedTuple):
    """The arrays have each page's user-days. One that the bounds have thinned counts as less than one."""

    visits: np.ndarray
    in_company: np.ndarray  # on which another page was opened too
    covisits: np.ndarray  # as `keep_covisits` leaves them
    documents: int  # that have any of those
    entries: int

    @classmethod
    def of(cls, block: Block, n_pages: int) -> CovisitTotals:
        visits = _once(block.documents)
        kept = keep_covisits(block).documents
        return cls(
            visits=np.bincount(visits.pages, visits.counts, n_pages),
            in_company=page_covisits(in_company(visits), n_pages).astype(np.float64),
            covisits=page_covisits(kept, n_pages).astype(np.float64),
            documents=int(np.count_nonzero(kept.lengths)),
            entries=len(kept.pages),
        )


def keep_covisits(block: Block) -> Block:
    """Keeps the days with two pages or more, and pools each user's other days. Repeats count for nothing.

    The pool takes the place of the user's first such day. All other documents stay, and are empty.
    """
    n_documents = len(block.days)
    lone_days = np.flatnonzero(block.documents.lengths == 1)
    _, first, user = np.unique(block.document_users[lone_days], return_index=True, return_inverse=True)
    groups = np.arange(n_documents)
    groups[lone_days] = lone_days[first][user]
    return replace(block, documents=in_company(_once(regroup(block.documents, groups, n_documents))))


def in_company(documents: Documents) -> Documents:
    """Empties the documents that have one page."""
    return documents.where(np.repeat(documents.lengths > 1, documents.lengths))


def among_first(documents: Documents, n_pages: int) -> Documents:
    """The documents that have two or more of the first pages, with those alone."""
    kept = documents.where(documents.pages < n_pages)
    return take(kept, np.flatnonzero(kept.lengths > 1))


def page_covisits(documents: Documents, n_pages: int) -> np.ndarray:
    return np.bincount(documents.pages, documents.counts, n_pages).astype(np.float32)


def _once(documents: Documents) -> Documents:
    return documents._replace(counts=np.minimum(documents.counts, np.float32(1)))
