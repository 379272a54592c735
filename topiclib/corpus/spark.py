"""A corpus on Spark's executors. The driver holds the vocabulary and the plan of buckets, nothing more."""

from collections.abc import Mapping
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    DateType,
    FractionalType,
    IntegralType,
    LongType,
    NumericType,
    TimestampNTZType,
    TimestampType,
)

from topiclib.core.errors import InputError
from topiclib.core.settings import MAX_PAGES
from topiclib.core.settings.windows import Span, Window
from topiclib.corpus import events, page_table
from topiclib.corpus.blocks import PRUNED, Block
from topiclib.corpus.data import (
    BAD_VALUES,
    KEEP_ALL,
    MAX_COUNT,
    NO_VIEWS,
    CorpusData,
    Pruning,
    Vocabulary,
    find_columns,
)
from topiclib.corpus.layout import BUCKETS_PER_BLOCK, balance, block_count
from topiclib.engines import Blocks, LazyTable, Table
from topiclib.engines.spark.engines import engine_of, table_of_frame
from topiclib.engines.spark.frames import partition_by_index, to_arrow


def spark_corpus(counts: DataFrame, pruning: Pruning = KEEP_ALL, partitions: int | None = None) -> CorpusData:
    engine = engine_of(counts.sparkSession)
    vocabulary = pruning.fixed_vocabulary or _vocabulary(counts, pruning)
    totals = counts.select(F.count("*"), F.sum("count"), F.min("day"), F.max("day"))
    n_rows, views, first_day, last_day = totals.collect()[0]
    pages = page_table.names(vocabulary.pages)
    ids = engine.to_frame(pa.table({"page": pages, "id": pa.array(range(len(pages)), pa.int32())}))
    page_id = F.coalesce("id", F.lit(PRUNED)).alias("page")
    rows = counts.join(F.broadcast(ids), "page", "left").select("day", "user", page_id, "count")
    partitions = partitions or block_count(n_rows, engine.cores)
    build = partial(_build_blocks, counts, rows, partitions)
    pruned = views - int(vocabulary.views.sum())
    users = pa.int64() if counts.schema["user"].dataType == LongType() else pa.string()
    as_events = LazyTable(lambda: events.of_counts(table_of_frame(counts)))
    return CorpusData(
        vocabulary,
        first_day,
        last_day,
        table_of_frame(rows),
        build,
        partitions,
        pruning,
        pruned,
        users,
        as_events,
    )


def _build_blocks(
    counts: DataFrame, rows: DataFrame, partitions: int, window: Window | None
) -> Blocks[Block]:
    engine = engine_of(rows.sparkSession)
    bucket = F.pmod(F.xxhash64("user"), F.lit(partitions * BUCKETS_PER_BLOCK))
    keys = _window_number(window).alias("window"), bucket.alias("bucket")
    rows = rows.select("*", *keys)
    buckets = to_arrow(counts.groupBy(*keys).count())
    buckets = buckets.sort_by([("window", "ascending"), ("bucket", "ascending")])
    layout = balance(buckets["window"].to_numpy(), buckets["count"].to_numpy(), partitions)
    plan = buckets.select(["window", "bucket"]).append_column("block", pa.array(layout.blocks))
    planned = rows.join(F.broadcast(engine.to_frame(plan)), ["window", "bucket"])
    planned = partition_by_index(planned, layout.n_blocks, F.col("block")).select(
        "day", "user", "page", "count"
    )
    return Blocks.of_partitions(engine.from_frame(planned, layout.n_blocks), Block.from_rows)


def _window_number(window: Window | None) -> Column:
    if window is None:
        return F.lit(0)
    span = Span.from_window(window)
    since_1970 = (F.year("day") - 1970) * 12 + F.month("day") - 1 if span.in_months else F.unix_date("day")
    return F.floor((since_1970 + span.offset) / span.length)


def _vocabulary(counts: DataFrame, pruning: Pruning) -> Vocabulary:
    views = F.sum("count").alias("views")
    too_common = []
    if pruning.max_share < 1:
        pages = counts.groupBy("page").agg(views, F.count_distinct("user").alias("users"))
        common = F.col("users") > pruning.max_share * counts.select("user").distinct().count()
        too_common = sorted(to_arrow(pages.where(common).limit(MAX_PAGES))["page"].to_pylist())
        pages = pages.where(~common & (F.col("users") >= pruning.min_users)).drop("users")
    elif pruning.min_users > 1:
        pages = _pages_with_min_users(counts, pruning.min_users)
    else:
        pages = counts.groupBy("page").agg(views)
    if pruning.exclude:
        pages = pages.where(~F.col("page").isin(list(pruning.exclude)))
        too_common = sorted({*too_common, *pruning.exclude})
    if pruning.max_pages:
        pages = pages.orderBy(F.desc("views"), "page").limit(pruning.max_pages)
    selected = to_arrow(pages.limit(MAX_PAGES + 1))
    pruning.check_size(len(selected))
    selected = selected.sort_by([("views", "descending"), ("page", "ascending")])
    return Vocabulary(page_table.from_names(selected["page"]), selected["views"].to_numpy(), too_common)


