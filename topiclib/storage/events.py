"""A workspace's requests as the events behind a corpus or a model."""

from __future__ import annotations

import datetime as dt
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, EVENTS, REQUESTS
from topiclib.core.visits import OTHER_EVENT, origins
from topiclib.corpus import events
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.storage import spellings
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_COLUMNS = "day user page views time order event verdict channel referrer campaign"
_READ = pa.schema(map(REQUESTS.schema.field, _COLUMNS.split()))


def of_days(
    workspace: Snapshot,
    days: Sequence[dt.date],
    spark: SparkSession | None,
    renames: Mapping[str, str],
    model_users: Table | None,
) -> Table:
    """The events of some days. Pages and users are renamed as their counts are."""
    with_requests = {} if workspace.nouns.is_text else workspace.manifest.days_of(REQUESTS.name)
    requests = [day for day in days if day in with_requests]
    counts = [day for day in days if day not in with_requests]
    to_events = partial(_request_rows, workspace.manifest.own_hosts)
    if spark and days:
        from topiclib.engines.spark.engines import table_of_frame

        parts = []
        if requests:
            frame = workspace.daily_frame(spark, REQUESTS.name, requests).select(*_READ.names)
            frame = frame.where((frame["views"] > 0) | (frame["verdict"] == OTHER_EVENT))
            parts.append(table_of_frame(frame).map(to_events, EVENTS.schema))
        if counts:
            parts.append(events.of_counts(table_of_frame(workspace.daily_frame(spark, COUNTS.name, counts))))
        return table_of_frame(
            spellings.rename_on_spark(parts[0].concat(parts[1:]).frame(), renames, model_users)
        )

    def read(table: str, days: Sequence[dt.date], schema: pa.Schema) -> Table:
        batches = workspace.daily_batches(table, days, schema.names)
        return Table.streamed(lambda: (parquet.conform_to_schema(batch, schema) for batch in batches), schema)

    of_requests = read(REQUESTS.name, requests, _READ).map(to_events, EVENTS.schema).arrow()
    of_counts = events.of_counts(read(COUNTS.name, counts, COUNTS.schema)).arrow()
    return Table.of(
        spellings.rename_in_process(pa.concat_tables([of_requests, of_counts]), renames, model_users)
    )


def _request_rows(own_hosts: Collection[str], requests: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    rows = requests.filter(
        pc.or_(pc.greater(requests["views"], 0), pc.equal(requests["verdict"], OTHER_EVENT))
    )
    channel, source = origins(rows["channel"], pc.coalesce(rows["campaign"], rows["referrer"]), own_hosts)
    rows = rows.drop_columns("channel").append_column("channel", channel).append_column("source", source)
    yield parquet.conform_to_schema(rows, EVENTS.schema)
