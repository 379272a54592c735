"""The steps of an ingest, from a plan to a changed workspace. They are the same on both engines."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from topiclib.core import catalogue
from topiclib.core.catalogue import REQUESTS, Home
from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.corpus.dates import day_number, day_of
from topiclib.engines import Dataset
from topiclib.ingest import reading
from topiclib.ingest.accounting import line_counts, rejects, warnings
from topiclib.ingest.accounting.line_counts import IngestResult
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting import (
    comparing,
    days,
    documents,
    overlaps,
    removals,
    respelling,
    tables,
    titles,
)
from topiclib.ingest.counting.filtering import RequestFilter
from topiclib.ingest.counting.policy import SourcePolicy
from topiclib.ingest.counting.tables import BucketCounter
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.formats.logs import Log
from topiclib.ingest.formats.records import Kind
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules import words
from topiclib.ingest.rules.options import Options
from topiclib.ingest.rules.users import NOBODY, Forgotten
from topiclib.storage import erased, retention
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Transaction

# A file with such lines is understood, though it may add no view.
_AS_GOOD_AS_VIEWS = (
    Reason.VIEW,
    Reason.REPEATED,
    Reason.REPLACED,
    Reason.FORGOTTEN,
    Reason.REMOVED,
    Reason.TOO_OLD,
    Reason.RANGE,
    Reason.UNFINISHED,
)


def ingest(engine: IngestEngine, write: Transaction, plan: Plan, settings: Settings) -> IngestResult:
    key = b"" if settings.users.pseudonymize == "none" else write.secret
    rows, read = _read(
        engine, plan, settings, key, write.manifest.phrases, shows_all=False, forgotten=_forgotten(write)
    )
    if cause := rejects.failure_message(line_counts.count_lines(plan, read), settings.input.max_rejected):
        raise InputError(cause)

    new_rows = _by_day(read)
    stored = write.manifest.days | write.manifest.days_of(REQUESTS.name)
    held = {day: one.rows for day, one in stored.items()}
    first = retention.first_day_to_keep(new_rows | Counter(held), settings.retention.days)
    dropped = sorted(day for day in {*new_rows, *write.manifest.days} if day < first)
    retention.drop_before(write, first)
    earlier_days = {day for before in plan.reread.values() for day in (*before.days, *before.tombstones)}
    touched = {day for day in {*new_rows, *earlier_days} if day >= first}
    goes_on = bool(plan.n_known or touched & held.keys()) and not any(
        before.days for before in plan.reread.values()
    )

    judged = tables.CountTally.empty()
    said: list[str] = []
    for source in plan.sources:
        source.days = [day for day in source.days if day >= first]
        source.tombstones = [day for day in source.tombstones if day in held and day >= first]
    if new_rows or touched:
        sizes = {day: new_rows[day] for day in touched or new_rows}
        rows = rows.flat_map(_gate(write, plan, settings, key, first))
        buckets = days.shuffle_requests(engine, write, plan.sources, rows, sizes, settings.users.with_agent)
        if any(isinstance(entry.format, Log) and entry.format.wrapped for entry in plan.to_read.values()):
            buckets = buckets.flat_map(days.rehash_wrapped_lines)
        if (respeller := respelling.Respeller.of(plan)).sources and touched & held.keys():
            buckets = buckets.flat_map(respeller)
        counting, said = _counting(plan, buckets)
        judged = days.store(write, buckets, counting, touched, plan.sources)
        if with_titles := [one.source for one in plan.to_read.values() if "title" in one.format.roles.paths]:
            titles.add(engine, write, with_titles)
    for entry in plan.to_read.values():
        source = entry.source
        source.removed = sorted({*source.removed, *({*source.tombstones} - {*source.days})})

    result = _result(plan, read, judged, settings)
    if not goes_on and (cause := no_views(result)):
        raise InputError(cause)
    result.dropped = dropped
    result.notes += dict.fromkeys(said)
    line_counts.store(write, plan.sources, result.entries, judged.lines, rejects.sample(result.entries))
    return result


def dry_run(engine: IngestEngine, plan: Plan, settings: Settings) -> tuple[IngestResult, tables.CountTally]:
    """Judges the files by themselves, with no pseudonyms, and stores nothing."""
    rows, read = _read(engine, plan, settings, b"", (), shows_all=True)
    judged = None
    if new_rows := _by_day(read):
        rows = rows.flat_map(_gate(None, plan, settings, b"", dt.date.min))
        buckets = days.shuffle_requests(engine, None, plan.sources, rows, new_rows)
        counting, _ = _counting(plan, buckets)
        judged = buckets.sum(counting.tally)
    judged = judged or tables.CountTally.empty()
    return _result(plan, read, judged, settings), judged


def remove_sources(
    engine: IngestEngine,
    write: Transaction,
    sources: list[Source],
    gone: Collection[Source],
    touched: set[dt.date],
    whole: bool,
) -> list[Source]:
    """Counts some days anew without the files that are `gone`, which may be removed `whole`.

    Returns the other sources that hold some of the same views, or that count again in their place.
    """
    positions = {source.id: position for position, source in enumerate(sources)}
    holders = {positions[source.counted_in] for source in gone}
    buckets = days.shuffle_requests(engine, write, sources, None, dict.fromkeys(touched, 0), with_agents=True)
    on_those_days = {at for at, source in enumerate(sources) if touched.intersection(source.days)}
    pairs = []
    if on_those_days - holders:
        pairs = comparing.pairs_with_shared_rows(
            buckets, SourcePolicy.of(sources), on_those_days, comparing.RowSelection.VIEWS
        )
    related = {one for pair in pairs if holders.intersection(pair) for one in pair}

    for source in gone:
        holder = sources[positions[source.counted_in]]
        source.removed = sorted({*source.removed, *touched.intersection(holder.days)})
        holder.removed_whole = whole
        if holder.has_counts_alone:
            holder.barred = holder.removed
    counting = BucketCounter(
        [source.id for source in sources], (), SourcePolicy.of(sources), catalogue.tables(Home.DAYS)
    )
    judged = days.store(write, buckets, counting, touched, sources)
    titles.rebuild(engine, write, sources)
    line_counts.store(write, sources, [], judged.lines, [])

    related |= holders | {
        at for (at, reason), lines in judged.lines.items() if reason is Reason.REPLACED and lines
    }
    return [
        source
        for source in sources
        if positions[source.counted_in] in related
        and (touched - {*source.removed}).intersection(sources[positions[source.counted_in]].days)
    ]


def no_views(result: IngestResult) -> str | None:
    """Why new input is of no use, if it has no view."""
    if any(reason in result.lines for reason in _AS_GOOD_AS_VIEWS):
        return None
    causes = (f"{lines:,} {reason.outcome} ({reason})" for reason, lines in result.lines.most_common())
    message = f"no view is left in the new input. Its lines: {', '.join(causes)}"
    if rejected := [entry for entry in result.entries if entry.reason.outcome == "rejected"]:
        return f"{message}. {rejects.explain(rejected)}"
    return ". But ".join([message, *result.warnings[:1]])


def _read(
    engine: IngestEngine,
    plan: Plan,
    settings: Settings,
    key: bytes,
    phrases: Sequence[str],
    shows_all: bool,
    forgotten: Forgotten = NOBODY,
) -> tuple[Dataset[Batch], reading.ReadTally]:
    has_text = any(entry.format.roles.kind is Kind.TEXT for entry in plan.to_read.values())
    options = Options(
        settings.input.timezone,
        *(settings.views, settings.robots, settings.users, settings.pages, settings.text),
        words.stop_words(settings.text.stop_words if has_text else "none"),
        key,
        tuple(phrases if settings.text.phrases else ()),
        forgotten,
    )
    rows, tally = reading.read(engine, plan, options, settings, shows_all)
    rejects.check_nothing_is_misread(line_counts.count_lines(plan, tally))
    for position, entry in plan.to_read.items():
        entry.source.span = list(tally.spans.get((position,), ()))
        entry.source.precision = tally.precision(position)
        entry.source.days = []
        entry.source.tombstones = []
    for position, day in sorted(tally.requests):
        plan.sources[position].days.append(day_of(day))
    return (documents.assign_ids(rows, tally.table_rows, plan) if tally.table_rows else rows), tally


def _by_day(read: reading.ReadTally) -> Counter[dt.date]:
    found = Counter[dt.date]()
    for (_, day), rows in read.requests.items():
        found[day_of(day)] += rows
    return found


def _forgotten(write: Transaction) -> Forgotten:
    marks = frozenset((mark, day_number(until)) for mark, until in erased.forgotten_hashes(write).items())
    return Forgotten(erased.marking_key(write), marks) if marks else NOBODY


def _gate(
    write: Transaction | None, plan: Plan, settings: Settings, key: bytes, first: dt.date
) -> RequestFilter:
    marks = erased.forgotten_hashes(write) if write else {}
    return RequestFilter(
        settings.users,
        key,
        prefixes={
            position: [source.id_prefix, *source.former_prefixes]
            for position, (source, *_) in plan.to_read.items()
            if source.id_prefix
        },
        first_day=day_number(first),
        forgotten={mark: day_number(until) for mark, until in marks.items()},
        marking_key=erased.marking_key(write) if write and marks else b"",
    )


def _counting(plan: Plan, buckets: Dataset[Batch]) -> tuple[BucketCounter, list[str]]:
    """Settles how the new files stand to the others. Also returns what a user should know of that."""
    kept_out, corrections = removals.find_tombstone_filters(buckets, plan)
    standing = partial(SourcePolicy.of, plan.sources, list(plan.reread), kept_out)
    replacements = overlaps.resolve(buckets, plan, standing)
    texts = [position for position, entry in plan.to_read.items() if entry.format.roles.kind is Kind.TEXT]
    counting = BucketCounter(
        [source.id for source in plan.sources], texts, standing(), catalogue.tables(Home.DAYS)
    )
    return counting, corrections + replacements


def _result(
    plan: Plan, read: reading.ReadTally, judged: tables.CountTally, settings: Settings
) -> IngestResult:
    result = line_counts.count_lines(plan, read, judged)
    result.warnings += warnings.find(plan, read, judged, result, settings)
    return result
