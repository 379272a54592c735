"""Brings a workspace of format 1 or 2 to the current one, at its first write. No count changes.

The tables are streamed through this process. Days of logs that format 2 stored are not written again.
"""

import datetime as dt
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import privacy
from topiclib.core.catalogue import DOCUMENT_LABELS, FORGOTTEN, REJECTS, REQUESTS, SOURCES, TITLES, TableSpec
from topiclib.core.log_fields import stored_columns
from topiclib.files import parquet, records
from topiclib.storage import erased, old_formats
from topiclib.storage.manifest import StoredDay, day_folder, run_folder, table_folder
from topiclib.storage.sources import Source
from topiclib.storage.workspace import MLFLOW, Transaction


def upgrade(write: Transaction) -> None:
    if write.manifest.format_version == 1:
        _protect(write)
    sources = write.sources()
    write.store_rows(SOURCES, [source.model_dump() for source in sources])
    _complete_requests(write, sources)
    if write.has(TITLES):  # when a title was last seen is not known
        last_day = max(write.manifest.present_days, default=dt.date.min)
        write.store(TITLES, (_with(batch, TITLES, day=last_day) for batch in write.batches(TITLES)))
    _store_by_day(write, DOCUMENT_LABELS, write.batches(DOCUMENT_LABELS))
    manifest = write.manifest.with_table(DOCUMENT_LABELS.name, None)
    manifest = manifest.with_table("label_shares", None).with_days("shares", {}).with_days("hyperedges", {})
    write.manifest = manifest.changed(
        format_version=records.FORMAT_VERSION, tracking_stores=_tracking_stores(write)
    )


def _tracking_stores(write: Transaction) -> list[str]:
    """Those formats noted where a run went only in its receipt, as a link or a command."""
    stores = set()
    for run in write.manifest.runs:
        with suppress(FileNotFoundError):  # it waits to be logged
            receipt = json.loads(write.folder.read(f"{run_folder(run)}/receipt.json"))
            stores.add(old_formats.tracking_store(receipt["browser"]))
    return sorted(store for store in stores if not store.endswith(f"/{MLFLOW}/mlflow.db"))


def _protect(write: Transaction) -> None:
    """Format 1 kept rejected lines in clear, was open to other accounts, and forgot up to its last day."""
    if requested := write.manifest.tables.get(FORGOTTEN.name):
        day = dt.date.fromisoformat(requested[:8])  # a write's id starts with its day
        erased.store(write, {mark: max(until, day) for mark, until in erased.marks(write).items()})
    if rejects := write.rows(REJECTS):
        write.store_rows(REJECTS, [row | {"line": privacy.shape(row["line"])} for row in rejects])
    write.restrict(write.manifest.folders())


def _complete_requests(write: Transaction, sources: list[Source]) -> None:
    """Gives `requests` all that the other tables are derived from: format 1's counts, labels and titles."""
    tables = [source for source in sources if source.kind in (None, "events")]
    counts_only = [source for source in sources if source.kind is None]
    itemised = write.manifest.days_of(REQUESTS.name).keys()
    rewritten = tables if write.has(TITLES) else counts_only
    days = {day for source in rewritten for day in source.days} & itemised
    converted = write.manifest.days.keys() - itemised
    batches: Iterable[pa.RecordBatch] = chain(
        write.daily_batches(REQUESTS.name, days),
        (
            _with(batch, REQUESTS, reason="view", verdict="view", views=batch["count"])
            for batch in write.daily_batches("shares", converted)
        ),
    )
    if titles := write.folder_of(TITLES):
        batches = _with_titles(batches, parquet.read(titles), tables)
    _store_by_day(write, REQUESTS, chain(batches, _label_rows(write, counts_only, days | converted)))


def _with_titles(
    batches: Iterable[pa.RecordBatch], titles: pa.Table, sources: list[Source]
) -> Iterator[pa.RecordBatch]:
    """Which file a title came from was not kept, so each table that has the page gets it."""
    pages = titles["page"].combine_chunks()
    texts = titles["title"].combine_chunks()
    for batch in batches:
        title = pc.if_else(_is_from(batch, sources), texts.take(pc.index_in(batch["page"], pages)), None)
        yield _with(batch, REQUESTS, title=title)


def _label_rows(write: Transaction, sources: list[Source], days: set[dt.date]) -> Iterator[pa.RecordBatch]:
    """Rows with a label and no page."""
    if shares := write.manifest.tables.get("label_shares"):
        for batch in parquet.batches(write.folder / table_folder("label_shares", shares)):
            labels = batch.filter(
                pc.and_(_is_from(batch, sources), pc.is_in(batch["day"], pa.array(days, pa.date32())))
            )
            yield _with(labels, REQUESTS, reason="view", verdict="view", lines=labels["rows"])


def _is_from(batch: pa.RecordBatch, sources: list[Source]) -> pa.Array:
    return pc.is_in(batch["source"], pa.array([source.id for source in sources], pa.string()))


def _with(batch: pa.RecordBatch, table: TableSpec, **values: object) -> pa.RecordBatch:
    """The batch as rows of the table. Columns that neither it nor `values` has are null, or 0 if counts."""
    columns = []
    for field in table.schema:
        value = batch[field.name] if field.name in batch.schema.names else None
        value = values.get(field.name, value)
        if value is None and field.type == pa.int64() and field.name not in stored_columns():
            value = 0
        is_column = isinstance(value, pa.Array)
        columns.append(value if is_column else pa.repeat(pa.scalar(value, field.type), len(batch)))
    return pa.record_batch(columns, table.schema.names).cast(table.schema)


def _store_by_day(write: Transaction, table: TableSpec, batches: Iterable[pa.RecordBatch]) -> None:
    """Writes the days that the batches have anew. They may come in any order."""
    new = write.new_id()
    rows = Counter[dt.date]()
    for part, batch in enumerate(batches):
        batch = parquet.conformed(batch, table.schema)
        for day in pc.unique(batch["day"]).to_pylist():
            of_day = batch.filter(pc.equal(batch["day"], day)).drop_columns(["day"])
            parquet.write(write.folder / day_folder(table.name, day, new), [of_day], of_day.schema, part)
            rows[day] += len(of_day)
    days = {day: StoredDay(write=new, rows=count) for day, count in rows.items()}
    write.manifest = write.manifest.with_days(table.name, write.manifest.days_of(table.name) | days)
