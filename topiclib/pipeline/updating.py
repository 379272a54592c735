"""Advances a workspace's model over the days ingested since, and replays the days that have changed."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from topiclib.core.catalogue import WAITING
from topiclib.core.formatting import pluralize
from topiclib.core.settings import MAX_PAGES
from topiclib.corpus.data import CorpusData, Pruning
from topiclib.fitted.saved import Fitted
from topiclib.fitted.updates.updater import advance
from topiclib.pipeline.fitting import Fitter
from topiclib.storage import corpora, model_store
from topiclib.storage.manifest import StoredModel

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

DAYS_PER_BATCH = 30
LOCAL_MAX_STATE_BYTES = 300_000_000  # of the visitors, as stored; up to here engine=auto updates in process


class Updated(NamedTuple):
    days: list[dt.date]  # that were read
    refitted: bool
    new_mixes: int  # folders of mixes that were added
    engine: str
    note: str  # on any replay


def update(fitter: Fitter, until: dt.date) -> Updated | None:
    """Updates the model, or returns None if nothing is new. A replay never leaves it at an earlier day."""
    write = fitter.write
    start = write.current_model()
    changed_from = write.manifest.changed_from
    record = model_store.read(write).record
    record.require("updates")
    fit_saw_change = changed_from is not None and changed_from <= record.origin.last_day
    has_all_fit_days = (write.manifest.dropped_to or dt.date.min) < record.first_day
    refitted = fit_saw_change and has_all_fit_days
    if refitted:
        fitter.make_current(start.recipe, record.origin.last_day + dt.timedelta(1))
    elif changed_from:
        model_store.rewind(write, changed_from)
    base = write.current_model()
    days = [day for day in write.manifest.days if base.last_day < day <= max(until, start.last_day)]
    if not days and not changed_from:
        return None
    # The last days are the likeliest to get late lines, so a model is kept from before each.
    earlier = days[: -model_store.KEPT_UPDATES]
    last = days[-model_store.KEPT_UPDATES :]
    groups = [earlier[first : first + DAYS_PER_BATCH] for first in range(0, len(earlier), DAYS_PER_BATCH)]
    spark = choose_session(fitter, base, days)
    for group in groups + [[day] for day in last]:
        _advance(fitter, group, spark)
    days_read = [day for day in write.manifest.days if day <= base.last_day and refitted] + days
    new_mixes = len(write.current_model().mixes) - len(base.mixes) + refitted
    return Updated(
        days_read,
        refitted,
        new_mixes,
        "spark" if spark else "local",
        _replay_note(changed_from, base, refitted),
    )


def unlearn(fitter: Fitter) -> Updated | None:
    """Replays the days from the first that has changed. Returns None if only a new fit can do that."""
    write = fitter.write
    start = write.current_model()
    changed_from = write.manifest.changed_from or dt.date.max
    dropped = write.manifest.dropped_to or dt.date.min
    last_days = (write.manifest.models[model].last_day for model in write.manifest.chain)
    if model_store.read(write).record.has_probabilities and any(
        dropped <= day < changed_from for day in last_days
    ):
        return update(fitter, start.last_day)
    return None


def _replay_note(changed_from: dt.date | None, base: StoredModel, refitted: bool) -> str:
    if not changed_from:
        return ""
    if refitted:
        return f"The counts of {changed_from} have changed since the fit saw them, so it was done again."
    if base.last_day < changed_from:
        return f"The counts of {changed_from} have changed, so the model was replayed from {base.last_day}."
    return (
        f"The counts of {changed_from} have changed, but retention has dropped days that a replay would "
        f"need. Late lines up to {base.last_day} enter the model at its next fit."
    )


def choose_session(fitter: Fitter, stored: StoredModel, days: Sequence[dt.date]) -> SparkSession | None:
    """Spark's session if an update of `stored` over these days is to run there, and otherwise None.

    engine=auto goes by what an update reads: the new days, the users' names, and the visitors' states.
    """
    write = fitter.write
    engine = fitter.context.settings.engine
    if engine == "auto":
        layers = [fitter.table_size(name) for name in model_store.state_folders(stored)]
        users = sum(layer.rows for layer in layers)
        size = sum(layer.bytes for layer in layers)
        counts = [write.manifest.days[day] for day in days]
        visitors = sum(day.users or day.rows for day in counts)
        rows = sum(day.rows for day in counts)
        is_small = size * min(visitors / max(users, 1), 1) <= LOCAL_MAX_STATE_BYTES
        engine = "local" if is_small and max(rows, users) <= corpora.LOCAL_MAX_ROWS else "spark"
    return fitter.context.spark.session if engine == "spark" else None


def unpruned_corpus(
    fitter: Fitter,
    days: Sequence[dt.date],
    spark: SparkSession | None,
    fitted: Fitted,
    users_of: Fitted | None = None,
) -> CorpusData:
    """The corpus of some days, unpruned but for the cap on pages, with a model's names for its pages.

    Users' ids are spelled as that model has them, or as `users_of` does.
    """
    partitions = fitter.context.settings.spark.partitions
    known = fitted.page_names.to_pylist()
    if WAITING.name in fitted.tables:
        known += fitted.table(WAITING.name).arrow()["page"].unique().to_pylist()
    names = fitter.page_names(days, spark, known)
    pruning = Pruning(max_pages=MAX_PAGES)
    users = (users_of or fitted).table("users")
    corpus = corpora.corpus(fitter.write, days, pruning, spark, partitions, names, users)
    return fitter.with_text(corpus, known=known)


def _advance(fitter: Fitter, days: Sequence[dt.date], spark: SparkSession | None) -> None:
    write = fitter.write
    stages = fitter.context.stages
    title = (
        f"Updating over {pluralize(len(days), 'day')} to {days[-1]} {'on Spark' if spark else 'in process'}"
    )
    with stages.stage("update", title) as progress:
        fitted = model_store.read(write, spark)
        corpus = unpruned_corpus(fitter, days, spark, fitted)
        model_store.add_update(
            write, advance(fitted, fitted.factors(), corpus, lambda day: progress(str(day))), spark
        )
