"""Fits an estimator to a corpus, and restores one. Only it and `topic_fit` call an estimator's hooks."""

from __future__ import annotations

import inspect
import warnings
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from topiclib.core.catalogue import UPDATES
from topiclib.core.errors import ConvergenceWarning
from topiclib.core.kinds import estimator_class, has_probabilities
from topiclib.core.numerics.convergence import Callback, Checkpoint, Monitor
from topiclib.core.settings import MAX_PAGES
from topiclib.corpus import side_tables
from topiclib.corpus.data import CorpusData
from topiclib.corpus.side_tables import SideColumns
from topiclib.engines import LazyTable, Table
from topiclib.fitted import next_page, tables
from topiclib.fitted.answers.user_names import UserNames
from topiclib.fitted.assembly import ForecastParts, TopicParts, assemble
from topiclib.fitted.descriptions import describe
from topiclib.fitted.matching import PreviousTopics, TopicSignatures
from topiclib.fitted.saved import Fitted, Origin, Record
from topiclib.fitted.updates import surges
from topiclib.inference import decayed_mixes, shrinkage, topic_count
from topiclib.inference.forecast.learning import learn_weights, site_before
from topiclib.inference.forecast.popularity import FIT_SCALES
from topiclib.inference.forecast.weights import WeightSpace
from topiclib.inference.interface import Factors
from topiclib.inference.text.learning import ReadPages
from topiclib.inference.topic_count import Choice
from topiclib.models.base_estimator import BaseEstimator
from topiclib.models.checks import check_capacity, check_limits, max_entries, topic_capacity
from topiclib.models.topic_fit import TopicFit, read_pages


