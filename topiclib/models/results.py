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
from topiclib.engines.base import Lazy
from topiclib.engines.local import LocalTable
from topiclib.models import states, tables
from topiclib.models.daily import admission, health
from topiclib.models.forecast.learning import learn_weights, site_before
from topiclib.models.forecast.popularity import Scales
from topiclib.models.forecast.serving import pages_table
from topiclib.models.forecast.weights import Space, learned_table
from topiclib.models.mixer import Columns, Mixer, Predictor, Ranker


class Factors(NamedTuple):
    """What a fit loop hands back, with its topics in their final order."""

    mixer: Mixer
    ranker: Ranker  # a model has forecasts, trends and updates if this is a Predictor
    shares: np.ndarray  # (topics,) of the views
    parameters: Columns  # (pages, any width) matrices, from which the estimator can make the mixer again
    learned: dict[str, Any]  # the model's other parameters, as JSON values
    own_tables: Mapping[str, Callable[[], pa.Table]] = {}  # small ones, in place of or beside the usual
    settle: Callable[[Block], Block] | None = None  # leaves a state on a block, which all tables then share


def page_tables(
    factors: Factors, names: pa.Array, titles: Mapping[str, str], ids: np.ndarray, engine: Engine[Any]
) -> dict[str, Table | Lazy]:
    """Those that need no pass over users."""
    topics, shares = cache(lambda: factors.mixer.topics), factors.shares
    small: dict[str, Callable[[], pa.Table]] = {
        "topics": lambda: tables.topics({"probability": topics()}, names),
        "labels": lambda: tables.labels(tables.distinction(topics(), shares), shares, names, titles),
        **factors.own_tables,
    }

    def shown(make: Callable[[], pa.Table]) -> Lazy:
        return Lazy(lambda: engine.small_table(tables.renumbered(make(), ids)))

    def parameters() -> Table:
        titled = pa.array(list(titles), pa.string())
        places = tables.positions(names, titled)
        column = pa.array(list(titles.values()), pa.string()).take(pa.array(places, mask=places < 0))
        return LocalTable.of(tables.by_page(names, factors.parameters).append_column("title", column))

    return {**{name: shown(make) for name, make in small.items()}, "parameters": Lazy(parameters)}


def tables_of(factors: Factors, corpus: Corpus, ids: np.ndarray) -> dict[str, Table | Lazy]:
    """Of a fit."""
    mixer, ranker, engine = factors.mixer, factors.ranker, corpus._blocks()
    blocks = cache(lambda: engine.map(factors.settle) if factors.settle else engine)
    (names, _, too_common), (first, last) = corpus._vocabulary, corpus._day_numbers
    makers: dict[str, Callable[[], Table]] = {
        "users": lambda: tables.users(blocks(), mixer, corpus._user_type),
        "mixes": lambda: tables.mixes(blocks(), mixer, corpus._user_type, ids),
    }
    if isinstance(ranker, Predictor):
        scales = Scales()
        site = cache(lambda: site_before(corpus, ranker.topics, last + 1, scales))

        def weights() -> Table:
            (learned,) = learn_weights(corpus, blocks(), ranker, scales, [Space.of(scales)])
            return LocalTable.of(learned_table(learned))

        def trends() -> Table:
            found = tables.trends(blocks(), mixer, corpus._readers._survey.bounds, first, last)
            return engine.small_table(tables.renumbered(found, ids))

        makers |= {
            "trends": trends,
            "states": lambda: states.table(blocks(), ranker, scales.history, corpus._user_type),
            "pages": lambda: LocalTable.of(pages_table(names, site())),
            "neighbours": lambda: LocalTable.of(site().neighbours.to_table()),
            "weights": weights,
            "waiting": lambda: LocalTable.of(
                admission.table(pa.array(too_common, names.type), admission.BARRED)
            ),
            "updates": lambda: engine.small_table(health.SCHEMA.empty_table()),
        }
    lazy = {name: Lazy(make) for name, make in makers.items()}
    return page_tables(factors, names, corpus._titles, ids, engine) | lazy


def largest_first(views: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of topics by their views, and their shares in that order.

    Shares equal to rounding error keep their order, on any engine.
    """
    shares = views / views.sum()
    order = np.argsort(-shares.round(6), kind="stable")
    return order, shares[order]
