"""Learns from a site's own addresses what it means there to load no asset.

An address that has loaded an asset is taken for a *reader*. One that has not is *silent*: a robot, or a
reader whose assets came from a cache. That is positive-unlabelled learning (Elkan and Noto 2008). If each
reader has `silent_odds` like them who stay silent, then among silent addresses with the traits x,

    P(person | silent, x) = silent_odds × readers(x) / silent(x)

`silent_odds` is measured on the agents that readers use most, where robots are rarest. Behind a CDN it is
large, and so nobody is dropped. Every estimate errs towards the person.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topiclib.ingest.columns import run_starts
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.robots.address_days import Pace

MIN_READERS = 20  # fewer are no evidence about a site
MIN_SILENT_ODDS = 0.1  # for the caches that the sample does not show
HIGH_SILENT_ODDS = 0.5  # from which a user is told that robots may remain
WARM_CACHE_ODDS = 0.6  # the most by which direct readers are taken to be more silent than evident ones
MAX_CHANCE = 0.25  # of being a person, at which a silent address is dropped where readers load all assets
CAUTION = 4  # how fast that chance falls with the silent odds of readers who came from a search engine
EVIDENT_FACTOR = 10  # by which that chance must be lower for one who came from a search engine or the like
MIN_GROUP = 5  # addresses
MIN_GROUP_ODDS = 0.25  # the silent odds that a group is tested against, since its members may share a cache
MAX_GROUP_READERS = 0.1  # their share in a group of robots. A few robots run a whole browser
SIGNIFICANCE = 1e-3  # of a group's silence, if they were readers
BROWSER_PRIOR = 2  # addresses, by which a browser's share of readers is shrunk to the site's
AGENT_PRIOR = 4  # by which an agent's is shrunk to its browser's
MIN_DAY_SHARE = 0.5  # of the usual share of readers. On a day with less, the log has lost assets

_GROUP_REASONS = {
    "agent": Reason.AGENT_GROUP,
    "referrer": Reason.REFERRER_GROUP,
    "network": Reason.NETWORK_GROUP,
}


class Counts(NamedTuple):
    """The readers and the silent addresses with each value of a trait."""

    values: np.ndarray  # sorted
    readers: np.ndarray
    silent: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, is_reader: np.ndarray, weights: np.ndarray | int = 1) -> Counts:
        distinct, indices = np.unique(values, return_inverse=True)
        readers = np.bincount(indices, is_reader * weights)
        return cls(distinct, readers, np.bincount(indices, ~is_reader * weights))

    def lookup(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        indices = np.searchsorted(self.values, values).clip(max=len(self.values) - 1)
        is_known = self.values[indices] == values
        return self.readers[indices] * is_known, self.silent[indices] * is_known

    def likelihood_ratio(self, values: np.ndarray) -> np.ndarray:
        """How much commoner each value is among readers than among the silent, with add-one smoothing."""
        readers, silent = self.lookup(values)
        among_readers = (readers + 1) / (self.readers.sum() + len(self.values))
        return among_readers / ((silent + 1) / (self.silent.sum() + len(self.values)))


@dataclass(frozen=True)
class AgentShares:
    """The share of readers among the addresses with an agent: empirical Bayes, by way of its browser."""

    overall: float
    browsers: Counts
    agents: Counts

    def leave_one_out(self, rows: np.ndarray, is_reader: np.ndarray | bool) -> np.ndarray:
        """For each address, the share among all the others."""
        share = np.full(len(rows), self.overall)
        levels = ((self.browsers, "browser", BROWSER_PRIOR), (self.agents, "agent", AGENT_PRIOR))
        for counts, trait, prior in levels:
            readers, silent = counts.lookup(rows[trait])
            other_readers = np.maximum(readers - is_reader, 0)
            others = np.maximum(readers + silent - 1, other_readers)
            share = (other_readers + prior * share) / (others + prior)
        return share


@dataclass(frozen=True)
class ReaderModel:
    """What some weeks of a site say of its silent addresses."""

    silent_odds: float
    max_chance: float
    groups: Mapping[str, Counts]  # by agent, by network and by referrer
    shares: AgentShares
    sizes: Counts  # of addresses' days, by `_size_class`
    paces: Counts  # weighted by views
    days_without_assets: np.ndarray

    @classmethod
    def learn(cls, rows: np.ndarray, is_reader: np.ndarray) -> ReaderModel | None:
        """Takes a sample of addresses' days, and whether each address ever loaded an asset.

        Returns None if the site gives no evidence.
        """
        by_address = np.lexsort((rows["day"], rows["address"]))
        rows = rows.take(by_address)
        is_reader = is_reader[by_address]
        addresses, readers = _first_days(rows, is_reader)
        if readers.sum() < MIN_READERS:
            return None
        groups = {trait: Counts.of(addresses[trait], readers) for trait in _GROUP_REASONS}
        model = cls._fit(rows, is_reader, groups)
        # A network's robots may copy the readers' agents. Once explained, they no longer count against those.
        is_explained = model.is_in_robots_group(rows, "network") | model.is_in_robots_group(rows, "referrer")
        is_left = is_reader | ~is_explained
        return cls._fit(rows.compress(is_left), is_reader[is_left], groups)

    @classmethod
    def _fit(cls, rows: np.ndarray, is_reader: np.ndarray, groups: Mapping[str, Counts]) -> ReaderModel:
        addresses, readers = _first_days(rows, is_reader)
        shares = AgentShares(
            readers.mean(), Counts.of(addresses["browser"], readers), Counts.of(addresses["agent"], readers)
        )
        share = shares.leave_one_out(addresses, readers)
        usual_share = np.median(share[readers])
        silent_odds = _silent_odds(readers[share >= usual_share])
        evident = readers[addresses["is_evident"]]
        evident_odds = _silent_odds(evident) if len(evident) >= MIN_READERS else silent_odds
        # Robots that copy the readers' agents would otherwise pass for any number of warm caches.
        silent_odds = min(silent_odds, evident_odds + WARM_CACHE_ODDS)
        has_usual_agent = shares.leave_one_out(rows, is_reader) >= min(usual_share, 0.5)
        return cls(
            silent_odds=max(silent_odds, MIN_SILENT_ODDS),
            max_chance=MAX_CHANCE / (1 + CAUTION * min(evident_odds, silent_odds)),
            groups=groups,
            shares=shares,
            sizes=Counts.of(_size_class(rows), is_reader),
            paces=Counts.of(rows["pace"], is_reader, rows["views"]),
            days_without_assets=_days_without_assets(rows, has_usual_agent),
        )

    @property
    def misses_assets(self) -> bool:
        """Whether so many readers stay silent that many robots must be kept with them."""
        return self.silent_odds > HIGH_SILENT_ODDS or bool(len(self.days_without_assets))

    def judge(self, rows: np.ndarray) -> np.ndarray:
        """For each day of a silent address, the code of the reason why it is a robot's, or 0."""
        reasons = np.zeros(len(rows), np.int8)
        for trait, reason in _GROUP_REASONS.items():
            assign_reasons(reasons, self.is_in_robots_group(rows, trait), reason)

        readers_views, silent_views = self.paces.lookup(rows["pace"])
        has_robots_pace = (rows["pace"] != Pace.ORDINARY) & self._is_unlikely(
            rows, readers_views + 1, silent_views
        )
        assign_reasons(reasons, has_robots_pace, Reason.PACE)

        share = self.shares.leave_one_out(rows, False)
        is_unlikely = self._is_unlikely(
            rows, share * self.sizes.likelihood_ratio(_size_class(rows)), 1 - share
        )
        # Some browsers cache more than others, so one that is mostly readers' is never held against anybody.
        readers, silent = self.shares.agents.lookup(rows["agent"])
        has_readers_agent = (readers >= MIN_GROUP) & (readers >= silent)
        assign_reasons(reasons, is_unlikely & ~has_readers_agent & ~rows["is_evident"], Reason.NO_ASSETS)
        return reasons * ~np.isin(rows["day"], self.days_without_assets)

    def _is_unlikely(self, rows: np.ndarray, readers: np.ndarray, silent: np.ndarray) -> np.ndarray:
        """Which rows are too unlikely to be a person's, given the readers and the silent like them."""
        max_chance = np.where(rows["is_evident"], self.max_chance / EVIDENT_FACTOR, self.max_chance)
        return self.silent_odds * readers < max_chance * silent

    def is_in_robots_group(self, rows: np.ndarray, trait: str) -> np.ndarray:
        """Which rows share the trait with many addresses, nearly all of which are silent."""
        readers, silent = self.groups[trait].lookup(rows[trait])
        is_robots = (silent >= MIN_GROUP) & (readers <= MAX_GROUP_READERS * (readers + silent))
        is_robots &= self._is_unlikely(rows, readers + 0.5, silent) & self._is_significant(readers, silent)
        if trait == "agent":  # having none is an agent too
            return is_robots
        return is_robots & (rows[trait] != 0) & ~rows["is_evident"]

    def _is_significant(self, readers: np.ndarray, silent: np.ndarray) -> np.ndarray:
        """Whether so few readers among so many addresses are beyond chance, by Chernoff's bound."""
        n = np.maximum(readers + silent, 1)
        observed = np.clip(readers / n, 1e-12, 1 - 1e-12)
        expected = 1 / (1 + max(self.silent_odds, MIN_GROUP_ODDS))
        divergence = observed * np.log(observed / expected)
        divergence += (1 - observed) * np.log((1 - observed) / (1 - expected))
        return (observed < expected) & (n * divergence > -math.log(SIGNIFICANCE))


