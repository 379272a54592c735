"""The table `mixes` as blocks of whole users, with what was observed on each of their days."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.corpus.blocks import index_documents
from topiclib.corpus.sampling import hash_names
from topiclib.engines import Blocks
from topiclib.fitted.saved import Fitted
from topiclib.inference.decayed_mixes import Days, MixPredictor

BLOCK_ROWS = 4_000_000
COLUMNS = ("day", "user", "topic", "observed", "pages")


class UserDays(NamedTuple):
    """A block of users and their days, with topics in order of id."""

    users: pa.Array
    days: Days

    @classmethod
    def of(cls, rows: pa.Table, ids: np.ndarray) -> UserDays:
        """From rows of `mixes` with the `COLUMNS`. Users are sorted by name, and their days by date."""
        index = index_documents(rows)
        observed = np.empty((len(index.days), len(ids)))
        observed[index.row_documents, np.searchsorted(ids, rows["topic"])] = rows["observed"]
        pages = np.empty(len(index.days))
        pages[index.row_documents] = rows["pages"]
        return cls(index.users, Days(index.user_starts, index.days, observed, pages))


def topic_ids(fitted: Fitted) -> np.ndarray:
    require_mixes(fitted)
    return np.sort(fitted.record.topic_ids)


def require_mixes(fitted: Fitted) -> None:
    if not fitted.record.has_probabilities:
        raise InputError(
            f"the {fitted.record.kind} model has no probabilities, and so no mixes: fit another kind"
        )


def mix_predictor(fitted: Fitted) -> MixPredictor:
    """The model's predictor of mixes, with its topics in order of id."""
    weights, population = fitted.fading
    return MixPredictor(weights, population[np.argsort(fitted.record.topic_ids)])


def user_type(fitted: Fitted) -> pa.DataType:
    return fitted.table("users").schema.field("user").type


def blocks(fitted: Fitted) -> Blocks[UserDays]:
    ids = topic_ids(fitted)
    pieces = Blocks.of_table(fitted.table("mixes").select(COLUMNS))
    n_blocks = max(pieces.cores, -(-fitted.record.corpus["documents"] * len(ids) // BLOCK_ROWS))
    user_blocks = pieces.shuffle(
        partial(_split_by_user, n_blocks=n_blocks), partial(_build_block, ids=ids), n_blocks
    )
    pieces.release()
    return user_blocks


def _split_by_user(rows: pa.Table, n_blocks: int) -> Iterator[tuple[int, pa.Table]]:
    encoded = rows["user"].combine_chunks().dictionary_encode()
    partitions = (hash_names(encoded.dictionary) % np.uint64(n_blocks)).astype(np.int32)[encoded.indices]
    order = np.argsort(partitions, kind="stable")
    sizes = np.bincount(partitions)
    for partition, chosen in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
        if len(chosen):
            yield partition, rows.take(chosen)


def _build_block(pieces: list[pa.Table], ids: np.ndarray) -> UserDays:
    return UserDays.of(pa.concat_tables(pieces), ids)
