"""What an evaluation found, and its stored table."""

import datetime as dt
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from topiclib.core.catalogue import EVALUATION
from topiclib.core.settings import Mode

POPULARITY = "popularity"
HISTORY = "history + popularity"
DECAYED_HISTORY = "faded history + popularity"
CO_VISITS = "faded + co-visits"
POOLED = "pooled LDA"
BASELINES = (POPULARITY, HISTORY, DECAYED_HISTORY, CO_VISITS, POOLED)
TOPICS = "topics"
FORECAST = "forecast"
STILL = "forecast, mixes held still"
ANYBODY = "any recent visitor"
COUNTING = "best list by counting"
AUDIENCE = "audience"
SEQUENTIAL_RULES = "sequential rules"
NEXT_PAGE = "next page"

SIZES = ("days", "topics", "users", "views", "completed_documents", "labelled_documents")


@dataclass
class Evaluation:
    """The scores of one kind of model. One that has no meaning for a method, or no data, is left out."""

    kind: str
    cut: dt.date | None = None
    days: int = 0
    topics: int = 0
    users: int = 0  # whose forecasts were scored
    views: int = 0  # of those users
    mode: Mode = "fixed"
    uncovered_share: float = 0  # of all later views, on pages that the model did not have
    new_user_share: float = 0  # of all later views, on its pages but by users whom it did not know
    completed_documents: int = 0
    labelled_documents: int = 0
    audience_users: int = 0  # in each topic's list
    next_page_steps: int = 0  # of new visitors
    seconds: float = 0  # of the fit to the days before the cut
    scores: dict[str, dict[str, float]] = field(default_factory=dict)  # by method
    verdict: list[str] = field(default_factory=list)

    def add(self, method: str, **scores: float) -> None:
        """Records a method's scores. One that is NaN has no meaning, and is left out."""
        defined = {name: float(value) for name, value in scores.items() if not math.isnan(value)}
        self.scores[method] = self.scores.get(method, {}) | defined

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [{"method": method, **scores} for method, scores in self.scores.items()]


def table(evaluations: Sequence[Evaluation]) -> pa.Table:
    rows = [
        vars(evaluation) | row | {"verdict": "\n".join(evaluation.verdict)}
        for evaluation in evaluations
        for row in evaluation.rows
    ]
    return pa.Table.from_pylist(rows, EVALUATION.schema)
