"""Makes a bucket's part of the workspace's tables, from all the requests of some users' days."""

from __future__ import annotations

import pkgutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, get_type_hints

import numpy as np

from topiclib.core.catalogue import TableSpec
from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting import duplicates
from topiclib.ingest.counting.derived import JudgedRequests
from topiclib.ingest.counting.standing import OUT, Standing
from topiclib.ingest.counting.verdicts import verdicts
from topiclib.ingest.reasons import REASONS, Reason, is_among
from topiclib.ingest.rules.words import PHRASE
from topiclib.ingest.tallies import EXAMPLES, LEADERS, Digests, Examples, Leaders, Sums


class CountTally(NamedTuple):
    lines: Sums  # by (source, reason): what this judgement adds to the line counts, or takes from them
    examples: Examples  # likewise, in a dry run
    requests: Sums  # by (source, day), without tombstones
    tombstones: Sums  # by (source, day)
    rows: Sums  # by (table, day)
    users: Sums  # of the counts, by day
    digests: Digests  # likewise
    earlier_digests: Digests  # of the counts that were there before, for days from which users were erased
    views: Sums  # of the new rows: by source, and by (source, "phrases")
    leaders: Leaders  # the new rows' views, by "page" and in a dry run by "user"
    shown: Examples  # by source, in a dry run: lines with their day, user, page and count

    @classmethod
    def empty(cls) -> CountTally:
        return cls._make(kind() for kind in get_type_hints(cls).values())


@dataclass(frozen=True)
class Counting:
    sources: Sequence[str]  # their ids
    texts: Collection[int]  # the sources of text
    standing: Standing
    tables: Sequence[TableSpec]  # to derive
    erased_days: Collection[int] = ()

    def __call__(self, bucket: Batch) -> tuple[dict[str, Batch], CountTally]:
        tally = CountTally.empty()
        if erased := list(self.erased_days):
            earlier = JudgedRequests(bucket.filter(np.isin(bucket["day"], erased)))
            tally.earlier_digests.update(_digests(earlier.counts))

        before = self.standing.after_removals(bucket)
        verdict, views = verdicts(before, self.standing)
        after = columns.changed(before, verdict=verdict, views=views)
        self._note_changes(tally, before, after)

        is_removed = verdict == Reason.REMOVED.code
        is_live = ~is_among(verdict, OUT)
        is_tombstone = is_removed & (np.asarray(after["line"]) != 0)
        tally.requests.update(_by(after, is_live, "source", "day"))
        tally.tombstones.update(_by(after, is_tombstone, "source", "day"))
        if not is_live.all():
            after = _with_tombstones(after, is_tombstone).filter(is_live | is_tombstone)

        judged = JudgedRequests(requests.to_stored(after.take(_in_order(after)), self.sources))
        tables = {spec.name: pkgutil.resolve_name(str(spec.derived_by))(judged) for spec in self.tables}
        for name, rows in tables.items():
            for day, count in _by(rows, np.ones(len(rows)), "day").items():
                tally.rows.put((name, day), count)
        user_days = columns.run_starts(np.asarray(judged.counts["day"]), columns.codes(judged.counts["user"]))
        tally.users.update(_by(judged.counts.select(["day"]).take(user_days), np.ones(len(user_days)), "day"))
        tally.digests.update(_digests(judged.counts))
        return tables, tally

    def tally(self, bucket: Batch) -> CountTally:
        return self(bucket)[1]

    def _note_changes(self, tally: CountTally, before: Batch, after: Batch) -> None:
        is_new = requests.is_new(before)
        lines = np.asarray(before["lines"])
        for rows, weights in ((after, lines), (before, -lines * ~is_new)):
            for (source, code), count in _by(rows, weights, "source", "verdict").items():
                tally.lines.put((source, REASONS[code]), count)

        views = np.asarray(after["views"]) * is_new
        is_text = np.isin(after["source"], list(self.texts))
        tally.views.update(_by(after, views, "source"))
        if is_text.any():
            phrases = _by(after, views * columns.matching(after["page"], PHRASE), "source")
            tally.views.update({(source, "phrases"): count for source, count in phrases.items()})
        tally.leaders["page"] = _leaders(after["page"], views)
        if after["example"].null_count < len(after):
            tally.leaders["user"] = _leaders(after["user"], views)
            _note_examples(tally, after)


def _by(rows: Batch, weights: np.ndarray, *names: str) -> dict:
    """The sums that are not 0. A key is a tuple if there are several names."""
    keys = [np.asarray(rows[name]) for name in names]
    groups = Groups(*keys)
    found = zip(
        zip(*(key[groups.rows()].tolist() for key in keys), strict=True),
        groups.sums(weights).tolist(),
        strict=True,
    )
    return {key if len(names) > 1 else key[0]: total for key, total in found if total}


def _leaders(column: columns.Text, views: np.ndarray) -> Counter[str]:
    sums = np.bincount(columns.codes(column), views)[1:].astype(np.int64)
    top = np.argsort(-sums)[: min(LEADERS, np.count_nonzero(sums))]
    return Counter(dict(zip(column.dictionary.take(top).to_pylist(), sums[top].tolist(), strict=True)))


def _note_examples(tally: CountTally, rows: Batch) -> None:
    rows = rows.filter(rows["example"].is_valid())
    kind = Groups(np.asarray(rows["source"]), np.asarray(rows["verdict"])).numbers()
    order = np.lexsort((columns.hashes(rows["example"]), kind))
    first = np.arange(len(order)) - np.searchsorted(kind[order], kind[order]) < EXAMPLES
    for row in rows.take(order[first]).to_pylist():
        tally.examples.put((row["source"], REASONS[row["verdict"]]), [row["example"]])
        if row["verdict"] == Reason.VIEW.code:
            tally.shown.put(
                row["source"], [tuple(row[name] for name in ("example", "day", "user", "page", "views"))]
            )


def _in_order(rows: Batch) -> np.ndarray:
    """The order of rows by day and then by user, which compresses well."""
    user = columns.ranks(rows["user"])
    return np.argsort(np.asarray(rows["day"]).astype(np.int64) * (user.max(initial=0) + 1) + user)


def _with_tombstones(rows: Batch, is_tombstone: np.ndarray) -> Batch:
    """Of a removed line, only as much stays as it takes to know it again, and to forget its user."""
    target = np.where(is_tombstone, duplicates.page_hashes(rows), rows["target"])
    agent = np.where(is_tombstone, duplicates.detail_hashes(rows), rows["agent"])
    return columns.changed(requests.without_content(rows, is_tombstone), target=target, agent=agent)


def _digests(counts: Batch) -> Mapping[int, int]:
    days = np.asarray(counts["day"])
    starts = columns.run_starts(days)
    pairs = columns.mixed(columns.hashes(counts["user"]), columns.hashes(counts["page"]))
    digests = np.bitwise_xor.reduceat(columns.mixed(pairs, np.asarray(counts["count"])), starts)
    return dict(zip(days[starts].tolist(), digests.view(np.int64).tolist(), strict=True))
