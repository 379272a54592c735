"""The command `publish`: a workspace's tables under stable paths, with topics' names and pages' titles."""

from __future__ import annotations

import datetime as dt
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import catalogue
from topiclib.core.catalogue import GOALS, MIXES, SOURCES_OF_TOPICS, TITLES, Home, TableSpec
from topiclib.core.errors import InputError
from topiclib.core.settings import Goals
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.files.folder import Folder
from topiclib.fitted import saved
from topiclib.fitted.answers import sources
from topiclib.pipeline import published_places
from topiclib.pipeline.answering import Questions, stream_batches
from topiclib.pipeline.context import Context
from topiclib.storage import corpora, delta, model_store
from topiclib.storage.delta import Batches, Content
from topiclib.storage.traces import Traces, label_column
from topiclib.storage.workspace import Transaction
from topiclib.storage.writing import transaction


def publish(context: Context, to: str | None) -> str:
    """Writes the Delta tables. It holds the lock, or it could publish a user whom `forget` erases."""
    with transaction(context.folder) as write:
        write.current_model()
        write.take_goals(context.settings)
        write.commit()
        folder = published_places.open_place(context, to or "")
        place = str(folder) if to else ""
        is_new = place not in write.manifest.published
        published_places.record_mount(write, place, folder)
        contents = _contents(context, write)
        for spec in published_places.published_tables():
            is_written = spec.name in contents
            _check_writable(context, folder, spec.name, is_written, must_be_empty=is_new and bool(to))
        if traces := published_places.erased_by_copies(write, folder):
            context.stages.say(
                f"warning: another copy of this workspace has erased users from {folder}, and they stay out "
                "of it. This one may still hold them: run the same `topiclib forget` here"
            )
            contents = {name: _without_traces(traces, name, content) for name, content in contents.items()}
        if write.manifest.pseudonymize == "none":
            write.store_secret()  # so that a copy can read the marks that `forget` leaves in the place
        if is_new:  # before any write, so that `forget` finds what a failure leaves
            write.manifest = write.manifest.changed(published=[*write.manifest.published, place])
            write.commit()
        written = []
        with context.stages.stage("publish", f"Publishing to {folder}") as progress:
            for spec in published_places.published_tables():
                progress(spec.name)
                if spec.name not in contents:
                    delta.remove(folder / spec.name)
                elif delta.write(folder / spec.name, contents[spec.name], publisher=str(context.folder)):
                    written.append(spec.name)
    return (
        f"The Delta tables in {folder} are up to date: {', '.join(contents)}. {len(written)} of them changed."
    )


def _check_writable(
    context: Context, place: Folder, name: str, is_written: bool, must_be_empty: bool
) -> None:
    """Refuses a table's folder if publishing would destroy something there."""
    folder = place / name
    with delta.translate_errors(folder):
        table = delta.open_table(folder) if is_written else delta.open_if_published(folder)
    if table is None:
        return
    if must_be_empty:
        raise InputError(f"{folder} was published by another workspace: delete it, or choose another folder")
    published_places.check_publisher(context, place, delta.publisher_of(table))


def _without_traces(traces: Traces, table: str, content: Content) -> Content:
    users = catalogue.published(table).users

    def erased_batches(part: Batches) -> Iterator[pa.RecordBatch]:
        return (traces.erase(users, batch) for batch in part())

    return content._replace(parts={key: partial(erased_batches, part) for key, part in content.parts.items()})


def _contents(context: Context, write: Transaction) -> dict[str, Content]:
    """The lazy content of each table to publish. A part's key changes whenever its rows may have."""
    stored = write.current_model()
    model = model_store.read(write)
    labels = model.table("labels").arrow()
    titles = corpora.workspace_table(write, TITLES, None).arrow().select(["page", "title"])
    # A merged page may have the title of another spelling.
    titles = pa.concat_tables([titles, model.pages(["title"]).drop_null().cast(titles.schema)])
    add_names = partial(_add_labels_and_titles, labels=labels, titles=titles)
    label_key = repr(labels.select(["topic", "label"]).to_pylist())
    questions = Questions(context, write, write.scratch)
    version = f"{stored.folder} {label_key} {write.manifest.tables.get(TITLES.name)}"

    writes = [day.write for day in write.manifest.days.values()]
    of_events = f" {zlib.crc32(repr([writes, write.manifest.goals]).encode())}"

    def single_part(make: Callable[[], Table], key: str = "") -> Content:
        rows = cache(make)
        return Content(
            {version + key: lambda: add_names(stream_batches(rows(), write.scratch / write.new_id()))}
        )

    def mixes_part(folder: str) -> Batches:
        rows = saved.open_parquet(None, write.folder / folder)
        return lambda: add_names(stream_batches(rows, write.scratch))

    def day_part(table: str, day: dt.date) -> Batches:
        return lambda: add_names(write.daily_batches(table, [day]))

    has_users = parquet.row_count(saved.tables_folder(write.folder / stored.folder) / "users") > 0

    def content(spec: TableSpec) -> Content | None:
        if spec is MIXES:
            return Content(
                {f"{folder} {label_key}": mixes_part(folder) for folder in stored.mixes}, by_day=True
            )
        if spec.home is Home.MODEL and spec.name in model.record.tables:
            return single_part(partial(model.table, spec.name))
        if spec.home is Home.ANSWER:
            is_unset = spec is GOALS and write.manifest.goals == Goals()
            is_about_visits = not spec.users
            if not (model.record.has_probabilities and has_users) or is_unset:
                return None
            if is_about_visits and (write.nouns.is_text or not model.events):
                return None
            arguments = {"min_users": sources.MIN_STORED_USERS} if spec is SOURCES_OF_TOPICS else {}
            return single_part(
                partial(questions.ask, spec.name, arguments), of_events if is_about_visits else ""
            )
        if days := write.days_of(spec):
            parts = {
                f"{day} {stored_day.write}": day_part(spec.name, day) for day, stored_day in days.items()
            }
            return Content(parts, by_day=True)
        if folder := write.folder_of(spec):
            return Content({f"{folder} {version}": lambda: add_names(write.batches(spec))})
        return None

    contents = {spec.name: content(spec) for spec in published_places.published_tables()}
    return {name: rows for name, rows in contents.items() if rows}


def _add_labels_and_titles(
    batches: Iterable[pa.RecordBatch], labels: pa.Table, titles: pa.Table
) -> Iterator[pa.RecordBatch]:
    """Adds a column of labels for each column of topics, and one of titles for a column of pages."""
    ids = labels["topic"].combine_chunks()
    texts = labels["label"].combine_chunks()
    pages = titles["page"].combine_chunks()
    page_titles = titles["title"].combine_chunks()
    for batch in batches:
        for name in batch.schema.names:
            if name.endswith("topic") and "label" not in batch.schema.names:
                batch = batch.append_column(label_column(name), texts.take(pc.index_in(batch[name], ids)))
            elif name == "page":
                batch = batch.append_column("title", page_titles.take(pc.index_in(batch[name], pages)))
        yield batch
