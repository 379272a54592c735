"""Shares local files out among tasks, and reads a task's share as blocks of whole lines."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.errors import InputError
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.locations import Location

TASK_BYTES = 256 << 20
BLOCK_BYTES = 4 << 20


class Stretch(NamedTuple):
    """The lines of a file that start from `start` up to `end`. A compressed file has but one stretch."""

    source: int
    path: Location
    compression: str | None
    start: int
    end: int


def shared_out(files: Mapping[int, InputFile], cores: int) -> list[list[Stretch]]:
    """Tasks of about equal size, in a whole number of rounds. The largest comes first."""
    total = sum(file.size for file in files.values())
    rounds = -(-total // (cores * TASK_BYTES))
    share = -(-total // (cores * rounds))
    tasks: dict[int, list[Stretch]] = {}
    before = 0
    for source, file in files.items():
        cuts = () if file.compression else range(share - before % share, file.size, share)
        for start, end in zip((0, *cuts), (*cuts, file.size), strict=True):
            stretch = Stretch(source, file.path, file.compression, start, end)
            tasks.setdefault((before + (start + end) // 2) // share, []).append(stretch)
        before += file.size
    return sorted(tasks.values(), key=lambda task: sum(one.start - one.end for one in task))


def blocks(stretch: Stretch) -> Iterator[bytes]:
    """Each ends with a newline."""
    try:
        with stretch.path.open() as raw:
            if stretch.start:
                raw.seek(stretch.start - 1)
                raw.readline()
            left = stretch.end - raw.tell()
            stream: Any = pa.input_stream(raw, stretch.compression) if stretch.compression else raw
            with io.BufferedReader(stream) as lines:
                while left > 0 and (block := lines.read(min(left, BLOCK_BYTES))):
                    block += b"" if block.endswith(b"\n") else lines.readline().removesuffix(b"\n") + b"\n"
                    left -= len(block)
                    yield block
    except OSError as error:
        raise InputError(f"{stretch.path} is truncated or damaged: {error}") from None


def joined(lines: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, bytes]]:
    """Blocks, each with its source, from the sources and lines of files that only Spark can read."""
    for batch in lines:
        sources, texts = batch.columns
        for source in sources.unique():
            own = texts.filter(pc.equal(sources, source))
            whole = pc.binary_join(pa.ListArray.from_arrays([0, len(own)], own), pa.scalar(b"\n", own.type))
            yield source.as_py(), whole[0].as_py() + b"\n"
