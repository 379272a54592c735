"""Decides what becomes of tables that cover the same time. docs/inputs.md has the rule.

Logs need none of this, since a line that two of them share counts once. But a table can be exported again
with corrections, and two parts of one table can have equal rows. No decision deletes a row. Each is kept with
the newer source, and ends when that is removed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial

from topiclib.core.errors import InputError
from topiclib.core.formatting import counted, printable
from topiclib.corpus.dates import day_of
from topiclib.ingest.counting.comparing import WITHIN, Comparison, Match, Pair, Taken, When, compare, sharing
from topiclib.ingest.counting.standing import Standing
from topiclib.ingest.engines.base import Rows
from topiclib.ingest.sources.plan import Plan
from topiclib.storage.sources import DAY, EARLIEST, LATEST, Cover, Source

NEARLY_ALL = 0.9  # of a file's views, for it to repeat counts that have no times
BEYOND_CHANCE = 10  # views

_REMEDY = (
    "Set input.overlap to add if they are other views, to merge to count shared rows once, "
    "or to replace if the newer file corrects the older"
)


class DoubtfulOverlap(InputError):
    pass


def settle(buckets: Rows, plan: Plan, standing: Callable[[], Standing]) -> list[str]:
    """Notes in the plan's sources which replace which, and refuses what cannot be told.

    `standing` follows those notes. Returns a sentence on each table that replaces another.
    """
    sources = plan.sources
    meeting = _sources_that_meet(plan)
    tables = {position for position in meeting if sources[position].is_table}
    said: list[str] = []
    exported_logs = {position for position in meeting if sources[position].container in ("CSV", "Parquet")}
    if candidates := list(_may_replace(buckets, plan, standing(), tables | exported_logs)):
        for comparison in compare(buckets, standing(), candidates, Taken.ALL):
            said += _replace(comparison, sources[comparison.pair.old], sources[comparison.pair.new])
    if timeless := list(_beside_counts_alone(plan, meeting)):
        for comparison in compare(buckets, standing(), timeless, Taken.ALL):
            _repeat(comparison, sources[comparison.pair.old], sources[comparison.pair.new])
    if len(tables) > 1:
        _refuse_doubt(buckets, plan, standing(), tables)
    return said


def _sources_that_meet(plan: Plan) -> set[int]:
    """Those that have a day on which there are both a new source and another."""
    by_day = defaultdict(set)
    for position, source in enumerate(plan.sources):
        for day in source.days:
            by_day[day].add(position)
    days = {day for entry in plan.to_read.values() for day in entry.source.days}
    return {position for day in days if len(by_day[day]) > 1 for position in by_day[day]}


def _pair(sources: list[Source], old: int, new: int) -> Pair:
    """Over the time that both cover."""
    older = sources[old]
    newer = sources[new]
    instant = max(older.precision, newer.precision, 1)
    return Pair(old, new, max(older.span[0], newer.span[0]), min(older.span[1], newer.span[1]), instant)


def _was_written_over(plan: Plan, path: str) -> set[str]:
    """The sources that lay at a path, and that lie nowhere else now."""
    elsewhere = {source.counted_in for source in plan.sources if source.stamp and source.file != path}
    return {source.counted_in for source in plan.sources if source.file == path} - elsewhere


def _may_replace(buckets: Rows, plan: Plan, standing: Standing, tables: set[int]) -> Iterator[Pair]:
    sources = plan.sources
    tables = {position for position in tables if sources[position].span}
    new_tables = sorted(tables & plan.to_read.keys())
    is_asked_for = any(sources[new].overlap == "replace" for new in new_tables)
    share_rows = set(sharing(buckets, standing, tables, Taken.ALL)) if is_asked_for else set()
    paths = {source.file for source in sources if source.is_written_over}
    for new in new_tables:
        newer = sources[new]
        written_over = _was_written_over(plan, newer.file) if newer.file in paths else set()
        is_to_replace = newer.overlap == "replace" and newer.is_table
        if not is_to_replace and not (newer.overlap in ("auto", "replace") and written_over):
            continue
        has_grown = new in plan.read_anew and not plan.to_read[new].is_restored
        for old in sorted(one for one in tables if one < new and sources[one].kind == newer.kind):
            # Files that come together, or that grow side by side, may be parts of one table.
            is_meant = (
                (old, new) in share_rows
                or newer.covers(sources[old])
                or not (old in plan.to_read or has_grown)
            )
            if sources[old].id in written_over or (is_to_replace and is_meant):
                yield _pair(sources, old, new)


def _replace(comparison: Comparison, old: Source, new: Source) -> Iterator[str]:
    """The newer table replaces the older for the time that it covers."""
    common = comparison.common_days
    by_day = {day: match for day, match in comparison.by_day(*WITHIN).items() if day in common and match.old}
    spared = (
        set()
        if new.overlap == "replace" and new.is_table
        else _days_only_touched(comparison, by_day, old, new)
    )
    instant = comparison.pair.instant
    if not by_day or (instant >= DAY and spared == by_day.keys()):
        return
    first, last = (time // instant for time in new.span)
    old_first, old_last = (time // instant for time in old.span)
    # Where the newer was cut out of the older's time, it may have only some of the rows of that instant.
    is_one_instant = first == last
    if first > old_first and not is_one_instant and _is_partial(comparison.total(When.FIRST)):
        first += 1
    if last < old_last and not is_one_instant and _is_partial(comparison.total(When.LAST)):
        last -= 1
    days = sorted(map(day_of, spared))
    new.cover(Cover(source=old.id, first=first * instant, last=(last + 1) * instant - 1, spared=days))
    if any(match.only_old for day, match in by_day.items() if day not in spared):
        which = _named(old, new)
        yield f"{printable(new.file)} replaces {which} for the time that it covers, until it is removed."


def _is_partial(match: Match) -> bool:
    return match.only_old > 0 and not match.only_new


def _days_only_touched(
    comparison: Comparison, by_day: dict[int, Match], old: Source, new: Source
) -> set[int]:
    """The days that a file which was written over another does not cover, though it has rows on them.

    The next period's export may start where the last one ended, or bring some late rows.
    """
    if not new.is_table:  # a log merges, unless it has the same requests with other names
        return {day for day, match in by_day.items() if not match.has_same_times}
    pair = comparison.pair
    meet_at_a_cut = pair.first // pair.instant == pair.last // pair.instant and old.span != new.span
    goes_on = meet_at_a_cut and new.span[1] > old.span[1]
    if goes_on and pair.instant < DAY:
        return set(by_day)
    unlike = {
        day: match
        for day, match in by_day.items()
        if 2 * match.shared < match.old and not match.has_same_times
    }
    busiest = max(match.new for match in comparison.by_day().values())
    strays = {day for day, match in unlike.items() if 2 * match.new < busiest}
    if goes_on and unlike.keys() - strays and new.kind != "text":
        raise DoubtfulOverlap(
            f"{new.file} and its earlier version both have rows of {day_of(min(unlike))}, "
            f"with no time of day. It cannot be told whether those correct or add. {_REMEDY}"
        )
    return strays


def _named(old: Source, new: Source) -> str:
    return "its earlier version" if old.file == new.file else printable(old.file)


def _beside_counts_alone(plan: Plan, meeting: set[int]) -> Iterator[Pair]:
    for old in sorted(one for one in meeting if plan.sources[one].has_counts_alone):
        days = set(plan.sources[old].days)
        for new, entry in plan.to_read.items():
            if entry.source.overlap != "add" and days.intersection(entry.source.days):
                yield Pair(old, new, EARLIEST, LATEST, DAY)


def _repeat(comparison: Comparison, old: Source, new: Source) -> None:
    """Without times or lines, only the likeness of the counts can show that two files have the same views."""
    match = comparison.total(days=comparison.common_days)
    is_written_over = new.file == old.file and set(old.days) <= set(new.days)
    holds_old = match.shared >= NEARLY_ALL * match.old
    is_part_of_old = match.shared >= max(NEARLY_ALL * match.new, BEYOND_CHANCE)
    if new.is_table and (new.overlap == "replace" or (new.overlap == "auto" and is_written_over)):
        new.cover(Cover(source=old.id))
    elif (holds_old or is_part_of_old or new.overlap == "merge") and old.id not in new.repeats:
        new.repeats.append(old.id)


def _refuse_doubt(buckets: Rows, plan: Plan, standing: Standing, tables: set[int]) -> None:
    sources = plan.sources
    pairs = sharing(buckets, standing, tables - set(standing.adding), Taken.COUNTING)
    undecided = {
        (old, new)
        for old, new in pairs
        if (read := plan.to_read.keys() & {old, new})
        and all(sources[one].overlap == "auto" for one in (*read, new))
        and not sources[new].covers(sources[old])
    }
    if not undecided:
        return
    involved = {source for pair in undecided for source in pair}
    compared = [_pair(sources, old, new) for old, new in pairs if involved & {old, new}]
    doubts = []
    holders = defaultdict(set)  # for each source, those that have all of its rows
    for comparison in compare(buckets, standing, compared, Taken.COUNTING):
        old, new = comparison.pair[:2]
        if not _are_same_events(comparison, sources[old], sources[new]):
            doubts += [comparison] if (old, new) in undecided else []
        elif not comparison.total().only_old:
            holders[old].add(new)
        elif not comparison.total().only_new:
            holders[new].add(old)
    for comparison in doubts:
        old, new = comparison.pair[:2]
        if not holders[old] & holders[new]:  # or else a third has settled how often each row counts
            raise DoubtfulOverlap(
                f"{sources[new].file} and {_named(sources[old], sources[new])} have "
                f"{counted(comparison.total().shared_rows, 'row')} with the same time, user and page, and it "
                f"cannot be told whether those repeat or add. {_REMEDY}"
            )


def _are_same_events(comparison: Comparison, old: Source, new: Source) -> bool:
    """Whether two tables were plainly taken from the same events, so that their shared rows repeat."""
    everything = comparison.total()
    if not everything.shared or _are_equal(everything):
        return True
    old_first, old_last = (time // comparison.pair.instant for time in old.span)
    new_first, new_last = (time // comparison.pair.instant for time in new.span)
    total = partial(comparison.total, days=comparison.common_days)
    if comparison.pair.instant >= DAY and old.kind != "text":
        # Rows with only a day are often equal by chance, so all days must agree but those that were cut.
        uncut = total(When.INSIDE, When.FIRST) if old_first == new_first else total(When.INSIDE)
        ends_agree = _one_holds_the_other(total(When.FIRST)) and _one_holds_the_other(total(When.LAST))
        return _are_equal(total(*WITHIN)) or (uncut.shared > 0 and _are_equal(uncut) and ends_agree)
    if old.kind != "text" and (old_last == new_first or new_last == old_first):
        return False  # one table may have been cut there
    match = total(When.INSIDE) if total(When.INSIDE).shared else total(*WITHIN)
    return _one_holds_the_other(match) and not match.recounted


def _one_holds_the_other(match: Match) -> bool:
    return not match.only_old or not match.only_new


def _are_equal(match: Match) -> bool:
    return not match.only_old and not match.only_new
