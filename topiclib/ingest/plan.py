"""Decides which files to read, so that the same lines are never counted twice."""

from __future__ import annotations

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from topiclib.ingest.inputs import InputFile
from topiclib.ingest.layouts import Layout, Parquet
from topiclib.settings import Settings
from topiclib.storage.manifest import Source

HEAD_BYTES = 1024


class Entry(NamedTuple):
    source: Source
    file: InputFile
    layout: Layout | None


@dataclass
class Plan:
    sources: list[Source]  # all that the workspace will know of
    to_read: list[Entry] = field(default_factory=list)
    to_note: list[Entry] = field(default_factory=list)  # copies, and files with no data
    replaced: list[Source] = field(default_factory=list)  # their shares give way to a new reading
    known: int = 0  # files that have been ingested before


def make_plan(
    files: Sequence[tuple[InputFile, Layout | None]], held: list[Source], settings: Settings, again: bool
) -> Plan:
    """A file is read unless its content is already counted. It replaces any source that it starts with."""
    rules = _rules(settings)
    plan = Plan(list(held))
    by_id = {source.id: source for source in held}
    by_digest = {source.digest: source for source in held}
    held_ids, held_names = set(by_id), {(source.file, source.digest) for source in held}
    fresh: list[Entry] = []
    known: list[Entry] = []
    for file, layout in files:
        source = _source(file, rules)
        same = by_digest.get(file.digest)
        holder = by_id[same.counted_in] if same else None
        if (
            layout
            and holder
            and holder.digest == file.digest
            and (holder.rules != rules or (again and holder.id in held_ids))
        ):
            holder = None  # it is read again
        entry = Entry(source, file, layout)
        if layout and holder and holder.id in held_ids:
            known.append(Entry(holder, file, layout))
        if layout and not holder:
            fresh.append(entry)
            by_digest[file.digest] = source
        elif (source.file, source.digest) in held_names:
            continue
        else:
            source.counted_in = holder.id if layout and holder else source.id
            plan.to_note.append(entry)
        by_id[source.id] = source
        plan.sources.append(source)

    counted = [source for source in held if source.counted_in == source.id]
    plan.known = len(known)
    _absorb_beginnings(
        [entry for entry in known if entry.source.digest == entry.file.digest],
        [entry.source for entry in fresh],
    )
    _absorb_beginnings([entry for entry in fresh if entry.source.counted_in == entry.source.id], plan.sources)
    for entry in fresh:
        (plan.to_read if entry.source.counted_in == entry.source.id else plan.to_note).append(entry)
    plan.replaced = [source for source in counted if source.counted_in != source.id]
    for old in () if again else plan.replaced:
        new = by_id[old.counted_in]
        new.removed = sorted({*new.removed, *old.removed})
    return plan


def _rules(settings: Settings) -> str:
    """A digest of the settings that decide a file's counts. Defaults stay out, so that more can be added."""
    groups = settings.model_dump(
        include={"input", "views", "robots", "users", "pages", "text"},
        exclude={"input": {"exclude", "max_rejected"}},
        exclude_defaults=True,
    )
    if groups.get("users", {}).get("pseudonymize") == "addresses":
        del groups["users"]["pseudonymize"]  # the digests of format 1 have it as the default
    return _digest(json.dumps({name: group for name, group in groups.items() if group}).encode())[:16]


def _absorb_beginnings(files: list[Entry], sources: list[Source]) -> None:
    """Points each source that one of these files starts with, or equals, to that file."""
    by_head: dict[int, dict[str, list[Source]]] = defaultdict(lambda: defaultdict(list))
    for source in sources:
        if source.size and source.counted_in == source.id:
            by_head[min(source.size, HEAD_BYTES)][source.head].append(source)
    moved = {}
    for new, file, layout in sorted(files, key=lambda entry: -entry.file.size):
        if new.id in moved:
            continue
        for length, heads in by_head.items():
            for old in heads.get(_digest(file.sample[:length]), ()):
                if old is new or old.id in moved or old.size > new.size:
                    continue
                grown = not isinstance(layout, Parquet) and old.size < new.size
                if old.digest == new.digest or (grown and file.starts_with(old.size, old.digest)):
                    moved[old.id] = new.id
    for source in sources:
        source.counted_in = moved.get(source.counted_in, source.counted_in)


def _source(file: InputFile, rules: str) -> Source:
    own = secrets.token_hex(8)
    name = str(file.path).encode(errors="replace").decode()
    head = _digest(file.sample[:HEAD_BYTES])
    return Source(
        id=own, file=name, digest=file.digest, size=file.size, head=head, rules=rules, counted_in=own
    )


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
