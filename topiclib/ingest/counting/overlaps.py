"""Decides what becomes of tables that cover the same time. docs/inputs/overlaps.md has the rule.

Logs need none of this, since a line that two of them share counts once. But a table can be exported again
with corrections, and two parts of one table can have equal rows. No decision deletes a row. Each is kept with
the newer source, and ends when that is removed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from topiclib.core.errors import InputError
from topiclib.core.formatting import pluralize, printable
from topiclib.core.time_units import DAY
from topiclib.corpus.dates import day_of
from topiclib.engines import Dataset
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting.comparing import (
    WHOLE_SPAN,
    Comparison,
    OverlapStats,
    RowSelection,
    SourcePair,
    SpanPart,
    compare,
    pairs_with_shared_rows,
)
from topiclib.ingest.counting.policy import SourcePolicy
from topiclib.ingest.planning.plan import Plan
from topiclib.storage.sources import EARLIEST, LATEST, Cover, Source

# A file repeats a source with counts alone if either has this share of the other's views.
MIN_SHARED_FRACTION = 0.9
MIN_SHARED_VIEWS = 10  # if the file is the smaller one. Fewer could agree by chance

_REMEDY = (
    "Set input.overlap to add if they are other views, to merge to count shared rows once, "
    "or to replace if the newer file corrects the older"
)


class AmbiguousOverlap(InputError):
    """Two tables have rows that may repeat, correct or add to each other, and the user must say which."""


def resolve(buckets: Dataset[Batch], plan: Plan, make_policy: Callable[[], SourcePolicy]) -> list[str]:
    """Records in the plan's sources which replace or repeat which, and refuses what is ambiguous.

    Args:
        buckets: All the requests of the days that the new sources have.
        plan: Its sources are changed in place.
        make_policy: Builds the policy from the sources as they then stand.

    Returns:
        A sentence for the user on each table that replaces another.
    """
    sources = plan.sources
    overlapping = _overlapping_sources(plan)
    tables = {position for position in overlapping if sources[position].is_table}
    exported_logs = {
        position for position in overlapping if sources[position].container in ("CSV", "Parquet")
    }
    notes = []

    pairs = list(_replacement_candidates(buckets, plan, make_policy, tables | exported_logs))
    if pairs:
        for comparison in compare(buckets, make_policy(), pairs, RowSelection.ALL):
            old = sources[comparison.pair.old]
            new = sources[comparison.pair.new]
            if _record_replacement(comparison, old, new):
                notes.append(
                    f"{printable(new.file)} replaces {_name_of_older(old, new)} "
                    "for the time that it covers, until it is removed."
                )

    pairs = list(_pairs_with_counts_alone(plan, overlapping))
    if pairs:
        for comparison in compare(buckets, make_policy(), pairs, RowSelection.ALL):
            _record_repeat(comparison, sources[comparison.pair.old], sources[comparison.pair.new])

    if len(tables) > 1:
        _refuse_ambiguous_tables(buckets, plan, make_policy(), tables)
    return notes


def _overlapping_sources(plan: Plan) -> set[int]:
    """The sources of the days on which there are both a new source and another."""
    sources_of_day = defaultdict(set)
    for position, source in enumerate(plan.sources):
        for day in source.days:
            sources_of_day[day].add(position)
    new_days = {day for entry in plan.to_read.values() for day in entry.source.days}
    shared_days = [day for day in new_days if len(sources_of_day[day]) > 1]
    return {position for day in shared_days for position in sources_of_day[day]}


def _name_of_older(old: Source, new: Source) -> str:
    return "its earlier version" if old.file == new.file else printable(old.file)


# Tables that replace others.


def _replacement_candidates(
    buckets: Dataset[Batch], plan: Plan, make_policy: Callable[[], SourcePolicy], tables: set[int]
) -> Iterator[SourcePair]:
    """The pairs in which a new table was written over an older one, or is meant to replace it."""
    sources = plan.sources
    tables = {position for position in tables if sources[position].span}
    new_tables = sorted(tables & plan.to_read.keys())
    with_shared_rows = set()
    if any(sources[new].overlap == "replace" for new in new_tables):
        with_shared_rows = set(pairs_with_shared_rows(buckets, make_policy(), tables, RowSelection.ALL))
    overwritten_paths = {source.file for source in sources if source.is_written_over}

    for new in new_tables:
        newer = sources[new]
        is_told_to_replace = newer.overlap == "replace" and newer.is_table
        overwritten = set()
        if newer.overlap in ("auto", "replace") and newer.file in overwritten_paths:
            overwritten = _sources_only_at(plan, newer.file)
        if not is_told_to_replace and not overwritten:
            continue
        has_grown = new in plan.reread and not plan.to_read[new].is_restored
        for old in sorted(tables):
            older = sources[old]
            if old >= new or older.kind != newer.kind:
                continue
            # Files that come together, or that grow side by side, may be parts of one table.
            may_be_parts = old in plan.to_read or has_grown
            is_meant = (old, new) in with_shared_rows or newer.covers(older) or not may_be_parts
            if older.id in overwritten or (is_told_to_replace and is_meant):
                yield SourcePair.over_common_span(old, new, older, newer)


def _sources_only_at(plan: Plan, path: str) -> set[str]:
    """The ids of the sources that have lain at a path, and that lie nowhere else now."""
    elsewhere = {source.counted_in for source in plan.sources if source.stamp and source.file != path}
    return {source.counted_in for source in plan.sources if source.file == path} - elsewhere


def _record_replacement(comparison: Comparison, old: Source, new: Source) -> bool:
    """Makes the newer table replace the older over its own span. Returns whether any view is lost by it."""
    pair = comparison.pair
    common_days = comparison.common_days
    by_day = {
        day: stats
        for day, stats in comparison.by_day(*WHOLE_SPAN).items()
        if day in common_days and stats.old
    }
    is_told_to_replace = new.overlap == "replace" and new.is_table
    spared = set() if is_told_to_replace else _days_to_spare(comparison, by_day, old, new)
    if not by_day or (pair.tick >= DAY and spared == by_day.keys()):
        return False

    first, last = pair.span_in_ticks(new)
    old_first, old_last = pair.span_in_ticks(old)
    # Where the newer was cut out of the older's time, it may have only some of the rows of that tick.
    if first != last:
        if first > old_first and _is_strict_subset(comparison.total(SpanPart.FIRST)):
            first += 1
        if last < old_last and _is_strict_subset(comparison.total(SpanPart.LAST)):
            last -= 1
    spared_days = sorted(map(day_of, spared))
    new.cover(
        Cover(source=old.id, first=first * pair.tick, last=(last + 1) * pair.tick - 1, spared=spared_days)
    )
    return any(stats.only_old for day, stats in by_day.items() if day not in spared)


def _is_strict_subset(stats: OverlapStats) -> bool:
    """Whether the newer source lacks some of the older's views, and has none of its own."""
    return stats.only_old > 0 and not stats.only_new


