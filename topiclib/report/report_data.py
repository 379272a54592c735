"""All that the report shows of one model. Each part is computed on first use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from topiclib.core.formatting import pluralize
from topiclib.core.nouns import Nouns
from topiclib.fitted.answers import similarity
from topiclib.fitted.saved import Fitted
from topiclib.fitted.summary import DriftVerdict, Summary, summary_of
from topiclib.report.opportunities import Opportunity, opportunities
from topiclib.report.people import People
from topiclib.report.periods import Dates
from topiclib.report.topics import Topic, Topics
from topiclib.report.traffic import Traffic
from topiclib.report.trends import Change, Trends
from topiclib.report.truth import Truth

EXAMPLES = 5
HEADLINES = 3  # in each direction


@dataclass
class ReportData:
    """What the report shows of a model. All fields but the first come from a workspace."""

    fitted: Fitted
    nouns: Nouns = field(default_factory=Nouns)
    scores: Sequence[Mapping[str, Any]] = ()  # this kind's rows of `evaluation`
    lines: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by outcome and reason
    truth_folder: Path | None = None
    robot_share: float = 0  # of the requests for pages
    openings: Callable[[pa.Table], list[str | None]] | None = None  # of documents, given by day and user

    @property
    def span(self) -> Dates:
        return Dates(self.fitted.record.first_day, self.fitted.record.last_day)

    @property
    def counted(self) -> str:
        """Such as "3,601 views by 2,000 visitors"."""
        corpus = self.fitted.record.corpus
        if self.nouns.is_text:
            return pluralize(corpus["documents"], "document")
        return (
            f"{pluralize(corpus['views'], self.nouns.view)} by {pluralize(corpus['users'], self.nouns.user)}"
        )

    @cached_property
    def summary(self) -> Summary:
        return summary_of(self.fitted)

    @cached_property
    def topics(self) -> Topics:
        return Topics(self.fitted)

    @cached_property
    def trends(self) -> Trends | None:
        """Topics' shares over time, or None without probabilities or with a single day."""
        if not self.topics.are_probabilities:
            return None
        corpus = self.fitted.record.corpus
        trends = Trends(self.fitted.table("trends").arrow(), corpus["views"] / max(corpus["documents"], 1))
        return trends if trends.periods else None

    @property
    def leading_changes(self) -> list[Change]:
        """The changes of the interests, the weightiest first. Those of shaky ones come last.

        Interests of one theme that began to move together, such as two of Christmas, weigh as one.
        """
        if not self.trends:
            return []
        changes = self.trends.changes
        interests = [topic for topic in self.topics.interests if self.trends.direction(topic.id)]

        def rank(topic: Topic) -> tuple[bool, float, float]:
            own = changes[topic.id]
            alike = [changes[other.id] for other in interests if other == topic or other.is_akin_to(topic)]
            return topic.is_shaky, -sum(one.weight for one in alike if one.goes_with(own)), -own.weight

        return [changes[topic.id] for topic in sorted(interests, key=rank)]

    @property
    def headlines(self) -> list[Change]:
        """The leading rises, and then falls. A shaky interest's count only if no firm one has changed."""
        changes = self.leading_changes
        changes = [change for change in changes if not self.topics.by_id[change.topic].is_shaky] or changes
        rises = [change for change in changes if change.is_rise]
        falls = [change for change in changes if not change.is_rise]
        return rises[:HEADLINES] + falls[:HEADLINES]

    @cached_property
    def traffic(self) -> Traffic | None:
        """Sources and goals, or None if the model has no visits."""
        return Traffic(self.fitted) if self.fitted.events and not self.nouns.is_text else None

    @cached_property
    def opportunities(self) -> list[Opportunity]:
        if not self.topics.are_probabilities:
            return []
        return opportunities(self.topics, self.trends, self.fitted.record.corpus["views"])

    @cached_property
    def examples(self) -> dict[int, list[dict[str, Any]]]:
        """By topic, typical documents of a text: day, user and opening."""
        if not (self.openings and self.topics.are_probabilities):
            return {}
        documents = similarity.examples(self.fitted, EXAMPLES).arrow()
        by_topic: dict[int, list[dict[str, Any]]] = {}
        for row, opening in zip(documents.to_pylist(), self.openings(documents), strict=True):
            by_topic.setdefault(row["topic"], []).append(row | {"opening": opening})
        return by_topic

    @cached_property
    def people(self) -> People | None:
        """A sample of returning users, or None without probabilities or if nobody returned."""
        if not self.topics.are_probabilities:
            return None
        people = People(self.fitted)
        return people if len(people.sample) else None

    @cached_property
    def effects(self) -> dict[int, Any]:
        """Each topic's row of effect, low and high, if the fit had outcomes."""
        effects = self.summary.effects
        if not effects:
            return {}
        return {row.topic: row for row in effects.rows.to_pandas().itertuples()}

    @property
    def users_move(self) -> bool:
        """Whether more users changed their interests than chance would give."""
        fit_found_no_drift = self.drift is not None and not self.drift.shows_drift
        return bool(self.people and self.people.have_moved and not fit_found_no_drift)

    @property
    def drift(self) -> DriftVerdict | None:
        """The result of the fit's test for drift, if it made one."""
        return self.summary.drift

    @cached_property
    def truth(self) -> Truth | None:
        if self.truth_folder and self.topics.are_probabilities:
            return Truth(self.truth_folder, self.topics)
        return None
