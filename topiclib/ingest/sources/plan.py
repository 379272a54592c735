"""Decides which files to read. Content that is counted already is skipped, and a known file not opened."""

import hashlib
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.ingest.engines.base import IngestEngine
from topiclib.ingest.formats import recognition
from topiclib.ingest.formats.records import Format
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.fingerprints import HEAD_BYTES, InputFile
from topiclib.ingest.sources.known import KnownFiles, Locate, Place, name_of
from topiclib.ingest.sources.locations import Location, Stamp
from topiclib.storage.sources import Cover, Source, removed_days

KEPT_SAMPLE_BYTES = 2 * HEAD_BYTES  # of each file, on the driver


class Entry(NamedTuple):
    source: Source
    file: InputFile
    format: Format
    date_order: str  # for dates such as 01/02/2025
    before: Source | None = None  # what the file was before it grew, or before it was read again
    is_restored: bool = False  # whether --again undoes all removals


@dataclass
class Plan:
    sources: list[Source]  # the oldest first. A source replaces only those before it
    to_read: dict[int, Entry] = field(default_factory=dict)  # by their positions in `sources`
    to_note: list[tuple[Source, Reason, int]] = field(default_factory=list)  # unread, with their lines
    known: int = 0  # files that have been ingested before

    @property
    def read_anew(self) -> dict[int, Source]:
        """The sources whose stored rows give way to a new reading, as they were."""
        return {
            position: entry.before
            for position, entry in self.to_read.items()
            if entry.before and entry.before.id == entry.source.id
        }


def is_left_out(path: Location, settings: Settings) -> bool:
    return any(map(path.matches, settings.input.exclude))


def _examined(
    path: Location, earlier: dict[str, set[int]], settings: Settings
) -> tuple[InputFile, Format | None]:
    file, found = recognition.recognise(fingerprints.fingerprint(path, earlier), settings)
    sample = file.sample[:KEPT_SAMPLE_BYTES]
    return replace(file, sample=sample, unfinished_line=file.unfinished_line[:KEPT_SAMPLE_BYTES]), found


class _Changed(NamedTuple):
    """A file that has been examined."""

    file: InputFile
    format: Format
    stamp: Stamp


