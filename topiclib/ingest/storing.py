"""Adds the views that were read to the workspace's tables."""

from __future__ import annotations

import datetime as dt
from collections import Counter

import pyarrow as pa

from topiclib.dates import day_number
from topiclib.ingest import daily, labels, titles
from topiclib.ingest.layouts import roles
from topiclib.ingest.logs.recognition import Log
from topiclib.ingest.packed import coded, packets
from topiclib.ingest.packed.naming import Naming
from topiclib.ingest.plan import Plan
from topiclib.ingest.reading import Events
from topiclib.settings import Settings
from topiclib.storage import erased, retention
from topiclib.storage.workspace import Transaction

_LABELLED = pa.schema(
    {"day": pa.date32(), **dict.fromkeys(("source", "user", "label"), pa.string()), "lines": pa.int64()}
)


def add_views(write: Transaction, events: Events, plan: Plan, settings: Settings) -> list[dt.date]:
    """Returns the days that retention drops, of the workspace's and of the input's."""
    entries = plan.to_read
    filled = {role for entry in entries for role in roles(entry.layout)}
    days = {day for source in (*(entry.source for entry in entries), *plan.replaced) for day in source.days}
    rows = Counter({day: count for day, count in events.daily_rows().items() if day in days})
    rows |= {day: held.rows for day, held in write.manifest.days.items()}
    first = retention.first_kept(rows, settings.retention.days)
    naming = _naming(write, plan, first, settings)
    if kept := {day for day in days if day >= first}:
        daily.rewrite_days(write, events, naming, kept, plan.replaced)
    if "title" in filled:
        titles.store(write, events.views())
    if "label" in filled or (write.manifest.document_labels and plan.replaced):
        views = packets.apply(
            events.packets(), lambda rows: coded.decoded(naming.stored(rows), _LABELLED), _LABELLED
        )
        labels.store(write, views, plan.replaced)
    retention.drop_before(write, first)
    return sorted(day for day in rows if day < first)


def _naming(write: Transaction, plan: Plan, first: dt.date, settings: Settings) -> Naming:
    marks, sources = erased.marks(write), [entry.source for entry in plan.to_read]
    return Naming(
        sources=sources,
        logs=[number for number, entry in enumerate(plan.to_read) if isinstance(entry.layout, Log)],
        former_prefixes={
            new.id_prefix: [
                old.id_prefix for old in plan.sources if old.counted_in == new.id and old.id_prefix
            ]
            for new in sources
            if new.id_prefix
        },
        first_day=day_number(first),
        key=b"" if settings.users.pseudonymize == "none" else write.secret,
        pseudonymize=settings.users.pseudonymize,
        forgotten={mark: day_number(until) for mark, until in marks.items()},
        marking_key=erased.marking_key(write) if marks else b"",
    )
