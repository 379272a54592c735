"""Writes a day's counts as lines of a combined log, mixed with robots, assets and errors."""

from ipaddress import IPv4Address, IPv6Address
from operator import attrgetter
from urllib.parse import quote

import numpy as np
import pandas as pd

from topiclib.simulation import disguises
from topiclib.simulation.requests import BROWSERS, DAY_SECONDS, Request

_ROBOTS = ("Mozilla/5.0 (compatible; Googlebot/2.1)", "Mozilla/5.0 (compatible; bingbot/2.0)", "curl/8.5.0")
# Requests by the same people that are not views: method, target, status, and rate for each view.
_NOISE = (
    ("GET", "/static/site.css", 200, 0.3),
    ("GET", "/static/logo.png?v=3", 304, 0.3),
    ("GET", "/feed/", 200, 0.03),
    ("GET", "/old-page", 404, 0.03),
    ("POST", "/comment", 302, 0.02),
)
_ROBOT_SHARE = 0.4


def address(user: int) -> str:
    """A user's address, from the ranges that are reserved for benchmarks and for documentation."""
    if user % 5 and user < 130_000:
        return str(IPv4Address("198.18.0.1") + user)
    return str(IPv6Address("2001:db8::1") + user)


def log_lines(
    rng: np.random.Generator,
    day: pd.Timestamp,
    counts: pd.DataFrame,
    addresses: np.ndarray,
    page_names: np.ndarray,
    with_disguises: bool,
) -> list[str]:
    """The lines in order of time. `counts` has ids, which index `addresses` and `page_names`."""
    targets = [quote(page) for page in page_names]
    users = np.repeat(counts["user"].to_numpy(), counts["count"])
    pages = np.repeat(counts["page"].to_numpy(), counts["count"])

    def request_of(user: int, method: str, target: str, status: int) -> Request:
        return Request(addresses[user], f"{method} {target}", status, BROWSERS[user % len(BROWSERS)])

    queries = np.where(rng.random(len(users)) < 0.1, "?utm_source=newsletter", "")
    requests = [
        request_of(user, "GET", targets[page] + query, 200)
        for user, page, query in zip(users, pages, queries, strict=True)
    ]
    is_cached = disguises.has_warm_cache(users, day.toordinal()) & with_disguises
    readers, first_views = np.unique(users, return_index=True)
    if with_disguises:
        from_search = (rng.random(len(readers)) < disguises.SEARCH_SHARE) & ~is_cached[first_views]
        for view in first_views[from_search]:
            requests[view] = requests[view]._replace(referrer="https://www.google.com/")
    for method, target, status, rate in _NOISE:
        is_made = (rng.random(len(users)) < rate) & ~(is_cached & target.startswith("/static/"))
        requests += [request_of(user, method, target, status) for user in users[is_made]]
    for page in rng.integers(len(page_names), size=int(_ROBOT_SHARE * len(users))):
        robot = page % len(_ROBOTS)
        requests.append(Request(f"192.0.2.{robot + 1}", f"GET {targets[page]}", 200, _ROBOTS[robot]))

    seconds = np.sort(rng.integers(DAY_SECONDS, size=len(requests))).tolist()
    order = rng.permutation(len(requests))
    requests = [requests[index]._replace(second=second) for index, second in zip(order, seconds, strict=True)]
    if with_disguises:
        requests += disguises.robots_requests(rng, [targets[page] for page in np.unique(pages)], len(readers))
        requests.sort(key=attrgetter("second"))
    date = f"{day:%d}/{day.month_name()[:3]}/{day:%Y}"
    return [request.line(date) for request in requests]
