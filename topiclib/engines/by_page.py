"""A pass in which each block gets only the matrix's rows of its own pages, and returns sums for only those.

    the driver's matrix, cut into ranges ──┐
    each block's request for its pages ────┴► ranges answer ► blocks compute ► ranges add up ► the driver

Pages are numbered by falling views, and every block has the first ones. So that no range is busier than the
others, range r of n has the pages r, r + n, r + 2n and so on.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from topiclib.engines.dataset import Dataset, add

RANGE_BYTES = 32 << 20

Task = Callable[[Any, np.ndarray], Any]
Select = Callable[[Any], Any]


class _NarrowBlock(NamedTuple):
    pages: np.ndarray  # its distinct pages, rising
    block: Any  # with page ids remapped to 0..n-1


class _RowRequest(NamedTuple):
    block: int
    range: int
    rows: np.ndarray  # within the range


class _RangeRows(NamedTuple):
    range: int
    values: np.ndarray


class _PageSums(NamedTuple):
    """Some rows of the field `name` of a pass's sums."""

    name: str
    rows: np.ndarray | slice
    values: np.ndarray


def sum_narrowed(blocks: Dataset[Any], task: Task, matrix: np.ndarray, select: Select) -> Any:
    """See `Blocks.sum_by_page`. So large a model is kept in float32."""
    if blocks.engine.is_local:
        # Threads see the matrix. With shuffles, a pass over 300,000 pages takes 1.6 times as long.
        pieces = blocks.flat_map(partial(_sums_in_process, task, matrix, select)).collect()
    else:
        pieces = _sums_by_shuffles(blocks, task, matrix, select)
    other_sums, page_sums = _add_pieces(pieces, len(matrix), np.float32)
    return other_sums._replace(**page_sums)


def _sums_by_shuffles(blocks: Dataset[Any], task: Task, matrix: np.ndarray, select: Select) -> Iterator[Any]:
    engine = blocks.engine
    cores = min(engine.cores, blocks.n_partitions)
    n_ranges = min(cores * math.ceil(matrix.nbytes / RANGE_BYTES / cores), len(matrix))

    def job(ranges: Dataset[tuple[int, np.ndarray]]) -> Dataset[Any]:
        requests = narrow.flat_map(partial(_request_rows, n_ranges))
        answers = ranges.union(requests).shuffle(n_ranges).map_partitions(_answer_requests)
        work = narrow.union(answers).shuffle(blocks.n_partitions)
        block_sums = work.map_partitions(partial(_block_sums, task, n_ranges)).shuffle(n_ranges)
        return block_sums.map_partitions(partial(_range_sums, len(matrix), n_ranges))

    with engine.broadcast_briefly(select) as sent:
        narrow = blocks.with_partition_index().flat_map(partial(_narrow, sent)).cache()
        try:
            return engine.collect_from(((index, matrix[index::n_ranges]) for index in range(n_ranges)), job)
        finally:
            narrow.release()


# The rest runs in the workers.


def _sums_in_process(task: Task, matrix: np.ndarray, select: Select, block: Any) -> Iterator[Any]:
    for _, (pages, narrow) in _narrow(select, (0, block)):
        other_sums, page_sums = _split_sums(task(narrow, matrix[pages]))
        yield other_sums
        yield from (_PageSums(name, pages, values) for name, values in page_sums.items())


def _narrow(select: Select, indexed: tuple[int, Any]) -> Iterator[tuple[int, _NarrowBlock]]:
    index, block = indexed
    selected = select(block)
    if selected is not None:
        yield index, _NarrowBlock(*selected.compact_pages())


def _request_rows(n_ranges: int, indexed: tuple[int, _NarrowBlock]) -> Iterator[tuple[int, _RowRequest]]:
    block_index, (pages, _) = indexed
    for range_index, members in enumerate(_members_by_range(pages, n_ranges)):
        yield range_index, _RowRequest(block_index, range_index, pages[members] // n_ranges)


def _answer_requests(received: Iterable[np.ndarray | _RowRequest]) -> Iterator[tuple[int, _RangeRows]]:
    """One range's rows for each block. It receives the range itself, and the blocks' requests."""
    (matrix,), requests = _separate(received, np.ndarray)
    return ((request.block, _RangeRows(request.range, matrix[request.rows])) for request in requests)


def _block_sums(
    task: Task, n_ranges: int, received: Iterable[_NarrowBlock | _RangeRows]
) -> Iterator[tuple[int, Any]]:
    """Runs the task on one block. Its sums by page go to their ranges, and all others to the first."""
    blocks, answers = _separate(received, _NarrowBlock)
    for pages, block in blocks:
        members_by_range = _members_by_range(pages, n_ranges)
        matrix = np.empty((len(pages), answers[0].values.shape[1]), answers[0].values.dtype)
        while answers:  # each is freed once it is copied
            range_index, values = answers.pop()
            matrix[members_by_range[range_index]] = values
        other_sums, page_sums = _split_sums(task(block, matrix))
        yield 0, (0, other_sums)
        for name, values in page_sums.items():
            for range_index, members in enumerate(members_by_range):
                if len(members):
                    piece = _PageSums(name, pages[members] // n_ranges, values[members].astype(np.float32))
                    yield range_index, (range_index, piece)


def _range_sums(n_pages: int, n_ranges: int, received: Iterator[tuple[int, Any]]) -> Iterator[Any]:
    """Adds up the pieces for one range, each of which comes after the range's index."""
    for range_index, first in received:
        pages = slice(range_index, n_pages, n_ranges)
        pieces = chain([first], (piece for _, piece in received))
        other_sums, page_sums = _add_pieces(pieces, len(range(n_pages)[pages]), np.float64)
        yield other_sums
        yield from (_PageSums(name, pages, values.astype(np.float32)) for name, values in page_sums.items())


def _split_sums(sums: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """A block's sums with no rows in the fields by page, and those of these fields that had any."""
    by_page = {name: values for name, values in sums._asdict().items() if name.startswith("page_")}
    other_sums = sums._replace(**{name: values[:0].copy() for name, values in by_page.items()})
    return other_sums, {name: values for name, values in by_page.items() if len(values)}


def _add_pieces(pieces: Iterable[Any], n_rows: int, dtype: type) -> tuple[Any, dict[str, np.ndarray]]:
    """The total of the sums that are not by page, and a matrix for each field that is."""
    other_sums = None
    page_sums: dict[str, np.ndarray] = {}
    for piece in pieces:
        if not isinstance(piece, _PageSums):
            other_sums = add(other_sums, piece)
            continue
        if piece.name not in page_sums:
            page_sums[piece.name] = np.zeros((n_rows, piece.values.shape[1]), dtype)
        page_sums[piece.name][piece.rows] += piece.values
    return other_sums, page_sums


def _members_by_range(pages: np.ndarray, n_ranges: int) -> list[np.ndarray]:
    """For each range, the positions of its members among the pages."""
    ranges = pages % n_ranges
    ends = np.cumsum(np.bincount(ranges, minlength=n_ranges))
    return np.split(np.argsort(ranges, kind="stable"), ends[:-1])


def _separate(values: Iterable[Any], kind: type) -> tuple[list[Any], list[Any]]:
    """The values of a type, and all others."""
    of_kind: list[Any] = []
    others: list[Any] = []
    for value in values:
        (of_kind if isinstance(value, kind) else others).append(value)
    return of_kind, others
