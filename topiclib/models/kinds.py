"""The estimators by the names that settings and saved models know them by."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from topiclib.errors import InputError
from topiclib.files import open_folder
from topiclib.models import saved
from topiclib.models.base import TopicModel
from topiclib.models.classical.lsi import LSI
from topiclib.models.classical.plsa import PLSA
from topiclib.models.classical.spoc import SPOC
from topiclib.models.classical.topic_score import TopicSCORE
from topiclib.models.drift.estimator import DriftModel
from topiclib.models.hypergraph.estimator import HypergraphModel
from topiclib.models.lda.estimator import LDA

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

KINDS: dict[str, type[TopicModel]] = {
    model.kind: model for model in (DriftModel, HypergraphModel, LDA, PLSA, LSI, TopicSCORE, SPOC)
}


def load(path: str | os.PathLike[str], spark: SparkSession | None = None) -> TopicModel:
    """Opens a saved model. Its tables are read into pandas or, given a session, are lazy Spark frames."""
    folder = open_folder(path, (lambda: spark) if spark else None)
    return restored(saved.detached(saved.read(folder, spark)))


def restored(fitted: saved.Fitted) -> TopicModel:
    if fitted.record.kind not in KINDS:
        raise InputError(f"this is a {fitted.record.kind!r} model: upgrade topiclib to open it")
    model = KINDS[fitted.record.kind](**fitted.record.arguments)
    model._result = fitted
    return model
