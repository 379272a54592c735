"""Copies the starts of some input files, for a dry run."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.core.errors import InputError
from topiclib.files.folder import LocalFolder
from topiclib.ingest.limits import LINE_BYTES
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.unpacking import CHUNK_BYTES, PARQUET_MAGIC

FILES = 100
LINES = 100_000  # of all files together
BYTES = 64 << 20  # of all files together


def copy_starts(locations: Sequence[Location], folder: Path) -> tuple[list[Location], bool]:
    """Copies the starts of evenly spaced files into the folder.

    Returns the copies under their originals' names, and whether they hold all of the input.
    """
    n_files = min(len(locations), FILES)
    copies = []
    is_complete = n_files == len(locations)
    for number in range(n_files):
        location = locations[number * len(locations) // n_files]
        copy = folder / str(number)
        if _is_parquet(location):
            is_complete &= _copy_rows(location, copy, LINES // n_files)
        else:
            is_complete &= _copy_lines(location, copy, LINES // n_files, BYTES // n_files)
        copies.append(Location(location.name, LocalFolder(copy)))
    return copies, is_complete


def _is_parquet(location: Location) -> bool:
    with location.open() as stream:
        return stream.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC


def _copy_lines(location: Location, copy: Path, max_lines: int, max_bytes: int) -> bool:
    """Copies the first lines of a text file, unpacked. Returns whether that is the whole file."""
    content, is_complete = _read_start(location, max_lines, max_bytes)
    newline = _newline_in(content)
    lines = content.split(newline)[:-1]
    if len(lines) > max_lines:
        is_complete = False
    if lines and not is_complete:
        content = newline.join(_whole_records(lines[:max_lines])) + newline
    copy.write_bytes(content)
    return is_complete


def _read_start(location: Location, max_lines: int, max_bytes: int) -> tuple[bytes, bool]:
    """Reads chunks until a limit is reached. Also returns whether the file ended first."""
    content = b""
    with location.unpack() as unpacked:
        while chunk := unpacked.stream.read(CHUNK_BYTES):
            n_lines = content.count(_newline_in(content))
            # A header and one row are needed, however long they are.
            byte_limit = max_bytes if n_lines > 1 else LINE_BYTES + CHUNK_BYTES
            if n_lines >= max_lines or len(content) > byte_limit:
                return content, False
            content += chunk
    return content, True


def _newline_in(content: bytes) -> bytes:
    return b"\n" if b"\n" in content else b"\r"


def _whole_records(lines: list[bytes]) -> list[bytes]:
    """Drops the last lines if they end inside a quoted field of CSV, unless that would drop half of them."""
    quotes_so_far = accumulate(line.count(b'"') for line in lines)
    last_end = max((end for end, quotes in enumerate(quotes_so_far, 1) if quotes % 2 == 0), default=0)
    return lines[:last_end] if last_end > len(lines) / 2 else lines


def _copy_rows(location: Location, copy: Path, max_rows: int) -> bool:
    """Copies the first rows of a Parquet file. Returns whether that is the whole file."""
    try:
        with location.open() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=CHUNK_BYTES)
            first_batch = next(file.iter_batches(max_rows), None)
    except (OSError, pa.ArrowException):
        raise InputError(f"{location} is truncated or damaged, or is not a plain Parquet file") from None
    rows = pa.table(first_batch) if first_batch else file.schema_arrow.empty_table()
    has_int96 = any(column.physical_type == "INT96" for column in file.schema)
    pq.write_table(rows, copy, use_deprecated_int96_timestamps=has_int96)
    return bool(len(rows) == file.metadata.num_rows)
