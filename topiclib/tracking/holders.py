"""Finds the runs whose artifacts hold certain users."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc
import pyarrow.dataset

from topiclib.tracking.registry import PROFILES

if TYPE_CHECKING:
    from mlflow import MlflowClient

_HOLDING = {"user_factors": "factors/users", "user_profiles": PROFILES}  # by the tags that announce them


def runs_holding(client: MlflowClient, users: Collection[str]) -> list[str]:
    """A line for each, in any experiment. A deleted run keeps its files until `mlflow gc`."""
    from mlflow.entities import ViewType

    experiments = [found.experiment_id for found in _all(client.search_experiments, view_type=ViewType.ALL)]
    lines, seen = [], set()
    for tag, artifact in _HOLDING.items():
        wanted = {"filter_string": f"tags.{tag} = 'included'", "run_view_type": ViewType.ALL}
        for run in _all(client.search_runs, experiment_ids=experiments, **wanted):
            own = run.info.run_id
            if own not in seen and _holds(client, own, artifact, users):
                versions = client.search_model_versions(f"run_id = '{own}'")
                notes = [f", version {found.version} of the model {found.name}" for found in versions]
                notes += [", deleted but not yet collected"] * (run.info.lifecycle_stage == "deleted")
                lines.append((run.info.start_time, f"{own}  {run.info.run_name}{''.join(notes)}"))
            seen.add(own)
    return [line for _, line in sorted(lines)]


def _holds(client: MlflowClient, run: str, artifact: str, users: Collection[str]) -> bool:
    if artifact not in (found.path for found in client.list_artifacts(run, artifact.rpartition("/")[0])):
        return False
    with tempfile.TemporaryDirectory(prefix="topiclib-") as scratch:
        rows = pyarrow.dataset.dataset(client.download_artifacts(run, artifact, scratch))
        return bool(rows.count_rows(pc.field("user").isin(list(users))))


def _all(search: Any, **arguments: Any) -> Iterator[Any]:
    page = search(**arguments)
    yield from page
    while page.token:
        yield from (page := search(**arguments, page_token=page.token))
