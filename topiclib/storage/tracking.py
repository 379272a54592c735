"""Logs a stored fit, an evaluation, or both, to MLflow as one run, and a comparison as its children."""

from __future__ import annotations

import json
import logging
import os
import platform
import re
import shlex
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from topiclib import __version__, parquet
from topiclib.configure import flatten, without_password
from topiclib.errors import TopiclibError
from topiclib.evaluation.results import SIZES, Evaluation
from topiclib.files import Folder, local_path
from topiclib.models import saved
from topiclib.settings import Settings

if TYPE_CHECKING:
    from mlflow import MlflowClient

LIBRARIES = ("pyspark", "mlflow", "numba", "numpy", "scipy", "pandas", "pyarrow", "crawler-user-agents")
USER_TABLES = ("mixes", "users")

_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the browser shows it as GenAI
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # by default a dead server is tried for minutes
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


@dataclass(frozen=True)
class Work:
    """What a run records beside the model's own files."""

    name: str
    model: Folder | None
    evaluation: Evaluation | None
    settings: Settings
    engine: str
    input: dict[str, int]
    seconds: dict[str, float]
    started: float
    overview: str


class Run(NamedTuple):
    id: str
    browser: str  # an address, or the command that opens the browser


def holds_location_only(model: Folder, settings: Settings) -> bool:
    """Whether the per-user factors are past the size limit, so that the run will point to them."""
    folders = [saved.tables_folder(model) / table for table in USER_TABLES]
    size = sum(folder.size(name) for folder in folders for name in parquet.parts(folder))
    return settings.mlflow.user_factors and size > settings.mlflow.user_factors_max_mb * 1e6


def log(work: Work, workspace: Folder, children: Sequence[Work] = ()) -> Run:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    home = local_path((workspace / "mlflow").spark_path())
    uri = work.settings.mlflow.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
    uri = uri or f"sqlite:///{quote(str(home / 'mlflow.db'))}"
    try:
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        client = MlflowClient(uri)
        experiment = _experiment(client, work.settings.mlflow.experiment, None if _is_server(uri) else home)
        run = _log_run(client, experiment, work, children, tags={})
    except Exception as error:  # MLflow passes on whatever its database or HTTP library raises
        cause = without_password(" ".join(str(error).split()))[:300]
        raise TopiclibError(
            f"the result is stored in the workspace, but logging to {without_password(uri)} failed: {cause}"
        ) from None
    return Run(run, _browser(without_password(uri), experiment, run))


def _log_run(
    client: MlflowClient, experiment: str, work: Work, children: Sequence[Work], tags: dict[str, str]
) -> str:
    run, status = (
        client.create_run(experiment, int(work.started * 1000), tags, work.name).info.run_id,
        "FAILED",
    )
    try:
        _log_values(client, run, work)
        if work.model:
            _log_factors(client, run, work.model, work.settings)
        for child in children:
            _log_run(client, experiment, child, (), {"mlflow.parentRunId": run})
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)
    return run


def _is_server(uri: str) -> bool:
    return uri.startswith(("http://", "https://", "databricks"))


def _experiment(client: MlflowClient, name: str, home: Path | None) -> str:
    """With no server to choose, artifacts go in the workspace and not in the working folder."""
    if existing := client.get_experiment_by_name(name):
        return existing.experiment_id
    return client.create_experiment(name, (home / "artifacts").as_uri() if home else None, _EXPERIMENT_TAGS)


def _log_values(client: MlflowClient, run: str, work: Work) -> None:
    from mlflow.entities import Metric, Param, RunTag

    # The two that are left out can hold passwords.
    settings = work.settings.model_dump(mode="json", exclude={"mlflow": {"tracking_uri"}, "spark": {"conf"}})
    numbers: dict[str, Any] = {"input": work.input, "seconds": work.seconds}
    tags: dict[str, Any] = {"version": _versions(), "engine": work.engine, "mlflow.source.name": "topiclib"}
    curves: dict[str, dict[int, float]] = {}
    if work.model:
        record = saved.read_record(work.model)
        numbers |= {
            "corpus": record.corpus,
            "topics": len(record.topic_shares),
            "iterations": len(record.objectives),
            "converged": record.converged,
            "learned": {name: value for name, value in record.learned.items() if isinstance(value, float)},
        }
        if "weights" in record.tables:
            numbers["forecast"] = parquet.read(saved.tables_folder(work.model) / "weights").to_pylist()[0]
        curves = {
            "objective": dict(enumerate(record.objectives, 1)),
            "perplexity_by_topics": record.topic_curve,
        }
        tags |= {"first_day": record.first_day, "last_day": record.last_day}
        client.log_text(run, record.model_dump_json(indent=1), "model.json")
    if scores := work.evaluation:
        sizes = {name: getattr(scores, name) for name in SIZES if name != "topics"}
        numbers = {"topics": scores.topics, **numbers, "evaluation": sizes | scores.scores}
        tags["evaluation"] = {"cut": scores.cut, "verdict": " ".join(scores.verdict)}

    now = int(time.time() * 1000)
    metrics = [
        Metric(re.sub(r"[^\w.]+", "_", name), float(value), now, 0) for name, value in flatten(numbers)
    ]
    metrics += [
        Metric(name, value, now, step) for name, curve in curves.items() for step, value in curve.items()
    ]
    client.log_batch(
        run,
        metrics=metrics,
        params=[Param(key, _text(value)) for key, value in flatten(settings)],
        tags=[RunTag(key, str(value)) for key, value in flatten(tags)],
    )
    client.log_dict(run, settings, "settings.yaml")
    client.log_text(run, work.overview, "summary.txt")


def _log_factors(client: MlflowClient, run: str, model: Folder, settings: Settings) -> None:
    folder = saved.tables_folder(model)
    tables = [table for table in saved.read_record(model).tables if table in saved.SMALL_TABLES]
    if not settings.mlflow.user_factors:
        client.set_tag(run, "user_factors", "left out")
    elif holds_location_only(model, settings):
        client.set_tag(run, "user_factors", "by location")
        for table in USER_TABLES:
            client.set_tag(run, f"location.{table}", folder.spark_path(table))
    else:
        client.set_tag(run, "user_factors", "included")
        tables += USER_TABLES
    for table in tables:
        for part in parquet.parts(folder / table):
            client.log_artifact(run, str(local_path((folder / table).spark_path(part))), f"factors/{table}")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _versions() -> dict[str, str]:
    found = {"topiclib": __version__, "python": platform.python_version()}
    for name in LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:  # spark-submit brings its own pyspark
            found[name] = getattr(sys.modules.get(name), "__version__", "unknown")
    return found


def _browser(uri: str, experiment: str, run: str) -> str:
    if uri.startswith("http"):
        return f"{uri.rstrip('/')}/#/experiments/{experiment}/runs/{run}"
    if _is_server(uri):
        return uri
    beside = Path(sys.executable).with_name("mlflow")  # works whether or not the environment is activated
    return shlex.join([str(beside) if beside.exists() else "mlflow", "ui", "--backend-store-uri", uri])
