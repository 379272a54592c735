"""A Delta table that other tools read. Each write is one commit, so a reader sees all of it or none."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from topiclib.core import catalogue
from topiclib.core.errors import InputError, TopiclibError
from topiclib.files.buckets import describe_error
from topiclib.files.folder import Folder, LocalFolder
from topiclib.files.objects import ObjectFolder

KEPT_HOURS = 24  # for which replaced files stay, so that a reader can finish
MAX_RANGES = 100  # of days that are replaced one by one. With more, the whole table is

LOG = "_delta_log"
ERASURES_FOLDER = "_topiclib"  # in a table's folder, for the hashes of what has been erased from it

_PARTS = "topiclib"  # in a commit's metadata
_PUBLISHER = "topiclib.workspace"  # among a table's properties
_INDEXED_COLUMNS = "delta.dataSkippingNumIndexedCols"
_DATA_FILE = re.compile(
    r"""(?x)
    (?:_change_data/)? (?:part|cdc)-
    (?: \d+-[0-9a-f-]{36}[^/]*\.parquet   # whole, with a UUID
      | [^/]*\.parquet\#\d+ )             # cut off
    """
)

Batches = Callable[[], Iterable[pa.RecordBatch]]
Ranges = dict[str, list[str]]  # the keys of parts, with their first and last days


class Content(NamedTuple):
    """A table in parts, each under a key that changes whenever its rows do. No two parts share a day."""

    parts: Mapping[str, Batches]
    by_day: bool = False  # whether parts can be replaced by their days


def write(folder: Folder, content: Content, publisher: str = "") -> bool:
    """Writes the parts that have changed, and returns whether any had. `publisher` is the workspace."""
    parts = {hashlib.sha256(key.encode()).hexdigest()[:12]: part for key, part in content.parts.items()}
    with translate_errors(folder):
        table = open_table(folder)
        if table is None:  # so that the files of a write that is cut off lie in a table
            table = _create(folder, _schema_of(parts), publisher)
        elif publisher_of(table) != publisher:
            set_publisher(table, publisher)
        stored = _stored_parts(table)
        has_changed = stored.keys() != parts.keys()
        if has_changed:
            _replace_parts(table, parts, stored, content.by_day)
        _vacuum(folder, table)
    return has_changed


def open_table(folder: Folder) -> DeltaTable | None:
    """The table that was published there, or None if there is nothing. Anything else is an InputError."""
    uri, options = _address(folder)
    if all(_is_leftover(name) or name.startswith(f"{ERASURES_FOLDER}/") for name in folder.list()):
        return None
    if not DeltaTable.is_deltatable(uri, options):
        raise InputError(f"{folder} holds other files: publish into a new or empty folder")
    table = DeltaTable(uri, storage_options=options)
    if _PUBLISHER not in table.metadata().configuration and not _is_ours_without_publisher(folder, table):
        raise InputError(f"{folder} holds a table that topiclib did not write: publish into another folder")
    return table


def open_if_published(folder: Folder) -> DeltaTable | None:
    """As `open_table`, but None for what is somebody else's too."""
    try:
        return open_table(folder)
    except InputError:
        return None


def publisher_of(table: DeltaTable) -> str:
    """Where the workspace lay that last published the table. Empty if that is not known."""
    return table.metadata().configuration.get(_PUBLISHER, "")


def set_publisher(table: DeltaTable, publisher: str) -> None:
    """Marks a table as published. A property outlasts other tools' commits, and the clean-up of the log."""
    table.alter.set_table_properties({_PUBLISHER: publisher}, raise_if_not_exists=False)


def overwrite(table: DeltaTable, batches: Iterable[pa.RecordBatch]) -> None:
    """Replaces all rows. The next `write` then writes every part again."""
    reader = pa.RecordBatchReader.from_batches(pa.schema(table.schema().to_arrow()), batches)
    write_deltalake(table, reader, mode="overwrite", commit_properties=_commit_properties({}))


def batches_of(table: DeltaTable, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    """Streams the table's present rows."""
    schema = pa.schema(table.schema().to_arrow())
    schema = pa.schema([schema.field(name) for name in columns or schema.names])
    reader = pa.RecordBatchReader.from_stream(table.scan(columns=schema.names))
    return (batch.select(schema.names).cast(schema) for batch in reader)


def remove(folder: Folder) -> None:
    """Deletes a table that was published there, if there is one. Other files stay."""
    with translate_errors(folder):
        table = open_if_published(folder)
        if table is not None:
            for name in (*live_files(table), *dead_files(folder, table), ERASURES_FOLDER, LOG):
                folder.delete(name)
            if not folder.list():
                folder.delete()


def live_files(table: DeltaTable) -> set[str]:
    return set(map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()))


def dead_files(folder: Folder, table: DeltaTable) -> list[str]:
    """The data files of earlier versions, of the change data feed, and of writes that were cut off."""
    replaced = set(table.vacuum(0, dry_run=True, enforce_retention_duration=False))
    names = {name for name in folder.list() if name in replaced or is_data_file(name)}
    return sorted(names - live_files(table))


def is_data_file(name: str) -> bool:
    """Whether a writer of Delta tables would call a file so."""
    return bool(_DATA_FILE.fullmatch(name))


def _create(folder: Folder, schema: pa.Schema, publisher: str) -> DeltaTable:
    uri, options = _address(folder)
    # Statistics of other columns than the day would keep users' names in the log.
    configuration = {_INDEXED_COLUMNS: str(int(schema.names[0] == "day")), _PUBLISHER: publisher}
    return DeltaTable.create(
        uri, schema, configuration=configuration, storage_options=options, raise_if_key_not_exists=False
    )


def _replace_parts(table: DeltaTable, parts: Mapping[str, Batches], stored: Ranges, by_day: bool) -> None:
    """Commits the parts in place of the stored ones. Where it can, it writes only the days that changed."""
    ranges: Ranges = {key: [] for key in parts}
    if by_day:
        ranges = {key: stored.get(key) or _day_range(part) for key, part in parts.items()}
    unchanged = stored.keys() & parts.keys()
    changed = [days for key, days in (stored | ranges).items() if key not in unchanged and days]
    is_partial = bool(unchanged) and 0 < len(changed) <= MAX_RANGES
    to_write = [part for key, part in parts.items() if not (is_partial and key in unchanged)]
    batches = (batch for part in to_write for batch in part())
    schema = _schema_of(parts)
    predicate = " OR ".join(f"(day >= '{first}' AND day <= '{last}')" for first, last in changed)
    write_deltalake(
        table,
        pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in batches)),
        mode="overwrite",
        predicate=predicate if is_partial else None,
        schema_mode=None if is_partial else "overwrite",
        commit_properties=_commit_properties(ranges),
    )


