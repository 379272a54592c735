"""Recognises what each file is: a log, or a table and which of its columns to read."""

from __future__ import annotations

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib import settings
from topiclib.errors import InputError
from topiclib.ingest.inputs import InputFile

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
_LOG_LINE = re.compile(r'\[\d\d?/\w+/\d{4}:[^]\n]*\]\s+"')
REQUIRED = ("time", "user", "page")

# In order of preference, without case or punctuation.
USUAL_NAMES = {
    "time": "day timestamp datetime eventtime eventtimestamp date eventdate time ts createdat",
    "user": "user userid visitor visitorid customer customerid username clientid client ip clientip",
    "page": "page pagepath path url pageurl uri pageid item itemid product productid",
    "count": "count counts views pageviews hits",
    "title": "title pagetitle",
}

Positions = tuple[tuple[str, int], ...]  # each role that has a column, with that column's position


@dataclass(frozen=True)
class Log:
    newline: str


@dataclass(frozen=True)
class Csv:
    names: tuple[str, ...]
    positions: Positions
    separator: str
    newline: str
    quoted: bool
    utf8: bool
    headings: frozenset[tuple[str, ...]] = field(compare=False)  # the header and the rows above it


@dataclass(frozen=True)
class Parquet:
    names: tuple[str, ...]  # of the columns that are used
    positions: Positions
    types: tuple[pa.DataType | None, ...]  # None for a column that folders name, as in day=2025-03-01/


Layout = Log | Csv | Parquet


def recognise(file: InputFile, options: settings.Input) -> tuple[InputFile, Layout | None]:
    """The layout, or None where there is no data. A Parquet file's lines become its rows."""
    if not file.size or (file.path.suffix == ".crc" and file.sample.startswith(b"crc\0")):
        return replace(file, lines=0), None
    if file.sample.startswith(b"PAR1") or options.format == "parquet":
        return _parquet(file, options.columns)
    table = _csv(file, options) if options.format in ("auto", "csv") else None
    return file, table or Log(file.newline)


def folder_values(path: Path) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def describe(layout: Csv | Parquet) -> str:
    found = {role: repr(layout.names[position].strip()) for role, position in layout.positions}
    columns = ", ".join(f"{role} from {name}" for role, name in found.items())
    return columns if "count" in found else f"{columns}, and one view a row"


def _parquet(file: InputFile, columns: settings.Columns) -> tuple[InputFile, Parquet | None]:
    try:
        with file.path.open("rb") as stream:
            metadata = pq.read_metadata(stream)
    except (OSError, pa.ArrowException):
        raise InputError(f"{file.path} is truncated or damaged, or is not a plain Parquet file") from None
    if not metadata.num_rows:
        return replace(file, lines=0), None
    schema, folders = metadata.schema.to_arrow_schema(), folder_values(file.path)
    lacking = [role for role in USUAL_NAMES if not _matches(role, schema.names, columns)]
    names = [
        *schema.names,
        *(key for key in folders if any(_matches(role, [key], columns) for role in lacking)),
    ]
    used = {role: names[position] for role, position in _checked(file, names, columns)}
    names = list(dict.fromkeys(used.values()))
    types = [_stored_type(file, metadata, name) if name in schema.names else None for name in names]
    # Two partitions can hold the same bytes and still be different data.
    partition = [folders[name] for name in names if name not in schema.names]
    digest = hashlib.sha256("/".join([file.digest, *partition]).encode()).hexdigest()
    positions = tuple((role, names.index(name)) for role, name in used.items())
    return replace(file, lines=metadata.num_rows, digest=digest), Parquet(
        tuple(names), positions, tuple(types)
    )


def _stored_type(file: InputFile, metadata: pq.FileMetaData, name: str) -> pa.DataType:
    kind = metadata.schema.to_arrow_schema().field(name).type
    kind = getattr(kind, "storage_type", kind.value_type if pa.types.is_dictionary(kind) else kind)
    if pa.types.is_nested(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind) or kind == pa.null():
        raise InputError(f"{file.path}: the column {name!r} holds {kind}, which is no text, number or date")
    if any(column.path == name and column.physical_type == "INT96" for column in metadata.schema):
        return pa.timestamp("us", "UTC")  # how Spark and Hive store an instant
    return kind


def _csv(file: InputFile, options: settings.Input) -> Csv | None:
    text = file.sample.decode("utf-8-sig", errors="replace")
    log_line = _LOG_LINE.search(text)
    if log_line:  # whose query may well read "user,date,url"
        text = text[: text.rfind(file.newline, 0, log_line.start()) + 1]
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [tuple(row) for row in islice(reader, MAX_TITLE_ROWS + 1)]
        for number, row in enumerate(rows):
            roles = [role for role in USUAL_NAMES if _matches(role, row, options.columns)]
            filled = sum(bool(cell.strip()) for cell in row)
            rank = (set(REQUIRED) <= set(roles), len(roles) > 1, min(filled, 3), -number, filled)
            candidates.append((rank, separator, rows[: number + 1]))
    if not candidates:
        return None
    (_, likely, *_), separator, headings = max(candidates)
    if not (likely or options.format == "csv" or {".csv", ".tsv"} & set(map(str.lower, file.path.suffixes))):
        return None
    last_line = file.unfinished_line.decode(errors="replace")
    if last_line.count('"') % 2 and re.search(rf'(?:^|{re.escape(separator)})"[^"]+$', last_line):
        raise InputError(f"{file.path} is truncated: it ends inside a quoted field")
    positions = _checked(file, headings[-1], options.columns)
    return Csv(headings[-1], positions, separator, file.newline, file.quoted, file.utf8, frozenset(headings))


def merged(layouts: Sequence[Layout]) -> Layout:
    """One layout for files whose layouts are equal, but whose titles may differ."""
    if not isinstance(layouts[0], Csv):
        return layouts[0]
    return replace(
        layouts[0], headings=frozenset().union(*(one.headings for one in layouts if isinstance(one, Csv)))
    )


def _checked(file: InputFile, names: Sequence[str], columns: settings.Columns) -> Positions:
    positions = []
    for role in USUAL_NAMES:
        matches, asked = _matches(role, names, columns), getattr(columns, role)
        if len(matches) == 1:
            positions.append((role, matches[0]))
        elif matches:
            raise InputError(
                f"{file.path} has more than one column {names[matches[0]]!r}: rename all but one"
            )
        elif asked or role in REQUIRED:
            listed = ", ".join(repr(name[:40]) for name in names[:30])
            raise InputError(
                f"{file.path} has no {f'column {asked!r}' if asked else f'{role} column of a usual name'}: "
                f"set input.columns.{role} to one of {listed}"
            )
    return tuple(positions)


def _matches(role: str, names: Sequence[str], columns: settings.Columns) -> list[int]:
    asked = getattr(columns, role)
    if asked in names:
        return [position for position, name in enumerate(names) if name == asked]
    plain = [_plain(name) for name in names]
    wanted = next(
        (name for name in ([_plain(asked)] if asked else USUAL_NAMES[role].split()) if name in plain), None
    )
    return [position for position, name in enumerate(plain) if name == wanted]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
