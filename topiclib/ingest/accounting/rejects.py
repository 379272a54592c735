"""Lines that were not understood: when they fail a run, and the sample of them that is kept."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from topiclib import privacy
from topiclib.errors import InputError
from topiclib.ingest.accounting.line_counts import Account, Ingested
from topiclib.ingest.reasons import REFUSED, REJECTED, Reason

HANDFUL = 10  # so many of a file's lines never fail a run

_ADVICE = {
    Reason.NOT_A_LOG_LINE: "For a log of another layout, set input.log_format. "
    "A table needs a time column, and either a user and a page column or a text column",
    Reason.BAD_TIME: "See that input.columns.time or input.log_format gives the time",
    Reason.ROUNDED_ID: "Its digits are lost: export the table again, with that column as text",
}


def check_nothing_is_misread(result: Ingested) -> None:
    for source, reason, _, examples in result.accounts:
        if reason in REFUSED:
            raise InputError(f"{source.file} has {reason}. For example: {privacy.redacted(examples[0])!r}")


def too_many(result: Ingested, limit: float) -> str | None:
    """Why the run must fail, if a file's rejects pass the limit."""
    by_file = defaultdict(list)
    for account in result.accounts:
        by_file[account.source.id].append(account)
    failed = []
    for accounts in by_file.values():
        rejected = [account for account in accounts if account.reason in REJECTED]
        count, total = (sum(account.lines for account in group) for group in (rejected, accounts))
        if count > HANDFUL and count / total > limit:
            failed.append((count, total, rejected))
    if not failed:
        return None
    count, total, rejected = max(failed, key=lambda file: file[0])
    others = f" (and too many in {len(failed) - 1:,} more of the files)" * (len(failed) > 1)
    return (
        f"{count:,} of the {total:,} lines of {rejected[0].source.file} were rejected{others}, which is "
        f"more than input.max_rejected={100 * limit:g}% allows. {explained(rejected)}. "
        "To leave the file out, name it in input.exclude"
    )


def explained(rejected: Sequence[Account]) -> str:
    source, reason, _, examples = max(rejected, key=lambda account: account.lines)
    example = (
        f"For example, in {source.file.rpartition('/')[2]} ({reason}): {privacy.redacted(examples[0])!r}"
    )
    return f"{example}. {_ADVICE[reason]}" if reason in _ADVICE else example


def sample(accounts: Sequence[Account]) -> list[dict[str, str]]:
    return [
        {"file": source.file, "reason": reason.value, "line": privacy.shape(line), "source": source.id}
        for source, reason, _, examples in sorted(
            accounts, key=lambda account: (account.source.file, account.reason)
        )
        if reason in REJECTED
        for line in examples
    ]
