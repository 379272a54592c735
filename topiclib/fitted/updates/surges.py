"""How much of the traffic since a fit goes to pages that the fit knew, but as far rarer ones."""

import numpy as np
import pyarrow as pa

from topiclib.inference.forecast.site import SiteState

HALF_LIFE = 3  # of the visits since the fit, in days
FACTOR = 5  # a page surges when its share has grown by this factor
MIN_PAGE_VISITS = 2.5
MIN_VISITS = 100


def table(site: SiteState) -> pa.Table:
    """The table `fitted_visits`, in order of page id."""
    return pa.table({"visits": site.popularity.visits, "recent": _recent_visits(site)})


def share(fitted_visits: pa.Table, site: SiteState, days: int) -> float:
    """The share of recent visits that went to surging pages, `days` after the fit."""
    visits = np.array(fitted_visits["visits"]) + 0.5
    recent = _recent_visits(site)
    observed = recent[: len(visits)] - np.array(fitted_visits["recent"]) * 0.5 ** (days / HALF_LIFE)
    total = observed.sum() + recent[len(visits) :].sum()
    if total < MIN_VISITS:
        return 0.0
    expected = total * visits / visits.sum()
    single_surges = observed[observed >= np.maximum(FACTOR * expected, MIN_PAGE_VISITS)].sum()
    return float(max(single_surges, _joint_surge(observed, expected)) / total)


def _joint_surge(observed: np.ndarray, expected: np.ndarray) -> float:
    """The visits to the largest set of rarest pages that surged together, though each may have too few."""
    _, level = np.unique(expected, return_inverse=True)
    observed_sums = np.bincount(level, observed).cumsum()
    expected_sums = np.bincount(level, expected).cumsum()
    return float(observed_sums[observed_sums >= FACTOR * expected_sums].max(initial=0))


def _recent_visits(site: SiteState) -> np.ndarray:
    return site.popularity.recent_visits[site.scales.popularity.index(HALF_LIFE)]
