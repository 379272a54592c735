"""The first step: workers read the planned files, and apply the rules that need only one line."""

from __future__ import annotations

import gc
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.core.time_units import DAY, MINUTE, SECOND
from topiclib.engines import Dataset, add
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Groups, map_distinct
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.formats.parquet_tables import Parquet
from topiclib.ingest.formats.placeholders import is_missing
from topiclib.ingest.formats.records import Findings, Format, Kind, Records, Roles
from topiclib.ingest.limits import VALUE_CHARACTERS
from topiclib.ingest.planning.plan import Entry, Plan
from topiclib.ingest.reasons import REASONS, REFUSED, REJECTED, Reason, is_among
from topiclib.ingest.rules import times
from topiclib.ingest.rules.applying import RuleOutput, rules_for
from topiclib.ingest.rules.options import Options
from topiclib.ingest.rules.users import KnownBy
from topiclib.ingest.sources.splits import Split
from topiclib.ingest.tallies import EXAMPLES, Divisors, Examples, Spans, Sums, TopCounts

EXAMPLE_CHARACTERS = 300

_NOT_ROWS = (Reason.HEADER, Reason.BETWEEN_ROWS, Reason.EMPTY_LINE)
_UNITS = (DAY, MINUTE, SECOND, 1000, 1)
_HAS_SECONDS = r"\d:\d\d:\d\d|^[\d.]{9,}$"  # on a clock, or since 1970


class AmbiguousDates(InputError):
    pass


class ReadTally(NamedTuple):
    """What reading has found. Each key starts with a source's position in the plan."""

    lines: Sums  # by (source, reason), of the lines that have become no request
    examples: Examples  # likewise
    requests: Sums  # by (source, day)
    table_rows: Sums  # by (source, a split's start), to number documents
    spans: Spans  # by (source,), of the times
    divisors: Divisors  # likewise
    with_seconds: Sums  # by (source,), the records whose time is written with any
    dates: Examples  # by (source, the orders in which they can be read)
    findings: Sums  # by (source,)
    visitors: TopCounts  # by (source, how they are known): views by name, and in all under ""
    with_agents: Sums  # by (source,), the records that have one
    parameters: TopCounts  # by (source,): views by a page and a pair of its query that is left out

    @classmethod
    def empty(cls) -> ReadTally:
        return cls._make(kind() for kind in get_type_hints(cls).values())

    def precision(self, source: int) -> int:
        """The unit of a source's times. A few that have seconds can all be whole minutes by chance."""
        unit = self.divisors.get((source,), 0)
        return SECOND if unit == MINUTE and self.with_seconds[source,] else unit

    def without(self, sources: Mapping[int, Any]) -> ReadTally:
        kept: Any = (type(one)({key: one[key] for key in one if key[0] not in sources}) for one in self)
        return ReadTally(*kept)


class _Task(NamedTuple):
    formats: Mapping[int, tuple[Format, str]]  # and the order of their dates
    options: Options
    shows_all: bool  # whether every line is an example, which only a sample can afford


def read(
    engine: IngestEngine, plan: Plan, options: Options, settings: Settings, shows_all: bool
) -> tuple[Dataset[Batch], ReadTally]:
    """A file is read again if the whole of it shows what its start did not. Its entry in the plan changes."""
    rows, tally = _read_once(engine, plan.to_read, options, shows_all)
    revised = {number: _revised(number, entry, tally, settings) for number, entry in plan.to_read.items()}
    if revised := {number: entry for number, entry in revised.items() if entry != plan.to_read[number]}:
        plan.to_read.update(revised)
        more_rows, more = _read_once(engine, revised, options, shows_all)
        rows = rows.filter(partial(_is_not_from, list(revised))).union(more_rows)
        tally = add(tally.without(revised), more)
    return rows, tally


def _read_once(
    engine: IngestEngine, entries: Mapping[int, Entry], options: Options, shows_all: bool
) -> tuple[Dataset[Batch], ReadTally]:
    task = _Task(
        {number: (one.format, one.date_order) for number, one in entries.items()}, options, shows_all
    )
    return engine.read(
        partial(_read_split, task),
        {number: one.file for number, one in entries.items()},
        whole=[number for number, one in entries.items() if not one.format.is_splittable],
        binary=[number for number, one in entries.items() if isinstance(one.format, Parquet)],
    )


def _revised(number: int, entry: Entry, tally: ReadTally, settings: Settings) -> Entry:
    dates = {orders: examples for (source, orders), examples in tally.dates.items() if source == number}
    if settings.input.date_order == "auto" and dates:
        entry = entry._replace(date_order=proven_order(entry.file.path, dates))
    return entry._replace(format=entry.format.revised(entry.file, tally.findings[number,], settings))


def proven_order(path: object, dates: Mapping[frozenset[str], list[str]]) -> str:
    possible = frozenset.intersection(*dates)
    if len(possible) == 1:
        return min(possible)
    example = min(map(min, dates.values()))
    choices = sorted(possible) or ["day-first", "month-first"]
    if not possible:
        examples = " and ".join(repr(min(one)) for one in sorted(dates.values())[:3])
        doubt = f"its dates are in more than one order, as in {examples}"
    elif "month-first" in possible:
        doubt = f"in dates such as {example!r}, day and month could be swapped"
    else:
        doubt = f"in dates such as {example!r}, the year could be the first number or the last"
    raise AmbiguousDates(f"{path}: {doubt}; set input.date_order to {' or '.join(choices)}")


