"""Standard simulation designs: counts drawn from a model whose parameters are known."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import distribution
from topiclib.simulation.draws import BURSTY_BETA, FIRST_DAY, Habits, Simulation, draw_counts, drift_paths


class MovingTopics(NamedTuple):
    """Each user has one document, on the first day of a year."""

    counts: pd.DataFrame
    occurrence: np.ndarray  # (windows, pages, topics) P
    repetition: np.ndarray  # (windows, pages, topics) A
    mixes: np.ndarray  # (users, topics)


def overlap(
    seed: int, spread: float, documents: int = 500, drift: float = 0.15, windows: int = 4
) -> MovingTopics:
    """Four topics that share one profile over 400 pages, with about 30 pages and 25 repeats a document.

    `spread` is the log-normal σ by which topics differ in P, and `drift` that by which windows do in P and A.
    """
    rng = np.random.default_rng(seed)
    shape = (windows, 400, 4)
    p = (
        (np.arange(400)[:, None] + 3.0) ** -0.7
        * rng.lognormal(0, spread, shape[1:])
        * rng.lognormal(0, drift, shape)
    )
    p = np.minimum(30 * p / p.sum(axis=1, keepdims=True), 0.95)
    a = rng.lognormal(0, 1, shape[1:]) * rng.lognormal(0, drift, shape)
    mixes = rng.dirichlet(np.full(4, 0.2), (windows, documents))
    return moving_topics(rng, p, a / a.mean(axis=1, keepdims=True), mixes)


def moving_topics(rng: np.random.Generator, p: np.ndarray, a: np.ndarray, mixes: np.ndarray) -> MovingTopics:
    """Draws H-multinomial documents under the paper's link, from (windows, documents, topics) mixes."""
    chances, rates = (np.einsum("tdk,tvk->tdv", mixes, stack).reshape(-1, p.shape[1]) for stack in (p, a))
    counts = distribution.sample(rng, chances, rates, rng.poisson(25, len(chances)))
    user, page = np.nonzero(counts)
    day = (FIRST_DAY.astype("datetime64[Y]") + user // mixes.shape[1]).astype("datetime64[D]")
    frame = pd.DataFrame({"day": day, "user": user, "page": page, "count": counts[user, page]})
    return MovingTopics(frame, p, a, mixes.reshape(len(chances), -1))


def short_visits(seed: int, documents: int = 100_000, pages: int = 5_000, topics: int = 20) -> Simulation:
    """LDA with a long tail of pages and about 19 views a document. Each user has one day."""
    rng = np.random.default_rng(seed)
    phi = rng.gamma(0.1, size=(topics, pages)) / (np.arange(pages) + 5) ** 0.9
    phi /= phi.sum(axis=1, keepdims=True)
    mixes = rng.dirichlet(np.full(topics, 0.1), size=(documents, 1))
    lengths = np.maximum(2, rng.lognormal(2.7, 0.7, size=(documents, 1)).round())
    return Simulation(draw_counts(rng, phi, mixes, lengths), phi, mixes, np.zeros(documents))


def classic(seed: int) -> Simulation:
    """20 slow users and 20 pages: the topics are barely identified."""
    return drifting(seed, mobility=np.arange(1, 21) / 400, pages=20)


def wide(seed: int) -> Simulation:
    """200 users, from nearly still to nearly memoryless, and 200 pages."""
    return drifting(seed, mobility=np.geomspace(0.01, 0.8, 200), pages=200)


def shared(seed: int) -> Simulation:
    """The wide design with one taste for all."""
    return drifting(seed, mobility=np.geomspace(0.01, 0.8, 200), pages=200, own_taste=False)


def bursty(seed: int, users: int = 200) -> Simulation:
    """The wide design with a new λ on each day."""
    return drifting(
        seed, mobility=np.random.default_rng([seed, 1]).beta(*BURSTY_BETA, (users, 31)), pages=200
    )


HABITS = {
    "none": Habits(),
    "reloads": Habits(reloads=0.7),
    "whims": Habits(whim=1 / 3),
    "site trend": Habits(trend=0.6),
    "all three": Habits(reloads=0.7, whim=1 / 3, trend=0.6),
}


def visitors(seed: int, habits: Habits, users: int = 300, days: int = 60, drift: bool = True) -> Simulation:
    """Five topics, and users who come on 70% of the days for about 8 views. λ runs from 0.005 to 0.2."""
    rng = np.random.default_rng(seed)
    phi = rng.dirichlet(np.full(200, 0.1), size=5)
    mobility = np.geomspace(0.005, 0.2, users) * drift
    mixes = drift_paths(
        rng, rng.dirichlet(np.full(5, 0.3), size=users), np.full((users, 5), 0.1), mobility, days
    )
    day_mixes = habits.day_mixes(rng, mixes)
    lengths = rng.poisson(8, (users, days)) * (rng.random((users, days)) < 0.7)
    counts = habits.add_reloads(rng, draw_counts(rng, phi, day_mixes, lengths))
    return Simulation(counts, phi, mixes, mobility, day_mixes)


def drifting(
    seed: int, mobility: np.ndarray, pages: int, days: int = 31, own_taste: bool = True
) -> Simulation:
    """Five topics, and users who are there every day with about 150 views."""
    rng = np.random.default_rng(seed)
    phi = rng.dirichlet(np.full(pages, 0.2), size=5)
    tastes = np.tile([0.2, 0.2, 0.2, 1, 2], (len(mobility), 1))
    tastes = rng.permuted(tastes, axis=1) if own_taste else tastes
    mixes = drift_paths(rng, rng.dirichlet(np.ones(5), size=len(mobility)), tastes, mobility, days)
    lengths = rng.lognormal(5, 0.3, size=mixes.shape[:2]).round()
    return Simulation(draw_counts(rng, phi, mixes, lengths), phi, mixes, mobility)


def large_site(
    users: int, pages: int, topics: int, days: int = 4, views: int = 20, seed: int = 0
) -> pd.DataFrame:
    """Each user reads two topics on some days of eight. A topic has its own pages, which follow Zipf's law.

    Three views in ten go through all of the topic's pages in turn, so that the rarest are there too.
    """
    rng = np.random.default_rng(seed)
    own = pages // topics
    user = np.repeat(np.arange(users), days * views)
    day = np.repeat(rng.random((users, 8)).argsort(axis=1)[:, :days].ravel(), views)
    topic = rng.integers(topics, size=(users, 2))[user, (rng.random(len(user)) < 0.3).astype(int)]
    rank = ((own + 1) ** rng.random(len(user))).astype(int) - 1
    turns = np.flatnonzero(rng.random(len(user)) < 0.3)
    rank[turns] = pd.Series(topic[turns]).groupby(topic[turns]).cumcount() % own
    rows = {"day": FIRST_DAY + pd.to_timedelta(day, "D"), "user": user, "page": rank * topics + topic}
    return pd.DataFrame(rows).assign(count=1)


class Walking(NamedTuple):
    counts: pd.DataFrame
    topics: np.ndarray  # (windows, topics, pages); a window is a day
    user_persistence: np.ndarray
    topic_persistence: np.ndarray


def walking(
    seed: int, step: float = 0.3, windows: int = 12, documents: int = 400, pages: int = 500, topics: int = 5
) -> Walking:
    """The dynamic topic model. Each user has one document of about 60 views."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(0, 2, (topics, pages)) + np.cumsum(
        rng.normal(0, step, (windows, topics, pages)), axis=0
    )
    phi = np.exp(logs) / np.exp(logs).sum(axis=2, keepdims=True)
    counts = _by_day(rng, phi, rng.dirichlet(np.full(topics, 0.2), (documents, windows)), 60)
    counts["user"] = counts.groupby(["day", "user"]).ngroup()
    return Walking(counts, phi, np.empty(0), np.empty(0))


def tracking(
    seed: int, users: int = 300, windows: int = 20, pages: int = 300, topics: int = 6, views: int = 40
) -> Walking:
    """The topic tracking model with one time scale. Everybody comes every day."""
    rng = np.random.default_rng(seed)
    alpha = np.geomspace(2, 200, users)
    beta = rng.permutation(np.geomspace(300, 30_000, topics))
    phi = [rng.dirichlet(np.full(pages, 0.1), topics)]
    mixes = [rng.dirichlet(np.ones(topics), users)]
    for _ in range(windows - 1):
        for chain, persistence, floor in ((phi, beta, 0.01), (mixes, alpha, 0.1)):
            drawn = rng.gamma(persistence[:, None] * chain[-1] + floor)
            chain.append(drawn / drawn.sum(axis=1, keepdims=True))
    return Walking(_by_day(rng, np.array(phi), np.stack(mixes, axis=1), views), np.array(phi), alpha, beta)


def _by_day(rng: np.random.Generator, phi: np.ndarray, mixes: np.ndarray, views: int) -> pd.DataFrame:
    """Counts from (days, topics, pages) topics and (users, days, topics) mixes."""
    days = (
        draw_counts(rng, own, mixes[:, [day]], rng.poisson(views, (len(mixes), 1))).assign(
            day=FIRST_DAY + day
        )
        for day, own in enumerate(phi)
    )
    return pd.concat(days, ignore_index=True)


class WithSideTable(NamedTuple):
    """Each user has one document."""

    counts: pd.DataFrame
    topics: np.ndarray  # (1, topics, pages)
    side_table: pd.DataFrame
    effects: np.ndarray  # (topics,) on the outcome, or on the log chance of a link


def with_outcomes(seed: int, binary: bool, users: int = 1_000, scale: float = 2) -> WithSideTable:
    """Supervised LDA, with effects from −scale to scale."""
    rng = np.random.default_rng(seed)
    counts, phi, shares = _assigned(rng, users)
    effects = np.linspace(-scale, scale, len(phi))
    scores = shares @ effects + (rng.logistic(size=users) if binary else rng.normal(0, 0.5, users))
    outcomes = pd.DataFrame({"user": np.arange(users), "outcome": scores > 0 if binary else scores})
    return WithSideTable(counts, phi[None], outcomes, effects)


def with_links(seed: int, users: int = 600, affinity: float = 5, links: int = 2_400) -> WithSideTable:
    """The relational topic model."""
    rng = np.random.default_rng(seed)
    counts, phi, shares = _assigned(rng, users)
    source, target = np.triu_indices(users, 1)
    rates = np.exp(affinity * (shares @ shares.T)[source, target])
    chosen = rng.choice(len(rates), links, replace=False, p=rates / rates.sum())
    pairs = pd.DataFrame({"source": source[chosen], "target": target[chosen]})
    return WithSideTable(counts, phi[None], pairs, np.full(len(phi), affinity))


def _assigned(rng: np.random.Generator, users: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Counts of about 60 views, their five topics, and each topic's share of each user's views."""
    phi = rng.dirichlet(np.full(300, 0.05), 5)
    views = rng.multinomial(rng.poisson(60, users), rng.dirichlet(np.full(5, 0.3), users))
    matrix = rng.multinomial(views, phi).sum(axis=1)
    user, page = np.nonzero(matrix)
    counts = pd.DataFrame({"day": FIRST_DAY, "user": user, "page": page, "count": matrix[user, page]})
    return counts, phi, views / views.sum(axis=1, keepdims=True)
