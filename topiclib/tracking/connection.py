"""Reaches the tracking store, and reduces its failures to one line."""

from __future__ import annotations

import logging
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from topiclib.configure import without_password
from topiclib.errors import TopiclibError
from topiclib.files import Folder, LocalFolder
from topiclib.settings import Mlflow
from topiclib.spark import failures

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
        self._home = workspace.path / "mlflow" if isinstance(workspace, LocalFolder) else None
        given = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self._database = self._home / "mlflow.db" if self._home and not given else None
        self.uri = given or (_sqlite(self._database) if self._database else "")

    @property
    def exists(self) -> bool:
        return self._database.exists() if self._database else bool(self.uri)

    @cached_property
    def client(self) -> MlflowClient:
        for name, value in _ENVIRONMENT.items():
            os.environ.setdefault(name, value)
        from mlflow import MlflowClient

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.ERROR)
        if self._database and not self.exists:
            # MLflow builds a database in many steps, and can never open one that a crash cut short.
            self._database.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._database.parent, prefix="mlflow.db-") as scratch:
                MlflowClient(_sqlite(Path(scratch) / "new")).search_experiments()
                (Path(scratch) / "new").replace(self._database)
        return MlflowClient(self.uri, os.environ.get("MLFLOW_REGISTRY_URI") or self.uri)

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
        """With no server to choose, artifacts go in the workspace and not in the working folder."""
        if existing := self.client.get_experiment_by_name(name):
            return existing.experiment_id
        artifacts = (self._home / "artifacts").as_uri() if self._home and not self._is_server else None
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


def _sqlite(file: Path) -> str:
    return f"sqlite:///{quote(str(file))}"
