"""From what a fit loop found to the tables of a fitted model. None is computed until it is asked for."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topiclib.corpus import Corpus
from topiclib.corpus.blocks import Block
from topiclib.engines import Engine, Table
from topiclib.engines.base import LazyTable
from topiclib.engines.local import LocalTable
from topiclib.models import tables
from topiclib.models.forecast import serving
from topiclib.models.forecast.learning import learn_blends
from topiclib.models.mixer import Columns, Mixer


class Factors(NamedTuple):
    """What a fit loop hands back, with its topics in their final order."""

    mixer: Mixer
    blocks: Engine[Block]  # with the state that the mixer left on them
    page_counts: np.ndarray  # (pages, topics) expected views
    learned: dict[str, Any]  # the model's other parameters, as JSON values
    topic_columns: Callable[[], Columns] = dict  # further columns of `topics`, as (pages, topics)

    @property
    def shares(self) -> np.ndarray:
        return self.page_counts.sum(axis=0) / self.page_counts.sum()


def tables_of(factors: Factors, corpus: Corpus) -> dict[str, Table]:
    mixer, blocks, names = factors.mixer, factors.blocks, corpus._vocabulary.pages
    small = blocks.small_table
    blend = cache(lambda: learn_blends(corpus, mixer)[0])
    makers: dict[str, Callable[[], Table]] = {
        "topics": lambda: small(
            tables.topics({"probability": mixer.topics, **factors.topic_columns()}, names)
        ),
        "labels": lambda: small(tables.labels(mixer.topics, factors.shares, names, corpus._titles)),
        "trends": lambda: small(tables.trends(blocks, mixer, *corpus._day_numbers)),
        "mixes": lambda: tables.mixes(blocks, mixer, corpus._user_type),
        "users": lambda: tables.users(blocks, mixer, corpus._user_type),
        "profiles": lambda: serving.profiles(blocks, mixer, blend(), corpus._user_type),
        "pages": lambda: LocalTable.of(
            serving.Pages(names, mixer.topics, blend().lift, blend().base).to_table()
        ),
        "weights": lambda: LocalTable.of(pa.Table.from_pylist([blend().weights._asdict()])),
    }
    return {name: LazyTable(make) for name, make in makers.items()}


def largest_first(page_counts: np.ndarray) -> np.ndarray:
    """The order of topics by views. Shares equal to rounding error keep their order, on any engine."""
    return np.argsort(-(page_counts.sum(axis=0) / page_counts.sum()).round(6), kind="stable")
