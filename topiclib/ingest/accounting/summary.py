"""What an ingest prints."""

from topiclib.core.formatting import pluralize, printable
from topiclib.core.privacy import mask_line
from topiclib.ingest.accounting.line_counts import IngestResult
from topiclib.ingest.reasons import OUTCOMES, REJECTED, Reason
from topiclib.storage.manifest import Manifest

SHOWN_REJECTIONS = 5


def summarise(ingest: IngestResult, manifest: Manifest) -> str:
    total = ingest.lines.total()
    files = len({entry.source.id for entry in ingest.entries})
    heading = f"Read {pluralize(total, 'line')} from {pluralize(files, 'file')}:"
    outcomes = [outcome_line(ingest, reason) for reason in ordered_reasons(ingest)]
    days = manifest.days
    span = f", from {min(days)} to {max(days)}" if days else ""
    workspace = f"The workspace holds {pluralize(len(days), 'day')}{span}."
    return "\n".join([heading, *outcomes, *map(printable, ingest.notes), workspace])


def ordered_reasons(ingest: IngestResult) -> list[Reason]:
    """The reasons that occur, by outcome and then by falling lines."""
    by_frequency = [reason for reason, _ in ingest.lines.most_common()]
    return sorted(by_frequency, key=lambda reason: OUTCOMES.index(reason.outcome))


def outcome_line(ingest: IngestResult, reason: Reason) -> str:
    count = ingest.lines[reason]
    total = ingest.lines.total()
    width = len(f"{total:,}")
    return f"  {count:>{width},}  {count / total:6.1%}  {reason.outcome:8}  {reason}"


def warnings(ingest: IngestResult) -> list[str]:
    rejected = [entry for entry in ingest.entries if entry.reason in REJECTED]
    rejected.sort(key=lambda entry: -entry.lines)
    shown = [
        f"{pluralize(count, 'line')} of {printable(source.file)} rejected ({reason}), "
        f"such as {mask_line(examples[0])!r}"
        for source, reason, count, examples in rejected[:SHOWN_REJECTIONS]
    ]
    if len(rejected) > SHOWN_REJECTIONS:
        shown.append("there are more rejections; `topiclib export rejects` shows some of each kind")
    return [f"warning: {text}" for text in ingest.warnings + shown]
