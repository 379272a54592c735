"""Decides which files to read. Content that is counted already is skipped, and a known file not opened."""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from topiclib.errors import InputError
from topiclib.ingest.engines.base import IngestEngine
from topiclib.ingest.formats import recognition
from topiclib.ingest.formats.records import Format
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.fingerprints import HEAD_BYTES, InputFile
from topiclib.ingest.sources.locations import Location, Stamp
from topiclib.settings import Settings
from topiclib.storage.manifest import Source

KEPT_SAMPLE_BYTES = 2 * HEAD_BYTES  # of each file, on the driver


class Entry(NamedTuple):
    source: Source
    file: InputFile
    format: Format
    date_order: str  # for dates such as 01/02/2025


@dataclass
class Plan:
    sources: list[Source]  # all that the workspace will know of
    to_read: dict[int, Entry] = field(default_factory=dict)  # by their positions in `sources`
    to_note: list[tuple[Source, Reason, int]] = field(default_factory=list)  # unread, with their lines
    replaced: list[Source] = field(default_factory=list)  # their lines give way to a new reading
    known: int = 0  # files that have been ingested before
    is_restamped: bool = False  # whether a known file has another stamp now


def is_left_out(path: Location, settings: Settings) -> bool:
    return any(map(path.matches, settings.input.exclude))


def _examined(
    path: Location, earlier: dict[str, set[int]], settings: Settings
) -> tuple[InputFile, Format | None]:
    file, found = recognition.recognise(fingerprints.fingerprint(path, earlier), settings)
    sample, unfinished_line = file.sample[:KEPT_SAMPLE_BYTES], file.unfinished_line[:KEPT_SAMPLE_BYTES]
    return replace(file, sample=sample, unfinished_line=unfinished_line), found


class Planner:
    """A file is read unless its content is counted under the same settings.

    It replaces any known file that it starts with, as a log that has grown does.
    """

    def __init__(
        self, paths: Sequence[Location], held: list[Source], settings: Settings, again: bool = False
    ) -> None:
        self._plan, self._rules, self._settings = Plan(list(held)), _rules(settings), settings
        self._held, self._again = {source.id: source for source in held}, again
        self._by_id, self._by_digest = dict(self._held), {source.digest: source for source in held}
        self._by_name = {(source.file, source.digest): source for source in held}
        self._by_stamp: dict[tuple[int, ...], list[Source]] = defaultdict(list)
        for source in held:
            self._by_stamp[tuple(source.stamp[:3])].append(source)
        self._paths, self._changed = paths, dict[Location, Stamp]()
        for path in paths:
            if is_left_out(path, settings):
                self._add(fingerprints.unread(path), None, None)
            elif not self._knows(path, stamp := path.stamp()):
                self._changed[path] = stamp

    @property
    def bytes_to_examine(self) -> int:
        return sum(stamp.size for stamp in self._changed.values())

    def plan(self, engine: IngestEngine) -> Plan:
        """The workers fingerprint the files that may be new, and find their formats."""
        earlier = defaultdict(set)
        for source in self._held.values():
            earlier[source.head].add(source.size)
        sizes = {path: stamp.size for path, stamp in self._changed.items()}
        found = engine.examine(partial(_examined, earlier=dict(earlier), settings=self._settings), sizes)
        for (path, stamp), (file, own_format) in zip(self._changed.items(), found, strict=True):
            self._add(replace(file, path=path), own_format, stamp)
        if not self._plan.to_read and not self._plan.known:
            paths = self._paths
            which = f"{paths[0]} has" if len(paths) == 1 else f"its {len(paths):,} files have"
            hint = ", or input.exclude leaves it out" if len(self._changed) < len(paths) else ""
            raise InputError(f"no view in the input: {which} no data{hint}")
        self._replace_beginnings()
        return self._plan

    def _knows(self, path: Location, stamp: Stamp) -> bool:
        """Whether it is unchanged, or has only been renamed, as rotation does, and need not be read again."""
        alike = self._by_stamp.get(stamp[:3], [])
        namesakes = [source for source in alike if source.file == _name(path)]
        found = next((source for source in namesakes if source.stamp == list(stamp)), None)
        if namesakes and not found:
            return False
        if not found and alike and stamp.inode and "=" not in path.name:  # a folder's name may be a column
            start = next(fingerprints.chunks(path, fingerprints.compression_of(path), HEAD_BYTES), b"")
            found = next((source for source in alike if source.head == fingerprints.head_of(start)), None)
        if not found or (found.size and self._is_due(found.digest)):
            return False
        self._plan.known += bool(found.size)
        return True

    def _add(self, file: InputFile, own_format: Format | None, stamp: Stamp | None) -> None:
        plan, own = self._plan, secrets.token_hex(8)
        source = Source(
            id=own,
            file=_name(file.path),
            digest=file.digest,
            size=file.size,
            head=fingerprints.head_of(file.sample),
            rules=self._rules,
            counted_in=own,
            stamp=list(stamp or ()),
        )
        if own_format and self._is_due(file.digest):
            source.kind, source.adds = own_format.roles.kind.value, self._settings.input.overlap == "add"
            order = self._settings.input.date_order.replace("auto", "day-first")
            plan.to_read[len(plan.sources)] = Entry(source, file, own_format, order)
            self._by_digest[file.digest] = source
        else:
            if own_format:
                source.counted_in = self._by_digest[file.digest].counted_in
                plan.known += source.counted_in in self._held
            if namesake := self._by_name.get((source.file, source.digest)):
                plan.is_restamped |= namesake.stamp != source.stamp
                namesake.stamp = source.stamp
                return
            reason = Reason.COPY if own_format else Reason.NO_DATA if file.digest else Reason.FILE_LEFT_OUT
            plan.to_note.append((source, reason, file.lines))
        self._by_id[own] = source
        plan.sources.append(source)

    def _replace_beginnings(self) -> None:
        plan, moved = self._plan, {}
        by_content: dict[str, Source] = {}  # of several that start with a source, the largest takes its place
        for source, file, _, _ in sorted(plan.to_read.values(), key=lambda entry: entry.file.size):
            by_content |= dict.fromkeys((file.digest, *file.beginnings), source)
        for old in self._held.values():
            if old.size and old.counted_in == old.id and (new := by_content.get(old.digest)):
                moved[old.id] = new.id
                plan.replaced.append(old)
                new.removed = [] if self._again else sorted({*new.removed, *old.removed})
        for source in plan.sources:
            source.counted_in = moved.get(source.counted_in, source.counted_in)

    def _is_due(self, digest: str) -> bool:
        """Whether this content has to be read: it is new, or its settings have changed."""
        if not (same := self._by_digest.get(digest)):
            return True
        holder = self._by_id[same.counted_in]
        return holder.digest == digest and (
            holder.rules != self._rules or (self._again and holder.id in self._held)
        )


def _name(path: Location) -> str:
    return str(path).encode(errors="replace").decode()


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
