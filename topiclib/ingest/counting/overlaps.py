"""Decides whether a table that shares rows with another repeats it or corrects it.

Logs need none of this, since a line that two of them share is counted once. But a table can be exported
again with other rows, and rows that have only a day can be equal by chance.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np

from topiclib.errors import InputError
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting.verdicts import GONE, Replacement
from topiclib.ingest.engines.base import Rows
from topiclib.ingest.reasons import Reason, is_among
from topiclib.ingest.sources.plan import Plan
from topiclib.ingest.tallies import Sums
from topiclib.storage.manifest import Source
from topiclib.text.formatting import counted

NEARLY_ALL = 0.9
FEW = 0.1
BEYOND_CHANCE = 10  # rows, all of which another table has


class _Pair(NamedTuple):
    """Two sources, and the days and times that both cover."""

    old: int
    new: int
    days: Sequence[int]
    first: int
    last: int
    by_views: bool  # the old one is of format 1, which kept only each user's views of each page


class _Match(NamedTuple):
    shared: int  # rows that both have
    changed: int  # of those, with another count
    only_old: int
    only_new: int


def replacements(buckets: Rows, plan: Plan, days: Mapping[int, set[int]], setting: str) -> list[Replacement]:
    """`days` has those of each source that is not about to be dropped. Refuses what cannot be told."""
    if setting in ("add", "merge"):
        return []
    ages = {number: _age(number, plan) for number in days}
    by_day: dict[int, list[int]] = {}
    for number in days:
        for day in days[number] if plan.sources[number].kind != "log" or number in plan.to_read else ():
            by_day.setdefault(day, []).append(number)
    shared_days = [own for own in by_day.values() if len(own) > 1]
    tables = {
        number for own in shared_days for number in own if plan.sources[number].kind in ("events", "text")
    }
    sharing = buckets.sum(partial(_sharing, sorted(tables))) if tables else None
    candidates = {pair for pair in sharing or () if not plan.to_read.keys().isdisjoint(pair)}
    for own in shared_days:
        earlier = [
            one
            for one in own
            if one not in plan.to_read and (setting == "replace" or not plan.sources[one].kind)
        ]
        candidates |= {(old, new) for old in earlier for new in own if new in plan.to_read}
    ordered = sorted({tuple(sorted(pair, key=ages.__getitem__)) for pair in candidates})
    pairs = list(filter(None, (_pair(old, new, plan, days) for old, new in ordered)))
    matches = (buckets.sum(partial(_matches, pairs)) if pairs else None) or Sums()
    found = (
        _decided(pair, _Match(*matches[at]), plan, setting) for at, pair in enumerate(pairs) if at in matches
    )
    return list(filter(None, found))


def _age(number: int, plan: Plan) -> tuple[bool, int, int]:
    """A key that sorts sources from old to new. Within one call, the time of modification decides."""
    is_new = number in plan.to_read
    return is_new, plan.sources[number].stamp[1] if is_new else 0, number


def _pair(old: int, new: int, plan: Plan, days: Mapping[int, set[int]]) -> _Pair | None:
    earlier, later, common = plan.sources[old], plan.sources[new], sorted(days[old] & days[new])
    if not earlier.kind:
        return _Pair(old, new, common, -(2**63), 2**63 - 1, by_views=True)
    if not later.span or earlier.kind != later.kind:
        return None
    # Where one of them was cut, the cut may fall among rows of the same time.
    exact = earlier.has_seconds and later.has_seconds
    first = later.span[0] + (exact and later.span[0] > earlier.span[0])
    last = later.span[1] - (later.span[1] < earlier.span[1] and (exact or len(common) > 1))
    return _Pair(old, new, common, first, last, by_views=False)


def _decided(pair: _Pair, match: _Match, plan: Plan, setting: str) -> Replacement | None:
    """Which rows give way, or None if both tables stay and their shared rows count once."""
    old, new = plan.sources[pair.old], plan.sources[pair.new]
    replacement = Replacement(pair.old, pair.days, pair.first, pair.last)
    of_old, of_new = (match.shared / max(match.shared + own, 1) for own in (match.only_old, match.only_new))
    if pair.by_views:
        if of_old >= NEARLY_ALL or (setting == "replace" and new.span):
            return replacement
        is_part = of_new >= NEARLY_ALL and match.shared >= BEYOND_CHANCE
        return Replacement(pair.new, pair.days, reason=Reason.REPLACED) if is_part else None
    if setting == "replace":
        return replacement
    if not match.shared:
        return None

    is_exact = old.kind == "text" or (old.has_seconds and new.has_seconds)
    is_held, corrections = pair.old not in plan.to_read, match.changed + match.only_old
    if corrections and is_held and _stem(old) == _stem(new) and min(of_old, of_new) >= 0.5:
        return replacement
    is_close = corrections <= FEW * match.shared
    if corrections and is_close and is_exact and old.kind != "text" and new.stamp[1] > old.stamp[1]:
        return replacement
    one_holds_the_other = not match.changed and not (match.only_old and match.only_new)
    if one_holds_the_other and (is_exact or match.shared >= BEYOND_CHANCE or min(of_old, of_new) >= 0.5):
        # If that is the new one, the old rows need not be stored twice.
        return replacement if not match.only_old and old.kind != "text" else None
    if is_close and (is_held or old.stamp[1] != new.stamp[1]):
        return replacement
    if is_exact and max(of_old, of_new) < FEW:
        return None
    raise InputError(
        f"{new.file} and {old.file} have {counted(match.shared, 'row')} with the same time, user and page, "
        "and it cannot be told whether those repeat or add. Set input.overlap to add if they are other "
        "views, to replace if the newer file corrects the older, or to merge to count shared rows once"
    )


def _stem(source: Source) -> str:
    """A browser saves a second download as "export (1).csv"."""
    path = PurePosixPath(source.file)
    return str(path.with_name(re.sub(r" ?\(\d+\)|\..*", "", path.name) or path.name))


# The rest runs in the workers.


def _sharing(sources: list[int], rows: Batch) -> Sums:
    """The pairs of sources that have any line in common."""
    source, line = np.asarray(rows["source"]), np.asarray(rows["line"])
    own = np.flatnonzero(np.isin(source, sources) & (line != 0))
    own = own[Groups(line[own], source[own]).rows()]
    source, line, found = source[own], line[own], Sums()
    for step in range(1, len(sources)):
        if not (same := np.flatnonzero(line[step:] == line[:-step])).size:
            break
        pairs = np.unique(np.column_stack([source[same], source[same + step]]), axis=0)
        found.update(dict.fromkeys(map(tuple, pairs.tolist()), 1))
    return found


def _matches(pairs: Sequence[_Pair], rows: Batch) -> Sums:
    return Sums(_matched(pairs, rows.filter(~is_among(np.asarray(rows["reason"]), GONE))))


def _matched(pairs: Sequence[_Pair], rows: Batch) -> Iterator[tuple[int, np.ndarray]]:
    source, day, time, line, count = (
        np.asarray(rows[name]) for name in ("source", "day", "time", "line", "count")
    )
    is_view = np.asarray(rows["reason"]) == Reason.VIEW.code
    for number, pair in enumerate(pairs):
        own = np.flatnonzero(((source == pair.old) | (source == pair.new)) & is_view)
        own = own[np.isin(day[own], pair.days) & (pair.first <= time[own]) & (time[own] <= pair.last)]
        is_old = source[own] == pair.old
        weights = count[own] if pair.by_views else np.asarray(rows["lines"])[own]
        if pair.by_views:
            groups = Groups(day[own], columns.codes(rows["user"])[own], columns.codes(rows["page"])[own])
        else:
            groups = Groups(line[own])
        old, new = groups.sums(weights * is_old), groups.sums(weights * ~is_old)
        shared = np.minimum(old, new)
        changed = shared * (
            (old == new) & (groups.sums(count[own] * is_old) != groups.sums(count[own] * ~is_old))
        )
        yield number, np.array([shared.sum(), changed.sum(), (old - shared).sum(), (new - shared).sum()])