def _days_to_spare(
    comparison: Comparison, by_day: dict[int, OverlapStats], old: Source, new: Source
) -> set[int]:
    """The days on which a file that was written over another replaces nothing, though it has rows there.

    The next period's export may start where the last one ended, or bring some late rows.
    """
    if not new.is_table:  # a log merges, unless it has the same requests with other names
        return {day for day, stats in by_day.items() if not stats.has_same_times}
    pair = comparison.pair
    meet_in_one_tick = pair.first_tick == pair.last_tick and old.span != new.span
    continues_old = meet_in_one_tick and new.span[1] > old.span[1]
    if continues_old and pair.tick < DAY:
        return set(by_day)
    dissimilar = {
        day for day, stats in by_day.items() if 2 * stats.shared < stats.old and not stats.has_same_times
    }
    most_daily_views = max(stats.new for stats in comparison.by_day().values())
    with_stray_rows = {day for day in dissimilar if 2 * by_day[day].new < most_daily_views}
    if continues_old and dissimilar - with_stray_rows and new.kind != "text":
        raise AmbiguousOverlap(
            f"{new.file} and its earlier version both have rows of {day_of(min(dissimilar))}, "
            f"with no time of day. It cannot be told whether those correct or add. {_REMEDY}"
        )
    return with_stray_rows


# Files that repeat a source with counts alone.


def _pairs_with_counts_alone(plan: Plan, overlapping: set[int]) -> Iterator[SourcePair]:
    for old in sorted(overlapping):
        if not plan.sources[old].has_counts_alone:
            continue
        days = set(plan.sources[old].days)
        for new, entry in plan.to_read.items():
            if entry.source.overlap != "add" and days.intersection(entry.source.days):
                yield SourcePair(old, new, EARLIEST, LATEST, DAY)


