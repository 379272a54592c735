"""Fingerprints the content of an input file, and refuses what cannot be read as it is."""

import codecs
import hashlib
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.ingest.limits import EXPANSION, EXPANSION_FREE_BYTES, LINE_BYTES
from topiclib.ingest.sources.locations import Location

CHUNK_BYTES = 1 << 20
SAMPLE_BYTES = 1 << 16
HEAD_BYTES = 1024

LEAVE_OUT = ". To leave it out, name it in input.exclude"

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": "bz2",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # pzstd starts with a frame to be skipped
}
_REPACK = "unpack it, or use gzip, bzip2 or zstd"
_UNREADABLE = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet workbook: unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet workbook: save it as CSV",
    rb"\xfd7zXZ|\x5d\0\0|LZIP\x01": f"compressed with xz or LZMA: {_REPACK}",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": f"compressed with LZ4: {_REPACK}",
    rb"\x89LZO": f"compressed with LZO: {_REPACK}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": f"compressed with Snappy: {_REPACK}",
    rb"\x1f\x9d": f"compressed with compress: {_REPACK}",
    rb"\x78[\x01\x9c\xda]": f"compressed with zlib: {_REPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive: unpack it",
    rb"(?s).{257}ustar(?:\0|  \0)": "a tar archive: unpack it",
    b"|".join(_COMPRESSIONS): "compressed twice: unpack it",
    rb"\xff\xfe|\xfe\xff|(?:[\t-~]\0){8}": "UTF-16 text: save it as UTF-8",
}
_WITHOUT_MARK = (".br", ".snappy", ".lz4", ".deflate")  # only their names give these away


@dataclass(frozen=True)
class InputFile:
    """Everything but the path and the compression describes the content once unpacked."""

    path: Location
    compression: str | None
    digest: str
    size: int
    lines: int
    newline: str
    utf8: bool
    quoted: bool  # whether it has any double quote
    sample: bytes  # how it starts
    unfinished_line: bytes  # what follows the last newline
    beginnings: frozenset[str] = frozenset()  # the digests of its start, at the sizes of known files

    def text_lines(self) -> Iterator[str]:
        with self.path.open() as raw, pa.input_stream(raw, compression=self.compression) as stream:
            yield from io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline=self.newline)


def unread(path: Location) -> InputFile:
    """Stands for a file that the settings leave out."""
    return InputFile(path, None, "", 0, 0, "\n", utf8=True, quoted=False, sample=b"", unfinished_line=b"")


def head_of(start: bytes) -> str:
    return hashlib.sha256(start[:HEAD_BYTES]).hexdigest()


def fingerprint(path: Location, earlier: Mapping[str, Collection[int]] | None = None) -> InputFile:
    """Reads the whole file once, so that a damaged one is refused before any work.

    `earlier` has the sizes of known files by their heads, to find those that this one starts with.
    """
    compression = compression_of(path)
    digest = hashlib.sha256()
    decoder = codecs.getincrementaldecoder("utf-8")()
    size = feeds = returns = line_bytes = 0
    sample = b""
    chunk = b""
    utf8 = True
    quoted = False
    ends = set[int]()
    beginnings = set[str]()
    for chunk in chunks(path, compression):
        if not size and earlier:
            heads = (head_of(chunk[:end]) for end in range(1, min(len(chunk), HEAD_BYTES) + 1))
            ends = {end for head in heads for end in earlier.get(head, ())}
        for end in ends:
            if size < end <= size + len(chunk):
                (so_far := digest.copy()).update(chunk[: end - size])
                beginnings.add(so_far.hexdigest())
        digest.update(chunk)
        size += len(chunk)
        newline = b"\n" if feeds or b"\n" in chunk else b"\r"
        line_bytes += len(chunk) if newline not in chunk else chunk.index(newline)
        if line_bytes > LINE_BYTES and not sample.startswith(b"PAR1"):
            raise InputError(_too_long(path, feeds + 1, sample, chunk))
        line_bytes = line_bytes if newline not in chunk else len(chunk) - chunk.rindex(newline) - 1
        feeds += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        returns += 0 if feeds else chunk.count(b"\r")
        quoted = quoted or b'"' in chunk
        sample = sample or chunk[:SAMPLE_BYTES]
        try:
            utf8 = utf8 and (
                (chunk.isascii() and not decoder.getstate()[0]) or decoder.decode(chunk) is not None
            )
        except UnicodeDecodeError:
            utf8 = False
    newline = b"\r" if returns and not feeds else b"\n"
    rest = chunk[-SAMPLE_BYTES:].rpartition(newline)[2]
    lines = (feeds or returns) + bool(rest)
    return InputFile(
        path,
        compression,
        digest.hexdigest(),
        size,
        lines,
        newline.decode(),
        utf8,
        quoted,
        sample,
        rest,
        frozenset(beginnings),
    )


def _too_long(path: Location, line: int, sample: bytes, chunk: bytes) -> str:
    message = f"line {line:,} of {path} is past the limit of {LINE_BYTES >> 20} MiB"
    if chunk.startswith(b"\0" * 64):
        return f"{message}. It is full of NUL bytes, as rotation can leave them: `tr -d '\\0'` takes them out"
    if sample.lstrip().startswith(b"["):
        return f"{message}. If the file is a JSON array, `jq -c '.[]'` turns it into lines"
    return f"{message}. If the file is no input, name it in input.exclude"


def compression_of(path: Location) -> str | None:
    with path.open() as stream:
        start = stream.read(10)
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, start)), None)


def chunks(path: Location, compression: str | None, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """The content, unpacked."""
    try:
        with path.open() as raw, pa.input_stream(raw, compression=compression) as stream:
            chunk = stream.read(size)
            _check_start(path, chunk)
            unpacked = 0
            while chunk:
                unpacked += len(chunk)
                check_expansion(path, unpacked, raw.tell())
                yield chunk
                chunk = stream.read(size)
    except OSError as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from None


def check_expansion(path: Location, unpacked: int, packed: int) -> None:
    if unpacked > max(EXPANSION_FREE_BYTES, EXPANSION * packed):
        raise InputError(
            f"{path} expands past the limit of {EXPANSION} times its size, which no real log does. "
            f"If it is one, unpack it{LEAVE_OUT}"
        )


def _check_start(path: Location, start: bytes) -> None:
    what = next((what for magic, what in _UNREADABLE.items() if re.match(magic, start)), None)
    if (
        path.pure.suffix in _WITHOUT_MARK
        and re.search(rb"[\x01-\x08]", start)
        and not start.startswith(b"PAR1")
    ):
        what = what or f"compressed as {path.pure.suffix}: {_REPACK}"
    if what:
        raise InputError(f"{path} is {what}{LEAVE_OUT}")
