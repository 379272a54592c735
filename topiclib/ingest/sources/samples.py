"""Copies the starts of some input files, for a dry run."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.core.errors import InputError
from topiclib.ingest.limits import LINE_BYTES
from topiclib.ingest.sources import fingerprints
from topiclib.ingest.sources.locations import LocalFile, Location

FILES = 100
LINES = 100_000  # of all files together
BYTES = 64 << 20


def take(paths: Sequence[Location], folder: Path) -> tuple[list[Location], bool]:
    """Local files under the names of those they stand for, and whether they hold all of the input."""
    count = min(len(paths), FILES)
    found: list[Location] = []
    whole = count == len(paths)
    for number in range(count):
        path = paths[number * len(paths) // count]
        copy = folder / str(number)
        with path.open() as stream:
            is_parquet = stream.read(4) == b"PAR1"
        if is_parquet:
            whole &= _copy_rows(path, copy, LINES // count)
        else:
            whole &= _copy_lines(path, copy, LINES // count, BYTES // count)
        found.append(LocalFile(path.name, copy))
    return found, whole


def _copy_lines(path: Location, copy: Path, wanted: int, size: int) -> bool:
    content = b""
    whole = True
    newline = b"\n"
    for chunk in fingerprints.chunks(path, fingerprints.compression_of(path)):
        newline = b"\n" if b"\n" in content else b"\r"
        ends = content.count(newline)
        if ends >= wanted or len(content) > (size if ends > 1 else LINE_BYTES + fingerprints.CHUNK_BYTES):
            whole = False
            break
        content += chunk
    newline = b"\n" if b"\n" in content else b"\r"
    lines = content.split(newline)[:-1]
    if len(lines) > wanted or (lines and not whole):
        lines = lines[:wanted]
        whole = False
        quotes = accumulate(line.count(b'"') for line in lines)
        closed = [end for end, count in enumerate(quotes, 1) if count % 2 == 0]  # outside any field of CSV
        end = closed[-1] if closed and closed[-1] > len(lines) / 2 else len(lines)
        content = newline.join(lines[:end]) + newline
    copy.write_bytes(content)
    return whole


def _copy_rows(path: Location, copy: Path, wanted: int) -> bool:
    try:
        with path.open() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=fingerprints.CHUNK_BYTES)
            first = next(file.iter_batches(wanted), None)
    except (OSError, pa.ArrowException):
        raise InputError(f"{path} is truncated or damaged, or is not a plain Parquet file") from None
    rows = pa.table(first) if first else file.schema_arrow.empty_table()
    instants = any(column.physical_type == "INT96" for column in file.schema)
    pq.write_table(rows, copy, use_deprecated_int96_timestamps=instants)
    return bool(len(rows) == file.metadata.num_rows)
