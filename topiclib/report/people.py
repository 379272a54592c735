"""What users did, from bounded samples of those who returned."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import bdtrc

from topiclib.core.errors import InputError
from topiclib.corpus.dates import day_number
from topiclib.corpus.sampling import hash_names
from topiclib.engines import Blocks
from topiclib.fitted.answers import moves, spelling, user_days
from topiclib.fitted.answers.user_days import UserDays
from topiclib.fitted.saved import Fitted
from topiclib.fitted.summary import summary_of
from topiclib.report.periods import Dates

SAMPLED = 3_000  # returning users, drawn evenly
MAX_MIX_ROWS = 1_500_000
MOVE_DAYS = 30
SIGNIFICANCE_LEVEL = 0.005  # the chance of saying that users move, where none does
MIN_EVIDENCE = 0.4  # in pages, for an interest to be a user's main one


class Path(NamedTuple):
    """One user's mixes. Each frame has a row for each active day, and a column for each topic's id."""

    user: str
    weight: pd.DataFrame
    low: pd.DataFrame | None
    high: pd.DataFrame | None

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Path:
        wide = rows.drop(columns="user").pivot(index="day", columns="topic")
        weight = wide["weight" if "weight" in rows else "coordinate"]
        return cls(str(rows["user"].iloc[0]), weight, wide.get("low"), wide.get("high"))

    def leading(self, n: int) -> list[int]:
        """The user's first topic, and those after it that ever take a fifth of a day."""
        ranked = (self.weight**2).sum().sort_values(ascending=False, kind="stable").index[:n]
        return [topic for topic in ranked if topic == ranked[0] or self.weight[topic].abs().max() > 0.2]


def path_of(fitted: Fitted, name: str) -> Path:
    rows = _mixes(fitted, pa.array([name], pa.string()))
    if rows.empty:
        raise InputError(spelling.unknown_name_message("user", name, fitted.table("users")))
    return Path.of(rows)


class Arrivals(NamedTuple):
    users: int
    new: int  # who had no interest before the span
    origins: pd.Series  # how many had each other main topic then


class People:
    """A uniform sample of the users who came on more than one day, and what they did."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Rows of `users`."""
        users = self._fitted.table("users")
        schema = users.schema.append(pa.field("priority", pa.float64()))
        rows = users.map(partial(_with_priority, schema=schema), schema).largest("priority", SAMPLED)
        sample = rows.to_pandas().astype({"user": str})
        earlier_days = sample["active_days"].cumsum() - sample["active_days"]
        return sample[earlier_days * len(self._fitted.record.topic_ids) < MAX_MIX_ROWS]

    @property
    def has_mobility(self) -> bool:
        """Whether the model is of a kind that estimates each user's mobility."""
        return "mobility" in self.sample

    @property
    def why_no_mobility(self) -> str | None:
        return summary_of(self._fitted).why_no_mobility

    @property
    def span(self) -> Dates:
        """The last month, but at least a third of the days, and at most half."""
        first = self._fitted.record.first_day
        last = self._fitted.record.last_day
        length = min(max(dt.timedelta(MOVE_DAYS - 1), (last - first) // 3), (last - first) // 2)
        return Dates(last - dt.timedelta(length.days), last)

    @property
    def span_days(self) -> int:
        return (self.span.last - self.span.first).days + 1

    @cached_property
    def testable(self) -> int:
        """How many sampled users came often enough, before and within the span, to show a move."""
        days = self._days.days
        recent = np.bincount(days.day_users, days.days >= day_number(self.span.first))
        has_recent_days = recent >= moves.MIN_DAYS
        has_enough_days = np.diff(days.user_starts) >= 2 * moves.MIN_DAYS
        return int((has_recent_days & has_enough_days).sum())

    @cached_property
    def moves(self) -> pd.DataFrame:
        """The sampled users' moves within the span, as the answer `moves` finds them."""
        return moves.find_moves(Blocks.of([self._days]), self._fitted, self.span_days).frame()

    @property
    def have_moved(self) -> bool:
        """Whether there are more moves than false positives would give, by a binomial test."""
        return bool(bdtrc(len(self.moves) - 1, self.testable, moves.FALSE_POSITIVE_RATE) < SIGNIFICANCE_LEVEL)

    def arrivals(self, topic: int | None = None) -> Arrivals:
        """Of the sampled users whose main topic within the span is this one, or any."""
        rows = self._main_topics
        rows = rows if topic is None else rows[rows["now"] == topic]
        switched = rows[(rows["before"] >= 0) & (rows["before"] != rows["now"])]
        return Arrivals(len(rows), int((rows["before"] < 0).sum()), switched["before"].value_counts())

    @cached_property
    def _main_topics(self) -> pd.DataFrame:
        """For each sampled user with an interest within the span, the main one `now`, and `before` or −1."""
        days = self._days.days
        ids = user_days.topic_ids(self._fitted)
        is_interest = np.array([topic != self._fitted.navigation_id for topic in ids])
        is_recent = days.days >= day_number(self.span.first)
        columns = {}
        for name, mask in (("before", ~is_recent), ("now", is_recent)):
            counts = np.add.reduceat(days.topic_counts * mask[:, None], days.user_starts[:-1]) * is_interest
            columns[name] = np.where(counts.max(axis=1) >= MIN_EVIDENCE, ids[counts.argmax(axis=1)], -1)
        return pd.DataFrame(columns).query("now >= 0")

    @cached_property
    def _rows(self) -> pa.Table:
        return self._fitted.table("mixes").of_users(pa.array(self.sample["user"], pa.string()))

    @cached_property
    def _days(self) -> UserDays:
        return UserDays.of(self._rows, user_days.topic_ids(self._fitted))

    @cached_property
    def flow(self) -> pd.Series:
        """Sampled users, by their main topic in the `earlier` and in the `later` half of their own days."""
        rows = _sorted_frame(self._rows)
        days = rows.groupby(["user", "topic"])["day"]
        rows["half"] = np.where(2 * days.rank() <= days.transform("size"), "earlier", "later")
        sums = rows.groupby(["user", "half", "topic"])["weight"].sum().unstack("topic")
        return sums.idxmax(axis=1).unstack("half").value_counts(["earlier", "later"])


def _with_priority(users: pa.RecordBatch, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    """The users with several active days, each with a sampling priority from the hash of their name."""
    priority = hash_names(users["user"]) / 2.0**64
    yield pa.record_batch([*users.columns, priority], schema=schema).filter(
        np.array(users["active_days"]) > 1
    )


def _mixes(fitted: Fitted, users: pa.Array) -> pd.DataFrame:
    return _sorted_frame(fitted.table("mixes").of_users(users))


def _sorted_frame(mixes: pa.Table) -> pd.DataFrame:
    rows = mixes.to_pandas(date_as_object=False)
    return rows.astype({"user": str}).sort_values(["user", "day", "topic"], ignore_index=True)
