"""A model's events as blocks of visits, and what each visit is about."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.corpus.visits import Visits
from topiclib.engines import Blocks
from topiclib.fitted.answers import user_days
from topiclib.fitted.saved import Fitted
from topiclib.inference.next_page.scoring import Entries

NO_TOPIC = -1
NAVIGATION_VOTE = 1e-6  # so that it decides only a visit that has no other page


class Votes(NamedTuple):
    """Each of a visit's different pages votes for its main topic, with P(topic | page)."""

    topics: np.ndarray  # (pages,) ids
    weights: np.ndarray  # (pages,)

    @classmethod
    def of(cls, fitted: Fitted) -> Votes:
        columns, weights = fitted.main_topics()
        weights = np.where(columns == fitted.record.navigation, NAVIGATION_VOTE, weights)
        return cls(np.array(fitted.record.topic_ids)[columns], weights.round(9))

    def without(self, is_silent: np.ndarray) -> Votes:
        return self._replace(weights=np.where(is_silent, 0, self.weights))

    def winners(self, visits: Visits, is_evidence: np.ndarray) -> np.ndarray:
        """(visits,) each one's topic by some of its views, or NO_TOPIC."""
        visit, page = distinct_pages(visits, is_evidence)
        width = self.topics.max() + 1
        cells, index = np.unique(visit * width + self.topics[page], return_inverse=True)
        totals = Entries(cells // width, cells % width, np.bincount(index, self.weights[page], len(cells)))
        winners, _ = totals.where(totals.values > 0).best(1)
        topics = np.full(len(visits.starts), NO_TOPIC)
        topics[winners.visits] = winners.pages
        return topics


def distinct_pages(visits: Visits, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of a visit and a page of the model, among some views."""
    mask = mask & visits.is_view & (visits.page >= 0)
    visit, page = np.divmod(np.unique(visits.visit[mask] * 2**32 + visits.page[mask]), 2**32)
    return visit, page


def blocks(fitted: Fitted) -> Blocks[Visits]:
    user_days.require_mixes(fitted)
    events = fitted.all_events()
    n_blocks = user_days.block_count(events, 4 * fitted.record.corpus["non_zeros"])
    return Blocks.of_users(events, partial(Visits.of, page_names=fitted.page_names), n_blocks)
