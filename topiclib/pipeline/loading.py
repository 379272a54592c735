"""Opens a model from wherever it is stored."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from topiclib.engines.spark import session
from topiclib.files.opening import open_folder
from topiclib.fitted import migration, saved
from topiclib.models.base import TopicModel
from topiclib.models.training import restore_estimator
from topiclib.pipeline.workspace_names import WorkspaceNames
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def load(path: str | os.PathLike[str], spark: SparkSession | None = None) -> TopicModel:
    """Opens a saved model, or a workspace's current one, and returns its estimator.

    A workspace's model also knows its users by the real names behind their pseudonyms. A saved or pickled
    copy does not, since the key stays out of it.

    Args:
        path: The folder or URI of a saved model, or of a workspace.
        spark: With a session, the model's tables are lazy Spark frames. Otherwise they are read into pandas.

    Example:
        >>> model.save("model")
        >>> load("model")
        DriftModel(n_topics=2, seed=0)
    """
    folder = open_folder(path, lambda: spark or session.active())
    if "manifest" not in folder.children():
        return restore_estimator(saved.load_into_memory(migration.read(folder, spark)))
    workspace = Snapshot(folder)
    return restore_estimator(
        saved.load_into_memory(model_store.read(workspace, spark)), WorkspaceNames(workspace)
    )


def current_model(workspace: Snapshot, spark: SparkSession | None = None) -> TopicModel:
    """The workspace's current model, as `load` gives it, but no table is read until it is used."""
    return restore_estimator(model_store.read(workspace, spark), WorkspaceNames(workspace))
