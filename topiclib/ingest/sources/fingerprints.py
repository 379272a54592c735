"""Fingerprints the content of an input file, and refuses what cannot be read as it is."""

import codecs
import hashlib
import io
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from topiclib.core.errors import InputError
from topiclib.ingest.limits import LINE_BYTES
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.unpacking import CHUNK_BYTES, PARQUET_MAGIC

SAMPLE_BYTES = 1 << 16
HEAD_BYTES = 1024


@dataclass(frozen=True)
class InputFile:
    """A fingerprinted file. All but the path and the packing describes the unpacked content."""

    path: Location
    packing: tuple[str, ...]  # the layers around the content, such as ("gzip", "utf-16")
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
        with self.path.unpack() as content:
            yield from io.TextIOWrapper(content.stream, "utf-8-sig", errors="replace", newline=self.newline)


def placeholder(path: Location) -> InputFile:
    """Stands for a file that the settings leave out."""
    return InputFile(path, (), "", 0, 0, "\n", utf8=True, quoted=False, sample=b"", unfinished_line=b"")


def head_digest(start: bytes) -> str:
    """The digest of a file's first bytes, which stays the same as the file grows."""
    return hashlib.sha256(start[:HEAD_BYTES]).hexdigest()


def fingerprint(path: Location, sizes_by_head: Mapping[str, Collection[int]] | None = None) -> InputFile:
    """Reads the whole file once, so that a damaged one is refused before any work.

    `sizes_by_head` has the sizes of known files by their `head_digest`, to find those that it starts with.
    """
    hasher = _Hasher(sizes_by_head or {})
    lines = _LineCounter()
    utf8 = _Utf8Validator()
    is_quoted = False
    sample = b""
    chunk = b""
    with path.unpack() as content:
        for chunk in iter(partial(content.stream.read, CHUNK_BYTES), b""):
            if lines.open_line_bytes(chunk) > LINE_BYTES and not sample.startswith(PARQUET_MAGIC):
                raise InputError(_long_line_message(path, lines.line_feeds + 1, chunk))
            hasher.update(chunk)
            lines.update(chunk)
            utf8.update(chunk)
            is_quoted = is_quoted or b'"' in chunk
            sample = sample or chunk[:SAMPLE_BYTES]
    unfinished_line = chunk[-SAMPLE_BYTES:].rpartition(lines.newline)[2]
    return InputFile(
        path=path,
        packing=content.packing,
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


def _long_line_message(path: Location, line: int, chunk: bytes) -> str:
    message = f"line {line:,} of {path} is past the limit of {LINE_BYTES >> 20} MiB"
    if chunk.startswith(b"\0" * 64):
        return f"{message}. It is full of NUL bytes, as rotation can leave them: `tr -d '\\0'` takes them out"
    return f"{message}. If the file is no input, name it in input.exclude"
