"""What the report says of visits: where they come from, and which reach a goal."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy.special import bdtrc, chdtrc

from topiclib.core.channels import Channel
from topiclib.core.numerics.multiple_testing import benjamini_hochberg
from topiclib.fitted.answers import goals, likely_goals, sources, visit_topics
from topiclib.fitted.answers.goals import Goal
from topiclib.fitted.saved import Fitted
from topiclib.report.trends import Change, by_day

MIN_HOST_VISITS = 3  # for a host to be listed
MIN_LIFT = 1.5
MIN_LIFTED_VISITS = 10
MAIN_CHANNEL_SHARE = 0.6  # of a change, for it to be traced to one channel
MIN_CONVERSIONS = 10
SAME_GOAL = 0.03
MIN_SPAM_VISITS = 20
SPAM_SHARE = 0.95  # of a referrer's visits, which open nothing but the navigation
SIGNIFICANCE_LEVEL = 0.02


class Conversion(NamedTuple):
    """One goal's rows of the table `goals`, the best topics first."""

    goal: Goal
    rows: pd.DataFrame

    @property
    def name(self) -> str:
        """An event, or a page without the marks of a pattern that matches it alone."""
        name = self.goal.name
        is_one_page = self.goal.kind == "page" and name.startswith("^") and name.endswith("$")
        return name[1:-1].replace("\\", "") if is_one_page else name

    @property
    def converted(self) -> int:
        return int(self.rows["converted"].sum())

    @property
    def rate(self) -> float:
        return self.converted / max(int(self.rows["visits"].sum()), 1)

    def repeats(self, other: Conversion) -> bool:
        """Whether it has the other's numbers, as a purchase and its page of thanks have."""
        own, others = (one.rows.set_index("topic")["converted"] for one in (self, other))
        return bool(own.sub(others, fill_value=0).abs().sum() <= SAME_GOAL * self.converted)

    @property
    def rates_differ(self) -> bool:
        """By a χ² test, in which each topic counts as precisely as its interval says."""
        rows = self.rows
        if self.converted < MIN_CONVERSIONS or len(rows) < 2 or self.rate == 1:
            return False
        by_interval = ((rows["high"] - rows["low"]) / 2.563) ** 2
        variances = np.maximum(by_interval, self.rate * (1 - self.rate) / rows["visits"])
        return bool(
            chdtrc(len(rows) - 1, ((rows["rate"] - self.rate) ** 2 / variances).sum()) < SIGNIFICANCE_LEVEL
        )


class Traffic:
    """All is worked out at once, in a few passes over the visits."""

    def __init__(self, fitted: Fitted) -> None:
        blocks = visit_topics.blocks(fitted)
        self._navigation = fitted.navigation_id
        self.sources = sources.by_source(blocks, fitted, sources.MIN_STORED_USERS).to_pandas()
        self._daily = sources.by_period(blocks, fitted, "day")
        chosen = goals.given_goals(None, None, fitted.record.goals)
        self.goals_are_guessed = not chosen
        chosen = chosen or [suggestion.goal for suggestion in likely_goals.suggest(blocks, fitted)]
        self.conversions: list[Conversion] = []
        for goal in chosen:
            rows = goals.conversions(blocks, fitted, [goal])[0].to_pandas().query("visits > 0")
            conversion = Conversion(goal, rows.sort_values("rate", ascending=False, kind="stable"))
            is_news = conversion.converted >= MIN_CONVERSIONS and not any(
                map(conversion.repeats, self.conversions)
            )
            if is_news or not self.goals_are_guessed:
                self.conversions.append(conversion)
        blocks.release()

    @property
    def visits(self) -> int:
        return int(self.sources["visits"].sum())

    @property
    def knows_sources(self) -> bool:
        return bool((self.sources["channel"] != Channel.UNKNOWN).any())

    @cached_property
    def channels(self) -> pd.Series:
        """Each one's share of all visits, the largest first."""
        visits = self.sources.groupby("channel")["visits"].sum().sort_values(ascending=False, kind="stable")
        return visits / visits.sum()

    @cached_property
    def by_topic(self) -> pd.DataFrame:
        """Visits, with a row for each topic and a column for each of the `channels`."""
        visits = self.sources.groupby(["topic", "channel"])["visits"].sum().unstack(fill_value=0)
        return visits[self.channels.index]

    def hosts(self, n: int, topic: int | None = None) -> list[Any]:
        """The largest sources that have a name, of one topic or of all: source, channel, visits and share."""
        rows = self.sources if topic is None else self.sources[self.sources["topic"] == topic]
        named = rows.groupby(["source", "channel"], as_index=False)["visits"].sum()
        named = named[named["visits"] >= MIN_HOST_VISITS].nlargest(n, "visits")
        return list(named.assign(share=named["visits"] / rows["visits"].sum()).itertuples())

    @cached_property
    def suspects(self) -> set[str]:
        """The referrers whose many visits never go past the navigation, as referrer spam does not."""
        rows = self.sources[self.sources["channel"] == Channel.REFERRAL]
        visits = rows.groupby("source")["visits"].sum()
        idle = rows[rows["topic"] == self._navigation].groupby("source")["visits"].sum()
        return set(
            visits.index[(visits >= MIN_SPAM_VISITS) & (idle.reindex(visits.index) >= SPAM_SHARE * visits)]
        )

    def specialities(self, topics: list[int]) -> list[Any]:
        """Where a channel brings one of some topics far more than usual, beyond chance. Clearest first."""
        visits = self.by_topic[self.by_topic.index.isin(topics)]
        rows = visits.stack().rename("visits").reset_index()
        totals = visits.sum(axis=1)[rows["topic"]].to_numpy()
        usual = self.channels[rows["channel"]].to_numpy()
        rows = rows.assign(
            share=rows["visits"] / totals, usual=usual, p=bdtrc(rows["visits"] - 1, totals, usual)
        )
        is_clear = (rows["p"] <= benjamini_hochberg(rows["p"].to_numpy())) & (
            rows["visits"] >= MIN_LIFTED_VISITS
        )
        rows = rows[
            is_clear & (rows["share"] >= MIN_LIFT * rows["usual"]) & (rows["channel"] != Channel.UNKNOWN)
        ]
        return list(rows.sort_values("p", kind="stable").itertuples())

    def daily(self, topic: int) -> pd.DataFrame:
        """A topic's visits, with a row for each day and a column for each channel, the largest first."""
        visits = by_day(self._daily.filter(pc.equal(self._daily["topic"], topic)), "channel", "visits")
        return visits[visits.sum().sort_values(ascending=False, kind="stable").index]

    def cause(self, change: Change) -> str | None:
        """The channel in which most of a change took place, if there is one."""
        if not self.knows_sources:
            return None
        own = self.daily(change.topic)
        totals = by_day(self._daily, "channel", "visits").sum(axis=1)
        earlier, later = (
            own.reindex(days).sum() / max(totals.reindex(days).sum(), 1)
            for days in (pd.date_range(*change.earlier), pd.date_range(*change.later))
        )
        shifts = (later - earlier) * (1 if change.is_rise else -1)
        if (
            shifts.sum() <= 0
            or shifts.max() < MAIN_CHANNEL_SHARE * shifts.sum()
            or shifts.idxmax() == Channel.UNKNOWN
        ):
            return None
        return str(shifts.idxmax())
