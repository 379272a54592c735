"""Shares files out among tasks, and reads a task's share as blocks of whole lines."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pyarrow as pa

from topiclib.core.errors import InputError, TopiclibError
from topiclib.ingest.sources.fingerprints import InputFile

TASK_BYTES = 256 << 20
LEAST_TASK_BYTES = 8 << 20
BLOCK_BYTES = 8 << 20


class Split(NamedTuple):
    """The lines of a file that start from `start` up to `end`."""

    source: int
    file: InputFile
    start: int
    end: int
    given: Iterable[bytes] | None = None  # its blocks, where Spark has read them

    def blocks(self) -> Iterator[bytes]:
        r"""Lines end in \n alone. A last line that has no end comes in a block of its own."""
        for block in self._read() if self.given is None else self.given:
            if b"\r" in block:
                block = block.replace(b"\r\n" if self.file.newline == "\n" else b"\r", b"\n")
            end = block.rfind(b"\n") + 1
            yield from filter(None, (block[:end], block[end:]))

    def _read(self) -> Iterator[bytes]:
        """Reads up to where the file ended when it was fingerprinted, since a live log grows."""
        file = self.file
        rest = b""
        newline = self.file.newline.encode()
        try:
            with file.path.open() as raw:
                if self.start:
                    raw.seek(self.start - 1)
                    raw.readline()
                at = raw.tell()
                stream = (
                    io.BufferedReader(pa.input_stream(raw, file.compression)) if file.compression else raw
                )
                while at < self.end:
                    if not (block := stream.read(min(self.end - at, BLOCK_BYTES))):
                        raise TopiclibError(f"{file.path} lost lines while it was being read: try again")
                    at += len(block)
                    if newline == b"\n" and not block.endswith(newline):
                        block += (end := stream.readline(file.size - at))
                        at += len(end)
                    elif newline == b"\r":
                        whole, mark, rest = (rest + block).rpartition(newline)
                        block = whole + mark
                    yield block
                yield rest
        except OSError as error:
            raise InputError(f"{file.path} is truncated or damaged: {error}") from None


def shared_out(files: Mapping[int, InputFile], whole: Iterable[int], cores: int) -> list[list[Split]]:
    """Tasks of about equal size, in a whole number of rounds, the largest first. `whole` may not be split."""
    total = sum(file.size for file in files.values())
    uncut = set(whole)
    rounds = -(-total // (cores * TASK_BYTES))
    share = max(-(-total // (cores * rounds)), LEAST_TASK_BYTES)
    tasks: dict[int, list[Split]] = {}
    before = 0
    for source, file in files.items():
        can_cut = not file.compression and file.newline == "\n" and source not in uncut
        cuts = range(share - before % share, file.size, share) if can_cut else ()
        for start, end in zip((0, *cuts), (*cuts, file.size), strict=True):
            split = Split(source, file, start, end)
            tasks.setdefault((before + (start + end) // 2) // share, []).append(split)
        before += file.size
    return sorted(tasks.values(), key=lambda task: sum(one.start - one.end for one in task))
