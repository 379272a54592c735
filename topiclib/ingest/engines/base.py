"""What the steps of an ingest may ask of an engine.

A task is a module-level function, with its other arguments bound by `functools.partial`. What it returns to
the driver is a number or some `tallies`, and none of that grows with lines or users.
"""

from __future__ import annotations

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from topiclib.corpus.dates import day_of
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch

if TYPE_CHECKING:
    from topiclib.ingest.sources.fingerprints import InputFile
    from topiclib.ingest.sources.locations import Location
    from topiclib.ingest.sources.splits import Split
    from topiclib.storage.workspace import Snapshot

BUCKET_ROWS = 1_000_000  # a worker holds a bucket whole, in about a third of a gigabyte
WORTH_A_TASK = 100_000  # rows

Result = TypeVar("Result")
Step = Callable[[Batch], Iterable[Batch]]
Reader = Callable[["Split"], Iterable[Any]]  # yields batches, and last its tally
Maker = Callable[[Batch], tuple[Mapping[str, Batch], Result]]  # a bucket's part of some tables, and its tally


class Target(NamedTuple):
    """Where a table goes."""

    folder: Folder
    schema: pa.Schema
    by_day: bool = False  # in a folder for each


class Rows(ABC):
    """Batches that stay with the workers."""

    @abstractmethod
    def map(self, task: Step) -> Rows:
        """The batches that the task makes of these. They are computed anew at each use."""

    @abstractmethod
    def plus(self, other: Any) -> Rows: ...

    @abstractmethod
    def shuffled(self, buckets: int) -> Rows:
        """One batch for each value of the column `bucket`, which is below `buckets`."""

    @abstractmethod
    def sum(self, task: Callable[[Batch], Result]) -> Result | None:
        """Adds up the task's results over all batches. Returns None if there is no batch."""

    def write(self, make: Maker[Result], targets: Mapping[str, Target]) -> Result | None:
        """Makes and writes tables from shuffled rows. Each table's rows must be in order of day."""
        return self.sum(partial(_write_part, make, targets))


class IngestEngine(ABC):
    name: str  # as in "Ingesting on Spark"
    cores: int

    @abstractmethod
    def examine(self, task: Callable[[Location], Result], sizes: Mapping[Location, int]) -> list[Result]:
        """Runs a task on each file, and returns the results in the files' order."""

    @abstractmethod
    def read(
        self, task: Reader, files: Mapping[int, InputFile], whole: Iterable[int], binary: Iterable[int]
    ) -> tuple[Rows, Any]:
        """The rows of all splits, and the sum of their tallies.

        The files in `whole` are not split, and those in `binary` have no lines.
        """

    @abstractmethod
    def stored(self, workspace: Snapshot, table: str, days: Sequence[dt.date]) -> Rows:
        """Some days of a daily table, in its own types."""

    @abstractmethod
    def stored_whole(self, folder: Folder) -> Rows: ...

    @abstractmethod
    def close(self) -> None:
        """Frees all rows."""

    def buckets_for(self, rows: int) -> int:
        """How many buckets keep each below its size, in a whole number of rounds over the cores."""
        rounds = rows // (self.cores * BUCKET_ROWS) + 1
        return min(self.cores * rounds, rows // WORTH_A_TASK + 1)


def by_bucket(rows: Batch) -> Iterator[tuple[int, Batch]]:
    buckets = np.asarray(rows["bucket"])
    order = np.argsort(buckets.astype(np.min_scalar_type(buckets.max(initial=0))), kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(buckets[order])) + 1) if len(rows) else ():
        yield int(buckets[own[0]]), columns.compact(rows.take(own))


def _write_part(make: Maker[Result], targets: Mapping[str, Target], bucket: Batch) -> Result:
    (tables, tally) = make(bucket)
    part = bucket["bucket"][0].as_py()
    for name, (folder, schema, by_day) in targets.items():
        pieces = {folder: tables[name]} if len(tables[name]) else {}
        if by_day:
            days = np.asarray(tables[name]["day"])
            schema = schema.remove(0)
            edges = [*np.flatnonzero(np.diff(days, prepend=days[:1] - 1)), len(days)]
            pieces = {
                folder / f"day={day_of(int(days[start]))}": tables[name][start:end]
                for start, end in pairwise(edges)
            }
        for place, rows in pieces.items():
            with suppress(FileExistsError):  # another attempt of this task wrote the same
                parquet.write(place, columns.decoded(rows, schema), schema, part)
    return tally
