"""Our models with their defaults."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import topiclib
from benchmarks.race.data import Data
from topiclib.core import settings
from topiclib.core.processes import available_cores
from topiclib.corpus.public import data_of

KINDS = {"LDA": "LDA", "LDA on Spark": "LDA", "drift": "DriftModel", "hypergraph": "HypergraphModel"}


def spark_frame(data: Data, conf: Mapping[str, str]) -> Any:
    """The training counts as Spark reads them from a Parquet file for each core."""
    from topiclib.engines.spark import session

    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    counts = data.training.drop(columns="window")
    for part, rows in enumerate(np.array_split(np.arange(len(counts)), available_cores())):
        counts.iloc[rows].astype({"day": "date32[pyarrow]"}).to_parquet(
            folder / f"{part}.parquet", index=False
        )
    spark, _ = session.start(settings.Spark(conf=dict(conf)), folder.with_suffix(".log"))
    return spark.read.parquet(str(folder))


def prepare(name: str, data: Data) -> Callable[[], topiclib.Corpus]:
    """A way to make the corpus from a frame, blocks and all."""
    frame = spark_frame(data, {}) if name == "LDA on Spark" else data.training.drop(columns="window")

    def convert() -> topiclib.Corpus:
        corpus = topiclib.Corpus.from_frame(frame)
        data_of(corpus).blocks()
        return corpus

    return convert


def fit(name: str, data: Data, corpus: topiclib.Corpus) -> Callable[[], np.ndarray]:
    """Returns a way to read the topics."""
    options = {"window": data.period} if name == "hypergraph" else {}
    model = getattr(topiclib, KINDS[name])(data.n_topics, **options).fit(corpus)
    return lambda: matrix(model.topics(), len(data.training) / data.training["count"].sum())


def matrix(topics: Any, first_share: float) -> np.ndarray:
    """Of views. The hypergraph model has one matrix for a page's first view in a day, and one for repeats."""
    topics = topics.toPandas() if hasattr(topics, "toPandas") else topics
    axes = [name for name in ("window", "topic", "page") if name in topics]
    topics, shape = topics.sort_values(axes), topics[axes].nunique()
    first = topics["probability"].to_numpy().reshape(shape)
    if "repetition" not in topics:
        return first
    repeats = first * topics["repetition"].to_numpy().reshape(shape)
    return first_share * first + (1 - first_share) * repeats / repeats.sum(axis=-1, keepdims=True)
