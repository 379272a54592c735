"""Unpacks a file to the plain content that the formats read, and refuses what cannot be unpacked.

Each layer is told by its signature. From the outside in, a file may be a zip archive, a workbook or
compressed, in UTF-16 or UTF-32, and a JSON array.
"""

import codecs
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.core.formatting import MAX_LISTED
from topiclib.ingest.limits import EXPANSION, EXPANSION_FREE_BYTES
from topiclib.ingest.sources import json_arrays, workbooks

CHUNK_BYTES = 1 << 20
PARQUET_MAGIC = b"PAR1"

EXCLUDE_HINT = ". To leave it out, name it in input.exclude"

_ZIP = rb"PK\x03\x04|PK\x05\x06\0\0"
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": "bz2",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",  # pzstd starts with a frame to be skipped
    rb"\xfd7zXZ": "xz",
}
_ENCODINGS = {rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32", rb"\xff\xfe|\xfe\xff": "utf-16"}
_REPACK = "unpack it, or use gzip, bzip2, zstd, xz or zip"
_UNREADABLE = {
    _ZIP: "a zip archive or a workbook that is packed again: unpack it",
    rb"\xd0\xcf\x11\xe0": "an old or encrypted spreadsheet workbook: save it as .xlsx or CSV",
    rb"\x5d\0\0|LZIP\x01": f"compressed with LZMA: {_REPACK}",
    rb"\x04\x22\x4d\x18|\x02\x21\x4c\x18": f"compressed with LZ4: {_REPACK}",
    rb"\x89LZO": f"compressed with LZO: {_REPACK}",
    rb"\xff\x06\0\0sNaPpY|\x82SNAPPY": f"compressed with Snappy: {_REPACK}",
    rb"\x1f\x9d": f"compressed with compress: {_REPACK}",
    rb"\x78[\x01\x9c\xda]": f"compressed with zlib: {_REPACK}",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive: unpack it",
    rb"(?s).{257}ustar(?:\0|  \0)": "a tar archive: unpack it",
    b"|".join(_COMPRESSIONS): "compressed twice: unpack it",
    rb"(?:[\t-~]\0){8}": "UTF-16 text without a byte order mark: save it as UTF-8",
}
_SUFFIXES_WITHOUT_MAGIC = (".br", ".snappy", ".lz4", ".deflate")  # compressions that no magic number shows
_CLUTTER = re.compile(r"(?i)(?:^|/)(?:__MACOSX/|\._|~\$|(?:\.DS_Store|Thumbs\.db|desktop\.ini)$)")
_WORKBOOK_PART = "xl/workbook.xml"
_OFFICE_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}  # Microsoft's, and OpenDocument's


class Content(NamedTuple):
    stream: IO[bytes]
    packing: tuple[str, ...]  # the layers that were taken off, the outermost first


@contextmanager
def unpack(name: str, raw: IO[bytes], member: str | None = None) -> Iterator[Content]:
    """Opens a file's content. Reading it refuses a file that is damaged or a decompression bomb.

    Args:
        name: What messages call the file.
        raw: The file's bytes, in a seekable stream.
        member: Which file of an archive or sheet of a workbook to take, if there are several.
    """
    packing: list[str] = []
    with closing(_content_chunks(name, raw, member, packing)) as chunks:
        start = next(chunks)
        yield Content(io.BufferedReader(_ChunkReader(chain([start], chunks))), tuple(packing))


def members(name: str, raw: IO[bytes]) -> list[str]:
    """The files of an archive, or the sheets of a workbook, that have data."""
    with _as_input_errors(name):
        return _members(_open_zip(name, raw), raw)


def check_expansion(path: object, unpacked: int, packed: int) -> None:
    if unpacked > max(EXPANSION_FREE_BYTES, EXPANSION * packed):
        raise InputError(
            f"{path} expands past the limit of {EXPANSION} times its size, which no real log does. "
            f"If it is one, unpack it{EXCLUDE_HINT}"
        )


def _content_chunks(
    name: str, raw: IO[bytes], member: str | None, packing: list[str]
) -> Generator[bytes, None, None]:
    """Yields at least one chunk. By then, `packing` has been given the name of each layer."""
    with _as_input_errors(name), ExitStack() as stack:
        chunks = _unpacked_chunks(name, raw, member, packing, stack)
        start = next(chunks, b"")
        if encoding := _by_signature(_ENCODINGS, start):
            packing.append(encoding)
            chunks = _as_utf8(chain([start], chunks), encoding)
            start = next(chunks)
        _check_readable(name, start)
        chunks = chain([start], chunks)
        if re.match(json_arrays.SIGNATURE, start):
            packing.append("JSON array")
            chunks = json_arrays.as_lines(name, chunks)
        yield from chunks


