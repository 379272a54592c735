"""What every command starts with: its workspace, its progress, and Spark for when it is needed."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.processes import Workers, cores
from topiclib.core.settings import Settings
from topiclib.files.folder import Folder
from topiclib.files.opening import open_folder
from topiclib.pipeline.progress import Stages
from topiclib.pipeline.spark_application import Application
from topiclib.storage.workspace import SPARK_LOGS
from topiclib.tracking.connection import Store


class Context(NamedTuple):
    folder: Folder
    settings: Settings
    spark: Application
    stages: Stages
    mlflow: Store
    background: Workers  # for slow work on which the next steps do not depend


@contextmanager
def opened(workspace: str, settings: Settings, keeps_log: bool = True) -> Iterator[Context]:
    """A workspace behind a URI of Hadoop's starts Spark, which knows how to reach it."""
    if not workspace:
        raise InputError("the workspace's name is empty")
    stages = Stages()
    is_cold = "mlflow" not in sys.modules  # otherwise a new process would lose by importing all again
    with (
        Application(settings.spark, stages) as spark,
        closing(Workers(int(is_cold and cores() > 1))) as workers,
    ):
        folder = open_folder(workspace, lambda: spark.session)
        spark.logs = folder / SPARK_LOGS if keeps_log else None
        yield Context(folder, settings, spark, stages, Store(settings.mlflow, folder), workers)
