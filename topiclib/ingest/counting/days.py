"""Shuffles the requests of whole days into buckets, and stores the tables that are counted from those."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, REQUESTS
from topiclib.core.spellings import plain_id
from topiclib.corpus.dates import day_number, day_of
from topiclib.engines import Dataset
from topiclib.ingest import columns, requests
from topiclib.ingest.buckets import Target, shuffle_into_buckets, write_tables
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting.tables import BucketCounter, CountTally
from topiclib.ingest.engine import IngestEngine
from topiclib.storage.manifest import Manifest, StoredDay, table_folder
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Snapshot, Transaction


class Routing:
    """Gives each row its bucket.

    The days' rows are laid end to end and cut into equal buckets, so that a day has few files. Within a day a
    row goes by its address, or else its user. A document has another id in each file, so it goes by its text.
    Thus a bucket has all that a verdict depends on.

    Args:
        rows_by_day: About how many rows each day has.
        engine: Chooses the number of buckets.
        undivided_days: Days whose rows must all go to one bucket.
        document_sources: The sources in which each row is its own user.
    """

    def __init__(
        self,
        rows_by_day: Mapping[dt.date, int],
        engine: IngestEngine,
        undivided_days: Collection[dt.date],
        document_sources: Sequence[int],
    ) -> None:
        days = sorted(rows_by_day)
        self._days = np.array([day_number(day) for day in days])
        self._starts = np.cumsum([0, *(rows_by_day[day] for day in days)])
        self._widths = np.array([1 if day in undivided_days else rows_by_day[day] for day in days])
        self._document_sources = document_sources
        self.buckets = engine.buckets_for(int(self._starts[-1]))

    def __call__(self, rows: Batch) -> list[Batch]:
        day_index = np.searchsorted(self._days, rows["day"]).clip(max=len(self._days) - 1)
        has_address = columns.codes(rows["address"]) > 0
        user = rows["user"]
        if pc.any(pc.ends_with(user.dictionary, ".0")).as_py():  # both spellings of an id must meet
            user = columns.map_distinct(lambda name: name and plain_id(name), user).text()
        sender = np.where(has_address, columns.quick_hashes(rows["address"]), columns.quick_hashes(user))
        is_document = np.isin(rows["source"], self._document_sources)
        key = np.where(is_document, rows["line"], sender.view(np.int64))
        offset = self._starts[day_index] + key % self._widths[day_index]
        return [
            columns.with_columns(rows, bucket=(offset * self.buckets // self._starts[-1]).astype(np.int32))
        ]


def shuffle_requests(
    engine: IngestEngine,
    workspace: Snapshot | None,
    sources: list[Source],
    new: Dataset[Batch] | None,
    new_rows: Mapping[dt.date, int],
    with_agents: bool = False,
) -> Dataset[Batch]:
    """Shuffles the new requests of some days, and the stored ones of the same days, into buckets.

    Args:
        engine: Reads the stored requests.
        workspace: Where those lie, or None in a dry run.
        sources: All sources, the oldest first.
        new: The requests that have just been read, if any.
        new_rows: The days to count, with the number of new requests of each.
        with_agents: Whether users may be told apart by their agents.
    """
    parts = [new] if new else []
    rows_by_day = dict(new_rows)
    stored_days = workspace.manifest.days_of(REQUESTS.name) if workspace else {}
    days = sorted(rows_by_day.keys() & stored_days.keys())
    if workspace and days:
        positions = {source.id: position for position, source in enumerate(sources)}
        for day in days:
            rows_by_day[day] += stored_days[day].rows
        parts.append(
            engine.read_days(workspace, REQUESTS.name, days).flat_map(partial(_from_stored, positions))
        )

    undivided_days = set()
    if with_agents:  # such a user's rows go by their address, which counts alone do not have
        undivided_days = {day for source in sources if source.has_counts_alone for day in source.days}
    document_sources = [
        position
        for position, source in enumerate(sources)
        if source.id_prefix and not source.has_counts_alone
    ]
    rows_by_day = {day: max(n_rows, 1) for day, n_rows in rows_by_day.items()}
    routing = Routing(rows_by_day, engine, undivided_days, document_sources)
    rows = parts[0].union(*parts[1:]).filter(len)
    return shuffle_into_buckets(rows.flat_map(routing), routing.buckets)


def _from_stored(sources: dict[str, int], stored: Batch) -> list[Batch]:
    return [requests.from_stored(stored, sources)]


def rehash_wrapped_lines(bucket: Batch) -> list[Batch]:
    """Gives a stored line that was hashed with its wrapper the hash without, if the line has come again."""
    is_new = requests.is_new(bucket)
    line = np.array(bucket["line"])
    wrapped_lines, first_rows = np.unique(np.asarray(bucket["wrapped_line"])[is_new], return_index=True)
    unwrapped_lines = line[is_new][first_rows]
    outdated = np.flatnonzero(~is_new & (line != 0) & np.isin(line, wrapped_lines))
    line[outdated] = unwrapped_lines[np.searchsorted(wrapped_lines, line[outdated])]
    return [columns.with_columns(bucket, line=line)]


def store(
    write: Transaction,
    buckets: Dataset[Batch],
    counter: BucketCounter,
    touched: Collection[dt.date],
    sources: list[Source],
) -> CountTally:
    """Writes the `touched` days of the daily tables, and brings the manifest and the sources up to date."""
    write_id = write.new_id()
    targets = {
        spec.name: Target(write.folder / table_folder(spec.name, write_id), spec.schema, by_day=True)
        for spec in counter.tables
    }
    earlier = dict(write.manifest.days)
    erased_days = [day for day in touched if day in earlier and earlier[day].erased]
    counter = replace(counter, erased_days=list(map(day_number, erased_days)))
    tally = write_tables(buckets, counter, targets) or CountTally.empty()

    # The stored digest of such a day is from before `forget`, so the day would seem to change now.
    for day in erased_days:
        digest = tally.earlier_digests.get(day_number(day), 0)
        earlier[day] = earlier[day].model_copy(update={"digest": digest})
    manifest = _replace_days(write.manifest, targets, touched, write_id, tally)
    write.manifest = manifest.with_changes_since(earlier)
    _update_source_days(sources, touched, tally)
    return tally


def _replace_days(
    manifest: Manifest,
    tables: Collection[str],
    touched: Collection[dt.date],
    write_id: str,
    tally: CountTally,
) -> Manifest:
    """The manifest with what has been written in place of the touched days."""
    days_of_table = {}
    for table in tables:
        days_of_table[table] = {
            day: stored for day, stored in manifest.days_of(table).items() if day not in touched
        }
    for (table, day), n_rows in tally.rows.items():
        days_of_table[table][day_of(day)] = StoredDay(write=write_id, rows=n_rows)
    for day, digest in tally.digests.items():
        counts = days_of_table[COUNTS.name][day_of(day)]
        counts.digest = digest
        counts.users = tally.users[day]
    for table, days in days_of_table.items():
        manifest = manifest.with_days(table, days)
    return manifest


def _update_source_days(sources: list[Source], touched: Collection[dt.date], tally: CountTally) -> None:
    for source in sources:
        source.days = [day for day in source.days if day not in touched]
        source.tombstones = [day for day in source.tombstones if day not in touched]
    for position, day in tally.requests:
        sources[position].days.append(day_of(day))
    for position, day in tally.tombstones:
        sources[position].tombstones.append(day_of(day))
    for source in sources:
        source.days.sort()
        source.tombstones.sort()
