"""The `recommend` command's rows, from the workspace's current model. It changes nothing."""

import datetime as dt
import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from topiclib.engines import Table
from topiclib.engines.local_tables import LocalTable
from topiclib.fitted import saved, serving
from topiclib.fs import parquet
from topiclib.inference import states
from topiclib.pipeline.context import Context
from topiclib.runtime.progress import Stages
from topiclib.storage import forgetting, model_store
from topiclib.storage.corpora import engine_for
from topiclib.storage.workspace import RANKING, Snapshot


class Request(NamedTuple):
    top: int
    seen: bool
    day: dt.date | None
    users: Sequence[str]  # all, if there are none


def recommendations(context: Context, request: Request) -> Iterator[pa.RecordBatch]:
    workspace = Snapshot(context.folder)
    model = model_store.read(workspace)
    known = model.table("states")
    if request.users:
        names = {user: forgetting.spellings(workspace, user) for user in request.users}
        known = _chosen(known, names, model.record, context.stages)
    rows = serving.recommendations(model, request.top, request.seen, request.day, known)
    assert isinstance(rows, LocalTable)
    header = pa.RecordBatch.from_pylist([], rows.schema)  # even with nothing to recommend
    if request.users or engine_for(workspace, context.settings) == "local":
        yield header
        yield from rows.batches()
        return

    scratch = f"tmp/{RANKING}{secrets.token_hex(6)}"
    try:
        known = model_store.read(workspace, context.spark.session).table("states")
        with context.stages.stage("recommend", "Ranking pages on Spark"):
            serving.recommendations(model, request.top, request.seen, request.day, known).write(
                workspace.folder / scratch
            )
        yield header
        yield from parquet.batches(workspace.folder / scratch)
    finally:
        workspace.folder.delete(scratch)


def _chosen(known: Table, users: dict[str, set[str]], record: saved.Record, stages: Stages) -> Table:
    """`users` has all that each may be stored as."""
    schema = states.schema(pa.string(), ())
    found = known.of_users(pa.array(sorted(set().union(*users.values())))).select(schema.names).cast(schema)
    batches = found.to_batches()
    for user, spellings in users.items():
        if spellings.isdisjoint(found["user"].to_pylist()):
            stages.say(
                f"warning: the model does not know the user {user!r}, who gets the population's forecast"
            )
            batches.append(states.States.newcomers(pa.array([user]), record.newcomer).to_batch({}))
    return LocalTable.of(pa.Table.from_batches(batches, schema))
