"""The commands that fit nothing: `label` and `status`."""

import datetime as dt
from itertools import pairwise

from topiclib.core.formatting import counted, printable, some
from topiclib.pipeline.context import Context
from topiclib.pipeline.summaries import refit_advice
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot
from topiclib.storage.writing import transaction
from topiclib.tracking import work


def label(context: Context, topic: int, text: str) -> str:
    with transaction(context.folder) as write:
        return f"Topic {topic} is now called: {printable(model_store.name_topic(write, topic, text))}"


def status(context: Context) -> str:
    workspace = Snapshot(context.folder)
    if not workspace.number:
        workspace.require_counts()
    manifest = workspace.manifest
    days = list(workspace.manifest.days)
    one = dt.timedelta(1)
    gaps = [_span(before + one, after - one) for before, after in pairwise(days) if after - before > one]
    rows = {
        "Workspace": f"{workspace.folder}, format version {manifest.format_version}",
        "Days": f"{len(days):,}, from {days[0]} to {days[-1]}, in {manifest.timezone}" if days else "none",
        **({} if workspace.nouns.is_text else {"Gaps": some(gaps[::-1]) or "none"}),
        **(_model_rows(workspace) if manifest.chain else {"Model": "none yet: run `topiclib fit`"}),
    }
    if waiting := work.waiting(workspace):
        rows["Not logged"] = f"{counted(len(waiting), 'run')}: run `topiclib log`"
    return "\n".join(f"{name + ':':<12}" + text.replace("\n", "\n" + " " * 12) for name, text in rows.items())


def _model_rows(workspace: Snapshot) -> dict[str, str]:
    stored = workspace.current()
    fitted = model_store.read(workspace)
    late = workspace.manifest.changed_from
    record = fitted.record
    receipt = work.receipt_of_model(workspace, stored.id)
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
