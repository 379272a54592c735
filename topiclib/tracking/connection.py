"""Reaches the tracking store, and reduces its failures to one line."""

from __future__ import annotations

import logging
import os
import shlex
import sqlite3
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from topiclib.errors import TopiclibError
from topiclib.fs.folder import Folder, LocalFolder
from topiclib.runtime.processes import Workers
from topiclib.settings import Mlflow
from topiclib.spark import failures
from topiclib.storage.workspace import MLFLOW
from topiclib.text.privacy import without_password

if TYPE_CHECKING:
    from mlflow import MlflowClient

NO_STORE = "a workspace behind a URI cannot hold MLflow's database: set mlflow.tracking_uri"

_EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the browser shows it as GenAI
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # by default a dead server is tried for minutes
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


class Store:
    def __init__(self, options: Mlflow, workspace: Folder) -> None:
        self._home = workspace.path / MLFLOW if isinstance(workspace, LocalFolder) else None
        given = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._database = self._home / "mlflow.db" if self._home and not given else None
        self.uri = given or (_sqlite(self._database) if self._database else "")
        self._empty_database: Callable[[], bytes] = _empty_database

    def prepare(self, background: Workers) -> None:
        """Starts to build the workspace's database if it has none, since that takes MLflow seconds."""
        if self._database and not self.exists:
            self._empty_database = background.start(_empty_database)

    @property
    def exists(self) -> bool:
        return self._database.exists() if self._database else bool(self.uri)

    @property
    def own_artifacts(self) -> Path | None:
        """Where runs keep their files in the workspace, unless a server has them."""
        return self._home / "artifacts" if self._home else None

    @cached_property
    def client(self) -> MlflowClient:
        client = _client_class()
        if self._home and self._database and not self.exists:
            LocalFolder(self._home).write(self._database.name, self._empty_database())
        elif self._database and self.own_artifacts:
            _follow_move(self._database, self.own_artifacts)
        return client(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)

    @contextmanager
    def failing_as(self, message: str) -> Iterator[None]:
        """`message` has gaps for the store and the cause."""
        try:
            yield
        except Exception as error:  # MLflow passes on whatever its database or HTTP library raises
            text = failures.describe(error) if failures.is_from_spark(error) else str(error)
            cause = without_password(" ".join(text.split()))[:300]
            raise TopiclibError(message.format(without_password(self.uri), cause)) from None

    def experiment(self, name: str) -> str:
        """The experiment's id. With no server, artifacts go in the workspace and not the working folder."""
        if existing := self.client.get_experiment_by_name(name):
            return existing.experiment_id
        artifacts = self.own_artifacts.as_uri() if self.own_artifacts and not self._is_server else None
        return self.client.create_experiment(name, artifacts, _EXPERIMENT_TAGS)

    def browser(self, experiment: str, run: str) -> str:
        uri = without_password(self.uri)
        if uri.startswith("http"):
            return f"{uri.rstrip('/')}/#/experiments/{experiment}/runs/{run}"
        if self._is_server:
            return uri
        beside = Path(sys.executable).with_name("mlflow")  # works whether or not the environment is activated
        return shlex.join([str(beside) if beside.exists() else "mlflow", "ui", "--backend-store-uri", uri])

    @property
    def _is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://", "databricks"))


def _client_class() -> type[MlflowClient]:
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)
    return MlflowClient


@cache
def _empty_database() -> bytes:
    """A new database. It is built in memory, as MLflow can never open one that a crash has cut short."""
    shared = "file:topiclib-empty?mode=memory&cache=shared"
    with closing(sqlite3.connect(shared, uri=True)) as connection, warnings.catch_warnings(action="ignore"):
        _client_class()(f"sqlite:///{shared}&uri=true").search_experiments()
        return connection.serialize()


def _follow_move(database: Path, artifacts: Path) -> None:
    """MLflow stores absolute paths, with no call to change them. A copy would write into its original."""
    here = artifacts.as_uri()
    with closing(sqlite3.connect(database)) as connection, connection:
        places = connection.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall()
        for (old,) in places:
            if old != here and old.startswith("file:") and old.endswith(f"/{MLFLOW}/artifacts"):
                move = "UPDATE {0} SET {1} = replace({1}, ?, ?) WHERE {2} = ?"
                connection.execute(move.format("experiments", *["artifact_location"] * 2), (old, here, old))
                runs = [(old, here, run.name) for run in artifacts.glob("*")]
                connection.executemany(move.format("runs", "artifact_uri", "run_uuid"), runs)
                for column in ("source", "storage_location"):
                    connection.executemany(move.format("model_versions", column, "run_id"), runs)


def _sqlite(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"
