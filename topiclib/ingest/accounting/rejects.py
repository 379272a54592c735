"""Lines that were not understood: when they fail a run, and the sample of them that is kept."""

from collections import defaultdict
from collections.abc import Sequence

from topiclib.core import privacy
from topiclib.core.errors import InputError
from topiclib.ingest.accounting.line_counts import IngestResult, LineCount
from topiclib.ingest.reasons import REFUSED, REJECTED, Reason

TOLERATED_LINES = 10  # so many rejected lines of a file never fail a run

_ADVICE = {
    Reason.NOT_A_LOG_LINE: "For a log of another layout, set input.log_format. "
    "A table needs a time column, and either a user and a page column or a text column",
    Reason.BAD_TIME: "See that input.columns.time or input.log_format gives the time",
    Reason.ROUNDED_ID: "Its digits are lost: export the table again, with that column as text",
}


def check_nothing_is_misread(ingested: IngestResult) -> None:
    """Raises an InputError for any line whose reason fails the run by itself."""
    for source, reason, _, examples in ingested.entries:
        if reason in REFUSED:
            raise InputError(f"{source.file} has {reason}. For example: {privacy.redact(examples[0])!r}")


def failure_message(ingested: IngestResult, limit: float) -> str | None:
    """Why the run must fail, if a file's rejects pass the limit."""
    by_file = defaultdict(list)
    for entry in ingested.entries:
        by_file[entry.source.id].append(entry)
    failed = []
    for entries in by_file.values():
        rejected = [entry for entry in entries if entry.reason in REJECTED]
        count = sum(entry.lines for entry in rejected)
        total = sum(entry.lines for entry in entries)
        if count > TOLERATED_LINES and count / total > limit:
            failed.append((count, total, rejected))
    if not failed:
        return None
    count, total, rejected = max(failed, key=lambda file: file[0])
    others = f" (and too many in {len(failed) - 1:,} more of the files)" if len(failed) > 1 else ""
    return (
        f"{count:,} of the {total:,} lines of {rejected[0].source.file} were rejected{others}, which is "
        f"more than input.max_rejected={100 * limit:g}% allows. {explain(rejected)}. "
        "To leave the file out, name it in input.exclude"
    )


def explain(rejected: Sequence[LineCount]) -> str:
    """An example of the commonest rejection, with advice if there is any."""
    source, reason, _, examples = max(rejected, key=lambda entry: entry.lines)
    example = f"For example, in {source.file.rpartition('/')[2]} ({reason}): {privacy.redact(examples[0])!r}"
    return f"{example}. {_ADVICE[reason]}" if reason in _ADVICE else example


def sample(entries: Sequence[LineCount]) -> list[dict[str, str]]:
    """The rows of the table `rejects`. They show the shape of a line, and none of its content."""
    entries = sorted(entries, key=lambda entry: (entry.source.file, entry.reason))
    return [
        {"file": source.file, "reason": reason.value, "line": privacy.mask_line(line), "source": source.id}
        for source, reason, _, examples in entries
        if reason in REJECTED
        for line in examples
    ]
