"""The table `updates`, a row for each day since the fit, and whether it says that a refit is due."""

import datetime as dt
from typing import Any

import numpy as np

RECENT_DAYS = 7
MAX_UNFITTED_SHARE = 0.2  # of recent views, on pages that the fit did not have
MAX_SURGE_SHARE = 0.1  # of recent visits, on pages that were far rarer in the fit
MAX_WEIGHTS_GAIN = 0.04  # in log probability per view, of the weights now over those of the fit
MIN_GAIN_DAYS = 4
SURGE_DAYS = 3  # in a row, since one day's news makes no topic


def append_day(
    rows: list[dict[str, Any]], day: dt.date, fitted_views: int, **values: Any
) -> list[dict[str, Any]]:
    """The rows, and one more for the day: its `values`, and whether and why a refit is due."""
    reason = _refit_reason([*rows, values], fitted_views)
    return [*rows, {"day": day, **values, "refit_due": bool(reason), "refit_reason": reason}]


def _refit_reason(rows: list[dict[str, Any]], fitted_views: int) -> str | None:
    recent = rows[-RECENT_DAYS:]
    unfitted = np.average(
        [row["unfitted_share"] for row in recent], weights=[row["counted_views"] + 1e-9 for row in recent]
    )
    if unfitted > MAX_UNFITTED_SHARE:
        return f"{unfitted:.0%} of recent views are of pages that the fit did not have"
    surged = [row["surge_share"] or 0 for row in rows[-SURGE_DAYS:]]
    if len(surged) == SURGE_DAYS and min(surged) > MAX_SURGE_SHARE:
        return (
            f"{surged[-1]:.0%} of recent visits are to pages that were rare in the fit: perhaps a new topic"
        )
    gain = sum(
        row["counted_views"]
        * (1 - row["unknown_share"])
        * np.log(row["popularity_perplexity"] / row["perplexity"])
        for row in recent
        if row["perplexity"]
    )
    if len(recent) == RECENT_DAYS and gain < 0:
        return f"over the last {RECENT_DAYS} days, popularity alone forecast better"
    # Only the next day's weights are learned daily. Once those have moved far, the others are stale.
    gains = [row["weights_gain"] for row in recent if row.get("weights_gain") is not None]
    if len(gains) >= MIN_GAIN_DAYS and np.median(gains) > MAX_WEIGHTS_GAIN:
        return (
            "visitors' habits have changed since the fit, so forecasts for later days than the next are stale"
        )
    if sum(row["counted_views"] for row in rows) > fitted_views:
        return "more views have come since the fit than it had"
    return None
