"""Finds input files and fingerprints their content.

Spark's own listing skips subfolders and names that start with "_" or ".", and takes brackets as a glob.
So files are listed here, and Spark is handed links with plain names.
"""

from __future__ import annotations

import codecs
import glob
import hashlib
import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from topiclib.errors import InputError
from topiclib.files import local_path

CHUNK_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 16

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_SUFFIXES = {None: "", "gzip": ".gz", "bz2": ".bz2", "zstd": ".zst"}
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet workbook: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet workbook: save it as CSV",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip, bzip2 or zstd",
    b"\xff\xfe": "UTF-16 text: save it as UTF-8",
    b"\xfe\xff": "UTF-16 text: save it as UTF-8",
}


@dataclass(frozen=True)
class InputFile:
    """Everything but the path and the compression describes the content once unpacked."""

    path: Path
    compression: str | None
    digest: str
    size: int
    lines: int
    newline: str
    utf8: bool
    quoted: bool  # whether it has any double quote
    sample: bytes  # how it starts
    unfinished_line: bytes  # what follows the last newline

    @property
    def suffix(self) -> str:
        """By which Spark chooses a codec."""
        return _SUFFIXES[self.compression]

    def text_lines(self) -> Iterator[str]:
        with self.path.open("rb") as raw, pa.input_stream(raw, compression=self.compression) as stream:
            yield from io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline=self.newline)

    def starts_with(self, size: int, digest: str) -> bool:
        found = hashlib.sha256()
        for chunk in _chunks(self.path, self.compression):
            found.update(chunk[:size])
            if (size := size - len(chunk)) <= 0:
                break
        return found.hexdigest() == digest


def find(inputs: Sequence[str], is_own: Callable[[Path], bool]) -> list[Path]:
    """The files that paths, folders and globs name, each once. The workspace's own files are no input."""
    found: list[Path] = []
    for given in inputs:
        if not given:
            raise InputError("an input's name is empty")
        path = local_path(given)
        pattern = given if given[0] not in "~/" and not given.startswith("file:") else str(path)
        matches = [str(path)] if os.path.lexists(path) else glob.glob(pattern, recursive=True)  # noqa: PTH207
        files = [file for match in sorted(matches) for file in _walk(local_path(match), is_own, ())]
        if not files:
            raise InputError(f"{given} holds no input file" if matches else f"no file matches {given}")
        found += files
    return list(dict.fromkeys(found))


def _walk(path: Path, is_own: Callable[[Path], bool], above: tuple[Path, ...]) -> Iterator[Path]:
    if is_own(path):
        return
    if not path.is_dir():
        yield path
    elif path.resolve() not in above:  # links can loop
        try:
            children = sorted(path.iterdir())
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        for child in children:
            yield from _walk(child, is_own, (*above, path.resolve()))


def fingerprint(path: Path) -> InputFile:
    """Reads the whole file once, so that a damaged one is refused before Spark starts."""
    compression = _compression(path)
    digest, decoder = hashlib.sha256(), codecs.getincrementaldecoder("utf-8")()
    size = feeds = returns = 0
    sample, chunk, utf8, quoted = b"", b"", True, False
    for chunk in _chunks(path, compression):
        digest.update(chunk)
        size += len(chunk)
        feeds += chunk.count(b"\n")
        returns += 0 if feeds else chunk.count(b"\r")
        quoted = quoted or b'"' in chunk
        sample = sample or chunk[:SAMPLE_BYTES]
        try:
            utf8 = utf8 and decoder.decode(chunk) is not None
        except UnicodeDecodeError:
            utf8 = False
    for magic, what in _UNREADABLE.items():
        if sample.startswith(magic):
            raise InputError(f"{path} is {what}")
    if sample[257:262] == b"ustar" or (compression and sample.startswith(tuple(_COMPRESSIONS))):
        raise InputError(f"{path} is a tar archive, or compressed twice: unpack it")
    newline = "\r" if returns and not feeds else "\n"
    rest = chunk[-SAMPLE_BYTES:].rpartition(newline.encode())[2]
    lines = (feeds or returns) + bool(rest)
    return InputFile(path, compression, digest.hexdigest(), size, lines, newline, utf8, quoted, sample, rest)


def _compression(path: Path) -> str | None:
    if path.exists() and not path.is_file():
        raise InputError(f"cannot read {path}: it is a pipe or a device, and Spark needs a file")
    try:
        with path.open("rb") as stream:
            start = stream.read(4)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    return next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)


def _chunks(path: Path, compression: str | None) -> Iterator[bytes]:
    try:
        with path.open("rb") as raw, pa.input_stream(raw, compression=compression) as stream:
            while chunk := stream.read(CHUNK_BYTES):
                yield chunk
    except OSError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None
