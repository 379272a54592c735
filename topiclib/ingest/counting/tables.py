"""Counts one bucket: judges its requests, derives its part of each daily table, and tallies the result."""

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
from topiclib.ingest.counting import duplicates, ordering, own_hosts, verdicts
from topiclib.ingest.counting.derived import JudgedRequests
from topiclib.ingest.counting.policy import EXCLUDED, SourcePolicy
from topiclib.ingest.reasons import REASONS, Reason, is_among
from topiclib.ingest.robots.site import SiteKnowledge
from topiclib.ingest.rules.words import UNSEGMENTED_TEXT
from topiclib.ingest.tallies import EXAMPLES, MAX_TOP_COUNTS, Digests, Examples, Sums, TopCounts

# For each verdict on a group, the column that names the group.
GROUP_COLUMNS = {
    Reason.AGENT_GROUP: "agent",
    Reason.NETWORK_GROUP: "network",
    Reason.REFERRER_GROUP: "referrer",
}


class CountTally(NamedTuple):
    """What the driver learns from counting. The tallies of buckets add up field by field."""

    lines: Sums  # by (source, reason): what the verdicts add to the line counts, or take from them
    examples: Examples  # by (source, reason): some lines, in a dry run
    requests: Sums  # by (source, day): the stored rows that are not tombstones
    tombstones: Sums  # by (source, day)
    rows: Sums  # by (table, day)
    users: Sums  # by day: the users in `counts`
    digests: Digests  # by day: a hash of `counts`
    earlier_digests: Digests  # by day: a hash of the counts as they were, if users had been erased from it
    new_views: Sums  # by source
    new_phrase_views: Sums  # by source of text: the new views of "words" that are whole phrases
    robot_groups: TopCounts  # by the reason of a group: the new views dropped, by its hash or its host
    leaders: TopCounts  # the values with the most new views, of "page" and in a dry run of "user"
    view_examples: Examples  # by source: lines with their day, user, page and views, in a dry run

    @classmethod
    def empty(cls) -> CountTally:
        return cls._make(tally_type() for tally_type in get_type_hints(cls).values())


@dataclass(frozen=True)
class BucketCounter:
    """The task that counts a bucket.

    Attributes:
        source_ids: The id of each source.
        text_sources: The positions of the new sources of text.
        policy: Which rows are removed or replaced.
        site: What has been learned of the site.
        tables: The daily tables to derive.
        erased_days: The days from which `forget` has taken rows since they were last counted.
    """

    source_ids: Sequence[str]
    text_sources: Collection[int]
    policy: SourcePolicy
    site: SiteKnowledge
    tables: Sequence[TableSpec]
    erased_days: Collection[int] = ()

    def __call__(self, bucket: Batch) -> tuple[dict[str, Batch], CountTally]:
        """The bucket's rows of each table, and its tally."""
        tally = CountTally.empty()
        if self.erased_days:
            earlier = JudgedRequests(bucket.filter(np.isin(bucket["day"], list(self.erased_days))))
            tally.earlier_digests.update(_day_digests(earlier.counts))

        before = own_hosts.resolve_referrers(self.policy.current_rows(bucket), self.site.own_hosts)
        verdict, views = verdicts.judge(before, self.policy, self.site)
        after = columns.with_columns(before, verdict=verdict, views=views)
        _tally_line_changes(tally, before, after)
        _tally_new_views(tally, after, requests.is_new(before), self.text_sources)
        _tally_robot_groups(tally, after.filter(requests.is_new(before) & is_among(verdict, GROUP_COLUMNS)))

        is_live = ~is_among(verdict, EXCLUDED)
        is_tombstone = (verdict == Reason.REMOVED.code) & (np.asarray(after["line"]) != 0)
        tally.requests.update(_sum_by(after, is_live, "source", "day"))
        tally.tombstones.update(_sum_by(after, is_tombstone, "source", "day"))
        if not is_live.all():
            after = _make_tombstones(after, is_tombstone).filter(is_live | is_tombstone)

        judged = JudgedRequests(requests.to_stored(ordering.in_order(after), self.source_ids))
        tables = {spec.name: pkgutil.resolve_name(str(spec.derived_by))(judged) for spec in self.tables}
        _tally_tables(tally, tables, judged.counts)
        return tables, tally

    def tally(self, bucket: Batch) -> CountTally:
        """The tally alone, for a dry run."""
        return self(bucket)[1]


def _make_tombstones(rows: Batch, is_tombstone: np.ndarray) -> Batch:
    """Of a removed line, only as much stays as it takes to know it again, and to forget its user."""
    target = np.where(is_tombstone, duplicates.page_hashes(rows), rows["target"])
    agent = np.where(is_tombstone, duplicates.title_and_label_hashes(rows), rows["agent"])
    return columns.with_columns(requests.without_content(rows, is_tombstone), target=target, agent=agent)


