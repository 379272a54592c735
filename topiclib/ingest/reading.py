"""The first step: workers read the planned files, and apply the rules that need only one line."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.core.visits import VIEW_EVENTS
from topiclib.engines import Dataset, add
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.formats.parquet_tables import Parquet
from topiclib.ingest.formats.records import Findings, Format, Kind, Records, Roles
from topiclib.ingest.planning.plan import Entry, Plan
from topiclib.ingest.read_tally import ReadTally, example_of
from topiclib.ingest.reasons import Reason, is_among
from topiclib.ingest.rules.applying import apply_rules, rules_for
from topiclib.ingest.rules.options import Options
from topiclib.ingest.sources.splits import Split

RECORD_BITS = 26  # a row's `order` is its split's start, followed by its place in the split

_NOT_ROWS = (Reason.HEADER, Reason.BETWEEN_ROWS, Reason.EMPTY_LINE)


class AmbiguousDates(InputError):
    pass


class _Reading(NamedTuple):
    """How one file is read."""

    format: Format
    roles: Roles
    date_order: str


class _Task(NamedTuple):
    readings: Mapping[int, _Reading]
    options: Options
    is_dry_run: bool  # then every line is an example, which only a sample can afford


def read(
    engine: IngestEngine, plan: Plan, options: Options, settings: Settings, is_dry_run: bool
) -> tuple[Dataset[Batch], ReadTally]:
    """A file is read again if the whole of it shows what its start did not. Its entry in the plan changes."""
    readings = {
        source: _Reading(entry.format, entry.format.roles, entry.date_order)
        for source, entry in plan.to_read.items()
    }
    rows, tally = _read_once(engine, plan, _Task(readings, options, is_dry_run))
    revised = {}
    for source, entry in plan.to_read.items():
        reading = _revise(source, entry, tally, settings)
        if reading != readings[source]:
            revised[source] = reading
            plan.to_read[source] = entry._replace(format=reading.format, date_order=reading.date_order)
    if revised:
        revised_rows, revised_tally = _read_once(engine, plan, _Task(revised, options, is_dry_run))
        rows = rows.filter(partial(_is_not_from, list(revised))).union(revised_rows)
        tally = add(tally.without(revised), revised_tally)
    return rows, tally


def _read_once(engine: IngestEngine, plan: Plan, task: _Task) -> tuple[Dataset[Batch], ReadTally]:
    formats = {source: reading.format for source, reading in task.readings.items()}
    return engine.read(
        partial(_read_split, task),
        {source: plan.to_read[source].file for source in formats},
        whole=[source for source, file_format in formats.items() if not file_format.is_splittable],
        binary=[source for source, file_format in formats.items() if isinstance(file_format, Parquet)],
    )


def _revise(source: int, entry: Entry, tally: ReadTally, settings: Settings) -> _Reading:
    """How a file should be read, in the light of all of it."""
    date_order = entry.date_order
    dates = {orders: examples for (position, orders), examples in tally.dates.items() if position == source}
    if settings.input.date_order == "auto" and dates:
        date_order = proven_order(entry.file.path, dates)
    file_format = entry.format.revised(entry.file, tally.findings[source,], settings)
    roles = file_format.roles
    if tally.view_events.get((source,)) and _counts_every_event(roles):
        roles = replace(roles, filters={**roles.filters, "event": VIEW_EVENTS})
    return _Reading(file_format, roles, date_order)


def _counts_every_event(roles: Roles) -> bool:
    """Whether it is a plain table in which neither its start nor input.where has chosen among the events."""
    if roles.vendor or "event" not in roles.paths:
        return False
    return all(roles.paths[field] != roles.paths["event"] for field in roles.filters)


def proven_order(path: object, dates: Mapping[frozenset[str], list[str]]) -> str:
    """The one order in which all of a file's dates can be read. `dates` has examples by their orders."""
    possible = frozenset.intersection(*dates)
    if len(possible) == 1:
        return min(possible)
    example = min(map(min, dates.values()))
    choices = sorted(possible) or ["day-first", "month-first"]
    if not possible:
        examples = " and ".join(repr(min(texts)) for texts in sorted(dates.values())[:3])
        doubt = f"its dates are in more than one order, as in {examples}"
    elif "month-first" in possible:
        doubt = f"in dates such as {example!r}, day and month could be swapped"
    else:
        doubt = f"in dates such as {example!r}, the year could be the first number or the last"
    raise AmbiguousDates(f"{path}: {doubt}; set input.date_order to {' or '.join(choices)}")


# The rest runs in the workers.


def _is_not_from(sources: list[int], rows: Batch) -> bool:
    """A batch that has just been read is from a single source."""
    return rows["source"][0].as_py() not in sources


def _read_split(task: _Task, split: Split) -> Iterator[Batch | ReadTally]:
    file_format, roles, date_order = task.readings[split.source]
    rules = rules_for(task.options)
    tally = ReadTally.empty()
    findings = Findings()
    n_records = 0
    for records in _without_collector(file_format.read(split, findings)):
        output = apply_rules(rules, records, roles, date_order)
        tally.note_lines(split.source, records, output, task.is_dry_run)
        tally.note_fields(split.source, records, roles)
        tally.note_views(split.source, records, output, roles)

        places = (
            n_records + np.arange(len(records.faults)) if records.positions is None else records.positions
        )
        n_records += len(records.faults)
        has_order = (np.asarray(output.rows["time"]) != 0) & (roles.kind is not Kind.TEXT)
        rows = columns.with_columns(
            output.rows,
            source=np.full(len(output.rows), split.source, np.int32),
            order=((split.start << RECORD_BITS) + places[output.records]) * has_order,
        )
        if task.is_dry_run:
            examples = [
                example_of(records, position) if position >= 0 else None for position in output.records
            ]
            rows = columns.with_columns(rows, example=columns.text(examples))
        if roles.kind is Kind.TEXT and "user" not in roles.paths:
            rows_before = tally.table_rows.get((split.source, split.start), 0)
            is_row = ~is_among(records.faults, _NOT_ROWS)
            tally.table_rows.put((split.source, split.start), int(is_row.sum()))
            numbers = (rows_before + np.cumsum(is_row))[output.records]
            rows = columns.with_columns(rows, split=np.full(len(rows), split.start), number=numbers)
        elif roles.kind is Kind.LOG and len(rows):
            rows = _sum_other_lines(rows)
        if len(rows):
            tally.note_requests(split.source, rows)
            yield columns.compact(rows)
    tally.findings[split.source,] = findings
    yield tally


def _without_collector(batches: Iterator[Records]) -> Iterator[Records]:
    """Lines make millions of small objects and no cycle. Collecting garbage would take half the time."""
    while True:
        gc.disable()
        try:
            records = next(batches, None)
        finally:
            gc.enable()
        if records is None:
            return
        yield records


def _sum_other_lines(rows: Batch) -> Batch:
    """Adds up the lines that can never be views."""
    is_itemised = np.asarray(rows["line"]) != 0
    return columns.concat_rows([rows.filter(is_itemised), requests.sum_duplicates(rows.filter(~is_itemised))])
