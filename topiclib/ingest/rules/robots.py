"""Tells robots from people by all that their address did on a day."""

from __future__ import annotations

import numpy as np

from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.reasons import Reason, settle
from topiclib.ingest.requests import Sign, has_sign

FEW_AGENTS = 3  # up to here an address is one client, and not a shared one
MANY_AGENTS = 8
FEW_PAGES = 32  # with more, an address of many agents is a proxy


def by_behaviour(rows: Batch, counted: np.ndarray) -> np.ndarray:
    """The code of the reason for which each request is a robot's, or 0. `counted` leaves out repeated lines."""
    found, most_views = np.zeros(len(rows), np.int8), np.asarray(rows["most_views"])
    if not most_views.any():
        return found
    agent, target = np.asarray(rows["agent"]), np.asarray(rows["target"])
    visits = Groups(np.asarray(rows["day"]), columns.codes(rows["address"]))
    visit, fetches = visits.numbers(), has_sign(rows, Sign.ROBOTS_TXT)

    def in_visit(values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its address's day."""
        return visits.sums(values)[visit]

    def distinct(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        own = np.flatnonzero(wanted & (values != 0))
        firsts = own[Groups(visit[own], values[own]).rows()]
        return np.bincount(visit[firsts], minlength=len(visits))[visit]

    fetched, no_assets = in_visit(fetches) > 0, in_visit(has_sign(rows, Sign.ASSET)) == 0
    views = in_visit(np.asarray(rows["count"]) * (counted & (np.asarray(rows["line"]) != 0)))
    busy, public = (views > most_views) & (most_views > 0), has_sign(rows, Sign.PUBLIC)
    agents = distinct(agent, in_visit(busy | (no_assets & (fetched | public))) > 0)
    targets = distinct(target, no_assets & (agents >= MANY_AGENTS))

    client, same_client = columns.mixed(agent, visit), fetched.copy()
    same_client[fetched] = np.isin(client[fetched], client[fetches])
    settle(found, same_client | (fetched & no_assets & (agents <= FEW_AGENTS)), Reason.ROBOTS_TXT)
    changing = (agents >= np.maximum(MANY_AGENTS, 2 * targets)) & (targets <= FEW_PAGES)
    settle(found, public & no_assets & changing, Reason.CHANGING_AGENTS)
    settle(found, public & busy & (agents < MANY_AGENTS), Reason.TOO_MANY_VIEWS)
    return found * (most_views > 0)
