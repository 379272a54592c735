"""Keeps one title for each page: the commonest in the latest ingest that had one.

Each request with a title is a vote for it. Votes are shuffled by page, and counted there.
"""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from functools import partial

import numpy as np

from topiclib.core.catalogue import REQUESTS, TITLES
from topiclib.ingest import columns
from topiclib.ingest.buckets import Target, shuffle_into_buckets, write_tables
from topiclib.ingest.columns import Batch
from topiclib.ingest.engine import IngestEngine
from topiclib.storage.manifest import table_folder
from topiclib.storage.sources import COUNTS_ALONE, Source
from topiclib.storage.workspace import Transaction

REQUESTS_PER_TITLE = 10  # about so many requests have the same page and title

_VOTE_COLUMNS = ["page", "title", "call", "day", "count"]


def add(engine: IngestEngine, write: Transaction, new: Sequence[Source]) -> None:
    """Takes in the titles of the sources that have just been stored."""
    _store(engine, write, new, keeps_stored=True)


def rebuild(engine: IngestEngine, write: Transaction, sources: Sequence[Source]) -> None:
    """Leaves only titles that some request still has. It reads all days of all event tables."""
    if write.has(TITLES):
        may_have_titles = [source for source in sources if source.kind in ("events", COUNTS_ALONE)]
        _store(engine, write, may_have_titles, keeps_stored=False)


def _store(engine: IngestEngine, write: Transaction, sources: Sequence[Source], keeps_stored: bool) -> None:
    """Writes `titles` from the requests of these sources, and from its stored rows if it keeps those."""
    stored = write.manifest.days_of(REQUESTS.name)
    days: Collection[dt.date] = {day for source in sources for day in source.days} & stored.keys()
    parts = []
    if days:
        calls = {source.id: source.call for source in sources}
        parts.append(engine.read_days(write, REQUESTS.name, sorted(days)).flat_map(partial(_votes, calls)))
    titles_folder = write.folder_of(TITLES)
    if keeps_stored and titles_folder:
        parts.append(engine.read_table(titles_folder).flat_map(_earlier_titles))
    write_id = write.new_id()
    n_pages = None
    if parts:
        votes = parts[0].union(*parts[1:]).filter(len)
        buckets = engine.buckets_for(sum(stored[day].rows for day in days) // REQUESTS_PER_TITLE)
        target = Target(write.folder / table_folder(TITLES.name, write_id), TITLES.schema)
        n_pages = write_tables(
            shuffle_into_buckets(votes.flat_map(partial(_by_page, buckets)), buckets),
            _winners,
            {TITLES.name: target},
        )
    write.manifest = write.manifest.with_table(TITLES.name, write_id if n_pages else None)


# Tasks that run on the workers.


def _votes(calls: Mapping[str, int], stored: Batch) -> list[Batch]:
    """The votes of stored requests. `calls` has the number of the ingest of each source that may vote."""
    if "title" not in stored.column_names:
        return []
    rows = stored.select(["source", "page", "title", "day", "count"]).drop_null()
    rows = columns.encode_batch(rows)
    call = columns.map_distinct(lambda source: calls.get(source, -1), rows["source"]).numbers(np.int64)
    votes = columns.with_columns(rows, call=call).filter(call >= 0)
    return [columns.sum_duplicates(votes.select(_VOTE_COLUMNS), "count")]


def _earlier_titles(stored: Batch) -> list[Batch]:
    """The stored titles, as votes that lose to any new one."""
    zeros = np.zeros(len(stored), np.int64)
    rows = columns.encode_batch(stored.select(TITLES.schema.names))
    return [columns.with_columns(rows, call=zeros - 1, count=zeros).select(_VOTE_COLUMNS)]


def _by_page(buckets: int, votes: Batch) -> list[Batch]:
    return [
        columns.with_columns(votes, bucket=(columns.quick_hashes(votes["page"]) % buckets).astype(np.int32))
    ]


def _winners(votes: Batch) -> tuple[dict[str, Batch], int]:
    """The table `titles` and its number of rows. Of equal titles, the first in order of name wins.

    A page's `day` is the last on which it had any title.
    """
    totals = columns.sum_duplicates(
        votes.select(["page", "title", "call", "count"]), "count", by=columns.ranks
    )
    best = columns.top_row_by_key(totals, ["page"], "call", "count")
    latest = columns.top_row_by_key(votes, ["page"], "day")
    return {TITLES.name: columns.with_columns(best, day=latest["day"])}, len(best)
