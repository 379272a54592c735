"""The pass before counting, which learns the site's own hosts, its software and its readers' ways."""

import datetime as dt
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from topiclib.core.catalogue import ADDRESS_DAYS, REQUESTS
from topiclib.corpus.dates import day_number
from topiclib.engines import Dataset, add
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.counting import own_hosts, verdicts
from topiclib.ingest.counting.own_hosts import HostVotes
from topiclib.ingest.counting.policy import SourcePolicy, is_excluded
from topiclib.ingest.engine import IngestEngine
from topiclib.ingest.reasons import Reason
from topiclib.ingest.requests import Sign, has_sign
from topiclib.ingest.robots import probing
from topiclib.ingest.robots.address_days import AddressDays
from topiclib.ingest.robots.evidence import PERIOD_DAYS, Evidence, periods_around
from topiclib.ingest.robots.site import SiteKnowledge
from topiclib.storage.manifest import Manifest
from topiclib.storage.sources import Source
from topiclib.storage.workspace import Snapshot

# With either, a day's verdicts are final. Otherwise it is counted again when the evidence has doubled.
ENOUGH_READERS = 200
ENOUGH_REQUESTS = 200_000


class _Findings(NamedTuple):
    evidence: Evidence
    hosts: HostVotes
    software: Counter[int]


def learn_site(
    engine: IngestEngine,
    workspace: Snapshot | None,
    buckets: Dataset[Batch],
    policy: SourcePolicy,
    sources: Sequence[Source],
    days: Collection[dt.date],
    hosts: set[str],
) -> SiteKnowledge:
    """Learns from the buckets, which hold these days, and from the stored days around them.

    `hosts` are known to be the site's. There is no `workspace` in a dry run.
    """
    manifest = workspace.manifest if workspace else Manifest()
    hosts = hosts | set(manifest.own_hosts)
    software = set(manifest.software)
    kinds = {source.kind for source in sources if not set(days).isdisjoint(source.days)}
    findings = buckets.sum(partial(_examine_bucket, policy)) if kinds & {"log", "events"} else None
    if findings is None:
        return SiteKnowledge(frozenset(hosts), frozenset(software))
    evidence = findings.evidence
    periods = {_period(day) for day in days}
    near = {near for period in periods for near in periods_around(period)}
    other_days = [
        day for day in manifest.days_of(ADDRESS_DAYS.name) if _period(day) in near and day not in days
    ]
    if workspace and other_days and evidence.samples:
        evidence = add(
            evidence, engine.read_days(workspace, ADDRESS_DAYS.name, other_days).sum(_stored_evidence)
        )
    return SiteKnowledge.learn(
        evidence, periods, hosts | findings.hosts.own_hosts(), software | {*findings.software}
    )


def days_to_judge_again(manifest: Manifest, new_rows: Mapping[dt.date, int]) -> set[dt.date]:
    """The days that were judged on little evidence, of which there will now be twice as much."""
    requests = _requests_by_period(manifest, new_rows)
    return {
        day
        for day, stored in manifest.days_of(ADDRESS_DAYS.name).items()
        if stored.judged_on and _requests_around(day, requests) >= 2 * stored.judged_on
    }


def record(manifest: Manifest, site: SiteKnowledge, days: Collection[dt.date]) -> Manifest:
    """The manifest with what was learned, and with the evidence on which these days were judged."""
    requests = _requests_by_period(manifest, {})
    address_days = dict(manifest.days_of(ADDRESS_DAYS.name))
    for day in address_days.keys() & days:
        n_requests = _requests_around(day, requests)
        if site.readers.get(_period(day), 0) < ENOUGH_READERS and n_requests < ENOUGH_REQUESTS:
            address_days[day] = address_days[day].model_copy(update={"judged_on": n_requests})
    manifest = manifest.with_days(ADDRESS_DAYS.name, address_days)
    return manifest.changed(own_hosts=sorted(site.own_hosts), software=sorted(site.software))


def _period(day: dt.date) -> int:
    return day_number(day) // PERIOD_DAYS


def _requests_by_period(manifest: Manifest, new_rows: Mapping[dt.date, int]) -> Counter[int]:
    requests = Counter[int]()
    for day, stored in manifest.days_of(REQUESTS.name).items():
        requests[_period(day)] += stored.rows
    for day, n_rows in new_rows.items():
        requests[_period(day)] += n_rows
    return requests


def _requests_around(day: dt.date, requests: Counter[int]) -> int:
    return sum(requests[period] for period in periods_around(_period(day)))


# The rest runs in the workers.


def _examine_bucket(policy: SourcePolicy, bucket: Batch) -> _Findings | None:
    rows = policy.current_rows(bucket)
    is_live = ~is_excluded(rows)
    # Most lines are from robots that say so. An address with no view or asset tells nothing.
    address = columns.codes(rows["address"])
    is_telling = (np.asarray(rows["reason"]) == Reason.VIEW.code) | has_sign(rows, Sign.ASSET)
    rows = rows.filter(is_live & (np.bincount(address, is_telling)[address] > 0))
    if not len(rows):
        return None
    verdict, _ = verdicts.judge(rows, policy)
    evidence = Evidence.of(AddressDays(rows, verdict == Reason.VIEW.code).table)
    return _Findings(evidence, own_hosts.count_votes(rows), Counter(probing.software_in_use(rows)))


def _stored_evidence(address_days: Batch) -> Evidence:
    return Evidence.of(columns.encode_batch(address_days))
