"""Finds the requests that several files hold, so that each counts once.

Two sources that write a request alike are compared by the hashes of their lines. Others are compared by their
fields: day, user, page, and the time to within a `unit`, which is the coarser of their precisions.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from topiclib.core.time_units import DAY
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.requests import is_other_event
from topiclib.storage.sources import COUNTS_ALONE, Source

BY_LINE = 0  # as a unit: compare the hashes of lines, and not the fields


class Dialect(NamedTuple):
    """How a source writes a request. Within one dialect, equal requests have equal hashes of their lines."""

    kind: str | None
    precision: int  # the unit of its times, or 0 if its rows cannot be compared by their fields
    container: str

    @classmethod
    def of(cls, source: Source) -> "Dialect":
        has_fields = source.kind == "events" or bool(source.container)
        return cls(source.kind, source.precision if has_fields else 0, source.container)

    def unit_with(self, other: "Dialect") -> int:
        """The unit of time at which two sources' fields are compared, or `BY_LINE`."""
        if COUNTS_ALONE in (self.kind, other.kind):
            return DAY
        have_like_fields = self.kind == other.kind and self.precision and other.precision
        if self == other or not have_like_fields:
            return BY_LINE
        return max(self.precision, other.precision)


def is_comparable(rows: Batch, unit: int) -> np.ndarray:
    """Which rows have what it takes to compare them at this unit."""
    if unit == BY_LINE:
        return np.asarray(rows["line"]) != 0
    is_tombstone_of_view = (np.asarray(rows["time"]) != 0) & (np.asarray(rows["target"]) != 0)
    return np.asarray(rows["page"].is_valid()) | is_tombstone_of_view


def page_hashes(rows: Batch) -> np.ndarray:
    """A hash of each row's page. A tombstone has no page, and keeps this hash in the column `target`."""
    has_page = np.asarray(rows["page"].is_valid())
    hashes = columns.quick_hashes(rows["page"])
    hashes += columns.quick_hashes(rows["event"]) * is_other_event(rows)  # which is not the page's view
    return np.where(has_page, hashes.view(np.int64), rows["target"])


def title_and_label_hashes(rows: Batch) -> np.ndarray:
    """A hash of each row's title and label. A tombstone keeps it in the column `agent`."""
    hashes = columns.combine_hashes(columns.quick_hashes(rows["title"]), columns.quick_hashes(rows["label"]))
    return np.where(rows["page"].is_valid(), hashes.view(np.int64), rows["agent"])


class RequestMatcher:
    """Tells which of a bucket's rows are the same request."""

    def __init__(self, rows: Batch) -> None:
        self._rows = rows
        self.source = np.asarray(rows["source"])
        self.day = np.asarray(rows["day"])
        self.time = np.asarray(rows["time"])
        self.line = np.asarray(rows["line"])
        self.count = np.asarray(rows["count"])

    @cached_property
    def pages(self) -> np.ndarray:
        return page_hashes(self._rows)

    def group(self, positions: np.ndarray, unit: int) -> Groups:
        """Groups the rows at some positions by request.

        By fields, the rows of one day, user and page are the same request if they are less than a `unit`
        apart, since a coarser time may have been cut off or rounded.
        """
        if unit == BY_LINE:
            return Groups(self.line[positions])
        users = columns.codes(self._rows["user"])
        by_page = Groups(self.day[positions], users[positions], self.pages[positions])
        if unit >= DAY:
            return by_page
        group = by_page.group_ids()
        time = self.time[positions]
        order = np.lexsort((time, group))
        starts_request = np.ones(len(positions), bool)
        starts_request[1:] = (np.diff(group[order]) != 0) | (np.diff(time[order]) >= unit)
        group[order] = np.cumsum(starts_request)
        return Groups(group)

    def outnumbered(self, first: np.ndarray, second: np.ndarray, unit: int) -> np.ndarray:
        """Of two sets of positions, those whose request the other set has more often. `first` wins a tie."""
        positions = np.concatenate([first, second])
        is_second = np.arange(len(positions)) >= len(first)
        groups = self.group(positions, unit)
        lead_of_first = groups.sums(np.where(is_second, -self.count[positions], self.count[positions]))
        first_wins = lead_of_first[groups.group_ids()] >= 0
        return positions[is_second == first_wins]


def find_duplicates(
    rows: Batch, dialects: Sequence[Dialect], adding: Sequence[int], repeats: Sequence[tuple[int, int]]
) -> np.ndarray:
    """A mask of the rows that do not count, since the same request counts in another source.

    Args:
        rows: A bucket.
        dialects: The dialect of each source.
        adding: The sources whose rows count in any case.
        repeats: Pairs of a source with counts alone, and a later one that has its views too.
    """
    matcher = RequestMatcher(rows)
    is_duplicate = np.zeros(len(rows), bool)
    sources = np.flatnonzero(np.bincount(matcher.source)).tolist()
    if len(sources) < 2:
        return is_duplicate
    may_merge = ~np.isin(matcher.source, adding)

    # First by lines. Events of different precisions have equal lines only by chance, so theirs are set apart.
    precisions = np.array([dialect.precision * (dialect.kind == "events") for dialect in dialects])
    lines = (
        columns.combine_hashes(matcher.line, precisions[matcher.source]) if precisions.any() else matcher.line
    )
    with_lines = np.flatnonzero(may_merge & (matcher.line != 0))
    is_duplicate[_duplicate_lines(matcher.source, lines, with_lines)] = True

    has_page = np.asarray(rows["page"].is_valid())

    def compare_fields(preferred: list[int], others: list[int], unit: int) -> None:
        still_counts = has_page & may_merge & ~is_duplicate
        first = np.flatnonzero(np.isin(matcher.source, preferred) & still_counts)
        second = np.flatnonzero(np.isin(matcher.source, others) & still_counts)
        is_duplicate[matcher.outnumbered(first, second, unit)] = True

    # Then by fields: each dialect against all those of its kind with finer times.
    for kind in ("log", "events"):
        finer: list[int] = []
        for dialect in sorted({dialects[source] for source in sources if dialects[source].kind == kind}):
            members = [source for source in sources if dialects[source] == dialect and dialect.precision]
            if finer:
                compare_fields(finer, members, dialect.precision)
            finer += members
    for counts_alone, later in repeats:
        if counts_alone in sources and later in sources:
            compare_fields([later], [counts_alone], DAY)
    return is_duplicate


def _duplicate_lines(source: np.ndarray, line: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Those of the positions whose line counts in another source.

    A line counts in the source that has it most often, or of equal ones in the oldest.
    """
    sorted_lines = np.sort(line[positions])
    recurring_lines = sorted_lines[1:][sorted_lines[1:] == sorted_lines[:-1]]
    positions = positions[columns.is_in(line[positions], recurring_lines)]
    if not len(positions):
        return positions
    groups = Groups(line[positions], source[positions])
    group_line = line[positions][groups.representatives()]
    group_source = source[positions][groups.representatives()]
    group_size = groups.sums(np.ones(len(positions)))
    order = np.lexsort((group_source, -group_size, group_line))
    loses = np.empty(len(order), bool)
    loses[order] = np.append(False, np.diff(group_line[order]) == 0)
    return positions[loses[groups.group_ids()]]
