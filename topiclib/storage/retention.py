"""Drops the days that `retention.days` no longer keeps."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable

import pyarrow.compute as pc

from topiclib import parquet
from topiclib.engines.local import LocalTable
from topiclib.storage.manifest import LABEL_TABLES, table_folder
from topiclib.storage.workspace import Transaction


def first_kept(days: Iterable[dt.date], keep: int | None) -> dt.date:
    """Counted back from the newest day that is not in the future, which a wrong clock could have written."""
    tomorrow = dt.datetime.now(dt.UTC).date() + dt.timedelta(1)
    newest = max((day for day in days if day <= tomorrow), default=dt.date.min)
    return dt.date.fromordinal(max(newest.toordinal() - keep + 1, 1)) if keep else dt.date.min


def apply(write: Transaction, keep: int | None) -> int:
    """Returns how many days went."""
    days, first = write.manifest.days, first_kept(write.manifest.days, keep)
    if not (dropped := sum(day < first for day in days)):
        return 0
    write.manifest = write.manifest.changed(days={day: held for day, held in days.items() if day >= first})
    if old := write.manifest.document_labels:
        own, rows = write.new_id(), 0
        for name in LABEL_TABLES:
            table = LocalTable.stored(write.folder / table_folder(name, old))
            kept = table.map(lambda batch: iter([batch.filter(pc.field("day") >= first)]), table.schema)
            kept.write(write.folder / table_folder(name, own))
            rows += sum(map(len, parquet.batches(write.folder / table_folder(name, own))))
        write.manifest = write.manifest.changed(document_labels=own if rows else None)
    return dropped
