"""The command `publish`: a workspace's tables under stable paths, with topics' names and pages' titles."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import catalogue
from topiclib.core.catalogue import MIXES, TITLES, Home, TableSpec
from topiclib.core.errors import InputError
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.fitted import saved
from topiclib.pipeline import places
from topiclib.pipeline.answering import Questions, streamed
from topiclib.pipeline.context import Context
from topiclib.storage import corpora, delta, model_store
from topiclib.storage.delta import Batches, Content
from topiclib.storage.traces import Traces, label_column
from topiclib.storage.workspace import Transaction
from topiclib.storage.writing import transaction


def publish(context: Context, to: str | None) -> str:
    """It holds the lock, or it could publish a user whom `forget` erases meanwhile."""
    with transaction(context.folder) as write:
        write.current()
        folder = places.folder_of(context, to or "")
        place = str(folder) if to else ""
        is_new = place not in write.manifest.published
        places.note_mount(write, place, folder)
        contents = _contents(context, write)
        for spec in places.published_tables():
            _check(
                context,
                folder,
                spec.name,
                is_written=spec.name in contents,
                must_be_empty=is_new and bool(to),
            )
        if traces := places.erased_by_copies(write, folder):
            context.stages.say(
                f"warning: another copy of this workspace has erased users from {folder}, and they stay out "
                "of it. This one may still hold them: run the same `topiclib forget` here"
            )
            contents = {name: _without(traces, name, content) for name, content in contents.items()}
        if write.manifest.pseudonymize == "none":
            write.store_secret()  # so that a copy can read the marks that `forget` leaves in the place
        if is_new:  # before any write, so that `forget` finds what a failure leaves
            write.manifest = write.manifest.changed(published=[*write.manifest.published, place])
            write.commit()
        written = []
        with context.stages.stage("publish", f"Publishing to {folder}") as progress:
            for spec in places.published_tables():
                progress(spec.name)
                if spec.name not in contents:
                    delta.remove(folder / spec.name)
                elif delta.write(folder / spec.name, contents[spec.name], publisher=str(context.folder)):
                    written.append(spec.name)
    return (
        f"The Delta tables in {folder} are up to date: {', '.join(contents)}. {len(written)} of them changed."
    )


def _check(context: Context, place: Folder, name: str, is_written: bool, must_be_empty: bool) -> None:
    """Refuses a table's folder if publishing would destroy something there."""
    folder = place / name
    with delta.failing(folder):
        table = delta.opened(folder) if is_written else delta.if_published(folder)
    if table is None:
        return
    if must_be_empty:
        raise InputError(f"{folder} was published by another workspace: delete it, or choose another folder")
    places.check_publisher(context, place, delta.publisher_of(table))


def _without(traces: Traces, table: str, content: Content) -> Content:
    users = catalogue.TABLES[table].users

    def erased(part: Batches) -> Iterator[pa.RecordBatch]:
        return (traces.erased(users, batch) for batch in part())

    return content._replace(parts={key: partial(erased, part) for key, part in content.parts.items()})


def _contents(context: Context, write: Transaction) -> dict[str, Content]:
    stored = write.current()
    model = model_store.read(write)
    labels = model.table("labels").arrow()
    titles = corpora.stored_table(write, TITLES, None).arrow()
    named = partial(_named, labels=labels, titles=titles)
    names = repr(labels.select(["topic", "label"]).to_pylist())
    questions = Questions(context, write, write.scratch)
    version = f"{stored.folder} {names} {write.manifest.tables.get(TITLES.name)}"

    def whole(make: Callable[[], Table]) -> Content:
        rows = cache(make)
        return Content({version: lambda: named(streamed(rows(), write.scratch / write.new_id()))})

    def of_mixes(folder: str) -> Batches:
        rows = saved.stored_table(None, write.folder / folder)
        return lambda: named(streamed(rows, write.scratch))

    def of_day(table: str, day: dt.date) -> Batches:
        return lambda: named(write.daily_batches(table, [day]))

    has_users = parquet.row_count(saved.tables_folder(write.folder / stored.folder) / "users") > 0

    def content(spec: TableSpec) -> Content | None:
        if spec is MIXES:
            return Content({f"{folder} {names}": of_mixes(folder) for folder in stored.mixes}, by_day=True)
        if spec.home is Home.MODEL and spec.name in model.record.tables:
            return whole(partial(model.table, spec.name))
        if spec.home is Home.ANSWER and model.record.has_probabilities and has_users:
            return whole(partial(questions.ask, spec.name, {}))
        if days := write.days_of(spec):
            parts = {f"{day} {held.write}": of_day(spec.name, day) for day, held in days.items()}
            return Content(parts, by_day=True)
        if folder := write.folder_of(spec):
            return Content({f"{folder} {version}": lambda: named(write.batches(spec))})
        return None

    return {spec.name: rows for spec in places.published_tables() if (rows := content(spec))}


def _named(batches: Iterable[pa.RecordBatch], labels: pa.Table, titles: pa.Table) -> Iterator[pa.RecordBatch]:
    """Each column of topics gets one of their labels, and a column of pages one of their titles."""
    ids, texts, pages, own_titles = (
        table[name].combine_chunks()
        for table, name in ((labels, "topic"), (labels, "label"), (titles, "page"), (titles, "title"))
    )
    for batch in batches:
        for name in batch.schema.names:
            if name.endswith("topic") and "label" not in batch.schema.names:
                batch = batch.append_column(label_column(name), texts.take(pc.index_in(batch[name], ids)))
            elif name == "page":
                batch = batch.append_column("title", own_titles.take(pc.index_in(batch[name], pages)))
        yield batch
