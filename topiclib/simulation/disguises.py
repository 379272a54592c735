"""Robots that pose as browsers, and readers whose caches hide their assets. No rule on agents knows them."""

from collections.abc import Callable, Sequence
from ipaddress import IPv4Address
from typing import NamedTuple

import numpy as np

from topiclib.simulation.requests import BROWSERS, DAY_SECONDS, Request

FIRST_ADDRESS = IPv4Address("100.64.0.0")  # of the range that is reserved for carriers
ADDRESSES = 1 << 21
SEARCH_SHARE = 0.3  # of the days of readers without a warm cache, which start at a search engine
CACHED_SHARE = 0.2  # of the readers, who load assets only on one day in CACHE_DAYS
CACHE_DAYS = 7
CRAWLED_PAGES = 120

_OLD_FIREFOX = "Mozilla/5.0 (Windows NT 6.1; WOW64; rv:40.0) Gecko/20100101 Firefox/40.1"
_PROBES = ("/.env", "/.git/config", "/wp-login.php", "/phpmyadmin/")


class _Day(NamedTuple):
    rng: np.random.Generator
    targets: Sequence[str]

    def address(self) -> str:
        return str(FIRST_ADDRESS + int(self.rng.integers(ADDRESSES)))

    def readers_agent(self) -> str:
        return BROWSERS[self.rng.integers(len(BROWSERS))]

    def visit(self, client: str, agent: str, pages: int, gap: int = 20, referrer: str = "-") -> list[Request]:
        start = int(self.rng.integers(DAY_SECONDS - pages * gap))
        return [
            Request(client, f"GET {self.targets[page]}", 200, agent, referrer, start + step * gap)
            for step, page in enumerate(self.rng.integers(len(self.targets), size=pages))
        ]


def _botnet(day: _Day) -> list[Request]:
    """Many addresses with one agent."""
    return day.visit(day.address(), _OLD_FIREFOX, 2)


def _comment_spam(day: _Day) -> list[Request]:
    """An old browser, and another each time."""
    version = f"{day.rng.integers(60, 110)}.0.{day.rng.integers(3000, 5000)}.0"
    agent = f"Mozilla/5.0 (Windows NT 10.0) AppleWebKit/537.36 Chrome/{version} Safari/537.36"
    return day.visit(day.address(), agent, 3)


def _data_centre(day: _Day) -> list[Request]:
    """The readers' own agents, from one network."""
    return day.visit(f"203.0.113.{day.rng.integers(1, 255)}", day.readers_agent(), 3)


def _referrer_spam(day: _Day) -> list[Request]:
    referrer = f"http://best-seo-{day.rng.integers(3)}.example/"
    return day.visit(day.address(), day.readers_agent(), 1, referrer=referrer)


def _scanner(day: _Day) -> list[Request]:
    (first,) = day.visit(day.address(), day.readers_agent(), 1)
    return [first, *(first._replace(request=f"GET {probe}", status=404) for probe in _PROBES)]


def _mimic(day: _Day) -> list[Request]:
    """Only its single page tells it from a reader with a warm cache."""
    return day.visit(day.address(), day.readers_agent(), 1)


# Each kind of robot, and its visits for each reader of the day.
KINDS: dict[Callable[[_Day], list[Request]], float] = {
    _botnet: 1.5,
    _comment_spam: 1.0,
    _data_centre: 0.3,
    _referrer_spam: 0.3,
    _scanner: 0.1,
    _mimic: 0.1,
}


def robots_requests(rng: np.random.Generator, targets: Sequence[str], n_readers: int) -> list[Request]:
    """One day of all kinds, and a crawler with a reader's agent."""
    day = _Day(rng, targets)
    requests = day.visit(day.address(), day.readers_agent(), CRAWLED_PAGES, gap=1)
    for visit, rate in KINDS.items():
        for _ in range(rng.poisson(rate * n_readers)):
            requests += visit(day)
    return requests


def has_warm_cache(users: np.ndarray, day_number: int) -> np.ndarray:
    """Which of the users load no asset on that day. One who seldom comes may never load any."""
    is_cached = users * 7 % 100 < 100 * CACHED_SHARE
    return is_cached & ((users + day_number) % CACHE_DAYS != 0)
