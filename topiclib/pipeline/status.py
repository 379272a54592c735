"""The command `status`."""

import datetime as dt
from itertools import pairwise

from topiclib.core.formatting import list_first_few, pluralize
from topiclib.pipeline.context import Context
from topiclib.pipeline.summaries import day_range, refit_advice
from topiclib.storage import model_store
from topiclib.storage.workspace import Snapshot
from topiclib.tracking import pending_runs

ONE_DAY = dt.timedelta(1)


def status(context: Context) -> str:
    workspace = Snapshot(context.folder)
    if not workspace.number:
        workspace.require_counts()
    manifest = workspace.manifest
    days = list(workspace.manifest.days)
    gaps = [
        day_range([before + ONE_DAY, after - ONE_DAY])
        for before, after in pairwise(days)
        if after - before > ONE_DAY
    ]
    rows = {
        "Workspace": f"{workspace.folder}, format version {manifest.format_version}",
        "Days": f"{len(days):,}, from {days[0]} to {days[-1]}, in {manifest.timezone}" if days else "none",
    }
    if not workspace.nouns.is_text:
        rows["Gaps"] = list_first_few(gaps[::-1]) or "none"
    if manifest.chain:
        rows |= _model_rows(workspace)
    else:
        rows["Model"] = "none yet: run `topiclib fit`"
    if waiting := pending_runs.unlogged(workspace):
        rows["Not logged"] = f"{pluralize(len(waiting), 'run')}: run `topiclib log`"
    return "\n".join(f"{name + ':':<12}" + text.replace("\n", "\n" + " " * 12) for name, text in rows.items())


def _model_rows(workspace: Snapshot) -> dict[str, str]:
    stored = workspace.current_model()
    fitted = model_store.read(workspace)
    changed_from = workspace.manifest.changed_from
    record = fitted.record
    receipt = pending_runs.receipt_of_model(workspace, stored.id)
    sizes = [
        pluralize(len(record.topic_ids), "topic"),
        pluralize(record.corpus["pages"], workspace.nouns.page),
    ]
    unseen = sum(day > stored.last_day for day in workspace.manifest.present_days)
    behind = [pluralize(unseen, "new day")] if unseen else []
    if changed_from:
        behind.append(f"changed counts from {changed_from} on")
    command = "update" if record.has_probabilities else "fit"
    rows = {
        "Model": f"{stored.id}: {record.kind}, with {' and '.join(sizes)}",
        "Fitted on": day_range([record.first_day, record.origin.last_day]),
        "Updated to": str(stored.last_day) if stored.id != stored.fit else "",
        "Behind by": f"{' and '.join(behind)}: run `topiclib {command}`" if behind else "nothing",
        "Refit": refit_advice(fitted),
        "MLflow run": receipt.run if receipt else "none",
        "Browser": receipt.browser if receipt else "",
        "Registry": (receipt and receipt.registry) or "",
    }
    return {name: text for name, text in rows.items() if text}
