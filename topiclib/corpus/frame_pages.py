"""The columns of pages that a user's frame of counts has beside each row, such as `title`.

Of a page's different texts or numbers, the one with the most views wins, and the smallest breaks a tie. A
list or a vector is taken from any row that has one, so it should be the same in all.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from topiclib.core.catalogue import PAGE_COLUMNS, PageColumn
from topiclib.core.errors import InputError
from topiclib.corpus.data import find_columns, plain_name
from topiclib.corpus.local import parse_ids

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def columns_in(frame: Any) -> Iterator[pa.Table]:
    """For each declared column that a pandas or Spark frame has, a table of `page` and that column."""
    present = set(map(plain_name, frame.columns))
    for column in PAGE_COLUMNS.values():
        if column.in_counts and column.name in present:
            yield _read_column(frame, column)


def _read_column(frame: Any, column: PageColumn) -> pa.Table:
    names = list(find_columns(frame.columns, ("page", column.name, "count")).values())
    roles = ["page", "value", "count"]
    try:
        if isinstance(frame, pd.DataFrame):
            rows = _choose_in_pandas(frame[names].set_axis(roles, axis="columns"), column.type)
            pages = rows["page"]
            values = pa.array(rows["value"]).cast(column.type)
        else:
            from topiclib.engines.spark.frames import to_arrow

            rows = to_arrow(_choose_on_spark(frame.select(*names).toDF(*roles), column.type))
            pages = rows["page"].to_pandas()
            values = rows["value"].cast(column.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        raise InputError(f"column '{column.name}' must hold values of the type {column.type}") from None
    return pa.table({"page": parse_ids(pages), column.name: values})


def _choose_in_pandas(rows: pd.DataFrame, value_type: pa.DataType) -> pd.DataFrame:
    """Picks one value for each page, from rows of page, value and count."""
    rows = rows.dropna()
    if pa.types.is_nested(value_type):
        return rows.drop_duplicates("page")
    if _is_text(value_type):
        rows = rows.assign(value=rows["value"].astype(str).str.strip())
        rows = rows[rows["value"] != ""]
    rows = rows.assign(count=pd.to_numeric(rows["count"]))
    votes = rows.groupby(["page", "value"], as_index=False)["count"].sum()
    return votes.sort_values("count", ascending=False, kind="stable").drop_duplicates("page")


def _choose_on_spark(rows: DataFrame, value_type: pa.DataType) -> DataFrame:
    """Picks one value for each page, from rows of page, value and count."""
    from pyspark.sql import functions as F

    rows = rows.dropna(subset=["page", "value"])
    if pa.types.is_nested(value_type):
        return rows.groupBy("page").agg(F.first("value").alias("value"))
    if _is_text(value_type):
        rows = rows.withColumn("value", F.trim(F.col("value").cast("string")))
        rows = rows.where(F.col("value") != "")
    votes = rows.groupBy("page", "value").agg((-F.sum("count")).alias("minus_views"))
    return votes.groupBy("page").agg(F.min(F.struct("minus_views", "value"))["value"].alias("value"))


def _is_text(value_type: pa.DataType) -> bool:
    return value_type in (pa.string(), pa.large_string())
