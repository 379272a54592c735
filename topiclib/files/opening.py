"""Opens the right kind of folder for a path or a URI."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from topiclib.core.errors import InputError
from topiclib.files.folder import Folder, LocalFolder, is_object_uri, is_uri, local_path

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def open_folder(
    location: str | os.PathLike[str], spark: Callable[[], SparkSession | None] | None = None
) -> Folder:
    """A URI of Hadoop's is reached through the session that `spark` gives."""
    if is_object_uri(uri := os.fspath(location)):
        from topiclib.files.objects import ObjectFolder

        return ObjectFolder.at(uri)
    if is_uri(uri):
        from topiclib.files.hadoop import HadoopFolder

        if not (session := spark and spark()):
            raise InputError("such a URI is reached through Spark: start a session first")
        return HadoopFolder.at(uri, session)
    path = local_path(location)
    if path.is_file():
        raise InputError(f"{path} is a file, where a folder is needed")
    return LocalFolder(path)
