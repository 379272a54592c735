"""A workspace's models: the last fit, the latest updates of it, and those that MLflow still needs."""

from __future__ import annotations

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from typing import TYPE_CHECKING

from topiclib.core.catalogue import EVALUATION
from topiclib.core.errors import InputError
from topiclib.engines import layers_kept, made
from topiclib.files import parquet
from topiclib.fitted import saved
from topiclib.fitted.saved import Fitted
from topiclib.storage.manifest import FitSettings, StoredModel, model_folder, table_folder
from topiclib.storage.workspace import Snapshot, Transaction

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

KEPT_UPDATES = 4  # to replay late lines from; older ones are replayed from the fit
KEPT_PINS = 8
NAME_CHARACTERS = 200


def read(workspace: Snapshot, spark: SparkSession | None = None, stored: StoredModel | None = None) -> Fitted:
    """The current model, or another. Its labels are the names that were given, where there are any."""
    fitted = saved.read(workspace.folder / (stored or workspace.current()).folder, spark)
    return fitted._replace(
        record=fitted.record.model_copy(update={"topic_names": workspace.manifest.topic_names})
    )


def add_fit(write: Transaction, fitted: Fitted, recipe: FitSettings) -> StoredModel:
    own = write.new_id()
    record = fitted.record
    mixes = store(write, fitted, own)
    stored = StoredModel(
        id=own, folder=model_folder(own), fit=own, last_day=record.last_day, mixes=mixes, recipe=recipe
    )
    unused = max(write.manifest.unused_topic, max(record.topic_ids) + 1)
    write.manifest = write.manifest.changed(chain=[], unused_topic=unused).with_table(EVALUATION.name, None)
    return _add(write, stored)


def add_update(write: Transaction, fitted: Fitted, spark: SparkSession | None) -> StoredModel:
    """Stores an update of the current model: the mixes of its own days, and the states that changed."""
    own = write.new_id()
    parent = write.current()
    made(fitted.mixes[-1]).write(write.folder / table_folder("mixes", own))
    states = _add_states(write, fitted, table_folder("states", own), spark)
    mixes = store(write, fitted, own, [*parent.mixes, table_folder("mixes", own)], states)
    changes = {"id": own, "folder": model_folder(own), "last_day": fitted.record.last_day}
    return _add(
        write, parent.model_copy(update=changes | {"mixes": mixes, "states": states, "pinned": False})
    )


def _add_states(write: Transaction, fitted: Fitted, name: str, spark: SparkSession | None) -> list[str]:
    """Writes a layer of states over the current model's, and returns the folders of all layers."""
    assert fitted.changed
    (new, users) = fitted.changed
    parent = write.current()
    layers = state_folders(parent)
    kept = layers_kept([*(parquet.row_count(write.folder / layer) for layer in layers), users])
    if parent.id != parent.fit and not parent.states:  # of format 1. Its folder goes when it does
        kept = 0
    if merged := [write.folder / layer for layer in layers[kept:]]:
        new = new.upsert_into(saved.stored_layers(spark, merged))
    new.write(write.folder / name)
    return [*layers[:kept], name]


def state_folders(stored: StoredModel) -> list[str]:
    return stored.states or [own_table(stored.folder, "states")]


def own_table(model: str, table: str) -> str:
    """Where a table lies in a model's folder."""
    return f"{model}/{saved.FIRST}/{table}"


def store(
    write: Transaction, fitted: Fitted, own: str, mixes: Sequence[str] = (), states: Sequence[str] = ()
) -> list[str]:
    """Returns the folders of its mixes. Mixes and states are written too, unless their folders are given."""
    shared = ([f"../../{name}" for name in names] for names in (mixes, states))
    saved.write(fitted, write.folder / model_folder(own), *shared)
    return list(mixes) or [own_table(model_folder(own), "mixes")]


def rewind(write: Transaction, before: dt.date) -> None:
    """Makes the last model that has not seen that day the current one, or else the earliest.

    It passes over those that could not be brought forward again, as retention has dropped a later day.
    """
    manifest = write.manifest
    days = [manifest.models[own].last_day for own in manifest.chain]
    earliest = min(bisect_left(days, manifest.dropped_to or dt.date.min) + 1, len(days))
    chain = manifest.chain[: max(bisect_left(days, before), earliest)]
    write.manifest = manifest.changed(chain=chain, changed_from=None)


def pin(write: Transaction) -> None:
    _hold(write, write.current().model_copy(update={"pinned": True}))
    for stored in [stored for stored in write.manifest.models.values() if stored.pinned][:-KEPT_PINS]:
        _hold(write, stored.model_copy(update={"pinned": False}))


def keep_only(write: Transaction, also: set[str]) -> None:
    """The chain, the pinned models and those given, with the fits whose tables they share."""
    models = write.manifest.models
    wanted = {*write.manifest.chain, *also, *(own for own, stored in models.items() if stored.pinned)}
    wanted |= {models[own].fit for own in wanted if own in models}
    write.manifest = write.manifest.changed(
        models={own: stored for own, stored in models.items() if own in wanted}
    )


def name_topic(write: Transaction, topic: int, text: str) -> str:
    """An empty text takes the name away. Returns the topic's label."""
    ids = read(write).record.topic_ids
    text = " ".join(text.split())
    if topic not in ids:
        raise InputError(f"the model has no topic {topic}; its topics are {', '.join(map(str, sorted(ids)))}")
    if len(text) > NAME_CHARACTERS or not text.replace("\u200d", "").isprintable():
        raise InputError(f"a topic's name must be printable text of at most {NAME_CHARACTERS} characters")
    names = write.manifest.topic_names | {topic: text}
    write.manifest = write.manifest.changed(topic_names={own: name for own, name in names.items() if name})
    return next(
        row["label"] for row in read(write).table("labels").arrow().to_pylist() if row["topic"] == topic
    )


def _add(write: Transaction, stored: StoredModel) -> StoredModel:
    fit, *updates = *write.manifest.chain, stored.id
    write.manifest = write.manifest.changed(chain=[fit, *updates[-KEPT_UPDATES:]], changed_from=None)
    _hold(write, stored)
    return stored


def _hold(write: Transaction, stored: StoredModel) -> None:
    write.manifest = write.manifest.changed(models=write.manifest.models | {stored.id: stored})
