"""The estimators by the names that settings and saved models know them by."""

from __future__ import annotations

from topiclib.errors import InputError
from topiclib.models import saved
from topiclib.models.base import TopicModel
from topiclib.models.classical.lsi import LSI
from topiclib.models.classical.plsa import PLSA
from topiclib.models.classical.spoc import SPOC
from topiclib.models.classical.topic_score import TopicSCORE
from topiclib.models.drift.estimator import DriftModel
from topiclib.models.hypergraph.estimator import HypergraphModel
from topiclib.models.lda.estimator import LDA

KINDS: dict[str, type[TopicModel]] = {
    model.kind: model for model in (DriftModel, HypergraphModel, LDA, PLSA, LSI, TopicSCORE, SPOC)
}


def restored(fitted: saved.Fitted) -> TopicModel:
    if fitted.record.kind not in KINDS:
        raise InputError(f"this is a {fitted.record.kind!r} model: upgrade topiclib to open it")
    model = KINDS[fitted.record.kind](**fitted.record.arguments)
    model._result = fitted
    return model
