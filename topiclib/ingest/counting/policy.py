"""Tells the workers which rows of each source are removed, replaced by another source, or out of date."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from topiclib.corpus.dates import day_number
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting.duplicates import Dialect, RequestMatcher, is_comparable
from topiclib.ingest.reasons import Reason, is_among
from topiclib.ingest.splitting import positions_by
from topiclib.storage.sources import Source, removed_days

NEVER_STORED = (Reason.FORGOTTEN, Reason.TOO_OLD)
EXCLUDED = (*NEVER_STORED, Reason.REMOVED)  # such rows have no effect on any other row's verdict


class TombstoneFilter(NamedTuple):
    """Marks the new rows of a source as removed, where they match the tombstones of a stored source."""

    new: int
    stored: int
    days: Sequence[int]
    is_same_file: bool = False  # whether the new source is the stored one's file, grown or read again
    days_without_tombstones: Sequence[int] = ()  # removed days on which the stored rows serve as tombstones


class Replacement(NamedTuple):
    """Another source replaces a source's rows on some days, from one time to another."""

    days: Sequence[int]
    first: int
    last: int
    reason: Reason  # the verdict of those rows


@dataclass(frozen=True)
class SourcePolicy:
    """All that the workers need to know of the sources. A source is its position, and a day its number.

    Attributes:
        dialects: How each source writes a request.
        adding: The sources whose rows count even if another source has them.
        repeats: Pairs of a source with counts alone, and a later one that has its views too.
        removed: The days that have been removed from each source.
        replaced: The replacements of each source's rows, the newest first.
        read_anew: The sources whose stored rows give way to a new reading of their files.
        tombstone_filters: Which new rows are removed lines that have come again.
    """

    dialects: Sequence[Dialect]
    adding: Sequence[int]
    repeats: Sequence[tuple[int, int]]
    removed: Mapping[int, Sequence[int]]
    replaced: Mapping[int, Sequence[Replacement]]
    read_anew: Sequence[int]
    tombstone_filters: Sequence[TombstoneFilter]

    @classmethod
    def of(
        cls,
        sources: Sequence[Source],
        read_anew: Sequence[int] = (),
        tombstone_filters: Sequence[TombstoneFilter] = (),
    ) -> Self:
        positions = {source.id: position for position, source in enumerate(sources)}
        removed = {
            positions[source_id]: sorted(map(day_number, days))
            for source_id, days in removed_days(sources).items()
            if days
        }
        incomplete_days = defaultdict(set, {position: set(days) for position, days in removed.items()})
        for tombstone_filter in tombstone_filters:
            incomplete_days[tombstone_filter.new].update(tombstone_filter.days)
        repeats = [
            (positions[old_id], position)
            for position, source in enumerate(sources)
            for old_id in source.repeats
        ]
        return cls(
            dialects=list(map(Dialect.of, sources)),
            adding=[position for position, source in enumerate(sources) if source.overlap == "add"],
            repeats=repeats,
            removed=removed,
            replaced=_list_replacements(sources, positions, incomplete_days),
            read_anew=list(read_anew),
            tombstone_filters=list(tombstone_filters),
        )

    def current_rows(self, rows: Batch) -> Batch:
        """Marks the removed rows, and drops the stored rows of the sources that are read anew."""
        is_outdated = np.isin(rows["source"], self.read_anew) & ~requests.is_new(rows)
        rows = self.mark_removed(rows)
        return rows.filter(~is_outdated) if is_outdated.any() else rows

    def mark_removed(self, rows: Batch) -> Batch:
        """Gives the reason REMOVED to the rows of removed days, and to new rows that match a tombstone."""
        is_removed = np.zeros(len(rows), bool)
        if self.removed:
            day = np.asarray(rows["day"])
            has_removed_days = np.isin(rows["source"], list(self.removed))
            for source, positions in positions_by(rows, "source", has_removed_days).items():
                is_removed[positions] = np.isin(day[positions], self.removed[source])
        if self.tombstone_filters:
            tombstones = _TombstoneMatcher(rows, self.dialects)
            for tombstone_filter in self.tombstone_filters:
                is_removed[tombstones.matching_rows(tombstone_filter)] = True
        reason = np.array(rows["reason"])
        reason[is_removed & ~is_among(reason, NEVER_STORED)] = Reason.REMOVED.code
        return columns.with_columns(rows, reason=reason)

    def replacement_codes(self, rows: Batch) -> np.ndarray:
        """For each row that another source replaces, the code of its verdict. Other rows have 0."""
        codes = np.zeros(len(rows), np.int8)
        if not self.replaced:
            return codes
        day = np.asarray(rows["day"])
        time = np.asarray(rows["time"])
        for source, remaining in positions_by(rows, "source").items():
            for days, first, last, reason in self.replaced.get(source, ()):
                is_in_span = (first <= time[remaining]) & (time[remaining] <= last)
                is_replaced = np.isin(day[remaining], days) & is_in_span
                codes[remaining[is_replaced]] = reason.code
                remaining = remaining[~is_replaced]
                if not len(remaining):
                    break
        return codes


