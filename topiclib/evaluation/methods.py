"""The forecasts that an evaluation scores: the model's, the baselines, and the model with parts left out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.evaluation.results import CO_VISITS, FADED, FORECAST, HISTORY, POOLED, POPULARITY, STILL, TOPICS
from topiclib.models.daily import sample
from topiclib.models.drift.mixer import DriftMixer
from topiclib.models.drift.still import StillMixer
from topiclib.models.forecast.learning import learn_weights
from topiclib.models.forecast.popularity import Scales
from topiclib.models.forecast.site import Site
from topiclib.models.forecast.weights import HORIZONS, Learned, Space, Weights
from topiclib.models.mixer import Predictor, Ranker
from topiclib.models.states import States


class Method(NamedTuple):
    name: str
    learned: Sequence[Learned]  # for each horizon
    space: Space | None = None  # in which the weights go on learning, if they do
    ranker: Ranker | None = None  # of the users' pooled views, in place of the model's own topics and mixes

    def site(self, site: Site) -> Site:
        """A ranker that cannot be updated gives new pages nothing."""
        if not self.ranker:
            return site
        topics = self.ranker.topics
        return site.with_topics(np.pad(topics, ((0, len(site.topics) - len(topics)), (0, 0))))

    def states(self, states: States) -> States:
        if not self.ranker:
            return states
        views = states.views.where(states.views.pages < len(self.ranker.topics))
        pooled = Block(states.users, np.arange(len(states.users) + 1), states.last_days, views)
        return states._replace(outlook=self.ranker.outlook(pooled))

    @property
    def has_probabilities(self) -> bool:
        return not self.ranker or isinstance(self.ranker, Predictor)


def methods_for(
    training: Corpus, ranker: Ranker, pooled: Predictor, own: Sequence[Learned], scales: Scales, horizons: int
) -> list[Method]:
    """`own` are the model's weights. The others are learned likewise, for the first so many horizons."""
    nothing, not_topics = Weights.nothing(scales), ("topics", "rising")
    by_views = np.eye(len(nothing.popularity.shares))[0]
    popularity = nothing._replace(popularity=nothing.popularity._replace(weight=1, shares=by_views))
    by_topics = nothing._replace(topics=nothing.topics._replace(weight=1, shares=np.array([0.0, 1.0])))
    spaces = {
        HISTORY: Space.of(scales, absent=(*not_topics, "neighbours"), unfaded=True),
        FADED: Space.of(scales, absent=(*not_topics, "neighbours"), untilted=("history",)),
        CO_VISITS: Space.of(scales, absent=not_topics, untilted=("history",)),
    }
    if isinstance(ranker, Predictor):
        spaces["topics + history"] = Space.of(scales, absent=("neighbours", "rising"), unfaded=True)
        spaces["forecast, no topics"] = Space.of(scales, absent=("topics",))

    def fixed(name: str, weights: Weights, ranker: Ranker | None = None) -> Method:
        return Method(name, [Learned(weights, np.zeros((1, 1)))] * len(HORIZONS), ranker=ranker)

    mixer = ranker if isinstance(ranker, Predictor) else pooled
    blocks = training._blocks().map(mixer.settled) if isinstance(mixer, DriftMixer) else training._blocks()
    found = learn_weights(training, blocks, mixer, scales, list(spaces.values()), horizons)
    learning = [Method(name, one, space) for (name, space), one in zip(spaces.items(), found, strict=True)]
    result = [fixed(POPULARITY, popularity), *learning[:3], fixed(POOLED, by_topics, pooled)]
    if not isinstance(ranker, Predictor):
        return [*result, fixed(TOPICS, by_topics, ranker)]
    result += [fixed(TOPICS, by_topics), learning[3], Method(FORECAST, own), learning[4]]
    if isinstance(ranker, DriftMixer):
        blocks.release()
        still, space = StillMixer.of(ranker, training), Space.of(scales)
        (learned,) = learn_weights(training, training._blocks(), still, scales, [space], horizons)
        result.insert(5, fixed("topics, mixes held still", by_topics, still))
        result.append(Method(STILL, learned, space, still))
    return result


def reweighed(picks: list[sample.Pick], methods: Sequence[Method], site: Site) -> list[Sequence[Learned]]:
    """Each method's weights after a day, by the step that an update takes."""
    if not (found := sample.joined(picks)):
        return [method.learned for method in methods]
    day, before = found
    return [
        sample.reweighed(one.learned, one.space, one.site(site), day, one.states(before))
        if one.space
        else one.learned
        for one in methods
    ]


def current(method: Method, own: Sequence[Learned], topics: np.ndarray, pooled: Ranker) -> Method:
    """With the model's weights and topics, and the pooled baseline, as the last day has left them."""
    if method.name == FORECAST:
        return method._replace(learned=own)
    if method.name == POOLED:
        return method._replace(ranker=pooled)
    if isinstance(method.ranker, StillMixer):
        return method._replace(ranker=method.ranker.with_topics(topics))
    return method
