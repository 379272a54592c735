"""The rows of the table `sources`: what a workspace knows of each input file."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel

# Times are in microseconds since 1970, on the workspace's clock.
EARLIEST = -(2**62)
LATEST = 2**62

COUNTS_ALONE = "counts"  # the kind of a source whose rows are daily counts, without lines, times or addresses


class Cover(BaseModel):
    """The rows of another source that a source replaces: from one time to another, on its own days."""

    source: str
    first: int = EARLIEST
    last: int = LATEST
    spared: list[dt.date] = []  # days on which the covering source has only stray rows


class Source(BaseModel):
    """One file. It follows the file through renaming, compression and growth.

    A copy of another file has no rows. Of its fields, only those down to `removed` mean anything.

    On the days in `removed`, none of its present lines count through this file. Once that holds for a source
    and all its copies, the rows become tombstones, and the day moves from `days` to `tombstones`. A day is in
    both if the file has grown since.
    """

    id: str  # tags its rows in `requests` and `ingest`
    file: str  # where it was last seen
    stamp: list[int] = []  # as `files.folder.Stamp`. Empty once another file has taken its path
    digest: str  # SHA-256, once unpacked
    size: int
    head: str  # SHA-256 of the start, to find the file again after it has grown
    counted_in: str  # its own id or, for a copy, that of the source which has the rows
    removed: list[dt.date] = []  # days that `remove` has taken from it

    rules: str  # a digest of the settings that it was read with
    overlap: str = "auto"  # input.overlap, as it was last given for this file
    call: int = 0  # rises with each ingest
    kind: str | None = None  # log, events, text or `COUNTS_ALONE`. None for a file that was not read
    container: str = ""  # of a log with named fields, whose lines look different in each container
    precision: int = 0  # the unit of its times, if its rows can be compared by their fields
    span: list[int] = []  # its first and last time
    days: list[dt.date] = []  # on which it has rows that are not removed
    tombstones: list[dt.date] = []  # days on which it has the hashes of removed lines
    barred: list[dt.date] = []  # removed days that have left no tombstones, and so stay out whole
    removed_whole: bool = False  # whether those lines were removed as a file, rather than as a day
    replaces: list[Cover] = []  # rows that do not count while this file does
    repeats: list[str] = []  # sources with counts alone, whose views this file has too
    id_prefix: str | None = None  # of its documents' ids, where each row is its own user
    former_prefixes: list[str] = []  # that its first documents had before the file grew

    @property
    def is_copy(self) -> bool:
        return self.counted_in != self.id

    @property
    def is_table(self) -> bool:
        return self.kind in ("events", "text")

    @property
    def has_counts_alone(self) -> bool:
        return self.kind == COUNTS_ALONE

    @property
    def is_written_over(self) -> bool:
        """Whether another file has taken its path."""
        may_lack_stamp = self.kind in (None, COUNTS_ALONE) and not self.is_copy
        return not self.stamp and not may_lack_stamp

    def covers(self, other: "Source") -> bool:
        """Whether this source replaces any rows of the other."""
        return any(cover.source == other.id for cover in self.replaces)

    def cover(self, rows: Cover) -> None:
        """Makes this source replace those rows, and no others of their source."""
        of_other_sources = [cover for cover in self.replaces if cover.source != rows.source]
        self.replaces = [*of_other_sources, rows]


def removed_days(sources: Iterable[Source]) -> dict[str, set[dt.date]]:
    """For each source with rows, the days that have been removed from it and from all of its copies."""
    by_holder = defaultdict(list)
    for source in sources:
        by_holder[source.counted_in].append(set(source.removed))
    return {holder: set.intersection(*days) for holder, days in by_holder.items()}
