"""A corpus in this process's memory."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_float_dtype, is_integer_dtype, is_numeric_dtype

from topiclib.corpus.base import (
    BAD_VALUES,
    KEEP_ALL,
    MAX_COUNT,
    NO_VIEWS,
    Corpus,
    Pruning,
    Vocabulary,
    find_columns,
)
from topiclib.corpus.blocks import PRUNED, Block
from topiclib.corpus.layout import BUCKETS_PER_BLOCK, Window, balance, block_count, window_starts
from topiclib.corpus.sampling import hash_users
from topiclib.engines.local import LocalEngine, LocalTable, cores
from topiclib.errors import InputError

MIN_THREAD_NON_ZEROS = 10_000  # below this, starting a thread costs more than it saves


class LocalCorpus(Corpus):
    def __init__(self, counts: pa.Table, pruning: Pruning = KEEP_ALL, partitions: int | None = None) -> None:
        super().__init__()
        self._vocabulary = pruning.given or _vocabulary(counts, pruning)
        self._pruned_views = pc.sum(counts["count"]).as_py() - int(self._vocabulary.views.sum())
        self._user_type = counts["user"].type
        self._days = (pc.min(counts["day"]).as_py(), pc.max(counts["day"]).as_py())
        page = pc.index_in(counts["page"], self._vocabulary.pages).fill_null(PRUNED)
        self._rows = counts.select(["day", "user", "count"]).append_column("page", page)
        self._table, self._pruning = LocalTable.of(self._rows), pruning
        threads = min(cores(), 1 + len(counts) // MIN_THREAD_NON_ZEROS)
        self._partitions = partitions or block_count(len(counts), threads)

    def _build(self, window: Window | None) -> LocalEngine[Block]:
        rows, n_buckets = self._rows, self._partitions * BUCKETS_PER_BLOCK
        users = rows["user"].combine_chunks().dictionary_encode()
        user_bucket = (hash_users(users.dictionary) % n_buckets).astype(np.int64)[users.indices.to_numpy()]
        windows = window_starts(rows["day"].cast(pa.int32()).to_numpy().astype(np.int64), window)
        bucket, keys = pd.factorize(windows * n_buckets + user_bucket, sort=True)
        non_zeros = np.bincount(bucket, rows["page"].to_numpy() != PRUNED)
        layout = balance(keys // n_buckets, non_zeros + 1, self._partitions)
        block = layout.blocks[bucket]
        positions = np.split(np.argsort(block, kind="stable"), np.cumsum(np.bincount(block))[:-1])
        return LocalEngine(positions).map(lambda members: Block.from_rows(rows.take(members)))


def _vocabulary(counts: pa.Table, pruning: Pruning) -> Vocabulary:
    too_common = []
    if pruning.min_users > 1 or pruning.max_share < 1:
        pages = counts.group_by("page").aggregate([("count", "sum"), ("user", "count_distinct")])
        users, most = pc.field("user_count_distinct"), pruning.max_share * len(pc.unique(counts["user"]))
        too_common = sorted(pages.filter(users > most)["page"].to_pylist())
        pages = pages.filter((users >= pruning.min_users) & (users <= most))
    else:
        pages = counts.group_by("page").aggregate([("count", "sum")])
    pruning.check_size(min(len(pages), pruning.max_pages or len(pages)))
    pages = pages.sort_by([("count_sum", "descending"), ("page", "ascending")]).slice(0, pruning.max_pages)
    return Vocabulary(pages["page"].combine_chunks(), pages["count_sum"].to_numpy(), too_common)


def checked_pandas(frame: pd.DataFrame) -> pa.Table:
    """A user's frame as day (date), user and page (whole numbers or text) and count (above 0)."""
    names = find_columns(frame.columns)
    frame = frame[list(names.values())].set_axis(list(names), axis="columns")
    frame = frame[frame["user"].notna() & ~frame["user"].isin([""])]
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
    return pa.table({**columns, "count": count.astype(np.int64)}).filter(count > 0)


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
    return pa.array(days.to_numpy("datetime64[D]")[position])


def checked_ids(values: pd.Series) -> pa.Array:
    """Whole numbers stay numbers, also where a missing value has made floats of them. The rest is text."""
    values = values.astype(values.cat.categories.dtype) if values.dtype == "category" else values
    whole = is_float_dtype(values) and ((values % 1 == 0) & (values.abs() <= MAX_COUNT)).all()
    if whole or (is_integer_dtype(values) and (values < 2**63).all()):
        return pa.array(values.to_numpy(np.int64))
    return pa.array(values.astype(str)).cast(pa.string())
