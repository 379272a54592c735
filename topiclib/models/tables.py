"""Turns a model's arrays into the `topics`, `mixes` and `users` tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from topiclib.corpus.blocks import Block
from topiclib.engines import Engine, Table

BATCH_ROWS = 500_000

PerBlock = Callable[[Block], np.ndarray]


def topics(probabilities: np.ndarray, pages: pa.Array) -> pa.Table:
    """From a (pages, topics) matrix. Within a topic the likeliest page comes first."""
    n_pages, n_topics = probabilities.shape
    order = np.argsort(-probabilities.T, axis=1, kind="stable")
    return pa.table(
        {
            "topic": np.repeat(np.arange(n_topics, dtype=np.int32), n_pages),
            "page": pages.take(order.ravel()),
            "probability": np.take_along_axis(probabilities.T, order, axis=1).ravel(),
        }
    )


def mixes(blocks: Engine[Block], weights: PerBlock, user_type: pa.DataType) -> Table:
    """`weights` gives a block's (documents, topics) matrix."""
    schema = pa.schema({"day": pa.date32(), "user": user_type, "topic": pa.int32(), "weight": pa.float64()})
    return blocks.table(partial(_mix_rows, weights=weights, schema=schema), schema)


def users(
    blocks: Engine[Block], values: PerBlock | None, names: Sequence[str], user_type: pa.DataType
) -> Table:
    """`values` gives a block's (users, names) matrix, where the model has anything to say of a user."""
    schema = pa.schema({"user": user_type, "active_days": pa.int32(), **dict.fromkeys(names, pa.float64())})
    return blocks.table(partial(_user_rows, values=values, schema=schema), schema)


def _mix_rows(block: Block, weights: PerBlock, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    matrix, owners = weights(block), block.document_users
    n_topics = matrix.shape[1]
    for start in range(0, matrix.size, BATCH_ROWS):
        document, topic = np.divmod(np.arange(start, min(start + BATCH_ROWS, matrix.size)), n_topics)
        columns = [block.days[document], block.users.take(owners[document]), topic, matrix[document, topic]]
        yield pa.record_batch(columns, schema=schema)


def _user_rows(block: Block, values: PerBlock | None, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    yield pa.record_batch(
        [block.users, block.active_days, *(values(block).T if values else ())], schema=schema
    )
