"""Decides which files to read. A file is read unless its content is counted under the same settings.

1. Stamps show which files are unchanged. Those are not read at all.
2. The workers fingerprint the others, and recognise their formats.
3. Each of those has either known content, as after a rename or a copy, or new content, as after growth.

`ledger` defines the terms holder, copy and seen.
"""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.files.folder import Stamp
from topiclib.ingest.formats import recognition
from topiclib.ingest.formats.records import Format
from topiclib.ingest.planning.known import KnownFiles, Locate, stored_name
from topiclib.ingest.planning.ledger import Ledger
from topiclib.ingest.planning.plan import Entry, Plan, SkippedFile
from topiclib.ingest.planning.rules_digest import rules_digest
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.fingerprints import HEAD_BYTES, InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.unpacking import EXCLUDE_HINT
from topiclib.storage.sources import Cover, Source, removed_days

DRIVER_SAMPLE_BYTES = 2 * HEAD_BYTES  # how much of each file's sample goes back to the driver

Examined = tuple[InputFile, Format | None]  # a file with no data has no format

# Runs a task on each file, given the files' sizes, and returns the results in the same order.
MapFiles = Callable[[Callable[[Location], Examined], Mapping[Location, int]], list[Examined]]


class _Candidate(NamedTuple):
    """A file that has data, and may have to be read."""

    file: InputFile
    format: Format
    stamp: Stamp


def is_excluded(location: Location, settings: Settings) -> bool:
    return any(map(location.matches, settings.input.exclude))


