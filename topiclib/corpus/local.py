"""A corpus in this process's memory."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_float_dtype, is_integer_dtype, is_numeric_dtype

from topiclib.core.errors import InputError
from topiclib.core.settings.windows import Window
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
from topiclib.corpus.dates import window_starts
from topiclib.corpus.layout import block_count
from topiclib.engines import Blocks, LazyTable, Table
from topiclib.engines.local import threads_for


def local_corpus(counts: pa.Table, pruning: Pruning = KEEP_ALL, partitions: int | None = None) -> CorpusData:
    vocabulary = pruning.fixed_vocabulary or _vocabulary(counts, pruning)
    page = pc.index_in(counts["page"], page_table.names(vocabulary.pages)).fill_null(PRUNED)
    rows = counts.select(["day", "user", "count"]).append_column("page", page)
    partitions = partitions or block_count(len(counts), threads_for(len(counts)))
    first_day, last_day = pc.min_max(counts["day"]).as_py().values()
    pruned = pc.sum(counts["count"]).as_py() - int(vocabulary.views.sum())
    build = _BlockBuilder(rows, partitions)
    users = counts["user"].type
    as_events = LazyTable(lambda: events.of_counts(Table.of(counts)))
    return CorpusData(
        vocabulary, first_day, last_day, Table.of(rows), build, partitions, pruning, pruned, users, as_events
    )


@dataclass
class _BlockBuilder:
    rows: pa.Table
    partitions: int

    def __call__(self, window: Window | None) -> Blocks[Block]:
        """Splits users into ranges, in order of name. Without a window, the blocks share their memory."""
        parts = [self.all_users]
        if window:
            starts = window_starts(self.all_users.days, window)
            parts = [self.all_users.take_days(starts == start) for start in np.unique(starts)]
        total_work = _cumulative_work(self.all_users)[-1]
        blocks = []
        for part in parts:
            blocks += _split_users(part, self.partitions * _cumulative_work(part)[-1] / total_work)
        return Blocks.of(blocks)

    @cached_property
    def all_users(self) -> Block:
        return Block.from_rows(self.rows)


def _cumulative_work(block: Block) -> np.ndarray:
    """(users + 1,) the number of non-zeros and documents that come before each user."""
    return block.documents.starts[block.user_starts] + block.user_starts


def _split_users(block: Block, share: float) -> list[Block]:
    """Splits a block into about `share` parts of equal work. A user goes where their midpoint falls."""
    work = _cumulative_work(block)
    ends = np.linspace(0, work[-1], max(round(share), 1) + 1)
    cuts = np.unique(np.searchsorted((work[:-1] + work[1:]) / 2, ends))
    return [block.between_users(*pair) for pair in pairwise(cuts)]


def _vocabulary(counts: pa.Table, pruning: Pruning) -> Vocabulary:
    too_common = []
    if pruning.min_users > 1 or pruning.max_share < 1:
        pages = counts.group_by("page").aggregate([("count", "sum"), ("user", "count_distinct")])
        users = pc.field("user_count_distinct")
        max_users = pruning.max_share * len(pc.unique(counts["user"]))
        too_common = sorted(pages.filter(users > max_users)["page"].to_pylist())
        pages = pages.filter((users >= pruning.min_users) & (users <= max_users))
    else:
        pages = counts.group_by("page").aggregate([("count", "sum")])
    if pruning.exclude:
        pages = pages.filter(pc.invert(pc.is_in(pages["page"], pa.array(pruning.exclude))))
        too_common = sorted({*too_common, *pruning.exclude})
    pruning.check_size(min(len(pages), pruning.max_pages or len(pages)))
    pages = pages.sort_by([("count_sum", "descending"), ("page", "ascending")]).slice(0, pruning.max_pages)
    return Vocabulary(page_table.from_names(pages["page"]), pages["count_sum"].to_numpy(), too_common)


def validate_pandas(frame: pd.DataFrame) -> pa.Table:
    """A user's frame as day (date), user and page (whole numbers or text) and count (above 0)."""
    names = find_columns(frame.columns)
    frame = frame[list(names.values())].set_axis(list(names), axis="columns")
    is_anonymous = frame["user"].isna() | (frame["user"] == "")
    if is_anonymous.any():
        frame = frame[~is_anonymous]
    count = pd.to_numeric(frame["count"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not ((count >= 0) & (count <= MAX_COUNT) & (count == np.floor(count))).all():
        raise InputError(BAD_VALUES["count"])
    if frame["page"].isna().any():
        raise InputError(BAD_VALUES["page"])
    if not count.any():
        raise InputError(NO_VIEWS)
    columns = {
        "day": parse_days(frame["day"]),
        "user": parse_ids(frame["user"]),
        "page": parse_ids(frame["page"]),
    }
    table = pa.table({**columns, "count": count.astype(np.int64)})
    return table if count.all() else table.filter(count > 0)


def validate_keys(frame: Any) -> pa.Table:
    """The day, user and page of each row of a pandas or Spark frame, in order. A missing user is ""."""
    if not hasattr(frame, "columns"):
        raise InputError(f"expected a frame with the columns day, user and page, not {type(frame).__name__}")
    names = find_columns(frame.columns, ("day", "user", "page"))
    if not isinstance(frame, pd.DataFrame):
        columns = {header: frame[header] for header in names.values()}
        columns[names["day"]] = frame[names["day"]].cast("string")  # in the session's zone, as in a corpus
        frame = (
            frame.select(*(column.alias(header) for header, column in columns.items())).toArrow().to_pandas()
        )
    keys = {"day": parse_days(frame[names["day"]]) if len(frame) else pa.array([], pa.date32())}
    for name in ("user", "page"):
        values = frame[names[name]]
        present = parse_ids(values.dropna()).cast(pa.string())
        indices = pa.array(np.cumsum(values.notna().to_numpy()) - 1, mask=values.isna().to_numpy())
        keys[name] = present.take(indices).fill_null("")
    return pa.table(keys)


def parse_days(values: pd.Series) -> pa.Array:
    """Each value's date as it is written, in its own zone."""
    codes, distinct = pd.factorize(values)
    text = pd.Series(distinct.astype(str)).str.strip().str.extract(r"^(\d{4}-\d\d-\d\d)(?:[T ]|$)")[0]
    days = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    if is_numeric_dtype(values) or (codes < 0).any() or days.isna().any():
        raise InputError(BAD_VALUES["day"])
    day_numbers = pa.array(days.to_numpy("datetime64[D]")).view(pa.int32()).to_numpy()
    return pa.array(day_numbers[codes], pa.date32())


def parse_ids(values: pd.Series) -> pa.Array:
    """Whole numbers stay numbers, also where a missing value has made floats of them. The rest is text."""
    values = values.astype(values.cat.categories.dtype) if values.dtype == "category" else values
    holds_whole_floats = is_float_dtype(values) and ((values % 1 == 0) & (values.abs() <= MAX_COUNT)).all()
    fits_int64 = is_integer_dtype(values) and (values.empty or int(values.max()) < 2**63)
    if holds_whole_floats or fits_int64:
        return pa.array(values.to_numpy(np.int64, copy=True))  # the caller may change the frame
    return pa.table([values.astype(str)], ["id"])["id"].cast(pa.string()).combine_chunks()
