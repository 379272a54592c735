"""The table `forgotten`, which keeps a user's old lines from bringing them back. It holds no name.

A user is known there by their mark: a keyed hash of their stored name.
"""

import datetime as dt
from collections.abc import Collection
from zoneinfo import ZoneInfo

from topiclib.core.catalogue import FORGOTTEN
from topiclib.core.privacy import pseudonym
from topiclib.storage.workspace import Snapshot, Transaction


def marking_key(workspace: Snapshot) -> bytes:
    """The key of the marks. It differs from that of the pseudonyms, so that no mark is a user's name."""
    return workspace.secret + b"forgotten"


def forgotten_hashes(workspace: Snapshot) -> dict[str, dt.date]:
    """The last day on which the views of each marked user are left out."""
    return {row["mark"]: row["until"] for row in workspace.rows(FORGOTTEN)}


def add(write: Transaction, names: Collection[str]) -> None:
    """Marks users up to the day of the request. One who comes back after it is a new user."""
    manifest = write.manifest
    key = marking_key(write)
    stored = forgotten_hashes(write)
    today = dt.datetime.now(ZoneInfo(manifest.timezone or "UTC")).date()
    until = max([today, *manifest.present_days, *(model.last_day for model in manifest.models.values())])
    new_marks = [pseudonym(key, name) for name in names]
    extended = {mark: until for mark in new_marks if stored.get(mark, dt.date.min) < until}
    if extended:
        store(write, stored | extended)


def store(write: Transaction, until: dict[str, dt.date]) -> None:
    write.store_rows(FORGOTTEN, [{"mark": mark, "until": day} for mark, day in until.items()])
