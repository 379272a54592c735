"""Puts a bucket's requests in the order in which they were made."""

import numpy as np

from topiclib.core.time_units import DAY
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups


def in_order(rows: Batch) -> Batch:
    """Sorts by day, user and time. Requests at one time go by their files, the older first, and lines.

    A row that has just been read has its place in the file as its `order`, and that depends on how the file
    was split. So it becomes the row's number among those of its user, time and file, from 0.
    """
    user_day = Groups(np.asarray(rows["day"]), columns.ranks(rows["user"])).group_ids()
    time = np.asarray(rows["time"])
    key = user_day * DAY + time % DAY
    positions = np.argsort(key)

    key = key[positions]
    is_tied = np.zeros(len(rows), bool)
    is_tied[1:] = key[1:] == key[:-1]
    is_tied[:-1] |= is_tied[1:]
    is_request = (time != 0) | np.asarray(rows["page"].is_valid())  # the others are sums of lines
    ties = np.flatnonzero(is_tied & is_request[positions])
    tied = positions[ties]
    source = np.asarray(rows["source"])[tied]
    place = np.asarray(rows["order"])[tied]
    by_place = np.lexsort((columns.ranks(rows["page"])[tied], place, source, key[ties]))
    positions[ties] = tied[by_place]

    # Rows that were stored with no order all have 0, and keep it.
    run = Groups(key[ties], source[by_place]).group_ids()
    step = Groups(run, place[by_place]).group_ids()
    order = np.zeros(len(rows), np.int64)
    order[ties] = step - step[np.searchsorted(run, run)]
    return columns.with_columns(rows.take(positions), order=order)
