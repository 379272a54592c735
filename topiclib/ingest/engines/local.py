"""Runs an ingest with no JVM. Rows wait on the disk between steps, so memory does not grow with the input."""

from __future__ import annotations

import datetime as dt
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import pyarrow as pa

from topiclib.core.processes import Workers, cores
from topiclib.engines import add
from topiclib.files import parquet
from topiclib.files.folder import Folder, LocalFolder
from topiclib.ingest import columns
from topiclib.ingest.columns import Batch
from topiclib.ingest.engines.base import IngestEngine, Reader, Result, Rows, Step, by_bucket
from topiclib.ingest.sources import splits
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import Split
from topiclib.storage.workspace import Snapshot

WORTH_PROCESSES = 64 << 20  # bytes of input; below, starting them takes longer than it saves
PACKED = 10  # times its size that a compressed file is taken to hold

Part = Callable[[], Iterable[Batch]]  # what one task gets


class LocalIngestEngine(IngestEngine):
    """The rules are plain Python, so using all cores takes processes. With `alone` it starts none."""

    name = "in process"

    def __init__(self, scratch: Folder | None, alone: bool = False) -> None:
        self.cores = 1 if alone else cores()
        self._workers = Workers(self.cores)
        parent = scratch.path if isinstance(scratch, LocalFolder) else None
        self._scratch = tempfile.TemporaryDirectory(prefix="topiclib-", dir=parent)

    def run(self, task: Callable[[Any], Result], items: Sequence[Any], size: int = 0) -> list[Result]:
        """Processes start with the first work that has the `size` for them."""
        if len(items) < 2 or self.cores < 2 or not (self._workers.have_started or size >= WORTH_PROCESSES):
            return list(map(task, items))
        return self._workers.map(task, items)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def examine(self, task: Callable[[Location], Result], sizes: Mapping[Location, int]) -> list[Result]:
        size = sum(
            size * (PACKED if path.pure.suffix in (".gz", ".bz2", ".zst") else 1)
            for path, size in sizes.items()
        )
        return self.run(task, list(sizes), size)

    def read(
        self, task: Reader, files: Mapping[int, InputFile], whole: Iterable[int], binary: Iterable[int]
    ) -> tuple[Rows, Any]:
        folder = self.new_folder()
        size = sum(file.size for file in files.values())
        shares = splits.shared_out(files, whole, self.cores)
        work = [(folder / str(number), share) for number, share in enumerate(shares)]
        tally = reduce(add, self.run(partial(_read, task), work, size))
        return LocalRows(self, [partial(_spilled, [file]) for file, _ in work]), tally

    def stored(self, workspace: Snapshot, table: str, days: Sequence[dt.date]) -> Rows:
        folders = workspace.day_folders(table, days)
        return LocalRows(self, [partial(parquet.day_batches, folder, day) for day, folder in folders.items()])

    def stored_whole(self, folder: Folder) -> Rows:
        return LocalRows(self, [partial(_stored, folder)])

    def close(self) -> None:
        self._workers.close()
        self._scratch.cleanup()


class LocalRows(Rows):
    def __init__(self, engine: LocalIngestEngine, parts: list[Part]) -> None:
        self._engine = engine
        self.parts = parts

    def map(self, task: Step) -> Rows:
        return LocalRows(self._engine, [partial(_mapped, task, part) for part in self.parts])

    def plus(self, other: LocalRows) -> Rows:
        return LocalRows(self._engine, self.parts + other.parts)

    def shuffled(self, buckets: int) -> Rows:
        folder = self._engine.new_folder()
        self._engine.run(partial(_scatter, folder), list(enumerate(self.parts)))
        files = (sorted(folder.glob(f"{bucket}-*")) for bucket in range(buckets))
        return LocalRows(self._engine, [partial(_gathered, own) for own in files if own])

    def sum(self, task: Callable[[Batch], Result]) -> Result | None:
        return reduce(add, self._engine.run(partial(_sum, task), self.parts), None)


# The rest runs in the workers.


def _read(task: Reader, work: tuple[Path, list[Split]]) -> Any:
    (file, share) = work
    tally = None
    file.touch()
    for found in (found for split in share for found in task(split)):
        if isinstance(found, pa.RecordBatch):
            _spill(found, file)
        else:
            tally = add(tally, found)
    return tally


def _scatter(folder: Path, numbered: tuple[int, Part]) -> None:
    number, part = numbered
    for batch in part():
        for bucket, rows in by_bucket(batch):
            _spill(rows, folder / f"{bucket}-{number}")


def _spill(rows: Batch, file: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with file.open("ab") as stream, pa.ipc.new_stream(stream, rows.schema, options=options) as writer:
        writer.write_batch(rows)


def _spilled(files: Iterable[Path]) -> Iterator[Batch]:
    for file in files:
        with pa.OSFile(str(file)) as stream:
            while stream.tell() < stream.size():
                yield from pa.ipc.open_stream(stream)


def _gathered(files: list[Path]) -> list[Batch]:
    return [columns.joined(list(_spilled(files)))]


def _stored(folder: Folder) -> Iterator[Batch]:
    return filter(len, parquet.batches(folder))


def _mapped(task: Step, part: Part) -> Iterator[Batch]:
    return (made for batch in part() if len(batch) for made in task(batch) if len(made))


def _sum(task: Callable[[Batch], Result], part: Part) -> Result | None:
    return reduce(add, map(task, part()), None)