def _first_days(rows: np.ndarray, is_reader: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each address's first row, so that one who comes every day counts once, and whether it is a reader.

    The rows are in order of address and day.
    """
    firsts = run_starts(rows["address"])
    return rows.take(firsts), is_reader[firsts]


def _size_class(rows: np.ndarray) -> np.ndarray:
    """0 for one view, 1 for two or three, 2 for up to seven, and 3 for more."""
    return np.searchsorted([2, 4, 8], rows["views"], side="right")


def _silent_odds(is_reader: np.ndarray) -> float:
    """The silent addresses for each reader, with a standard error added."""
    silent = int(np.count_nonzero(~is_reader)) + 1
    return (silent + math.sqrt(silent)) / max(int(np.count_nonzero(is_reader)), 1)


def _days_without_assets(rows: np.ndarray, has_usual_agent: np.ndarray) -> np.ndarray:
    """The days on which readers' agents loaded far fewer assets than usual, as after a move to a CDN."""
    days, indices = np.unique(rows["day"], return_inverse=True)
    visitors = np.bincount(indices, has_usual_agent)
    loaders = np.bincount(indices, has_usual_agent & rows["loaded_assets"])
    usual = np.sum(loaders) / np.maximum(np.sum(visitors), 1)
    return days[loaders <= MIN_DAY_SHARE * usual * visitors]
