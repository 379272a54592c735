"""Finds the site's own hosts among the referring ones, and keeps the pages of those alone.

A host is the site's if visitors who came from elsewhere go on to name it: as the referrer of an asset, or
with the page that they have just opened. Another site that links to our pages or images is not named so.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from topiclib.core.channels import Channel, is_own_host
from topiclib.core.referring_hosts import channel_of
from topiclib.core.visits import IDLE
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.reasons import Reason
from topiclib.ingest.requests import Sign, has_sign
from topiclib.ingest.tallies import Sums

MIN_SHARE = 0.1  # of the visitors who name a host. Spam names a site's own too
SLOTS = 1 << 16  # into which hosts are hashed, since spam can invent any number of them


class HostVotes(NamedTuple):
    """Counts of visitors' days. Those of several buckets add up."""

    own: Sums  # by host: those who show it to be the site's
    named: np.ndarray  # by slot: all who name it

    def own_hosts(self) -> set[str]:
        hosts = list(self.own)
        named = self.named[_slots(columns.text(hosts))]
        return {
            host
            for host, n_named in zip(hosts, named, strict=True)
            if self.own[host] >= MIN_SHARE * n_named and channel_of(host) is Channel.REFERRAL
        }


def count_votes(rows: Batch) -> HostVotes:
    is_view = (np.asarray(rows["reason"]) == Reason.VIEW.code) & np.asarray(rows["page"].is_valid())
    is_asset = has_sign(rows, Sign.ASSET) & np.asarray(rows["referrer"].is_valid())
    positions = np.flatnonzero(is_view | is_asset)
    names = ["day", "user", "time", "order", "page", "referrer", "referrer_page"]
    rows = rows.select(names).take(positions)
    is_view = is_view[positions]
    visitors = Groups(np.asarray(rows["day"]), columns.codes(rows["user"]))
    visitor = visitors.group_ids()
    host = columns.codes(rows["referrer"])
    time = np.asarray(rows["time"])
    page = columns.quick_hashes(rows["page"])

    views = np.flatnonzero(is_view)
    views = views[np.lexsort((page[views], np.asarray(rows["order"])[views], time[views], visitor[views]))]
    firsts = views[columns.run_starts(visitor[views])]
    came_from_elsewhere = np.zeros(len(visitors), bool)
    came_from_elsewhere[visitor[firsts]] = True
    first_host = np.zeros(len(visitors), host.dtype)
    first_host[visitor[firsts]] = host[firsts]
    came_from_elsewhere = came_from_elsewhere[visitor] & (first_host[visitor] != host)

    previous = views[:-1]
    following = views[1:]
    names_last_page = np.zeros(len(rows), bool)
    names_last_page[following] = (
        (visitor[previous] == visitor[following])
        & (time[following] - time[previous] <= IDLE)
        & (page[previous] != page[following])  # spam asks for one page under many referrers
        & (page[previous] == columns.quick_hashes(rows["referrer_page"])[following])
    )

    def one_for_each_visitor(mask: np.ndarray) -> columns.Text:
        naming = np.flatnonzero(mask & (host > 0))
        return rows["referrer"].take(naming[Groups(visitor[naming], host[naming]).representatives()])

    votes = one_for_each_visitor(came_from_elsewhere & (~is_view | names_last_page)).value_counts()
    own = Sums(zip(votes.field("values").to_pylist(), votes.field("counts").to_pylist(), strict=True))
    named = one_for_each_visitor(np.ones(len(rows), bool))
    return HostVotes(own, np.bincount(_slots(named), minlength=SLOTS))


def resolve_referrers(rows: Batch, own_hosts: Collection[str]) -> Batch:
    """Of an inside referrer only the page stays, and of an outside one only the host. An asset keeps none."""
    is_own = columns.map_distinct(lambda host: is_own_host(host, own_hosts), rows["referrer"]).numbers(bool)
    is_outside = np.asarray(rows["referrer"].is_valid()) & ~is_own
    becomes_internal = is_own & columns.equals(rows["channel"], Channel.REFERRAL)
    internal = columns.keep_where(columns.constant(Channel.INTERNAL.value, len(rows)), becomes_internal)
    return columns.with_columns(
        rows,
        channel=columns.coalesce(internal, rows["channel"]),
        referrer=columns.keep_where(rows["referrer"], is_outside & np.asarray(rows["channel"].is_valid())),
        referrer_page=columns.keep_where(rows["referrer_page"], ~is_outside),
    )


def _slots(hosts: columns.Text) -> np.ndarray:
    return (columns.quick_hashes(hosts) % np.uint64(SLOTS)).astype(np.int64)
