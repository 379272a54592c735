"""Finds the requests that several files hold, so that each counts once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.storage.sources import COUNTS_ALONE, DAY, Source


class Dialect(NamedTuple):
    """How a source writes a request. Within one dialect, equal requests have equal hashes of their lines."""

    kind: str | None
    precision: int
    container: str

    @classmethod
    def of(cls, source: Source) -> "Dialect":
        has_fields = source.kind == "events" or bool(source.container)
        return cls(source.kind, source.precision if has_fields else 0, source.container)

    def unit_with(self, other: "Dialect") -> int:
        """The unit of time at which two sources' fields are compared, or 0 to compare their lines."""
        if COUNTS_ALONE in (self.kind, other.kind):
            return DAY
        if self == other or self.kind != other.kind or not (self.precision and other.precision):
            return 0
        return max(self.precision, other.precision)


def comparable(rows: Batch, unit: int) -> np.ndarray:
    """Which rows can be told to be the same as others, by their fields or with no `unit` by their lines."""
    if not unit:
        return np.asarray(rows["line"]) != 0
    is_tombstone_of_view = (np.asarray(rows["time"]) != 0) & (np.asarray(rows["target"]) != 0)
    return np.asarray(rows["page"].is_valid()) | is_tombstone_of_view


def page_hashes(rows: Batch) -> np.ndarray:
    """A tombstone has no page, and keeps this hash as its target."""
    has_page = np.asarray(rows["page"].is_valid())
    return np.where(has_page, columns.quick_hashes(rows["page"]).view(np.int64), rows["target"])


def detail_hashes(rows: Batch) -> np.ndarray:
    """Of each row's title and label. A tombstone has neither, and keeps this hash as its agent."""
    hashes = columns.mixed(columns.quick_hashes(rows["title"]), columns.quick_hashes(rows["label"]))
    return np.where(rows["page"].is_valid(), hashes.view(np.int64), rows["agent"])


class Requests:
    """Tells which of a bucket's rows are the same request."""

    def __init__(self, rows: Batch) -> None:
        self._rows = rows
        self._pages: np.ndarray | None = None
        self.source = np.asarray(rows["source"])
        self.day = np.asarray(rows["day"])
        self.time = np.asarray(rows["time"])
        self.line = np.asarray(rows["line"])
        self.count = np.asarray(rows["count"])

    def grouped(self, chosen: np.ndarray, unit: int) -> Groups:
        """Groups the rows at some positions.

        With a `unit`, those of one day, user and page are the same if they are less than that apart, since a
        coarser time may have been cut off or rounded.
        """
        if not unit:
            return Groups(self.line[chosen])
        if self._pages is None:
            self._pages = page_hashes(self._rows)
        alike = Groups(self.day[chosen], columns.codes(self._rows["user"])[chosen], self._pages[chosen])
        if unit >= DAY:
            return alike
        numbers = alike.numbers()
        order = np.lexsort((self.time[chosen], numbers))
        starts = np.ones(len(chosen), bool)
        starts[1:] = (np.diff(numbers[order]) != 0) | (np.diff(self.time[chosen][order]) >= unit)
        numbers[order] = np.cumsum(starts)
        return Groups(numbers)

    def outnumbered(self, first: np.ndarray, second: np.ndarray, unit: int) -> np.ndarray:
        """Of two sets of positions, those whose request the other set has more often. `first` wins a tie."""
        chosen = np.concatenate([first, second])
        is_second = np.arange(len(chosen)) >= len(first)
        groups = self.grouped(chosen, unit)
        lead_of_first = groups.sums(np.where(is_second, -self.count[chosen], self.count[chosen]))
        return chosen[is_second == (lead_of_first[groups.numbers()] >= 0)]


def repeated(
    rows: Batch, dialects: Sequence[Dialect], adding: Sequence[int], repeats: Sequence[tuple[int, int]]
) -> np.ndarray:
    """Which rows count in another file.

    Args:
        rows: A bucket.
        dialects: Of all sources.
        adding: The sources whose rows count in any case.
        repeats: Pairs of a source with counts alone, and a later one that has its views too.
    """
    requests = Requests(rows)
    result = np.zeros(len(rows), bool)
    present = np.flatnonzero(np.bincount(requests.source)).tolist()
    if len(present) < 2:
        return result
    merges = ~np.isin(requests.source, adding)
    # Lines of events with other precisions are equal only by chance, so those are left to their fields.
    precisions = np.array([dialect.precision * (dialect.kind == "events") for dialect in dialects])
    lines = columns.mixed(requests.line, precisions[requests.source]) if precisions.any() else requests.line
    result[_by_lines(requests.source, lines, np.flatnonzero(merges & (requests.line != 0)))] = True

    has_page = np.asarray(rows["page"].is_valid())

    def counting(*sources: int) -> np.ndarray:
        return np.flatnonzero(np.isin(requests.source, sources) & has_page & merges & ~result)

    for kind in ("log", "events"):
        finer: list[int] = []
        for dialect in sorted({dialects[one] for one in present if dialects[one].kind == kind}):
            members = [one for one in present if dialects[one] == dialect and dialect.precision]
            if finer:
                result[requests.outnumbered(counting(*finer), counting(*members), dialect.precision)] = True
            finer += members
    for counts_only, later in repeats:
        if counts_only in present and later in present:
            result[requests.outnumbered(counting(later), counting(counts_only), DAY)] = True
    return result


def _by_lines(source: np.ndarray, line: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The positions that lose. A line counts in the file that has it most often, or else in the oldest."""
    ordered = np.sort(line[chosen])
    chosen = chosen[np.isin(line[chosen], ordered[1:][ordered[1:] == ordered[:-1]])]
    if not len(chosen):
        return chosen
    copies = Groups(line[chosen], source[chosen])
    lines = line[chosen][copies.rows()]
    order = np.lexsort((source[chosen][copies.rows()], -copies.sums(np.ones(len(chosen))), lines))
    loses = np.empty(len(order), bool)
    loses[order] = np.append(False, np.diff(lines[order]) == 0)
    return chosen[loses[copies.numbers()]]
