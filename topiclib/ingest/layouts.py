"""Recognises what each file is: a log, or a table and which of its columns to read."""

from __future__ import annotations

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from topiclib import settings
from topiclib.errors import InputError
from topiclib.ingest import columns, scans
from topiclib.ingest.columns import Positions
from topiclib.ingest.inputs import InputFile, check_expansion
from topiclib.ingest.json_values import Keys
from topiclib.ingest.limits import COLUMNS, JSON_DEPTH
from topiclib.ingest.locations import Location
from topiclib.ingest.logs import recognition
from topiclib.ingest.logs.patterns import COMBINED
from topiclib.ingest.logs.recognition import Log

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
# In the first line, or in the second if the first is cut.
_JSON_LINE = re.compile(r'\s*+(?:\{|[^\r\n]*+\s++\{\s*+"[^"])')
# An array, or an object that goes on below its first line.
_JSON_DOCUMENT = re.compile(r'\s*+(?:\[\s*+[]{["]|\{(?:[^\r\n]*[{[])?[ \t]*+[\r\n]|\{.*,\r?\n\s*+")')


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
class Jsonl:
    names: tuple[str, ...]  # of the keys that are used
    positions: Positions
    keys: tuple[Keys, ...]  # behind those names
    newline: str
    utf8: bool


@dataclass(frozen=True)
class Parquet:
    names: tuple[str, ...]  # of the columns that are used
    positions: Positions
    types: tuple[pa.DataType | None, ...]  # None for a column that folders name, as in day=2025-03-01/


Tabular = Csv | Jsonl | Parquet
Layout = Log | Tabular


def recognise(file: InputFile, options: settings.Settings) -> tuple[InputFile, Layout | None]:
    """The layout, or None where there is no data. A Parquet file's lines become its rows."""
    if not file.size or (file.path.pure.suffix == ".crc" and file.sample.startswith(b"crc\0")):
        return replace(file, lines=0), None
    if file.sample.startswith(b"PAR1") or options.input.format == "parquet":
        return _parquet(file, options.input.columns)
    sample = file.sample.decode("utf-8-sig", errors="replace")
    if options.input.format == "csv":
        return file, _csv(file, sample, options.input, by_name=True)
    log, above = recognition.from_start(file, options)
    if log:  # unless a header stands above it: a table of text may quote log lines
        start = file.newline.join(sample.split(file.newline)[:above])
        may_be_table = options.input.format == "auto" and not options.input.log_format
        may_be_table &= not (log.wrapped or _JSON_LINE.match(sample))
        return file, (may_be_table and _csv(file, start, options.input, by_name=False)) or log
    try:
        table = _table(file, sample, options.input)
    except InputError:
        log = recognition.from_requests(file, options)
        if _JSON_LINE.match(sample) or recognition.starts_as_error_log(file):
            log = log or recognition.from_messages(file)
        if not log:
            raise
        return file, log
    found = table or recognition.from_requests(file, options) or recognition.from_messages(file)
    return file, found or Log(COMBINED, file.newline)


def _table(file: InputFile, sample: str, options: settings.Input) -> Tabular | None:
    looks_like_json = _JSON_LINE.match(sample) or _JSON_DOCUMENT.match(sample)
    if options.format == "jsonl" or (options.format == "auto" and looks_like_json):
        return _jsonl(file, sample, options.columns)
    return _csv(file, sample, options, by_name=True) if options.format == "auto" else None


def folder_values(path: Location) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.pure.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def roles(layout: Layout | None) -> dict[str, str]:
    """Each role that a table fills, with the name of its column."""
    if not isinstance(layout, Tabular):
        return {}
    return {role: layout.names[position].strip() for role, position in layout.positions}


def has_periods(layout: Tabular) -> bool:
    """Whether a time may be a year or a month. Among events, 2017 could as well be a clock time or a code."""
    found = roles(layout)
    return "text" in found or columns.plain(found["time"]) == columns.YEAR


def is_token_list(kind: pa.DataType) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and kind.value_type in (pa.string(), pa.large_string(), pa.string_view())


def describe(layout: Layout) -> str:
    if isinstance(layout, Log):
        return layout.title
    found = roles(layout)
    kind = {Csv: "CSV", Jsonl: "JSON Lines", Parquet: "Parquet"}[type(layout)]
    taken = f"{kind} table, with " + ", ".join(f"{role} from {name!r}" for role, name in found.items())
    if "text" in found:
        return taken if "user" in found else f"{taken}, and one document a row"
    return taken if "count" in found else f"{taken}, and one view a row"


def _used(
    file: InputFile, names: Sequence[str], asked: settings.Columns
) -> tuple[tuple[str, ...], Positions]:
    """The names that have a role, and each role's position among them."""
    used = {role: names[position] for role, position in columns.positions(file.path, names, asked)}
    kept = tuple(dict.fromkeys(used.values()))
    return kept, tuple((role, kept.index(name)) for role, name in used.items())


