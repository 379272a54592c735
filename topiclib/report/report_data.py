"""All that is told of one model. Each part is worked out when it is first asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from topiclib.core.nouns import Nouns
from topiclib.fitted.saved import Fitted
from topiclib.fitted.summary import DriftVerdict, Summary, summary_of
from topiclib.report.people import People
from topiclib.report.topics import Topics
from topiclib.report.trends import Trends
from topiclib.report.truth import Truth


@dataclass
class ReportData:
    """What the report shows of a model. All fields but the first come from a workspace."""

    fitted: Fitted
    nouns: Nouns = field(default_factory=Nouns)
    scores: Sequence[Mapping[str, Any]] = ()  # this kind's rows of `evaluation`
    lines: Mapping[tuple[str, str], int] = field(default_factory=dict)  # by outcome and reason
    truth_folder: Path | None = None
    stored_as: Callable[[str], str] = str  # from a simulated user's address to their name in the tables

    @cached_property
    def summary(self) -> Summary:
        return summary_of(self.fitted)

    @cached_property
    def topics(self) -> Topics:
        return Topics(self.fitted)

    @cached_property
    def trends(self) -> Trends | None:
        """Topics' shares over time, or None without probabilities or with a single day."""
        found = Trends(self.fitted.table("trends").arrow()) if self.topics.are_probabilities else None
        return found if found and found.periods else None

    @cached_property
    def people(self) -> People | None:
        """A sample of returning users, or None without probabilities or if nobody returned."""
        found = People(self.fitted) if self.topics.are_probabilities else None
        return found if found and len(found.sample) else None

    @cached_property
    def effects(self) -> dict[int, Any]:
        """Each topic's row of effect, low and high, if the fit had outcomes."""
        if not (effects := self.summary.effects):
            return {}
        return {row.topic: row for row in effects.rows.to_pandas().itertuples()}

    @property
    def users_move(self) -> bool:
        """Whether more users changed their interests than chance would give."""
        return bool(self.people and self.people.have_moved and not (self.drift and not self.drift.found))

    @property
    def drift(self) -> DriftVerdict | None:
        """Whether the fit found any, if it looked."""
        return self.summary.drift

    @cached_property
    def truth(self) -> Truth | None:
        if self.truth_folder and self.topics.are_probabilities:
            return Truth(self.truth_folder, self.topics, self.stored_as)
        return None
