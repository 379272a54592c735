"""What an ingest is to read, and what the table `sources` will hold afterwards."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from topiclib.ingest.formats.records import Format
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.storage.sources import Source


class Entry(NamedTuple):
    """A file to read."""

    source: Source
    file: InputFile
    format: Format
    date_order: str  # for dates such as 01/02/2025
    previous: Source | None = None  # what the file was before it grew, or before it was read again
    is_restored: bool = False  # whether --again undoes all removals


class SkippedFile(NamedTuple):
    """A new file that is recorded but not read: it is excluded, has no data, or is a copy."""

    source: Source
    reason: Reason
    lines: int


@dataclass
class Plan:
    sources: list[Source]  # the oldest first. A source replaces only those before it
    to_read: dict[int, Entry]  # by position in `sources`. Reading may revise a format or a date order
    skipped: list[SkippedFile]
    n_known: int  # how many of the files have been ingested before

    @cached_property
    def reread(self) -> dict[int, Source]:
        """By position, the previous state of each source whose stored rows give way to a new reading."""
        return {
            position: entry.previous
            for position, entry in self.to_read.items()
            if entry.previous and entry.previous.id == entry.source.id
        }
