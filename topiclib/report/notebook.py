"""What a model's display and plot methods call."""

from typing import Any

from matplotlib.figure import Figure

from topiclib.fitted.saved import Fitted
from topiclib.report import figures, page
from topiclib.report.report_data import ReportData


def summary(fitted: Fitted) -> str:
    return page.summary(ReportData(fitted))


def plot(fitted: Fitted, name: str, *arguments: Any) -> Figure:
    return getattr(figures, name)(ReportData(fitted), *arguments).figure()
