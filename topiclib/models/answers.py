"""The questions that every fitted estimator answers about users and pages.

A method here is an answer's one declaration. The command of its name calls it, and so does `publish`.
"""

from __future__ import annotations

import datetime as dt
import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

from topiclib.core.settings.windows import Window
from topiclib.engines import Table
from topiclib.fitted import serving
from topiclib.fitted.answers import (
    audiences,
    likely_goals,
    moves,
    next_pages,
    page_topics,
    profiles,
    recommendations,
    segments,
    similarity,
    sources,
)
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.saved import Fitted

Arguments = ParamSpec("Arguments")


def answer(method: Callable[Arguments, Table]) -> Callable[Arguments, Any]:
    """Declares an answer. The method returns a `Table`, and its callers get that as a frame."""

    @functools.wraps(method)
    def as_frame(*arguments: Arguments.args, **options: Arguments.kwargs) -> Any:
        return method(*arguments, **options).frame()

    signature = inspect.signature(method).replace(return_annotation="Any")
    as_frame.__signature__ = signature  # type: ignore[attr-defined]
    return as_frame


def answer_table(model: Answers, name: str, arguments: Mapping[str, Any]) -> Table:
    """Calls an answer for its `Table`, which can be streamed where a pandas frame cannot."""
    return inspect.unwrap(getattr(type(model), name))(model, **arguments)


