"""The `recommend` command's rows, from the workspace's current model. It changes nothing."""

from __future__ import annotations

import datetime as dt
import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from topiclib import parquet
from topiclib.engines import Table
from topiclib.engines.local import LocalTable
from topiclib.models import saved
from topiclib.models.forecast.scoring import Profiles, profile_schema
from topiclib.models.kinds import restored
from topiclib.progress import Stages
from topiclib.settings import Settings
from topiclib.spark.application import Application
from topiclib.storage.corpora import engine_for
from topiclib.storage.workspace import SPARK_LOGS, Snapshot


class Request(NamedTuple):
    top: int
    seen: bool
    day: dt.date | str | None
    users: Sequence[str]  # all, if there are none


def recommendations(workspace: Snapshot, settings: Settings, request: Request) -> Iterator[pa.RecordBatch]:
    folder, stages = workspace.model_folder(), Stages()
    model = restored(saved.read(folder, names=["pages"]))
    stored = saved.tables_folder(folder) / "profiles"
    profiles: Table = LocalTable(lambda: parquet.batches(stored), next(parquet.batches(stored)).schema)
    if request.users:
        profiles = _chosen(profiles, request.users, model._fitted.record, stages)
    rows = model._recommendations(request.top, request.seen, request.day, profiles)
    assert isinstance(rows, LocalTable)
    header = pa.RecordBatch.from_pylist([], rows.schema)  # even with nothing to recommend
    if request.users or engine_for(workspace, settings) == "local":
        yield header
        yield from rows.batches()
        return

    scratch = f"tmp/recommend-{secrets.token_hex(6)}"
    try:
        with Application(settings.spark, workspace.folder / SPARK_LOGS, stages) as spark:
            profiles = saved.read(folder, spark.session, ["profiles"]).tables["profiles"]
            with stages.stage("recommend", "Ranking pages on Spark"):
                model._recommendations(request.top, request.seen, request.day, profiles).write(
                    workspace.folder / scratch
                )
        yield header
        yield from parquet.batches(workspace.folder / scratch)
    finally:
        workspace.folder.delete(scratch)


def _chosen(profiles: Table, users: Sequence[str], record: saved.Record, stages: Stages) -> Table:
    schema = profile_schema(pa.string())
    batches = profiles.of_users(pa.array(users)).cast(schema).to_batches()
    known = {user for batch in batches for user in batch["user"].to_pylist()}
    for user in dict.fromkeys(users):
        if user not in known:
            stages.say(
                f"warning: the model does not know the user {user!r}, who gets the population's forecast"
            )
            batches.append(Profiles.newcomer(record.newcomer)._replace(users=pa.array([user])).to_batch())
    return LocalTable.of(pa.Table.from_batches(batches, schema))
