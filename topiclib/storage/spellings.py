"""Gives each page and each user one name in a workspace's counts, which keep the spellings of the input."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core.catalogue import COUNTS, TEXT, TITLES
from topiclib.core.settings import MAX_PAGES
from topiclib.core.spellings import FLOAT_ID, caseless_key, without_tracking
from topiclib.corpus import merging
from topiclib.corpus.merging import Spelling
from topiclib.engines import Table
from topiclib.files import parquet
from topiclib.storage.workspace import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

EVIDENCE_DAYS = 60  # the latest, from which an update learns how the site treats case

_KEYED = pa.schema({"page": TEXT, "views": pa.int64(), "plain": TEXT, "key": TEXT})


class PageNames(NamedTuple):
    """How some days' pages are merged."""

    renames: Mapping[str, str]  # from a spelling to its page's name, where they differ
    titles: Mapping[str, str]  # of the merged pages, by name


def page_names(
    workspace: Snapshot,
    days: Sequence[dt.date],
    spark: SparkSession | None,
    kept_parameters: Collection[str],
    known: Sequence[str] = (),
) -> PageNames:
    """Merges the spellings of some days.

    Args:
        workspace: Has the counts and the titles.
        days: The days whose pages are to be named.
        spark: With a session, only the spellings that may be merged come to the driver.
        kept_parameters: Parameters that are part of a name, even if they usually track.
        known: The pages of a model that is to learn these days. They keep their names.
    """
    read = partial(_ambiguous_spellings, workspace, spark=spark, kept_parameters=kept_parameters)
    spellings, logged_as = read(days, known=known)

    def latest_spellings() -> list[Spelling]:
        latest = sorted(day for day in workspace.manifest.days if day <= max(days))[-EVIDENCE_DAYS:]
        return read(latest, known=known)[0]

    known_pages = set(known)
    renames: dict[str, str] = {}
    titles = {}
    for page in merging.merge(spellings, latest_spellings if known else None):
        logged = [name for spelling in page for name in logged_as[spelling.name]]
        name = page[0].name
        if page[0].is_known and name not in known_pages:  # the model has it with tracking parameters
            name = next(filter(known_pages.__contains__, logged))
        renames |= {other: name for other in logged if other != name and other not in known_pages}
        if title := next((spelling.title for spelling in page if spelling.title), None):
            titles[name] = title
    return PageNames(renames, titles)


def _ambiguous_spellings(
    workspace: Snapshot,
    days: Sequence[dt.date],
    known: Sequence[str],
    spark: SparkSession | None,
    kept_parameters: Collection[str],
) -> tuple[list[Spelling], dict[str, list[str]]]:
    """The spellings that may share a page, without tracking, and the logged names behind each."""
    add_keys = partial(_add_keys, kept_parameters)
    unviewed = pa.table({"page": pa.array(known, TEXT), "views": pa.repeat(0, len(known))})
    if spark:
        rows = _ambiguous_on_spark(workspace.daily_frame(spark, COUNTS.name, days), unviewed, add_keys)
    else:
        rows = _ambiguous_in_process(workspace.daily_batches(COUNTS.name, days), unviewed, add_keys)
    rows = rows.sort_by([("views", "descending"), ("page", "ascending")]).slice(0, MAX_PAGES)
    titles = _titles(workspace, rows["page"].combine_chunks())
    position = {page: index for index, page in enumerate(known)} if len(rows) else {}

    views = Counter[str]()
    logged_as: dict[str, list[str]] = {}
    for row in sorted(rows.to_pylist(), key=lambda row: position.get(row["page"], len(known))):
        views[row["plain"]] += row["views"]
        logged_as.setdefault(row["plain"], []).append(row["page"])
    spellings = [
        Spelling(plain, views[plain], next(filter(None, map(titles.get, names)), None), names[0] in position)
        for plain, names in logged_as.items()
    ]
    return spellings, logged_as


def _ambiguous_in_process(
    counts: Iterator[pa.RecordBatch], unviewed: pa.Table, add_keys: Callable[..., Iterator[pa.RecordBatch]]
) -> pa.Table:
    parts = [
        pa.table([batch["page"], batch["count"]], ["page", "views"]).cast(unviewed.schema) for batch in counts
    ]
    totals = pa.concat_tables([unviewed, *parts]).group_by("page").aggregate([("views", "sum")])
    rows = Table.of(totals.rename_columns({"views_sum": "views"})).map(add_keys, _KEYED).arrow()
    sizes = rows.group_by("key").aggregate([([], "count_all")])
    shared = sizes.filter(pc.field("count_all") > 1)["key"].combine_chunks()
    return rows.filter(pc.or_(pc.is_in(rows["key"], shared), pc.not_equal(rows["page"], rows["plain"])))


