"""Brings a workspace of format 1 to format 2 at its first write. `models/migration.py` reads its models."""

import datetime as dt

from topiclib.fs import records
from topiclib.storage import erased
from topiclib.storage.workspace import Transaction
from topiclib.text import privacy


def upgrade(write: Transaction) -> None:
    write.manifest = write.manifest.changed(format_version=records.FORMAT_VERSION)
    if requested := write.manifest.forgotten:
        # Format 1 forgot users up to its last day of counts. A write's id has the day of the latest request.
        day = dt.date.fromisoformat(requested[:8])
        erased.store(write, {mark: max(until, day) for mark, until in erased.marks(write).items()})
    if rejects := write.input_table("rejects"):
        write.store_input_tables({"rejects": [row | {"line": privacy.shape(row["line"])} for row in rejects]})
    write.restrict(write.manifest.folders())
