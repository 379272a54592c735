"""Counts whole days anew, from their stored requests and those that have just been read."""

import datetime as dt
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from topiclib.corpus.dates import day_number
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Text
from topiclib.ingest.counting.tables import Counting, CountTally
from topiclib.ingest.engines.base import IngestEngine, Rows, Target
from topiclib.ingest.tallies import Sums
from topiclib.storage.manifest import DAILY_TABLES, REQUESTS, REQUESTS_SCHEMA, Source, StoredDay, table_folder
from topiclib.storage.workspace import Snapshot, Transaction


class Routing:
    """Lays the days' rows end to end and cuts them into equal buckets, so that a day has few files.

    Within a day a row goes by its address, or else its user. So a bucket has all that a verdict depends on.
    """

    def __init__(
        self, rows: Mapping[dt.date, int], engine: IngestEngine, undivided: Collection[dt.date] = ()
    ) -> None:
        days = sorted(rows)
        self._days = np.array([day_number(day) for day in days])
        self._starts = np.cumsum([0, *(rows[day] for day in days)])
        self._widths = np.array([1 if day in undivided else rows[day] for day in days])
        self.buckets = engine.buckets_for(int(self._starts[-1]))

    def __call__(self, rows: Batch) -> list[Batch]:
        day = np.searchsorted(self._days, rows["day"]).clip(max=len(self._days) - 1)
        who = np.where(columns.codes(rows["address"]), _hashes(rows["address"]), _hashes(rows["user"]))
        place = self._starts[day] + who.view(np.int64) % self._widths[day]
        return [columns.changed(rows, bucket=(place * self.buckets // self._starts[-1]).astype(np.int32))]


def gathered(
    engine: IngestEngine,
    workspace: Snapshot | None,
    sources: list[Source],
    new: Rows | None,
    new_rows: Mapping[dt.date, int],
    with_agents: bool = False,
) -> Rows:
    """All the requests of the days in `new_rows`, in buckets."""
    parts, sizes, undivided = [new] if new else [], dict(new_rows), list[dt.date]()
    if workspace:
        manifest, numbers = workspace.manifest, {source.id: number for number, source in enumerate(sources)}
        itemised = sorted(sizes.keys() & manifest.requests.keys())
        of_format_1 = sorted((sizes.keys() & manifest.days.keys()) - manifest.requests.keys())
        for table, days, held in (
            (REQUESTS, itemised, manifest.requests),
            ("shares", of_format_1, manifest.days),
        ):
            sizes |= {day: sizes[day] + held[day].rows for day in days}
            parts += (
                [engine.stored(workspace, table, days).map(partial(_from_stored, numbers))] if days else []
            )
        if with_agents:  # a user of format 1 has no address to go by
            undivided = [day for source in sources if not source.kind for day in source.days]
    routing = Routing({day: max(rows, 1) for day, rows in sizes.items()}, engine, set(undivided))
    return reduce(lambda left, right: left.plus(right), parts).map(routing).shuffled(routing.buckets)


def store(
    write: Transaction, buckets: Rows, counting: Counting, touched: Collection[dt.date], sources: list[Source]
) -> CountTally:
    """Writes the daily tables, and brings the manifest and the sources' days up to date."""
    held, own = dict(write.manifest.days), write.new_id()
    schemas = {REQUESTS: REQUESTS_SCHEMA, **DAILY_TABLES}
    targets = {
        name: Target(write.folder / table_folder(name, own), schema, by_day=True)
        for name, schema in schemas.items()
    }
    erased = [day for day in touched if day in held and held[day].erased]
    tally = (
        buckets.write(replace(counting, erased_days=list(map(day_number, erased))), targets)
        or CountTally.empty()
    )

    for day in erased:  # or they would seem to change now
        held[day] = held[day].model_copy(update={"digest": tally.earlier_digests.get(day_number(day), 0)})
    numbers, request_rows = {day_number(day): day for day in touched}, Sums()
    for source in sources:
        source.days = [day for day in source.days if day not in touched]
    for (source, day), rows in sorted(tally.requests.items()):
        request_rows.put(day, rows)
        sources[source].days = sorted([*sources[source].days, numbers[day]])
    days = {day: one for day, one in held.items() if day not in touched}
    days |= {
        numbers[day]: StoredDay(write=own, rows=rows, digest=tally.digests[day])
        for day, rows in tally.counts.items()
    }
    itemised = {day: one for day, one in write.manifest.requests.items() if day not in touched}
    itemised |= {
        numbers[day]: StoredDay(write=own, rows=rows, digest=0) for day, rows in request_rows.items()
    }
    write.manifest = write.manifest.changed(days=held, requests=dict(sorted(itemised.items()))).with_days(
        days
    )
    return tally


def _hashes(column: Text) -> np.ndarray:
    texts = column.dictionary.cast(pa.binary()).to_numpy(zero_copy_only=False)
    return np.insert(np.fromiter(map(xxh3_64_intdigest, texts), np.uint64), 0, 0)[columns.codes(column)]


def _from_stored(sources: dict[str, int], stored: Batch) -> list[Batch]:
    return [requests.from_stored(stored, sources)]
