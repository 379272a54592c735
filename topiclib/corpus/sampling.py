"""Random draws that never depend on blocks or row order.

They follow from what a user did and not from their name, which differs between workspaces with other keys.
Only where many users could have done just the same, and would be drawn all together, does the name decide.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from topiclib.corpus.blocks import Block

DISTINCTIVE = 6  # non-zeros


def hash_users(users: pa.Array) -> np.ndarray:
    names = users.cast(pa.string()).to_numpy(zero_copy_only=False)
    return pd.util.hash_array(names, categorize=False)


def document_hashes(block: Block) -> np.ndarray:
    starts, pages, counts = block.documents
    entries = pd.util.hash_array(pages.astype(np.int64) << 32 | counts.view(np.uint32))
    return pd.util.hash_array(_range_sums(entries, starts) + block.days.astype(np.uint64))


def user_draws(block: Block, seed: int) -> np.ndarray:
    """(users,) uniform on [0, 1)."""
    distinctive = np.diff(block.documents.starts[block.user_starts]) >= DISTINCTIVE
    by_content = _range_sums(document_hashes(block), block.user_starts)
    return _uniform(np.where(distinctive, by_content, by_content + hash_users(block.users)), seed)


def document_draws(block: Block, seed: int) -> np.ndarray:
    """(documents,) uniform on [0, 1)."""
    distinctive, by_content = np.diff(block.documents.starts) >= DISTINCTIVE, document_hashes(block)
    by_name = by_content + hash_users(block.users)[block.document_users]
    return _uniform(np.where(distinctive, by_content, by_name), seed)


def _range_sums(hashes: np.ndarray, starts: np.ndarray) -> np.ndarray:
    return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes)])[starts])


def _uniform(hashes: np.ndarray, seed: int) -> np.ndarray:
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return (pd.util.hash_array(hashes ^ salt) >> np.uint64(11)) / 2.0**53


def pick_users(block: Block, seed: int, fractions: tuple[float, float]) -> Block:
    """`fractions` are the shares taken of one-day users and of returning ones."""
    chosen = user_draws(block, seed) < np.where(block.active_days == 1, *fractions)
    return block.take_users(np.flatnonzero(chosen))


def in_one_order(picks: list[Block]) -> Block:
    """Joins the blocks' picks into a sample that is the same however the users were dealt out."""
    sample = Block.concatenate(picks)
    return sample.take_users(np.argsort(_range_sums(document_hashes(sample), sample.user_starts)))
