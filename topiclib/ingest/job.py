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
from topiclib.ingest.accounting import line_counts, rejects, robot_groups, warnings
from topiclib.ingest.accounting.line_counts import IngestResult
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting import (
    comparing,
    days,
    documents,
    learning,
    overlaps,
    removals,
    respelling,
    titles,
)
from topiclib.ingest.counting.filtering import RequestFilter
from topiclib.ingest.counting.policy import SourcePolicy
from topiclib.ingest.counting.tables import BucketCounter, CountTally
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.formats.logs import Log
from topiclib.ingest.formats.records import Kind
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.read_tally import ReadTally
from topiclib.ingest.reasons import Reason
from topiclib.ingest.robots.site import SiteKnowledge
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
    options = _options(plan, settings, key, write.manifest.phrases, _forgotten(write))
    rows, read = _read(engine, plan, settings, options, is_dry_run=False)
    if failure := rejects.failure_message(line_counts.count_lines(plan, read), settings.input.max_rejected):
        raise InputError(failure)

    new_rows = read.requests_by_day()
    stored_days = write.manifest.days | write.manifest.days_of(REQUESTS.name)
    stored_rows = Counter({day: stored.rows for day, stored in stored_days.items()})
    first_day = retention.first_day_to_keep(new_rows | stored_rows, settings.retention.days)
    expired_days = sorted(day for day in {*new_rows, *write.manifest.days} if day < first_day)
    retention.drop_before(write, first_day)
    for source in plan.sources:
        source.days = [day for day in source.days if day >= first_day]
        source.tombstones = [day for day in source.tombstones if day in stored_rows and day >= first_day]

    reread_days = {day for source in plan.reread.values() for day in (*source.days, *source.tombstones)}
    touched = {day for day in {*new_rows, *reread_days} if day >= first_day}
    # A night may add no view to what is counted already, unless it takes the place of earlier views.
    is_beside_earlier_input = bool(plan.n_known or touched & stored_rows.keys())
    needs_views = not is_beside_earlier_input or any(source.days for source in plan.reread.values())
    touched |= learning.days_to_judge_again(write.manifest, new_rows)

    counted = CountTally.empty()
    site = SiteKnowledge()
    notes: list[str] = []
    if new_rows or touched:
        rows = rows.flat_map(_request_filter(plan, options, first_day))
        sizes = {day: new_rows[day] for day in touched or new_rows}
        buckets = days.shuffle_requests(engine, write, plan.sources, rows, sizes, settings.users.with_agent)
        if any(isinstance(entry.format, Log) and entry.format.wrapped for entry in plan.to_read.values()):
            buckets = buckets.flat_map(days.rehash_wrapped_lines)
        respeller = respelling.Respeller.of(plan)
        if respeller.sources and touched & stored_rows.keys():
            buckets = buckets.flat_map(respeller)
        policy, notes = _source_policy(plan, buckets)
        site = learning.learn_site(engine, write, buckets, policy, plan.sources, touched, read.site_hosts())
        counted = days.store(write, buckets, _counter(plan, policy, site), touched, plan.sources)
        write.manifest = learning.record(write.manifest, site, touched)
        with_titles = [entry.source for entry in plan.to_read.values() if "title" in entry.format.roles.paths]
        if with_titles:
            titles.add(engine, write, with_titles)
    for entry in plan.to_read.values():
        source = entry.source
        fully_removed_days = {*source.tombstones} - {*source.days}
        source.removed = sorted({*source.removed, *fully_removed_days})

    result = _result(plan, read, counted, site, settings, key)
    if needs_views and (failure := no_views(result)):
        raise InputError(failure)
    result.dropped = expired_days
    result.notes += dict.fromkeys(notes)
    line_counts.store(write, plan.sources, result.entries, counted.lines, rejects.sample(result.entries))
    return result


