"""The forecasts that an evaluation scores: the model's, the baselines, and the model with parts left out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.fitted.saved import Fitted
from topiclib.fitted.scores import CO_VISITS, FADED, FORECAST, HISTORY, POOLED, POPULARITY, STILL, TOPICS
from topiclib.fitted.updates import sample
from topiclib.inference.forecast.learning import learn_weights
from topiclib.inference.forecast.popularity import Scales
from topiclib.inference.forecast.site import SiteState
from topiclib.inference.forecast.weights import HORIZONS, LearnedWeights, Weights, WeightSpace
from topiclib.inference.interface import Inference
from topiclib.inference.states import States
from topiclib.models.drift.inference import DriftInference
from topiclib.models.drift.still import StillInference


class Method(NamedTuple):
    name: str
    learned: Sequence[LearnedWeights]  # for each horizon
    space: WeightSpace | None = None  # in which the weights go on learning, if they do
    inference: Inference | None = (
        None  # of the users' pooled views, in place of the model's own topics and mixes
    )
    has_probabilities: bool = True

    def site(self, site: SiteState) -> SiteState:
        """An inference that cannot be updated gives new pages nothing."""
        if not self.inference:
            return site
        topics = self.inference.topics
        return site.with_topics(np.pad(topics, ((0, len(site.topics) - len(topics)), (0, 0))))

    def states(self, states: States) -> States:
        if not self.inference:
            return states
        views = states.views.where(states.views.pages < len(self.inference.topics))
        pooled = Block(states.users, np.arange(len(states.users) + 1), states.last_days, views)
        return states._replace(outlook=self.inference.outlook(pooled))


def methods_for(
    training: CorpusData,
    model: Fitted,
    pooled: Inference,
    own: Sequence[LearnedWeights],
    scales: Scales,
    horizons: int,
) -> list[Method]:
    """`own` are the model's weights. The others are learned likewise, for the first so many horizons."""
    inference = model.factors().forecast_inference
    has_probabilities = model.record.has_probabilities
    nothing = Weights.nothing(scales)
    not_topics = ("topics", "rising")
    by_views = np.eye(len(nothing.popularity.shares))[0]
    popularity = nothing._replace(popularity=nothing.popularity._replace(weight=1, shares=by_views))
    by_topics = nothing._replace(topics=nothing.topics._replace(weight=1, shares=np.array([0.0, 1.0])))
    spaces = {
        HISTORY: WeightSpace.of(scales, absent=(*not_topics, "neighbours"), unfaded=True),
        FADED: WeightSpace.of(scales, absent=(*not_topics, "neighbours"), untilted=("history",)),
        CO_VISITS: WeightSpace.of(scales, absent=not_topics, untilted=("history",)),
    }
    if has_probabilities:
        spaces["topics + history"] = WeightSpace.of(scales, absent=("neighbours", "rising"), unfaded=True)
        spaces["forecast, no topics"] = WeightSpace.of(scales, absent=("topics",))

    def fixed(name: str, weights: Weights, inference: Inference | None = None) -> Method:
        return Method(name, [LearnedWeights(weights, np.zeros((1, 1)))] * len(HORIZONS), inference=inference)

    blended = inference if has_probabilities else pooled
    blocks = blended.prepared(training.blocks())
    found = learn_weights(training, blocks, blended, scales, list(spaces.values()), horizons)
    learning = [Method(name, one, space) for (name, space), one in zip(spaces.items(), found, strict=True)]
    result = [fixed(POPULARITY, popularity), *learning[:3], fixed(POOLED, by_topics, pooled)]
    if not has_probabilities:
        return [*result, fixed(TOPICS, by_topics, inference)._replace(has_probabilities=False)]
    result += [fixed(TOPICS, by_topics), learning[3], Method(FORECAST, own), learning[4]]
    if isinstance(inference, DriftInference):
        blocks.release()
        still = StillInference.of(inference, training)
        space = WeightSpace.of(scales)
        (learned,) = learn_weights(training, training.blocks(), still, scales, [space], horizons)
        result.insert(5, fixed("topics, mixes held still", by_topics, still))
        result.append(Method(STILL, learned, space, still))
    return result


def reweighed(
    picks: list[sample.Pick], methods: Sequence[Method], site: SiteState
) -> list[Sequence[LearnedWeights]]:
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


def current(method: Method, own: Sequence[LearnedWeights], topics: np.ndarray, pooled: Inference) -> Method:
    """The method with its weights, topics or pooled baseline as the last day has left them."""
    if method.name == FORECAST:
        return method._replace(learned=own)
    if method.name == POOLED:
        return method._replace(inference=pooled)
    if isinstance(method.inference, StillInference):
        return method._replace(inference=method.inference.with_topics(topics))
    return method
