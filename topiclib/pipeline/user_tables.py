"""Gives a file's users the names that they have in the workspace. The file itself is never stored."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from topiclib.corpus.side_tables import EXAMINED, GivenRows, SideColumns, are_among
from topiclib.engines import Table
from topiclib.errors import InputError
from topiclib.fitted.saved import stored_table
from topiclib.fs import parquet
from topiclib.fs.folder import Folder
from topiclib.ingest import user_tables
from topiclib.ingest.rules.users import KnownBy, UserRules
from topiclib.ingest.sources import locations
from topiclib.ingest.sources.fingerprints import LEAVE_OUT, InputFile, fingerprint
from topiclib.ingest.user_tables import USUAL_NAMES, UserFile
from topiclib.pipeline.context import Context
from topiclib.storage import erased
from topiclib.storage.workspace import Snapshot
from topiclib.text import privacy

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

BATCH_ROWS = 100_000
NOBODY = "\0"  # in place of a forgotten user's name


def find(context: Context, path: str) -> InputFile:
    found = locations.find([path], lambda _: False, lambda: context.spark.session)
    if len(found) != 1:
        raise InputError(f"{path} must be one file, and is {len(found):,}")
    try:
        return fingerprint(found[0])
    except InputError as error:
        raise InputError(str(error).removesuffix(LEAVE_OUT)) from None


def given_rows(
    context: Context,
    workspace: Snapshot,
    file: InputFile,
    columns: SideColumns,
    named: Mapping[str, str | None],
    users: Table,
    scratch: Folder,
    spark: SparkSession | None,
) -> GivenRows:
    """Streams the rows into `scratch`. `named` has the columns' own names, where they are known."""
    settings = workspace.settled(context.settings)
    names = {
        column: [own] if (own := named.get(column)) else USUAL_NAMES[column]
        for column in columns.schema.names
    }
    if "user" in names and settings.input.columns.user:
        names["user"] = [*names["user"][:1], settings.input.columns.user, *names["user"][1:]]
    required, optional = (
        {column: names[column] for column in some} for some in (columns.required, columns.optional)
    )
    table = UserFile(file, required, optional, settings.input)

    def given_names() -> Iterator[str]:
        return (name for row in table.rows() for column in columns.users if (name := row[column]))

    examples = list(islice(given_names(), EXAMINED))

    # A table's ids are stored as they are, and a log's names and cookies under pseudonyms.
    rules = UserRules(settings.users, b"" if settings.users.pseudonymize == "none" else workspace.secret)
    forgotten = erased.marks(workspace)
    key = erased.marking_key(workspace) if forgotten else b""
    ways = [partial(_stored, workspace, rules, known_by) for known_by in (KnownBy.TABLE, KnownBy.ID)]
    spelled = max(ways, key=lambda way: are_among(users, list(map(way, examples))).sum())

    def stored_as(name: str) -> str:
        own = spelled(name)
        return NOBODY if forgotten and privacy.pseudonym(key, own) in forgotten else own

    def given_as(stored: str) -> str:
        return next((name for name in given_names() if stored_as(name) == stored), stored)

    def batches() -> Iterator[pa.RecordBatch]:
        rows = table.rows() if "outcome" not in names else map(user_tables.as_outcome, table.rows())
        stored = (
            row | {column: stored_as(name) for column in columns.users if (name := row[column])}
            for row in rows
        )
        while some := list(islice(stored, BATCH_ROWS)):
            yield pa.RecordBatch.from_pylist(some, columns.schema)

    parquet.write(scratch, batches(), columns.schema)
    examples = [name for name in examples if stored_as(name) != NOBODY]
    return GivenRows(stored_table(spark, scratch), examples, stored_as, given_as)


def _stored(workspace: Snapshot, rules: UserRules, known_by: KnownBy, name: str) -> str:
    if privacy.is_pseudonym(name):
        return name
    name = workspace.current_id(name)
    as_in_table = rules.of_table(name).user or name
    return rules.stored(name, known_by) if as_in_table == name else as_in_table
