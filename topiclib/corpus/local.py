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
from topiclib.corpus import page_table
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
from topiclib.engines import Blocks, Table
from topiclib.engines.local import threads_for


def local_corpus(counts: pa.Table, pruning: Pruning = KEEP_ALL, partitions: int | None = None) -> CorpusData:
    vocabulary = pruning.given or _vocabulary(counts, pruning)
    page = pc.index_in(counts["page"], page_table.names(vocabulary.pages)).fill_null(PRUNED)
    rows = counts.select(["day", "user", "count"]).append_column("page", page)
    partitions = partitions or block_count(len(counts), threads_for(len(counts)))
    first_day, last_day = pc.min_max(counts["day"]).as_py().values()
    pruned = pc.sum(counts["count"]).as_py() - int(vocabulary.views.sum())
    build = _Builder(rows, partitions)
    users = counts["user"].type
    return CorpusData(
        vocabulary, first_day, last_day, Table.of(rows), build, partitions, pruning, pruned, users
    )


@dataclass
class _Builder:
    rows: pa.Table
    partitions: int

    def __call__(self, window: Window | None) -> Blocks[Block]:
        """Cuts runs of users, in order of name. Without a window they share the memory of one block."""
        whole = self.whole
        parts = [whole]
        starts = window_starts(whole.days, window)
        if window:
            parts = [whole.take_days(starts == start) for start in np.unique(starts)]
        shares = (self.partitions * _work(part)[-1] / _work(whole)[-1] for part in parts)
        return Blocks.of([block for pair in zip(parts, shares, strict=True) for block in _cut(*pair)])

    @cached_property
    def whole(self) -> Block:
        return Block.from_rows(self.rows)


def _work(block: Block) -> np.ndarray:
    """(users + 1,) the non-zeros and documents before each."""
    return block.documents.starts[block.user_starts] + block.user_starts


def _cut(block: Block, share: float) -> list[Block]:
    """A user goes to the part in which the middle of their work falls."""
    work = _work(block)
    ends = np.linspace(0, work[-1], max(round(share), 1) + 1)
    cuts = np.unique(np.searchsorted((work[:-1] + work[1:]) / 2, ends))
    return [block.between_users(*pair) for pair in pairwise(cuts)]


def _vocabulary(counts: pa.Table, pruning: Pruning) -> Vocabulary:
    too_common = []
    if pruning.min_users > 1 or pruning.max_share < 1:
        pages = counts.group_by("page").aggregate([("count", "sum"), ("user", "count_distinct")])
        users = pc.field("user_count_distinct")
        most = pruning.max_share * len(pc.unique(counts["user"]))
        too_common = sorted(pages.filter(users > most)["page"].to_pylist())
        pages = pages.filter((users >= pruning.min_users) & (users <= most))
    else:
        pages = counts.group_by("page").aggregate([("count", "sum")])
    if pruning.exclude:
        pages = pages.filter(pc.invert(pc.is_in(pages["page"], pa.array(pruning.exclude))))
        too_common = sorted({*too_common, *pruning.exclude})
    pruning.check_size(min(len(pages), pruning.max_pages or len(pages)))
    pages = pages.sort_by([("count_sum", "descending"), ("page", "ascending")]).slice(0, pruning.max_pages)
    return Vocabulary(page_table.from_names(pages["page"]), pages["count_sum"].to_numpy(), too_common)


def checked_pandas(frame: pd.DataFrame) -> pa.Table:
    """A user's frame as day (date), user and page (whole numbers or text) and count (above 0)."""
    names = find_columns(frame.columns)
    frame = frame[list(names.values())].set_axis(list(names), axis="columns")
    if (nobody := frame["user"].isna() | (frame["user"] == "")).any():
        frame = frame[~nobody]
    count = pd.to_numeric(frame["count"], errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not ((count >= 0) & (count <= MAX_COUNT) & (count == np.floor(count))).all():
        raise InputError(BAD_VALUES["count"])
    if frame["page"].isna().any():
        raise InputError(BAD_VALUES["page"])
    if not count.any():
        raise InputError(NO_VIEWS)
    columns = {
        "day": checked_days(frame["day"]),
        "user": checked_ids(frame["user"]),
        "page": checked_ids(frame["page"]),
    }
    table = pa.table({**columns, "count": count.astype(np.int64)})
    return table if count.all() else table.filter(count > 0)


def checked_keys(frame: Any) -> pa.Table:
    """The day, user and page of each row of a pandas or Spark frame, in order. A missing user is ""."""
    if not hasattr(frame, "columns"):
        raise InputError(f"expected a frame with the columns day, user and page, not {type(frame).__name__}")
    names = find_columns(frame.columns, ("day", "user", "page"))
    if not isinstance(frame, pd.DataFrame):
        columns = {own: frame[own] for own in names.values()}
        columns[names["day"]] = frame[names["day"]].cast("string")  # in the session's zone, as in a corpus
        frame = frame.select(*(column.alias(own) for own, column in columns.items())).toArrow().to_pandas()
    keys = {"day": checked_days(frame[names["day"]]) if len(frame) else pa.array([], pa.date32())}
    for name in ("user", "page"):
        values = frame[names[name]]
        present = checked_ids(values.dropna()).cast(pa.string())
        places = pa.array(np.cumsum(values.notna().to_numpy()) - 1, mask=values.isna().to_numpy())
        keys[name] = present.take(places).fill_null("")
    return pa.table(keys)


def checked_days(values: pd.Series) -> pa.Array:
    """Each value's date as it is written, in its own zone."""
    position, distinct = pd.factorize(values)
    text = pd.Series(distinct.astype(str)).str.strip().str.extract(r"^(\d{4}-\d\d-\d\d)(?:[T ]|$)")[0]
    days = pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")
    if is_numeric_dtype(values) or (position < 0).any() or days.isna().any():
        raise InputError(BAD_VALUES["day"])
    return pa.array(
        pa.array(days.to_numpy("datetime64[D]")).view(pa.int32()).to_numpy()[position], pa.date32()
    )


def checked_ids(values: pd.Series) -> pa.Array:
    """Whole numbers stay numbers, also where a missing value has made floats of them. The rest is text."""
    values = values.astype(values.cat.categories.dtype) if values.dtype == "category" else values
    whole = is_float_dtype(values) and ((values % 1 == 0) & (values.abs() <= MAX_COUNT)).all()
    if whole or (is_integer_dtype(values) and (values < 2**63).all()):
        return pa.array(values.to_numpy(np.int64, copy=True))  # the caller may change the frame
    return pa.array(values.astype(str)).cast(pa.string())
