"""Fits the time of LDA's pass on Spark to its sizes, checks that on other sizes, and extrapolates."""

from __future__ import annotations

import math
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer
from pyspark.sql import functions as F
from scipy.optimize import nnls

from topiclib import Corpus
from topiclib.core import settings
from topiclib.core.processes import available_cores
from topiclib.corpus.layout import block_count
from topiclib.corpus.public import data_of
from topiclib.engines import blocks as engine_blocks
from topiclib.engines.by_page import RANGE_BYTES
from topiclib.engines.spark import session
from topiclib.inference.momentum import Momentum
from topiclib.inference.page_prior import FLAT
from topiclib.inference.passes import expect_block
from topiclib.inference.steps import topic_steps

CORES = available_cores()
VISIT = 16  # non-zeros in a document


class Size(NamedTuple):
    non_zeros: int
    pages: int
    topics: int
    blocks: int
    by_page: bool
    cores: int = CORES

    @property
    def own_pages(self) -> float:
        """How many different pages a block has, by Zipf's law."""
        shares = np.diff(np.log(np.arange(1, self.pages + 2))) / np.log(self.pages + 1)
        return float((1 - np.exp(-shares * self.non_zeros / self.blocks) * (1 - 1 / self.blocks)).sum())

    @property
    def terms(self) -> dict[str, float]:
        """What each part of the time is in proportion to."""
        waves = math.ceil(self.blocks / self.cores)
        entries = self.pages * self.topics
        common = {"job": 1, "compute": self.non_zeros * self.topics / self.cores}
        if not self.by_page:
            return common | {"whole blocks": entries * waves, "whole sums": entries * math.sqrt(self.cores)}
        return common | {
            "tasks": waves + math.ceil(4 * entries / RANGE_BYTES / self.cores),
            "steps": entries / self.cores,  # which the ranges take
            "own rows": self.own_pages * self.topics * waves,  # which each block gets and returns
        }


FITTED = [
    Size(200_000, 2_000, 20, 2, False),
    Size(4_000_000, 5_000, 100, 2, False),
    Size(1_000_000, 100_000, 20, 2, False),
    Size(1_000_000, 100_000, 100, 2, False),
    Size(1_000_000, 100_000, 100, 8, False),
    Size(200_000, 2_000, 20, 4, True),
    Size(1_000_000, 100_000, 100, 2, True),
    Size(2_000_000, 50_000, 200, 8, True),
    Size(400_000, 200_000, 200, 4, True),
]
CHECKED = [Size(6_000_000, 100_000, 200, 4, False), Size(4_000_000, 300_000, 200, 4, True)]


def measure(spark: Any, size: Size) -> float:
    """The quickest of three passes with their steps. Pages follow Zipf's law, and each is there."""
    zipf = (F.pow(F.lit(size.pages), F.rand(0)) - 1).cast("long")
    frame = spark.range(size.non_zeros).select(
        F.lit("2025-01-01").cast("date").alias("day"),
        F.floor(F.col("id") / VISIT).alias("user"),
        F.when(F.col("id") < size.pages, F.col("id")).otherwise(zipf).alias("page"),
        F.lit(1).alias("count"),
    )
    blocks = data_of(Corpus.from_frame(frame, partitions=size.blocks)).blocks()
    counts = np.random.default_rng(0).random((size.pages, size.topics), np.float32)
    engine_blocks.MAX_DENSE_WORK = 0 if size.by_page else sys.maxsize
    with topic_steps(blocks, Momentum.from_counts(counts), FLAT) as steps:
        one_pass = partial(steps.take, partial(expect_block, n_topics=size.topics))
        seconds = min(timeit.repeat(one_pass, number=1, repeat=3))
    blocks.release()
    return seconds


def main(rows_a_day: float = 4e8, days: int = 30, cluster_cores: int = 1_000) -> None:
    """Assumes that a billion lines make 400 million rows."""
    with tempfile.TemporaryDirectory() as scratch:
        spark, _ = session.start(
            settings.Spark(conf={"spark.driver.memory": "4g"}), Path(scratch, "spark.log")
        )
        sizes = [*FITTED, *CHECKED]
        seconds = np.array([measure(spark, size) for size in sizes])
        spark.stop()
    terms = pd.DataFrame(size.terms for size in sizes).fillna(0)
    relative = (terms.to_numpy() / seconds[:, None])[
        : len(FITTED)
    ]  # each error counts as a share of its time
    scale = relative.max(axis=0)
    costs = pd.Series(nnls(relative / scale, np.ones(len(FITTED)))[0] / scale, terms.columns)
    print("Seconds for each unit", costs.to_string(float_format="{:.2g}".format), sep="\n")
    table = pd.DataFrame(sizes).assign(measured=seconds, model=terms @ costs)
    print(f"\nThe last {len(CHECKED)} rows were not fitted", table.round(2).to_string(index=False), sep="\n")

    print(f"\nAn estimate, in seconds for a pass: a million pages, 200 topics and {cluster_cores:,} cores")
    large = {}
    for name, rows in {"a day": int(rows_a_day), f"{days} days": int(days * rows_a_day)}.items():
        size = Size(rows, 1_000_000, 200, block_count(rows, cluster_cores), True, cluster_cores)
        large[name] = (costs * pd.Series(size.terms)).dropna()
    print(pd.DataFrame(large).T.assign(total=lambda parts: parts.sum(axis=1)).round(1).to_string())


if __name__ == "__main__":
    typer.run(main)
