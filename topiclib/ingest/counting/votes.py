"""Keeps one title for each page, and one label for each user and day: the commonest in their rows."""

import datetime as dt
from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from topiclib.corpus.dates import day_number
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting.days import Routing
from topiclib.ingest.counting.tables import Counting
from topiclib.ingest.counting.verdicts import Replacement
from topiclib.ingest.engines.base import IngestEngine, Rows, Target
from topiclib.storage.manifest import (
    LABEL_SHARES_SCHEMA,
    LABEL_TABLES,
    TITLES_SCHEMA,
    Source,
    table_folder,
)
from topiclib.storage.workspace import Transaction


def store_titles(
    engine: IngestEngine, write: Transaction, buckets: Rows, counting: Counting, rows: int
) -> None:
    """Stores each page's title, from the latest ingest that had one. `rows` is how many this one read."""
    votes, own = buckets.map(partial(_title_votes, counting)), write.new_id()
    if held := write.manifest.titles:
        votes = votes.plus(engine.stored_whole(write.folder / table_folder("titles", held)).map(_held_titles))
    count = engine.buckets_for(rows // 10)
    target = Target(write.folder / table_folder("titles", own), TITLES_SCHEMA)
    found = votes.map(partial(_by_page, count)).shuffled(count).write(_titles, {"titles": target})
    write.manifest = write.manifest.changed(titles=own if found else None)


def store_labels(
    engine: IngestEngine,
    write: Transaction,
    buckets: Rows,
    counting: Counting,
    touched: Collection[dt.date],
    sources: list[Source],
) -> None:
    votes, own = buckets.map(partial(_label_votes, counting)), write.new_id()
    if held := write.manifest.document_labels:
        itemised = [
            Replacement(number, list(map(day_number, touched)))
            for number, one in enumerate(sources)
            if one.kind
        ]
        outdated = {
            counting.sources[old.source]: old.days for old in (*counting.terms.replacements, *itemised)
        }
        old = engine.stored_whole(write.folder / table_folder("label_shares", held))
        votes = votes.plus(old.map(partial(_held_labels, outdated)))
    routing = Routing({day: one.rows for day, one in write.manifest.days.items()} or {dt.date.min: 1}, engine)
    targets = {
        name: Target(write.folder / table_folder(name, own), schema) for name, schema in LABEL_TABLES.items()
    }
    found = votes.map(routing).shuffled(routing.buckets).write(_labels, targets)
    write.manifest = write.manifest.changed(document_labels=own if found else None)


def _title_votes(counting: Counting, bucket: Batch) -> list[Batch]:
    rows = counting.judged(bucket)
    rows = rows.filter(np.asarray(rows["title"].is_valid()) & (np.asarray(rows["views"]) > 0))
    return [columns.summed(rows.select(["page", "title", "views"]), "views")]


def _held_titles(stored: Batch) -> list[Batch]:
    """The stored titles as candidates with no votes, so that any new one wins."""
    return [
        columns.changed(
            columns.encoded(stored.select(TITLES_SCHEMA.names)), views=np.zeros(len(stored), np.int64)
        )
    ]


def _by_page(buckets: int, votes: Batch) -> list[Batch]:
    return [columns.changed(votes, bucket=(columns.hashes(votes["page"]) % buckets).astype(np.int32))]


def _titles(votes: Batch) -> tuple[dict[str, Batch], int]:
    found = _winners(votes.select(["page", "title", "views"]))
    return {"titles": found}, len(found)


def _label_votes(counting: Counting, bucket: Batch) -> list[Batch]:
    rows = counting.judged(bucket)
    rows = rows.filter(np.asarray(rows["label"].is_valid()) & (np.asarray(rows["views"]) > 0))
    rows = columns.changed(requests.to_stored(rows, counting.sources), rows=rows["lines"])
    return [_with_no_address(columns.summed(rows.select(LABEL_SHARES_SCHEMA.names), "rows"))]


def _held_labels(outdated: Mapping[str, Collection[int]], stored: Batch) -> list[Batch]:
    rows = columns.encoded(stored.select(LABEL_SHARES_SCHEMA.names))
    sources, day, kept = columns.each(str, rows["source"]), np.asarray(rows["day"]), np.ones(len(rows), bool)
    for place, source in enumerate(sources.values):
        own = sources.places == place
        kept[own] = ~np.isin(day[own], list(outdated.get(source, ())))
    return [_with_no_address(rows.filter(kept))]


def _with_no_address(rows: Batch) -> Batch:
    return columns.changed(rows, address=columns.constant(None, len(rows)))


def _labels(votes: Batch) -> tuple[dict[str, Batch], int]:
    shares = columns.summed(votes.select(LABEL_SHARES_SCHEMA.names), "rows", by=columns.ranks)
    best = _winners(shares.select(["day", "user", "label", "rows"]))
    return {"label_shares": shares, "document_labels": best}, len(best)


def _winners(votes: Batch) -> Batch:
    """The last column has the votes for the one before it. Of equals, the first in order of name wins."""
    *keys, _, weight = votes.column_names
    votes = columns.summed(votes, weight, by=columns.ranks)
    group = Groups(
        *(
            columns.ranks(one) if one.type == columns.TEXT else np.asarray(one)
            for one in votes.select(keys).columns
        )
    ).numbers()
    order = np.lexsort((-np.asarray(votes[weight]), group))
    return votes.take(order[np.diff(group[order], prepend=-1) > 0])
