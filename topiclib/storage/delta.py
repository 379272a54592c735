"""A Delta table that other tools read. Each write is one commit, so a reader sees all of it or none."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, write_deltalake
from deltalake.exceptions import DeltaError

from topiclib.errors import InputError, TopiclibError
from topiclib.fs.folder import Folder, LocalFolder
from topiclib.fs.objects import ObjectFolder
from topiclib.text.privacy import without_password

KEPT_HOURS = 24  # for which replaced files stay, so that a reader can finish
MOST_RANGES = 100  # of days that are replaced one by one

_KEY = "topiclib"  # in a commit's metadata
_COMMITS_BACK = 20  # in which that is sought, since cleaning up makes commits too

Batches = Callable[[], Iterable[pa.RecordBatch]]


class Content(NamedTuple):
    """A table in parts, each under a key that changes whenever its rows do. No two parts share a day."""

    parts: Mapping[str, Batches]
    by_day: bool = False  # whether parts can be replaced by their days


def write(folder: Folder, content: Content, purge: bool = False) -> bool:
    """Writes the parts that have changed, and returns whether any had. `purge` keeps no earlier rows."""
    uri, options = _address(folder)
    parts = {hashlib.sha256(key.encode()).hexdigest()[:12]: part for key, part in content.parts.items()}
    with _failing(folder):
        found = _held(folder, uri, options)
        if (held := found or {}).keys() == parts.keys() and not purge:
            return False
        ranges = {
            key: held.get(key) or (_days(part) if content.by_day else []) for key, part in parts.items()
        }
        kept = held.keys() & parts.keys()
        changed = [days for key, days in (held | ranges).items() if key not in kept and days]
        in_part = bool(kept) and not purge and 0 < len(changed) <= MOST_RANGES
        batches = (batch for key, part in parts.items() if not (in_part and key in kept) for batch in part())
        schema = _schema(next(iter(next(iter(parts.values()))())).schema)
        # Statistics of other columns than the day would keep users' names in the log.
        configuration = {"delta.dataSkippingNumIndexedCols": str(int(schema.names[0] == "day"))}
        if found is None:  # so that the files of a write that is cut off lie in a table
            DeltaTable.create(
                uri,
                schema,
                configuration=configuration,
                storage_options=options,
                commit_properties=_marked({}),
            )
        write_deltalake(
            uri,
            pa.RecordBatchReader.from_batches(schema, (batch.cast(schema) for batch in batches)),
            mode="overwrite",
            predicate=" OR ".join(f"(day >= '{first}' AND day <= '{last}')" for first, last in changed)
            if in_part
            else None,
            schema_mode=None if in_part else "overwrite",
            storage_options=options,
            commit_properties=_marked(ranges),
        )
        table = DeltaTable(uri, storage_options=options)
        table.vacuum(0 if purge else KEPT_HOURS, dry_run=False, enforce_retention_duration=False, full=True)
    return True


def check(folder: Folder, must_be_empty: bool) -> None:
    """Refuses a place that no table can be written to, or where a write would destroy something."""
    with _failing(folder):
        if _held(folder, *_address(folder)) is not None and must_be_empty:
            raise InputError(
                f"{folder} was published by another workspace: delete it, or choose another folder"
            )


def is_ours(folder: Folder) -> bool:
    with _failing(folder):
        try:
            return _held(folder, *_address(folder)) is not None
        except InputError:
            return False


def remove(folder: Folder) -> None:
    """Deletes a table that was written here, if there is one."""
    with _failing(folder):
        if _held(folder, *_address(folder)) is not None:
            folder.delete()


def _marked(ranges: Mapping[str, list[str]]) -> CommitProperties:
    return CommitProperties(custom_metadata={_KEY: json.dumps(ranges)})


def _held(folder: Folder, uri: str, options: dict[str, str]) -> dict[str, list[str]] | None:
    """The keys of the parts that are there, with their first and last days. None if there is no table."""
    if not folder.list():
        return None
    if not DeltaTable.is_deltatable(uri, options):
        raise InputError(f"{folder} holds other files: publish into a new or empty folder")
    for commit in DeltaTable(uri, storage_options=options).history(_COMMITS_BACK):
        if _KEY in commit:
            return json.loads(commit[_KEY])
    raise InputError(f"{folder} holds a table that topiclib did not write: publish into another folder")


def _days(part: Batches) -> list[str]:
    ends: list[dt.date] = [
        day for batch in part() if len(batch) for day in pc.min_max(batch["day"]).as_py().values()
    ]
    return [str(min(ends)), str(max(ends))] if ends else []


def _schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([field.with_nullable(True) for field in schema])


def _address(folder: Folder) -> tuple[str, dict[str, Any]]:
    if isinstance(folder, LocalFolder):
        return folder.path.absolute().as_uri(), {}
    if not isinstance(folder, ObjectFolder):
        raise InputError(
            f"tables can be published to a folder, s3://, gs:// or az://, and not to {folder}: give --to"
        )
    return str(folder), dict(folder.config) | {"allow_http": "true"}


@contextmanager
def _failing(folder: Folder) -> Iterator[None]:
    try:
        yield
    except DeltaError as error:
        cause = without_password(str(error)).partition("\n")[0]
        raise TopiclibError(f"cannot publish {folder}: {cause}") from None
