"""A model's tables `transitions` and `gates`: after a fit, after an update, and read back."""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import GATES, TRANSITIONS
from topiclib.corpus.data import CorpusData
from topiclib.corpus.dates import day_number
from topiclib.engines import LazyTable, Table
from topiclib.fitted.saved import Fitted
from topiclib.fitted.serving import ForecastModel
from topiclib.inference.next_page import learning, transitions
from topiclib.inference.next_page.scoring import NextPageModel, Transitions
from topiclib.inference.next_page.transitions import NO_TRANSITIONS


def fitted_tables(corpus: CorpusData, topics: np.ndarray, shares: np.ndarray) -> dict[str, LazyTable]:
    """There are none if the corpus has no order."""
    if not corpus.is_ordered:
        return {}
    task = partial(learning.fit, topics=topics, shares=shares, last_day=day_number(corpus.last_day))
    learn = cache(
        lambda: learning.on_sample(corpus.events.resolve(), corpus.page_names, corpus.size.views, task)
    )
    return {
        TRANSITIONS.name: LazyTable(lambda: Table.of(transitions.to_table(learn().transitions))),
        GATES.name: LazyTable(lambda: Table.of(learning.gates_table(learn().gates))),
    }


def updated_tables(
    start: Fitted, later: CorpusData, page_names: pa.Array, n_pages: Mapping[int, int]
) -> dict[str, Table]:
    """The gates stay those of the fit. `n_pages` has the model's number of pages on each later day."""
    if not later.is_ordered:
        return {}
    last_day = day_number(start.record.last_day)
    task = partial(learning.update, old=_transitions(start), last_day=last_day, n_pages=n_pages)
    n_views = int(later.vocabulary.views.sum())
    counts = learning.on_sample(later.events.resolve(), page_names, n_views, task)
    return {TRANSITIONS.name: Table.of(transitions.to_table(counts))}


def read(fitted: Fitted, forecast: ForecastModel) -> NextPageModel:
    counts = _transitions(fitted)
    if not len(counts.keys):
        counts = transitions.of_similarity(forecast.site.similarity)
    gates = learning.FIRST_GATES
    if GATES.name in fitted.tables:
        gates = np.array(fitted.table(GATES.name).arrow()["weights"].to_pylist())
    return NextPageModel(counts, forecast.site.topics, np.array(fitted.record.topic_shares), gates)


def _transitions(fitted: Fitted) -> Transitions:
    if TRANSITIONS.name not in fitted.tables:
        return NO_TRANSITIONS
    return transitions.from_table(fitted.table(TRANSITIONS.name).arrow())
