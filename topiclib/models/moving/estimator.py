"""The base of the estimators whose topics move."""

from __future__ import annotations

from typing import Any, Literal

from topiclib.core.settings.windows import Window, auto_or_window
from topiclib.corpus.data import CorpusData
from topiclib.inference.topic_count import Choice
from topiclib.models.base import TopicModel
from topiclib.models.moving.summary import MovingSummary
from topiclib.models.moving.windows import MAX_ENTRIES, Windows


class MovingTopicsModel(TopicModel):
    """Its `topics` have a `window`.

    Args:
        window: The span in which topics hold still: "day", "week", "month", "quarter", "year", "decade", or
            one such as "3 days" or "20 years". "auto" takes the shortest that gives at most 24 windows.
    """

    _summary = MovingSummary

    def __init__(
        self,
        n_topics: int | Literal["auto"] = "auto",
        seed: int = 0,
        window: Window = "auto",
        *,
        max_iterations: int = 200,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(n_topics, seed, max_iterations=max_iterations, tolerance=tolerance)
        self.window = auto_or_window(window)

    def changes(self) -> Any:
        """Returns the pages that rose and fell most in each topic, beyond chance, from window to window."""
        return self._fitted.table("changes").frame()

    def _choose(self, corpus: CorpusData, most: int) -> Choice:
        return super()._choose(corpus, self._most_topics(corpus, most))

    def _most_topics(self, corpus: CorpusData, most: int) -> int:
        n_windows = 1 if self.window == "auto" else len(Windows.of(corpus, self.window, n_topics=1).starts)
        return min(most, MAX_ENTRIES // (n_windows * corpus.n_pages))