def _ambiguous_on_spark(
    counts: DataFrame, unviewed: pa.Table, add_keys: Callable[..., Iterator[pa.RecordBatch]]
) -> pa.Table:
    from pyspark.sql import Window
    from pyspark.sql import functions as F

    from topiclib.engines.spark.engines import engine_of, table_of_frame
    from topiclib.engines.spark.frames import to_arrow

    views = counts.select("page", F.col("count").alias("views"))
    if len(unviewed):
        views = views.union(engine_of(counts.sparkSession).to_frame(unviewed))
    totals = views.groupBy("page").agg(F.sum("views").alias("views"))
    rows = table_of_frame(totals).map(add_keys, _KEYED).frame()
    rows = rows.withColumn("size", F.count("*").over(Window.partitionBy("key")))
    rows = rows.where((F.col("size") > 1) | (F.col("page") != F.col("plain"))).drop("size")
    return to_arrow(rows.orderBy(F.desc("views"), "page").limit(MAX_PAGES))


def _titles(workspace: Snapshot, pages: pa.Array) -> dict[str, str]:
    folder = workspace.folder_of(TITLES)
    if not folder or not len(pages):
        return {}
    batches = parquet.batches_with_keys(folder, "page", pages, ["page", "title"])
    return {row["page"]: row["title"] for batch in batches for row in batch.to_pylist()}


def rename_in_process(counts: pa.Table, renames: Mapping[str, str], model_users: Table | None) -> pa.Table:
    """The counts with their pages renamed, and with plain ids but where the model has only a float's."""
    counts = _rename(with_plain_ids(counts), "page", renames)
    if model_users:
        floats = model_users.select(["user"]).map(_float_ids, pa.schema({"user": TEXT})).arrow()
        if len(floats):
            plain = with_plain_ids(floats)["user"].combine_chunks()
            in_both = set(model_users.select(["user"]).of_users(plain)["user"].to_pylist())
            pairs = zip(plain.to_pylist(), floats["user"].to_pylist(), strict=True)
            counts = _rename(counts, "user", {new: old for new, old in pairs if new not in in_both})
    return counts


def rename_on_spark(counts: DataFrame, renames: Mapping[str, str], model_users: Table | None) -> DataFrame:
    """As `rename_in_process`."""
    from pyspark.sql import functions as F

    from topiclib.engines.spark.engines import engine_of

    def rename(rows: DataFrame, column: str, names: DataFrame) -> DataFrame:
        joined = rows.join(names, column, "left")
        return joined.withColumn(column, F.coalesce("renamed", column)).select(*rows.columns)

    engine = engine_of(counts.sparkSession)
    plain_id = F.when(F.col("user").endswith(".0"), F.regexp_replace("user", FLOAT_ID, "$1")).otherwise(
        F.col("user")
    )
    counts = counts.withColumn("user", plain_id)
    if renames:
        names = engine.to_frame(pa.table({"page": list(renames), "renamed": list(renames.values())}))
        counts = rename(counts, "page", F.broadcast(names))
    if model_users:
        users = model_users.select(["user"]).to_engine(engine).frame()
        floats = users.where(F.col("user").rlike(FLOAT_ID))
        if floats.take(1):
            names = floats.select(plain_id.alias("user"), F.col("user").alias("renamed"))
            counts = rename(counts, "user", names.join(users, "user", "anti"))
    return counts


def with_plain_ids(rows: pa.Table) -> pa.Table:
    """The rows with 15769 in place of 15769.0 in their column `user`."""
    users = rows["user"]
    if not pc.any(pc.ends_with(users, ".0")).as_py():
        return rows
    plain = pc.replace_substring_regex(users, FLOAT_ID, r"\1")
    return rows.set_column(rows.schema.get_field_index("user"), "user", plain)


def _rename(rows: pa.Table, column: str, renames: Mapping[str, str]) -> pa.Table:
    if not renames:
        return rows
    names = rows[column]
    old = pa.array(renames, names.type)
    new = pa.array(renames.values(), names.type)
    renamed = pc.coalesce(new.take(pc.index_in(names, old)), names)
    return rows.set_column(rows.schema.get_field_index(column), column, renamed)


# Tasks that run on the workers.


def plain_id_rows(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    yield from with_plain_ids(pa.table(batch)).cast(batch.schema).to_batches()


def user_spellings(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """The batch's users, and the other spelling of each whose id is a whole number."""
    plain = with_plain_ids(pa.table({"user": batch["user"].unique()}))["user"].combine_chunks()
    yield pa.record_batch({"user": plain})
    yield from _float_ids(pa.record_batch({"user": pc.binary_join_element_wise(plain, "0", ".")}))


def _float_ids(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    users = batch["user"].cast(TEXT)
    yield pa.record_batch({"user": users.filter(pc.match_substring_regex(users, FLOAT_ID))})


def _add_keys(kept_parameters: Collection[str], batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    plain = [without_tracking(page, kept_parameters) for page in batch["page"].to_pylist()]
    columns = [batch["page"], batch["views"], plain, list(map(caseless_key, plain))]
    yield pa.record_batch(columns, schema=_KEYED)
