"""Tells robots from people by all that their address did on a day."""

import numpy as np

from topiclib.core.time_units import MINUTE
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.requests import Sign, has_sign

FEW_AGENTS = 3  # up to here an address is one client, and not a shared one
MANY_AGENTS = 8
FEW_PAGES = 32  # with more, an address of many agents is a proxy
GUESSES = 5  # login forms, from an address that loads no asset and next to no page
MANY_GUESSES = 30  # from any one client
POLLS = 24  # views in a day, from which an address may be a monitor
POLLED_PAGES = 3
POLLING_MINUTES = 120
LONGEST_PAUSE = 2.2  # times the usual one, so that a monitor may miss a turn


def detect_robots(rows: Batch, counted: np.ndarray) -> np.ndarray:
    """Returns the code of the reason why each request is a robot's, or 0.

    A visit here is all that one address did on one day. A client is one agent within a visit.
    `counted` is false for the lines that another file has too.
    """
    reasons = np.zeros(len(rows), np.int8)
    view_limit = np.asarray(rows["most_views"])  # 0 where these rules do not apply
    if not view_limit.any():
        return reasons
    agent = np.asarray(rows["agent"])
    target = np.asarray(rows["target"])
    time = np.asarray(rows["time"])
    count = np.asarray(rows["count"])
    visits = Groups(np.asarray(rows["day"]), columns.codes(rows["address"]))
    visit = visits.group_ids()

    def sum_in_visit(values: np.ndarray) -> np.ndarray:
        """For each row, the sum over its visit."""
        return visits.sums(values)[visit]

    def count_distinct(values: np.ndarray, is_needed: np.ndarray) -> np.ndarray:
        """For each row, the number of distinct non-zero values among its visit's needed rows."""
        selected = np.flatnonzero(is_needed & (values != 0))
        distinct = selected[Groups(visit[selected], values[selected]).representatives()]
        return np.bincount(visit[distinct], minlength=len(visits))[visit]

    is_robots_txt = has_sign(rows, Sign.ROBOTS_TXT)
    is_login = has_sign(rows, Sign.PASSWORD)
    is_public = has_sign(rows, Sign.PUBLIC)
    is_counted = counted & (np.asarray(rows["line"]) != 0)

    fetched_robots_txt = sum_in_visit(is_robots_txt) > 0
    no_assets = sum_in_visit(has_sign(rows, Sign.ASSET)) == 0
    views = sum_in_visit(count * (is_counted & ~is_login & ~has_sign(rows, Sign.RANGE)))
    guesses = sum_in_visit(count * (is_counted & is_login))
    is_busy = (views > view_limit) & (view_limit > 0)

    # Counting distinct values is slow, so it is done only where a rule below could depend on it.
    may_crawl = no_assets & (fetched_robots_txt | is_public)
    agents = count_distinct(agent, (sum_in_visit(is_busy) > 0) | (guesses > 0) | may_crawl)
    is_suspect = (agents >= MANY_AGENTS) | (guesses >= GUESSES) | (views >= POLLS)
    targets = count_distinct(target, no_assets & is_suspect)

    client = columns.combine_hashes(agent, visit)
    client_fetched = fetched_robots_txt.copy()
    client_fetched[fetched_robots_txt] = np.isin(client[fetched_robots_txt], client[is_robots_txt])
    address_crawls = fetched_robots_txt & no_assets & (agents <= FEW_AGENTS)
    assign_reasons(reasons, client_fetched | address_crawls, Reason.ROBOTS_TXT)

    changes_agents = (agents >= np.maximum(MANY_AGENTS, 2 * targets)) & (targets <= FEW_PAGES)
    assign_reasons(reasons, is_public & no_assets & changes_agents, Reason.CHANGING_AGENTS)
    assign_reasons(reasons, is_public & is_busy & (agents < MANY_AGENTS), Reason.TOO_MANY_VIEWS)

    is_narrow = no_assets & (targets <= POLLED_PAGES)
    only_guesses = is_narrow & (guesses >= GUESSES)
    guesses_often = is_public & (guesses >= MANY_GUESSES) & (agents <= FEW_AGENTS)
    assign_reasons(reasons, only_guesses | guesses_often, Reason.PASSWORDS)

    may_poll = is_narrow & (views >= POLLS) & (time != 0) & (reasons == 0)
    if may_poll.any():
        assign_reasons(
            reasons, np.isin(client, _polling_clients(client[may_poll], time[may_poll])), Reason.POLLING
        )
    return reasons * (view_limit > 0)


def _polling_clients(clients: np.ndarray, times: np.ndarray) -> np.ndarray:
    """The clients that came in many minutes over hours, and never paused much longer than usual."""
    firsts = Groups(clients, times // MINUTE).representatives()
    clients = clients[firsts]
    minutes = times[firsts] // MINUTE
    starts = np.flatnonzero(np.append(True, clients[1:] != clients[:-1]))
    gaps = np.diff(minutes, prepend=minutes[0])
    gaps[starts] = 0
    count = np.diff(starts, append=len(minutes))
    span = np.add.reduceat(gaps, starts)
    longest = np.maximum.reduceat(gaps, starts)
    is_regular = longest <= LONGEST_PAUSE * span / np.maximum(count - 1, 1) + 1
    return clients[starts[(count >= POLLS) & (span >= POLLING_MINUTES) & is_regular]]
