"""Finds traces in MLflow's runs and model versions, and erases them there."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from topiclib.files.folder import LocalFolder
from topiclib.storage.traces import ERASED, Traces
from topiclib.storage.workspace import MLFLOW, SECRET, Transaction
from topiclib.tracking import artifacts, runs
from topiclib.tracking.connection import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

EXPERIMENTS_AT_ONCE = 100  # the most that Databricks takes in one search


class Finding(NamedTuple):
    """A run, or a model version with files of its own, that had some of the traces."""

    description: str
    erased: bool


def from_folder(folder: Path, traces: Traces) -> int:
    """Erases the traces from a folder with the artifacts of any runs. Returns how many runs had them."""
    n_runs = 0
    for run in folder.glob("*/artifacts"):
        artifacts.delete_partial_files(run)
        stale = artifacts.with_traces(run, traces)
        for file in stale:
            artifacts.erase(file, traces)
        n_runs += bool(stale)
    return n_runs


def from_store(
    store: Store, write: Transaction, model: str, traces: Traces, erase: bool
) -> Iterator[Finding]:
    """Searches every experiment. A deleted run keeps its files until `mlflow gc`, so it is searched too.

    Artifacts in the workspace's own folder are left to `from_folder`.
    """
    client = store.client
    logged = _runs(client)
    models = {model, *(run.data.params.get("mlflow.model", model) for run in logged)}
    versions = _versions_by_run(store, models)
    for run in logged:
        run_id = run.info.run_id
        # A page that is private on this site may be public on another.
        is_ours = run.data.tags.get(runs.WORKSPACE_TAG, write.manifest.id) == write.manifest.id
        sought = traces if is_ours else traces.only_users()
        description = f"{run_id}  {run.info.run_name}"
        for version in versions[run_id]:
            description += f", {_name(version)}"
        if run.info.lifecycle_stage == "deleted":
            description += ", deleted but not yet collected"

        is_local = bool(store.own_artifacts and (store.own_artifacts / run_id).exists())
        original = None if is_local else _original_workspace(write, run)
        may_erase = erase and not original
        if not is_local and (sought.has_content or runs.may_hold_users(run)):
            with write.local_scratch() as scratch:
                folder = _download(client, run_id, scratch)
                stale = artifacts.with_traces(folder, sought)
                if stale and may_erase:
                    _replace(client, run_id, folder, stale, sought)
            if stale:
                where = f", whose files lie in {original}: run `topiclib forget` there" if original else ""
                yield Finding(description + where, may_erase)
        yield from _stale_copies(store, write, versions[run_id], sought)
        for version in versions[run_id]:
            if version.description != ERASED and sought.are_spelled_in(version.description or ""):
                if may_erase:
                    client.update_model_version(version.name, version.version, ERASED)
                yield Finding(f"the description of {_name(version)}", may_erase)
        if is_ours and not original:
            runs.follow_move(client, run, write)
    for run_id in versions.keys() - {run.info.run_id for run in logged}:  # a copy outlasts its run
        orphans = [version for version in versions[run_id] if version.name in models]
        yield from _stale_copies(store, write, orphans, traces.only_users())


def compact(database: Path) -> None:
    """SQLite keeps replaced text in the free space of its file."""
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("VACUUM")


def _stale_copies(store: Store, write: Transaction, versions: list[Any], traces: Traces) -> Iterator[Finding]:
    """A registry's own files cannot be rewritten. They are searched, as the run may no longer tell."""
    for version in versions:
        if _is_copy(store.client, version):
            with write.local_scratch() as scratch:
                (folder := Path(scratch, "model")).mkdir()
                store.download_version(version.name, version.version, folder)
                is_stale = bool(artifacts.with_traces(Path(scratch), traces))
            if is_stale:
                yield Finding(
                    f"{_name(version)}, of which the registry keeps a copy: delete it", erased=False
                )


def _download(client: MlflowClient, run: str, scratch: str) -> Path:
    for artifact in client.list_artifacts(run):
        client.download_artifacts(run, artifact.path, scratch)
    return Path(scratch)


def _replace(client: MlflowClient, run: str, folder: Path, stale: list[Path], traces: Traces) -> None:
    for file in stale:
        artifacts.erase(file, traces)
        parent = file.relative_to(folder).as_posix().rpartition("/")[0]
        client.log_artifact(run, str(file), parent or None)


def _original_workspace(write: Transaction, run: Any) -> Path | None:
    """The workspace that has the run's files, if this one is a copy of it."""
    location = urlsplit(run.info.artifact_uri)
    folders = Path(unquote(location.path)).parents
    if location.scheme not in ("", "file") or len(folders) < 4 or folders[2].name != MLFLOW:
        return None
    return folders[3] if LocalFolder(folders[3]).holds(SECRET, write.secret.hex().encode()) else None


def _name(version: Any) -> str:
    return f"version {version.version} of the model {version.name}"


def _is_copy(client: MlflowClient, version: Any) -> bool:
    return client.get_model_version_download_uri(version.name, version.version) != version.source


def _versions_by_run(store: Store, models: set[str]) -> dict[str, list[Any]]:
    """Unity Catalog searches only within a model."""
    from mlflow.exceptions import MlflowException

    filters: list[str | None] = [None]
    if store.has_unity_catalog:
        filters = [f"name = '{model}'" for model in sorted(models) if store.can_register(model)]
    versions = defaultdict(list)
    for wanted in filters:
        try:
            for version in _all(store.client.search_model_versions, filter_string=wanted):
                versions[version.run_id].append(version)
        except MlflowException as error:
            if not wanted or error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND"):
                raise
    return versions


def _runs(client: MlflowClient) -> list[Any]:
    """All that topiclib has logged, oldest first."""
    from mlflow.entities import ViewType

    experiments = [
        experiment.experiment_id for experiment in _all(client.search_experiments, view_type=ViewType.ALL)
    ]
    logged = [
        run
        for start in range(0, len(experiments), EXPERIMENTS_AT_ONCE)
        for run in _all(
            client.search_runs,
            experiment_ids=experiments[start : start + EXPERIMENTS_AT_ONCE],
            filter_string="tags.`version.topiclib` != ''",
            run_view_type=ViewType.ALL,
        )
    ]
    return sorted(logged, key=lambda run: run.info.start_time)


def _all(search: Any, **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        page = search(**arguments, page_token=page.token)
        yield from page
