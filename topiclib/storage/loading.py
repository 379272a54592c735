"""Opens a model from wherever it is stored."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from topiclib.fitted import saved
from topiclib.fs.opening import open_folder
from topiclib.models.base import TopicModel
from topiclib.models.training import restored
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def load(path: str | os.PathLike[str], spark: SparkSession | None = None) -> TopicModel:
    """Opens a saved model, or a workspace's current one, and returns its estimator.

    Args:
        path: The folder or URI of a saved model, or of a workspace.
        spark: With a session, the model's tables are lazy Spark frames. Otherwise they are read into pandas.

    Example:
        >>> model.save("model")
        >>> load("model")
        DriftModel(n_topics=2, seed=0)
    """
    folder = open_folder(path, (lambda: spark) if spark else None)
    fitted = (
        model_store.read(Snapshot(folder), spark)
        if "manifest" in folder.children()
        else saved.read(folder, spark)
    )
    return restored(saved.detached(fitted))
