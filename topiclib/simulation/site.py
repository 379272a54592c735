"""A made-up hobby site: raw combined logs, with robots, assets and errors, and the truth behind them."""

import gzip
import re
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd

from topiclib.core.errors import InputError
from topiclib.simulation.draws import BURSTS, FIRST_DAY, Habits, Simulation, draw_counts, drift_paths

SECTIONS = {
    "cooking": "sourdough ramen curry pickles risotto tacos dumplings crème-brûlée",
    "cycling": "gravel touring brakes wheels commuting climbs saddles tyres",
    "garden": "tomatoes compost roses pruning herbs ponds seeds lawns",
    "music": "guitar synths drums mixing vinyl piano chords choirs",
    "photo": "lenses film portraits lighting editing tripods macro prints",
    "travel": "lisbon kyoto trains hostels packing ferries andes visas",
}
ARTICLES = ("", "basics", "tips", "mistakes", "questions")
SHARED_PAGES = ("/", "/search", "/about")
MAX_USER_DAYS = 20_000_000
MAX_DAYS = 1_000

HABITS = Habits(reloads=0.5, whim=0.1, trend=0.06)
RISING = "garden"  # the section that everybody turns to, over the days
RISE = 4.0  # the factor by which it does
NEWS_SHARE = 0.15  # of a section's views
NEWS_EVERY = 3  # days between a section's stories
NEWS_DAYS = 1.5  # for which a story is still read after the next one, on average

_BROWSERS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 Chrome/138.0.0.0 Safari/537.36",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) AppleWebKit/605.1.15 Version/18.5 Safari/604.1",
)
_ROBOTS = ("Mozilla/5.0 (compatible; Googlebot/2.1)", "Mozilla/5.0 (compatible; bingbot/2.0)", "curl/8.5.0")
# Per view: requests that the same people make, and that are not views.
_NOISE = (
    ("GET", "/static/site.css", 200, 0.3),
    ("GET", "/static/logo.png?v=3", 304, 0.3),
    ("GET", "/feed/", 200, 0.03),
    ("GET", "/old-page", 404, 0.03),
    ("POST", "/comment", 302, 0.02),
)
_ROBOT_SHARE = 0.4
_OWN_FILE = re.compile(r"logs/access-[\d-]{10}\.log\.gz|truth/(counts|topics|mixes|users|trends)\.parquet")

