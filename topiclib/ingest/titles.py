"""Keeps one title for each page: the commonest in the latest ingest that had any for it."""

from __future__ import annotations

from pyspark.sql import DataFrame

from topiclib.corpus.titles import commonest
from topiclib.files import escape_glob
from topiclib.storage.manifest import table_folder
from topiclib.storage.workspace import Transaction


def store(write: Transaction, views: DataFrame) -> None:
    titles = commonest(views)
    if held := write.manifest.titles:
        old = views.sparkSession.read.parquet(
            escape_glob(write.folder.spark_path(table_folder("titles", held)))
        )
        titles = titles.unionByName(old.join(titles, "page", "anti"))
    titles.write.parquet(write.folder.spark_path(table_folder("titles", write.id)))
    write.manifest = write.manifest.changed(titles=write.id)