def _record_repeat(comparison: Comparison, old: Source, new: Source) -> None:
    """Records that a new file replaces or repeats a source with counts alone, if it does.

    Without times or lines, only the likeness of the counts can show that two files have the same views.
    """
    stats = comparison.total(days=comparison.common_days)
    is_written_over = new.file == old.file and set(old.days) <= set(new.days)
    is_to_replace = new.overlap == "replace" or (new.overlap == "auto" and is_written_over)
    contains_old = stats.shared >= MIN_SHARED_FRACTION * stats.old
    is_part_of_old = stats.shared >= max(MIN_SHARED_FRACTION * stats.new, MIN_SHARED_VIEWS)
    if new.is_table and is_to_replace:
        new.cover(Cover(source=old.id))
    elif (contains_old or is_part_of_old or new.overlap == "merge") and old.id not in new.repeats:
        new.repeats.append(old.id)


# Tables whose shared rows may repeat or add.


def _refuse_ambiguous_tables(
    buckets: Dataset[Batch], plan: Plan, policy: SourcePolicy, tables: set[int]
) -> None:
    """Raises AmbiguousOverlap if two tables share rows, and neither a setting nor the data says why."""
    sources = plan.sources
    with_shared_rows = pairs_with_shared_rows(
        buckets, policy, tables.difference(policy.adding), RowSelection.NOT_REPLACED
    )
    undecided = {(old, new) for old, new in with_shared_rows if _is_undecided(plan, old, new)}
    if not undecided:
        return
    involved = {position for pair in undecided for position in pair}
    pairs = [
        SourcePair.over_common_span(old, new, sources[old], sources[new])
        for old, new in with_shared_rows
        if old in involved or new in involved
    ]
    ambiguous = {}
    supersets = defaultdict(set)  # for each source, those that have all of its rows
    for comparison in compare(buckets, policy, pairs, RowSelection.NOT_REPLACED):
        old = comparison.pair.old
        new = comparison.pair.new
        total = comparison.total()
        is_plain = (
            not total.shared or total.are_equal or _are_same_events(comparison, sources[old], sources[new])
        )
        if not is_plain:
            if (old, new) in undecided:
                ambiguous[old, new] = total
        elif not total.only_old:
            supersets[old].add(new)
        elif not total.only_new:
            supersets[new].add(old)
    for (old, new), total in ambiguous.items():
        if not supersets[old] & supersets[new]:  # or else a third table has settled how often each row counts
            raise AmbiguousOverlap(
                f"{sources[new].file} and {_name_of_older(sources[old], sources[new])} have "
                f"{pluralize(total.shared_rows, 'row')} with the same time, user and page, and it "
                f"cannot be told whether those repeat or add. {_REMEDY}"
            )


def _is_undecided(plan: Plan, old: int, new: int) -> bool:
    """Whether one of two tables is being read, and no setting or replacement says how they relate."""
    being_read = plan.to_read.keys() & {old, new}
    has_setting = any(plan.sources[position].overlap != "auto" for position in (*being_read, new))
    return bool(being_read) and not has_setting and not plan.sources[new].covers(plan.sources[old])


def _are_same_events(comparison: Comparison, old: Source, new: Source) -> bool:
    """Whether two tables that differ were plainly taken from the same events, so that shared rows repeat."""
    pair = comparison.pair
    old_first, old_last = pair.span_in_ticks(old)
    new_first, new_last = pair.span_in_ticks(new)
    total = partial(comparison.total, days=comparison.common_days)
    inside = total(SpanPart.INSIDE)
    if old.kind != "text":
        if pair.tick >= DAY:
            # Rows with only a day are often equal by chance, so all days must agree but those that were cut.
            uncut = total(SpanPart.INSIDE, SpanPart.FIRST) if old_first == new_first else inside
            ends_agree = total(SpanPart.FIRST).one_contains_other and total(SpanPart.LAST).one_contains_other
            return total(*WHOLE_SPAN).are_equal or (uncut.shared > 0 and uncut.are_equal and ends_agree)
        if old_last == new_first or new_last == old_first:
            return False  # one table may have been cut in two there
    stats = inside if inside.shared else total(*WHOLE_SPAN)
    return stats.one_contains_other and not stats.recounted_rows