_LASTING_PAGES = [
    *SHARED_PAGES,
    *(
        f"/{section}/{subject}/{article}".rstrip("/")
        for section, subjects in SECTIONS.items()
        for article in ARTICLES
        for subject in subjects.split()
    ),
]
_STORIES = [
    f"/{section}/news/{number}" for number in range(1, MAX_DAYS // NEWS_EVERY + 3) for section in SECTIONS
]
PAGES = np.array(_LASTING_PAGES + _STORIES)


def simulate_site(
    users: int, days: int, seed: int, form: str = "own-taste", habits: Habits = HABITS
) -> Simulation:
    """The drift model, with real visitors' habits. Each topic is one section of the site, and the pages that
    all share. A section's news stories come and go, and the topics hold their share over all days.
    """
    rng = np.random.default_rng(seed)
    n_topics = len(SECTIONS)
    per_section = (len(_LASTING_PAGES) - len(SHARED_PAGES)) // n_topics
    own = rng.gamma(4, size=(n_topics, per_section)) / (np.arange(per_section) + 3)
    topics = np.zeros((n_topics, len(PAGES)))
    topics[:, : len(SHARED_PAGES)] = 0.03, 0.015, 0.005
    for topic, weights in enumerate(own):
        start = len(SHARED_PAGES) + topic * per_section
        topics[topic, start : start + per_section] = (0.95 - NEWS_SHARE) * weights / weights.sum()
        topics[topic, len(_LASTING_PAGES) + topic] = NEWS_SHARE  # its first story stands for them all

    tastes = 0.02 + 2 * rng.dirichlet(np.linspace(0.6, 0.2, n_topics), size=users)
    first = rng.gamma(tastes) + 1e-9
    mobility = np.exp(rng.uniform(np.log(0.02), np.log(0.7), users))
    if form == "shared":
        tastes = np.broadcast_to(tastes.mean(axis=0), tastes.shape)
    if form == "bursty":
        mobility = rng.beta(*BURSTS, (users, days))
    mixes = drift_paths(rng, first / first.sum(axis=1, keepdims=True), tastes, mobility, days)
    active = rng.random((users, days)) < rng.beta(1, 1.5, (users, 1))
    active[0] = True
    lengths = active * np.ceil(rng.lognormal(2.2, 0.6, (users, days)))
    rise = RISE ** np.linspace(0, 1, days)
    day_mixes = habits.day_mixes(
        rng, mixes, np.outer(np.log(rise / rise.mean()), np.array(list(SECTIONS)) == RISING)
    )
    counts = _with_stories(rng, draw_counts(rng, topics, day_mixes, lengths))

    stories = np.bincount(counts["page"], counts["count"], len(PAGES))[len(_LASTING_PAGES) :].reshape(
        -1, n_topics
    )
    for topic, views in enumerate(stories.T):
        if views.any():
            topics[topic, len(_LASTING_PAGES) + topic :: n_topics] = NEWS_SHARE * views / views.sum()
    return Simulation(habits.reloaded(rng, counts), topics, mixes, mobility, day_mixes)


def _with_stories(rng: np.random.Generator, counts: pd.DataFrame) -> pd.DataFrame:
    """Each view of a section's news goes to one of its latest stories. The sections publish in turns."""
    news = counts["page"] >= len(_LASTING_PAGES)
    views = counts[news].loc[lambda rows: rows.index.repeat(rows["count"])].assign(count=1)
    day = (
        (views["day"] - FIRST_DAY).dt.days
        + (views["page"] % NEWS_EVERY)
        - np.floor(rng.exponential(NEWS_DAYS, len(views)))
    )
    views["page"] += len(SECTIONS) * (np.maximum(day, 0) // NEWS_EVERY).astype(np.int64)
    return (
        pd.concat([counts[~news], views])
        .groupby(["user", "day", "page"], as_index=False)["count"]
        .sum()[counts.columns]
    )


def write_site(
    folder: Path, users: int, days: int, seed: int, form: str, day_done: Callable[[int], None]
) -> int:
    """Writes logs/ and truth/, over an earlier simulation if there is one. Returns the number of lines."""
    if users * days > MAX_USER_DAYS:
        raise InputError(
            f"{users:,} users × {days:,} days is past the simulator's limit of {MAX_USER_DAYS:,}"
        )
    _clear(folder)
    truth = simulate_site(users, days, seed, form)
    rng = np.random.default_rng([seed, 1])
    addresses = np.array([_address(user) for user in range(users)])
    total = 0
    for number, (day, counts) in enumerate(truth.counts.groupby("day"), 1):
        lines = _log_lines(rng, day, counts, addresses)
        content = gzip.compress("".join(lines).encode(), compresslevel=4, mtime=0)
        (folder / f"logs/access-{day:%Y-%m-%d}.log.gz").write_bytes(content)
        total += len(lines)
        day_done(number)
    for name, table in _truth_tables(truth, addresses).items():
        table.to_parquet(folder / f"truth/{name}.parquet", index=False)
    return total


def _clear(folder: Path) -> None:
    old = [*folder.glob("logs/*"), *folder.glob("truth/*")]
    own = all(_OWN_FILE.fullmatch(path.relative_to(folder).as_posix()) for path in old)
    if folder.is_file() or (old and not (own and (folder / "truth").is_dir())):
        raise InputError(f"{folder} holds files that are not a simulation's: choose another folder")
    for path in old:
        path.unlink()
    for name in ("truth", "logs"):
        (folder / name).mkdir(parents=True, exist_ok=True)


def _address(user: int) -> str:
    """A user's address, from the ranges that are reserved for benchmarks and for documentation."""
    return str(
        IPv4Address("198.18.0.1") + user if user % 5 and user < 130_000 else IPv6Address("2001:db8::1") + user
    )


def _log_lines(
    rng: np.random.Generator, day: pd.Timestamp, counts: pd.DataFrame, addresses: np.ndarray
) -> list[str]:
    targets = [quote(page) for page in PAGES]
    users, pages = (np.repeat(counts[name].to_numpy(), counts["count"]) for name in ("user", "page"))

    def by(user: int, method: str, target: str, status: int) -> tuple[str, str, int, str]:
        return addresses[user], f"{method} {target}", status, _BROWSERS[user % len(_BROWSERS)]

    queries = np.where(rng.random(len(users)) < 0.1, "?utm_source=newsletter", "")
    requests = [
        by(user, "GET", targets[page] + query, 200)
        for user, page, query in zip(users, pages, queries, strict=True)
    ]
    for method, target, status, rate in _NOISE:
        requests += [by(user, method, target, status) for user in users[rng.random(len(users)) < rate]]
    for page in rng.integers(len(PAGES), size=int(_ROBOT_SHARE * len(users))):
        robot = page % len(_ROBOTS)
        requests.append((f"192.0.2.{robot + 1}", f"GET {targets[page]}", 200, _ROBOTS[robot]))

    date = f"{day:%d}/{day.month_name()[:3]}/{day:%Y}"
    seconds = np.sort(rng.integers(86_400, size=len(requests)))
    return [
        f"{client} - - [{date}:{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02} +0000] "
        f'"{request} HTTP/1.1" {status} {512 + second % 9000} "-" "{agent}"\n'
        for second, (client, request, status, agent) in zip(
            seconds.tolist(), (requests[index] for index in rng.permutation(len(requests))), strict=True
        )
    ]


def _truth_tables(truth: Simulation, addresses: np.ndarray) -> dict[str, pd.DataFrame]:
    """The truth, in the shape of the tables that `export` gives, with users named by their addresses."""
    counts = truth.counts
    n_topics = len(SECTIONS)
    topic, page = np.nonzero(truth.topics)
    visits = counts[["day", "user"]].drop_duplicates()
    user = visits["user"]
    day = (visits["day"] - FIRST_DAY).dt.days
    mixes = visits.loc[visits.index.repeat(n_topics)]
    mixes = mixes.assign(
        topic=np.tile(np.arange(n_topics), len(visits)), weight=truth.mixes[user, day].ravel()
    )
    if truth.mobility.ndim == 2:
        mixes["jump"] = np.repeat((truth.mobility[user, day] > 0.5) & (day > 0).to_numpy(), n_topics).astype(
            float
        )
    totals = counts.groupby(["day", "user"])["count"].sum()[pd.MultiIndex.from_frame(visits)].to_numpy()
    assert truth.day_mixes is not None
    views = (
        pd.DataFrame(truth.day_mixes[user, day] * totals[:, None])
        .groupby(visits["day"].dt.date.to_numpy())
        .sum()
    )
    trends = pd.DataFrame({"share": views.div(views.sum(axis=1), axis=0).stack(), "views": views.stack()})
    users = user.value_counts().sort_index().rename("active_days").reset_index()
    tables = {
        "counts": counts.assign(page=PAGES[counts["page"]]),
        "mixes": mixes,
        "users": users.assign(mobility=truth.mean_mobility[users["user"]]),
    }
    return {
        **{name: table.assign(user=addresses[table["user"]]) for name, table in tables.items()},
        "trends": trends.rename_axis(["day", "topic"]).reset_index(),
        "topics": pd.DataFrame(
            {"topic": topic, "page": PAGES[page], "probability": truth.topics[topic, page]}
        ),
    }
