"""The table `mixes` as blocks of whole users, with what was observed on each of their days."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.corpus.blocks import index_documents
from topiclib.engines import Blocks, Table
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
    mixes = fitted.table("mixes").select(COLUMNS)
    n_rows = fitted.record.corpus["documents"] * len(ids)
    return Blocks.of_users(mixes, partial(UserDays.of, ids=ids), block_count(mixes, n_rows))


def block_count(table: Table, n_rows: int) -> int:
    """Into how many blocks to split a table of about so many rows."""
    return max(table.engine.cores, -(-n_rows // BLOCK_ROWS))
