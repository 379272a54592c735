"""The commands that fit nothing: `label`, `forget` and `status`."""

import datetime as dt
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from topiclib.errors import InputError
from topiclib.pipeline.context import Context
from topiclib.pipeline.summaries import refit_advice
from topiclib.storage import corpora, forgetting, model_store
from topiclib.storage.workspace import Snapshot, transaction
from topiclib.text.formatting import counted, printable
from topiclib.tracking import work

MOST_FORGOTTEN = 100_000  # in one call
SHOWN = 10


def label(context: Context, topic: int, text: str) -> str:
    with transaction(context.folder) as write:
        return f"Topic {topic} is now called: {printable(model_store.name_topic(write, topic, text))}"


def forget(context: Context, users: Sequence[str], in_mlflow: bool, show: Callable[[str], None]) -> None:
    if not 0 < len(users) <= MOST_FORGOTTEN:
        raise InputError(f"name from 1 to {MOST_FORGOTTEN:,} users to forget, not {len(users):,}")
    with transaction(context.folder) as write:
        if not write.number:
            write.require_counts()
        spellings = {user: forgetting.spellings(write, user) for user in users}
        names = set().union(*spellings.values())
        spark = context.spark.session if corpora.engine_for(write, context.settings) == "spark" else None
        with context.stages.stage("forget", f"Forgetting {counted(len(spellings), 'user')}"):
            found = forgetting.forget(write, names, spark)
            write.commit(purge=True)
        missing = [printable(user) for user, own in spellings.items() if not own & found]
        show(f"Removed {counted(len(spellings) - len(missing), 'user')} from all tables and models.")
        if missing:
            show(f"Not in the workspace: {_some(missing)}.")
        try:
            for line in _from_mlflow(context, write, names, in_mlflow):
                show(line)
        finally:
            if write.manifest.published:
                from topiclib.pipeline import sharing

                for place in sharing.forget(context, write):
                    show(
                        f"Erased them from the published tables in {place}, and from their earlier versions."
                    )


def _from_mlflow(context: Context, workspace: Snapshot, names: set[str], elsewhere: bool) -> Iterator[str]:
    """The workspace's own runs are always erased. Another store's are only listed, unless `elsewhere`."""
    from topiclib.tracking import erasure, runs

    store = context.mlflow
    if store.own_artifacts and (count := erasure.from_folder(store.own_artifacts, names)):
        yield f"Erased them from {counted(count, 'MLflow run')} in the workspace, and their models."
    if not store.exists:
        yield "There is no MLflow store to search. For a server, give mlflow.tracking_uri."
        return
    with store.failing_as("the workspace is done, but the runs in {} are not: {}. Run this again"):
        for stored in workspace.manifest.models.values():
            if stored.pinned and (receipt := work.receipt_of_model(workspace, stored.id)):
                runs.point_to(store.client, receipt.run, workspace, stored)
        found = list(erasure.from_store(store, context.settings.mlflow.model, names, erase=elsewhere))
    erased = [f"  {printable(one.description)}" for one in found if one.erased]
    left = [f"  {printable(one.description)}" for one in found if not one.erased]
    if erased:
        yield "\n".join(["Erased them from these MLflow runs:", *erased])
    if left:
        yield "\n".join(["These MLflow runs still hold some of them:", *left])
    if left and not elsewhere:
        yield "To erase them there too, run this again with --in-mlflow."
    if not left:
        yield "No MLflow run holds them now."


def status(context: Context) -> str:
    workspace = Snapshot(context.folder)
    if not workspace.number:
        workspace.require_counts()
    manifest, days = workspace.manifest, list(workspace.manifest.days)
    one = dt.timedelta(1)
    gaps = [_span(before + one, after - one) for before, after in pairwise(days) if after - before > one]
    rows = {
        "Workspace": f"{workspace.folder}, format version {manifest.format_version}",
        "Days": f"{len(days):,}, from {days[0]} to {days[-1]}, in {manifest.timezone}" if days else "none",
        **({} if workspace.nouns.is_text else {"Gaps": _some(gaps[::-1]) or "none"}),
        **(_model_rows(workspace) if manifest.chain else {"Model": "none yet: run `topiclib fit`"}),
    }
    if waiting := work.waiting(workspace):
        rows["Not logged"] = f"{counted(len(waiting), 'run')}: run `topiclib log`"
    return "\n".join(f"{name + ':':<12}" + text.replace("\n", "\n" + " " * 12) for name, text in rows.items())


def _model_rows(workspace: Snapshot) -> dict[str, str]:
    stored, fitted, late = workspace.current(), model_store.read(workspace), workspace.manifest.changed_from
    record, receipt = fitted.record, work.receipt_of_model(workspace, stored.id)
    sizes = [counted(len(record.topic_ids), "topic"), counted(record.corpus["pages"], workspace.nouns.page)]
    unseen = sum(day > stored.last_day for day in workspace.manifest.present_days)
    behind = [counted(unseen, "new day")] if unseen else []
    if late:
        behind.append(f"changed counts from {late} on")
    command = "update" if record.has_probabilities else "fit"
    rows = {
        "Model": f"{stored.id}: {record.kind}, with {' and '.join(sizes)}",
        "Fitted on": _span(record.first_day, record.origin.last_day),
        "Updated to": str(stored.last_day) if stored.id != stored.fit else "",
        "Behind by": f"{' and '.join(behind)}: run `topiclib {command}`" if behind else "nothing",
        "Refit": refit_advice(fitted),
        "MLflow run": receipt.run if receipt else "none",
        "Browser": receipt.browser if receipt else "",
        "Registry": (receipt and receipt.registry) or "",
    }
    return {name: text for name, text in rows.items() if text}


def _span(first: dt.date, last: dt.date) -> str:
    return str(first) if first == last else f"{first} to {last}"


def _some(texts: Sequence[str]) -> str:
    more = f", and {len(texts) - SHOWN:,} more" if len(texts) > SHOWN else ""
    return ", ".join(texts[:SHOWN]) + more
