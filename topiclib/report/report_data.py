"""All that the report shows of one model. Each part is computed on first use."""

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
        if not self.topics.are_probabilities:
            return None
        trends = Trends(self.fitted.table("trends").arrow())
        return trends if trends.periods else None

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
            return Truth(self.truth_folder, self.topics, self.stored_as)
        return None
