"""The table `address_days`: what each address did on a day, as far as it tells a reader from a robot."""

from enum import IntEnum

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import ADDRESS_DAYS
from topiclib.core.channels import Channel
from topiclib.core.time_units import SECOND
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch, Groups
from topiclib.ingest.requests import Sign, has_sign

FAST_VIEWS = 10  # of which most follow the last within FAST_GAP
FAST_GAP = SECOND
UNLINKED_VIEWS = 8  # of which nearly all have no referrer
UNLINKED_SHARE = 0.8
HEAVY_VIEWS = 100


class Pace(IntEnum):
    """These numbers are stored."""

    ORDINARY = 0
    FAST = 1
    UNLINKED = 2
    HEAVY = 3


class AddressDays:
    """Groups a bucket's requests by day and address.

    Args:
        rows: The requests. Those that count in another file may be among them.
        is_view: Which are views, unless the model finds otherwise.

    Attributes:
        table: The rows of `address_days`, in order of day. One with no `views` only tells of assets.
        judged_views: The positions of the views that share their address's verdict.
        judged_rows: For each of those, its row in `table`.
    """

    def __init__(self, rows: Batch, is_view: np.ndarray) -> None:
        # A request has a network if its address is public, and if it was stored with its origin.
        is_view = is_view & (np.asarray(rows["network"]) != 0) & np.asarray(rows["address"].is_valid())
        is_asset = has_sign(rows, Sign.ASSET) & np.asarray(rows["address"].is_valid())
        positions = np.flatnonzero(is_view | is_asset)
        rows = rows.select(_NEEDED).take(positions)
        is_view = is_view[positions]
        groups = Groups(np.asarray(rows["day"]), columns.codes(rows["address"]))
        group = groups.group_ids()

        def has_any(mask: np.ndarray) -> np.ndarray:
            return np.bincount(group[mask], minlength=len(groups)) > 0

        is_allowed = has_any(is_view & (np.asarray(rows["most_views"]) == 0))
        is_judged = is_view & ~is_allowed[group]
        views = np.flatnonzero(is_judged & ~has_sign(rows, Sign.NEEDS_NO_ASSET | Sign.RANGE))
        values = _describe_views(rows, views, group[views], len(groups))
        values["loaded_assets"] = has_any(has_sign(rows, Sign.ASSET))
        values["is_evident"] = has_any(is_view & has_sign(rows, Sign.EVIDENT_READER))
        keys = rows.select(["day", "address"]).take(groups.representatives())
        is_kept = values["loaded_assets"] | (values["views"] > 0)
        self.table = columns.with_columns(keys, **values).select(ADDRESS_DAYS.schema.names).filter(is_kept)

        is_judged &= is_kept[group]
        self.judged_views = positions[is_judged]
        self.judged_rows = (np.cumsum(is_kept) - 1)[group[is_judged]]


_NEEDED = [
    "day",
    "address",
    "agent",
    "browser",
    "network",
    "signs",
    "most_views",
    "time",
    "source",
    "order",
    "channel",
    "referrer",
]


def _describe_views(
    rows: Batch, views: np.ndarray, group: np.ndarray, n_groups: int
) -> dict[str, np.ndarray]:
    """For each group: how many views it has, their pace, and the agent and the origin of the first."""
    time = np.asarray(rows["time"])
    source = rows["source"]
    source = columns.codes(source) if source.type == columns.TEXT else np.asarray(source)
    order = np.lexsort((np.asarray(rows["order"])[views], source[views], time[views], group))
    views = views[order]
    group = group[order]
    follows = np.append(False, group[1:] == group[:-1])[: len(group)]
    gaps = np.diff(time[views], prepend=0)

    def count(mask: np.ndarray) -> np.ndarray:
        return np.bincount(group[mask], minlength=n_groups)

    n_views = np.bincount(group, minlength=n_groups)
    n_fast = count(follows & (gaps <= FAST_GAP))
    n_unlinked = count(columns.equals(rows["channel"], Channel.DIRECT)[views])
    pace = np.select(
        [
            (n_views >= FAST_VIEWS) & (2 * n_fast > n_views),
            (n_views >= UNLINKED_VIEWS) & (n_unlinked >= UNLINKED_SHARE * n_views),
            n_views >= HEAVY_VIEWS,
        ],
        [Pace.FAST, Pace.UNLINKED, Pace.HEAVY],
    )

    def of_first_view(values: np.ndarray) -> np.ndarray:
        first_values = np.zeros(n_groups, np.int64)
        first_values[group[~follows]] = values[views[~follows]]
        return first_values

    is_referral = columns.equals(rows["channel"], Channel.REFERRAL)
    described = {name: of_first_view(np.asarray(rows[name])) for name in ("agent", "browser", "network")}
    described["referrer"] = of_first_view(host_hashes(rows["referrer"]) * is_referral)
    return described | {"views": n_views, "pace": pace}


def host_hashes(hosts: pa.DictionaryArray) -> np.ndarray:
    """The hosts as the column `referrer` has them. A null is 0."""
    return columns.quick_hashes(hosts).view(np.int64)
