"""What a model's display and plot methods call."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure

from topiclib.models.saved import Fitted
from topiclib.report import figures, page
from topiclib.report.story import Story


def summary(fitted: Fitted) -> str:
    return page.summary(Story(fitted))


def plot(fitted: Fitted, name: str, *arguments: Any) -> Figure:
    return getattr(figures, name)(Story(fitted), *arguments).figure()