def _pages_with_min_users(counts: DataFrame, min_users: int) -> DataFrame:
    """The page and views of each page that has at least `min_users` distinct users.

    Counting distinct users shuffles nearly every row. So each user sets one of 64 bits, and users are counted
    only for a page that has enough rows and too few bits.
    """
    views = F.sum("count").alias("views")
    bit = F.expr("shiftleft(1L, hash(user) & 63)")
    pages = counts.groupBy("page").agg(views, F.count("*").alias("rows"), F.bit_or(bit).alias("bits"))
    pages = pages.where(F.col("rows") >= min_users)
    has_enough_bits = F.bit_count("bits") >= min_users
    doubtful = counts.join(pages.where(~has_enough_bits).select("page"), "page", "semi")
    counted = doubtful.groupBy("page").agg(views, F.count_distinct("user").alias("users"))
    passed_by_bits = pages.where(has_enough_bits).select("page", "views")
    passed_by_count = counted.where(F.col("users") >= min_users).select("page", "views")
    return passed_by_bits.union(passed_by_count)


def rename_columns(frame: DataFrame, headers: Mapping[str, str | None]) -> DataFrame:
    """Gives each name to the column with its header, and a harmless name to every other column."""
    names = {header: name for name, header in headers.items()}
    return frame.toDF(*(names.get(header, f"other{i}") for i, header in enumerate(frame.columns)))


def validate_spark(frame: DataFrame) -> DataFrame:
    """A user's frame as day (date), user and page (whole numbers or text) and count (above 0)."""
    frame = rename_columns(frame, find_columns(frame.columns))
    has_name = F.lit(True) if _has_type(frame, "user", NumericType) else F.col("user").cast("string") != ""
    frame = frame.where(_is_present(frame, "user") & has_name)
    day = _parse_day(frame)
    count = F.expr("try_cast(count as double)")
    fractional = [name for name in ("user", "page") if _has_type(frame, name, FractionalType)]
    checks = frame.select(
        F.count_if(day.isNull()).alias("day"),
        F.count_if(~_is_present(frame, "page")).alias("page"),
        F.count_if(~(_is_whole(frame, "count") & (count >= 0))).alias("count"),
        F.count_if(count > 0).alias("rows"),
        *(F.every(_is_whole(frame, name)).alias(f"whole_{name}") for name in fractional),
    ).collect()[0]
    for column, message in BAD_VALUES.items():
        if checks[column]:
            raise InputError(message)
    if not checks["rows"]:
        raise InputError(NO_VIEWS)

    def ids(name: str) -> Column:
        is_integer = checks[f"whole_{name}"] if name in fractional else _has_type(frame, name, IntegralType)
        return F.col(name).cast("long" if is_integer else "string").alias(name)

    rows = frame.where(count > 0)
    return rows.select(day.alias("day"), ids("user"), ids("page"), count.cast("long").alias("count"))


def as_text_table(frame: DataFrame, names: Mapping[str, str | None]) -> Table:
    """Some of a user's columns as text, under other names. Whole numbers have no point; "" is null."""
    frame = rename_columns(frame, names)

    columns = {
        name: F.lit(None).cast("string") if names[name] is None else as_text(frame, name) for name in names
    }
    return table_of_frame(frame.select(*(column.alias(name) for name, column in columns.items())))


def visits_in_progress(frame: DataFrame, names: Mapping[str, str], if_missing: str) -> Table:
    """A row for each visit of a user's frame: visit, position, user, and its pages in the frame's order."""
    frame = rename_columns(frame, names)
    user = as_text(frame, "user") if "user" in names else F.lit(None).cast("string")
    position = F.monotonically_increasing_id().alias("position")
    views = frame.select("visit", position, user.alias("user"), as_text(frame, "page").alias("page"))
    if views.where(F.col("visit").isNull() | F.col("page").isNull()).take(1):
        raise InputError(if_missing)
    pages = F.sort_array(F.collect_list(F.struct("position", "page")))["page"].alias("pages")
    visits = views.groupBy("visit").agg(
        F.min("position").alias("position"), F.max("user").alias("user"), pages
    )
    return table_of_frame(visits)


def as_text(frame: DataFrame, name: str) -> Column:
    value = F.col(name).cast("string")
    if _has_type(frame, name, FractionalType):
        value = F.when(_is_whole(frame, name), F.col(name).cast("long").cast("string")).otherwise(value)
    return F.when(_is_present(frame, name) & (value != ""), value)


def _has_type(frame: DataFrame, name: str, *kinds: type) -> bool:
    """Tests a column's type, so that the slow cast to text is made only where it is needed."""
    return isinstance(frame.schema[name].dataType, kinds)


def _parse_day(frame: DataFrame) -> Column:
    if _has_type(frame, "day", DateType, TimestampType, TimestampNTZType):
        day = F.expr("try_cast(day as date)")
        return F.when(F.year(day).between(1, 9999), day)
    pattern = "^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]|$)"
    return F.expr(f"try_cast(regexp_extract(trim(string(day)), '{pattern}', 1) as date)")


def _is_present(frame: DataFrame, name: str) -> Column:
    return F.col(name).isNotNull() & (
        ~F.isnan(name) if _has_type(frame, name, FractionalType) else F.lit(True)
    )


def _is_whole(frame: DataFrame, name: str) -> Column:
    value = f"`{name}`" if _has_type(frame, name, NumericType) else f"string(`{name}`)"
    number = F.expr(f"try_cast({value} as double)")
    return F.coalesce((number % 1 == 0) & (F.abs(number) <= MAX_COUNT), F.lit(False))
