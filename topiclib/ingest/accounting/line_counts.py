"""What became of every line: the rows of the `ingest` and `rejects` tables."""

import datetime as dt
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from topiclib.core.catalogue import INGEST, REJECTS, SOURCES
from topiclib.core.formatting import pluralize
from topiclib.ingest.counting import tables
from topiclib.ingest.planning.plan import Plan
from topiclib.ingest.read_tally import ReadTally
from topiclib.ingest.reasons import Reason
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Transaction

KEPT_REJECTS = 1000  # rows of `rejects`; the newest stay


class LineCount(NamedTuple):
    """How many of a file's lines have a reason."""

    source: Source
    reason: Reason
    lines: int
    examples: tuple[str, ...] = ()  # as they are written, so they may hold addresses


@dataclass
class IngestResult:
    """The result of one ingest."""

    entries: list[LineCount] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    dropped: list[dt.date] = field(default_factory=list)  # the days that retention has dropped

    @property
    def lines(self) -> Counter[Reason]:
        """The lines of all files, by reason."""
        totals: Counter[Reason] = Counter()
        for entry in self.entries:
            totals[entry.reason] += entry.lines
        return +totals


def count_lines(plan: Plan, read: ReadTally, judged: tables.CountTally | None = None) -> IngestResult:
    """The line counts of this call's files. Until their requests are `judged`, those stand as views."""
    lines = read.lines
    examples = read.examples
    if judged:
        lines = lines + judged.lines
        examples = examples + judged.examples
    entries = [
        LineCount(plan.sources[position], reason, count, tuple(examples.get((position, reason), ())))
        for (position, reason), count in lines.items()
        if count and position in plan.to_read
    ]
    if not judged:
        lines_with_reason = Counter[str]()
        for entry in entries:
            lines_with_reason[entry.source.id] += entry.lines
        entries += [
            LineCount(source, Reason.VIEW, file.lines - lines_with_reason[source.id])
            for source, file, *_ in plan.to_read.values()
        ]
    return IngestResult(entries + count_unread_files(plan), _notes(plan, judged.lines if judged else {}))


def count_unread_files(plan: Plan) -> list[LineCount]:
    """The line counts of the files that need no reading: copies, and those left out or without data."""
    return [LineCount(*noted) for noted in plan.skipped]


def _notes(plan: Plan, changes: Mapping[tuple[int, Reason], int]) -> list[str]:
    formats = Counter(entry.format.title for entry in plan.to_read.values())
    reasons = Counter(reason for _, reason, _ in plan.skipped)
    files = {
        "with no data": reasons[Reason.NO_DATA],
        "left out by input.exclude": reasons[Reason.FILE_LEFT_OUT],
        "ingested before, and not counted again": plan.n_known,
        "counted anew, having grown or been read with other settings": len(plan.reread),
    }
    earlier = Counter[Reason]()
    for (position, reason), count in changes.items():
        if position not in plan.to_read:
            earlier[reason] += count
    notes = [f"Format of {pluralize(count, 'file')}: {title}." for title, count in formats.most_common()]
    notes += [f"Files {what}: {count:,}." for what, count in files.items() if count]
    for reason, count in (+earlier).most_common():
        notes.append(f"Lines of earlier files that are now {reason.outcome} ({reason}): {count:,}.")
    if any(count and reason is Reason.REMOVED for (_, reason), count in changes.items()):
        notes.append("Lines that were removed stay out. `topiclib ingest --again FILE` counts them.")
    return notes


def store(
    write: Transaction,
    sources: list[Source],
    entries: list[LineCount],
    changes: Mapping[tuple[int, Reason], int],
    rejects: list[dict[str, str]],
) -> None:
    """Stores the tables `ingest`, `rejects` and `sources`.

    Args:
        write: The transaction to store them in.
        sources: All sources, the oldest first.
        entries: The line counts of this call's files.
        changes: What to add to the line counts of other files, by position and reason.
        rejects: New rows of `rejects`.
    """
    by_id = {source.id: source for source in sources}
    other_ids = by_id.keys() - {entry.source.id for entry in entries}
    lines = {
        (row["source"], Reason(row["reason"])): row["lines"]
        for row in write.rows(INGEST)
        if row["source"] in other_ids
    }
    for (position, reason), count in changes.items():
        source_id = sources[position].id
        if count and source_id in other_ids:
            lines[source_id, reason] = lines.get((source_id, reason), 0) + count
            if not lines[source_id, reason]:
                del lines[source_id, reason]
    for entry in sorted(entries, key=lambda entry: (entry.source.file, -entry.lines, entry.reason)):
        lines[entry.source.id, entry.reason] = entry.lines
    rows = [
        {
            "file": by_id[source_id].file,
            "outcome": reason.outcome,
            "reason": reason.value,
            "lines": count,
            "source": source_id,
            "id_prefix": by_id[source_id].id_prefix,
        }
        for (source_id, reason), count in lines.items()
    ]
    still_counted = other_ids - {source.id for source in sources if source.removed and not source.days}
    earlier_rejects = [
        row | {"file": by_id[row["source"]].file}
        for row in write.rows(REJECTS)
        if row["source"] in still_counted
    ]
    write.store_rows(INGEST, rows)
    write.store_rows(REJECTS, (earlier_rejects + rejects)[-KEPT_REJECTS:])
    write.store_rows(SOURCES, [source.model_dump() for source in sources])
