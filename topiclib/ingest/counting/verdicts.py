"""Decides which of a day's requests are views, from what all files say of their users and addresses."""

import numpy as np

from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.counting.duplicates import find_duplicates
from topiclib.ingest.counting.policy import SourcePolicy, is_excluded
from topiclib.ingest.reasons import Reason, assign_reasons, is_among
from topiclib.ingest.requests import Sign, has_sign
from topiclib.ingest.robots import behaviour, probing
from topiclib.ingest.robots.site import SiteKnowledge

# A row with one of these reasons gets a robot's verdict instead, if its sender behaves like one.
_YIELD_TO_ROBOT = (
    Reason.VIEW,
    Reason.MACHINE_PAGE,
    Reason.OTHER_HOST,
    Reason.PAGE_LEFT_OUT,
    Reason.ONE_TIME_LINK,
)


def judge(
    rows: Batch, policy: SourcePolicy, site: SiteKnowledge | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The code of each row's verdict, and its views. Removed rows must be marked already.

    Without the `site`, only the fixed rules apply.
    """
    excluded = is_excluded(rows)
    replacement = policy.replacement_codes(rows) * ~excluded
    verdict = np.array(rows["reason"])
    np.copyto(verdict, replacement, where=replacement > 0)
    views = np.zeros(len(rows), np.int64)
    is_live = ~excluded & (replacement == 0)
    if is_live.any():
        live_rows = rows if is_live.all() else rows.filter(is_live)
        verdict[is_live], views[is_live] = _judge_live_rows(live_rows, policy, site)
    return verdict, views


def _judge_live_rows(
    rows: Batch, policy: SourcePolicy, site: SiteKnowledge | None
) -> tuple[np.ndarray, np.ndarray]:
    """As `judge`, for rows that are neither excluded nor replaced: finds duplicates, robots and ranges."""
    verdict = np.array(rows["reason"])
    is_duplicate = find_duplicates(rows, policy.dialects, policy.adding, policy.repeats)
    verdict[is_duplicate & is_among(verdict, (Reason.VIEW, Reason.OTHER_EVENT))] = Reason.REPEATED.code
    robot = behaviour.detect_robots(rows, ~is_duplicate)
    np.copyto(verdict, robot, where=(robot > 0) & is_among(verdict, _YIELD_TO_ROBOT))
    if site:
        # Its views are judged with the others first, so that the evidence is the same in every pass.
        learned = site.judge(rows, verdict == Reason.VIEW.code)
        is_probing = probing.find_probing(rows, site.software, site.logs_assets)
        assign_reasons(verdict, is_probing, Reason.PROBING)
        assign_reasons(verdict, learned)

    is_view = verdict == Reason.VIEW.code
    views = np.asarray(rows["count"]) * is_view
    is_range = has_sign(rows, Sign.RANGE) & is_view
    if is_range.any():
        is_counted = _counted_ranges(rows, is_range, is_view)
        assign_reasons(verdict, is_range & ~is_counted, Reason.RANGE)
        views = np.where(is_range, is_counted, views)
    return verdict, views


def _counted_ranges(rows: Batch, is_range: np.ndarray, is_view: np.ndarray) -> np.ndarray:
    """Which range requests count: one for each user, file and day, unless the whole file was fetched."""
    views = np.flatnonzero(is_view)
    keys = [np.asarray(rows["day"]), columns.codes(rows["user"]), columns.codes(rows["page"])]
    group = Groups(*(key[views] for key in keys)).group_ids()
    order = np.lexsort((np.asarray(rows["line"])[views], is_range[views], group))
    starts_group = np.diff(group[order], prepend=-1) > 0
    is_first = np.zeros(len(rows), bool)
    is_first[views[order[starts_group]]] = True
    return is_first & is_range
