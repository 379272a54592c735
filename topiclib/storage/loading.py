"""Opens a model from wherever it is stored."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from topiclib.folders import open_folder
from topiclib.models import saved
from topiclib.models.base import TopicModel
from topiclib.models.kinds import restored
from topiclib.storage import shelf
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def load(path: str | os.PathLike[str], spark: SparkSession | None = None) -> TopicModel:
    """Opens a saved model, or a workspace's current one.

    Its tables are read into pandas or, given a session, are lazy Spark frames.
    """
    folder = open_folder(path, (lambda: spark) if spark else None)
    fitted = (
        shelf.read(Snapshot(folder), spark) if "manifest" in folder.children() else saved.read(folder, spark)
    )
    return restored(saved.detached(fitted))
