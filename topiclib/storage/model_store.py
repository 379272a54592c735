"""A workspace's models: the last fit, the latest updates of it, and those that MLflow still needs."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from topiclib.core.catalogue import EVALUATION
from topiclib.core.errors import InputError
from topiclib.engines import LazyTable, Table, layers_kept, resolve_table
from topiclib.files import parquet
from topiclib.fitted import migration, saved
from topiclib.fitted.saved import Fitted
from topiclib.storage import events, spellings
from topiclib.storage.manifest import FitSettings, StoredModel, model_folder, table_folder
from topiclib.storage.workspace import Snapshot, Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

KEPT_UPDATES = 4  # to replay late lines from; older ones are replayed from the fit
MAX_PINS = 8
MAX_NAME_LENGTH = 200


def read(workspace: Snapshot, spark: SparkSession | None = None, stored: StoredModel | None = None) -> Fitted:
    """The current model, or another, with the workspace's names for topics, its goals and its events."""
    stored = stored or workspace.current_model()
    fitted = migration.read(workspace.folder / stored.folder, spark)
    manifest = workspace.manifest
    record = fitted.record.model_copy(update={"topic_names": manifest.topic_names, "goals": manifest.goals})
    days = [day for day in manifest.days if record.first_day <= day <= record.last_day]

    def read_events() -> Table:
        names = spellings.page_names(workspace, days, spark, (), fitted.page_names.to_pylist())
        return events.of_days(workspace, days, spark, names.renames, fitted.table("users"))

    has_events = days and record.has_probabilities
    return fitted._replace(record=record, events=(LazyTable(read_events),) if has_events else ())


def add_fit(write: Transaction, fitted: Fitted, recipe: FitSettings) -> StoredModel:
    """Stores a fit, and makes it the current model."""
    model_id = write.new_id()
    record = fitted.record
    mixes = store(write, fitted, model_id)
    stored = StoredModel(
        id=model_id,
        folder=model_folder(model_id),
        fit=model_id,
        last_day=record.last_day,
        mixes=mixes,
        recipe=recipe,
    )
    unused = max(write.manifest.unused_topic, max(record.topic_ids) + 1)
    write.manifest = write.manifest.changed(chain=[], unused_topic=unused).with_table(EVALUATION.name, None)
    return _make_current(write, stored)


def add_update(write: Transaction, fitted: Fitted, spark: SparkSession | None) -> StoredModel:
    """Stores an update of the current model: the mixes of its own days, and the states that changed."""
    model_id = write.new_id()
    parent = write.current_model()
    new_mixes = table_folder("mixes", model_id)
    resolve_table(fitted.mixes[-1]).write(write.folder / new_mixes)
    states = _add_states(write, fitted, table_folder("states", model_id), spark)
    stored = StoredModel(
        id=model_id,
        folder=model_folder(model_id),
        fit=parent.fit,
        last_day=fitted.record.last_day,
        mixes=store(write, fitted, model_id, [*parent.mixes, new_mixes], states),
        states=states,
        recipe=parent.recipe,
    )
    return _make_current(write, stored)


def _add_states(write: Transaction, fitted: Fitted, folder: str, spark: SparkSession | None) -> list[str]:
    """Writes a layer of states over the current model's, and returns the folders of all layers."""
    assert fitted.changed
    layers = state_folders(write.current_model())
    sizes = [parquet.row_count(write.folder / layer) for layer in layers]
    n_kept = layers_kept([*sizes, fitted.changed.users])
    merged = [saved.open_parquet(spark, write.folder / layer) for layer in layers[n_kept:]]
    saved.merge_layers([*merged, fitted.changed.table]).write(write.folder / folder)
    return [*layers[:n_kept], folder]


def state_folders(stored: StoredModel) -> list[str]:
    """The folders of a model's layers of states, oldest first."""
    return stored.states or [table_in_model(stored.folder, "states")]


def table_in_model(folder: str, table: str) -> str:
    """Where a table lies in a model's folder."""
    return f"{folder}/{saved.FIRST_TABLES}/{table}"


def fits_first(models: Iterable[StoredModel]) -> list[StoredModel]:
    """The order in which to store models anew, since updates share the mixes and states of their fit."""
    return sorted(models, key=lambda stored: not stored.is_fit)


def store(
    write: Transaction, fitted: Fitted, model_id: str, mixes: Sequence[str] = (), states: Sequence[str] = ()
) -> list[str]:
    """Writes a model's folder, and returns the folders of its mixes.

    Mixes and states are written too, unless the folders that hold them are given.
    """
    mixes_at = [f"../../{name}" for name in mixes]
    states_at = [f"../../{name}" for name in states]
    fitted = fitted._replace(events=())  # the workspace has them by day
    saved.write(fitted, write.folder / model_folder(model_id), mixes_at, states_at)
    return list(mixes) or [table_in_model(model_folder(model_id), "mixes")]


def rewind(write: Transaction, before: dt.date) -> None:
    """Makes the last model that has not seen that day the current one, or else the earliest.

    It passes over those that could not be brought forward again, as retention has dropped a later day.
    """
    manifest = write.manifest
    days = [manifest.models[model_id].last_day for model_id in manifest.chain]
    earliest = min(bisect_left(days, manifest.dropped_to or dt.date.min) + 1, len(days))
    chain = manifest.chain[: max(bisect_left(days, before), earliest)]
    write.manifest = manifest.changed(chain=chain, changed_from=None)


def pin(write: Transaction) -> None:
    """Keeps the current model for an MLflow run that points to it, and releases the oldest pins."""
    _put(write, write.current_model().model_copy(update={"pinned": True}))
    pinned = [stored for stored in write.manifest.models.values() if stored.pinned]
    for stored in pinned[:-MAX_PINS]:
        _put(write, stored.model_copy(update={"pinned": False, "pinned_folders": []}))


def keep_only(write: Transaction, also: set[str]) -> None:
    """Drops all models but the chain, the pinned ones, those given, and the fits of all these."""
    models = write.manifest.models
    needed = {
        *write.manifest.chain,
        *also,
        *(model_id for model_id, stored in models.items() if stored.pinned),
    }
    needed |= {models[model_id].fit for model_id in needed if model_id in models}
    write.manifest = write.manifest.changed(
        models={model_id: stored for model_id, stored in models.items() if model_id in needed}
    )


def name_topic(write: Transaction, topic: int, text: str) -> str:
    """Names a topic, and returns its label. An empty text takes the name away."""
    ids = read(write).record.topic_ids
    text = " ".join(text.split())
    if topic not in ids:
        raise InputError(f"the model has no topic {topic}; its topics are {', '.join(map(str, sorted(ids)))}")
    if len(text) > MAX_NAME_LENGTH or not text.replace("\u200d", "").isprintable():
        raise InputError(f"a topic's name must be printable text of at most {MAX_NAME_LENGTH} characters")
    names = write.manifest.topic_names | {topic: text}
    write.manifest = write.manifest.changed(topic_names={key: name for key, name in names.items() if name})
    return next(
        row["label"] for row in read(write).table("labels").arrow().to_pylist() if row["topic"] == topic
    )


def _make_current(write: Transaction, stored: StoredModel) -> StoredModel:
    fit, *updates = [*write.manifest.chain, stored.id]
    write.manifest = write.manifest.changed(chain=[fit, *updates[-KEPT_UPDATES:]], changed_from=None)
    _put(write, stored)
    return stored


def _put(write: Transaction, stored: StoredModel) -> None:
    write.manifest = write.manifest.changed(models=write.manifest.models | {stored.id: stored})
