"""The Spark engine: one block in each partition. A pass sends a task to them, and adds up in a tree."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial, reduce
from typing import Any, cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from topiclib.engines import by_page
from topiclib.engines.base import B, BlockGroups, Blocks, C, R, Sums, Table, add, add_by_key
from topiclib.engines.spark.classic import RddDataset
from topiclib.engines.spark.clusters import cluster_of
from topiclib.engines.spark.datasets import Cluster, Dataset
from topiclib.engines.spark.tables import DriverTable, SparkTable

MOST_STEPS = 8  # of `map` in one stage. To rebuild a lost block, Spark runs a Python worker for each at once
HEAP_COPIES = 3  # of a pass's results or of a broadcast, on their way through the driver's JVM


class SparkEngine(Blocks[B]):
    def __init__(self, cluster: Cluster, blocks: Dataset[B], partitions: int, steps: int = 0) -> None:
        self.cluster = cluster
        self._partitions = partitions
        self._steps = steps % MOST_STEPS
        self.blocks = (blocks.in_new_stage() if steps == MOST_STEPS else blocks).cached()

    @classmethod
    def from_partitions(
        cls, rows: DataFrame, partitions: int, build: Callable[[pa.Table], B]
    ) -> SparkEngine[B]:
        """Makes a block of each partition that has rows."""
        cluster = cluster_of(rows.sparkSession)
        return cls(
            cluster, cluster.batches(rows).map_partitions(partial(_build, cluster.task(build))), partitions
        )

    @property
    def cores(self) -> int:
        return min(self.cluster.cores, self._partitions)

    def sum(self, task: Callable[[B], Sums | None]) -> Sums:
        """A core adds up its own blocks' sums, since sending each would cost more than computing it."""
        with self.cluster.brief_task(task) as sent:
            return self.blocks.coalesced(self.cores).map_partitions(partial(_sum, sent)).reduced(add)

    def sum_narrowed(self, task: by_page.Task, matrix: np.ndarray, select: by_page.Select) -> Any:
        n_ranges = by_page.range_count(matrix, self.cores)

        def job(ranges: Dataset[tuple[int, np.ndarray]]) -> Dataset[Any]:
            parts = self.blocks.numbered().flat_map(partial(by_page.narrowed, chosen))
            requests = parts.flat_map(partial(by_page.requests, n_ranges))
            rows = ranges.union(requests).shuffled(n_ranges).map_partitions(by_page.answers)
            work = parts.union(rows).shuffled(self._partitions)
            sums = work.map_partitions(partial(by_page.block_sums, task, n_ranges)).shuffled(n_ranges)
            return sums.map_partitions(partial(by_page.range_sums, len(matrix), n_ranges))

        with self.cluster.brief_task(select) as chosen:
            found = self.cluster.collect_from(((at, matrix[at::n_ranges]) for at in range(n_ranges)), job)
        return by_page.assembled(found, len(matrix))

    def check_room(self, entries: int, sums: int, narrows: bool, what: str) -> None:
        if narrows and self.is_wide(entries):
            self.cluster.check_room(4 * entries, HEAP_COPIES * 4 * entries, what)
        else:
            results = 8 * entries * sums * _results(self.cores)
            self.cluster.check_room(results, HEAP_COPIES * results, what)

    def groups(self, key: Callable[[B], int]) -> BlockGroups[B]:
        if isinstance(self.blocks, RddDataset):
            return _BroadcastGroups(self.cluster, self.blocks, key)
        return _PlainGroups(self, key)

    def map(self, task: Callable[[B], C | None]) -> SparkEngine[C]:
        blocks = self.blocks.map(self.cluster.task(task)).filter(partial(operator.is_not, None))
        return SparkEngine(self.cluster, cast("Dataset[C]", blocks), self._partitions, self._steps + 1)

    def regrouped(
        self,
        send: Callable[[B], Iterable[tuple[int, R]]],
        build: Callable[[list[R]], C | None],
        n_blocks: int,
    ) -> SparkEngine[C]:
        arrived = self.blocks.flat_map(self.cluster.task(send)).shuffled(n_blocks)
        blocks = arrived.map_partitions(partial(_built, self.cluster.task(build)))
        return SparkEngine(self.cluster, blocks, n_blocks)

    def gather(self, pick: Callable[[B], C], finish: Callable[[list[C]], R]) -> R:
        with self.cluster.brief_task(pick) as sent_pick, self.cluster.brief_task(finish) as sent_finish:
            picks = self.blocks.map(partial(_keyed, 0, sent_pick)).shuffled(1)
            return picks.map_partitions(partial(_finished, sent_finish)).collect()[0]

    def table(self, task: Callable[[B], Iterator[pa.RecordBatch]], schema: pa.Schema) -> Table:
        return SparkTable(self.blocks.flat_map(self.cluster.task(task)).frame(schema))

    def small_table(self, rows: pa.Table) -> Table:
        return DriverTable(self.cluster, rows)

    def release(self) -> None:
        self.blocks.release()


