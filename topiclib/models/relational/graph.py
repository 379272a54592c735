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
    own: np.ndarray  # (users, topics) what each one sent
    received: np.ndarray  # (users, topics) the sum of what their neighbours sent
    degrees: np.ndarray  # (users, 1)


class _Message(NamedTuple):
    keys: np.ndarray
    sums: np.ndarray  # with the number of senders in the last column


def of(corpus: CorpusData) -> Blocks[GraphBlock]:
    """Links have no direction. One that is given twice counts once, and one to oneself not at all."""
    if not corpus.side_table:
        raise InputError("the relational model needs links")
    joined = corpus.blocks_with(corpus.side_table.rows.map(_both_ways, _ENDS))
    n_blocks = corpus.partitions
    graph = joined.regrouped(
        partial(_by_key, n_blocks=n_blocks), partial(_graph, n_blocks=n_blocks), n_blocks
    )
    joined.release()
    return graph


def exchange(
    blocks: Blocks[Sender], send: Callable[[Sender], tuple[GraphBlock, np.ndarray]], n_blocks: int
) -> Blocks[Exchanged]:
    """`send` gives a block's graph, and a row for each of its users."""
    return blocks.regrouped(partial(_messages, send=send), _received, n_blocks)


def _both_ways(links: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    links = links.filter(pc.not_equal(links["source"], links["target"]))
    yield pa.record_batch([links["source"], links["target"]], schema=_ENDS)
    yield pa.record_batch([links["target"], links["source"]], schema=_ENDS)


def _places(keys: np.ndarray, n_blocks: int) -> np.ndarray:
    return (keys % np.uint64(n_blocks)).astype(np.int64)


def _by_key(joined: tuple[Block, pa.Table], n_blocks: int) -> Iterator[tuple[int, tuple[Block, pa.Table]]]:
    block = joined[0].pooled()
    ends = joined[1]
    of_users, of_ends = (
        _places(hash_names(names), n_blocks) for names in (block.users, ends["user"].combine_chunks())
    )
    for place in np.unique(of_users).tolist():
        yield place, (block.take_users(np.flatnonzero(of_users == place)), ends.filter(of_ends == place))


def _graph(pieces: list[tuple[Block, pa.Table]], n_blocks: int) -> GraphBlock:
    block = Block.concatenate([piece[0] for piece in pieces])
    ends = pa.concat_tables(piece[1] for piece in pieces)
    keys = hash_names(block.users)
    block = block.take_users(np.argsort(keys))
    targets = ends["target"].combine_chunks().dictionary_encode()
    pairs = np.array(pc.index_in(ends["user"], block.users), np.int64), np.array(targets.indices, np.int64)
    links = csr_array((np.ones(len(ends)), pairs), shape=(len(keys), len(targets.dictionary)))
    links.data[:] = 1
    return GraphBlock(
        block, np.sort(keys), targets.dictionary, hash_names(targets.dictionary), links, n_blocks
    )


def _messages(
    block: Sender, send: Callable[[Sender], tuple[GraphBlock, np.ndarray]]
) -> Iterator[tuple[int, _Message | Exchanged]]:
    graph, rows = send(block)
    yield int(_places(graph.keys[:1], graph.n_blocks)[0]), Exchanged(graph, rows, rows[:0], rows[:0])
    sums = graph.links.T @ np.column_stack([rows, np.ones(len(rows))])
    places = _places(graph.target_keys, graph.n_blocks)
    order = np.argsort(places, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(places[order])) + 1) if len(order) else ():
        yield int(places[chosen[0]]), _Message(graph.target_keys[chosen], sums[chosen])


def _received(pieces: list[_Message | Exchanged]) -> Exchanged | None:
    """A linked user may be missing, if they were left out as a robot or for the pages that they read."""
    if not (home := next((piece for piece in pieces if isinstance(piece, Exchanged)), None)):
        return None
    keys = home.graph.keys
    totals = np.zeros((len(home.own), home.own.shape[1] + 1))
    for message in (piece for piece in pieces if isinstance(piece, _Message)):
        places = np.minimum(np.searchsorted(keys, message.keys), len(keys) - 1)
        found = keys[places] == message.keys
        totals[places[found]] += message.sums[found]
    return home._replace(received=totals[:, :-1], degrees=totals[:, -1:])
