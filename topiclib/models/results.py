"""From what a fit loop found to the tables of a fitted model. None is computed until it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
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
from topiclib.models.mixer import Columns, Mixer, Predictor, Ranker


class Factors(NamedTuple):
    """What a fit loop hands back, with its topics in their final order."""

    mixer: Mixer
    ranker: Ranker  # a model has forecasts and trends if this is a Predictor
    blocks: Engine[Block]  # of whole users, with the state that the mixer left on them
    shares: np.ndarray  # (topics,) of the views
    parameters: Columns  # (pages, any width) matrices, from which the estimator can make the mixer again
    learned: dict[str, Any]  # the model's other parameters, as JSON values
    own_tables: Mapping[str, Callable[[], pa.Table]] = {}  # small ones, in place of or beside the usual


def tables_of(factors: Factors, corpus: Corpus) -> dict[str, Table]:
    mixer, ranker, blocks, names = factors.mixer, factors.ranker, factors.blocks, corpus._vocabulary.pages
    small: dict[str, Callable[[], pa.Table]] = {
        "topics": lambda: tables.topics({"probability": mixer.topics}, names),
        "labels": lambda: tables.labels(
            tables.distinction(mixer.topics, factors.shares), factors.shares, names, corpus._titles
        ),
    }
    others: dict[str, Callable[[], Table]] = {
        "mixes": lambda: tables.mixes(blocks, mixer, corpus._user_type),
        "users": lambda: tables.users(blocks, mixer, corpus._user_type),
        "parameters": lambda: LocalTable.of(tables.by_page(names, factors.parameters)),
    }
    if isinstance(ranker, Predictor):
        blend = cache(lambda: learn_blends(corpus, ranker)[0])
        small["trends"] = lambda: tables.trends(blocks, mixer, *corpus._day_numbers)
        others |= {
            "profiles": lambda: serving.profiles(blocks, ranker, blend(), corpus._user_type),
            "pages": lambda: LocalTable.of(
                serving.Pages(names, ranker.topics, blend().lift, blend().base).to_table()
            ),
            "weights": lambda: LocalTable.of(pa.Table.from_pylist([blend().weights._asdict()])),
        }

    def on_engine(make: Callable[[], pa.Table]) -> Callable[[], Table]:
        return lambda: blocks.small_table(make())

    makers = {name: on_engine(make) for name, make in {**small, **factors.own_tables}.items()} | others
    return {name: LazyTable(make) for name, make in makers.items()}


def largest_first(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of topics by their views, and their shares in that order.

    Shares equal to rounding error keep their order, on any engine.
    """
    shares = views / views.sum()
    order = np.argsort(-shares.round(6), kind="stable")
    return order, shares[order]
