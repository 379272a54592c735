"""Finds users in the artifacts of MLflow's runs and registered models, and erases them there."""

from __future__ import annotations

import html
import re
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from topiclib.storage.workspace import REPORT
from topiclib.text.formatting import printable
from topiclib.tracking.connection import Store
from topiclib.tracking.registry import PROFILES

if TYPE_CHECKING:
    from mlflow import MlflowClient

_PER_USER = ("factors/users", "factors/mixes", PROFILES, REPORT)  # among a run's artifacts
_TAGS = ("user_factors", "user_profiles")  # which say that a run has them
_SHOWN_USER = re.compile(r'<p class="user"><bdi>(.*?)</bdi>')
_NO_REPORT = (
    "<p>This report showed a user who has been forgotten. <code>topiclib report</code> writes a new one.</p>"
)


class RunWithUsers(NamedTuple):
    """A run, or a model version with files of its own, that holds some of the users."""

    description: str
    erased: bool


def from_folder(artifacts: Path, users: Collection[str]) -> int:
    """Erases them from a folder with the artifacts of any runs. Returns how many runs held them."""
    runs = artifacts.glob("*/artifacts")
    return sum(bool([file for name in _PER_USER for file in _erase(run / name, users)]) for run in runs)


def from_store(store: Store, model: str, users: Collection[str], erase: bool) -> Iterator[RunWithUsers]:
    """Searches every experiment. A deleted run keeps its files until `mlflow gc`, so it is searched too."""
    client = store.client
    for run in _runs_with_users(client):
        own = run.info.run_id
        if not [name for name in _PER_USER if _from_artifact(client, own, name, users, erase)]:
            continue
        description = f"{own}  {run.info.run_name}"
        for version in _versions(store, own, model):
            name = f"version {version.version} of the model {version.name}"
            if client.get_model_version_download_uri(version.name, version.version) == version.source:
                description += f", {name}"
            else:
                yield RunWithUsers(f"{name}, of which the registry keeps a copy: delete it", erased=False)
        if run.info.lifecycle_stage == "deleted":
            description += ", deleted but not yet collected"
        yield RunWithUsers(description, erase)


def _versions(store: Store, run: str, model: str) -> list[Any]:
    """The run's model versions. Unity Catalog searches only within a model."""
    if not store.can_register(model):
        return []
    wanted = f"name = '{model}'" if store.has_unity_catalog else f"run_id = '{run}'"
    return [
        one for one in _all(store.client.search_model_versions, filter_string=wanted) if one.run_id == run
    ]


def _from_artifact(client: MlflowClient, run: str, name: str, users: Collection[str], erase: bool) -> bool:
    """Whether it holds the users."""
    parent = name.rpartition("/")[0]
    if name not in (found.path for found in client.list_artifacts(run, parent)):
        return False
    with tempfile.TemporaryDirectory(prefix="topiclib-") as scratch:
        copy = Path(client.download_artifacts(run, name, scratch))
        changed = _erase(copy, users)
        for file in changed if erase else ():
            client.log_artifact(run, str(file), name if copy.is_dir() else parent or None)
    return bool(changed)


def _runs_with_users(client: MlflowClient) -> list[Any]:
    """Oldest first."""
    from mlflow.entities import ViewType

    experiments = [found.experiment_id for found in _all(client.search_experiments, view_type=ViewType.ALL)]
    runs = {
        run.info.run_id: run
        for tag in _TAGS
        for run in _all(
            client.search_runs,
            experiment_ids=experiments,
            filter_string=f"tags.{tag} = 'included'",
            run_view_type=ViewType.ALL,
        )
    }
    return sorted(runs.values(), key=lambda run: run.info.start_time)


def _erase(artifact: Path, users: Collection[str]) -> list[Path]:
    """Rewrites the files of an artifact that hold the users, and returns them."""
    changed = []
    for file in sorted(artifact.glob("*.parquet")) if artifact.is_dir() else filter(Path.exists, [artifact]):
        partial = file.with_name(f".{file.name}.partial")
        if (_from_report if file.name == REPORT else _from_table)(file, partial, users):
            partial.chmod(file.stat().st_mode)
            changed.append(partial.replace(file))
    return changed


def _from_table(file: Path, target: Path, users: Collection[str]) -> bool:
    is_named = pc.field("user").isin(pa.array(users, pa.string()))
    if not len(pq.read_table(file, columns=["user"], filters=is_named)):
        return False
    with pq.ParquetFile(file) as old, pq.ParquetWriter(target, old.schema_arrow) as new:
        for batch in old.iter_batches():
            new.write_table(pa.table(batch).filter(~is_named))
    return True


def _from_report(file: Path, target: Path, users: Collection[str]) -> bool:
    """The path of a user is drawn there, so taking the name out would not be enough."""
    names = [html.unescape(name) for name in _SHOWN_USER.findall(file.read_text("utf-8"))]
    starts = tuple(name.removesuffix("…") for name in names if name.endswith("…"))
    if shown := any(user in names or user.startswith(starts) for user in map(printable, users)):
        target.write_text(_NO_REPORT)
    return shown


def _all(search: Any, **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        yield from (page := search(**arguments, page_token=page.token))
