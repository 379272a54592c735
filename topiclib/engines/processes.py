"""The engine in process for tasks in plain Python, such as an ingest's, which threads would not speed up.

Its workers are processes. What it shuffles must be Arrow batches. They wait on the disk between steps, so
memory does not grow with the input.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from topiclib.core.processes import Workers
from topiclib.engines.dataset import Dataset, T, U, is_batch
from topiclib.engines.local import LocalDataset, LocalEngine, Partition

WORTH_PROCESSES = 64 << 20  # bytes of input; below, starting them takes longer than it saves


class ProcessEngine(LocalEngine):
    """With one core it starts no process. Its files go below `scratch`, or else the system's folder."""

    def __init__(self, cores: int, scratch: Path | None = None) -> None:
        self._workers = Workers(cores)
        self._scratch = tempfile.TemporaryDirectory(prefix="topiclib-", dir=scratch)
        self._has_much_work = False

    @property
    def cores(self) -> int:
        return self._workers.count

    def dataset(self, partitions: Iterable[Partition[T]]) -> LocalDataset[T]:
        return _DiskDataset(self, list(partitions))

    def expect_work(self, input_bytes: int) -> None:
        self._has_much_work = input_bytes >= WORTH_PROCESSES

    def run(self, task: Callable[[T], U], arguments: Sequence[T]) -> Iterator[U]:
        is_worth_it = self._workers.have_started or self._has_much_work
        if len(arguments) > 1 and self.cores > 1 and is_worth_it:
            return iter(self._workers.map(task, arguments))
        return map(task, arguments)

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._scratch.name))

    def close(self) -> None:
        self._workers.close()
        self._scratch.cleanup()


class _DiskDataset(LocalDataset[T]):
    engine: ProcessEngine

    def shuffle(self, n_partitions: int) -> Dataset[Any]:
        folder = self.engine.new_folder()
        list(self.engine.run(partial(_write_shuffle_files, folder), list(enumerate(self.partitions))))
        files = (sorted(folder.glob(f"{index}-*")) for index in range(n_partitions))
        return self.engine.dataset(partial(_read_batches, received) for received in files)

    def spill(self) -> tuple[Dataset[pa.RecordBatch], list[Any]]:
        folder = self.engine.new_folder()
        files = [folder / str(index) for index in range(self.n_partitions)]
        others = self.engine.run(_spill, list(zip(files, self.partitions, strict=True)))
        batches = self.engine.dataset(partial(_read_batches, [file]) for file in files)
        return batches, [value for values in others for value in values]


# The rest runs in the workers.


def _write_shuffle_files(folder: Path, indexed: tuple[int, Partition[Any]]) -> None:
    sender, partition = indexed
    for receiver, batch in partition():
        _append_batch(batch, folder / f"{receiver}-{sender}")


def _spill(work: tuple[Path, Partition[Any]]) -> list[Any]:
    """Writes a partition's batches to a file, and returns its other values."""
    file, partition = work
    file.touch()
    others = []
    for value in partition():
        if is_batch(value):
            _append_batch(value, file)
        else:
            others.append(value)
    return others


def _append_batch(batch: pa.RecordBatch, file: Path) -> None:
    """Each batch is a stream of its own, since each has its own dictionaries."""
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with file.open("ab") as stream, pa.ipc.new_stream(stream, batch.schema, options=options) as writer:
        writer.write_batch(batch)


def _read_batches(files: Iterable[Path]) -> Iterator[pa.RecordBatch]:
    for file in files:
        with pa.OSFile(str(file)) as stream:
            while stream.tell() < stream.size():
                yield from pa.ipc.open_stream(stream)
