"""What the supervised model says of its fit."""

from topiclib.core.catalogue import EFFECTS
from topiclib.core.formatting import pluralize
from topiclib.core.nouns import Nouns
from topiclib.corpus import side_tables
from topiclib.fitted.summary import Finding, Summary, TopicEffects
from topiclib.models.supervised.outcomes import COLUMNS
from topiclib.models.supervised.regression import Outcome

CLEAR_EFFECT = 2.5  # an effect is reported if it is this many half-widths of its interval
SCORES = {"outcome_auc": "AUC", "outcome_r2": "R²"}


class SupervisedSummary(Summary):
    @property
    def effects(self) -> TopicEffects:
        return TopicEffects(self.fitted.table(EFFECTS.name).arrow(), self._caption())

    def input_lines(self) -> list[str]:
        counts = self.fitted.record.side_rows
        users = pluralize(self._outcome.users, "user")
        views = f"{users} and all of their views, as no outcome has a day"
        if counts["day"]:
            views = f"the {users} with views before their outcome's day, and from those views alone"
        return [side_tables.describe_dropped_rows(counts, COLUMNS), f"It learns from {views}."]

    def findings(self, nouns: Nouns) -> list[Finding]:
        rows, caption = self.effects
        best = max(rows.to_pylist(), key=lambda row: row["low"])
        lead: Finding = ["No topic clearly goes with the outcome."]
        if best["effect"] > CLEAR_EFFECT * (best["high"] - best["effect"]):
            lead = ["The topic ", best["topic"], f" goes most with the outcome, by {best['effect']:+.3g}."]
        return [[*lead, f" {caption}"]]

    @property
    def _outcome(self) -> Outcome:
        return Outcome(**self.learned["outcome"])

    def _caption(self) -> str:
        unit = "log odds" if self._outcome.is_binary else "the outcome's units"
        text = f"An effect is in {unit}, and compares a topic with the average one, at the same activity."
        for key, name in SCORES.items():
            if key in self.learned:
                score = f"a cross-validated {name} of {self.learned[key]:.2f}"
                text = f"Topics and activity predict the outcome with {score}. {text}"
        return text
