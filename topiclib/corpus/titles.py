"""Pages' titles from a frame's optional `title` column: of several, the one with the most views."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from topiclib.corpus.data import find_columns
from topiclib.corpus.local import checked_ids

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def from_frame(frame: Any) -> dict[str, str]:
    if "title" not in (str(name).strip().lower() for name in frame.columns):
        return {}
    names = find_columns(frame.columns, ("page", "title", "count"))
    if isinstance(frame, pd.DataFrame):
        rows = frame[list(names.values())].set_axis(list(names), axis="columns").dropna()
        rows = rows.assign(title=rows["title"].astype(str).str.strip(), count=pd.to_numeric(rows["count"]))
        votes = rows[rows["title"] != ""].groupby(["page", "title"], as_index=False)["count"].sum()
        best = votes.sort_values("count", ascending=False, kind="stable").drop_duplicates("page")
    else:
        from topiclib.spark.frames import to_arrow

        best = to_arrow(commonest(frame.select(*names.values()).toDF(*names))).to_pandas()
    best = best.dropna()
    return dict(zip(map(str, checked_ids(best["page"]).to_pylist()), best["title"], strict=True))


def commonest(rows: DataFrame) -> DataFrame:
    """page, title, from Spark rows of page, title and count."""
    from pyspark.sql import functions as F

    rows = rows.withColumn("title", F.trim(F.col("title").cast("string"))).where(F.col("title") != "")
    votes = rows.groupBy("page", "title").agg((-F.sum("count")).alias("against"))
    return votes.groupBy("page").agg(F.min(F.struct("against", "title"))["title"].alias("title"))
