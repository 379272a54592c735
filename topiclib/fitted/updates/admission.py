"""Which new pages enter a model's topics, and which wait for more users."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.lookup import positions
from topiclib.corpus.sampling import hash_names
from topiclib.fitted.tables import BARRED

MAX_WAITING = 200_000  # rows of the waiting list; the latest are kept
MARKS = 2**16  # a mark is a short hash: enough to tell a page's few users apart, and too short to name one


def user_marks(users: pa.Array) -> np.ndarray:
    return (hash_names(users) % np.uint64(MARKS)).astype(np.int32)


class Admission(NamedTuple):
    """Carries on the pruning of the fit: a page needs `min_users` different users."""

    min_users: int
    max_pages: int
    waiting: pa.Table  # page, mark: a row for each user who has opened it

    def admit(
        self, pages: pa.Array, users: np.ndarray, readers: pa.Table, n_model_pages: int
    ) -> tuple[np.ndarray, Admission]:
        """Returns the indices of the unknown `pages` that join the model, and the new waiting list.

        `users` counts each page's users on the day. `readers` has the marks of the users of those pages that
        have fewer than `min_users`.
        """
        readers = readers.sort_by([("page", "ascending"), ("mark", "ascending")])
        rows = pa.concat_tables([readers.cast(self.waiting.schema), self.waiting]).to_pandas()
        waiting = pa.Table.from_pandas(rows.drop_duplicates(), self.waiting.schema, preserve_index=False)
        page_indices = positions(waiting["page"], pages)
        is_barred = np.array(waiting["mark"]) == BARRED
        totals = np.maximum(users, np.bincount(page_indices[page_indices >= 0], minlength=len(pages)))
        totals[page_indices[is_barred & (page_indices >= 0)]] = 0

        order = np.array(pc.sort_indices(pages), np.int64)
        order = order[np.argsort(-totals[order], kind="stable")]
        joining = order[totals[order] >= self.min_users][: max(self.max_pages - n_model_pages, 0)]
        still_waiting = ~np.isin(page_indices, joining)
        mask = (still_waiting & (np.cumsum(still_waiting) <= MAX_WAITING)) | is_barred
        return joining, self._replace(waiting=waiting.filter(mask).replace_schema_metadata())


def without_users(waiting: pa.Table, users: pa.Array) -> pa.Table:
    return waiting.filter(~np.isin(waiting["mark"], user_marks(users)))
