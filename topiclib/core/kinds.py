"""The registry of model kinds. One entry makes a kind known to the settings, commands and package."""

from pkgutil import resolve_name
from typing import Any

from topiclib.core.errors import InputError

# Each kind's estimator as "module:class". It is imported on first use, so that commands start quickly.
ESTIMATORS = {
    "drift": "topiclib.models.drift.estimator:DriftModel",
    "hypergraph": "topiclib.models.hypergraph.estimator:HypergraphModel",
    "dtm": "topiclib.models.dtm.estimator:DynamicTopicModel",
    "topic-tracking": "topiclib.models.topic_tracking.estimator:TopicTrackingModel",
    "supervised": "topiclib.models.supervised.estimator:SupervisedLDA",
    "relational": "topiclib.models.relational.estimator:RelationalLDA",
    "lda": "topiclib.models.lda:LDA",
    "plsa": "topiclib.models.classical.plsa:PLSA",
    "lsi": "topiclib.models.classical.lsi:LSI",
    "topic-score": "topiclib.models.classical.topic_score:TopicSCORE",
    "spoc": "topiclib.models.classical.spoc:SPOC",
}


def estimator_class(kind: str) -> Any:
    """The kind's subclass of `TopicModel`. The layers below `models` know it only through this registry."""
    if kind not in ESTIMATORS:
        raise InputError(f"this is a {kind!r} model: upgrade topiclib to open it")
    return resolve_name(ESTIMATORS[kind])


def has_probabilities(kind: str) -> bool:
    """Whether a kind's topics and mixes are distributions, as trends, forecasts and updates require."""
    return estimator_class(kind)._has_probabilities  # noqa: SLF001
