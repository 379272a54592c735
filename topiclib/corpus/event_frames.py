"""Reads a user's frame of events: as a frame of counts for the corpus, and as the events behind it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from topiclib.core.errors import InputError
from topiclib.corpus import events
from topiclib.corpus.data import find_columns, plain_name
from topiclib.corpus.local import parse_ids
from topiclib.corpus.side_tables import as_text
from topiclib.engines import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

REQUIRED = ("time", "user", "page")
OPTIONAL = ("title", "referrer", "event", "count")
MAX_EVENT_NAMES = 10_000

_BAD_TIMES = "column 'time' must hold times, or text such as 2025-03-01 14:30:00, and none may be missing"
_TIME = r"^\s*([0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{1,2}:[0-9:.]+)?)\s*(?:Z|UTC|[+-][0-9:]+)?\s*$"


def _columns(frame: Any) -> dict[str, Any]:
    present = set(map(plain_name, frame.columns))
    return find_columns(frame.columns, [*REQUIRED, *filter(present.__contains__, OPTIONAL)])


class PandasEvents:
    def __init__(self, frame: pd.DataFrame) -> None:
        names = _columns(frame)
        rows = frame[list(names.values())].set_axis(list(names), axis="columns").dropna(how="all")
        rows = rows[rows["user"].notna() & (rows["user"] != "")]
        self._rows = rows.assign(time=_parse_times(rows["time"]), count=rows.get("count", 1))
        self._is_view = np.ones(len(rows), bool)
        if "event" in rows and (views := events.view_names(list(map(str, rows["event"].dropna().unique())))):
            self._is_view = rows["event"].isin(views).to_numpy()

    def counts(self) -> pd.DataFrame:
        return (
            self._rows[self._is_view]
            .rename(columns={"time": "day"})
            .assign(day=lambda rows: rows["day"].dt.normalize())
        )

    def table(self, user_type: pa.DataType) -> Table:
        rows = self._rows
        users = parse_ids(rows["user"])
        columns = {
            "day": pa.array(rows["time"].to_numpy("datetime64[D]")),
            "user": users.cast(user_type) if user_type == pa.string() else users,
            "views": pd.to_numeric(rows["count"], errors="coerce").where(self._is_view, 0).to_numpy(np.int64),
            "time": rows["time"].to_numpy("datetime64[us]").view(np.int64),
            "order": np.arange(len(rows)),
        }
        texts = {name: as_text(rows[name]) for name in ("page", "event", "referrer") if name in rows}
        return events.of_referrers(Table.of(pa.table(columns | texts)))


def _parse_times(values: pd.Series) -> pd.Series:
    """Each time as it is written, on the clock of its own zone."""
    if is_datetime64_any_dtype(values):
        times = values.dt.tz_localize(None)
    else:
        times = pd.to_datetime(values.astype(str).str.extract(_TIME)[0], format="ISO8601", errors="coerce")
    if times.isna().any() or (is_numeric_dtype(values) and len(values)):
        raise InputError(_BAD_TIMES)
    return times


class SparkEvents:
    def __init__(self, frame: DataFrame) -> None:
        from pyspark.sql import functions as F

        from topiclib.corpus.spark import rename_columns

        names = _columns(frame)
        rows = rename_columns(frame, names).select(*names, F.monotonically_increasing_id().alias("order"))
        rows = rows.dropna(subset="user").where(F.col("user").cast("string") != "")
        rows = rows.withColumn("time", F.regexp_extract(F.col("time").cast("string"), _TIME, 1))
        rows = rows.withColumn("time", F.expr("try_cast(time as timestamp_ntz)"))
        if rows.where(F.col("time").isNull()).take(1):
            raise InputError(_BAD_TIMES)
        is_view = F.lit(True)
        if "event" in rows.columns:
            rows = rows.withColumn("event", F.col("event").cast("string"))
            distinct = rows.select("event").dropna().distinct().take(MAX_EVENT_NAMES)
            if views := events.view_names([row["event"] for row in distinct]):
                is_view = F.col("event").isin(views)
        if "count" not in rows.columns:
            rows = rows.withColumn("count", F.lit(1))
        self._rows = rows.withColumn("day", F.col("time").cast("date"))
        self._is_view = is_view

    def counts(self) -> DataFrame:
        return self._rows.where(self._is_view)

    def table(self, user_type: pa.DataType) -> Table:
        from pyspark.sql import functions as F

        from topiclib.corpus.spark import as_text
        from topiclib.engines.spark.engines import table_of_frame

        rows = self._rows
        columns = [
            F.col("user").cast("string" if user_type == pa.string() else "long").alias("user"),
            F.when(self._is_view, F.col("count").cast("long")).otherwise(0).alias("views"),
            F.expr("timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01 00:00:00', time)").alias("time"),
            *(
                as_text(rows, name).alias(name)
                for name in ("page", "event", "referrer")
                if name in rows.columns
            ),
        ]
        return events.of_referrers(table_of_frame(rows.select("day", "order", *columns)))
