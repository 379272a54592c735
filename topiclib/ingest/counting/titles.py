"""Keeps one title for each page: the commonest in the latest ingest that had one."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from topiclib.core.catalogue import REQUESTS, TITLES
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.engines.base import IngestEngine, Target
from topiclib.storage.manifest import table_folder
from topiclib.storage.sources import COUNTS_ALONE, Source
from topiclib.storage.workspace import Transaction

ROWS_FOR_A_VOTE = 10  # about so many requests have the same page and title

_VOTE = ["page", "title", "call", "day", "count"]


def add(engine: IngestEngine, write: Transaction, new: Sequence[Source]) -> None:
    """Takes in the titles of the sources that have just been stored."""
    _store(engine, write, new, keeps_others=True)


def derive_anew(engine: IngestEngine, write: Transaction, sources: Sequence[Source]) -> None:
    """Leaves only titles that some request still has. It reads all days of all event tables."""
    if write.has(TITLES):
        _store(
            engine,
            write,
            [one for one in sources if one.kind in ("events", COUNTS_ALONE)],
            keeps_others=False,
        )


def _store(engine: IngestEngine, write: Transaction, sources: Sequence[Source], keeps_others: bool) -> None:
    stored = write.manifest.days_of(REQUESTS.name)
    days: Collection[dt.date] = {day for source in sources for day in source.days} & stored.keys()
    parts = []
    if days:
        calls = {source.id: source.call for source in sources}
        parts.append(engine.stored(write, REQUESTS.name, sorted(days)).map(partial(_votes, calls)))
    if keeps_others and (held := write.folder_of(TITLES)):
        parts.append(engine.stored_whole(held).map(_earlier_titles))
    new = write.new_id()
    pages = None
    if parts:
        votes = parts[0].plus(parts[1]) if parts[1:] else parts[0]
        buckets = engine.buckets_for(sum(stored[day].rows for day in days) // ROWS_FOR_A_VOTE)
        target = Target(write.folder / table_folder(TITLES.name, new), TITLES.schema)
        pages = votes.map(partial(_by_page, buckets)).shuffled(buckets).write(_winners, {TITLES.name: target})
    write.manifest = write.manifest.with_table(TITLES.name, new if pages else None)


# The rest runs in the workers.


def _votes(calls: Mapping[str, int], stored: Batch) -> list[Batch]:
    if "title" not in stored.column_names:
        return []
    rows = stored.select(["source", "page", "title", "day", "count"]).drop_null()
    rows = columns.encoded(rows)
    call = columns.each(lambda source: calls.get(source, -1), rows["source"]).numbers(np.int64)
    votes = columns.changed(rows, call=call).filter(call >= 0)
    return [columns.summed(votes.select(_VOTE), "count")]


def _earlier_titles(stored: Batch) -> list[Batch]:
    """As candidates that lose to any new one."""
    zeros = np.zeros(len(stored), np.int64)
    rows = columns.encoded(stored.select(TITLES.schema.names))
    return [columns.changed(rows, call=zeros - 1, count=zeros).select(_VOTE)]


def _by_page(buckets: int, votes: Batch) -> list[Batch]:
    return [columns.changed(votes, bucket=(columns.quick_hashes(votes["page"]) % buckets).astype(np.int32))]


def _winners(votes: Batch) -> tuple[dict[str, Batch], int]:
    """Of equals, the first in order of name wins. A page's `day` is the last on which it had any title."""
    totals = columns.summed(votes.select(["page", "title", "call", "count"]), "count", by=columns.ranks)
    best = columns.commonest(totals, ["page"], "call", "count")
    latest = columns.commonest(votes, ["page"], "day")
    return {TITLES.name: columns.changed(best, day=latest["day"])}, len(best)
