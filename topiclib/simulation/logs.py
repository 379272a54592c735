"""Writes a day's counts as lines of a combined log, mixed with robots, assets and errors."""

from collections import defaultdict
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
_NOISE_REQUESTS = {f"{method} {target}" for method, target, _, _ in _NOISE}
_ROBOT_SHARE = 0.4
_STEP_SECONDS = 25
_ORIGINS = ("https://www.google.com/", "https://www.pinterest.com/", "https://forum.example/", "-")
_ORIGIN_SHARES = (0.55, 0.05, 0.1, 0.3)
_SECTION_ORIGIN_SHARES = {"garden": (0.25, 0.55, 0.05, 0.15), "cycling": (0.35, 0.05, 0.4, 0.2)}


def address(user: int) -> str:
    """A user's address, from the ranges that are reserved for benchmarks and for documentation."""
    if user % 5 and user < 130_000:
        return str(IPv4Address("198.18.0.1") + user)
    return str(IPv6Address("2001:db8::1") + user)


def _as_visits(rng: np.random.Generator, requests: list[Request]) -> list[Request]:
    """Makes one visit of each person's day. Where it comes from depends on the section that it lands in."""
    visits = defaultdict[str, list[Request]](list)
    for request in requests:
        visits[request.client].append(request)
    moved = []
    for visit in visits.values():
        if visit[0].agent in _ROBOTS:
            moved += visit
            continue
        step = min(_STEP_SECONDS, (DAY_SECONDS - 1) // len(visit))
        start = int(rng.integers(DAY_SECONDS - step * len(visit)))
        visit[:] = [request._replace(second=start + step * index) for index, request in enumerate(visit)]
        first = next(index for index, request in enumerate(visit) if request.request not in _NOISE_REQUESTS)
        section = visit[first].request.split("/")[1]
        origin = rng.choice(_ORIGINS, p=_SECTION_ORIGIN_SHARES.get(section, _ORIGIN_SHARES))
        visit[first] = visit[first]._replace(referrer=str(origin))
        moved += visit
    return moved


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
    else:
        requests = _as_visits(rng, requests)
    requests.sort(key=attrgetter("second"))
    date = f"{day:%d}/{day.month_name()[:3]}/{day:%Y}"
    return [request.line(date) for request in requests]
