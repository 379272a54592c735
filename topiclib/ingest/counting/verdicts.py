"""Decides which of a day's requests are views, from what all files say of their users and addresses."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.reasons import Reason, is_among, settle
from topiclib.ingest.requests import Sign, has_sign
from topiclib.ingest.rules import robots

# Rows with these verdicts are not stored, and tell nothing of others.
GONE = (Reason.FORGOTTEN, Reason.REMOVED, Reason.TOO_OLD, Reason.REPLACED)
_UNLESS_A_ROBOTS = (
    Reason.VIEW,
    Reason.MACHINE_PAGE,
    Reason.OTHER_HOST,
    Reason.PAGE_LEFT_OUT,
    Reason.ONE_TIME_LINK,
)


class Replacement(NamedTuple):
    """The rows of a source give way on some days, from one time to another."""

    source: int
    days: Sequence[int]
    first: int = np.iinfo(np.int64).min
    last: int = np.iinfo(np.int64).max
    reason: Reason = Reason.REPLACED


class OverlapRules(NamedTuple):
    replacements: Sequence[Replacement] = ()
    adding: Collection[int] = ()  # sources whose lines count even if another has them


def verdicts(rows: Batch, terms: OverlapRules) -> tuple[np.ndarray, np.ndarray]:
    """The code of each row's reason, and its views."""
    found, source = np.array(rows["reason"]), np.asarray(rows["source"])
    day, time = np.asarray(rows["day"]), np.asarray(rows["time"])
    for old in terms.replacements:
        own = np.flatnonzero((source == old.source) & ~is_among(found, GONE))
        found[own[np.isin(day[own], old.days) & (old.first <= time[own]) & (time[own] <= old.last)]] = (
            old.reason.code
        )
    stays = ~is_among(found, GONE)
    if stays.all():
        return _of_staying(rows, found, terms)
    views = np.zeros(len(rows), np.int64)
    if stays.any():
        found[stays], views[stays] = _of_staying(rows.filter(stays), found[stays], terms)
    return found, views


def _of_staying(rows: Batch, found: np.ndarray, terms: OverlapRules) -> tuple[np.ndarray, np.ndarray]:
    repeated = _repeated(rows, terms.adding)
    settle(found, repeated, Reason.REPEATED)
    robot = robots.by_behaviour(rows, ~repeated)
    np.copyto(found, robot, where=(robot > 0) & is_among(found, _UNLESS_A_ROBOTS))
    views, parts = np.asarray(rows["count"]) * (found == 0), has_sign(rows, Sign.RANGE) & (found == 0)
    if parts.any():
        counted = _first_ranges(rows, parts, found == 0)
        settle(found, parts & ~counted, Reason.RANGE)
        views = np.where(parts, counted, views)
    return found, views


def _repeated(rows: Batch, adding: Collection[int]) -> np.ndarray:
    """A line counts in the file that has it most often, and of several in the one that came first."""
    source, line, result = np.asarray(rows["source"]), np.asarray(rows["line"]), np.zeros(len(rows), bool)
    own = np.flatnonzero((line != 0) & ~np.isin(source, list(adding)))
    if not len(own) or source[own].min() == source[own].max():
        return result
    ordered = np.sort(line[own])
    own = own[np.isin(line[own], ordered[1:][ordered[1:] == ordered[:-1]])]
    if len(own):
        copies = Groups(line[own], source[own])
        lines, times = line[own][copies.rows()], copies.sums(np.ones(len(own)))
        order = np.lexsort((source[own][copies.rows()], -times, lines))
        loses = np.empty(len(order), bool)
        loses[order] = np.append(False, np.diff(lines[order]) == 0)
        result[own] = loses[copies.numbers()]
    return result


def _first_ranges(rows: Batch, parts: np.ndarray, is_view: np.ndarray) -> np.ndarray:
    """A user's ranges of a file are one view that day, or none if they also fetched the file whole."""
    own, result = np.flatnonzero(is_view), np.zeros(len(rows), bool)
    keys = np.asarray(rows["day"]), columns.codes(rows["user"]), columns.codes(rows["page"])
    group = Groups(*(key[own] for key in keys)).numbers()
    order = np.lexsort((np.asarray(rows["line"])[own], parts[own], group))
    result[own[order[np.diff(group[order], prepend=-1) > 0]]] = True
    return result & parts
