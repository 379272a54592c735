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
        """A sentence on the whim, the site's trend and the worth of repeats."""
        whim = self.learned["whim"]
        trend = self.learned["trend"]
        site_trend = "no site trend"
        if trend["days"]:
            factor = np.exp(np.median(trend["swing"]))
            site_trend = f"a site trend that moves a typical topic by a factor of {factor:.1f}"
        return (
            f"Apart from lasting change, it found whims that make {whim / (1 + whim):.0%} of a day's mix, "
            f"{site_trend}, and repeats of a page that are worth {self.learned['repeat_worth']:.0%} "
            "of a view."
        )
