"""What became of every line: the rows of the `ingest` and `rejects` tables."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from topiclib.ingest import reading
from topiclib.ingest.counting import tables
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.plan import Plan
from topiclib.storage.manifest import Source
from topiclib.storage.workspace import Transaction
from topiclib.text.formatting import counted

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
    lines, examples = read.lines, read.examples
    if judged:
        lines, examples = lines + judged.lines, examples + judged.examples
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
            for source, file, _, _ in plan.to_read.values()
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
        "counted anew, having grown or been read with other settings": len(plan.replaced),
        "of which some days stay removed": sum(bool(entry.source.removed) for entry in plan.to_read.values()),
    }
    earlier = Counter[Reason]()
    for (number, reason), count in changes.items():
        if number not in plan.to_read and plan.sources[number].counted_in == plan.sources[number].id:
            earlier[reason] += count
    return [
        *(f"Format of {counted(count, 'file')}: {title}." for title, count in formats.most_common()),
        *(f"Files {what}: {count:,}." for what, count in files.items() if count),
        *(
            f"Lines of earlier files that are now {one.outcome} ({one}): {count:,}."
            for one, count in (+earlier).most_common()
        ),
    ]


def store(
    write: Transaction,
    sources: list[Source],
    replaced: Collection[Source],
    entries: list[LineCount],
    changes: Mapping[tuple[int, Reason], int],
    rejects: list[dict[str, str]],
) -> None:
    """`entries` are of the new files, and `changes` are to earlier ones. `replaced` give up their rows."""
    gone, by_id = {source.id for source in replaced}, {source.id: source for source in sources}
    lines = {(row["source"], Reason(row["reason"])): row["lines"] for row in write.input_table("ingest")}
    earlier = {source for source, _ in lines}
    for (number, reason), count in changes.items():
        if (key := (sources[number].id, reason))[0] in earlier:
            lines[key] = lines.get(key, 0) + count
            if count and not lines[key]:
                del lines[key]
    for source, reason, count, _ in sorted(
        entries, key=lambda one: (one.source.file, -one.lines, one.reason)
    ):
        lines[source.id, reason] = count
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
        if source not in gone and (count or not by_id[source].kind)
    ]
    for source in replaced:
        source.days = []
    rejects = [row for row in write.input_table("rejects") if row["source"] not in gone] + rejects
    stored = [source.model_dump() for source in sources]
    write.store_input_tables({"ingest": rows, "rejects": rejects[-KEPT_REJECTS:], "sources": stored})
