"""Gives a file's users the names that they have in the workspace. The file itself is never stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from topiclib.core.errors import InputError
from topiclib.core.formatting import MAX_LISTED
from topiclib.corpus.side_tables import MAX_EXAMPLES, SideColumns, SideRows
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.fitted.answers.user_names import TableFile
from topiclib.fitted.saved import open_parquet
from topiclib.ingest.formats.table_roles import USUAL_IN_EVENTS
from topiclib.ingest.sources import locations
from topiclib.ingest.sources.fingerprints import InputFile, fingerprint
from topiclib.ingest.sources.unpacking import EXCLUDE_HINT
from topiclib.ingest.user_tables import USUAL_NAMES, UserFile
from topiclib.pipeline.context import Context
from topiclib.pipeline.workspace_names import FORGOTTEN, WorkspaceNames
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MAX_VISIT_ROWS = 1_000_000
BATCH_ROWS = 100_000


@dataclass(frozen=True)
class StreamedFile(TableFile):
    """A file whose rows are streamed into `scratch`, under their users' stored names, when they are read."""

    context: Context
    workspace: Snapshot
    file: InputFile
    scratch: Folder
    spark: SparkSession | None

    def read(self, columns: SideColumns, headers: Mapping[str, str], users: Table) -> SideRows:
        return read_rows(
            self.context, self.workspace, self.file, columns, headers, users, self.scratch, self.spark
        )


def find(context: Context, path: str) -> InputFile:
    """The one file at a path or a URI."""
    files = locations.find([path], lambda _: False, lambda: context.spark.session)
    if len(files) != 1:
        members = ", ".join(file.name for file in files[:MAX_LISTED] if file.member)
        hint = f": name one, such as {members}" if members else ""
        raise InputError(f"{path} must be one file, and is {len(files):,}{hint}")
    try:
        return fingerprint(files[0])
    except InputError as error:
        raise InputError(str(error).removesuffix(EXCLUDE_HINT)) from None


def read_visits(context: Context, path: str) -> pd.DataFrame:
    """A table of visits in progress: visit, page and user."""
    required = {
        "visit": ["visit", "visit_id", "session", "session_id"],
        "page": ["page", *USUAL_IN_EVENTS["page"].split()],
    }
    table = UserFile(find(context, path), required, {"user": USUAL_NAMES["user"]}, context.settings.input)
    rows = pd.DataFrame(islice(table.rows(), MAX_VISIT_ROWS + 1), columns=["visit", "page", "user"])
    if len(rows) > MAX_VISIT_ROWS:
        raise InputError(f"{path} has more than {MAX_VISIT_ROWS:,} rows, which is the limit: split it")
    return rows


def read_rows(
    context: Context,
    workspace: Snapshot,
    file: InputFile,
    columns: SideColumns,
    headers: Mapping[str, str | None],
    users: Table,
    scratch: Folder,
    spark: SparkSession | None,
) -> SideRows:
    """Streams the rows into `scratch`. `headers` says what the file calls a column, where that is known."""
    settings = workspace.apply_stored_settings(context.settings)
    accepted = {}
    for column in columns.schema.names:
        header = headers.get(column)
        accepted[column] = [header] if header else USUAL_NAMES[column]
    if "user" in accepted and settings.input.columns.user:
        accepted["user"] = [*accepted["user"][:1], settings.input.columns.user, *accepted["user"][1:]]
    required = {column: accepted[column] for column in columns.required}
    optional = {column: accepted[column] for column in columns.optional}
    table = UserFile(file, required, optional, settings.input)

    def names_in_file() -> Iterator[str]:
        for row in table.rows():
            yield from filter(None, (row[column] for column in columns.users))

    examples = list(islice(names_in_file(), MAX_EXAMPLES))
    stored_as = WorkspaceNames(workspace).rule_for_table(examples, users)

    def name_in_file(stored: str) -> str:
        return next((name for name in names_in_file() if stored_as(name) == stored), stored)

    def with_stored_names(row: Mapping[str, Any]) -> dict[str, Any]:
        return {**row, **{column: stored_as(row[column]) for column in columns.users if row[column]}}

    def batches() -> Iterator[pa.RecordBatch]:
        rows = table.outcome_rows() if "outcome" in accepted else table.rows()
        stored = map(with_stored_names, rows)
        while batch := list(islice(stored, BATCH_ROWS)):
            yield pa.RecordBatch.from_pylist(batch, columns.schema)

    parquet.write(scratch, batches(), columns.schema)
    examples = [name for name in examples if stored_as(name) != FORGOTTEN]
    return SideRows(open_parquet(spark, scratch), examples, stored_as, name_in_file)
