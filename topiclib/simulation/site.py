"""A made-up hobby site: its visitors' views, and the logs and true parameters that `simulate` writes."""

import gzip
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from topiclib.core.errors import InputError
from topiclib.simulation import logs
from topiclib.simulation.draws import BURSTY_BETA, FIRST_DAY, Habits, Simulation, draw_counts, drift_paths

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

_SIMULATED_FILE = re.compile(
    r"logs/access-[\d-]{10}\.log\.gz|truth/(counts|topics|mixes|users|trends)\.parquet"
)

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
    """Draws views from the drift model, with real visitors' habits.

    Each topic is one section of the site, plus the pages that all sections share. A section's news stories
    come and go, so the true topics give each story its share over all days.
    """
    rng = np.random.default_rng(seed)
    n_topics = len(SECTIONS)
    per_section = (len(_LASTING_PAGES) - len(SHARED_PAGES)) // n_topics
    article_weights = rng.gamma(4, size=(n_topics, per_section)) / (np.arange(per_section) + 3)
    topics = np.zeros((n_topics, len(PAGES)))
    topics[:, : len(SHARED_PAGES)] = 0.03, 0.015, 0.005
    for topic, weights in enumerate(article_weights):
        start = len(SHARED_PAGES) + topic * per_section
        topics[topic, start : start + per_section] = (0.95 - NEWS_SHARE) * weights / weights.sum()
        topics[topic, len(_LASTING_PAGES) + topic] = NEWS_SHARE  # its first story stands for them all

    tastes = 0.02 + 2 * rng.dirichlet(np.linspace(0.6, 0.2, n_topics), size=users)
    first = rng.gamma(tastes) + 1e-9
    mobility = np.exp(rng.uniform(np.log(0.02), np.log(0.7), users))
    if form == "shared":
        tastes = np.broadcast_to(tastes.mean(axis=0), tastes.shape)
    if form == "bursty":
        mobility = rng.beta(*BURSTY_BETA, (users, days))
    mixes = drift_paths(rng, first / first.sum(axis=1, keepdims=True), tastes, mobility, days)
    active = rng.random((users, days)) < rng.beta(1, 1.5, (users, 1))
    active[0] = True
    lengths = active * np.ceil(rng.lognormal(2.2, 0.6, (users, days)))
    rise = RISE ** np.linspace(0, 1, days)
    is_rising = np.array(list(SECTIONS)) == RISING
    day_mixes = habits.day_mixes(rng, mixes, np.outer(np.log(rise / rise.mean()), is_rising))
    counts = _assign_stories(rng, draw_counts(rng, topics, day_mixes, lengths))

    page_views = np.bincount(counts["page"], counts["count"], len(PAGES))
    stories = page_views[len(_LASTING_PAGES) :].reshape(-1, n_topics)
    for topic, views in enumerate(stories.T):
        if views.any():
            topics[topic, len(_LASTING_PAGES) + topic :: n_topics] = NEWS_SHARE * views / views.sum()
    return Simulation(habits.add_reloads(rng, counts), topics, mixes, mobility, day_mixes)


def _assign_stories(rng: np.random.Generator, counts: pd.DataFrame) -> pd.DataFrame:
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
    folder: Path,
    users: int,
    days: int,
    seed: int,
    form: str,
    with_disguises: bool,
    day_done: Callable[[int], None],
) -> int:
    """Writes logs/ and truth/, over an earlier simulation if there is one. Returns the number of lines."""
    if users * days > MAX_USER_DAYS:
        raise InputError(
            f"{users:,} users × {days:,} days is past the simulator's limit of {MAX_USER_DAYS:,}"
        )
    _clear(folder)
    truth = simulate_site(users, days, seed, form)
    rng = np.random.default_rng([seed, 1])
    addresses = np.array([logs.address(user) for user in range(users)])
    total = 0
    for number, (day, counts) in enumerate(truth.counts.groupby("day"), 1):
        lines = logs.log_lines(rng, day, counts, addresses, PAGES, with_disguises)
        content = gzip.compress("".join(lines).encode(), compresslevel=4, mtime=0)
        (folder / f"logs/access-{day:%Y-%m-%d}.log.gz").write_bytes(content)
        total += len(lines)
        day_done(number)
    for name, table in _truth_tables(truth, addresses).items():
        table.to_parquet(folder / f"truth/{name}.parquet", index=False)
    return total


def _clear(folder: Path) -> None:
    """Empties logs/ and truth/, or refuses if they hold anything but an earlier simulation."""
    old = [*folder.glob("logs/*"), *folder.glob("truth/*")]
    are_simulated = all(_SIMULATED_FILE.fullmatch(path.relative_to(folder).as_posix()) for path in old)
    if folder.is_file() or (old and not (are_simulated and (folder / "truth").is_dir())):
        raise InputError(f"{folder} holds files that are not a simulation's: choose another folder")
    for path in old:
        path.unlink()
    for name in ("truth", "logs"):
        (folder / name).mkdir(parents=True, exist_ok=True)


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
        is_jump = (truth.mobility[user, day] > 0.5) & (day > 0).to_numpy()
        mixes["jump"] = np.repeat(is_jump, n_topics).astype(float)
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
