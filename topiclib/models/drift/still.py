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
from topiclib.models.drift.sample import learn_population
from topiclib.models.mixer import Outlook

SAMPLE_USERS = 3_000
ROUNDS = 3


@dataclass(frozen=True)
class StillMixer:
    """The same topics and inference, with a user's views as one day, under a prior learned for that."""

    pooled: DriftMixer

    @classmethod
    def of(cls, mixer: DriftMixer, by_user: Corpus) -> StillMixer:
        fraction = min(SAMPLE_USERS / by_user._size.users, 1.0)
        population = by_user._blocks().gather(
            partial(pick_users, draws=by_user._draws(0), fractions=(fraction, fraction)),
            partial(
                learn_population,
                parameters=mixer.parameters,
                fractions=(fraction, fraction),
                rounds=ROUNDS,
            ),
        )
        return cls(replace(mixer, population=population._replace(worth=mixer.population.worth)))

    @property
    def topics(self) -> np.ndarray:
        return self.pooled.topics

    def with_topics(self, topics: np.ndarray) -> Self:
        return replace(self, pooled=self.pooled.with_topics(topics))

    def page_counts(self, block: Block) -> np.ndarray:
        return self.pooled.page_counts(block.pooled())

    def outlook(self, block: Block) -> Outlook:
        now, _, mobility = self.pooled.outlook(block.pooled())
        return Outlook(now, now, np.zeros_like(mobility))
