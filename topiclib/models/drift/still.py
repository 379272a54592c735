"""The drift model with its drift taken out: the control that shows what drift itself adds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.corpus.sampling import pick_users
from topiclib.models.drift.mixer import DriftMixer
from topiclib.models.drift.population import NO_WHIM, Population
from topiclib.models.drift.sample import learn_population
from topiclib.models.drift.trend import Trend
from topiclib.models.mixer import Outlook

SAMPLE_USERS = 3_000
ROUNDS = 3


@dataclass(frozen=True)
class StillMixer:
    """The same topics and inference, with a user's views as one day, under a prior learned for that."""

    pooled: DriftMixer
    view_worths: (
        np.ndarray
    )  # (pages,) pooled views do not say which were repeats, so each page's share is used

    @classmethod
    def of(cls, mixer: DriftMixer, corpus: Corpus) -> StillMixer:
        (views, visits), drifting = corpus._bounded._page_totals, mixer.population
        worths = (visits + 1 + drifting.repeat_worth * (views - visits)) / (views + 1)
        population = drifting._replace(repeat_worth=1.0, variances=drifting.variances._replace(whim=NO_WHIM))
        first = cls(DriftMixer(mixer.topics, population, Trend.none(len(drifting.mean))), worths)
        fraction = min(SAMPLE_USERS / corpus._size.users, 1.0)
        learned = corpus._bounded._blocks().gather(
            partial(pick_users, draws=corpus._draws(0), fractions=(fraction, fraction)), first._learned
        )
        return cls(replace(first.pooled, population=learned._replace(worth=drifting.worth)), worths)

    @property
    def topics(self) -> np.ndarray:
        return self.pooled.topics

    def with_topics(self, topics: np.ndarray) -> Self:
        return replace(self, pooled=self.pooled.with_topics(topics))

    def page_counts(self, block: Block) -> np.ndarray:
        return self.pooled.page_counts(self._as_one_day(block))

    def outlook(self, block: Block) -> Outlook:
        now, _, mobility = self.pooled.outlook(self._as_one_day(block))
        return Outlook(now, now, np.zeros_like(mobility))

    def _as_one_day(self, block: Block) -> Block:
        block = block.pooled()
        _, pages, counts = block.documents
        worths = np.append(self.view_worths, 1)[np.minimum(pages, len(self.view_worths))]
        counts = np.maximum(counts * worths, 1).astype(np.float32)
        return replace(block, documents=block.documents._replace(counts=counts))

    def _learned(self, picks: list[Block]) -> Population:
        return learn_population(list(map(self._as_one_day, picks)), self.pooled.parameters, (1, 1), ROUNDS)
