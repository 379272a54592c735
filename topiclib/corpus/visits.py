"""A block of whole users' events, cut into visits."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.time_units import DAY
from topiclib.core.visits import IDLE
from topiclib.corpus.lookup import positions


class Visits(NamedTuple):
    """The arrays have an entry for each event, in order of user and time. A visit starts with a view."""

    rows: pa.RecordBatch  # page, event, channel and source
    user: np.ndarray  # numbered from 0 in the block
    visit: np.ndarray  # likewise
    day: np.ndarray
    time: np.ndarray
    moment: np.ndarray  # rises with the events. It is the same for those whose order is not known
    page: np.ndarray  # the model's id, or −1
    is_view: np.ndarray

    @classmethod
    def of(cls, events: pa.Table, page_names: pa.Array, within_days: bool = False) -> Visits:
        """An event that is no view belongs to the visit in progress. Without one, it is left out."""
        user = np.asarray(events["user"].combine_chunks().dictionary_encode().indices)
        day = np.asarray(events["day"].cast(pa.int32()), np.int64)
        time = np.asarray(events["time"].fill_null(0))
        time = np.where(time == 0, day * DAY, time)  # counts alone have no time
        place = np.asarray(events["order"].fill_null(0))
        is_view = np.asarray(events["views"]) > 0
        page = positions(events["page"], page_names)
        order = np.lexsort((page, ~is_view, place, time, user))

        latest_view = order[np.maximum.accumulate(np.arange(len(order)) * is_view[order])]
        is_in_visit = is_view[latest_view] & (user[latest_view] == user[order])
        order = order[is_in_visit & (time[order] - time[latest_view] <= IDLE)]
        views = order[is_view[order]]
        is_start = np.zeros(len(events), bool)
        is_start[views] = _differs(user[views]) | (np.diff(time[views], prepend=0) > IDLE)
        if within_days:
            is_start[views] |= _differs(day[views])
        moment = np.cumsum(is_start[order] | _differs(time[order]) | _differs(place[order]))
        rows = events.select(["page", "event", "channel", "source"]).take(order)
        batch = pa.record_batch([column.combine_chunks() for column in rows.columns], schema=rows.schema)
        visit = np.cumsum(is_start[order]) - 1
        return cls(batch, user[order], visit, day[order], time[order], moment, page[order], is_view[order])

    @property
    def starts(self) -> np.ndarray:
        """(visits,) the position of each one's first view."""
        return np.flatnonzero(_differs(self.visit))

    def is_among(self, column: str, values: list[str]) -> np.ndarray:
        """A mask of the events that have one of these values."""
        return np.asarray(pc.is_in(self.rows[column], pa.array(values, pa.string())))

    def distinct(self, column: str) -> list[str]:
        return list(self.rows[column].unique().drop_null().to_pylist())


def _differs(values: np.ndarray) -> np.ndarray:
    """A mask of the first value, and of those that differ from the one before."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]
