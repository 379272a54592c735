"""Which new pages enter a model's topics, and which wait for more users."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.models.tables import positions

MOST_WAITING = 200_000  # those that were seen last
BARRED = -1  # in place of the visits of a page that the fit found too common


class Admission(NamedTuple):
    """The pruning of the fit, carried on. No user is stored with a page, so one who returns counts again."""

    min_users: int
    max_pages: int
    waiting: pa.Table  # page, visits

    def of_day(self, pages: pa.Array, visits: np.ndarray, held: int) -> tuple[np.ndarray, Admission]:
        """The positions of the unknown `pages` that join the `held` ones, and what is left waiting."""
        earlier = np.append(self.waiting["visits"], 0)[
            positions(pages, self.waiting["page"].combine_chunks())
        ]
        totals = np.where(earlier == BARRED, BARRED, earlier + visits)
        order = np.array(pc.sort_indices(pages), np.int64)
        order = order[np.argsort(-totals[order], kind="stable")]
        joining = order[totals[order] >= self.min_users][: max(self.max_pages - held, 0)]
        left = order[len(joining) :]
        unseen = self.waiting.filter(pc.invert(pc.is_in(self.waiting["page"], pages)))
        waiting = pa.concat_tables([table(pages.take(left), totals[left]), unseen])
        kept = (np.arange(len(waiting)) < MOST_WAITING) | (np.array(waiting["visits"]) == BARRED)
        return joining, self._replace(waiting=waiting.filter(kept))


def table(pages: pa.Array, visits: np.ndarray | int) -> pa.Table:
    return pa.table({"page": pages, "visits": np.full(len(pages), visits, np.int64)})
