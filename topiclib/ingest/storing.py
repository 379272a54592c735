"""Adds the views that were read to the workspace's tables."""

from __future__ import annotations

import datetime as dt

import pyarrow as pa

from topiclib.dates import day_number
from topiclib.ingest import daily, labels, titles
from topiclib.ingest.layouts import roles
from topiclib.ingest.packed import coded, packets
from topiclib.ingest.packed.naming import Naming
from topiclib.ingest.plan import Entry, Plan
from topiclib.ingest.reading import Events
from topiclib.settings import Settings
from topiclib.storage import forgetting, retention
from topiclib.storage.workspace import Transaction

_LABELLED = pa.schema(
    {"day": pa.date32(), **dict.fromkeys(("source", "user", "label"), pa.string()), "lines": pa.int64()}
)


def add_views(write: Transaction, events: Events, plan: Plan, settings: Settings) -> None:
    entries = plan.to_read
    filled = {role for entry in entries for role in roles(entry.layout)}
    days = {day for source in (*(entry.source for entry in entries), *plan.replaced) for day in source.days}
    first = retention.first_kept(days | write.manifest.days.keys(), settings.retention.days)
    naming = _naming(write, entries, first, settings)
    if kept := {day for day in days if day >= first}:
        daily.rewrite_days(write, events, naming, kept, plan.replaced)
    if "title" in filled:
        titles.store(write, events.views())
    if "label" in filled or (write.manifest.document_labels and plan.replaced):
        views = packets.apply(
            events.packets(), lambda rows: coded.decoded(naming.stored(rows), _LABELLED), _LABELLED
        )
        labels.store(write, views, plan.replaced)


def _naming(write: Transaction, entries: list[Entry], first: dt.date, settings: Settings) -> Naming:
    marks = forgetting.marks(write)
    return Naming(
        ids=[entry.source.id for entry in entries],
        prefixes=[entry.source.id_prefix for entry in entries],
        first_day=day_number(first),
        key=b"" if settings.users.pseudonymize == "none" else write.secret,
        hides_names=settings.users.pseudonymize == "all",
        forgotten={mark: day_number(until) for mark, until in marks.items()},
        marking_key=forgetting.marking_key(write) if marks else b"",
    )
