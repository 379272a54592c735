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
    """The base of the estimators with one set of topics for each window of time.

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

    def _choose(self, corpus: CorpusData, max_topics: int) -> Choice:
        return super()._choose(corpus, self._topic_limit(corpus, max_topics))

    def _topic_limit(self, corpus: CorpusData, max_topics: int) -> int:
        """`max_topics`, lowered until windows × pages × topics is within the limit."""
        n_windows = (
            1 if self.window == "auto" else len(Windows.from_corpus(corpus, self.window, n_topics=1).starts)
        )
        return min(max_topics, MAX_ENTRIES // (n_windows * corpus.n_pages))