def fit(
    model: BaseEstimator,
    corpus: CorpusData,
    callback: Callback | None = None,
    checkpoint: Checkpoint | None = None,
    previous: PreviousTopics | None = None,
) -> Fitted:
    """Fits with the estimator's arguments, and leaves the estimator itself as it is.

    A fit resumes from its `checkpoint`, if that holds a state. Topics that match `previous` ones take
    their ids.
    """
    if isinstance(model.n_topics, int):
        check_limits(corpus, model.n_topics, model._sums_by_page)
    corpus = corpus.without_outlier_pages
    if isinstance(model.n_topics, int):  # before the pages are read, which can take long
        check_capacity(corpus, model.n_topics, model._sums, model._sums_by_page)
    read = read_pages(model, corpus)
    n_topics, curve = _choose_topics(model, corpus, read)
    check_capacity(corpus, n_topics, model._sums, model._sums_by_page)
    monitor = Monitor(model.max_iterations, model.tolerance, callback, checkpoint)
    result = TopicFit.run(model, corpus, read, n_topics, monitor)
    while curve and model._has_probabilities:  # an automatic choice is lowered until no topics are twins
        n_distinct = topic_count.count_distinct_topics(result.factors.view_topics)
        if n_distinct >= n_topics:
            break
        n_topics = n_distinct
        monitor = Monitor(model.max_iterations, model.tolerance, callback)
        result = TopicFit.run(model, corpus, read, n_topics, monitor)
    pull = 0.0
    if model._has_probabilities and not result.has_prior:  # a prior does as much, and keeps topics' meaning
        shrunk, pull = shrinkage.shrink_if_overfitted(
            corpus, result.factors, model.seed, partial(_refit, model, n_topics)
        )
        result = replace(result, factors=shrunk)
    factors = result.factors
    shares = result.shares
    topic_ids = list(range(n_topics))
    match = None
    if previous:
        signatures = TopicSignatures.of(corpus.page_names, factors.inference.topics, shares)
        topic_ids, match = previous.assign_ids(signatures)
    model_tables, mixes = _lazy_tables(result, np.array(topic_ids), has_probabilities(model.kind))
    record = Record(
        kind=model.kind,
        arguments=arguments_of(model),
        corpus={"pages": corpus.n_pages, "pruned_views": corpus.pruned_views, **corpus.size._asdict()},
        first_day=corpus.first_day,
        last_day=corpus.last_day,
        objectives=monitor.objectives,
        converged=monitor.converged,
        topic_ids=topic_ids,
        topic_shares=shares.tolist(),
        topic_curve=curve,
        learned=factors.learned,
        pull=pull,
        reading=result.reading,
        navigation=result.navigation,
        side_rows=corpus.side_table.counts if corpus.side_table else {},
        match=match,
        origin=Origin(
            last_day=corpus.last_day,
            pages=corpus.n_pages,
            views=corpus.size.views,
            shares=shares.tolist(),
            bounds=corpus.without_outliers.user_histogram.bounds,
        ),
        scales=FIT_SCALES,
        min_users=corpus.pruning.min_users,
        max_pages=min(corpus.pruning.max_pages or MAX_PAGES, max_entries(model._sums_by_page) // n_topics),
        tables=[*model_tables, "mixes"],
    )
    if not monitor.converged:
        message = f"the fit stopped at its cap of {model.max_iterations} iterations before it converged"
        warnings.warn(f"{message}; raise max_iterations", ConvergenceWarning, stacklevel=3)
    return Fitted(record, model_tables, (mixes,), events=(corpus.events,) if record.has_probabilities else ())


def fit_with_side_table(
    model: BaseEstimator, corpus: CorpusData, frame: Any, callback: Callback | None
) -> Fitted:
    """Fits a kind that needs a side table: the `frame` of outcomes or links."""
    assert model._side_columns
    side_table = side_tables.from_frame(frame, model._side_columns)
    corpus, warning = side_tables.attach_to_corpus(corpus, side_table, model._side_columns)
    if warning:
        warnings.warn(warning, stacklevel=3)
    return fit(model, corpus, callback)


def side_columns(kind: str) -> SideColumns | None:
    """The columns of the outcomes or links that a kind needs, or None if it needs neither."""
    return estimator_class(kind)._side_columns


def _refit(model: BaseEstimator, n_topics: int, corpus: CorpusData) -> Factors:
    return model._fit(corpus, n_topics, Monitor(model.max_iterations, model.tolerance))[0]


def choose_topics(model: BaseEstimator, corpus: CorpusData) -> Choice:
    """The number of topics that the estimator was given, or else the one that it would choose."""
    return _choose_topics(model, corpus, read_pages(model, corpus))


def _choose_topics(model: BaseEstimator, corpus: CorpusData, read: ReadPages | None) -> Choice:
    """The interests are as many as predict best, or as the pages' text suggests. Navigation adds one."""
    if isinstance(model.n_topics, int):
        return Choice(model.n_topics, {})
    max_topics = min(topic_capacity(corpus), max_entries(model._sums_by_page) // corpus.n_pages)
    if not read:
        return model._choose(corpus, max_topics)
    extra = int(read.has_navigation)
    max_interests = max(min(max_topics - extra, read.n_content_pages), 1)
    n_interests, curve = model._choose(read.without_navigation(corpus) if extra else corpus, max_interests)
    n_interests = min(max(n_interests, read.topics_by_text()), max_interests)
    return Choice(n_interests + extra, {count + extra: perplexity for count, perplexity in curve.items()})


def arguments_of(model: BaseEstimator) -> dict[str, Any]:
    """The estimator's constructor arguments, by name."""
    return {name: getattr(model, name) for name in inspect.signature(type(model)).parameters}


def restore_estimator(fitted: Fitted, names: UserNames | None = None) -> Any:
    """Returns the kind's `TopicModel`, holding the fitted model. `names` resolves users' pseudonyms."""
    model = estimator_class(fitted.record.kind)(**fitted.record.arguments)
    model._result = fitted
    model._names = names or UserNames()
    return model


def previous_topics(fitted: Fitted, unused_id: int) -> PreviousTopics:
    """A model's topics, for the next fit to match. `unused_id` is the first that no topic has ever had."""
    record = fitted.record
    topics = fitted.factors().inference.topics
    signatures = TopicSignatures.of(fitted.page_names, topics, np.array(record.topic_shares))
    return PreviousTopics(signatures, record.topic_ids, unused_id)


def _lazy_tables(
    result: TopicFit, topic_ids: np.ndarray, has_forecasts: bool
) -> tuple[dict[str, Table | LazyTable], LazyTable]:
    """Returns a fit's tables by name, and its mixes. None is computed until it is asked for."""
    factors = result.factors
    shares = result.shares
    corpus = result.corpus
    inference = factors.inference
    forecast_inference = factors.forecast_inference
    scales = FIT_SCALES
    blocks = cache(lambda: inference.prepare_blocks(corpus.blocks()))
    first_day, last_day = corpus.day_numbers
    too_common = pa.array(corpus.vocabulary.too_common, corpus.pages["page"].type)
    forecast = ForecastParts(
        trends=lambda: tables.with_topic_ids(
            tables.trends(
                blocks(), inference, corpus.without_outliers.user_histogram.bounds, first_day, last_day
            ),
            topic_ids,
        ),
        states=lambda: tables.user_states(
            blocks(), forecast_inference, inference.topics, scales.history, corpus.user_type
        ),
        site=cache(lambda: site_before(corpus, forecast_inference.topics, last_day + 1, scales)),
        weights=lambda: learn_weights(corpus, blocks(), forecast_inference, scales, [WeightSpace.of(scales)])[
            0
        ],
        waiting=lambda: tables.waiting_pages(too_common, tables.BARRED),
        updates=UPDATES.schema.empty_table,
    )
    users = LazyTable(lambda: tables.users(blocks(), inference, corpus.user_type))
    topics = TopicParts(
        factors,
        shares,
        result.pages,
        lambda: describe(
            inference.topics, shares, result.pages, result.reading, result.navigation, result.stability()
        ),
    )
    model_tables = assemble(topics, topic_ids, corpus.blocks(), users, forecast if has_forecasts else None)
    model_tables |= factors.user_tables
    if not has_forecasts:
        return model_tables, LazyTable(
            lambda: tables.mixes(blocks(), inference, corpus.user_type, topic_ids, None)
        )
    fading_weights = LazyTable(
        lambda: Table.of(decayed_mixes.learn(corpus.without_outliers, inference.topics, shares))
    )
    model_tables |= next_page.fitted_tables(corpus, forecast_inference.topics, shares)
    model_tables["fading"] = fading_weights
    model_tables["fitted_visits"] = LazyTable(lambda: Table.of(surges.table(forecast.site())))
    return model_tables, LazyTable(
        lambda: tables.mixes(
            blocks(),
            inference,
            corpus.user_type,
            topic_ids,
            decayed_mixes.read(fading_weights.resolve().arrow(), shares),
        )
    )
