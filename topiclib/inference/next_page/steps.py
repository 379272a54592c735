"""Visits as steps from one page to the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from topiclib.corpus.blocks import Documents, take
from topiclib.corpus.visits import Visits
from topiclib.inference.next_page.scoring import MAX_OPENED, NO_PAGE, Entries


class Steps(NamedTuple):
    """Views in order of user and time. A reload is no step, and a visit whose order is not known has none."""

    user: np.ndarray
    day: np.ndarray
    time: np.ndarray
    page: np.ndarray
    depth: np.ndarray  # how many views of its visit came before

    @classmethod
    def of(cls, visits: Visits) -> Steps:
        views = np.flatnonzero(visits.is_view)
        is_new = (np.diff(visits.visit[views], prepend=-1) != 0) | (
            np.diff(visits.page[views], prepend=-2) != 0
        )
        views = views[is_new]
        is_tied = np.diff(visits.moment[views], prepend=-1) == 0
        views = views[~np.isin(visits.visit[views], visits.visit[views[is_tied]])]
        visit = visits.visit[views]
        depth = np.arange(len(views)) - np.searchsorted(visit, visit)
        return cls(visits.user[views], visits.day[views], visits.time[views], visits.page[views], depth)

    @property
    def visit_times(self) -> np.ndarray:
        """When each view's visit started."""
        return np.asarray(self.time[np.arange(len(self.time)) - self.depth])

    def where(self, mask: np.ndarray) -> Steps:
        """The mask must keep or drop whole visits."""
        return Steps(*(values[mask] for values in self))

    def opened_before(self, views: np.ndarray) -> np.ndarray:
        """(views, MAX_OPENED) the pages before each of some views in its visit, the latest first."""
        distances = np.arange(1, MAX_OPENED + 1)
        earlier = np.maximum(views[:, None] - distances, 0)
        return np.where(distances <= self.depth[views, None], self.page[earlier], NO_PAGE)

    def draw(self, is_eligible: np.ndarray, n: int, per_user: int) -> np.ndarray:
        """Some of the views that follow another. The choice ignores the users' names and order."""
        views = np.flatnonzero(is_eligible & (self.depth > 0))
        contents = (
            self.time[views] + self.page[views] * 1_000_003 + self.page[views - 1] * 1_009 + self.depth[views]
        )
        views = views[np.argsort(pd.util.hash_array(contents), kind="stable")]
        is_kept = pd.Series(views).groupby(self.user[views]).cumcount().to_numpy() < per_user
        return np.asarray(views[is_kept][:n])

    def pasts(self, users: np.ndarray) -> Entries:
        """How often each of some users has viewed each page, in these steps."""
        is_known = self.page >= 0
        shape = max(self.user.max(initial=0), users.max(initial=0)) + 1, self.page.max(initial=0) + 1
        views = csr_array((np.ones(is_known.sum()), (self.user[is_known], self.page[is_known])), shape=shape)
        return as_entries(take(Documents(views.indptr.astype(np.int64), views.indices, views.data), users))


def as_entries(documents: Documents) -> Entries:
    return Entries(documents.rows.astype(np.int64), documents.pages.astype(np.int64), documents.counts)
