"""How much of the traffic since a fit goes to pages that the fit knew, but as far rarer ones."""

import numpy as np
import pyarrow as pa

from topiclib.inference.forecast.site import SiteState

HALF_LIFE = 3  # days, in which a visit since the fit fades
FACTOR = 5  # by which a page's share must have grown
LEAST_PAGE_VISITS = 2.5
LEAST_VISITS = 100


def table(site: SiteState) -> pa.Table:
    """The table `fitted_visits`, in order of page id."""
    return pa.table({"visits": site.popularity.visits, "recent": _recent(site)})


def share(fitted: pa.Table, site: SiteState, days: int) -> float:
    """So many days after the fit."""
    visits = np.array(fitted["visits"]) + 0.5
    recent = _recent(site)
    since = recent[: len(visits)] - np.array(fitted["recent"]) * 0.5 ** (days / HALF_LIFE)
    if (total := since.sum() + recent[len(visits) :].sum()) < LEAST_VISITS:
        return 0.0
    due = total * visits / visits.sum()
    one_by_one = since[since >= np.maximum(FACTOR * due, LEAST_PAGE_VISITS)].sum()
    return float(max(one_by_one, _of_rarest(since, due)) / total)


def _of_rarest(since: np.ndarray, due: np.ndarray) -> float:
    """The visits of the most pages, from the rarest up, that surged together. Each alone may have too few."""
    _, level = np.unique(due, return_inverse=True)
    seen, expected = (np.bincount(level, values).cumsum() for values in (since, due))
    return float(seen[seen >= FACTOR * expected].max(initial=0))


def _recent(site: SiteState) -> np.ndarray:
    return site.popularity.recent_visits[site.scales.popularity.index(HALF_LIFE)]
