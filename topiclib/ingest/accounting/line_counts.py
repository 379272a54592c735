"""What became of every line: the rows of the `ingest` and `rejects` tables."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from topiclib.core.catalogue import INGEST, REJECTS, SOURCES
from topiclib.core.formatting import counted
from topiclib.ingest import reading
from topiclib.ingest.counting import tables
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.plan import Plan
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Transaction

KEPT_REJECTS = 1000  # the newest


class LineCount(NamedTuple):
    source: Source
    reason: Reason
    lines: int
    examples: tuple[str, ...] = ()  # as they are written, so they may hold addresses


@dataclass
class Ingested:
    """What one call did."""

    entries: list[LineCount] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: list[dt.date] = field(default_factory=list)  # by retention

    @property
    def lines(self) -> Counter[Reason]:
        totals: Counter[Reason] = Counter()
        for entry in self.entries:
            totals[entry.reason] += entry.lines
        return +totals


def of_reading(plan: Plan, read: reading.ReadTally, judged: tables.CountTally | None = None) -> Ingested:
    """The line counts of this call's files. Until their requests are `judged`, those stand as views."""
    lines = read.lines
    examples = read.examples
    if judged:
        lines = lines + judged.lines
        examples = examples + judged.examples
    entries = [
        LineCount(plan.sources[number], reason, count, tuple(examples.get((number, reason), ())))
        for (number, reason), count in lines.items()
        if count and number in plan.to_read
    ]
    if not judged:
        settled = Counter[str]()
        for entry in entries:
            settled[entry.source.id] += entry.lines
        entries += [
            LineCount(source, Reason.VIEW, file.lines - settled[source.id])
            for source, file, *_ in plan.to_read.values()
        ]
    return Ingested(entries + unread(plan), _notes(plan, judged.lines if judged else {}))


def unread(plan: Plan) -> list[LineCount]:
    return [LineCount(*noted) for noted in plan.to_note]


def _notes(plan: Plan, changes: Mapping[tuple[int, Reason], int]) -> list[str]:
    formats = Counter(entry.format.title for entry in plan.to_read.values())
    reasons = Counter(reason for _, reason, _ in plan.to_note)
    files = {
        "with no data": reasons[Reason.NO_DATA],
        "left out by input.exclude": reasons[Reason.FILE_LEFT_OUT],
        "ingested before, and not counted again": plan.known,
        "counted anew, having grown or been read with other settings": len(plan.read_anew),
    }
    earlier = Counter[Reason]()
    for (number, reason), count in changes.items():
        if number not in plan.to_read:
            earlier[reason] += count
    is_kept_out = any(count and reason is Reason.REMOVED for (_, reason), count in changes.items())
    return [
        *(f"Format of {counted(count, 'file')}: {title}." for title, count in formats.most_common()),
        *(f"Files {what}: {count:,}." for what, count in files.items() if count),
        *(
            f"Lines of earlier files that are now {one.outcome} ({one}): {count:,}."
            for one, count in (+earlier).most_common()
        ),
        *(
            ["Lines that were removed stay out. `topiclib ingest --again FILE` counts them."]
            if is_kept_out
            else []
        ),
    ]


def store(
    write: Transaction,
    sources: list[Source],
    entries: list[LineCount],
    changes: Mapping[tuple[int, Reason], int],
    rejects: list[dict[str, str]],
) -> None:
    """Stores the tables about the input. `entries` are of this call's files, and `changes` of others."""
    by_id = {source.id: source for source in sources}
    others = by_id.keys() - {entry.source.id for entry in entries}
    lines = {
        (row["source"], Reason(row["reason"])): row["lines"]
        for row in write.rows(INGEST)
        if row["source"] in others
    }
    for (number, reason), count in changes.items():
        key = (sources[number].id, reason)
        if count and key[0] in others:
            lines[key] = lines.get(key, 0) + count
            if not lines[key]:
                del lines[key]
    for entry in sorted(entries, key=lambda one: (one.source.file, -one.lines, one.reason)):
        lines[entry.source.id, entry.reason] = entry.lines
    rows = [
        {
            "file": by_id[source].file,
            "outcome": reason.outcome,
            "reason": reason.value,
            "lines": count,
            "source": source,
            "id_prefix": by_id[source].id_prefix,
        }
        for (source, reason), count in lines.items()
    ]
    still_counted = others - {source.id for source in sources if source.removed and not source.days}
    earlier_rejects = [
        row | {"file": by_id[row["source"]].file}
        for row in write.rows(REJECTS)
        if row["source"] in still_counted
    ]
    write.store_rows(INGEST, rows)
    write.store_rows(REJECTS, (earlier_rejects + rejects)[-KEPT_REJECTS:])
    write.store_rows(SOURCES, [source.model_dump() for source in sources])
