"""How often the visits about each topic go on to a goal."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from topiclib.core.catalogue import GOALS
from topiclib.core.errors import InputError
from topiclib.core.numerics.intervals import LEVELS
from topiclib.core.settings import Goals
from topiclib.core.settings.values import as_pattern
from topiclib.corpus.visits import Visits
from topiclib.engines import Blocks
from topiclib.fitted.answers.visit_topics import NO_TOPIC, Votes, distinct_pages
from topiclib.fitted.saved import Fitted
from topiclib.inference.text import navigation

MAX_GOALS = 20
# A step of the checkout is in so many of the converted visits, and raises the rate so much.
FUNNEL_SHARE = 0.3
FUNNEL_LIFT = 4
MIN_FUNNEL_VISITS = 10


class Goal(NamedTuple):
    kind: Literal["page", "event"]
    name: str  # a pattern for pages, or an event's name

    def mask(self, visits: Visits) -> np.ndarray:
        """Which events reach it. Case does not matter."""
        if self.kind == "event":
            name = self.name.strip().casefold()
            return visits.is_among(
                "event", [event for event in visits.distinct("event") if event.casefold() == name]
            )
        pattern = re.compile(self.name, re.IGNORECASE)
        name = self.name.casefold()  # a page's own name need not match itself, if it has a + or a ?
        pages = [page for page in visits.distinct("page") if pattern.search(page) or page.casefold() == name]
        return visits.is_among("page", pages) & visits.is_view

    def progress(self, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the visits that reach it, and of the events that come before any that does."""
        is_goal = self.mask(visits)
        first = np.full(len(visits.starts), np.inf)
        np.minimum.at(first, visits.visit[is_goal], visits.moment[is_goal])
        return np.isfinite(first), (visits.moment <= first[visits.visit]) & ~is_goal


def given_goals(pages: Any, events: Any, default: Goals) -> list[Goal]:
    """The goals of the arguments, or else those that a workspace's settings have."""
    if pages is None and events is None:
        pages, events = default.pages, default.events
    goals = [Goal("page", name) for name in _texts("pages", pages)]
    for goal in goals:
        try:
            as_pattern(goal.name)
        except ValueError as error:
            raise InputError(f"{goal.name!r} cannot be a pattern for pages: {error}") from None
    goals += [Goal("event", name) for name in _texts("events", events)]
    if len(goals) > MAX_GOALS:
        raise InputError(f"{len(goals):,} goals are past the limit of {MAX_GOALS}: join some patterns with |")
    return goals


def _texts(argument: str, values: Any) -> list[str]:
    values = [values] if isinstance(values, str | re.Pattern) or not np.iterable(values) else values
    texts = [getattr(value, "pattern", value) for value in values if value is not None]
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"{argument} must be one text or several, and none may be empty")
    return list(dict.fromkeys(texts))


def conversions(blocks: Blocks[Visits], fitted: Fitted, goals: Sequence[Goal]) -> tuple[pa.Table, list[Goal]]:
    """The table `goals`, and those of the goals that no visit has reached."""
    record = fitted.record
    is_silent = fitted.navigation_pages()
    if record.reading:
        is_silent |= navigation.have_usual_names(fitted.pages(["title"]), record.reading.boilerplate)
    votes = Votes.of(fitted).without(is_silent)
    ids = np.sort([topic for column, topic in enumerate(record.topic_ids) if column != record.navigation])
    parts = [GOALS.schema.empty_table()]
    unreached = []
    for goal in goals:
        pages = blocks.sum(partial(_PageSums.of, goal=goal, n_pages=len(is_silent)))
        if not pages.all_converted:
            unreached.append(goal)
        is_checkout = pages.leads_to_goal
        if is_checkout.any():
            task = partial(_detours, goal=goal, votes=votes.without(is_checkout))
            is_checkout &= blocks.sum(task) > 0
        sums = blocks.sum(partial(_topic_sums, goal=goal, votes=votes.without(is_checkout), ids=ids))
        parts.append(pa.table([[goal.name] * len(ids), ids, *_rates(*sums)], schema=GOALS.schema))
    return pa.concat_tables(parts), unreached


def _rates(
    visits: np.ndarray,
    converted: np.ndarray,
    visits_squared: np.ndarray,
    products: np.ndarray,
    converted_squared: np.ndarray,
) -> list[pa.Array]:
    """The counts, the rate and Wilson's interval. That is wider as far as each user's visits go alike."""
    trials = np.maximum(visits, 1)
    rate = converted / trials
    scatter = converted_squared - 2 * rate * products + rate**2 * visits_squared
    trials = trials / np.maximum(scatter / np.maximum(trials * rate * (1 - rate), 1e-9), 1)
    z = ndtri(LEVELS[1])
    centre = (rate + z**2 / (2 * trials)) / (1 + z**2 / trials)
    margin = z * np.sqrt(rate * (1 - rate) / trials + z**2 / (4 * trials**2)) / (1 + z**2 / trials)
    estimates = rate, np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)
    counts = [pa.array(values.astype(np.int64)) for values in (visits, converted)]
    return counts + [pa.array(values, mask=visits == 0) for values in estimates]


class _PageSums(NamedTuple):
    all_visits: int
    all_converted: int
    visits: np.ndarray  # (pages,) that have it before any goal
    converted: np.ndarray

    @classmethod
    def of(cls, visits: Visits, goal: Goal, n_pages: int) -> _PageSums:
        has_converted, is_before = goal.progress(visits)
        visit, page = distinct_pages(visits, is_before)
        by_page = (np.bincount(pages, minlength=n_pages) for pages in (page, page[has_converted[visit]]))
        return cls(len(has_converted), int(has_converted.sum()), *by_page)

    @property
    def leads_to_goal(self) -> np.ndarray:
        """A mask of the steps of the checkout, and of the best sellers."""
        is_usual = self.converted >= max(FUNNEL_SHARE * self.all_converted, MIN_FUNNEL_VISITS)
        is_lifted = self.converted * self.all_visits >= FUNNEL_LIFT * self.visits * self.all_converted
        return np.asarray(is_usual & is_lifted)


def _detours(visits: Visits, goal: Goal, votes: Votes) -> np.ndarray:
    """(pages,) the converted visits that have it and are about another topic, less those that are about none.

    So it is positive for a step of the checkout, which follows any topic. People come for a best seller.
    """
    has_converted, is_before = goal.progress(visits)
    visit, page = distinct_pages(visits, is_before & has_converted[visits.visit])
    topics = votes.winners(visits, is_before)[visit]
    balance = np.where(topics == NO_TOPIC, -1, topics != votes.topics[page])
    return np.bincount(page, balance, len(votes.topics))


def _topic_sums(visits: Visits, goal: Goal, votes: Votes, ids: np.ndarray) -> np.ndarray:
    """(5, topics) over users, the sums of their visits v and conversions c, and of v², v c and c²."""
    has_converted, is_before = goal.progress(visits)
    topics = votes.winners(visits, is_before)
    has_topic = topics != NO_TOPIC
    users = visits.user[visits.starts][has_topic].astype(np.int64)
    cells, index, v = np.unique(
        users * len(ids) + np.searchsorted(ids, topics[has_topic]), return_inverse=True, return_counts=True
    )
    c = np.bincount(index, has_converted[has_topic], len(cells))
    return np.array(
        [np.bincount(cells % len(ids), values, len(ids)) for values in (v, c, v * v, v * c, c * c)], float
    )