def _unpacked_chunks(
    name: str, raw: IO[bytes], member: str | None, packing: list[str], stack: ExitStack
) -> Iterator[bytes]:
    """Takes off an archive, and a workbook or a compression. Each is added to `packing`."""
    packed_bytes: Callable[[], int] = raw.tell
    start = _peek(raw)
    while re.match(_ZIP, start):
        archive = _open_zip(name, raw)
        is_workbook = _WORKBOOK_PART in archive.namelist()
        if packing and not is_workbook:
            raise InputError(f"{name} is {_UNREADABLE[_ZIP]}{EXCLUDE_HINT}")
        packing.append("workbook" if is_workbook else "zip")
        member = member or _only_member(name, _members(archive, raw))
        if member is None:
            return iter(())
        if is_workbook:
            size = raw.seek(0, io.SEEK_END)
            lines = stack.enter_context(closing(workbooks.csv_lines(raw, member)))
            return _bounded_chunks(name, io.BufferedReader(_ChunkReader(lines)), partial(int, size))
        packed_bytes = partial(int, archive.getinfo(member).compress_size)
        raw = stack.enter_context(_open_member(name, archive, member))
        member = None
        start = _peek(raw)
    if compression := _by_signature(_COMPRESSIONS, start):
        packing.append(compression)
        raw = stack.enter_context(_decompressed(raw, compression))
    return _bounded_chunks(name, raw, packed_bytes)


def _decompressed(raw: IO[bytes], compression: str) -> Any:
    return lzma.LZMAFile(raw) if compression == "xz" else pa.input_stream(raw, compression)


def _bounded_chunks(name: str, stream: IO[bytes], packed_bytes: Callable[[], int]) -> Iterator[bytes]:
    unpacked = 0
    while chunk := stream.read(CHUNK_BYTES):
        unpacked += len(chunk)
        check_expansion(name, unpacked, packed_bytes())
        yield chunk


def _open_zip(name: str, raw: IO[bytes]) -> zipfile.ZipFile:
    size = raw.seek(0, io.SEEK_END)
    archive = zipfile.ZipFile(raw)
    check_expansion(name, sum(entry.file_size for entry in archive.infolist()), size)
    names = set(archive.namelist())
    if names & _OFFICE_PARTS and _WORKBOOK_PART not in names:
        raise InputError(f"{name} is an office document, but no .xlsx: save it as that, or CSV{EXCLUDE_HINT}")
    return archive


def _members(archive: zipfile.ZipFile, raw: IO[bytes]) -> list[str]:
    if _WORKBOOK_PART in archive.namelist():
        return workbooks.sheets_with_data(raw)
    names = [entry.filename for entry in archive.infolist() if entry.file_size]
    return [name for name in names if not _CLUTTER.search(name)]


def _only_member(name: str, names: list[str]) -> str | None:
    if len(names) > 1:
        listing = ", ".join(map(repr, names[:MAX_LISTED]))
        raise InputError(
            f"{name} has {len(names):,} parts with data, such as {listing}. "
            f"Each is read only in a file of its own whose name ends in .zip or .xlsx{EXCLUDE_HINT}"
        )
    return names[0] if names else None


def _open_member(name: str, archive: zipfile.ZipFile, member: str) -> IO[bytes]:
    try:
        return archive.open(member)
    except RuntimeError:
        raise InputError(
            f"{name} has a password, or a compression such as Deflate64: unpack it{EXCLUDE_HINT}"
        ) from None


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Half a surrogate pair becomes invalid UTF-8. A last character that is half written is left out."""
    decoder = codecs.getincrementaldecoder(encoding)("surrogatepass")
    return (decoder.decode(chunk).encode(errors="surrogatepass") for chunk in chunks)


def _peek(stream: IO[bytes]) -> bytes:
    start = stream.read(10)
    stream.seek(0)
    return start


def _by_signature(names: Mapping[bytes, str], start: bytes) -> str | None:
    return next((name for signature, name in names.items() if re.match(signature, start)), None)


def _check_readable(name: str, start: bytes) -> None:
    if description := _by_signature(_UNREADABLE, start):
        raise InputError(f"{name} is {description}{EXCLUDE_HINT}")
    suffix = PurePosixPath(name).suffix
    if suffix in _SUFFIXES_WITHOUT_MAGIC and not start.startswith(PARQUET_MAGIC):
        is_binary = re.search(rb"[\x01-\x08]", start)
        if is_binary:
            raise InputError(f"{name} is compressed as {suffix}: {_REPACK}{EXCLUDE_HINT}")


@contextmanager
def _as_input_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, UnicodeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{name} is truncated or damaged: {error}") from None


class _ChunkReader(io.RawIOBase):
    """A stream of the bytes that an iterator yields."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        length = min(len(buffer), len(rest))
        buffer[:length] = rest[:length]
        self._rest = rest[length:]
        return length
