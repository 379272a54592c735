"""Measures how far the rows of two sources agree. The workers count, and the driver gets only totals."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum, IntEnum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.time_units import DAY
from topiclib.engines import Dataset
from topiclib.ingest import requests
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting.duplicates import BY_LINE, RequestMatcher, is_comparable, title_and_label_hashes
from topiclib.ingest.counting.policy import SourcePolicy, is_excluded, is_removed_everywhere
from topiclib.ingest.splitting import positions_by
from topiclib.ingest.tallies import Sums
from topiclib.storage.sources import EARLIEST, LATEST, Source


class RowSelection(Enum):
    """Which rows of the sources are compared. Other events, and rows that are kept out, never are."""

    ALL = auto()
    VIEWS = auto()  # those that have a page
    NOT_REPLACED = auto()
    TOMBSTONES = auto()  # the older source's tombstones, with the newer's new rows


class SpanPart(IntEnum):
    """Where a row's time lies in the compared span.

    The first and the last tick stand apart, since a file may have been cut among the rows of one tick.
    """

    BEFORE = 0
    FIRST = 1
    INSIDE = 2
    LAST = 3
    AFTER = 4


WHOLE_SPAN = (SpanPart.FIRST, SpanPart.INSIDE, SpanPart.LAST)


class SourcePair(NamedTuple):
    """Two sources to compare, by their positions, and the span of time to compare them over."""

    old: int
    new: int
    first: int
    last: int
    tick: int  # the unit of time that both sources can tell, in microseconds

    @classmethod
    def over_common_span(
        cls, old: int, new: int, older: Source, newer: Source, min_tick: int = 1
    ) -> SourcePair:
        old_first, old_last = _span(older)
        new_first, new_last = _span(newer)
        tick = max(older.precision, newer.precision, min_tick)
        return cls(old, new, max(old_first, new_first), min(old_last, new_last), tick)

    @property
    def first_tick(self) -> int:
        return self.first // self.tick

    @property
    def last_tick(self) -> int:
        return self.last // self.tick

    def span_in_ticks(self, source: Source) -> tuple[int, int]:
        """The ticks of a source's own first and last time."""
        first, last = _span(source)
        return first // self.tick, last // self.tick


def _span(source: Source) -> Sequence[int]:
    return source.span or (EARLIEST, LATEST)


class OverlapStats(NamedTuple):
    """How the rows of an older and a newer source agree."""

    old: int = 0  # the older's views
    new: int = 0  # the newer's views
    shared: int = 0  # views that both have
    shared_rows: int = 0  # rows that both have
    recounted_rows: int = 0  # rows that both have, but with other counts
    unique_to_new: int = 0  # views that no other source has at all. Measured only against tombstones
    retitled_rows: int = 0  # tombstones that the newer has with another title or label
    time_difference: int = 0  # the sum of the older's times of day less the newer's, in ticks

    @property
    def only_old(self) -> int:
        return self.old - self.shared

    @property
    def only_new(self) -> int:
        return self.new - self.shared

    @property
    def are_equal(self) -> bool:
        return not self.only_old and not self.only_new

    @property
    def one_contains_other(self) -> bool:
        return not self.only_old or not self.only_new

    @property
    def has_same_times(self) -> bool:
        """Whether both seem to have their views at the same times, as when only names were corrected."""
        return self.old == self.new and not self.time_difference


class Comparison:
    """The `OverlapStats` of a pair of sources, for each day and each part of the span."""

    def __init__(self, pair: SourcePair) -> None:
        self.pair = pair
        self.cells: dict[tuple[int, int], np.ndarray] = {}  # by day and part, the fields of `OverlapStats`

    def total(self, *parts: SpanPart, days: Collection[int] | None = None) -> OverlapStats:
        """The sum over some parts of the span and some days. By default, over all."""
        cells = [
            cell
            for (day, part), cell in self.cells.items()
            if (not parts or part in parts) and (days is None or day in days)
        ]
        return OverlapStats(*np.sum(cells, axis=0).tolist()) if cells else OverlapStats()

    def by_day(self, *parts: SpanPart) -> dict[int, OverlapStats]:
        """Each day's sum over some parts of the span. By default, over all."""
        sums: dict[int, np.ndarray] = {}
        for (day, part), cell in self.cells.items():
            if not parts or part in parts:
                sums[day] = sums.get(day, 0) + cell
        return {day: OverlapStats(*total.tolist()) for day, total in sums.items()}

    @property
    def common_days(self) -> set[int]:
        """The days on which both sources have views."""
        return {day for day, stats in self.by_day().items() if stats.old and stats.new}