def _is_not_from(sources: list[int], rows: Batch) -> bool:
    """A batch that has just been read is from a single source."""
    return rows["source"][0].as_py() not in sources


def _read_split(task: _Task, split: Split) -> Iterator[Batch | ReadTally]:
    file_format, order = task.formats[split.source]
    roles = file_format.roles
    rules = rules_for(task.options)
    tally = ReadTally.empty()
    findings = Findings()
    for records in _without_collector(file_format.read(split, findings)):
        applied = rules.apply(records, roles, order)
        rows = columns.with_columns(applied.rows, source=np.full(len(applied.rows), split.source, np.int32))
        _note_lines(tally, split.source, records, applied, task.shows_all)
        _note_signs(tally, split.source, records, applied, roles)
        if task.shows_all:
            shown = [_example(records, at) if at >= 0 else None for at in applied.records]
            rows = columns.with_columns(rows, example=columns.text(shown))
        if roles.kind is Kind.TEXT and "user" not in roles.paths:
            before = tally.table_rows.get((split.source, split.start), 0)
            is_row = ~is_among(records.faults, _NOT_ROWS)
            tally.table_rows.put((split.source, split.start), int(is_row.sum()))
            numbers = (before + np.cumsum(is_row))[applied.records]
            rows = columns.with_columns(rows, split=np.full(len(rows), split.start), number=numbers)
        elif roles.kind is Kind.LOG and len(rows):
            rows = _thinned(rows)
        if len(rows):
            _note_rows(tally, split.source, rows)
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


def _thinned(rows: Batch) -> Batch:
    """Lines that can never be views are added up."""
    is_single = np.asarray(rows["line"]) != 0
    return columns.concat_rows([rows.filter(is_single), requests.sum_duplicates(rows.filter(~is_single))])


def _note_lines(
    tally: ReadTally, source: int, records: Records, applied: RuleOutput, shows_all: bool
) -> None:
    is_settled = np.ones(len(applied.reasons), bool)
    is_settled[applied.records[applied.records >= 0]] = False
    for code in np.flatnonzero(np.bincount(applied.reasons[is_settled])):
        reason = REASONS[code]
        own = np.flatnonzero(is_settled & (applied.reasons == code))
        tally.lines.put((source, reason), int(records.lines[own].sum()))
        if shows_all or reason in REJECTED | REFUSED:
            tally.examples.put(
                (source, reason), sorted({_example(records, at) for at in own[: 100 * EXAMPLES]})[:EXAMPLES]
            )


def _note_signs(tally: ReadTally, source: int, records: Records, applied: RuleOutput, roles: Roles) -> None:
    """Tallies whatever may call for another reading, or for a warning."""
    is_numeric = columns.match_regex(records["time"], times.MAY_BE_NUMERIC) & (records.faults == 0)
    for text in map_distinct(lambda text: text, columns.keep_where(records["time"], is_numeric)).values:
        if text and (orders := times.possible_date_orders(text, pads_months_alone=roles.vendor == "Moodle")):
            tally.dates.put((source, orders), [text[:VALUE_CHARACTERS]])
    tally.with_seconds.put((source,), int(columns.match_regex(records["time"], _HAS_SECONDS).sum()))
    has_agent = map_distinct(lambda agent: not is_missing(agent), records["agent"]).numbers(bool)
    tally.with_agents.put((source,), int(has_agent.sum()))
    if pages := applied.pages:
        views = np.bincount(pages.indices, applied.reasons == 0, len(pages.values)).astype(int).tolist()
        unkept = Counter[str]()
        for page, count in zip(pages.values, views, strict=True):
            for pair in page.dropped_pairs if count else ():
                unkept[f"{page.name}?{pair}"] += count
        tally.parameters.put((source,), unkept)
    if visitors := applied.visitors:
        views = np.bincount(visitors.indices, applied.reasons == 0, len(visitors.values))
        found = {way: Counter[str]() for way in KnownBy}
        for visitor, count in zip(visitors.values, views.astype(int).tolist(), strict=True):
            if count:
                for name in {"", visitor.display_name or ""}:
                    found[visitor.known_by][name] += count
        for way, names in found.items():
            tally.visitors.put((source, way), names)


def _note_rows(tally: ReadTally, source: int, rows: Batch) -> None:
    day = np.asarray(rows["day"])
    days = Groups(day)
    for number, count in zip(
        day[days.representatives()].tolist(), days.sums(np.ones(len(day))).tolist(), strict=True
    ):
        tally.requests.put((source, number), count)
    if len(time := np.asarray(rows["time"])[np.asarray(rows["reason"]) == Reason.VIEW.code]):
        tally.spans.put((source,), (int(time.min()), int(time.max())))
        tally.divisors.put((source,), next(unit for unit in _UNITS if not (time % unit).any()))


def _example(records: Records, at: int) -> str:
    """The line, or else the fields that tell most."""
    if raw := records.raw[at]:
        return str(raw[: 4 * EXAMPLE_CHARACTERS].decode(errors="replace")[:EXAMPLE_CHARACTERS])
    names = (name for name in ("time", "user", "page", "text", "count") if name in records.fields)
    return " | ".join(filter(None, (records[name][at].as_py() for name in names)))[:EXAMPLE_CHARACTERS]
