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
from topiclib.core.placeholders import first_present
from topiclib.core.settings import Settings
from topiclib.ingest import columns
from topiclib.ingest.columns import Text
from topiclib.ingest.formats import column_roles, json_logs, json_values, table_roles
from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.records import Findings, Keys, Kind, Records, Roles
from topiclib.ingest.formats.tables import describe_table
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.locations import Location
from topiclib.ingest.sources.splits import BLOCK_BYTES, Split
from topiclib.ingest.sources.unpacking import check_expansion

MAX_BATCH_ROWS = 100_000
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
        return describe_table(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        used_columns = {keys[0] for paths in self.roles.paths.values() for keys in paths}
        names = sorted(used_columns - self.from_folders.keys())
        try:
            with split.file.path.open() as stream:
                file = _open_parquet(stream)
                # Spark and Hive store an instant as INT96, with no zone.
                instants = {column.path for column in file.schema if column.physical_type == "INT96"}
                for batch in _read_batches(file, split, names):
                    yield self._records(batch, instants)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot read {split.file.path}, which may be damaged: {error}") from None

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Parquet:
        return self

    def _records(self, batch: pa.RecordBatch, instants: set[str]) -> Records:
        size = len(batch)
        records = Records({}, np.zeros(size, np.int8), np.ones(size, np.int64), pa.repeat(b"", size))
        for role, paths in self.roles.paths.items():
            name = paths[0][0]
            if name not in self.from_folders and role == "text" and _is_token_list(batch[name].type):
                lists = batch[name].to_pylist()
                records.fields["tokens"] = columns.text(
                    [None if tokens is None else json.dumps(tokens) for tokens in lists]
                )
            else:
                choices = [self._column(batch, keys, instants, in_hex=role != "text") for keys in paths]
                records.fields[role] = (
                    columns.map_distinct(first_present, *choices).text() if len(choices) > 1 else choices[0]
                )
        if "text" in records.fields:
            assign_reasons(records.faults, np.asarray(records["text"].is_null()), Reason.NOT_UTF8)
        if self.roles.kind is Kind.LOG:
            # A line is known by its fields. With the stored ones, declaring one would change its hash.
            identifying = [column for name, column in records.fields.items() if name not in stored_columns()]
            cells = zip(*map(columns.to_list, identifying), strict=True)
            records.raw = pa.array([",".join(row).encode() for row in cells], pa.large_binary())
        return column_roles.as_requests(records, self.roles)

    def _column(self, batch: pa.RecordBatch, keys: Keys, instants: set[str], in_hex: bool) -> Text:
        name = keys[0]
        nested_keys = keys[1:]
        if name in self.from_folders:
            return columns.constant(self.from_folders[name].replace(_NO_PARTITION, ""), len(batch))
        if nested_keys:
            values = (json_values.first_value(value, [nested_keys]) for value in batch[name].to_pylist())
            return columns.text(list(map(json_values.as_text, values)))
        return _as_text(batch[name], name in instants, in_hex)


def _open_parquet(stream: object) -> pq.ParquetFile:
    return pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")


def _read_batches(file: pq.ParquetFile, split: Split, names: list[str]) -> Iterator[pa.RecordBatch]:
    """Reads the row groups that would start in the split if all were of one size. No batch is empty."""
    n_groups = file.num_row_groups
    groups = [
        group for group in range(n_groups) if split.start <= group * split.file.size // n_groups < split.end
    ]
    if not groups:
        return
    total_bytes = sum(file.metadata.row_group(group).total_byte_size for group in range(n_groups))
    batch_rows = min(BLOCK_BYTES * file.metadata.num_rows // max(total_bytes, 1) + 1, MAX_BATCH_ROWS)
    yield from filter(len, file.iter_batches(batch_rows, groups, names, use_threads=False))


def _as_text(column: pa.Array, is_instant: bool, in_hex: bool) -> Text:
    """Converts a column to text. Bytes that are not UTF-8, as in a UUID, become hex if `in_hex`, or null."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    else:
        column = getattr(column, "storage", column)  # of an extension type
    data_type = column.type
    encoded = column.cast(pa.string()) if data_type == pa.null() else column
    encoded = encoded.dictionary_encode(null_encoding="encode")
    values = encoded.dictionary
    if pa.types.is_timestamp(data_type):
        zone = "Z" if data_type.tz or is_instant else ""
        times = values.cast(pa.timestamp(data_type.unit)).cast(pa.string()).to_pylist()
        texts: list[str | None] = [time + zone if time else "" for time in times]
    elif pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        texts = list(map(_format_number, values.to_pylist(), values.cast(pa.string()).to_pylist()))
    elif pa.types.is_fixed_size_binary(data_type):
        texts = [(value or b"").hex() for value in values.to_pylist()]
    else:
        values = (
            values if "binary" in str(data_type) else values.cast(pa.large_string()).cast(pa.large_binary())
        )
        texts = list(map(partial(_decode_bytes, in_hex=in_hex), values.to_pylist()))
    return columns.text(texts).take(encoded.indices)


def _format_number(value: float | Decimal | None, text: str) -> str:
    """Writes a whole number without decimals, since ids become floats in a column with a missing value."""
    if value is None or value != value:
        return ""
    return str(int(value)) if -(2**63) < value < 2**63 and value == int(value) else text


def _decode_bytes(value: bytes | None, in_hex: bool) -> str | None:
    try:
        return (value or b"").decode()
    except UnicodeDecodeError:
        return (value or b"").hex() if in_hex else None


def recognise(file: InputFile, settings: Settings) -> tuple[InputFile, Parquet | None]:
    """Returns the file, with its rows counted as its lines, and its format, or None if it has no rows."""
    try:
        with file.path.open() as stream:
            parquet_file = _open_parquet(stream)
            metadata = parquet_file.metadata
            first_rows = next(parquet_file.iter_batches(SAMPLE_ROWS), None)
    except (OSError, pa.ArrowException):
        raise InputError(f"{file.path} is truncated or damaged, or is not a plain Parquet file") from None
    if not metadata.num_rows:
        return replace(file, lines=0), None
    check_expansion(file.path, metadata.num_rows, file.size)  # a row is at least a byte
    schema = metadata.schema.to_arrow_schema()
    folders = _folder_values(file.path)
    configured = settings.input.columns
    # A year that is stored in the file gives way to a day in a folder's name.
    roles_in_file = table_roles.roles_in(
        [name for name in schema.names if normalize_name(name) != table_roles.YEAR], configured
    )
    folder_keys = [
        key
        for key in folders
        if key not in schema.names and table_roles.roles_in([key], configured) - roles_in_file
    ]
    sample = _sample(first_rows) | {(key,): [folders[key]] for key in folder_keys}
    roles = column_roles.recognise(
        file.path, [(name,) for name in (*schema.names, *folder_keys)], sample, settings
    )
    roles = _without_unreadable_fields(roles, schema)
    column_of_role = {role: paths[0][0] for role, paths in roles.paths.items()}
    for role, ((name, *nested_keys), *fallbacks) in roles.paths.items():
        if name in schema.names and not nested_keys and not fallbacks:
            _check_type(file, name, schema.field(name).type, role)
    # Two partitions can hold the same bytes and still be different data. A label is not part of the counts.
    partition = [
        folders[name] for role, name in column_of_role.items() if name in folder_keys and role != "label"
    ]
    digest = hashlib.sha256("/".join([file.digest, *partition]).encode()).hexdigest()
    from_folders = {name: folders[name] for name in column_of_role.values() if name in folder_keys}
    return replace(file, lines=metadata.num_rows, digest=digest), Parquet(roles, from_folders)


def _sample(rows: pa.RecordBatch) -> dict[Keys, list[str]]:
    """Collects values that can show what kind of table this is. Those of time columns cannot."""
    sample: dict[Keys, list[str]] = {(name,): [] for name in rows.column_names}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if not pa.types.is_temporal(column.type):
            with suppress(ValueError, OverflowError):  # such as text that is not UTF-8
                sample |= json_logs.collect_sample({name: value} for value in column.to_pylist())
    return sample


def _folder_values(path: Location) -> dict[str, str]:
    """The key=value pairs in the names of the file's folders, as Hive partitions a table."""
    pairs = (part.partition("=") for part in path.pure_path.parent.parts)
    return {key: unquote(value) for key, equals, value in pairs if equals}


def _check_type(file: InputFile, name: str, data_type: pa.DataType, role: str) -> None:
    """Refuses a column that cannot be read as text."""
    holds_tokens = role == "text" and _is_token_list(data_type)
    # pandas stores a column of missing values without a type.
    is_empty_and_optional = data_type == pa.null() and role not in ("time", "user", "page", "text")
    if not (holds_tokens or is_empty_and_optional or _is_readable(data_type)):
        raise InputError(
            f"{file.path}: the column {name!r} holds {data_type}, which is no text, number or date"
        )


def _without_unreadable_fields(roles: Roles, schema: pa.Schema) -> Roles:
    """Drops the stored log fields whose column has the wrong type. They are optional, so that is no error."""
    unreadable = {(column.name,) for column in schema if not _is_readable(column.type)}
    places = {
        role: paths
        for role, paths in roles.paths.items()
        if role not in stored_columns() or unreadable.isdisjoint(paths)
    }
    return replace(roles, paths=places)


def _is_readable(data_type: pa.DataType) -> bool:
    """Whether a column holds text, numbers or dates."""
    return not (
        pa.types.is_nested(data_type)
        or pa.types.is_time(data_type)
        or pa.types.is_duration(data_type)
        or data_type == pa.null()
    )


def _is_token_list(data_type: pa.DataType) -> bool:
    is_list = isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and data_type.value_type in (pa.string(), pa.large_string(), pa.string_view())