class _BroadcastGroups(BlockGroups[B]):
    """An executor fetches every broadcast that a Python RDD names, so each key has an RDD of its own."""

    def __init__(self, cluster: Cluster, blocks: RddDataset[B], key: Callable[[B], int]) -> None:
        partitions = defaultdict(list)
        for partition, found in blocks.map(cluster.task(key)).numbered().collect():
            partitions[found].append(partition)
        self._cluster = cluster
        self._blocks = {found: blocks.only(numbers) for found, numbers in partitions.items()}
        self._one_each = all(len(numbers) == 1 for numbers in partitions.values())

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        with ExitStack() as stack:
            sent = {key: stack.enter_context(self._cluster.brief_task(task)) for key, task in tasks.items()}
            first, *others = (self._blocks[key].map(partial(_keyed, key, sent[key])) for key in tasks)
            found = first.union(*others)
            return dict(found.collect()) if self._one_each else _by_key(found, len(tasks), self._cluster)


class _PlainGroups(BlockGroups[B]):
    """Without broadcasts, every block gets all the tasks."""

    def __init__(self, engine: SparkEngine[B], key: Callable[[B], int]) -> None:
        self._engine = engine
        self._key = key

    def sum(self, tasks: Mapping[int, Callable[[B], Sums]]) -> dict[int, Sums]:
        with self._engine.cluster.brief_task(partial(_own_task, self._key, tasks)) as sent:
            return _by_key(self._engine.blocks.flat_map(sent), len(tasks), self._engine.cluster)


def _by_key(found: Dataset[tuple[int, Sums]], n_keys: int, cluster: Cluster) -> dict[int, Sums]:
    partitions = min(n_keys, cluster.cores)
    together = found.map(lambda pair: (pair[0] % partitions, pair)).shuffled(partitions)
    return dict(together.map_partitions(lambda pairs: add_by_key(pairs).items()).collect())


def _results(partitions: int) -> int:
    """How many sums `treeReduce` brings to the driver."""
    scale = max(math.ceil(math.sqrt(partitions)), 2)
    return partitions // scale if partitions > scale + partitions / scale else partitions


# The rest runs on the executors.


def _build(task: Callable[[pa.Table], B], batches: Iterable[pa.RecordBatch]) -> Iterator[B]:
    if found := list(filter(len, batches)):
        yield task(pa.Table.from_batches(found))


def _built(build: Callable[[list[R]], C | None], pieces: Iterable[R]) -> Iterator[C]:
    if (found := list(pieces)) and (block := build(found)) is not None:
        yield block


def _sum(task: Callable[[Any], Any], blocks: Iterable[Any]) -> Iterator[Any]:
    yield reduce(add, map(task, blocks), None)


def _keyed(key: int, task: Callable[[B], R], block: B) -> tuple[int, R]:
    return key, task(block)


def _finished(finish: Callable[[list[C]], R], picks: Iterable[C]) -> list[R]:
    return [finish(list(picks))]


def _own_task(
    key: Callable[[B], int], tasks: Mapping[int, Callable[[B], R]], block: B
) -> list[tuple[int, R]]:
    return [(own, tasks[own](block))] if (own := key(block)) in tasks else []
