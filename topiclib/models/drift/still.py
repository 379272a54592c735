"""The drift model with its drift taken out: the control that shows what drift itself adds."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.inference.interface import Inference
from topiclib.inference.states import MixForecast
from topiclib.models.drift.inference import DriftInference
from topiclib.models.drift.population import NO_WHIM, Population
from topiclib.models.drift.sample import learn_population
from topiclib.models.drift.trend import Trend

SAMPLE_USERS = 3_000
ROUNDS = 3


@dataclass(frozen=True)
class StillInference(Inference):
    """The drift model's inference with a user's views as one day, under a prior learned for that."""

    population: Population
    # (pages,) the average worth of a view of each page, since pooled views do not say which were repeats
    view_worths: np.ndarray

    @classmethod
    def from_drift(cls, inference: DriftInference, corpus: CorpusData) -> StillInference:
        views, visits = corpus.bounded.page_totals
        drifting = inference.population
        worths = (visits + 1 + drifting.repeat_worth * (views - visits)) / (views + 1)
        population = drifting._replace(repeat_worth=1.0, variances=drifting.variances._replace(whim=NO_WHIM))
        initial = cls(inference.topics, population, worths)
        fraction = min(SAMPLE_USERS / corpus.size.users, 1.0)
        learned = corpus.bounded.run_on_user_sample(0, (fraction, fraction), initial.fit_population)
        return replace(initial, population=learned._replace(worth=drifting.worth))

    @property
    def pooled(self) -> DriftInference:
        return DriftInference(self.topics, self.population, Trend.none(len(self.population.mean)))

    def page_counts(self, block: Block) -> np.ndarray:
        return self.pooled.page_counts(self._as_one_day(block))

    def mix_forecast(self, block: Block) -> MixForecast:
        return MixForecast.steady(self.pooled.mix_forecast(self._as_one_day(block)).now)

    def _as_one_day(self, block: Block) -> Block:
        block = block.pool_days()
        _, pages, counts = block.documents
        worths = np.append(self.view_worths, 1)[np.minimum(pages, len(self.view_worths))]
        counts = np.maximum(counts * worths, 1).astype(np.float32)
        return replace(block, documents=block.documents._replace(counts=counts))

    def fit_population(self, pieces: list[Block]) -> Population:
        """Fits the population to a sample of users, each pooled into one day."""
        return learn_population(list(map(self._as_one_day, pieces)), self.pooled.parameters, (1, 1), ROUNDS)
