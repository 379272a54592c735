"""Tables in Parquet. A column that a file lacks may be in the names of its folders, as in day=2025-03-01/."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from topiclib.core.errors import InputError
from topiclib.core.log_fields import stored_columns
from topiclib.core.settings import Settings
from topiclib.ingest import columns
from topiclib.ingest.columns import Text
from topiclib.ingest.formats import json_logs, json_values, named, table_roles
from topiclib.ingest.formats.aliases import plain
from topiclib.ingest.formats.placeholders import first_given
from topiclib.ingest.formats.records import Findings, Keys, Kind, Records, Roles
from topiclib.ingest.formats.tables import title_of
from topiclib.ingest.reasons import Reason, settle
from topiclib.ingest.sources.fingerprints import InputFile, check_expansion
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import BLOCK_BYTES, Split

MOST_BATCH_ROWS = 100_000
SAMPLE_ROWS = 200

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Parquet:
    roles: Roles
    from_folders: Mapping[str, str]
    is_splittable = True

    container = "Parquet"

    @property
    def title(self) -> str:
        return title_of(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        """A split has the row groups that would start in it, if all were of one size."""
        names = sorted(
            {keys[0] for places in self.roles.places.values() for keys in places} - self.from_folders.keys()
        )
        try:
            with split.file.path.open() as stream:
                file = pq.ParquetFile(
                    stream, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
                )
                count = file.num_row_groups
                groups = [
                    at for at in range(count) if split.start <= at * split.file.size // count < split.end
                ]
                size = sum(file.metadata.row_group(at).total_byte_size for at in range(count))
                rows = min(BLOCK_BYTES * file.metadata.num_rows // max(size, 1) + 1, MOST_BATCH_ROWS)
                # Spark and Hive store an instant as INT96, with no zone.
                instants = {column.path for column in file.schema if column.physical_type == "INT96"}
                for batch in filter(
                    len, file.iter_batches(rows, groups, names, use_threads=False) if groups else ()
                ):
                    yield self._records(batch, instants)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {split.file.path}, which may be damaged: {error}") from None

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Parquet:
        return self

    def _records(self, batch: pa.RecordBatch, instants: set[str]) -> Records:
        size = len(batch)
        records = Records({}, np.zeros(size, np.int8), np.ones(size, np.int64), np.full(size, b"", object))
        for role, places in self.roles.places.items():
            name = places[0][0]
            if name not in self.from_folders and role == "text" and _is_token_list(batch[name].type):
                lists = batch[name].to_pylist()
                records.fields["tokens"] = columns.text(
                    [None if one is None else json.dumps(one) for one in lists]
                )
            else:
                found = [self._column(batch, keys, instants, in_hex=role != "text") for keys in places]
                records.fields[role] = columns.each(first_given, *found).text() if found[1:] else found[0]
        if "text" in records.fields:
            settle(records.faults, np.asarray(records["text"].is_null()), Reason.NOT_UTF8)
        if self.roles.kind is Kind.LOG:
            # A line is known by its fields. With the stored ones, declaring one would change its hash.
            identifying = [column for name, column in records.fields.items() if name not in stored_columns()]
            cells = zip(*map(columns.values_of, identifying), strict=True)
            records.raw[:] = [",".join(row).encode() for row in cells]
        return named.as_requests(records, self.roles)

    def _column(self, batch: pa.RecordBatch, keys: Keys, instants: set[str], in_hex: bool) -> Text:
        name = keys[0]
        inner = keys[1:]
        if name in self.from_folders:
            return columns.constant(self.from_folders[name].replace(_NO_PARTITION, ""), len(batch))
        if inner:
            values = (json_values.first_value(one, [inner]) for one in batch[name].to_pylist())
            return columns.text(list(map(json_values.as_text, values)))
        return _as_text(batch[name], name in instants, in_hex)


def _as_text(column: pa.Array, is_instant: bool, in_hex: bool) -> Text:
    """Bytes that are not UTF-8, such as a UUID, are given `in_hex`, or else as null."""
    column = (
        column.dictionary_decode()
        if pa.types.is_dictionary(column.type)
        else getattr(column, "storage", column)
    )
    kind = column.type
    coded = column.cast(pa.string()) if kind == pa.null() else column
    coded = coded.dictionary_encode(null_encoding="encode")
    values = coded.dictionary
    if pa.types.is_timestamp(kind):
        zone = "Z" if kind.tz or is_instant else ""
        times = values.cast(pa.timestamp(kind.unit)).cast(pa.string()).to_pylist()
        texts: list[str | None] = [time + zone if time else "" for time in times]
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        texts = list(map(_number, values.to_pylist(), values.cast(pa.string()).to_pylist()))
    elif pa.types.is_fixed_size_binary(kind):
        texts = [(value or b"").hex() for value in values.to_pylist()]
    else:
        values = values if "binary" in str(kind) else values.cast(pa.large_string()).cast(pa.large_binary())
        texts = list(map(partial(_decoded, in_hex=in_hex), values.to_pylist()))
    return columns.text(texts).take(coded.indices)


def _number(value: float | Decimal | None, text: str) -> str:
    """Whole numbers become floats in a column with a missing value."""
    if value is None or value != value:
        return ""
    return str(int(value)) if -(2**63) < value < 2**63 and value == int(value) else text


def _decoded(value: bytes | None, in_hex: bool) -> str | None:
    try:
        return (value or b"").decode()
    except UnicodeDecodeError:
        return (value or b"").hex() if in_hex else None


def recognise(file: InputFile, settings: Settings) -> tuple[InputFile, Parquet | None]:
    """The file's lines become its rows. There is no format if it has none."""
    try:
        with file.path.open() as stream:
            opened = pq.ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us"
            )
            metadata = opened.metadata
            first = next(opened.iter_batches(SAMPLE_ROWS), None)
    except (OSError, pa.ArrowException):
        raise InputError(f"{file.path} is truncated or damaged, or is not a plain Parquet file") from None
    if not metadata.num_rows:
        return replace(file, lines=0), None
    check_expansion(file.path, metadata.num_rows, file.size)  # a row is at least a byte
    schema = metadata.schema.to_arrow_schema()
    folders = _folder_values(file.path)
    asked = settings.input.columns
    # A year that is stored in the file gives way to a day in a folder's name.
    present = table_roles.roles_in([name for name in schema.names if plain(name) != table_roles.YEAR], asked)
    keys = [
        key for key in folders if key not in schema.names and table_roles.roles_in([key], asked) - present
    ]
    sample = _sample(first) | {(key,): [folders[key]] for key in keys}
    roles = named.recognise(file.path, [(name,) for name in (*schema.names, *keys)], sample, settings)
    roles = _without_unreadable_fields(roles, schema)
    used = {role: places[0][0] for role, places in roles.places.items()}
    for role, ((name, *inner), *others) in roles.places.items():
        if name in schema.names and not inner and not others:
            _check_type(file, name, schema.field(name).type, role)
    # Two partitions can hold the same bytes and still be different data. A label is not part of the counts.
    partition = [folders[name] for role, name in used.items() if name in keys and role != "label"]
    digest = hashlib.sha256("/".join([file.digest, *partition]).encode()).hexdigest()
    from_folders = {name: folders[name] for name in used.values() if name in keys}
    return replace(file, lines=metadata.num_rows, digest=digest), Parquet(roles, from_folders)


