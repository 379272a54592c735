"""Adds the views that were read to the workspace's tables."""

from __future__ import annotations

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topiclib.files import escape_glob
from topiclib.ingest import daily, labels, reading, titles, users
from topiclib.ingest.layouts import roles
from topiclib.ingest.plan import Entry, Plan
from topiclib.settings import Settings
from topiclib.storage import retention
from topiclib.storage.forgetting import marking_key
from topiclib.storage.manifest import table_folder
from topiclib.storage.workspace import Transaction


def add_views(write: Transaction, events: DataFrame, plan: Plan, settings: Settings) -> None:
    entries = plan.to_read
    filled = {role for entry in entries for role in roles(entry.layout)}
    views = _not_forgotten(_stored_views(reading.visits(events), entries, write, settings), write)
    days = {day for source in (*(entry.source for entry in entries), *plan.replaced) for day in source.days}
    first = retention.first_kept(days | write.manifest.days.keys(), settings.retention.days)
    if min(days) < first:
        views, days = views.where(F.col("day") >= first), {day for day in days if day >= first}
    daily.rewrite_days(write, views.select("day", "source", "user", "members"), days, plan.replaced)
    if "title" in filled:
        titles.store(write, reading.views(events))
    if "label" in filled or (write.manifest.document_labels and plan.replaced):
        labels.store(write, views, plan.replaced)


def _stored_views(
    views: DataFrame, entries: list[Entry], write: Transaction, settings: Settings
) -> DataFrame:
    """With users and sources as the workspace names them."""
    names = {
        "source": range(len(entries)),
        "id": [entry.source.id for entry in entries],
        "prefix": pa.array([entry.source.id_prefix for entry in entries], pa.string()),
    }
    views = views.join(F.broadcast(views.sparkSession.createDataFrame(pa.table(names))), "source")
    views = views.withColumn("user", F.concat_ws("-", "prefix", "user"))
    if settings.users.pseudonymize != "none":
        views = users.pseudonymized(views, settings.users.pseudonymize == "all", write.secret)
    return views.drop("source", "prefix").withColumnRenamed("id", "source")


def _not_forgotten(views: DataFrame, write: Transaction) -> DataFrame:
    """A file that has grown is read again whole, with the lines of users who have been forgotten since."""
    if not write.manifest.forgotten:
        return views
    folder = write.folder.spark_path(table_folder("forgotten", write.manifest.forgotten))
    marks = views.sparkSession.read.parquet(escape_glob(folder))
    marked = users.pseudonymized(views.withColumn("stored", F.col("user")), True, marking_key(write))
    gone = (F.col("user") == F.col("mark")) & (F.col("day") <= F.col("until"))
    return marked.join(marks, gone, "anti").drop("user").withColumnRenamed("stored", "user")
