"""Assigns rows to blocks of balanced size.

On Spark, users are hashed into many more buckets than there are blocks, and buckets are dealt to blocks by
their non-zero counts. So the plan has a bounded size, however many users there are.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np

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
