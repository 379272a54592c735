"""What has been learned of a site, as the workers apply it to a bucket's views."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from topiclib.engines.dataset import total
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.robots.address_days import AddressDays, host_hashes
from topiclib.ingest.robots.evidence import Evidence, as_array, period_of, periods_around
from topiclib.ingest.robots.model import MIN_READERS, ReaderModel


@dataclass(frozen=True)
class SiteKnowledge:
    """The default knows nothing, and drops nobody for their silence.

    Attributes:
        own_hosts: The site's own, without `www.`.
        software: The software that it runs, as numbers of `Software`.
        models: For each period that is being counted, its model, unless it has no evidence.
        readers: For each of those periods, how many addresses the sample had that loaded assets.
        loaders: For each period with any, the sorted hashes of the addresses that loaded an asset.
    """

    own_hosts: frozenset[str] = frozenset()
    software: frozenset[int] = frozenset()
    models: Mapping[int, ReaderModel] = field(default_factory=dict)
    readers: Mapping[int, int] = field(default_factory=dict)
    loaders: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def learn(
        cls, evidence: Evidence, periods: Collection[int], own_hosts: set[str], software: set[int]
    ) -> SiteKnowledge:
        loaders = {
            period: np.unique(sample.rows["address"])
            for period, sample in evidence.loaders.items()
            if len(sample.rows)
        }
        own_hashes = host_hashes(columns.text(list(own_hosts)))
        models = {}
        readers = {}
        for period in periods:
            sample = total(evidence.samples.get(near) for near in periods_around(period))
            if sample is None or not len(sample.rows):
                continue
            rows = sample.rows.copy()
            rows["referrer"][np.isin(rows["referrer"], own_hashes)] = 0
            is_reader = rows["loaded_assets"] | _has_loaded_assets(rows["address"], loaders, period)
            readers[period] = len(np.unique(rows["address"][is_reader]))
            if model := ReaderModel.learn(rows, is_reader):
                models[period] = model
        return cls(frozenset(own_hosts), frozenset(software), models, readers, loaders)

    @property
    def logs_assets(self) -> bool:
        """Whether the log has enough assets for it to mean something that a software's are not among them."""
        return bool(self.software) or sum(map(len, self.loaders.values())) >= MIN_READERS

    def judge(self, rows: Batch, is_view: np.ndarray) -> np.ndarray:
        """For each request, the code of the reason why it is a robot's view, or 0."""
        reasons = np.zeros(len(rows), np.int8)
        if not self.models:
            return reasons
        address_days = AddressDays(rows, is_view)
        table = as_array(address_days.table)
        periods = period_of(table["day"])
        verdicts = np.zeros(len(table), np.int8)
        for period in self.models.keys() & set(np.unique(periods).tolist()):
            silent = np.flatnonzero((periods == period) & ~table["loaded_assets"])
            has_warm_cache = _has_loaded_assets(table["address"][silent], self.loaders, period)
            silent = silent[~has_warm_cache]
            verdicts[silent] = self.models[period].judge(table[silent])
        reasons[address_days.judged_views] = verdicts[address_days.judged_rows]
        return reasons


def _has_loaded_assets(addresses: np.ndarray, loaders: Mapping[int, np.ndarray], period: int) -> np.ndarray:
    """Which of the addresses loaded an asset in the period, or in one beside it."""
    has_loaded = np.zeros(len(addresses), bool)
    for near in loaders.keys() & set(periods_around(period)):
        indices = np.searchsorted(loaders[near], addresses).clip(max=len(loaders[near]) - 1)
        has_loaded |= loaders[near][indices] == addresses
    return has_loaded
