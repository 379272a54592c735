"""How far each document's largest topic agrees with its known label."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

from topiclib.core.errors import InputError
from topiclib.engines import Table

MAX_LABELS = 10_000


class Agreement(NamedTuple):
    documents: int
    labels: int
    accuracy: float  # under the best matching of topics to labels, one to one
    nmi: float  # mutual information over the mean of the two entropies

    @classmethod
    def of(cls, counts: np.ndarray) -> Agreement:
        """Scores a (labels, topics) table of numbers of documents."""
        shares = counts / counts.sum()
        entropies = entr(shares.sum(axis=0)).sum() + entr(shares.sum(axis=1)).sum()
        nmi = max(2 * (1 - entr(shares).sum() / entropies), 0) if counts.size > 1 else 1
        matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
        return cls(int(counts.sum()), len(counts), float(matched / counts.sum()), float(nmi))


def check(labels: Table) -> None:
    """Raises an `InputError` if there are too many different labels."""
    frame = labels.frame()
    n_labels = (
        frame["label"].nunique() if labels.engine.is_local else frame.select("label").distinct().count()
    )
    if n_labels > MAX_LABELS:
        raise InputError(
            f"{n_labels:,} different labels are past the limit of {MAX_LABELS:,}: ingest again, with "
            "input.columns.label naming a column of classes"
        )


def agreement(mixes: Table, labels: Table) -> Agreement:
    """Both tables are of one engine. Only the counts by label and topic come to the driver."""
    if labels.engine.is_local:
        ranked = mixes.frame().sort_values(["weight", "topic"], ascending=[False, True])
        pairs = ranked.drop_duplicates(["day", "user"]).merge(labels.frame(), on=["day", "user"])
        return Agreement.of(pd.crosstab(pairs["label"], pairs["topic"]).to_numpy())
    from pyspark.sql import functions as F

    from topiclib.engines.spark.frames import to_arrow

    largest = F.min(F.struct(-F.col("weight"), "topic"))["topic"].alias("topic")
    pairs = mixes.frame().groupBy("day", "user").agg(largest).join(labels.frame(), ["day", "user"])
    counts = to_arrow(pairs.groupBy("label", "topic").count()).to_pandas()
    return Agreement.of(counts.pivot(index="label", columns="topic", values="count").fillna(0).to_numpy())