def _jsonl(file: InputFile, sample: str, asked: settings.Columns) -> Jsonl:
    advice = "write one object on each line, as `jq -c` or pandas' to_json(orient='records', lines=True) does"
    if _JSON_DOCUMENT.match(sample):
        raise InputError(f"{file.path} is a JSON array or pretty-printed JSON, not JSON Lines: {advice}")
    if not (
        keys := scans.json_keys(
            file, nested=any("." in name for name in filter(None, asked.model_dump().values()))
        )
    ):
        if sum(map(sample.partition(file.newline)[0].count, "[{")) > JSON_DEPTH:
            raise InputError(f"{file.path} is broken JSON, or nested past the limit of {JSON_DEPTH} levels")
        raise InputError(f"{file.path} is not JSON Lines, as no line is a JSON object with keys: {advice}")
    names, positions = _used(file, list(keys), asked)
    return Jsonl(names, positions, tuple(keys[name] for name in names), file.newline, file.utf8)


def _parquet(file: InputFile, asked: settings.Columns) -> tuple[InputFile, Parquet | None]:
    try:
        with file.path.open() as stream:
            metadata = pq.read_metadata(stream)
    except (OSError, pa.ArrowException):
        raise InputError(f"{file.path} is truncated or damaged, or is not a plain Parquet file") from None
    if not metadata.num_rows:
        return replace(file, lines=0), None
    check_expansion(file.path, metadata.num_rows, file.size)  # a row is at least a byte
    schema, folders = metadata.schema.to_arrow_schema(), folder_values(file.path)
    # A year that is stored in the file gives way to a day in a folder's name.
    present = columns.roles_in([name for name in schema.names if columns.plain(name) != columns.YEAR], asked)
    keys = [key for key in folders if key not in schema.names and columns.roles_in([key], asked) - present]
    names, positions = _used(file, [*schema.names, *keys], asked)
    # pandas stores a column of missing values without a type.
    untyped = [field.name for field in schema if field.type == pa.null()]
    positions = tuple((role, at) for role, at in positions if role != "label" or names[at] not in untyped)
    types = {
        names[position]: _stored_type(file, metadata, names[position], role)
        for role, position in positions
        if names[position] in schema.names
    }
    # Two partitions can hold the same bytes and still be different data. A label is not part of the counts.
    partition = [folders[names[at]] for role, at in positions if names[at] not in types and role != "label"]
    digest = hashlib.sha256("/".join([file.digest, *partition]).encode()).hexdigest()
    layout = Parquet(names, positions, tuple(map(types.get, names)))
    return replace(file, lines=metadata.num_rows, digest=digest), layout


def _stored_type(file: InputFile, metadata: pq.FileMetaData, name: str, role: str) -> pa.DataType:
    kind = metadata.schema.to_arrow_schema().field(name).type
    kind = getattr(kind, "storage_type", kind.value_type if pa.types.is_dictionary(kind) else kind)
    if role == "text" and is_token_list(kind):
        return kind
    if pa.types.is_nested(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind) or kind == pa.null():
        raise InputError(f"{file.path}: the column {name!r} holds {kind}, which is no text, number or date")
    if any(column.path == name and column.physical_type == "INT96" for column in metadata.schema):
        return pa.timestamp("us", "UTC")  # how Spark and Hive store an instant
    return kind


def _csv(file: InputFile, text: str, options: settings.Input, by_name: bool) -> Csv | None:
    """`by_name` lets a name such as a.csv settle that it is a table, whose columns must then be found."""
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [tuple(row) for row in islice(reader, MAX_TITLE_ROWS + 1)]
        for number, row in enumerate(rows):
            found = columns.roles_in(row, options.columns)
            filled = sum(bool(cell.strip()) for cell in row)
            rank = (columns.are_enough(found), len(found) > 1, min(filled + len(found), 3), -number, filled)
            candidates.append((rank, separator, rows[: number + 1]))
    if not candidates:
        return None
    (_, likely, *_), separator, headings = max(candidates)
    named = by_name and {".csv", ".tsv"} & set(map(str.lower, file.path.pure.suffixes))
    if not (likely or named or options.format == "csv"):
        return None
    if len(headings[-1]) > COLUMNS:
        raise InputError(f"{file.path} has more than {COLUMNS:,} columns, which is the limit")
    positions = columns.positions(file.path, headings[-1], options.columns)
    last_line = file.unfinished_line.decode(errors="replace")
    if "text" in dict(positions):
        scans.check_quotes(file, separator, len(headings[-1]))
    elif last_line.count('"') % 2 and re.search(rf'(?:^|{re.escape(separator)})"[^"]+$', last_line):
        raise InputError(f"{file.path} is truncated: it ends inside a quoted field")
    return Csv(headings[-1], positions, separator, file.newline, file.quoted, file.utf8, frozenset(headings))


def merged(layouts: Sequence[Layout]) -> Layout:
    """One layout for files whose layouts are equal, but whose titles may differ."""
    if not isinstance(layouts[0], Csv):
        return layouts[0]
    return replace(
        layouts[0], headings=frozenset().union(*(one.headings for one in layouts if isinstance(one, Csv)))
    )
