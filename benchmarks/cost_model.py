"""Fits the time of LDA's pass on Spark to its sizes, checks that on another size, and extrapolates."""

from __future__ import annotations

import math
import tempfile
import timeit
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import typer
from pyspark.sql import functions as F
from scipy.optimize import nnls

from topiclib import Corpus, settings
from topiclib.corpus.layout import block_count
from topiclib.corpus.public import data_of
from topiclib.inference.passes import expect_block
from topiclib.numerics.simd import padded
from topiclib.runtime.processes import cores
from topiclib.spark import session

CORES = cores()
VISIT = 16  # non-zeros in a document


class Size(NamedTuple):
    non_zeros: int
    pages: int
    topics: int
    blocks: int
    cores: int = CORES

    @property
    def terms(self) -> dict[str, float]:
        """What each part of the time is in proportion to."""
        waves, entries = math.ceil(self.blocks / self.cores), self.pages * self.topics
        return {
            "job": 1,
            "compute": self.non_zeros * self.topics / self.cores,
            "blocks": entries * waves,  # a core clears and adds a matrix of sums for each
            "broadcast": entries * math.log2(2 * self.cores),  # whoever has it passes it on
            "reduce": entries * math.sqrt(self.cores),  # each level of the tree adds so many
        }


FITTED = [
    Size(200_000, 2_000, 20, 2),
    Size(200_000, 2_000, 20, 16),
    Size(4_000_000, 5_000, 20, 2),
    Size(4_000_000, 5_000, 100, 2),
    Size(4_000_000, 50_000, 100, 4),
    Size(1_000_000, 100_000, 20, 2),
    Size(1_000_000, 100_000, 100, 2),
    Size(1_000_000, 100_000, 100, 8),
    Size(1_000_000, 50_000, 20, 16),
]
CHECKED = Size(12_000_000, 100_000, 200, 6)


def _idle(block: Any, phi: np.ndarray) -> None:
    """Only receives the topics."""


def measure(spark: Any, size: Size) -> list[float]:
    """A pass, and a job that only broadcasts. Pages follow Zipf's law, and each is there at least once."""
    zipf = (F.pow(F.lit(size.pages), F.rand(0)) - 1).cast("long")
    frame = spark.range(size.non_zeros).select(
        F.lit("2025-01-01").cast("date").alias("day"),
        F.floor(F.col("id") / VISIT).alias("user"),
        F.when(F.col("id") < size.pages, F.col("id")).otherwise(zipf).alias("page"),
        F.lit(1).alias("count"),
    )
    blocks = data_of(Corpus.from_frame(frame, partitions=size.blocks)).blocks()
    phi = padded(np.random.default_rng(0).dirichlet(np.ones(size.pages), size.topics).T)
    tasks = (partial(expect_block, phi=phi, n_topics=size.topics), partial(_idle, phi=phi))
    seconds = [median(timeit.repeat(partial(blocks.sum, task), number=1, repeat=4)[1:]) for task in tasks]
    blocks.release()
    return seconds


def _fitted(terms: pd.DataFrame, seconds: np.ndarray, whole: np.ndarray) -> pd.Series:
    """To all sizes but the last. Each one's error counts as a share of its `whole` time."""
    relative = terms.to_numpy(float)[:-1] / whole[:-1, None]
    scale = relative.max(axis=0)
    return pd.Series(nnls(relative / scale, (seconds / whole)[:-1])[0] / scale, terms.columns)


def main(rows_a_day: float = 4e8, days: int = 30, cluster_cores: int = 1_000) -> None:
    """A billion lines of the simulated site make about 400 million rows."""
    with tempfile.TemporaryDirectory() as scratch:
        conf = {"spark.driver.memory": "6g", "spark.driver.maxResultSize": "2g"}
        spark, _ = session.start(settings.Spark(conf=conf), Path(scratch, "spark.log"))
        measure(spark, FITTED[1])  # warms the JVM
        sizes = [*FITTED, CHECKED]
        seconds, idle = np.array([measure(spark, size) for size in sizes]).T
        spark.stop()
    terms = pd.DataFrame(size.terms for size in sizes)
    costs = _fitted(terms[["job", "broadcast"]], idle, idle)
    rest = seconds - terms[costs.index].to_numpy() @ costs.to_numpy()
    costs = pd.concat([costs, _fitted(terms.drop(columns=costs.index), rest, seconds)])[terms.columns]
    print("Seconds for each unit", costs.to_string(float_format="{:.2g}".format), sep="\n")
    table = pd.DataFrame(sizes).assign(measured=seconds, model=terms @ costs)
    print("\nThe last row was not fitted", table.round(2).to_string(index=False), sep="\n")

    print(f"\nAn estimate, in seconds for a pass: a million pages, 200 topics and {cluster_cores:,} cores")
    large = {}
    for name, rows in {"a day": int(rows_a_day), f"{days} days": int(days * rows_a_day)}.items():
        size = Size(rows, 1_000_000, 200, block_count(rows, cluster_cores), cluster_cores)
        large[name] = costs * pd.Series(size.terms)
    print(pd.DataFrame(large).T.assign(total=lambda parts: parts.sum(axis=1)).round(1).to_string())


if __name__ == "__main__":
    from benchmarks import cost_model  # under a name that the workers can import

    typer.run(cost_model.main)
