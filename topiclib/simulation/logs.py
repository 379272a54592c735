"""Writes a day's counts as lines of a combined log, mixed with robots, assets and errors."""

from ipaddress import IPv4Address, IPv6Address
from urllib.parse import quote

import numpy as np
import pandas as pd

_BROWSERS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/138.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Version/18.5 Safari/604.1",
)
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
) -> list[str]:
    """The lines in order of time. `counts` has ids, which index `addresses` and `page_names`."""
    targets = [quote(page) for page in page_names]
    users = np.repeat(counts["user"].to_numpy(), counts["count"])
    pages = np.repeat(counts["page"].to_numpy(), counts["count"])

    def request_of(user: int, method: str, target: str, status: int) -> tuple[str, str, int, str]:
        return addresses[user], f"{method} {target}", status, _BROWSERS[user % len(_BROWSERS)]

    queries = np.where(rng.random(len(users)) < 0.1, "?utm_source=newsletter", "")
    requests = [
        request_of(user, "GET", targets[page] + query, 200)
        for user, page, query in zip(users, pages, queries, strict=True)
    ]
    for method, target, status, rate in _NOISE:
        requests += [
            request_of(user, method, target, status) for user in users[rng.random(len(users)) < rate]
        ]
    for page in rng.integers(len(page_names), size=int(_ROBOT_SHARE * len(users))):
        robot = page % len(_ROBOTS)
        requests.append((f"192.0.2.{robot + 1}", f"GET {targets[page]}", 200, _ROBOTS[robot]))

    date = f"{day:%d}/{day.month_name()[:3]}/{day:%Y}"
    seconds = np.sort(rng.integers(86_400, size=len(requests)))
    shuffled = [requests[index] for index in rng.permutation(len(requests))]
    return [
        f"{client} - - [{date}:{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} +0000] "
        f'"{request} HTTP/1.1" {status} {512 + second % 9000} "-" "{agent}"\n'
        for second, (client, request, status, agent) in zip(seconds.tolist(), shuffled, strict=True)
    ]