def compare(
    buckets: Dataset[Batch], policy: SourcePolicy, pairs: Sequence[SourcePair], selection: RowSelection
) -> list[Comparison]:
    """Compares all the pairs in one pass."""
    comparisons = list(map(Comparison, pairs))
    cells = buckets.sum(partial(_compare_bucket, policy, pairs, selection)) if pairs else None
    for (pair_index, day, part), cell in (cells or {}).items():
        comparisons[pair_index].cells[day, part] = cell
    return comparisons


def pairs_with_shared_rows(
    buckets: Dataset[Batch], policy: SourcePolicy, sources: Collection[int], selection: RowSelection
) -> list[tuple[int, int]]:
    """The pairs of these sources that may have a request in common, the older first."""
    if len(sources) < 2:
        return []
    dialects = {policy.dialects[source] for source in sources}
    units = {BY_LINE, *(left.unit_with(right) for left in dialects for right in dialects)}
    return sorted(buckets.sum(partial(_pairs_in_bucket, policy, sorted(sources), units, selection)) or ())


# Tasks that run on the workers.


def _select_rows(
    policy: SourcePolicy, bucket: Batch, selection: RowSelection
) -> tuple[Batch, np.ndarray, np.ndarray]:
    """The rows, and masks of those that take part for the older source of a pair and for the newer."""
    if selection is RowSelection.TOMBSTONES:
        rows = policy.mark_removed(bucket)
        return rows, is_removed_everywhere(rows), requests.is_new(rows) & ~is_excluded(rows)
    rows = policy.current_rows(bucket)
    is_selected = ~is_excluded(rows) & ~requests.is_other_event(rows)
    if selection is RowSelection.NOT_REPLACED:
        is_selected &= policy.replacement_codes(rows) == 0
    elif selection is RowSelection.VIEWS:
        is_selected &= np.asarray(rows["page"].is_valid())
    return rows, is_selected, is_selected


def _pairs_in_bucket(
    policy: SourcePolicy, sources: list[int], units: set[int], selection: RowSelection, bucket: Batch
) -> Sums:
    """Has a key for each pair of sources that share a request in this bucket."""
    rows, is_selected, _ = _select_rows(policy, bucket, selection)
    matcher = RequestMatcher(rows)
    is_selected = is_selected & np.isin(matcher.source, sources)
    pairs = set()
    for unit in units:
        positions = np.flatnonzero(is_selected & is_comparable(rows, unit))
        request = matcher.group(positions, unit).group_ids()
        for old, new in _sources_of_same_request(request, matcher.source[positions], len(sources)):
            if policy.dialects[old].unit_with(policy.dialects[new]) == unit:
                pairs.add((old, new))
    return Sums(dict.fromkeys(pairs, 1))


def _sources_of_same_request(request: np.ndarray, source: np.ndarray, n_sources: int) -> set[tuple[int, int]]:
    """The pairs of sources that have a request in common, given each row's request and source."""
    distinct = Groups(request, source).representatives()  # sorted by request, and then by source
    request = request[distinct]
    source = source[distinct]
    pairs: set[tuple[int, int]] = set()
    for distance in range(1, n_sources):
        left = np.flatnonzero(request[distance:] == request[:-distance])
        if not len(left):
            break
        left = left[Groups(source[left], source[left + distance]).representatives()]
        pairs.update(zip(source[left].tolist(), source[left + distance].tolist(), strict=True))
    return pairs


def _compare_bucket(
    policy: SourcePolicy, pairs: Sequence[SourcePair], selection: RowSelection, bucket: Batch
) -> Sums:
    """The fields of `OverlapStats` as an array, by the pair's index, the day and the part of the span."""
    rows, counts_as_old, counts_as_new = _select_rows(policy, bucket, selection)
    measurer = _OverlapMeasurer(rows, against_tombstones=selection is RowSelection.TOMBSTONES)
    old_positions = positions_by(rows, "source", counts_as_old)
    new_positions = positions_by(rows, "source", counts_as_new)
    no_rows = np.zeros(0, np.int64)
    cells = Sums()
    for pair_index, pair in enumerate(pairs):
        unit = policy.dialects[pair.old].unit_with(policy.dialects[pair.new])
        positions = np.concatenate(
            [old_positions.get(pair.old, no_rows), new_positions.get(pair.new, no_rows)]
        )
        for (day, part), cell in measurer.measure(pair, positions, unit).items():
            cells[pair_index, day, part] = cell
    return cells