class Answers(ABC):
    """The answer methods. Each returns the corpus's kind of frame, computed by the executors on Spark."""

    _names = UserNames()  # maps the user names that callers give to stored pseudonyms

    @property
    @abstractmethod
    def _fitted(self) -> Fitted: ...

    @answer
    def profiles(self, day: dt.date | str | None = None) -> Table:
        """Returns user, last_day, active_days, main_topic, and a column `topic_<id>` for each topic.

        A row is the mix expected of a user on a day, from that user's views before it alone, so it is safe
        as features. The topics themselves still come from the whole fit.

        Args:
            day: By default the one after the model's last. A user with no earlier day has no row.

        Example:
            >>> model.profiles("2025-03-02")[["user", "active_days"]].to_numpy().tolist()
            [['a', 1]]
        """
        return profiles.profiles(self._fitted, day)

    @answer
    def audience(
        self,
        topic: int | str,
        *,
        rising: bool = False,
        active_within: int | None = 30,
        n: int | None = None,
        by: audiences.Order = "chance",
    ) -> Table:
        """Returns user, weight, change, last_day and chance: recent visitors for a topic, best first.

        The chance is that of opening the topic's pages within 30 days, as learned from the site's own past.
        With under 60 days of that, the horizon is half of them, and a warning says so.

        Args:
            topic: Its id, its label or its name.
            rising: Whether to list only those whose interest has risen beyond chance in the last 30 days.
                They go by that change.
            active_within: Leaves out users with no view in this number of the model's last days.
            n: How many users to list, even if they do not stand out. By default, all whose weight is twice
                the site's and 0.05 above it, or who have risen by 0.1.
            by: "chance", or "share" to go by the weight, which ignores whether a user will come at all.

        Example:
            >>> len(model.audience(0, n=1))
            1
        """
        return audiences.audience(self._fitted, topic, rising, active_within, n, by)

    @answer
    def sources(self, *, min_users: int = 1) -> Table:
        """Returns channel, source, topic, visits, share and lift: where each topic's visits come from.

        The share is of the topic's visits, and the lift is that over the source's share of all visits.

        Args:
            min_users: A source with fewer users counts for its channel, without its name.

        Example:
            >>> model.sources()["channel"].unique().tolist()
            ['unknown']
        """
        return sources.sources(self._fitted, min_users)

    @answer
    def channel_trends(self, by: Window = "day") -> Table:
        """Returns day, channel, topic, visits and share: each topic's trend, split by channel.

        Args:
            by: A window, such as "day" or "week". A share is of all the period's visits.

        Example:
            >>> model.channel_trends("month")["visits"].sum().item()
            3
        """
        return sources.channel_trends(self._fitted, by)

    @answer
    def goals(
        self, pages: str | Sequence[str] | None = None, events: str | Sequence[str] | None = None
    ) -> Table:
        """Returns goal, topic, visits, converted, rate, low and high: which interests lead to a goal.

        A visit's topic comes from its pages before the goal, without navigation and checkout. low and high
        bound the rate's 80% interval. With no goal given or set, likely ones stand in, with a warning.

        Args:
            pages: Regular expressions, each for the names of pages that count as one goal.
            events: Names of events, each a goal.

        Example:
            >>> model.goals(pages="^/pots$")["converted"].sum().item()
            1
        """
        return likely_goals.answer(self._fitted, pages, events)

    @answer
    def next_pages(self, visits: Any, n: int = 10, *, navigation: bool = False) -> Table:
        """Returns visit, rank, page and score: the likeliest next pages of visits in progress, by anybody.

        The score is the chance that the page is the next one, if there is a next.

        Args:
            visits: A frame of visit and page, in the order opened, and perhaps user.
            n: How many pages for each visit, up to 1,000.
            navigation: Whether to list navigation pages too.

        Example:
            >>> model.next_pages(pd.DataFrame({"visit": [1], "page": ["/bikes"]}), 1)["page"].tolist()
            ['/tyres']
        """
        return next_pages.next_pages(self._fitted, visits, n, navigation, self._names)

    @answer
    def moves(self, days: int = 30) -> Table:
        """Returns user, day, from_topic, to_topic and size: lasting changes of interest, the largest first.

        The day is the user's first after the change, and the size is the part of their mix that moved. About
        one in a hundred users who hold still is listed by chance.

        Args:
            days: How many of the model's last days the change must lie in.

        Example:
            >>> model.moves().empty
            True
        """
        return moves.moves(self._fitted, days)

    @answer
    def page_topics(self, pages: Any = None) -> Table:
        """Returns page, topic and weight: P(topic given page).

        Args:
            pages: A frame of page and any of title, text and category. A page that the model lacks gets its
                topics from its text. By default, all the model's pages.

        Example:
            >>> model.page_topics().groupby("page")["weight"].sum().round(6).unique().tolist()
            [1.0]
        """
        return page_topics.page_topics(self._fitted, pages, self._names)

    @answer
    def similar_pages(self, pages: Any = None, n: int = 10) -> Table:
        """Returns page, rank, similar and score: pages with similar topics, and the same readers or subject.

        Args:
            pages: One or several. By default, all.
            n: How many for each, up to 1,000.

        Example:
            >>> model.similar_pages("/bikes", 1)["similar"].tolist()
            ['/tyres']
        """
        return similarity.similar_pages(self._fitted, pages, n, self._names)

    @answer
    def similar_users(self, users: Any, n: int = 10) -> Table:
        """Returns user, rank, similar and score: the users whose profiles are most alike.

        Args:
            users: One, or up to 10,000.
            n: How many for each, up to 1,000.

        Example:
            >>> model.similar_users("a")["similar"].tolist()
            ['b']
        """
        return similarity.similar_users(self._fitted, users, n, self._names)

    @answer
    def examples(self, n: int = 5) -> Table:
        """Returns topic, rank, day, user and weight: each topic's most typical documents, one per user.

        Args:
            n: How many for each topic, up to 1,000.

        Example:
            >>> model.examples(1)["topic"].tolist()
            [0, 1]
        """
        return similarity.examples(self._fitted, n)

    @answer
    def segments(self, attributes: Any, by: str) -> Table:
        """Returns segment, topic, share, lift, low, high, users and name: how groups of users differ.

        A share is the mean over a segment's users. The lift is that over the mean of all who have a segment,
        and low and high bound its 80% interval. The name is the topic's. A segment needs 10 users.

        Args:
            attributes: A frame with `user` and the column `by`. A warning tells of rows that match no user.
            by: The column that names each user's segment.

        Example:
            >>> plans = pd.DataFrame({"user": ["a", "b"], "plan": ["free", "paid"]})
            >>> model.segments(plans, "plan").columns[:3].tolist()
            ['segment', 'topic', 'share']
        """
        return segments.segments(self._fitted, attributes, str(by), self._names)

    @answer
    def recommend(
        self,
        n: int = 10,
        *,
        seen: bool = True,
        day: dt.date | str | None = None,
        include: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] | None = None,
        users: Any = None,
        navigation: bool = False,
    ) -> Table:
        """Returns user, rank, page, probability, title and topic: each user's likeliest pages.

        The topic is the reason: of the user's interests, the one that gives the page most.

        Args:
            n: How many pages for each user, up to 1,000.
            seen: Whether to include pages that the user has already opened.
            day: The day to forecast. By default it is the one after the model's last.
            include: Regular expressions, of which one must be found in a page's name or title.
            exclude: Regular expressions. A page is left out if one is found in its name or title.
            users: One or several. By default, all. An unknown user gets the population's forecast, and a
                warning.
            navigation: Whether to list navigation pages too, such as the home page.

        Example:
            >>> model.recommend(1, exclude="^/tea$")["page"].tolist()
            ['/pots', '/bikes']
            >>> model.recommend(1, users="b")["page"].tolist()
            ['/bikes']
        """
        states = None if users is None else recommendations.states_of(self._fitted, users, self._names)
        return serving.recommendations(self._fitted, n, seen, day, include, exclude, states, navigation)
