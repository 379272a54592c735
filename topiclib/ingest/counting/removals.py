"""Decides which new lines are removed ones that have come again. docs/operations.md has the rule.

A removed line leaves a tombstone. A file that brings all of them again is an archive, and those lines stay
out. One that differs from what was removed is a correction, and counts whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from topiclib.core.formatting import printable
from topiclib.corpus.dates import day_number
from topiclib.ingest.counting.comparing import WITHIN, Comparison, Pair, Taken, When, compare
from topiclib.ingest.counting.standing import KeptOut, Standing
from topiclib.ingest.engines.base import Rows
from topiclib.ingest.sources.plan import Plan
from topiclib.storage.sources import DAY, EARLIEST, LATEST, MINUTE, Source


def kept_out(buckets: Rows, plan: Plan) -> tuple[list[KeptOut], list[str]]:
    """Also returns a sentence on each correction."""
    sources = plan.sources
    # Tombstones are stored rows, so they are described by the sources as those were.
    stored = list(sources)
    for position, before in plan.read_anew.items():
        stored[position] = before.model_copy(update={"file": sources[position].file})
    own = list(_of_earlier_selves(plan, stored))
    if not (pairs := list(_pairs(plan, stored))):
        return own, []

    comparisons = compare(buckets, Standing.of(sources, kept_out=own), pairs, Taken.TOMBSTONES)
    comparisons = [comparison for comparison in comparisons if comparison.total().shared]
    archives, differing = _sorted_out(comparisons, stored, sources)
    if archives and differing:  # an archive of one file may have some lines of another, and correct nothing
        standing = Standing.of(sources, kept_out=own + archives)
        differing = compare(buckets, standing, [one.pair for one in differing], Taken.TOMBSTONES)
    corrected_days: dict[int, set[int]] = defaultdict(set)
    for comparison in differing:
        if comparison.total().shared:
            corrected_days[comparison.pair.new] |= _tombstone_days(stored[comparison.pair.old])
    said = [
        f"{printable(sources[new].file)} has lines that were removed, but differs from those. "
        "So it is taken for a correction, and counts."
        for new in corrected_days
    ]
    archives = [kept._replace(days=sorted({*kept.days} - corrected_days[kept.new])) for kept in archives]
    return own + archives, said


def _tombstone_days(source: Source) -> set[int]:
    return set(map(day_number, source.tombstones))


def _of_earlier_selves(plan: Plan, stored: list[Source]) -> Iterator[KeptOut]:
    """What was removed from a file stays out when it has grown, or is read again."""
    positions = {source.id: position for position, source in enumerate(stored)}
    for new, entry in plan.to_read.items():
        if (before := entry.before) and not entry.is_restored:
            # A grown file has parted from any copy, for whose sake its removed rows had stayed.
            has_grown = before.digest != entry.source.digest
            live_days = [day_number(day) for day in before.removed if has_grown and day in before.days]
            if days := [*_tombstone_days(before), *live_days]:
                yield KeptOut(new, positions[before.id], days, is_own=True, live_days=live_days)


def _pairs(plan: Plan, stored: list[Source]) -> Iterator[Pair]:
    restored = {position for position, entry in plan.to_read.items() if entry.is_restored}
    for old, removed in enumerate(stored):
        days = set(removed.tombstones)
        if not days or old in restored:
            continue
        for new, (source, *_) in plan.to_read.items():
            if new != old and new not in restored and source.kind == removed.kind and days & {*source.days}:
                first, last = _common_time(removed, source)
                yield Pair(old, new, first, last, max(source.precision, removed.precision, MINUTE))


def _common_time(removed: Source, new: Source) -> tuple[int, int]:
    spans = [source.span or [EARLIEST, LATEST] for source in (removed, new)]
    return max(span[0] for span in spans), min(span[1] for span in spans)


def _sorted_out(
    comparisons: list[Comparison], stored: list[Source], sources: list[Source]
) -> tuple[list[KeptOut], list[Comparison]]:
    """What stays out of the archives, and the comparisons of the other files."""
    verdicts = [_is_archive(one, stored[one.pair.old], sources[one.pair.new]) for one in comparisons]
    parts = Counter[int]()
    lines_in_parts = Counter[int]()
    for comparison, is_archive in zip(comparisons, verdicts, strict=True):
        if not is_archive:
            parts[comparison.pair.old] += 1
            lines_in_parts[comparison.pair.old] += comparison.total().shared
    archives = []
    differing = []
    for comparison, is_archive in zip(comparisons, verdicts, strict=True):
        old, new = comparison.pair[:2]
        is_part_of_one = parts[old] > 1 and lines_in_parts[old] == comparison.total().old
        if is_archive or is_part_of_one:
            archives.append(KeptOut(new, old, sorted(comparison.common_days)))
        else:
            differing.append(comparison)
    return archives, differing


def _is_archive(comparison: Comparison, removed: Source, new: Source) -> bool:
    """Whether a file that has some of the removed lines brings them again as they were."""
    # A file may have been cut within its first and last minute, or hold lines there that were logged late.
    pair = comparison.pair
    times = WITHIN if pair.instant >= DAY else (When.INSIDE,)
    inside = comparison.total(*times, days=_tombstone_days(removed))
    has_its_path = new.file == removed.file
    if removed.removed_whole:
        everything = comparison.total()
        has_all = not everything.only_old and set(removed.tombstones) <= set(new.days)
        return has_all and everything.only_new > 0 and not inside.unknown and not has_its_path
    first, last = (time // pair.instant for time in new.span or (EARLIEST, LATEST))
    covered = {*times}
    if first < pair.first // pair.instant:
        covered.add(When.FIRST)
    if last > pair.last // pair.instant:
        covered.add(When.LAST)
    lacks_some = comparison.total(*covered).only_old > 0
    if not has_its_path:
        return not lacks_some
    goes_on = max(new.days) > max(removed.days + removed.tombstones)
    lacks_the_end = not goes_on and comparison.total(When.LAST, When.AFTER).only_old > 0
    is_changed = new.is_table and (inside.only_new > 0 or inside.retitled > 0)
    return not (lacks_some or lacks_the_end or is_changed)
