"""Brings a workspace of format 1 to format 2 at its first write. `models/migration.py` reads its models."""

from __future__ import annotations

import datetime as dt

from topiclib import privacy, records
from topiclib.storage import erased
from topiclib.storage.workspace import Transaction


def upgrade(write: Transaction) -> None:
    write.manifest = write.manifest.changed(format_version=records.FORMAT_VERSION)
    if requested := write.manifest.forgotten:
        # Format 1 forgot users up to its last day of counts. A write's id has the day of the latest request.
        day = dt.date.fromisoformat(requested[:8])
        erased.store(write, {mark: max(until, day) for mark, until in erased.marks(write).items()})
    if rejects := write.accounts("rejects"):
        write.store_accounts({"rejects": [row | {"line": privacy.shape(row["line"])} for row in rejects]})
    write.restrict(write.manifest.folders())
