"""Random draws that depend only on the seed, the user and the day: never on blocks or row order."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.corpus.blocks import Block


def hash_users(users: pa.Array) -> np.ndarray:
    names = users.cast(pa.string()).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(names, categorize=False)


def user_draws(block: Block, seed: int) -> np.ndarray:
    """(users,) uniform on [0, 1)."""
    return _uniform(hash_users(block.users), seed)


def document_draws(block: Block, seed: int) -> np.ndarray:
    """(documents,) uniform on [0, 1)."""
    days = pd.util.hash_array(block.days.astype(np.int64))
    return _uniform(hash_users(block.users)[block.document_users] + days, seed)


def _uniform(hashes: np.ndarray, seed: int) -> np.ndarray:
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return (pd.util.hash_array(hashes ^ salt) >> np.uint64(11)) / 2.0**53
