"""Users and their links in blocks, and the exchange in which each user gets a sum over their neighbours.

A user's block follows from a hash of their name, so a block knows where to send without any directory. It
sends one row for each user that its own are linked to, so an exchange is linear in the links.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topiclib.core.errors import InputError
from topiclib.corpus.blocks import Block
from topiclib.corpus.data import CorpusData
from topiclib.corpus.sampling import hash_names
from topiclib.corpus.side_tables import SideColumns
from topiclib.engines import Blocks

COLUMNS = SideColumns("links", users=("source", "target"))

Sender = TypeVar("Sender")

_ENDS = pa.schema({"user": pa.string(), "target": pa.string()})


class GraphBlock(NamedTuple):
    block: Block  # one document for each user, in order of `keys`
    keys: np.ndarray  # (users,) the hashes of their names, rising
    targets: pa.Array  # all whom they are linked to
    target_keys: np.ndarray
    links: csr_array  # (users, targets)
    n_blocks: int


class Exchanged(NamedTuple):
    graph: GraphBlock
    sent: np.ndarray  # (users, topics) what each one sent
    received: np.ndarray  # (users, topics) the sum of what their neighbours sent
    degrees: np.ndarray  # (users, 1)


class _Message(NamedTuple):
    keys: np.ndarray
    sums: np.ndarray  # with the number of senders in the last column


def build(corpus: CorpusData) -> Blocks[GraphBlock]:
    """Partitions users and their links into blocks.

    Links have no direction. A link that is given twice counts once, and a link to oneself not at all.
    """
    if not corpus.side_table:
        raise InputError("the relational model needs links")
    joined = corpus.blocks_with(corpus.side_table.rows.map(_both_ways, _ENDS))
    n_blocks = corpus.partitions
    graph = joined.shuffle(
        partial(_partition, n_blocks=n_blocks), partial(_build_block, n_blocks=n_blocks), n_blocks
    )
    joined.release()
    return graph


def exchange(
    blocks: Blocks[Sender], send: Callable[[Sender], tuple[GraphBlock, np.ndarray]], n_blocks: int
) -> Blocks[Exchanged]:
    """Gives each user the sum of their neighbours' rows. `send` returns a block's graph and rows."""
    return blocks.shuffle(partial(_send_messages, send=send), _receive, n_blocks)


def _both_ways(links: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    links = links.filter(pc.not_equal(links["source"], links["target"]))
    yield pa.record_batch([links["source"], links["target"]], schema=_ENDS)
    yield pa.record_batch([links["target"], links["source"]], schema=_ENDS)


def _block_indices(keys: np.ndarray, n_blocks: int) -> np.ndarray:
    """The block of each user, from the hash of their name."""
    return (keys % np.uint64(n_blocks)).astype(np.int64)


def _partition(joined: tuple[Block, pa.Table], n_blocks: int) -> Iterator[tuple[int, tuple[Block, pa.Table]]]:
    """Splits a block's users and their links by the block that each user belongs to."""
    block = joined[0].pool_days()
    ends = joined[1]
    user_blocks = _block_indices(hash_names(block.users), n_blocks)
    end_blocks = _block_indices(hash_names(ends["user"].combine_chunks()), n_blocks)
    for destination in np.unique(user_blocks).tolist():
        yield (
            destination,
            (
                block.take_users(np.flatnonzero(user_blocks == destination)),
                ends.filter(end_blocks == destination),
            ),
        )


def _build_block(pieces: list[tuple[Block, pa.Table]], n_blocks: int) -> GraphBlock:
    block = Block.concatenate([piece[0] for piece in pieces])
    ends = pa.concat_tables(piece[1] for piece in pieces)
    keys = hash_names(block.users)
    block = block.take_users(np.argsort(keys))
    targets = ends["target"].combine_chunks().dictionary_encode()
    user_rows = np.array(pc.index_in(ends["user"], block.users), np.int64)
    target_columns = np.array(targets.indices, np.int64)
    links = csr_array(
        (np.ones(len(ends)), (user_rows, target_columns)), shape=(len(keys), len(targets.dictionary))
    )
    links.data[:] = 1
    return GraphBlock(
        block, np.sort(keys), targets.dictionary, hash_names(targets.dictionary), links, n_blocks
    )


def _send_messages(
    block: Sender, send: Callable[[Sender], tuple[GraphBlock, np.ndarray]]
) -> Iterator[tuple[int, _Message | Exchanged]]:
    """Yields the block itself, and for each other block the sums that its users are to receive."""
    graph, rows = send(block)
    yield int(_block_indices(graph.keys[:1], graph.n_blocks)[0]), Exchanged(graph, rows, rows[:0], rows[:0])
    sums = graph.links.T @ np.column_stack([rows, np.ones(len(rows))])
    destinations = _block_indices(graph.target_keys, graph.n_blocks)
    order = np.argsort(destinations, kind="stable")
    if not len(order):
        return
    for targets in np.split(order, np.flatnonzero(np.diff(destinations[order])) + 1):
        yield int(destinations[targets[0]]), _Message(graph.target_keys[targets], sums[targets])


def _receive(pieces: list[_Message | Exchanged]) -> Exchanged | None:
    """Adds up a block's messages. A target is skipped if it was left out of the corpus, as a robot is."""
    home = next((piece for piece in pieces if isinstance(piece, Exchanged)), None)
    if home is None:
        return None
    keys = home.graph.keys
    totals = np.zeros((len(home.sent), home.sent.shape[1] + 1))
    for message in (piece for piece in pieces if isinstance(piece, _Message)):
        rows = np.minimum(np.searchsorted(keys, message.keys), len(keys) - 1)
        is_present = keys[rows] == message.keys
        totals[rows[is_present]] += message.sums[is_present]
    return home._replace(received=totals[:, :-1], degrees=totals[:, -1:])
