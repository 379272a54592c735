"""All that a forecast knows of the pages, at the start of some day."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topiclib.corpus.blocks import Block, Documents
from topiclib.inference.forecast.neighbours import Neighbours
from topiclib.inference.forecast.popularity import Popularity, Scales
from topiclib.inference.states import States


@dataclass(frozen=True)
class SiteState:
    topics: np.ndarray  # (pages, topics) φ
    popularity: Popularity
    neighbours: Neighbours
    scales: Scales
    cut: int  # the first day that it has not seen

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the cached properties out of a pickle, since they are quicker to compute than to send."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def features(self) -> np.ndarray:
        return self.popularity.features(self.scales)

    @cached_property
    def similarity(self) -> csr_array:
        similarity = self.neighbours.similarity()
        if self.scales.similarity_knee is not None:
            sums = np.ravel(similarity.sum(axis=1)) + self.scales.similarity_knee
            similarity.data /= np.repeat(sums, np.diff(similarity.indptr))
        return similarity

    def with_topics(self, topics: np.ndarray) -> SiteState:
        """The state with other topics. It shares what has been cached."""
        site = replace(self, topics=topics)
        vars(site).update(features=self.features, similarity=self.similarity)
        return site

    def history(self, states: States) -> np.ndarray:
        """(entries, 1 + half-lives) each user's views of each page, and their decayed visit counts."""
        return np.column_stack([states.views.counts, states.visits_on(self.cut - 1, self.scales.history)])

    def neighbours_after(self, today: Block, before: States, n_pages: int, weight: float) -> Neighbours:
        """The neighbours after one more day of some users, each of whom stands for `weight` users."""
        day = int(today.days[0])
        half_life = self.scales.history[-1]
        earlier = before.views._replace(counts=before.visits_on(day, self.scales.history)[:, -1])
        later = earlier.plus(today.documents._replace(counts=np.ones_like(today.documents.counts)))
        decay = 0.5 ** ((day + 1 - self.cut) / half_life)
        return self.neighbours.update(earlier, later, n_pages, decay, weight)


def seeds(states: States, history: np.ndarray) -> Documents:
    """The weight that each of a user's pages passes on to its neighbours: the root of its decayed visits."""
    return states.views._replace(counts=np.sqrt(history[:, -1]).astype(np.float32))
