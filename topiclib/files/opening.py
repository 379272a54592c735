"""Chooses the back end for a path or a URI."""

import os

from topiclib.files.folder import Folder, GetSession, LocalFolder, is_uri

_OBJECT_STORE_SCHEMES = ("s3://", "gs://", "az://")


def back_end_for(location: str) -> type[Folder]:
    """A remote back end, with its libraries, is imported only when it is needed."""
    if location.lower().startswith(_OBJECT_STORE_SCHEMES):
        from topiclib.files.objects import ObjectFolder

        return ObjectFolder
    if is_uri(location):
        from topiclib.files.hadoop import HadoopFolder

        return HadoopFolder
    return LocalFolder


def open_folder(location: str | os.PathLike[str], spark: GetSession | None = None) -> Folder:
    """The folder at a path or a URI, which need not exist. `spark` is called only for a Hadoop URI."""
    location = os.fspath(location)
    return back_end_for(location).at(location, spark)
