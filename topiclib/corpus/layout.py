"""Which rows share a block.

On Spark, users are hashed into many more buckets than there are blocks, and buckets are dealt to blocks by
their non-zero counts. So the plan has a bounded size, however many users there are.
"""

from __future__ import annotations

import heapq
import math
from typing import Literal, NamedTuple

import numpy as np

Window = Literal["day", "week", "month", "year"]

MAX_BLOCK_NON_ZEROS = 2_000_000
BUCKETS_PER_BLOCK = 64


class Layout(NamedTuple):
    n_blocks: int
    blocks: np.ndarray  # the block of each bucket


def block_count(non_zeros: int, cores: int) -> int:
    """The smallest multiple of the cores at which blocks stay under their size limit."""
    return cores * max(1, math.ceil(non_zeros / (cores * MAX_BLOCK_NON_ZEROS)))


def balance(windows: np.ndarray, non_zeros: np.ndarray, n_blocks: int) -> Layout:
    """Deals buckets to blocks, heaviest first, each to the lightest block so far.

    A block never spans windows. Each window gets its share of `n_blocks`, and at least one.
    """
    blocks = np.empty(len(windows), np.int32)
    used = 0
    for window in np.unique(windows):
        buckets = np.flatnonzero(windows == window)
        share = round(n_blocks * non_zeros[buckets].sum() / non_zeros.sum())
        loads = [(0, used + offset) for offset in range(min(max(share, 1), len(buckets)))]
        for bucket in buckets[np.argsort(-non_zeros[buckets], kind="stable")]:
            load, block = loads[0]
            blocks[bucket] = block
            heapq.heapreplace(loads, (load + int(non_zeros[bucket]), block))
        used += len(loads)
    return Layout(used, blocks)


def window_starts(days: np.ndarray, window: Window | None) -> np.ndarray:
    """The first day of each day's window, in days since 1970. Weeks start on Monday."""
    if window is None:
        return np.zeros_like(days)
    if window == "week":
        return days - (days + 3) % 7  # 1970-01-01 was a Thursday
    unit = f"datetime64[{window[0].upper()}]"
    return days.astype("datetime64[D]").astype(unit).astype("datetime64[D]").astype(days.dtype)
