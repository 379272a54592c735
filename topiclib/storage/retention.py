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
    """It counts days with views, so that one line with a stray date cannot push out all the others."""
    ordered = sorted(days)
    return ordered[-keep] if keep and len(ordered) > keep else dt.date.min


def apply(write: Transaction, keep: int | None) -> None:
    days, first = write.manifest.days, first_kept(write.manifest.days, keep)
    if min(days, default=first) >= first:
        return
    write.manifest = write.manifest.changed(
        days={day: held for day, held in days.items() if day >= first},
        dropped_to=max(*(day for day in days if day < first), write.manifest.dropped_to or dt.date.min),
    )
    if old := write.manifest.document_labels:
        own, rows = write.new_id(), 0
        for name in LABEL_TABLES:
            table = LocalTable.stored(write.folder / table_folder(name, old))
            kept = table.map(lambda batch: iter([batch.filter(pc.field("day") >= first)]), table.schema)
            kept.write(write.folder / table_folder(name, own))
            rows += sum(map(len, parquet.batches(write.folder / table_folder(name, own))))
        write.manifest = write.manifest.changed(document_labels=own if rows else None)
