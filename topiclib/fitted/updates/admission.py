"""Which new pages enter a model's topics, and which wait for more users."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.corpus.lookup import positions
from topiclib.corpus.sampling import hash_names
from topiclib.fitted.tables import BARRED

MOST_WAITING = 200_000  # rows; those that were seen last
MARKS = 2**16  # enough to tell a page's few users apart, and too few to name one


def marks_of(users: pa.Array) -> np.ndarray:
    return (hash_names(users) % np.uint64(MARKS)).astype(np.int32)


class Admission(NamedTuple):
    """Carries on the pruning of the fit: a page needs `min_users` different users."""

    min_users: int
    max_pages: int
    waiting: pa.Table  # page, mark: a row for each user who has opened it

    def of_day(
        self, pages: pa.Array, users: np.ndarray, readers: pa.Table, held: int
    ) -> tuple[np.ndarray, Admission]:
        """The positions of the unknown `pages` that join the `held` ones, and what is left waiting.

        `users` counts each page's users of the day. `readers` has those of the pages that are short of users.
        """
        readers = readers.sort_by([("page", "ascending"), ("mark", "ascending")])
        rows = pa.concat_tables([readers.cast(self.waiting.schema), self.waiting]).to_pandas()
        waiting = pa.Table.from_pandas(rows.drop_duplicates(), self.waiting.schema, preserve_index=False)
        places = positions(waiting["page"], pages)
        barred = np.array(waiting["mark"]) == BARRED
        totals = np.maximum(users, np.bincount(places[places >= 0], minlength=len(pages)))
        totals[places[barred & (places >= 0)]] = 0

        order = np.array(pc.sort_indices(pages), np.int64)
        order = order[np.argsort(-totals[order], kind="stable")]
        joining = order[totals[order] >= self.min_users][: max(self.max_pages - held, 0)]
        left = ~np.isin(places, joining)
        kept = (left & (np.cumsum(left) <= MOST_WAITING)) | barred
        return joining, self._replace(waiting=waiting.filter(kept).replace_schema_metadata())


def without_users(waiting: pa.Table, users: pa.Array) -> pa.Table:
    return waiting.filter(~np.isin(waiting["mark"], marks_of(users)))
