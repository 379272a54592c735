"""The table `visits`. Counting cuts each day's views into parts, and reading joins those across midnight.

So a day is stored without a look at its neighbours, and a late or removed file leaves no visit out of date.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, REQUESTS, VISIT_PARTS, VISITS
from topiclib.core.time_units import DAY, SECOND
from topiclib.core.visits import IDLE, origins
from topiclib.corpus.dates import day_number
from topiclib.files import parquet
from topiclib.storage import user_groups
from topiclib.storage.workspace import Snapshot

_VIEW = pa.schema(
    [
        REQUESTS.schema.field(name)
        for name in ["day", "user", "time", "page", "views", "channel", "referrer", "campaign"]
    ]
)


def cut_into_parts(views: pa.RecordBatch) -> pa.RecordBatch:
    """The rows of `visit_parts`, from views in order of day, user and time. Text may be dictionaries."""
    day = np.asarray(views["day"].cast(pa.int32()), np.int64)
    user = np.asarray(views["user"].dictionary_encode().indices)
    time = np.asarray(views["time"].fill_null(0))
    time = np.where(time == 0, day * DAY, time)  # counts alone have no time
    is_start = np.ones(len(views), bool)
    is_start[1:] = (day[1:] != day[:-1]) | (user[1:] != user[:-1]) | (np.diff(time) > IDLE)
    starts = np.flatnonzero(is_start)
    ends = np.append(starts[1:], len(views))[: len(starts)] - 1
    first = views.select(_VIEW.names).take(starts)
    return pa.record_batch(
        {
            "day": first["day"],
            "user": first["user"],
            "start": time[starts],
            "end": time[ends],
            "views": np.add.reduceat(np.asarray(views["views"]), starts),
            "landing_page": first["page"],
            "channel": first["channel"],
            "source": pc.coalesce(first["campaign"].cast(pa.string()), first["referrer"].cast(pa.string())),
        }
    )


def visits(workspace: Snapshot, days: Iterable[dt.date]) -> Iterator[pa.RecordBatch]:
    """The visits of some days, in order of the day on which they end."""
    own_hosts = set(workspace.manifest.own_hosts)
    for parts in _join_across_midnight((day, _parts_of_day(workspace, day)) for day in days):
        if len(parts):
            yield _as_visits(parts, own_hosts)


def _parts_of_day(workspace: Snapshot, day: dt.date) -> Iterator[pa.RecordBatch]:
    """A day that has not been counted since it was stored has no parts, so they are cut here."""
    manifest = workspace.manifest
    if day in manifest.days_of(VISIT_PARTS.name):
        for batch in workspace.daily_batches(VISIT_PARTS.name, [day]):
            yield batch.cast(VISIT_PARTS.schema)
        return
    table = REQUESTS if day in manifest.days_of(REQUESTS.name) else COUNTS
    read_views = partial(_stored_views, workspace, table.name, day)
    for views in user_groups.read(read_views, manifest.days[day].rows, _VIEW):
        views = views.sort_by([(name, "ascending") for name in ("user", "time", "page")])
        yield cut_into_parts(views.combine_chunks().to_batches()[0]).cast(VISIT_PARTS.schema)


def _stored_views(workspace: Snapshot, table: str, day: dt.date) -> Iterator[pa.RecordBatch]:
    for batch in workspace.daily_batches(table, [day]):
        if "views" not in batch.column_names:
            batch = batch.append_column("views", batch["count"])
        yield parquet.conform_to_schema(batch, _VIEW).filter(pc.greater(batch["views"], 0))


def _join_across_midnight(
    days: Iterable[tuple[dt.date, Iterable[pa.RecordBatch]]],
) -> Iterator[pa.RecordBatch]:
    """Only the visits that reach into a day's last half hour are held, until the next day has been read."""
    nothing = pa.RecordBatch.from_pylist([], VISIT_PARTS.schema)
    unfinished = nothing
    for day, batches in days:
        midnight = (day_number(day) + 1) * DAY
        has_gone_on = np.zeros(len(unfinished), bool)
        late_parts = [nothing]
        for parts in batches:
            parts, continued = _continue_visits(unfinished, parts)
            has_gone_on[continued] = True
            is_late = np.asarray(parts["end"]) + IDLE >= midnight
            late_parts.append(parts.filter(is_late))
            yield parts.filter(~is_late)
        yield unfinished.filter(~has_gone_on)
        unfinished = pa.concat_batches(late_parts)
    yield unfinished


def _continue_visits(unfinished: pa.RecordBatch, parts: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
    """The parts, of which some now start in an unfinished visit, and the positions of those visits."""
    if not len(unfinished):
        return parts, np.zeros(0, int)
    earlier = np.asarray(pc.index_in(parts["user"], unfinished["user"]).fill_null(-1))
    goes_on = (earlier >= 0) & (np.asarray(parts["start"]) - np.asarray(unfinished["end"])[earlier] <= IDLE)
    before = unfinished.take(pa.array(earlier, mask=~goes_on))
    joined = {name: parts[name] for name in parts.column_names}
    for name in ("start", "landing_page", "channel", "source"):
        joined[name] = pc.if_else(goes_on, before[name], parts[name])
    joined["views"] = pc.add(parts["views"], before["views"].fill_null(0))
    return pa.record_batch(joined), earlier[goes_on]


def _as_visits(parts: pa.RecordBatch, own_hosts: set[str]) -> pa.RecordBatch:
    """A host may have been found to be the site's own after a day was stored."""
    visits = {name: parts[name] for name in parts.column_names}
    visits["channel"], visits["source"] = origins(parts["channel"], parts["source"], own_hosts)
    for name in ("start", "end"):
        visits[name] = pa.array(np.asarray(parts[name]) // SECOND)
    return pa.record_batch(visits).select(VISITS.schema.names).cast(VISITS.schema)
