"""Finds what else came from some users, or from removed rows: other names, pages and titles.

Each search is a pass over a table, and brings only distinct values to the driver.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import PAGES, REQUESTS, STATES, TEXT, WAITING
from topiclib.core.spellings import caseless_key, without_tracking
from topiclib.corpus.merging import find_pages
from topiclib.engines import Table
from topiclib.fitted import saved
from topiclib.storage import corpora, erased
from topiclib.storage.traces import PartlyHashedSet, Traces
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Task = Callable[[pa.RecordBatch], Iterator[pa.RecordBatch]]
PageTitles = set[tuple[str, str]]  # pairs of a page and a title

_PAGES = pa.schema({"page": TEXT})
_VIEW_SCHEMA = pa.schema({"user": TEXT, "page": TEXT, "title": TEXT})


def distinct_rows(table: Table, task: Task, schema: pa.Schema) -> set[Any]:
    """The distinct rows that a task makes of a table, as tuples."""
    rows = table.map(task, schema)
    if rows.engine.is_local:
        parts = (pa.table(batch).group_by(schema.names).aggregate([]) for batch in rows.batches())
        return {row for part in parts for row in _tuples(part.select(schema.names))}
    from topiclib.engines.spark.frames import to_arrow

    return set(_tuples(to_arrow(rows.frame().distinct())))


def distinct_where(table: Table, key: str, values: Collection[Any], columns: Sequence[str]) -> set[Any]:
    """The distinct rows of some columns, where the `key` is among the values."""
    if not values:
        return set()
    value_set = pa.array(list(values), table.schema.field(key).type)
    schema = pa.schema([table.schema.field(name) for name in columns])
    needed = list(dict.fromkeys([key, *columns]))
    return distinct_rows(table.select(needed), partial(_matching_rows, key, value_set, schema), schema)


def other_names(workspace: Snapshot, names: Collection[str], spark: SparkSession | None) -> set[str]:
    """Other names of the same users: those at these addresses, and these documents' ids in other files."""
    if not workspace.has(REQUESTS):
        return set()
    requests = corpora.workspace_table(workspace, REQUESTS, spark)
    users = {user for (user,) in distinct_where(requests, "address", names, ["user"]) if user}
    document_sources = {source.id for source in workspace.sources() if source.id_prefix}
    if document_sources:
        users |= _same_documents(requests, names, document_sources)
    return users - set(names)


def _same_documents(requests: Table, documents: Collection[str], sources: set[str]) -> set[str]:
    """The ids that some documents have in other sources.

    Two equal documents of one file, or two that both count, are not the same one.
    """
    columns = ["line", "source", "user", "views"]
    originals: dict[int, set[tuple[str, bool]]] = {}
    for line, source, _, views in distinct_where(requests, "user", documents, columns):
        if line and source in sources:
            originals.setdefault(line, set()).add((source, views > 0))
    same_documents = set()
    for line, source, user, views in distinct_where(requests, "line", originals, columns):
        if not user or source not in sources:
            continue
        for original_source, original_counts in originals[line]:
            both_count = original_counts and views
            if source != original_source and not both_count:
                same_documents.add(user)
    return same_documents


def traces_of(
    workspace: Snapshot, users: Collection[str], published: Sequence[Table], spark: SparkSession | None
) -> Traces:
    """The users, with the pages that only they have opened and the titles that only they have given.

    Models and `published` tables of counts are searched too, since they may hold days that have expired.
    A page is no less private for a robot having fetched it.
    """
    key = erased.marking_key(workspace)
    forgotten = PartlyHashedSet(key, frozenset(users))
    requests = _requests(workspace, spark)
    in_requests = {
        row for table in requests for row in distinct_where(table, "user", users, ["page", "title"])
    }
    other_views = [*_views_in_states(workspace, spark), *published]
    in_other_views = {
        row for table in other_views for row in distinct_where(table, "user", users, ["page", "title"])
    }

    pages = {page for page, _ in in_requests | in_other_views if page}
    # A model may have the same pages under other spellings, which no request of these users has.
    keys = set(map(_merged_key, pages))
    model_pages = {page for page in _model_page_names(workspace) if _merged_key(page) in keys}
    pages |= model_pages
    for table in [*_requests_of_people(workspace, spark), *other_views]:
        if pages:
            task = partial(_pages_of_others, forgotten, set(map(_merged_key, pages)))
            opened = {page for (page,) in distinct_rows(table.select(["user", "page"]), task, _PAGES)}
            untracked = [page for page in pages & model_pages if page == without_tracking(page)]
            pages -= opened | set(find_pages(list(opened), untracked))
    titles = {(page, title) for page, title in in_requests if page and title}
    given = set(map(_merged_title_key, titles))
    titles |= {pair for pair in _model_titles(workspace) if _merged_title_key(pair) in given}
    stored_titles = in_other_views | _model_titles(workspace)
    titles |= {(page, title) for page, title in stored_titles if page in pages and title}
    return _build_traces(workspace, requests, forgotten, pages, titles)


def traces_of_removal(before: Snapshot, after: Snapshot, spark: SparkSession | None) -> Traces:
    """The stored models' titles that some request had before rows were removed, and that none has now."""
    titles = _model_titles(after)
    nobody = PartlyHashedSet(erased.marking_key(after))
    had_requests = titles & _titles_of_others(_requests(before, spark), nobody, titles)
    return _build_traces(after, _requests(after, spark), nobody, set(), had_requests)


