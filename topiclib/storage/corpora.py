"""A workspace's counts as a corpus, on the engine that the settings choose."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa

from topiclib.core.catalogue import COUNTS, DOCUMENT_LABELS, PAGE_COLUMNS, TableSpec
from topiclib.core.settings import Settings
from topiclib.corpus.data import CorpusData, Pruning
from topiclib.engines import LazyTable, Table
from topiclib.files import parquet
from topiclib.storage import events, spellings
from topiclib.storage.spellings import PageNames
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LOCAL_MAX_ROWS = 5_000_000  # of `counts`; up to here engine=auto works in process


def engine_for(workspace: Snapshot, settings: Settings) -> str:
    """The engine to work on: "local" or "spark"."""
    if settings.engine != "auto":
        return settings.engine
    n_rows = sum(day.rows for day in workspace.manifest.days.values())
    return "local" if n_rows <= LOCAL_MAX_ROWS else "spark"


def corpus(
    workspace: Snapshot,
    days: Sequence[dt.date],
    pruning: Pruning,
    spark: SparkSession | None,
    partitions: int | None,
    names: PageNames,
    model_users: Table | None = None,
) -> CorpusData:
    """A corpus of some days' counts under these names, with all that is known of its pages.

    `model_users` are those of a model that is to learn the days, and whose spelling of an id is kept.
    """
    respelled = [names.renames[page] for page in pruning.exclude if page in names.renames]
    if respelled:
        pruning = replace(pruning, exclude=(*pruning.exclude, *respelled))
    if spark:
        from topiclib.corpus.spark import spark_corpus

        frame = workspace.daily_frame(spark, COUNTS.name, days)
        data = spark_corpus(spellings.rename_on_spark(frame, names.renames, model_users), pruning, partitions)
    else:
        from topiclib.corpus.local import local_corpus

        parts = (pa.Table.from_batches([batch]) for batch in workspace.daily_batches(COUNTS.name, days))
        counts = pa.concat_tables(parts, promote_options="default")
        data = local_corpus(spellings.rename_in_process(counts, names.renames, model_users), pruning)
    data.events = LazyTable(partial(events.of_days, workspace, days, spark, names.renames, model_users))
    data.is_ordered = not workspace.nouns.is_text
    if not pruning.fixed_vocabulary:
        for name in PAGE_COLUMNS:
            data = data.with_page_values(page_column(workspace, name, data.page_names))
        if names.titles:
            titles = pa.table({"page": list(names.titles), "title": list(names.titles.values())})
            data = data.with_page_values(titles)
    return data


def page_column(workspace: Snapshot, name: str, pages: pa.Array) -> pa.Table:
    """`page` and one column of pages, for those of the named pages that the workspace has a row for."""
    column = PAGE_COLUMNS[name]
    schema = pa.schema({"page": pa.string(), name: column.type})
    folder = column.source and workspace.folder_of(column.source)
    if not folder or name not in parquet.schema(folder).names:
        return schema.empty_table()
    batches = parquet.batches_with_keys(folder, "page", pages, schema.names)
    return pa.Table.from_batches((batch.cast(schema) for batch in batches), schema)


def workspace_table(workspace: Snapshot, spec: TableSpec, spark: SparkSession | None) -> Table:
    """A table that the workspace has, on either engine."""
    if not spark:
        return Table.streamed(
            lambda: (parquet.conform_to_schema(batch, spec.schema) for batch in workspace.batches(spec)),
            spec.schema,
        )
    from topiclib.engines.spark import engines

    if folder := workspace.folder_of(spec):
        return engines.stored_table(spark, folder)
    return engines.table_of_frame(workspace.daily_frame(spark, spec.name).select(*spec.schema.names))


def document_labels(workspace: Snapshot, spark: SparkSession | None) -> Table | None:
    """day, user, label: one row for each user-day that has a label. None if none has."""
    if not workspace.has(DOCUMENT_LABELS):
        return None
    labels = workspace_table(workspace, DOCUMENT_LABELS, spark)
    return labels.map(spellings.plain_id_rows, labels.schema)


def counted_users(workspace: Snapshot, spark: SparkSession | None) -> Table:
    """The column `user` with all who have counts, under each spelling that a model may have for them."""
    users = workspace_table(workspace, COUNTS, spark).select(["user"])
    return users.map(spellings.user_spellings, users.schema)
