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
from topiclib.report.trends import Dates

SAMPLED = 3_000  # returning users, drawn evenly
REGULARS = 300  # those with the most days, among whom the examples are found
MAX_MIX_ROWS = 1_500_000  # of mixes, for each of those two groups
MOVE_DAYS = 30
SIGNIFICANCE_LEVEL = 0.005  # the chance of saying that users move, where none does
EXAMPLES = 2  # of each pattern of change
MIN_EXAMPLE_DAYS = 6  # for an example, unless too few users have so many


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


class People:
    """A uniform sample of the users who came on more than one day, and what they did."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Rows of `users`."""
        return self._draw(SAMPLED, regulars=False)

    @property
    def has_mobility(self) -> bool:
        """Whether the model is of a kind that estimates each user's mobility."""
        return "mobility" in self.sample

    @property
    def why_no_mobility(self) -> str | None:
        return summary_of(self._fitted).why_no_mobility

    @property
    def span(self) -> Dates:
        """The last month, or the last third of the days if that is longer."""
        first = self._fitted.record.first_day
        last = self._fitted.record.last_day
        return Dates(max(last - max(dt.timedelta(MOVE_DAYS - 1), (last - first) // 3), first), last)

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

    def count_moves(self, topic: int, arriving: bool) -> pd.Series:
        """How many came to the topic from each other one, or left it for each."""
        if arriving:
            return self.moves[self.moves["to_topic"] == topic]["from_topic"].value_counts()
        return self.moves[self.moves["from_topic"] == topic]["to_topic"].value_counts()

    @cached_property
    def turnover(self) -> pd.DataFrame:
        """By their main topic, the sampled users who first came within the span, or last before it."""
        days = self._days.days
        since = day_number(self.span.first)
        evidence_by_user = np.add.reduceat(days.topic_counts, days.user_starts[:-1])
        main = user_days.topic_ids(self._fitted)[evidence_by_user.argmax(axis=1)]
        flags = pd.DataFrame(
            {"users": 1, "new": days.days[days.user_starts[:-1]] >= since, "gone": days.last_days < since}
        )
        return flags.groupby(main).sum().reindex(self._fitted.record.topic_ids, fill_value=0)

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

    @cached_property
    def examples(self) -> dict[str, list[Path]]:
        """The regulars who moved least, who moved farthest in small steps, and who made the largest step."""
        regulars = self._draw(REGULARS, regulars=True)
        days = regulars["active_days"]
        regulars = regulars[days >= min(days.nlargest(6 * EXAMPLES).min(), MIN_EXAMPLE_DAYS)]
        by_user = _mixes(self._fitted, pa.array(regulars["user"], pa.string())).groupby("user")
        scores = pd.DataFrame(
            {
                user: _pattern_scores(rows["weight"].to_numpy().reshape(rows["day"].nunique(), -1))
                for user, rows in by_user
            }
        ).T
        chosen: dict[str, list[Path]] = {}
        for pattern in ("steady", "jumping", "moving"):
            users = scores[pattern].nlargest(min(EXAMPLES, -(-len(regulars) // 3))).index
            chosen[pattern] = [Path.of(by_user.get_group(user)) for user in users]
            scores = scores.drop(users)
        return {pattern: chosen[pattern] for pattern in ("steady", "moving", "jumping") if chosen[pattern]}

    def _draw(self, n: int, regulars: bool) -> pd.DataFrame:
        """Up to `n` returning users: those with the most days if `regulars`, or else a uniform sample."""
        users = self._fitted.table("users")
        schema = users.schema.append(pa.field("priority", pa.float64()))
        rows = users.map(partial(_with_priority, schema=schema, regulars=regulars), schema).largest(
            "priority", n
        )
        sample = rows.to_pandas().astype({"user": str})
        earlier_days = sample["active_days"].cumsum() - sample["active_days"]
        return sample[earlier_days * len(self._fitted.record.topic_ids) < MAX_MIX_ROWS]


def _with_priority(users: pa.RecordBatch, schema: pa.Schema, regulars: bool) -> Iterator[pa.RecordBatch]:
    """The users with several active days, each with a sampling priority from the hash of their name."""
    days = np.array(users["active_days"])
    priority = hash_names(users["user"]) / 2.0**64 + days * regulars
    yield pa.record_batch([*users.columns, priority], schema=schema).filter(days > 1)


def _mixes(fitted: Fitted, users: pa.Array) -> pd.DataFrame:
    return _sorted_frame(fitted.table("mixes").of_users(users))


def _sorted_frame(mixes: pa.Table) -> pd.DataFrame:
    rows = mixes.to_pandas(date_as_object=False)
    return rows.astype({"user": str}).sort_values(["user", "day", "topic"], ignore_index=True)


def _pattern_scores(mixes: np.ndarray) -> dict[str, float]:
    """Scores a user's (days, topics) mixes for each pattern of change, by total variation distances."""
    third = -(-len(mixes) // 3)
    steps = np.abs(np.diff(mixes, axis=0)).sum(axis=1) / 2
    shift = np.abs(mixes[-third:].mean(axis=0) - mixes[:third].mean(axis=0)).sum() / 2
    return {
        "steady": -np.abs(mixes - mixes.mean(axis=0)).sum(axis=1).mean() / 2,
        "moving": shift - steps.max(),
        "jumping": steps.max() - 2 * np.median(steps),
    }