class _OverlapMeasurer:
    """Measures any number of pairs on one bucket, and computes what they have in common once."""

    def __init__(self, rows: Batch, against_tombstones: bool) -> None:
        self._rows = rows
        self._matcher = RequestMatcher(rows)
        self._is_comparable: dict[int, np.ndarray] = {}  # by unit
        if against_tombstones:
            self._is_unique = _is_in_one_source(self._matcher)
            self._title_hashes = title_and_label_hashes(rows)
        else:
            self._is_unique = np.zeros(len(rows), bool)
            self._title_hashes = np.zeros(len(rows), np.int64)

    def measure(
        self, pair: SourcePair, positions: np.ndarray, unit: int
    ) -> dict[tuple[int, int], np.ndarray]:
        """The cells of a `Comparison`, from the positions of both sources' rows."""
        if unit not in self._is_comparable:
            self._is_comparable[unit] = is_comparable(self._rows, unit)
        positions = positions[self._is_comparable[unit][positions]]
        by_request = self._matcher.group(positions, unit)
        stats = self._stats_by_request(pair, positions, by_request, unit)

        representatives = positions[by_request.representatives()]
        day = self._matcher.day[representatives]
        part = _span_parts(pair, self._matcher.time[representatives])
        by_cell = Groups(day, part)
        sums = np.column_stack([by_cell.sums(stats[name]) for name in OverlapStats._fields])
        return {
            (int(day[row]), int(part[row])): cell
            for row, cell in zip(by_cell.representatives(), sums, strict=True)
        }

    def _stats_by_request(
        self, pair: SourcePair, positions: np.ndarray, by_request: Groups, unit: int
    ) -> dict[str, np.ndarray]:
        """Each field of `OverlapStats`, with a value for each request."""
        views = self._matcher.count[positions]
        lines = np.asarray(self._rows["lines"])[positions]
        tick_of_day = self._matcher.time[positions] % DAY // pair.tick
        is_old = self._matcher.source[positions] == pair.old
        sign = np.where(is_old, 1, -1)

        old = by_request.sums(views * is_old)
        new = by_request.sums(views * ~is_old)
        old_rows = by_request.sums(lines * is_old)
        new_rows = by_request.sums(lines * ~is_old)
        matched_rows = old_rows * (old_rows == new_rows)
        if unit == BY_LINE:  # one text that has been cut into other words is still the same row
            is_reworded = by_request.sums(self._matcher.pages[positions] * sign) != 0
            new = np.where(is_reworded & (matched_rows > 0), old, new)
        titles_differ = by_request.sums(self._title_hashes[positions] * sign) != 0
        return {
            "old": old,
            "new": new,
            "shared": np.minimum(old, new),
            "shared_rows": np.minimum(old_rows, new_rows),
            "recounted_rows": matched_rows * (old != new),
            "unique_to_new": by_request.sums(views * self._is_unique[positions]) * (old == 0),
            "retitled_rows": matched_rows * titles_differ,
            "time_difference": by_request.sums(views * sign * tick_of_day),
        }


def _span_parts(pair: SourcePair, time: np.ndarray) -> np.ndarray:
    """The `SpanPart` of each time."""
    tick = time // pair.tick
    cases = [tick < pair.first_tick, tick > pair.last_tick, tick == pair.first_tick, tick == pair.last_tick]
    return np.select(cases, [SpanPart.BEFORE, SpanPart.AFTER, SpanPart.FIRST, SpanPart.LAST], SpanPart.INSIDE)


def _is_in_one_source(matcher: RequestMatcher) -> np.ndarray:
    """Which rows have a line that no other source has."""
    line = Groups(matcher.line).group_ids()
    n_sources = np.bincount(line[Groups(line, matcher.source).representatives()])
    return n_sources[line] == 1
