"""Makes a bucket's part of the workspace's tables, from all the requests of some users' days."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.ingest import columns, requests
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting.verdicts import GONE, OverlapRules, verdicts
from topiclib.ingest.reasons import REASONS, Reason, is_among
from topiclib.ingest.rules.words import PHRASE
from topiclib.ingest.tallies import EXAMPLES, LEADERS, Digests, Examples, Leaders, Sums
from topiclib.storage.manifest import DAILY_TABLES, REQUESTS


class CountTally(NamedTuple):
    lines: Sums  # by (source, reason): what this judgement adds to the line counts, or takes from them
    examples: Examples  # likewise, in a dry run
    requests: Sums  # by (source, day)
    counts: Sums  # rows, by day
    digests: Digests  # of the counts, by day
    earlier_digests: Digests  # of those that were there before, for days from which users were erased
    views: Sums  # of the new rows: by source, and by (source, "phrases")
    leaders: Leaders  # the new rows' views, by "page" and in a dry run by "user"
    shown: Examples  # by source, in a dry run: lines with their day, user, page and count

    @classmethod
    def empty(cls) -> CountTally:
        return cls(Sums(), Examples(), Sums(), Sums(), Digests(), Digests(), Sums(), Leaders(), Examples())


@dataclass(frozen=True)
class Counting:
    sources: Sequence[str]  # their ids
    texts: Collection[int]  # the sources of text
    terms: OverlapRules
    erased_days: Collection[int] = ()

    def __call__(self, bucket: Batch) -> tuple[dict[str, Batch], CountTally]:
        tally, rows = CountTally.empty(), self.judged(bucket)
        self._note_changes(tally, bucket, rows)
        if erased := list(self.erased_days):
            before = bucket.filter(np.isin(bucket["day"], erased) & (np.asarray(bucket["views"]) > 0))
            tally.earlier_digests.update(
                _digests(_summed("counts", columns.changed(before, count=before["views"])))
            )
        rows = rows.filter(~is_among(np.asarray(rows["verdict"]), GONE))
        rows = requests.to_stored(rows.take(_in_order(rows)), self.sources)
        views = rows.filter(np.asarray(rows["views"]) > 0)
        shares = _summed("shares", columns.changed(views, count=views["views"]))
        counts = _summed("counts", shares)
        tally.counts.update(_by(counts, np.ones(len(counts)), "day"))
        tally.digests.update(_digests(counts))
        return {REQUESTS: rows, "shares": shares, "counts": counts, "hyperedges": _hyperedges(counts)}, tally

    def tally(self, bucket: Batch) -> CountTally:
        return self(bucket)[1]

    def judged(self, bucket: Batch) -> Batch:
        verdict, views = verdicts(bucket, self.terms)
        return columns.changed(bucket, verdict=verdict, views=views)

    def _note_changes(self, tally: CountTally, before: Batch, after: Batch) -> None:
        is_new, lines = np.asarray(before["verdict"]) == requests.NEW, np.asarray(before["lines"])
        for rows, weights in ((after, lines), (before, -lines * ~is_new)):
            for (source, code), count in _by(rows, weights, "source", "verdict").items():
                tally.lines.put((source, REASONS[code]), count)
        stays = ~is_among(np.asarray(after["verdict"]), GONE)
        tally.requests.update(_by(after, stays, "source", "day"))

        views, is_text = np.asarray(after["views"]) * is_new, np.isin(after["source"], list(self.texts))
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


def _summed(table: str, views: Batch) -> Batch:
    return columns.summed(views.select(DAILY_TABLES[table].names), "count", by=columns.ranks)


def _hyperedges(counts: Batch) -> Batch:
    starts = _starts(np.asarray(counts["day"]), columns.codes(counts["user"]))
    offsets = pa.array(np.append(starts, len(counts)), pa.int32())
    lists = {f"{name}s": pa.ListArray.from_arrays(offsets, counts[name]) for name in ("page", "count")}
    return columns.changed(counts.select(["day", "user"]).take(starts), **lists)


def _digests(counts: Batch) -> Mapping[int, int]:
    days, starts = np.asarray(counts["day"]), _starts(np.asarray(counts["day"]))
    pairs = columns.mixed(columns.hashes(counts["user"]), columns.hashes(counts["page"]))
    digests = np.bitwise_xor.reduceat(columns.mixed(pairs, np.asarray(counts["count"])), starts)
    return dict(zip(days[starts].tolist(), digests.view(np.int64).tolist(), strict=True))


def _starts(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts."""
    return np.flatnonzero(np.any([np.diff(key, prepend=key[:1] - 1) != 0 for key in keys], axis=0))
