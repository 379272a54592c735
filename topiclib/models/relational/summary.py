"""What the relational model says of its fit."""

from topiclib.core.formatting import pluralize
from topiclib.core.nouns import Nouns
from topiclib.corpus import side_tables
from topiclib.fitted.summary import Finding, Summary
from topiclib.models.relational.graph import COLUMNS


class RelationalSummary(Summary):
    def input_lines(self) -> list[str]:
        return [side_tables.describe_dropped_rows(self.fitted.record.side_rows, COLUMNS), self._likeness()]

    def findings(self, nouns: Nouns) -> list[Finding]:
        return [[self._likeness()]]

    def _likeness(self) -> str:
        links = self.learned["links"]
        return (
            f"The two ends of its {pluralize(links['count'], 'link')} are on average {links['likeness']:.0%} "
            f"alike in their topics. Two who are drawn at random are {links['usual_likeness']:.0%} alike."
        )
