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
PARQUET_MAGIC = b"PAR1"

EXCLUDE_HINT = ". To leave it out, name it in input.exclude"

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
_SUFFIXES_WITHOUT_MAGIC = (".br", ".snappy", ".lz4", ".deflate")  # compressions that no magic number shows


@dataclass(frozen=True)
class InputFile:
    """A fingerprinted file. All but the path and the compression describes the unpacked content."""

    path: Location
    compression: str | None
    digest: str
    size: int
    lines: int
    newline: str
    utf8: bool  # whether it is valid UTF-8
    quoted: bool  # whether it has any double quote
    sample: bytes  # how it starts
    unfinished_line: bytes  # what follows the last newline
    prefix_digests: frozenset[str] = frozenset()  # of its prefixes, at the sizes of known files

    def text_lines(self) -> Iterator[str]:
        with self.path.open() as raw, pa.input_stream(raw, compression=self.compression) as stream:
            yield from io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline=self.newline)


def placeholder(path: Location) -> InputFile:
    """Stands for a file that the settings leave out."""
    return InputFile(path, None, "", 0, 0, "\n", utf8=True, quoted=False, sample=b"", unfinished_line=b"")


def head_digest(start: bytes) -> str:
    """The digest of a file's first bytes, which stays the same as the file grows."""
    return hashlib.sha256(start[:HEAD_BYTES]).hexdigest()


def fingerprint(path: Location, sizes_by_head: Mapping[str, Collection[int]] | None = None) -> InputFile:
    """Reads the whole file once, so that a damaged one is refused before any work.

    `sizes_by_head` has the sizes of known files by their `head_digest`, to find those that it starts with.
    """
    compression = detect_compression(path)
    hasher = _Hasher(sizes_by_head or {})
    lines = _LineCounter()
    utf8 = _Utf8Validator()
    is_quoted = False
    sample = b""
    chunk = b""
    for chunk in read_chunks(path, compression):
        if lines.open_line_bytes(chunk) > LINE_BYTES and not sample.startswith(PARQUET_MAGIC):
            raise InputError(_long_line_message(path, lines.line_feeds + 1, sample, chunk))
        hasher.update(chunk)
        lines.update(chunk)
        utf8.update(chunk)
        is_quoted = is_quoted or b'"' in chunk
        sample = sample or chunk[:SAMPLE_BYTES]
    unfinished_line = chunk[-SAMPLE_BYTES:].rpartition(lines.newline)[2]
    return InputFile(
        path=path,
        compression=compression,
        digest=hasher.hexdigest(),
        size=hasher.size,
        lines=lines.count + bool(unfinished_line),
        newline=lines.newline.decode(),
        utf8=utf8.is_valid,
        quoted=is_quoted,
        sample=sample,
        unfinished_line=unfinished_line,
        prefix_digests=frozenset(hasher.prefix_digests),
    )


class _Hasher:
    """SHA-256 of a stream, and of each prefix that is as long as a known file with the same head."""

    def __init__(self, sizes_by_head: Mapping[str, Collection[int]]) -> None:
        self._sizes_by_head = sizes_by_head
        self._prefix_sizes = set[int]()
        self._hash = hashlib.sha256()
        self.size = 0
        self.prefix_digests = set[str]()

    def update(self, chunk: bytes) -> None:
        if self._sizes_by_head and not self.size:
            # A known file may be shorter than a full head, so every length is tried.
            heads = (head_digest(chunk[:end]) for end in range(1, min(len(chunk), HEAD_BYTES) + 1))
            self._prefix_sizes = {size for head in heads for size in self._sizes_by_head.get(head, ())}
        for prefix_size in self._prefix_sizes:
            if self.size < prefix_size <= self.size + len(chunk):
                prefix_hash = self._hash.copy()
                prefix_hash.update(chunk[: prefix_size - self.size])
                self.prefix_digests.add(prefix_hash.hexdigest())
        self._hash.update(chunk)
        self.size += len(chunk)

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


class _LineCounter:
    """Counts the ends of lines. Carriage returns end lines only in a file that has no line feed."""

    def __init__(self) -> None:
        self.line_feeds = 0
        self._carriage_returns = 0
        self._bytes_since_newline = 0

    @property
    def count(self) -> int:
        return self.line_feeds or self._carriage_returns

    @property
    def newline(self) -> bytes:
        return b"\r" if self._carriage_returns and not self.line_feeds else b"\n"

    def open_line_bytes(self, chunk: bytes) -> int:
        """How long the line that is still open becomes with the next chunk."""
        end = chunk.find(self._newline_in(chunk))
        return self._bytes_since_newline + (len(chunk) if end < 0 else end)

    def update(self, chunk: bytes) -> None:
        last_newline = chunk.rfind(self._newline_in(chunk))
        if last_newline < 0:
            self._bytes_since_newline += len(chunk)
        else:
            self._bytes_since_newline = len(chunk) - last_newline - 1
        self.line_feeds += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        if not self.line_feeds:
            self._carriage_returns += chunk.count(b"\r")

    def _newline_in(self, chunk: bytes) -> bytes:
        return b"\n" if self.line_feeds or b"\n" in chunk else b"\r"


class _Utf8Validator:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self.is_valid = True

    def update(self, chunk: bytes) -> None:
        if not self.is_valid:
            return
        pending_bytes, _ = self._decoder.getstate()  # of a character that the last chunk cut in two
        if pending_bytes or not chunk.isascii():
            try:
                self._decoder.decode(chunk)
            except UnicodeDecodeError:
                self.is_valid = False


def _long_line_message(path: Location, line: int, sample: bytes, chunk: bytes) -> str:
    message = f"line {line:,} of {path} is past the limit of {LINE_BYTES >> 20} MiB"
    if chunk.startswith(b"\0" * 64):
        return f"{message}. It is full of NUL bytes, as rotation can leave them: `tr -d '\\0'` takes them out"
    if sample.lstrip().startswith(b"["):
        return f"{message}. If the file is a JSON array, `jq -c '.[]'` turns it into lines"
    return f"{message}. If the file is no input, name it in input.exclude"


def detect_compression(path: Location) -> str | None:
    with path.open() as stream:
        start = stream.read(10)
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, start)), None)


def read_chunks(path: Location, compression: str | None, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yields the unpacked content. Refuses a file that is damaged, unreadable or a decompression bomb."""
    try:
        with path.open() as raw, pa.input_stream(raw, compression=compression) as stream:
            chunk = stream.read(size)
            _check_readable(path, chunk)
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
            f"If it is one, unpack it{EXCLUDE_HINT}"
        )


def _check_readable(path: Location, start: bytes) -> None:
    """Refuses archives, workbooks, and the compressions and encodings that cannot be read."""
    for magic, description in _UNREADABLE.items():
        if re.match(magic, start):
            raise InputError(f"{path} is {description}{EXCLUDE_HINT}")
    suffix = path.pure_path.suffix
    if suffix in _SUFFIXES_WITHOUT_MAGIC and not start.startswith(PARQUET_MAGIC):
        is_binary = re.search(rb"[\x01-\x08]", start)
        if is_binary:
            raise InputError(f"{path} is compressed as {suffix}: {_REPACK}{EXCLUDE_HINT}")
