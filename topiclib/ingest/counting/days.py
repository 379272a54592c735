"""Counts whole days anew, from their stored requests and those that have just been read."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from topiclib.core.catalogue import COUNTS, REQUESTS
from topiclib.corpus.dates import day_number, day_of
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting.tables import Counting, CountTally
from topiclib.ingest.engines.base import IngestEngine, Rows, Target
from topiclib.storage.manifest import StoredDay, table_folder
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Snapshot, Transaction


class Routing:
    """Lays the days' rows end to end and cuts them into equal buckets, so that a day has few files.

    Within a day a row goes by its address, or else its user. A document has another id in each file, so it
    goes by its text. Thus a bucket has all that a verdict depends on.
    """

    def __init__(
        self,
        rows: Mapping[dt.date, int],
        engine: IngestEngine,
        undivided: Collection[dt.date],
        of_documents: Sequence[int],
    ) -> None:
        days = sorted(rows)
        self._days = np.array([day_number(day) for day in days])
        self._starts = np.cumsum([0, *(rows[day] for day in days)])
        self._widths = np.array([1 if day in undivided else rows[day] for day in days])
        self._of_documents = of_documents
        self.buckets = engine.buckets_for(int(self._starts[-1]))

    def __call__(self, rows: Batch) -> list[Batch]:
        day = np.searchsorted(self._days, rows["day"]).clip(max=len(self._days) - 1)
        has_address = columns.codes(rows["address"]) > 0
        who = np.where(has_address, columns.quick_hashes(rows["address"]), columns.quick_hashes(rows["user"]))
        who = np.where(np.isin(rows["source"], self._of_documents), rows["line"], who.view(np.int64))
        place = self._starts[day] + who % self._widths[day]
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
    parts = [new] if new else []
    sizes = dict(new_rows)
    held = workspace.manifest.days_of(REQUESTS.name) if workspace else {}
    if workspace and (days := sorted(sizes.keys() & held.keys())):
        positions = {source.id: position for position, source in enumerate(sources)}
        sizes |= {day: sizes[day] + held[day].rows for day in days}
        parts.append(engine.stored(workspace, REQUESTS.name, days).map(partial(_from_stored, positions)))
    # Counts alone have no address, which a user with an agent goes by.
    undivided = {day for source in sources if with_agents and source.has_counts_alone for day in source.days}
    of_documents = [
        position
        for position, source in enumerate(sources)
        if source.id_prefix and not source.has_counts_alone
    ]
    routing = Routing({day: max(rows, 1) for day, rows in sizes.items()}, engine, undivided, of_documents)
    return reduce(lambda left, right: left.plus(right), parts).map(routing).shuffled(routing.buckets)


def with_wrappers_off(bucket: Batch) -> list[Batch]:
    """A stored line may have been hashed with its wrapper. If it comes again, it takes the new hash."""
    is_new = requests.is_new(bucket)
    line = np.array(bucket["line"])
    wrapped, first = np.unique(np.asarray(bucket["wrapped_line"])[is_new], return_index=True)
    again = np.flatnonzero(~is_new & (line != 0) & np.isin(line, wrapped))
    line[again] = line[is_new][first[np.searchsorted(wrapped, line[again])]]
    return [columns.changed(bucket, line=line)]


def store(
    write: Transaction, buckets: Rows, counting: Counting, touched: Collection[dt.date], sources: list[Source]
) -> CountTally:
    """Writes the daily tables, and brings the manifest and the sources' days up to date."""
    earlier = dict(write.manifest.days)
    new = write.new_id()
    targets = {
        spec.name: Target(write.folder / table_folder(spec.name, new), spec.schema, by_day=True)
        for spec in counting.tables
    }
    erased = [day for day in touched if day in earlier and earlier[day].erased]
    counting = replace(counting, erased_days=list(map(day_number, erased)))
    tally = buckets.write(counting, targets) or CountTally.empty()

    days = {
        name: {day: held for day, held in write.manifest.days_of(name).items() if day not in touched}
        for name in targets
    }
    for (name, day), rows in tally.rows.items():
        days[name][day_of(day)] = StoredDay(write=new, rows=rows)
    for day, digest in tally.digests.items():
        days[COUNTS.name][day_of(day)].digest = digest
        days[COUNTS.name][day_of(day)].users = tally.users[day]
    for name, held in days.items():
        write.manifest = write.manifest.with_days(name, held)
    for day in erased:  # or they would seem to change now
        earlier[day] = earlier[day].model_copy(
            update={"digest": tally.earlier_digests.get(day_number(day), 0)}
        )
    write.manifest = write.manifest.with_changes_since(earlier)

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
    return tally


def _from_stored(sources: dict[str, int], stored: Batch) -> list[Batch]:
    return [requests.from_stored(stored, sources)]
