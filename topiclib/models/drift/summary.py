"""What the drift model says of its fit."""

import numpy as np

from topiclib.core.nouns import Nouns
from topiclib.fitted.summary import Summary
from topiclib.models.drift.shuffle import ShuffleTest


class DriftSummary(Summary):
    @property
    def drift(self) -> ShuffleTest | None:
        return ShuffleTest.from_json(self.learned)

    def fit_lines(self, nouns: Nouns) -> list[str]:
        return [self._habits(), self._verdict()] if self.drift else []

    def update_lines(self) -> list[str]:
        return [f"As of the fit: {self._verdict()}"] if self.drift and self.drift.absent else []

    @property
    def why_no_mobility(self) -> str | None:
        if not self.drift or self.learned.get("shows_mobility", True):
            return None
        if not self.drift.shows_drift:
            return "Mobility is left empty, since no drift was found."
        return (
            "Mobility is left empty: users' days say too little of it, and it would change with the seed, "
            "as the topics do. Fewer topics may help."
        )

    def _verdict(self) -> str:
        return " ".join(filter(None, [str(self.drift), self.why_no_mobility]))

    def _habits(self) -> str:
        """Sentences on the whim, the site's trend and the worth of repeats."""
        whim = self.learned["whim"]
        worth = self.learned["repeat_worth"]
        sentences = [
            f"About {whim / (1 + whim):.0%} of what a user reads on a day is one-off and does not last."
        ]
        if self.learned["trend"]["days"]:
            factor = np.exp(np.median(self.learned["trend"]["swing"]))
            sentences.append(f"Site-wide trends move a typical topic by a factor of {factor:.1f}.")
        sentences.append(
            f"A reload counts as {worth:.0%} of a view." if worth >= 0.005 else "Reloads are ignored."
        )
        return " ".join(sentences)
