"""What a run is to record. It is stored with the result, so that it can be logged however much later.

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
    files: dict[str, str]  # and their SHA-256


class PendingRun(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    model: str | None  # its id
    fitted: bool  # rather than only updated
    new_mixes: int  # how many of the model's last folders of mixes are this run's
    parent: str | None  # the id of the model before
    parent_run: str | None
    evaluation: Evaluation | None
    settings: dict[str, Any]
    engine: str
    dataset: CountsRead
    input: dict[str, int]
    seconds: dict[str, float]
    started: float
    overview: str
    children: list[PendingRun] = []


class Receipt(BaseModel):
    format_version: int = FORMAT_VERSION
    run: str
    browser: str  # an address, or the command that opens the browser
    registry: str | None = None  # what became of the model there, in words
    champion: bool = False  # whether it took the alias


def enqueue(write: Transaction, work: PendingRun) -> None:
    records.write(write.folder / run_folder(write.id), "work.json", work)
    write.manifest = write.manifest.changed(runs=write.manifest.runs | {write.id: work.model})


def read(workspace: Snapshot, own: str) -> PendingRun:
    return records.read(workspace.folder / run_folder(own), "work.json", PendingRun)


def acknowledge(workspace: Snapshot, own: str, receipt: Receipt) -> None:
    records.write(workspace.folder / run_folder(own), "receipt.json", receipt)


def receipt(workspace: Snapshot, own: str) -> Receipt | None:
    try:
        return records.read(workspace.folder / run_folder(own), "receipt.json", Receipt)
    except FileNotFoundError:
        return None


def receipt_of_model(workspace: Snapshot, model: str | None) -> Receipt | None:
    runs = (own for own, held in workspace.manifest.runs.items() if model and held == model)
    return next((receipt(workspace, own) for own in runs), None)


def waiting(workspace: Snapshot) -> list[str]:
    """Oldest first."""
    return [own for own in workspace.manifest.runs if not receipt(workspace, own)]


def erase(write: Transaction, traces: Traces) -> None:
    """Stores the runs that spell out a page or a title anew, under other ids and in the same order."""
    runs = {}
    for run, model in write.manifest.runs.items():
        old = [read(write, run), receipt(write, run)]
        new = [record and _without(record, traces) for record in old]
        if new != old:
            run = write.new_id()
            for name, record in zip(("work.json", "receipt.json"), new, strict=True):
                if record:
                    records.write(write.folder / run_folder(run), name, record)
        runs[run] = model
    write.manifest = write.manifest.changed(runs=runs)


def _without(record: PendingRun | Receipt, traces: Traces) -> PendingRun | Receipt:
    if isinstance(record, Receipt):
        return record.model_copy(
            update={"registry": record.registry and traces.without_lines(record.registry)}
        )
    return record.model_copy(update={"overview": traces.without_lines(record.overview)})


def tidy(write: Transaction) -> None:
    """Lets go of the models and runs that are needed no more. The champion stays, to meet its challengers."""
    runs = write.manifest.runs
    unlogged = waiting(write)
    champions = [own for own in runs if (found := receipt(write, own)) and found.champion]
    model_store.keep_only(write, {model for own in unlogged + champions[-1:] if (model := runs[own])})
    kept = {
        own: model
        for own, model in runs.items()
        if own in unlogged or (model in write.manifest.models and receipt(write, own))
    }
    write.manifest = write.manifest.changed(runs=kept)
