"""What a Python worker does with the lines of a combined log: it folds the regular ones into few rows.

The rows are those that `requests` gets by grouping lines, but for one saving. A client's views of ordinary
pages in a day, which no page rule applies to, share a row: it has `members` and no `target`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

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


def _fold(source: int, held: list[pa.RecordBatch], rules: Rules) -> Iterator[pa.RecordBatch]:
    requests = pa.Table.from_batches(held).unify_dictionaries()
    columns = {name: requests[name].combine_chunks() for name in requests.column_names}
    day, reason = columns["day"].to_numpy(), columns["reason"].to_numpy()
    head, forwarded, agent, target = (columns[name].indices.to_numpy() for name in _TEXTS)
    targets = columns["target"].dictionary

    # Which parts each line keeps.
    fetches = np.asarray(pc.equal(targets, ROBOTS_TXT))[target]
    patterns = (_NOT_ITS_OWN_PATH, *rules.special_pages)
    special = pc.match_substring_regex(targets, "|".join(f"(?:{pattern})" for pattern in patterns))
    ordinary = (reason == CANDIDATE) & ~fetches & ~np.asarray(special)[target]
    candidate, asset = (reason == CANDIDATE) | fetches, (reason == ASSET) & ~fetches
    client = _numbered(day - day.min(), head, forwarded)
    with_assets, with_members = (np.bincount(client, lines)[client] > 0 for lines in (asset, ordinary))
    telling = candidate | (asset & ~with_members)

    # Lines to distinct pairs of a row and a target, with each row's targets in order.
    own_target = (target + 1) * (candidate & ~ordinary)
    row = _numbered(reason, (client + 1) * telling, (agent + 1) * candidate, own_target)
    order = np.asarray(pc.sort_indices(targets))
    pairs, counts = np.unique(row * len(targets) + np.argsort(order)[target] * ordinary, return_counts=True)
    row_of_pair, rank = np.divmod(pairs, len(targets))
    place = np.arange(len(pairs)) - np.flatnonzero(np.diff(row_of_pair, prepend=-1))[row_of_pair]
    bounds = np.append(np.flatnonzero(place % MEMBERS == 0), len(pairs))
    line_of_row = np.empty(row.max() + 1, np.int64)
    line_of_row[row] = np.arange(len(row))

    kept = {"head": telling, "forwarded": telling, "agent": candidate, "target": candidate & ~ordinary}
    for first, last in _batches(bounds):
        line, within = line_of_row[row_of_pair[bounds[first:last]]], slice(bounds[first], bounds[last])
        offsets = bounds[first : last + 1] - bounds[first]
        members = pa.StructArray.from_arrays(
            [targets.take(order[rank[within]]), counts[within]], ("page", "count")
        )
        rows = {
            "reason": pa.array(scanner.REASONS, pa.string()).take(reason[line]),
            "day": pa.array(day[line], pa.date32(), mask=~telling[line]),
            **{name: columns[name].take(pa.array(line, mask=~kept[name][line])) for name in _TEXTS},
            "lines": np.add.reduceat(counts[within], offsets[:-1]),
            "members": pa.ListArray.from_arrays(offsets, members, mask=pa.array(~ordinary[line])),
            "with_assets": with_assets[line] & ordinary[line],
        }
        yield _completed(source, rows)


def _batches(bounds: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of rows that are few enough, and have few enough members, to hand to Spark at once."""
    first = 0
    while first < len(bounds) - 1:
        last = min(first + BATCH_ROWS, int(np.searchsorted(bounds, bounds[first] + BATCH_MEMBERS)))
        yield first, (first := min(last, len(bounds) - 1))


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