class Planner:
    """Plans one ingest. It compares stamps at once, so that `bytes_to_examine` can choose the engine.

    `stored` are the workspace's sources. With `again`, known files are read too, and removals are undone.
    """

    def __init__(
        self,
        locations: Sequence[Location],
        stored: list[Source],
        settings: Settings,
        again: bool = False,
        locate: Locate = lambda name: None,
    ) -> None:
        self._locations = locations
        self._settings = settings
        self._again = again
        self._rules = rules_digest(settings)
        self._call = max((source.call for source in stored), default=0) + 1
        self._stored = KnownFiles(stored, locate, settings)
        self._ledger = Ledger(stored)
        self._to_read: dict[str, Entry] = {}  # by source id
        self._skipped: list[SkippedFile] = []
        self._n_known = 0
        self._to_examine = self._compare_stamps()

    @property
    def bytes_to_examine(self) -> int:
        size_by_place = {location.place: stamp.size for location, stamp in self._to_examine.items()}
        return sum(size_by_place.values())  # an archive counts once for all its members

    def plan(self, examine: MapFiles) -> Plan:
        """`examine` runs a task on each file that may be new, on whichever workers it has."""
        for candidate in sorted(self._find_candidates(examine), key=self._priority):
            holder = self._ledger.holder_of_digest(candidate.file.digest)
            if holder:
                self._add_known_content(candidate, holder)
            else:
                self._add_new_content(candidate)
        self._require_data()
        return self._build_plan()

    # Step 1: unchanged files

    def _compare_stamps(self) -> dict[Location, Stamp]:
        """Records the files that are excluded or unchanged, and returns the others."""
        to_examine = {}
        for location in self._locations:
            if is_excluded(location, self._settings):
                self._skip(fingerprints.placeholder(location), Reason.FILE_LEFT_OUT)
                continue
            stamp = location.stamp()
            stored = self._stored.match_by_stamp(location, stamp)
            if stored and self._needs_no_reading(stored):
                self._mark_seen(self._ledger[stored.id], location, stamp)
                if stored.size:
                    self._n_known += 1
            else:
                to_examine[location] = stamp
        return to_examine

    def _needs_no_reading(self, unchanged: Source) -> bool:
        if self._ledger.is_seen(unchanged):  # another file has turned out to be this source
            return False
        return not unchanged.size or not self._is_due_for_rereading(unchanged)

    def _is_due_for_rereading(self, source: Source) -> bool:
        """Whether --again or changed settings call for reading the source, and no entry does so yet."""
        holder = self._ledger.holder(source)
        is_outdated = self._again or holder.rules != self._rules
        return is_outdated and holder.digest == source.digest and holder.id not in self._to_read

    # Step 2: fingerprints and formats

    def _find_candidates(self, examine: MapFiles) -> list[_Candidate]:
        """Examines the files, records those with no data, and returns the others."""
        task = partial(_examine_file, sizes_by_head=self._stored.sizes_by_head, settings=self._settings)
        examined = examine(task, {location: stamp.size for location, stamp in self._to_examine.items()})
        candidates = []
        for (location, stamp), (file, file_format) in zip(self._to_examine.items(), examined, strict=True):
            file = replace(file, path=location)  # a copy that came back from a worker may not open
            self._stored.remember(file)
            if file_format:
                candidates.append(_Candidate(file, file_format, stamp))
            else:
                self._mark_seen(self._skip(file, Reason.NO_DATA), location, stamp)
        return candidates

    def _priority(self, candidate: _Candidate) -> tuple[bool, bool, int]:
        """Known content comes first, and a file at its own path before any other that could claim its source.

        Where the newer of two tables is to win, the time of modification says which that is.
        """
        file = candidate.file
        same_content = self._stored.with_digest(file.digest)
        related = same_content or self._stored.prefixes_of(file)
        is_at_own_path = any(source.file == stored_name(file.path) for source in related)
        modified = candidate.stamp.modified if self._settings.input.overlap == "replace" else 0
        return not same_content, not is_at_own_path, modified

    # Step 3a: known content

    def _add_known_content(self, candidate: _Candidate, holder: Source) -> None:
        """Plans for a file that has been touched, moved, compressed or copied."""
        file = candidate.file
        # The sources that may have replaced this content: those at its present path, and at its former one.
        successors = list(self._stored.at_path(stored_name(file.path)))
        source = self._moved_source(file)
        if source:
            successors += [stored for stored in self._stored.at_path(source.file) if stored.overlap == "auto"]
        else:
            source = self._add_copy(file, holder)
        self._mark_seen(source, file.path, candidate.stamp)
        if holder.id in self._to_read:
            return

        # A replaced table counts again if it has come back, or had only been moved away from its path.
        is_reinstated = any(
            stored.stamp and stored.is_table and stored.covers(holder) for stored in successors
        )
        if not is_reinstated and not self._is_due_for_rereading(source):
            self._n_known += 1
            return
        self._schedule(holder, candidate, previous=holder.model_copy(deep=True))
        if is_reinstated or (self._again and self._settings.input.overlap == "replace"):
            self._ledger.make_newest(holder.id)

    def _moved_source(self, file: InputFile) -> Source | None:
        """The source that the file is, unless it is a new copy."""
        for stored in self._stored.match_by_content(file):
            if not self._ledger.is_seen(stored):
                return self._ledger[stored.id]
        return None

    def _add_copy(self, file: InputFile, holder: Source) -> Source:
        removed = removed_days(self._ledger.with_copies(holder))[holder.id]
        copy = self._ledger.add(file, self._rules)
        copy.counted_in = holder.id
        copy.removed = sorted(removed)
        self._skipped.append(SkippedFile(copy, Reason.COPY, file.lines))
        return copy

    # Step 3b: new content

    def _add_new_content(self, candidate: _Candidate) -> None:
        """Plans for unknown content. It may start with a source that has grown, or that it archives."""
        file = candidate.file
        prefixes = [
            self._ledger[stored.id]
            for stored in self._stored.prefixes_of(file)
            if self._ledger.has_same_content(stored)
        ]
        snapshots = {prefix.id: self._snapshot(prefix) for prefix in prefixes}
        grown = next((prefix for prefix in prefixes if self._has_grown_into(prefix, candidate)), None)
        if grown:
            previous = snapshots[grown.id]
            source = self._ledger.release(grown, self._stored.is_intact) or self._ledger.add(
                file, self._rules
            )
            source.overlap = previous.overlap
        else:
            previous = None
            source = self._ledger.add(file, self._rules)

        barred_days = {day for snapshot in snapshots.values() for day in snapshot.barred}
        source.removed = sorted(barred_days.union(self._days_without_usable_tombstones(file, previous)))
        for snapshot in snapshots.values():
            _inherit_id_prefixes(source, snapshot)
            if snapshot.id != source.id and snapshot.days:
                source.cover(Cover(source=snapshot.id))
        self._mark_seen(source, file.path, candidate.stamp)
        self._schedule(source, candidate, previous)

    def _snapshot(self, source: Source) -> Source:
        """The present state of the source's holder, with the source's own removed days."""
        return self._ledger.holder(source).model_copy(update={"removed": source.removed}, deep=True)

    def _has_grown_into(self, source: Source, candidate: _Candidate) -> bool:
        if self._ledger.is_seen(source):
            return False
        return self._stored.has_grown_into(source, candidate.file, candidate.stamp)

    def _days_without_usable_tombstones(self, file: InputFile, previous: Source | None) -> list[dt.date]:
        """The removed days of a table's last version, if that was read under other settings.

        Its rows now have other hashes, which no tombstone would match. So those days stay out whole.
        """
        if not previous:
            at_same_path = self._stored.at_path(stored_name(file.path))
            if not at_same_path or at_same_path[-1].removed_whole:
                return []
            previous = at_same_path[-1]
        return previous.removed if previous.is_table and previous.rules != self._rules else []

    # Recording the decisions

    def _mark_seen(self, source: Source, location: Location, stamp: Stamp) -> None:
        self._ledger.mark_seen(source, location, stamp)
        if self._again:
            source.removed = []

    def _skip(self, file: InputFile, reason: Reason) -> Source:
        """Records a file that has no rows, unless it is recorded already."""
        for stored in self._stored.at_path(stored_name(file.path)):
            if stored.digest == file.digest:
                return self._ledger[stored.id]
        source = self._ledger.add(file, self._rules)
        self._skipped.append(SkippedFile(source, reason, file.lines))
        return source

    def _schedule(self, source: Source, candidate: _Candidate, previous: Source | None) -> None:
        """Has the file read into the source."""
        options = self._settings.input
        self._ledger.set_content(source, candidate.file)
        source.rules = self._rules
        source.call = self._call
        source.kind = candidate.format.roles.kind.value
        source.container = "" if source.is_table else candidate.format.container
        _inherit_id_prefixes(source, source)
        source.id_prefix = None
        source.barred = []
        if "overlap" in options.model_fields_set:
            source.overlap = options.overlap
        date_order = "day-first" if options.date_order == "auto" else options.date_order
        self._to_read[source.id] = Entry(
            source, candidate.file, candidate.format, date_order, previous, is_restored=self._again
        )

    def _require_data(self) -> None:
        if self._to_read or self._n_known:
            return
        locations = self._locations
        subject = f"{locations[0]} has" if len(locations) == 1 else f"its {len(locations):,} files have"
        hint = ", or input.exclude leaves it out" if len(self._to_examine) < len(locations) else ""
        raise InputError(f"no view in the input: {subject} no data{hint}")

    def _build_plan(self) -> Plan:
        if self._again:  # a table that is read again by itself is replaced no more
            self._ledger.make_newest_if_replaced(self._to_read.keys())
        sources = self._ledger.finish()
        to_read = {
            position: self._to_read[source.id]
            for position, source in enumerate(sources)
            if source.id in self._to_read
        }
        skipped = [file for file in self._skipped if file.source.id in self._ledger]
        return Plan(sources, to_read, skipped, self._n_known)


def _examine_file(location: Location, sizes_by_head: dict[str, set[int]], settings: Settings) -> Examined:
    """The workers' task: a file's fingerprint, with its samples cut short, and its format."""
    file = fingerprints.fingerprint(location, sizes_by_head)
    try:
        file, file_format = recognition.recognise(file, settings)
    except InputError as error:
        if location.member:  # such as a sheet of notes
            raise InputError(f"{error}{EXCLUDE_HINT}") from None
        raise
    sample = file.sample[:DRIVER_SAMPLE_BYTES]
    unfinished_line = file.unfinished_line[:DRIVER_SAMPLE_BYTES]
    return replace(file, sample=sample, unfinished_line=unfinished_line), file_format


def _inherit_id_prefixes(source: Source, earlier: Source) -> None:
    """Keeps the earlier prefixes of document ids, so that a document forgotten under one stays out."""
    prefixes = [*source.former_prefixes, *earlier.former_prefixes, earlier.id_prefix]
    source.former_prefixes = list(dict.fromkeys(filter(None, prefixes)))