def _tally_line_changes(tally: CountTally, before: Batch, after: Batch) -> None:
    """Adds each row's lines to its new verdict, and takes a stored row's lines from its old one."""
    lines = np.asarray(before["lines"])
    stored_lines = lines * ~requests.is_new(before)
    for rows, weights in ((after, lines), (before, -stored_lines)):
        for (source, code), count in _sum_by(rows, weights, "source", "verdict").items():
            tally.lines.put((source, REASONS[code]), count)


def _tally_new_views(
    tally: CountTally, rows: Batch, is_new: np.ndarray, text_sources: Collection[int]
) -> None:
    """Notes what the warnings and the dry run need."""
    views = np.asarray(rows["views"]) * is_new
    tally.new_views.update(_sum_by(rows, views, "source"))
    if np.isin(rows["source"], list(text_sources)).any():
        tally.new_phrase_views.update(
            _sum_by(rows, views * columns.match_regex(rows["page"], UNSEGMENTED_TEXT), "source")
        )
    tally.leaders["page"] = _most_viewed(rows["page"], views)
    is_dry_run = rows["example"].null_count < len(rows)
    if is_dry_run:
        tally.leaders["user"] = _most_viewed(rows["user"], views)
        _tally_examples(tally, rows)


def _tally_robot_groups(tally: CountTally, rows: Batch) -> None:
    for reason, name in GROUP_COLUMNS.items():
        groups = rows[name].filter(np.asarray(rows["verdict"]) == reason.code).drop_null().value_counts()
        views = zip(groups.field("values").to_pylist(), groups.field("counts").to_pylist(), strict=True)
        tally.robot_groups[reason] = Counter(dict(Counter(dict(views)).most_common(MAX_TOP_COUNTS)))


def _tally_examples(tally: CountTally, rows: Batch) -> None:
    """Notes a few lines of each source and verdict. They are chosen by hash, whatever their order."""
    rows = rows.filter(rows["example"].is_valid())
    group = Groups(np.asarray(rows["source"]), np.asarray(rows["verdict"])).group_ids()
    order = np.lexsort((columns.hashes(rows["example"]), group))
    rank_in_group = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    for row in rows.take(order[rank_in_group < EXAMPLES]).to_pylist():
        tally.examples.put((row["source"], REASONS[row["verdict"]]), [row["example"]])
        if row["verdict"] == Reason.VIEW.code:
            view = tuple(row[name] for name in ("example", "day", "user", "page", "views"))
            tally.view_examples.put(row["source"], [view])


def _tally_tables(tally: CountTally, tables: Mapping[str, Batch], counts: Batch) -> None:
    """Notes what the manifest says of each day."""
    for name, rows in tables.items():
        for day, n_rows in _rows_by_day(rows).items():
            tally.rows.put((name, day), n_rows)
    user_days = columns.run_starts(np.asarray(counts["day"]), columns.codes(counts["user"]))
    tally.users.update(_rows_by_day(counts.select(["day"]).take(user_days)))
    tally.digests.update(_day_digests(counts))


def _sum_by(rows: Batch, weights: np.ndarray, *names: str) -> dict:
    """The sums of the weights that are not 0, by some columns. A key is a tuple if there are several."""
    key_columns = [np.asarray(rows[name]) for name in names]
    groups = Groups(*key_columns)
    key_values = [column[groups.representatives()].tolist() for column in key_columns]
    keys = zip(*key_values, strict=True) if len(names) > 1 else key_values[0]
    return {key: total for key, total in zip(keys, groups.sums(weights).tolist(), strict=True) if total}


def _rows_by_day(rows: Batch) -> dict[int, int]:
    return _sum_by(rows, np.ones(len(rows)), "day")


def _most_viewed(column: columns.Text, views: np.ndarray) -> Counter[str]:
    sums = np.bincount(columns.codes(column), views)[1:].astype(np.int64)
    top = np.argsort(-sums)[: min(MAX_TOP_COUNTS, np.count_nonzero(sums))]
    return Counter(dict(zip(column.dictionary.take(top).to_pylist(), sums[top].tolist(), strict=True)))


def _day_digests(counts: Batch) -> Mapping[int, int]:
    """For each day, the XOR of its rows' hashes. So it depends on neither their order nor their buckets."""
    days = np.asarray(counts["day"])
    starts = columns.run_starts(days)
    pairs = columns.combine_hashes(columns.hashes(counts["user"]), columns.hashes(counts["page"]))
    digests = np.bitwise_xor.reduceat(columns.combine_hashes(pairs, np.asarray(counts["count"])), starts)
    return dict(zip(days[starts].tolist(), digests.view(np.int64).tolist(), strict=True))