def _sample(rows: pa.RecordBatch) -> dict[Keys, list[str]]:
    """Some values of each column that can show what kind of table it is. Times cannot."""
    found: dict[Keys, list[str]] = {(name,): [] for name in rows.column_names}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if not pa.types.is_temporal(column.type):
            with suppress(ValueError, OverflowError):  # such as text that is not UTF-8
                found |= json_logs.sample_of({name: value} for value in column.to_pylist())
    return found


def _folder_values(path: Location) -> dict[str, str]:
    pairs = (part.partition("=") for part in path.pure.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def _check_type(file: InputFile, name: str, kind: pa.DataType, role: str) -> None:
    """pandas stores a column of missing values without a type."""
    if (role == "text" and _is_token_list(kind)) or (
        role not in ("time", "user", "page", "text") and kind == pa.null()
    ):
        return
    if not _is_readable(kind):
        raise InputError(f"{file.path}: the column {name!r} holds {kind}, which is no text, number or date")


def _without_unreadable_fields(roles: Roles, schema: pa.Schema) -> Roles:
    """A stored log field is optional, so a column of the wrong type is no reason to refuse the file."""
    unreadable = {(column.name,) for column in schema if not _is_readable(column.type)}
    places = {
        role: paths
        for role, paths in roles.places.items()
        if role not in stored_columns() or unreadable.isdisjoint(paths)
    }
    return replace(roles, places=places)


def _is_readable(kind: pa.DataType) -> bool:
    """Whether a column holds text, numbers or dates."""
    return not (
        pa.types.is_nested(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind) or kind == pa.null()
    )


def _is_token_list(kind: pa.DataType) -> bool:
    is_list = isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and kind.value_type in (pa.string(), pa.large_string(), pa.string_view())