def _build_traces(
    workspace: Snapshot, requests: list[Table], users: PartlyHashedSet, pages: set[str], titles: PageTitles
) -> Traces:
    """The traces of some users and pages, with those of the titles that no other user's request has."""
    of_others = _titles_of_others(requests, users, titles)
    lost = titles - of_others
    titles_in_use = {title for _, title in of_others}
    texts = [title for _, title in lost if title not in titles_in_use]
    texts += [_summary_line(page, title) for page, title in lost]
    staying = set()
    for page, title in _model_pages(workspace):
        if page not in pages:
            staying.add(page)
            if title and (page, title) not in lost:
                staying |= {title, _summary_line(page, title)}
    return Traces.of(users.key, users.clear, pages, lost, staying).with_texts(texts, staying)


def _summary_line(page: str, title: str) -> str:
    return f"{page}  {title}"


def _titles_of_others(requests: list[Table], users: PartlyHashedSet, titles: PageTitles) -> set[Any]:
    """The pairs that other users' requests have under any spelling of the page.

    It also has (None, title) where another page has the title.
    """
    if not titles:
        return set()
    texts = pa.array({title for _, title in titles}, TEXT)
    task = partial(_title_rows, users, texts, set(map(_merged_title_key, titles)))
    rows = {row for table in requests for row in distinct_rows(table, task, _VIEW_SCHEMA.remove(0))}
    return {(None, title) for _, title in rows} | {pair for pair in titles if _merged_title_key(pair) in rows}


def _merged_key(page: str) -> str:
    """What all the spellings have in common that a model may have merged with this one."""
    return caseless_key(without_tracking(page))


def _merged_title_key(pair: tuple[str, str]) -> tuple[str, str]:
    return _merged_key(pair[0]), pair[1]


def _requests(workspace: Snapshot, spark: SparkSession | None) -> list[Table]:
    """The columns user, page and title, if there are any requests."""
    if not workspace.has(REQUESTS):
        return []
    return [corpora.workspace_table(workspace, REQUESTS, spark).select(_VIEW_SCHEMA.names)]


def _requests_of_people(workspace: Snapshot, spark: SparkSession | None) -> Iterator[Table]:
    if workspace.has(REQUESTS):
        requests = corpora.workspace_table(workspace, REQUESTS, spark).select(["user", "page", "verdict"])
        yield requests.map(_without_robots, requests.schema)


def _views_in_states(workspace: Snapshot, spark: SparkSession | None) -> Iterator[Table]:
    """For each stored model, the pages that each user's state remembers."""
    for stored in workspace.manifest.models.values():
        fitted = saved.read(workspace.folder / stored.folder, spark)
        if STATES.name in fitted.tables:
            pages = fitted.table(PAGES.name).select(["page"]).arrow()["page"].combine_chunks().cast(TEXT)
            states = fitted.table(STATES.name).select(["user", "page_ids"])
            yield states.map(partial(_state_rows, pages), _VIEW_SCHEMA)


def _model_titles(workspace: Snapshot) -> PageTitles:
    return {(page, title) for page, title in _model_pages(workspace) if title}


def _model_pages(workspace: Snapshot) -> Iterator[tuple[Any, ...]]:
    """Each stored model's pages, with their titles or None."""
    for stored in workspace.manifest.models.values():
        yield from _tuples(saved.read(workspace.folder / stored.folder).pages(["title"]))


def _model_page_names(workspace: Snapshot) -> Iterator[str]:
    """Each stored model's pages, and those that wait to join it."""
    for stored in workspace.manifest.models.values():
        fitted = saved.read(workspace.folder / stored.folder)
        yield from fitted.page_names.to_pylist()
        if WAITING.name in fitted.tables:
            yield from fitted.table(WAITING.name).arrow()["page"].unique().to_pylist()


def _tuples(rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in rows.columns), strict=True)


# Tasks that run on the workers.


def _matching_rows(
    key: str, value_set: pa.Array, schema: pa.Schema, batch: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    yield batch.filter(pc.is_in(batch[key], value_set)).select(schema.names).cast(schema)


def _without_robots(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    is_robot = pc.starts_with(batch["verdict"].cast(TEXT), "robot").fill_null(False)
    yield batch.filter(pc.invert(is_robot))


def _pages_of_others(
    users: PartlyHashedSet, keys: set[str], batch: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    pages = batch["page"].filter(~users.mask(batch["user"])).unique().drop_null().to_pylist()
    yield pa.record_batch([[page for page in pages if _merged_key(page) in keys]], schema=_PAGES)


def _title_rows(
    users: PartlyHashedSet, texts: pa.Array, keys: PageTitles, batch: pa.RecordBatch
) -> Iterator[pa.RecordBatch]:
    rows = batch.filter(np.array(pc.is_in(batch["title"], texts), bool) & ~users.mask(batch["user"]))
    distinct = pa.table(rows).group_by(["page", "title"]).aggregate([]).select(["page", "title"])
    pairs = [(page and _merged_key(page), title) for page, title in _tuples(distinct)]
    pages = [page if (page, title) in keys else None for page, title in pairs]
    yield pa.record_batch([pages, [title for _, title in pairs]], schema=_VIEW_SCHEMA.remove(0))


def _state_rows(pages: pa.Array, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    users = batch["user"].cast(TEXT).take(pc.list_parent_indices(batch["page_ids"]))
    opened = pages.take(batch["page_ids"].flatten())
    yield pa.record_batch([users, opened, pa.nulls(len(users), TEXT)], schema=_VIEW_SCHEMA)
