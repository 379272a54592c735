"""What became of every line: the rows of the `ingest` and `rejects` tables."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from topiclib.ingest.plan import Plan
from topiclib.ingest.reasons import Reason
from topiclib.storage.manifest import Source
from topiclib.storage.workspace import Transaction

KEPT_REJECTS = 1000  # the newest


class Account(NamedTuple):
    source: Source
    reason: Reason
    lines: int
    examples: tuple[str, ...] = ()  # as they are written, so they may hold addresses


@dataclass
class Ingested:
    """What one call did."""

    accounts: list[Account] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    dropped: list[dt.date] = field(default_factory=list)  # by retention

    @property
    def lines(self) -> Counter[Reason]:
        totals: Counter[Reason] = Counter()
        for account in self.accounts:
            totals[account.reason] += account.lines
        return +totals


def store(write: Transaction, plan: Plan, accounts: list[Account], rejects: list[dict[str, str]]) -> None:
    """A source that was read again, or has grown, gives up its rows to the new reading."""
    replaced = {source.id for source in plan.replaced}
    rows = [row for row in write.accounts("ingest") if row["source"] not in replaced]
    rows += [
        {
            "file": source.file,
            "outcome": reason.outcome,
            "reason": reason.value,
            "lines": lines,
            "source": source.id,
            "id_prefix": source.id_prefix,
        }
        for source, reason, lines, _ in sorted(
            accounts, key=lambda account: (account.source.file, -account.lines)
        )
    ]
    sources: list[dict[str, Any]] = [
        source.model_dump() | ({"days": []} if source.id in replaced else {}) for source in plan.sources
    ]
    rejects = [row for row in write.accounts("rejects") if row["source"] not in replaced] + rejects
    write.store_accounts({"ingest": rows, "rejects": rejects[-KEPT_REJECTS:], "sources": sources})
