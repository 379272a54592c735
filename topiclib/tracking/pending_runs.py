"""The queue of runs to log. Each is stored with its command's result, so that it can be logged later.

runs/<id>/work.json      written with the result
runs/<id>/receipt.json   once MLflow has it
"""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from topiclib.files import records
from topiclib.files.records import FORMAT_VERSION
from topiclib.fitted.scores import Evaluation
from topiclib.storage import model_store
from topiclib.storage.manifest import run_folder
from topiclib.storage.traces import Traces
from topiclib.storage.workspace import Snapshot, Transaction


class CountsRead(BaseModel):
    """The counts that a command read."""

    first_day: str
    last_day: str
    days: int
    rows: int
    digest: str
    files: dict[str, str]  # each file's SHA-256, by its path


class PendingRun(BaseModel):
    """All that an MLflow run will record of a command."""

    format_version: int = FORMAT_VERSION
    name: str
    model: str | None  # its id
    fitted: bool  # rather than only updated
    new_mixes: int  # how many of the model's last folders of mixes are this run's
    parent: str | None  # the id of the model before
    parent_run: str | None
    evaluation: Evaluation | None
    evaluated: str | None = None  # the id of the model whose run is to have the scores, in place of a new one
    settings: dict[str, Any]
    engine: str
    dataset: CountsRead
    input: dict[str, int]
    seconds: dict[str, float]
    started: float
    overview: str
    children: list[PendingRun] = []


class Receipt(BaseModel):
    """Proof that MLflow has a run, with its id there."""

    format_version: int = FORMAT_VERSION
    run: str
    browser: str  # an address, or the command that opens the browser
    registry: str | None = None  # what became of the model there, in words
    champion: bool = False  # whether it took the alias


def enqueue(write: Transaction, pending: PendingRun) -> None:
    records.write(write.folder / run_folder(write.id), "work.json", pending)
    write.manifest = write.manifest.changed(runs=write.manifest.runs | {write.id: pending.model})


def read(workspace: Snapshot, run: str) -> PendingRun:
    return records.read(workspace.folder / run_folder(run), "work.json", PendingRun)


def acknowledge(workspace: Snapshot, run: str, receipt: Receipt) -> None:
    records.write(workspace.folder / run_folder(run), "receipt.json", receipt)


def read_receipt(workspace: Snapshot, run: str) -> Receipt | None:
    try:
        return records.read(workspace.folder / run_folder(run), "receipt.json", Receipt)
    except FileNotFoundError:
        return None


def receipt_of_model(workspace: Snapshot, model: str | None) -> Receipt | None:
    """The receipt of the run that made a model, if MLflow has that run."""
    for run, run_model in workspace.manifest.runs.items():
        if model and run_model == model:
            return read_receipt(workspace, run)
    return None


def unlogged(workspace: Snapshot) -> list[str]:
    """The ids of the runs that MLflow does not have yet, oldest first."""
    return [run for run in workspace.manifest.runs if not read_receipt(workspace, run)]


def erase(write: Transaction, traces: Traces) -> None:
    """Rewrites the runs that mention an erased page or title, under new ids and in the same order."""
    runs = {}
    for run, model in write.manifest.runs.items():
        old = [read(write, run), read_receipt(write, run)]
        new = [record and _redact(record, traces) for record in old]
        if new != old:
            run = write.new_id()
            for name, record in zip(("work.json", "receipt.json"), new, strict=True):
                if record:
                    records.write(write.folder / run_folder(run), name, record)
        runs[run] = model
    write.manifest = write.manifest.changed(runs=runs)


def _redact(record: PendingRun | Receipt, traces: Traces) -> PendingRun | Receipt:
    if isinstance(record, Receipt):
        return record.model_copy(
            update={"registry": record.registry and traces.redact_lines(record.registry)}
        )
    return record.model_copy(update={"overview": traces.redact_lines(record.overview)})


def prune(write: Transaction) -> None:
    """Drops the models and runs that are no longer needed. Unlogged ones and the champion stay."""
    runs = write.manifest.runs
    receipts = {run: read_receipt(write, run) for run in runs}
    pending = [run for run, receipt in receipts.items() if not receipt]
    champions = [run for run, receipt in receipts.items() if receipt and receipt.champion]
    needed_models = (runs[run] for run in pending + champions[-1:])
    model_store.keep_only(write, set(filter(None, needed_models)))
    remaining = {
        run: model for run, model in runs.items() if run in pending or model in write.manifest.models
    }
    write.manifest = write.manifest.changed(runs=remaining)
