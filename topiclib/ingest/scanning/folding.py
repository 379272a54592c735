"""What a Python worker does with the lines of a combined log: it folds the regular ones into few rows.

The rows are those that `requests` gets by grouping lines, but for one saving. A client's views of ordinary
pages in a day, which no page rule applies to, share a row: it has `members` and no `target`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.ingest.scanning import scanner
from topiclib.ingest.scanning.contract import ROBOTS_TXT, SCHEMA, Rules
from topiclib.ingest.scanning.scanner import ASSET, CANDIDATE

HELD_BYTES = 64 << 20  # of scanned lines, before they are folded
MEMBERS = 1000  # in a row
BATCH_ROWS = 10_000
BATCH_MEMBERS = 100_000

_TEXTS = ("head", "forwarded", "agent", "target")
_NOT_ITS_OWN_PATH = r"^$|^[^/]|[%\\?#]|//"


def folded(blocks: Iterable[tuple[int, bytes]], rules: Rules) -> Iterator[pa.RecordBatch]:
    """Rows of SCHEMA, from blocks of whole lines, each with the number of its source."""
    for source, own in groupby(blocks, itemgetter(0)):
        held: list[pa.RecordBatch] = []
        for _, block in own:
            requests, others = scanner.scan(block, rules)
            if len(others):
                yield _completed(source, {"line": others})
            if requests:
                held.append(pa.record_batch(requests))
            if sum(batch.nbytes for batch in held) >= HELD_BYTES:
                yield from _fold(source, held, rules)
                held = []
        if held:
            yield from _fold(source, held, rules)


class _Roles(NamedTuple):
    """Masks over lines, and the number of each line's row."""

    telling: np.ndarray  # keeps its day and its client
    candidate: np.ndarray  # keeps its agent and its target too
    ordinary: np.ndarray  # its target becomes a member
    with_assets: np.ndarray
    row: np.ndarray


def _fold(source: int, held: list[pa.RecordBatch], rules: Rules) -> Iterator[pa.RecordBatch]:
    (requests,) = pa.Table.from_batches(held).unify_dictionaries().combine_chunks().to_batches()
    telling, candidate, ordinary, with_assets, row = _roles(requests, rules)
    kept = {"day": telling, "head": telling, "forwarded": telling, "agent": candidate}
    kept["target"] = candidate & ~ordinary
    line_of_row = np.empty(row.max() + 1, np.int64)
    line_of_row[row] = np.arange(len(row))

    # The distinct pairs of a row and a member, in order. Other rows get one pair, to count their lines.
    targets = requests["target"].dictionary
    order = np.asarray(pc.sort_indices(targets))
    rank = np.argsort(order)[requests["target"].indices] * ordinary
    pairs, counts = np.unique(row * len(targets) + rank, return_counts=True)
    row_of_pair, rank_of_pair = np.divmod(pairs, len(targets))

    for bounds in _batches(row_of_pair):
        line, own, offsets = (
            line_of_row[row_of_pair[bounds[:-1]]],
            slice(*bounds[[0, -1]]),
            bounds - bounds[0],
        )
        pages = targets.take(order[rank_of_pair[own]])
        members = pa.StructArray.from_arrays([pages, counts[own]], ("page", "count"))
        columns = {
            "reason": pa.array(scanner.REASONS, pa.string()).take(requests["reason"].take(line)),
            **{name: requests[name].take(pa.array(line, mask=~keeps[line])) for name, keeps in kept.items()},
            "lines": np.add.reduceat(counts[own], offsets[:-1]),
            "members": pa.ListArray.from_arrays(offsets, members, mask=pa.array(~ordinary[line])),
            "with_assets": with_assets[line],
        }
        yield _completed(source, columns)


def _roles(requests: pa.RecordBatch, rules: Rules) -> _Roles:
    day, reason = requests["day"].to_numpy(), requests["reason"].to_numpy()
    head, forwarded, agent, target = (requests[name].indices.to_numpy() for name in _TEXTS)
    targets = requests["target"].dictionary
    special = "|".join(f"(?:{pattern})" for pattern in (_NOT_ITS_OWN_PATH, *rules.special_pages))
    fetches = np.asarray(pc.equal(targets, ROBOTS_TXT))[target]
    candidate, asset = (reason == CANDIDATE) | fetches, (reason == ASSET) & ~fetches
    ordinary = candidate & ~fetches & ~np.asarray(pc.match_substring_regex(targets, special))[target]

    client = _numbered(day - day.min(), head, forwarded)
    has_assets, has_members = (np.bincount(client, lines)[client] > 0 for lines in (asset, ordinary))
    telling = candidate | (asset & ~has_members)
    own_target = (target + 1) * (candidate & ~ordinary)
    row = _numbered(reason, (client + 1) * telling, (agent + 1) * candidate, own_target)
    return _Roles(telling, candidate, ordinary, has_assets & ordinary, row)


def _batches(row_of_pair: np.ndarray) -> Iterator[np.ndarray]:
    """For each batch, where its rows start among the pairs, and where the last ends. Long rows are cut."""
    place = np.arange(len(row_of_pair)) - np.flatnonzero(np.diff(row_of_pair, prepend=-1))[row_of_pair]
    bounds = np.append(np.flatnonzero(place % MEMBERS == 0), len(row_of_pair))
    while len(bounds) > 1:
        rows = min(BATCH_ROWS, int(np.searchsorted(bounds, bounds[0] + BATCH_MEMBERS)))
        yield bounds[: rows + 1]
        bounds = bounds[rows:]


def _numbered(*keys: np.ndarray) -> np.ndarray:
    """A number from 0 up for each distinct combination of keys, which are below 2**31 and not negative."""

    def dense(numbers: np.ndarray) -> np.ndarray:
        return np.asarray(pa.array(numbers).dictionary_encode().indices, np.int64)

    numbers = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        size = int(key.max()) + 1
        numbers = (numbers if int(numbers.max() + 1) * size < 2**63 else dense(numbers)) * size + key
    return dense(numbers)


def _completed(source: int, columns: Mapping[str, pa.Array | np.ndarray]) -> pa.RecordBatch:
    size = len(next(iter(columns.values())))
    known = {"source": np.full(size, source), **columns}
    arrays = [known.get(name, pa.nulls(size)) for name in SCHEMA.names]
    return pa.record_batch(arrays, SCHEMA.names).cast(SCHEMA)
