"""Decides which new lines are removed ones that have come again. docs/operations/nightly.md has the rule.

A removed line leaves a tombstone. A file that brings all of them again is an archive, and those lines stay
out. One that differs from what was removed is a correction, and counts whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from topiclib.core.formatting import printable
from topiclib.core.time_units import DAY, MINUTE
from topiclib.corpus.dates import day_number
from topiclib.engines import Dataset
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting.comparing import (
    WHOLE_SPAN,
    Comparison,
    RowSelection,
    SourcePair,
    SpanPart,
    compare,
)
from topiclib.ingest.counting.policy import SourcePolicy, TombstoneFilter
from topiclib.ingest.planning.plan import Plan
from topiclib.storage.sources import Source


def find_tombstone_filters(buckets: Dataset[Batch], plan: Plan) -> tuple[list[TombstoneFilter], list[str]]:
    """The filters that keep removed lines out of the new files, and a sentence on each correction."""
    sources = plan.sources
    stored = _sources_as_stored(plan)
    same_file_filters = list(_same_file_filters(plan, stored))
    pairs = list(_pairs_with_tombstones(plan, stored))
    if not pairs:
        return same_file_filters, []

    policy = SourcePolicy.of(sources, tombstone_filters=same_file_filters)
    comparisons = _compare_with_tombstones(buckets, policy, pairs)
    archive_filters, corrections = _split_archives(comparisons, stored, sources)
    if archive_filters and corrections:
        # An archive of one file may have some lines of another, and correct nothing.
        policy = SourcePolicy.of(sources, tombstone_filters=same_file_filters + archive_filters)
        corrections = _compare_with_tombstones(
            buckets, policy, [comparison.pair for comparison in corrections]
        )

    corrected_days: dict[int, set[int]] = defaultdict(set)
    for comparison in corrections:
        corrected_days[comparison.pair.new] |= _tombstone_days(stored[comparison.pair.old])
    notes = [
        f"{printable(sources[new].file)} has lines that were removed, but differs from those. "
        "So it is taken for a correction, and counts."
        for new in corrected_days
    ]
    archive_filters = [
        archive._replace(days=sorted({*archive.days} - corrected_days[archive.new]))
        for archive in archive_filters
    ]
    return same_file_filters + archive_filters, notes


def _sources_as_stored(plan: Plan) -> list[Source]:
    """The sources as they were before this ingest, which is what their tombstones belong to."""
    stored = list(plan.sources)
    for position, before in plan.reread.items():
        stored[position] = before.model_copy(update={"file": plan.sources[position].file})
    return stored


def _tombstone_days(source: Source) -> set[int]:
    return set(map(day_number, source.tombstones))


def _same_file_filters(plan: Plan, stored: list[Source]) -> Iterator[TombstoneFilter]:
    """What was removed from a file stays out when it has grown, or is read again."""
    positions = {source.id: position for position, source in enumerate(stored)}
    for new, entry in plan.to_read.items():
        before = entry.previous
        if not before or entry.is_restored:
            continue
        # A grown file has parted from any copy, for whose sake its removed rows had stayed.
        has_grown = before.digest != entry.source.digest
        without_tombstones = [day_number(day) for day in before.removed if has_grown and day in before.days]
        days = [*_tombstone_days(before), *without_tombstones]
        if days:
            yield TombstoneFilter(
                new, positions[before.id], days, is_same_file=True, days_without_tombstones=without_tombstones
            )


def _pairs_with_tombstones(plan: Plan, stored: list[Source]) -> Iterator[SourcePair]:
    """Each stored source that has tombstones, with each new one of its kind that has any of those days."""
    restored = {position for position, entry in plan.to_read.items() if entry.is_restored}
    for old, older in enumerate(stored):
        days = set(older.tombstones)
        if not days or old in restored:
            continue
        for new, entry in plan.to_read.items():
            newer = entry.source
            may_repeat = newer.kind == older.kind and days.intersection(newer.days)
            if may_repeat and new != old and new not in restored:
                yield SourcePair.over_common_span(old, new, older, newer, min_tick=MINUTE)


def _compare_with_tombstones(
    buckets: Dataset[Batch], policy: SourcePolicy, pairs: list[SourcePair]
) -> list[Comparison]:
    """The comparisons of those pairs in which the newer source has any of the removed lines."""
    comparisons = compare(buckets, policy, pairs, RowSelection.TOMBSTONES)
    return [comparison for comparison in comparisons if comparison.total().shared]


def _split_archives(
    comparisons: list[Comparison], stored: list[Source], sources: list[Source]
) -> tuple[list[TombstoneFilter], list[Comparison]]:
    """The filters for the files that are archives, and the comparisons of the others.

    Several files that together have exactly the removed lines are the parts of an archive.
    """
    are_archives = [
        _is_archive(comparison, stored[comparison.pair.old], sources[comparison.pair.new])
        for comparison in comparisons
    ]
    n_parts = Counter[int]()
    views_in_parts = Counter[int]()
    for comparison, is_archive in zip(comparisons, are_archives, strict=True):
        if not is_archive:
            n_parts[comparison.pair.old] += 1
            views_in_parts[comparison.pair.old] += comparison.total().shared
    filters = []
    others = []
    for comparison, is_archive in zip(comparisons, are_archives, strict=True):
        old = comparison.pair.old
        is_part_of_archive = n_parts[old] > 1 and views_in_parts[old] == comparison.total().old
        if is_archive or is_part_of_archive:
            filters.append(TombstoneFilter(comparison.pair.new, old, sorted(comparison.common_days)))
        else:
            others.append(comparison)
    return filters, others


def _is_archive(comparison: Comparison, removed: Source, new: Source) -> bool:
    """Whether a file that has some of the removed lines brings them again as they were."""
    pair = comparison.pair
    # A file may have been cut within its first and last minute, or hold lines there that were logged late.
    reliable_parts = WHOLE_SPAN if pair.tick >= DAY else (SpanPart.INSIDE,)
    reliable = comparison.total(*reliable_parts, days=_tombstone_days(removed))
    has_same_path = new.file == removed.file
    if removed.removed_whole:
        total = comparison.total()
        has_all = not total.only_old and set(removed.tombstones) <= set(new.days)
        return has_all and total.only_new > 0 and not reliable.unique_to_new and not has_same_path

    first, last = pair.span_in_ticks(new)
    covered_parts = {*reliable_parts}
    if first < pair.first_tick:
        covered_parts.add(SpanPart.FIRST)
    if last > pair.last_tick:
        covered_parts.add(SpanPart.LAST)
    lacks_some = comparison.total(*covered_parts).only_old > 0
    if not has_same_path:
        return not lacks_some
    has_later_days = max(new.days) > max(removed.days + removed.tombstones)
    lacks_the_end = not has_later_days and comparison.total(SpanPart.LAST, SpanPart.AFTER).only_old > 0
    is_changed = new.is_table and (reliable.only_new > 0 or reliable.retitled_rows > 0)
    return not (lacks_some or lacks_the_end or is_changed)