def dry_run(engine: IngestEngine, plan: Plan, settings: Settings) -> tuple[IngestResult, CountTally]:
    """Judges the files by themselves, with no pseudonyms, and stores nothing."""
    options = _options(plan, settings, b"", (), NOBODY)
    rows, read = _read(engine, plan, settings, options, is_dry_run=True)
    counted = CountTally.empty()
    site = SiteKnowledge()
    if new_rows := read.requests_by_day():
        rows = rows.flat_map(_request_filter(plan, options, dt.date.min))
        buckets = days.shuffle_requests(engine, None, plan.sources, rows, new_rows)
        policy, _ = _source_policy(plan, buckets)
        site = learning.learn_site(engine, None, buckets, policy, plan.sources, new_rows, read.site_hosts())
        counted = buckets.sum(_counter(plan, policy, site).tally) or counted
    return _result(plan, read, counted, site, settings, b""), counted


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
    holders = {positions[source.counted_in] for source in gone}  # a copy's rows are stored under another's id
    buckets = days.shuffle_requests(engine, write, sources, None, dict.fromkeys(touched, 0), with_agents=True)
    on_those_days = {position for position, source in enumerate(sources) if touched.intersection(source.days)}
    related = set(holders)
    if on_those_days - holders:
        selection = comparing.RowSelection.VIEWS
        for pair in comparing.pairs_with_shared_rows(
            buckets, SourcePolicy.of(sources), on_those_days, selection
        ):
            if holders.intersection(pair):
                related.update(pair)

    for source in gone:
        holder = sources[positions[source.counted_in]]
        source.removed = sorted({*source.removed, *touched.intersection(holder.days)})
        holder.removed_whole = whole
        if holder.has_counts_alone:
            holder.barred = holder.removed
    policy = SourcePolicy.of(sources)
    site = learning.learn_site(engine, write, buckets, policy, sources, touched, set())
    counter = BucketCounter([source.id for source in sources], (), policy, site, catalogue.tables(Home.DAYS))
    counted = days.store(write, buckets, counter, touched, sources)
    write.manifest = learning.record(write.manifest, site, touched)
    titles.rebuild(engine, write, sources)
    line_counts.store(write, sources, [], counted.lines, [])

    for (position, reason), n_lines in counted.lines.items():
        if reason is Reason.REPLACED and n_lines:
            related.add(position)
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


def _forgotten(write: Transaction) -> Forgotten:
    marks = frozenset((mark, day_number(until)) for mark, until in erased.forgotten_hashes(write).items())
    return Forgotten(erased.marking_key(write), marks) if marks else NOBODY


def _options(
    plan: Plan, settings: Settings, key: bytes, phrases: Sequence[str], forgotten: Forgotten
) -> Options:
    has_text = any(entry.format.roles.kind is Kind.TEXT for entry in plan.to_read.values())
    return Options(
        timezone=settings.input.timezone,
        views=settings.views,
        robots=settings.robots,
        users=settings.users,
        pages=settings.pages,
        text=settings.text,
        stop_words=words.stop_words(settings.text.stop_words if has_text else "none"),
        key=key,
        phrases=tuple(phrases if settings.text.phrases else ()),
        forgotten=forgotten,
    )


def _read(
    engine: IngestEngine, plan: Plan, settings: Settings, options: Options, is_dry_run: bool
) -> tuple[Dataset[Batch], ReadTally]:
    """Reads the planned files, and notes each one's days and times in its source."""
    rows, tally = reading.read(engine, plan, options, settings, is_dry_run)
    rejects.check_nothing_is_misread(line_counts.count_lines(plan, tally))
    for position, entry in plan.to_read.items():
        entry.source.span = list(tally.spans.get((position,), ()))
        entry.source.precision = tally.precision(position)
        entry.source.days = []
        entry.source.tombstones = []
    for position, day in sorted(tally.requests):
        plan.sources[position].days.append(day_of(day))
    if tally.table_rows:
        rows = documents.assign_ids(rows, tally.table_rows, plan)
    return rows, tally


def _request_filter(plan: Plan, options: Options, first_day: dt.date) -> RequestFilter:
    return RequestFilter(
        options.users,
        options.key,
        prefixes={
            position: [entry.source.id_prefix, *entry.source.former_prefixes]
            for position, entry in plan.to_read.items()
            if entry.source.id_prefix
        },
        first_day=day_number(first_day),
        forgotten=dict(options.forgotten.marks),
        marking_key=options.forgotten.key,
    )


def _source_policy(plan: Plan, buckets: Dataset[Batch]) -> tuple[SourcePolicy, list[str]]:
    """Decides how the new files relate to the others. Also returns what a user should know of that."""
    tombstone_filters, corrections = removals.find_tombstone_filters(buckets, plan)
    current_policy = partial(SourcePolicy.of, plan.sources, list(plan.reread), tombstone_filters)
    replacements = overlaps.resolve(buckets, plan, current_policy)
    return current_policy(), corrections + replacements


def _counter(plan: Plan, policy: SourcePolicy, site: SiteKnowledge) -> BucketCounter:
    texts = [position for position, entry in plan.to_read.items() if entry.format.roles.kind is Kind.TEXT]
    return BucketCounter(
        [source.id for source in plan.sources], texts, policy, site, catalogue.tables(Home.DAYS)
    )


def _result(
    plan: Plan, read: ReadTally, counted: CountTally, site: SiteKnowledge, settings: Settings, key: bytes
) -> IngestResult:
    result = line_counts.count_lines(plan, read, counted)
    result.notes += robot_groups.notes(read, counted, site, key)
    result.warnings += warnings.find(plan, read, counted, result, settings)
    return result
