"""What an ingest prints."""

from topiclib.core.formatting import counted, printable
from topiclib.core.privacy import shape
from topiclib.ingest.accounting.line_counts import Ingested
from topiclib.ingest.reasons import OUTCOMES, REJECTED, Reason
from topiclib.storage.manifest import Manifest

SHOWN_REJECTIONS = 5


def ingested(result: Ingested, manifest: Manifest) -> str:
    total = result.lines.total()
    files = len({entry.source.id for entry in result.entries})
    read = f"Read {counted(total, 'line')} from {counted(files, 'file')}:"
    outcomes = [outcome(result, reason) for reason in reasons(result)]
    days = manifest.days
    span = f", from {min(days)} to {max(days)}" if days else ""
    held = f"The workspace holds {counted(len(days), 'day')}{span}."
    return "\n".join([read, *outcomes, *map(printable, result.notes), held])


def reasons(result: Ingested) -> list[Reason]:
    found = [reason for reason, _ in result.lines.most_common()]
    return sorted(found, key=lambda reason: OUTCOMES.index(reason.outcome))


def outcome(result: Ingested, reason: Reason) -> str:
    count = result.lines[reason]
    total = result.lines.total()
    return f"  {count:>{len(f'{total:,}')},}  {count / total:6.1%}  {reason.outcome:8}  {reason}"


def warnings(result: Ingested) -> list[str]:
    rejected = sorted((one for one in result.entries if one.reason in REJECTED), key=lambda one: -one.lines)
    shown = [
        f"{counted(count, 'line')} of {printable(source.file)} rejected ({reason}), "
        f"such as {shape(examples[0])!r}"
        for source, reason, count, examples in rejected[:SHOWN_REJECTIONS]
    ]
    if len(rejected) > SHOWN_REJECTIONS:
        shown.append("there are more rejections; `topiclib export rejects` shows some of each kind")
    return [f"warning: {text}" for text in result.warnings + shown]