def _list_replacements(
    sources: Sequence[Source], positions: Mapping[str, int], incomplete_days: Mapping[int, set[int]]
) -> dict[int, list[Replacement]]:
    """By the source that is replaced. A file that lacks some of a day's lines replaces none on that day."""
    replacements = defaultdict(list)
    for position, source in reversed(list(enumerate(sources))):
        if not source.replaces:
            continue
        complete_days = set(map(day_number, {*source.days} - {*source.tombstones}))
        complete_days -= incomplete_days.get(position, set())
        reason = Reason.REPLACED if source.is_table else Reason.REPEATED
        for cover in source.replaces:
            days = sorted(complete_days - set(map(day_number, cover.spared)))
            replacements[positions[cover.source]].append(Replacement(days, cover.first, cover.last, reason))
    return dict(replacements)


class _TombstoneMatcher:
    """Finds the new rows of one bucket that repeat its tombstones."""

    def __init__(self, rows: Batch, dialects: Sequence[Dialect]) -> None:
        self._rows = rows
        self._dialects = dialects
        self._matcher = RequestMatcher(rows)
        self._is_new = requests.is_new(rows)
        self._user_ranks = columns.ranks(rows["user"])

    @cached_property
    def _is_removed_everywhere(self) -> np.ndarray:
        return is_removed_everywhere(self._rows)

    def matching_rows(self, tombstone_filter: TombstoneFilter) -> np.ndarray:
        """The positions of the new rows to remove. Of equal ones, only as many go as were removed."""
        matcher = self._matcher
        unit = self._dialects[tombstone_filter.new].unit_with(self._dialects[tombstone_filter.stored])
        candidates = self._candidates(tombstone_filter, unit)
        is_new = self._is_new[candidates]
        groups = matcher.group(candidates, unit)
        removed_counts = groups.sums(matcher.count[candidates] * ~is_new)

        new = candidates[is_new]
        group = groups.group_ids()[is_new]
        order = np.lexsort((self._user_ranks[new], matcher.time[new], group))
        new = new[order]
        group = group[order]
        earlier = np.cumsum(matcher.count[new]) - matcher.count[new]
        earlier_in_group = earlier - earlier[np.searchsorted(group, group)]
        return new[earlier_in_group < removed_counts[group]]

    def _candidates(self, tombstone_filter: TombstoneFilter, unit: int) -> np.ndarray:
        """The positions of the filter's new rows and tombstones."""
        source = self._matcher.source
        day = self._matcher.day
        if tombstone_filter.is_same_file:
            is_tombstone = _is_tombstone(self._rows) | np.isin(day, tombstone_filter.days_without_tombstones)
        else:
            is_tombstone = self._is_removed_everywhere
        is_stored_tombstone = is_tombstone & (source == tombstone_filter.stored)
        takes_part = np.where(self._is_new, source == tombstone_filter.new, is_stored_tombstone)
        is_on_days = np.isin(day, tombstone_filter.days)
        return np.flatnonzero(takes_part & is_on_days & is_comparable(self._rows, unit))


def is_removed_everywhere(rows: Batch) -> np.ndarray:
    """Which rows are tombstones of lines that no stored file holds. Only those apply to other files."""
    is_tombstone = _is_tombstone(rows)
    line = np.asarray(rows["line"])
    live_lines = line[~is_tombstone & ~requests.is_new(rows)]
    is_tombstone[is_tombstone] = ~np.isin(line[is_tombstone], live_lines)
    return is_tombstone


def _is_tombstone(rows: Batch) -> np.ndarray:
    return np.asarray(rows["verdict"]) == Reason.REMOVED.code


def is_excluded(rows: Batch) -> np.ndarray:
    """Which rows are removed, expired, or a forgotten user's."""
    return is_among(np.asarray(rows["reason"]), EXCLUDED)