def _vacuum(folder: Folder, table: DeltaTable) -> None:
    """Deletes expired and half-written data files.

    Delta's own full vacuum would delete other people's files too, and does not see half-written ones.
    """
    expired = set(table.vacuum(KEPT_HOURS, dry_run=True, enforce_retention_duration=False, full=True))
    for name in dead_files(folder, table):
        if name in expired or _is_leftover(name):
            folder.delete(name)


def _is_leftover(name: str) -> bool:
    """Whether a file is half-written. On a disk, deltalake adds "#" and a number until it is whole."""
    return bool(re.search(r"\.(?:parquet|json)#\d+$", name))


def _is_ours_without_publisher(folder: Folder, table: DeltaTable) -> bool:
    """Whether topiclib wrote a table that names no publisher.

    Its commits tell. Once its log has been cleaned up, its name, columns and properties must.
    """
    versions = set()
    for commit in table.history():
        if _PARTS in commit:
            return True
        versions.add(commit.get("version"))
    spec = (catalogue.TABLES | catalogue.ANSWERS).get(str(folder).rpartition("/")[2])
    columns = {field.name for field in table.schema().fields}
    has_its_columns = spec is not None and columns.issuperset(spec.schema.names)
    return 0 not in versions and has_its_columns and _INDEXED_COLUMNS in table.metadata().configuration


def _commit_properties(ranges: Ranges) -> CommitProperties:
    return CommitProperties(custom_metadata={_PARTS: json.dumps(ranges)})


def _stored_parts(table: DeltaTable) -> Ranges:
    """The parts that the last write recorded. Empty if its commit is gone, so all is written again."""
    return next((json.loads(commit[_PARTS]) for commit in table.history() if _PARTS in commit), {})


def _day_range(part: Batches) -> list[str]:
    """A part's first and last day, or nothing if it has no rows."""
    extremes: list[dt.date] = [
        day for batch in part() if len(batch) for day in pc.min_max(batch["day"]).as_py().values()
    ]
    return [str(min(extremes)), str(max(extremes))] if extremes else []


def _schema_of(parts: Mapping[str, Batches]) -> pa.Schema:
    first_part = next(iter(parts.values()))
    return pa.schema([field.with_nullable(True) for field in next(iter(first_part())).schema])


def _address(folder: Folder) -> tuple[str, dict[str, Any]]:
    """The URI and the storage options under which deltalake finds a folder."""
    if isinstance(folder, LocalFolder):
        return folder.path.absolute().as_uri(), {}
    if not isinstance(folder, ObjectFolder):
        raise InputError(
            f"tables can be published to a folder, s3://, gs:// or az://, and not to {folder}: give --to"
        )
    return str(folder), folder.storage_options


@contextmanager
def translate_errors(folder: Folder) -> Iterator[None]:
    """Reduces a failure of deltalake or of the store to one line."""
    try:
        yield
    except (DeltaError, OSError, pa.ArrowException) as error:
        # deltalake puts each deeper cause on a line of its own, behind a coloured arrow.
        one_line = " ".join(re.sub(r"\x1b\[\d*m|↳", "", str(error)).split())
        raise TopiclibError(f"cannot write to {folder}: {describe_error(OSError(one_line))}") from None
