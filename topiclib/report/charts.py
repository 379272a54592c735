"""The numbers behind the report's charts, for its script to draw."""

from typing import Any

import numpy as np
import pandas as pd

from topiclib.corpus.dates import day_number
from topiclib.report.findings import channel_name
from topiclib.report.report_data import ReportData
from topiclib.report.topics import Topic

CHANNEL_LINES = 4
MAX_TOPICS_BY_CHANNEL = 50
SPARK_POINTS = 40

Json = dict[str, Any]


def all_charts(data: ReportData, topics: list[Topic]) -> Json:
    """`periods` has each kind's days and names. A chart has lines, with values for each kind of period."""
    trends = data.trends
    if not trends:
        return {"periods": {}, "charts": {}}
    periods = {
        grouping.by: {
            "days": [day_number(grouping.dates(index, index).last) for index in range(grouping.size)]
            if grouping.by == "week"
            else grouping.starts.tolist(),
            "names": list(map(grouping.name, range(grouping.size))),
        }
        for grouping in trends.periods
    }
    shares = {grouping.by: 100 * grouping.shares(trends.daily) for grouping in trends.periods}
    actual = (
        {grouping.by: 100 * grouping.shares(data.truth.daily) for grouping in trends.periods}
        if data.truth
        else {}
    )
    totals = trends.daily.sum(axis=1).to_frame(f"{data.nouns.view}s")
    charts = {"all": _counts(data, totals) | {"period": trends.periods[0].by}}
    for topic in topics:
        lines = [_line("Share", shares, topic.id)]
        if data.truth and topic.id in data.truth.matched:
            lines.append(_line("The truth", actual, topic.id) | {"dashed": True})
        chart: Json = {"unit": "%", "period": trends.chart_of(topic.id).by, "lines": lines}
        if change := trends.changes.get(topic.id):
            chart["before"] = [*map(day_number, change.earlier), _rounded(100 * change.before)]
            chart["start"] = day_number(change.later.first)
        charts[f"share-{topic.id}"] = chart
    if data.traffic and data.traffic.knows_sources:
        for topic in topics[:MAX_TOPICS_BY_CHANNEL]:
            visits = data.traffic.daily(topic.id).iloc[:, :CHANNEL_LINES].rename(columns=channel_name)
            if not visits.empty:
                charts[f"channels-{topic.id}"] = _counts(data, visits)
    return {"periods": periods, "charts": charts}


def sparkline(shares: pd.Series) -> str:
    """SVG points in a box of 100 by 20, averaged down to a few."""
    groups = np.arange(len(shares)) * min(SPARK_POINTS, len(shares)) // len(shares)
    values = shares.groupby(groups).mean().to_numpy()
    heights = 19 - 18 * values / max(values.max(), 1e-9)
    return " ".join(
        f"{x:.0f},{y:.1f}" for x, y in zip(np.linspace(0, 100, len(values)), heights, strict=True)
    )


def _counts(data: ReportData, daily: pd.DataFrame) -> Json:
    assert data.trends
    sums = {grouping.by: grouping.sums(daily) for grouping in data.trends.periods}
    lines = [_line(str(name).capitalize(), sums, name) for name in daily]
    return {"unit": "", "period": data.trends.periods[0].by, "lines": lines}


def _line(name: str, tables: dict[str, pd.DataFrame], column: object) -> Json:
    return {
        "name": name,
        "values": {by: list(map(_rounded, rows[column].fillna(0))) for by, rows in tables.items()},
    }


def _rounded(value: float) -> float:
    """To the tenth that a sentence would print."""
    return float(f"{value:.1f}")
