"""What the driver learns of a site's addresses: a bounded sample for each period of days."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from topiclib.core.catalogue import ADDRESS_DAYS
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.tallies import Sums

PERIOD_DAYS = 14  # a day is judged by its own period, the one before and the one after
SAMPLE_ROWS = 100_000  # of `address_days`, for a period
REMEMBERED_ADDRESSES = 1_000_000  # that loaded assets, for a period

_ROW = np.dtype(
    [("address", np.uint64)]
    + [
        (name, bool if name in ("loaded_assets", "is_evident") else np.int64)
        for name in ADDRESS_DAYS.schema.names
        if name != "address"
    ]
)
_NO_LIMIT = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class BottomK:
    """The rows whose addresses hash below a limit, which falls so that they never outgrow the capacity.

    So a sample holds all the days of its addresses, and does not depend on how the rows were split.
    """

    rows: np.ndarray  # with the hash in the field `address`
    capacity: int
    limit: int = _NO_LIMIT

    @classmethod
    def of(cls, rows: np.ndarray, capacity: int, limit: int = _NO_LIMIT) -> BottomK:
        rows = rows[rows["address"] < np.uint64(limit)]
        if len(rows) > capacity:
            limit = int(np.partition(rows["address"], capacity)[capacity])
            rows = rows[rows["address"] < np.uint64(limit)]
        return cls(rows, capacity, limit)

    def __add__(self, other: BottomK) -> BottomK:
        return BottomK.of(
            np.concatenate([self.rows, other.rows]), self.capacity, min(self.limit, other.limit)
        )


class Evidence(NamedTuple):
    """Each field is by period. The evidence of several buckets adds up."""

    samples: Sums  # a `BottomK` of the addresses' days that have views
    loaders: Sums  # a `BottomK` of the addresses that loaded an asset

    @classmethod
    def of(cls, address_days: Batch) -> Evidence:
        rows = as_array(address_days)
        evidence = cls(Sums(), Sums())
        periods = period_of(rows["day"])
        for period in np.unique(periods).tolist():
            in_period = rows[periods == period]
            evidence.samples[period] = BottomK.of(in_period[in_period["views"] > 0], SAMPLE_ROWS)
            loaders = in_period["address"][in_period["loaded_assets"]].view([("address", np.uint64)])
            evidence.loaders[period] = BottomK.of(loaders, REMEMBERED_ADDRESSES)
        return evidence


def as_array(address_days: Batch) -> np.ndarray:
    """The table as a structured array, with a hash for each address."""
    rows = np.empty(len(address_days), _ROW)
    for name in address_days.column_names:
        column = address_days[name]
        rows[name] = columns.quick_hashes(column) if name == "address" else np.asarray(column)
    return rows


def period_of(days: np.ndarray) -> np.ndarray:
    return days // PERIOD_DAYS


def periods_around(period: int) -> range:
    """The periods whose evidence judges this one."""
    return range(period - 1, period + 2)
