"""A model in a notebook. The one place where models reach up to the report, and only once they are asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from topiclib.corpus.layout import Window
from topiclib.models.saved import Fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayed(ABC):
    """Each plot is a matplotlib figure, which a notebook shows and `savefig` writes."""

    _result: Fitted | None

    def plot_topics(self, *, distinctive: bool = True) -> Figure:
        """Each topic's most distinctive pages, or its most frequent ones."""
        return self._plot("topics", distinctive)

    def plot_trends(self, by: Window | None = None) -> Figure:
        """Each topic's share over time. By default, in periods that suit the span."""
        return self._plot("trends", by)

    def plot_flow(self) -> Figure:
        """Returning users, by their main topic in the first and the second half of their visits."""
        return self._plot("flow")

    def plot_user(self, user: str | int) -> Figure:
        """One user's main topics over time, with 80% bands where the model has them."""
        return self._plot("user", user)

    def plot_convergence(self) -> Figure:
        """The objective by iteration and, where the number of topics was chosen, each candidate's score."""
        return self._plot("convergence")

    def _repr_html_(self) -> str | None:
        from topiclib.report.notebook import summary

        return summary(self._result) if self._result else None

    def _plot(self, name: str, *arguments: Any) -> Figure:
        from topiclib.report.notebook import plot

        return plot(self._fitted, name, *arguments)

    @property
    @abstractmethod
    def _fitted(self) -> Fitted: ...