class Planner:
    """A file is read unless its content is counted under the same settings."""

    def __init__(
        self,
        paths: Sequence[Location],
        held: list[Source],
        settings: Settings,
        again: bool = False,
        locate: Locate = lambda name: None,
    ) -> None:
        self._paths = paths
        self._settings = settings
        self._again = again
        self._rules = _rules(settings)
        self._call = max((source.call for source in held), default=0) + 1
        self._known = KnownFiles(held, locate, settings)
        self._sources = {source.id: source.model_copy(deep=True) for source in held}  # the oldest first
        self._holders = {source.digest: source.counted_in for source in held}
        self._found: dict[str, str] = {}  # by path, the id of the source that lies there now
        self._entries: dict[str, Entry] = {}
        self._plan = Plan([])
        self._changed: dict[Location, Stamp] = {}
        for path in paths:
            if is_left_out(path, settings):
                self._note(fingerprints.unread(path), Reason.FILE_LEFT_OUT)
            elif not self._is_unchanged(path, stamp := path.stamp()):
                self._changed[path] = stamp

    @property
    def bytes_to_examine(self) -> int:
        return sum(stamp.size for stamp in self._changed.values())

    def plan(self, engine: IngestEngine) -> Plan:
        """The workers fingerprint the files that may be new, and find their formats."""
        task = partial(_examined, earlier=self._known.sizes_by_head, settings=self._settings)
        results = engine.examine(task, {path: stamp.size for path, stamp in self._changed.items()})
        with_data = []
        for (path, stamp), (file, own_format) in zip(self._changed.items(), results, strict=True):
            file = replace(file, path=path)
            self._known.note(file)
            if own_format:
                with_data.append(_Changed(file, own_format, stamp))
            else:
                self._place(self._note(file, Reason.NO_DATA), path, stamp)
        for changed in sorted(with_data, key=self._turn):
            if changed.file.digest in self._holders:
                self._add_known_content(changed)
            else:
                self._add_new_content(changed)
        if not self._entries and not self._plan.known:
            paths = self._paths
            which = f"{paths[0]} has" if len(paths) == 1 else f"its {len(paths):,} files have"
            hint = ", or input.exclude leaves it out" if len(self._changed) < len(paths) else ""
            raise InputError(f"no view in the input: {which} no data{hint}")
        return self._finished()

    def _turn(self, changed: _Changed) -> tuple[bool, bool, int]:
        """Known content comes first, and a file at its own path before any other that could claim its source.

        Where the newer of two tables is to win, the time of modification says which that is.
        """
        name = name_of(changed.file.path)
        same_content = self._known.with_content(changed.file.digest)
        is_in_place = any(
            source.file == name for source in same_content or self._known.beginnings(changed.file)
        )
        modified = changed.stamp.modified if self._settings.input.overlap == "replace" else 0
        return not same_content, not is_in_place, modified

    def _is_unchanged(self, path: Location, stamp: Stamp) -> bool:
        known = self._known.unchanged(path, stamp)
        if not known or self._is_found(known.id) or (known.size and self._is_due(known)):
            return False
        self._place(self._sources[known.id], path, stamp)
        self._plan.known += bool(known.size)
        return True

    def _is_due(self, source: Source) -> bool:
        """Whether its content has to be read again."""
        holder = self._sources[source.counted_in]
        is_asked_for = self._again or holder.rules != self._rules
        return is_asked_for and holder.digest == source.digest and holder.id not in self._entries

    def _place(self, source: Source, path: Location, stamp: Stamp) -> None:
        source.file = name_of(path)
        source.stamp = list(stamp)
        if self._again:
            source.removed = []
        self._found[source.file] = source.id

    def _is_found(self, source_id: str) -> bool:
        return self._found.get(self._sources[source_id].file) == source_id

    def _new_source(self, file: InputFile) -> Source:
        source_id = secrets.token_hex(8)
        self._sources[source_id] = Source(
            id=source_id,
            file=name_of(file.path),
            digest=file.digest,
            size=file.size,
            head=fingerprints.head_of(file.sample),
            counted_in=source_id,
            rules=self._rules,
        )
        return self._sources[source_id]

    def _note(self, file: InputFile, reason: Reason) -> Source:
        """Records a file that has no rows, unless it is recorded already."""
        for known in self._known.at_path(name_of(file.path)):
            if known.digest == file.digest:
                return self._sources[known.id]
        source = self._new_source(file)
        self._plan.to_note.append((source, reason, file.lines))
        return source

    def _add_known_content(self, changed: _Changed) -> None:
        """The file has been touched, moved, compressed or copied."""
        file = changed.file
        holder = self._sources[self._holders[file.digest]]
        moved = [known.id for known in self._known.same_content(file) if not self._is_found(known.id)]
        successors = list(self._known.at_path(name_of(file.path)))
        if moved:
            source = self._sources[moved[0]]
            successors += [known for known in self._known.at_path(source.file) if known.overlap == "auto"]
        else:
            removed = removed_days(self._files_of(holder))[holder.id]
            source = self._new_source(file)
            source.counted_in = holder.id
            source.removed = sorted(removed)
            self._plan.to_note.append((source, Reason.COPY, file.lines))
        self._place(source, file.path, changed.stamp)

        # A replaced table counts again if it has come back, or had only been moved away from its path.
        is_put_back = any(known.stamp and known.is_table and known.covers(holder) for known in successors)
        if holder.id in self._entries:
            return
        if is_put_back or self._is_due(source):
            self._read(holder, changed, before=holder.model_copy(deep=True))
            if is_put_back or (self._again and self._settings.input.overlap == "replace"):
                self._make_newest(holder)
        else:
            self._plan.known += 1

    def _add_new_content(self, changed: _Changed) -> None:
        """A file that starts with a source is either that source grown, or holds it as an archive does."""
        file = changed.file
        known = filter(self._is_as_it_was, self._known.beginnings(file))
        beginnings = [self._sources[one.id] for one in known]
        # Each as it is now, with what its holder knows of their content.
        contents = [
            self._sources[old.counted_in].model_copy(update={"removed": old.removed}, deep=True)
            for old in beginnings
        ]
        before = None
        source = None
        for old, content in zip(beginnings, contents, strict=True):
            if not self._is_found(old.id) and self._known.has_grown_into(old, file, changed.stamp):
                before = content
                source = self._released(old) or self._new_source(file)
                source.overlap = content.overlap
                break
        source = source or self._new_source(file)

        barred = {day for content in contents for day in content.barred}
        # Under other settings a table's rows have other hashes, which no tombstone would match.
        earlier_versions = [before] if before else self._known.at_path(name_of(file.path))[-1:]
        for earlier in earlier_versions:
            if earlier.is_table and earlier.rules != self._rules and (before or not earlier.removed_whole):
                barred.update(earlier.removed)
        source.removed = sorted(barred)
        for content in contents:
            self._inherit_prefixes(source, content)
            if content.id != source.id and content.days:
                source.cover(Cover(source=content.id))
        self._place(source, file.path, changed.stamp)
        self._read(source, changed, before)

    @staticmethod
    def _inherit_prefixes(source: Source, earlier: Source) -> None:
        """So that a document which was forgotten under an earlier id stays out."""
        prefixes = [*source.former_prefixes, *earlier.former_prefixes, earlier.id_prefix]
        source.former_prefixes = list(dict.fromkeys(filter(None, prefixes)))

    def _is_as_it_was(self, known: Source) -> bool:
        return known.id in self._sources and self._sources[known.id].digest == known.digest

    def _released(self, grown: Source) -> Source | None:
        """The source to read a grown file into, or None if a copy still needs the shorter content."""
        holder = self._sources[grown.counted_in]
        files = self._files_of(holder)
        staying = [one for one in files if self._is_found(one.id) or self._known.place(one) is Place.ITSELF]
        heir = staying[0] if staying and holder not in staying else None
        for copy in files:
            if copy.is_copy and (copy is heir or copy not in staying):
                del self._sources[copy.id]
        if heir:
            holder.file = heir.file
            holder.stamp = heir.stamp
            holder.removed = heir.removed
            self._found[holder.file] = holder.id
        if staying:
            return None
        self._holders.pop(holder.digest, None)
        return holder

    def _files_of(self, holder: Source) -> list[Source]:
        return [source for source in self._sources.values() if source.counted_in == holder.id]

    def _read(self, source: Source, changed: _Changed, before: Source | None) -> None:
        file, own_format, _ = changed
        options = self._settings.input
        source.digest = file.digest
        source.size = file.size
        source.head = fingerprints.head_of(file.sample)
        source.rules = self._rules
        source.call = self._call
        source.kind = own_format.roles.kind.value
        source.container = "" if source.is_table else own_format.container
        self._inherit_prefixes(source, source)
        source.id_prefix = None
        source.barred = []
        if "overlap" in options.model_fields_set:
            source.overlap = options.overlap
        order = options.date_order.replace("auto", "day-first")
        self._entries[source.id] = Entry(source, file, own_format, order, before, is_restored=self._again)
        self._holders[file.digest] = source.id

    def _make_newest(self, source: Source) -> None:
        self._sources[source.id] = self._sources.pop(source.id)

    def _finished(self) -> Plan:
        if self._again:  # a table that is read again by itself is replaced no more
            others = [source for source in self._sources.values() if source.id not in self._entries]
            for source_id in {
                cover.source for source in others for cover in source.replaces
            } & self._entries.keys():
                self._make_newest(self._sources[source_id])
        plan = self._plan
        plan.sources = list(self._sources.values())
        positions = {source.id: position for position, source in enumerate(plan.sources)}
        for position, source in enumerate(plan.sources):
            source.replaces = [cover for cover in source.replaces if positions[cover.source] < position]
            source.repeats = [old for old in source.repeats if self._sources[old].has_counts_alone]
            if self._found.get(source.file, source.id) != source.id:
                source.stamp = []
        plan.to_read = dict(
            sorted((positions[source_id], entry) for source_id, entry in self._entries.items())
        )
        plan.to_note = [noted for noted in plan.to_note if noted[0].id in self._sources]
        return plan


def _rules(settings: Settings) -> str:
    """A digest of the settings that decide a file's counts. Defaults stay out, so that more can be added."""
    groups = settings.model_dump(
        include={"input", "views", "robots", "users", "pages", "text"},
        exclude={"input": {"exclude", "max_rejected", "overlap"}},
        exclude_defaults=True,
    )
    # Stored digests have the defaults of format 1.
    if groups.get("users", {}).get("pseudonymize") == "addresses":
        del groups["users"]["pseudonymize"]
    if groups.setdefault("pages", {}).pop("content_query", True):
        groups["pages"]["content_query"] = True
    return hashlib.sha256(
        json.dumps({name: group for name, group in groups.items() if group}).encode()
    ).hexdigest()[:16]
