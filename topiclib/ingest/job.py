"""The steps of an ingest, from a plan to a changed workspace. They are the same on both engines."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Sequence

from topiclib.corpus.dates import day_number, day_of
from topiclib.errors import InputError
from topiclib.ingest import reading
from topiclib.ingest.accounting import line_counts, rejects, warnings
from topiclib.ingest.accounting.line_counts import Ingested
from topiclib.ingest.counting import days, documents, overlaps, tables, votes
from topiclib.ingest.counting.admitting import RequestFilter
from topiclib.ingest.counting.tables import Counting
from topiclib.ingest.counting.verdicts import OverlapRules, Replacement
from topiclib.ingest.engines.base import IngestEngine, Rows
from topiclib.ingest.formats.records import Kind
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules import words
from topiclib.ingest.rules.applying import Options
from topiclib.ingest.sources.plan import Plan
from topiclib.settings import Settings
from topiclib.storage import erased, retention
from topiclib.storage.manifest import Source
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


def ingest(engine: IngestEngine, write: Transaction, plan: Plan, settings: Settings) -> Ingested:
    key = b"" if settings.users.pseudonymize == "none" else write.secret
    rows, read = _read(engine, plan, settings, key, write.manifest.phrases, shows_all=False)
    if cause := rejects.too_many(line_counts.of_reading(plan, read), settings.input.max_rejected):
        raise InputError(cause)

    new_rows = _by_day(read)
    held = {day: one.rows for day, one in (write.manifest.days | write.manifest.requests).items()}
    first = retention.first_kept(new_rows | Counter(held), settings.retention.days)
    dropped = sorted(day for day in {*new_rows, *write.manifest.days} if day < first)
    retention.drop_before(write, first)
    touched = {
        day for day in (*new_rows, *(day for source in plan.replaced for day in source.days)) if day >= first
    }
    goes_on = bool(plan.known or touched & held.keys()) and not any(source.days for source in plan.replaced)

    judged = tables.CountTally.empty()
    if new_rows or touched:
        sizes = {day: new_rows[day] for day in touched or new_rows}
        rows = rows.map(_gate(write, plan, settings, key, first))
        buckets = days.gathered(engine, write, plan.sources, rows, sizes, settings.users.with_agent)
        counting = _counting(plan, buckets, read, settings)
        judged = days.store(write, buckets, counting, touched, plan.sources)
        filled = {role for entry in plan.to_read.values() for role in entry.format.roles.places}
        if "title" in filled:
            votes.store_titles(engine, write, buckets, counting, new_rows.total())
        if "label" in filled or (write.manifest.document_labels and touched & held.keys()):
            votes.store_labels(engine, write, buckets, counting, touched, plan.sources)

    result = _result(plan, read, judged, settings)
    if not goes_on and (cause := no_views(result)):
        raise InputError(cause)
    result.dropped = dropped
    line_counts.store(
        write, plan.sources, plan.replaced, result.entries, judged.lines, rejects.sample(result.entries)
    )
    return result


def try_out(engine: IngestEngine, plan: Plan, settings: Settings) -> tuple[Ingested, tables.CountTally]:
    """Judges the files by themselves, with no pseudonyms, and stores nothing."""
    rows, read = _read(engine, plan, settings, b"", (), shows_all=True)
    judged = None
    if new_rows := _by_day(read):
        rows = rows.map(_gate(None, plan, settings, b"", dt.date.min))
        buckets = days.gathered(engine, None, plan.sources, rows, new_rows)
        judged = buckets.sum(_counting(plan, buckets, read, settings).tally)
    judged = judged or tables.CountTally.empty()
    return _result(plan, read, judged, settings), judged


def take_out(
    engine: IngestEngine,
    write: Transaction,
    sources: list[Source],
    gone: Collection[Source],
    touched: set[dt.date],
) -> None:
    """Counts some days anew, without the lines that `gone` has on them."""
    ids, numbers = {source.id for source in gone}, list(map(day_number, touched))
    removals = [
        Replacement(at, numbers, reason=Reason.REMOVED) for at, one in enumerate(sources) if one.id in ids
    ]
    for source in gone:
        source.removed = sorted({*source.removed, *touched.intersection(source.days)})
    buckets = days.gathered(engine, write, sources, None, dict.fromkeys(touched, 0), with_agents=True)
    counting = Counting([source.id for source in sources], (), OverlapRules(removals, _adding(sources)))
    judged = days.store(write, buckets, counting, touched, sources)
    if write.manifest.document_labels:
        votes.store_labels(engine, write, buckets, counting, touched, sources)
    line_counts.store(write, sources, [], [], judged.lines, [])


def no_views(result: Ingested) -> str | None:
    """Why new input is of no use, if it has no view."""
    if any(reason in result.lines for reason in _AS_GOOD_AS_VIEWS):
        return None
    causes = (f"{lines:,} {reason.outcome} ({reason})" for reason, lines in result.lines.most_common())
    message = f"no view is left in the new input. Its lines: {', '.join(causes)}"
    if rejected := [entry for entry in result.entries if entry.reason.outcome == "rejected"]:
        return f"{message}. {rejects.explained(rejected)}"
    return ". But ".join([message, *result.warnings[:1]])


def _read(
    engine: IngestEngine, plan: Plan, settings: Settings, key: bytes, phrases: Sequence[str], shows_all: bool
) -> tuple[Rows, reading.ReadTally]:
    has_text = any(entry.format.roles.kind is Kind.TEXT for entry in plan.to_read.values())
    options = Options(
        settings.input.timezone,
        *(settings.views, settings.robots, settings.users, settings.pages, settings.text),
        words.stop_words(settings.text.stop_words if has_text else "none"),
        key,
        tuple(phrases if settings.text.phrases else ()),
    )
    rows, tally = reading.read(engine, plan, options, settings, shows_all)
    rejects.check_nothing_is_misread(line_counts.of_reading(plan, tally))
    for (number,), span in tally.spans.items():
        plan.sources[number].span = list(span)
        plan.sources[number].has_seconds = tally.with_seconds[number,] > 0
    return (documents.numbered(rows, tally.table_rows, plan) if tally.table_rows else rows), tally


def _by_day(read: reading.ReadTally) -> Counter[dt.date]:
    found = Counter[dt.date]()
    for (_, day), rows in read.requests.items():
        found[day_of(day)] += rows
    return found


def _gate(
    write: Transaction | None, plan: Plan, settings: Settings, key: bytes, first: dt.date
) -> RequestFilter:
    marks = erased.marks(write) if write else {}
    new = {number: entry.source for number, entry in plan.to_read.items()}
    return RequestFilter(
        settings.users,
        key,
        prefixes={
            number: [
                one.id_prefix,
                *(old.id_prefix for old in plan.sources if old.counted_in == one.id and old.id_prefix),
            ]
            for number, one in new.items()
            if one.id_prefix
        },
        removed={number: list(map(day_number, one.removed)) for number, one in new.items() if one.removed},
        first_day=day_number(first),
        forgotten={mark: day_number(until) for mark, until in marks.items()},
        marking_key=erased.marking_key(write) if write and marks else b"",
    )


def _counting(plan: Plan, buckets: Rows, read: reading.ReadTally, settings: Settings) -> Counting:
    own_days = {number: set(map(day_number, source.days)) for number, source in enumerate(plan.sources)}
    for number, day in read.requests:
        own_days[number].add(day)
    gone = {source.id for source in plan.replaced}
    read_anew = [
        Replacement(at, sorted(own_days.pop(at))) for at, one in enumerate(plan.sources) if one.id in gone
    ]
    corrected = overlaps.replacements(buckets, plan, own_days, settings.input.overlap)
    texts = [number for number, entry in plan.to_read.items() if entry.format.roles.kind is Kind.TEXT]
    return Counting(
        [source.id for source in plan.sources],
        texts,
        OverlapRules(read_anew + corrected, _adding(plan.sources)),
    )


def _adding(sources: list[Source]) -> list[int]:
    return [number for number, source in enumerate(sources) if source.adds]


def _result(plan: Plan, read: reading.ReadTally, judged: tables.CountTally, settings: Settings) -> Ingested:
    result = line_counts.of_reading(plan, read, judged)
    result.warnings += warnings.find(plan, read, judged, result, settings)
    return result
