"""Reaches the tracking store, and reduces its failures to one line."""

from __future__ import annotations

import logging
import os
import re
import shlex
import sqlite3
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from topiclib.core import spark_failures
from topiclib.core.errors import TopiclibError
from topiclib.core.privacy import without_password
from topiclib.core.processes import Workers
from topiclib.core.settings import Mlflow
from topiclib.files.folder import Folder, LocalFolder
from topiclib.storage.workspace import MLFLOW
from topiclib.tracking import schema

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Experiment

NO_STORE = "a workspace behind a URI cannot hold MLflow's database: set mlflow.tracking_uri"

KNOCK_SECONDS = 20
REGISTRY_VARIABLE = "MLFLOW_REGISTRY_URI"

_DATABASE_FILE = "mlflow.db"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_KIND = "mlflow.experimentKind"
_EXPERIMENT_TAGS = {_KIND: "custom_model_development"}  # or the browser shows it as GenAI
_TRAINING_VIEW = "workflowType=machine_learning"  # later versions go by the address, and not by the tag
_LOCAL_BROWSER = "http://127.0.0.1:5000"  # where `mlflow ui` listens
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


class Store:
    def __init__(self, options: Mlflow, workspace: Folder) -> None:
        self._location = options.artifact_location
        self._home = workspace.path / MLFLOW if isinstance(workspace, LocalFolder) else None
        self._given = options.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")
        self.own_database = self._home / _DATABASE_FILE if self._home else None
        self._database = None if self._given else self.own_database
        self._empty_database: Callable[[], bytes] = _empty_database

    @cached_property
    def uri(self) -> str:
        return self._given or (sqlite_uri(self._database) if self._database else "")

    def prepare(self, background: Workers) -> None:
        """Starts to build the workspace's database if it has none, since that takes MLflow seconds."""
        if self._database and not self.exists:
            self._empty_database = background.start(_empty_database)

    @property
    def exists(self) -> bool:
        return self._database.exists() if self._database else bool(self.uri)

    @property
    def file(self) -> Path | None:
        """Where its database lies, if it is SQLite."""
        return sqlite_file(self.uri) if self.uri.startswith("sqlite") else None

    @property
    def is_own(self) -> bool:
        """Whether it is the database in the workspace, which a setting may name too."""
        return bool(self.file and self.own_database and self.file.resolve() == self.own_database.resolve())

    @property
    def own_artifacts(self) -> Path | None:
        """Where runs keep their files in the workspace, unless a server has them."""
        return self._home / "artifacts" if self._home else None

    @cached_property
    def client(self) -> MlflowClient:
        if self._home and self._database and not self.exists:
            LocalFolder(self._home).write(self._database.name, self._empty_database())
        elif self.uri.startswith("sqlite") and self.own_artifacts:
            self._upgrade_own_database()
            _follow_move(self.uri, self.own_artifacts, is_own=bool(self._database))
        elif self.uri.startswith("http"):
            _knock(self.uri)
        return _new_client(self.uri, self._registry)

    def _upgrade_own_database(self) -> None:
        """Any other is its owner's to migrate."""
        database = sqlite_file(self.uri)
        if self.is_own and database.is_file():
            _configure_mlflow()
            with _quiet(), warnings.catch_warnings(action="ignore"):
                schema.upgrade(database)

    @property
    def has_aliases(self) -> bool:
        """Open-source Unity Catalog has none, and drops a version's tags."""
        return not self._registry.startswith("uc:")

    @property
    def has_unity_catalog(self) -> bool:
        return is_unity_catalog(self._registry)

    @property
    def other_registry(self) -> str | None:
        """The registry, if it keeps its own copies of models and does not come with the tracking store."""
        return os.environ.get(REGISTRY_VARIABLE) if self.has_unity_catalog else None

    def download_version(self, name: str, version: str, folder: Path) -> None:
        """Fetches a model version's files from the registry."""
        from mlflow.artifacts import download_artifacts

        with _variable(REGISTRY_VARIABLE, self._registry):
            download_artifacts(f"models:/{name}/{version}", dst_path=str(folder))

    def can_register(self, model: str) -> bool:
        return not self.has_unity_catalog or model.count(".") == 2

    @property
    def _registry(self) -> str:
        """On Databricks it is Unity Catalog, since the older registry has no aliases."""
        return os.environ.get(REGISTRY_VARIABLE) or re.sub("^databricks(?!-)", "databricks-uc", self.uri)

    @contextmanager
    def failing_as(self, message: str) -> Iterator[None]:
        """`message` has gaps for the store and the cause."""
        try:
            # An older MLflow sends a client's files to the store that the variable names.
            with _quiet(), _variable("MLFLOW_TRACKING_URI", self.uri):
                yield
        except Exception as error:  # MLflow passes on whatever its database or HTTP library raises
            text = spark_failures.describe(error) if spark_failures.is_from_spark(error) else str(error)
            cause = without_password(" ".join(text.split()))[:300]
            raise TopiclibError(message.format(without_password(self.uri), cause)) from None

    def experiment(self, name: str) -> str:
        """The id of the experiment, which is made if need be."""
        if self.uri.startswith("databricks") and not name.startswith("/"):
            name = f"/Users/{self._databricks_user}/{name}"
        existing = self.client.get_experiment_by_name(name)
        if existing and existing.lifecycle_stage == "deleted":
            self._set_aside(existing)
        elif existing:
            if self._is_shared and _is_in_a_workspace(existing.artifact_location) and not self._location:
                raise TopiclibError(
                    f"the experiment {name} keeps its files in {existing.artifact_location}, where other "
                    "machines cannot load them: give mlflow.experiment a new name"
                )
            if existing.tags.get(_KIND, "inferred").endswith("inferred"):  # and not chosen by anybody
                self.client.set_experiment_tag(existing.experiment_id, _KIND, _EXPERIMENT_TAGS[_KIND])
            return existing.experiment_id
        return self.client.create_experiment(name, self._new_location(), _EXPERIMENT_TAGS)

    def _new_location(self) -> str | None:
        """A server knows where files go. A bare database would put them in the working folder."""
        if self._location or self._is_server:
            return self._location
        if self._is_shared or not self.own_artifacts:
            raise TopiclibError(
                "a database holds no files: set mlflow.artifact_location to a folder or URI that all its "
                "users can reach"
            )
        return self.own_artifacts.as_uri()

    def _set_aside(self, deleted: Experiment) -> None:
        """A deleted experiment still holds its name, and only a live one can be renamed."""
        self.client.restore_experiment(deleted.experiment_id)
        self.client.rename_experiment(
            deleted.experiment_id, f"{deleted.name} (deleted {deleted.experiment_id})"
        )
        self.client.delete_experiment(deleted.experiment_id)

    @cached_property
    def _databricks_user(self) -> str:
        from mlflow.utils.databricks_utils import get_databricks_host_creds
        from mlflow.utils.rest_utils import http_request

        answer = http_request(get_databricks_host_creds(self.uri), "/api/2.0/preview/scim/v2/Me", "GET")
        if not answer.ok:
            raise TopiclibError("Databricks does not say who you are: give mlflow.experiment as a whole path")
        return answer.json()["userName"]

    def browser(self, experiment: str, run: str) -> str:
        """A link to the run, under the command that serves it if there is no server."""
        uri = without_password(self.uri)
        page = f"#/experiments/{experiment}/runs/{run}?{_TRAINING_VIEW}"
        if uri.startswith("http"):
            return f"{uri.rstrip('/')}/{page}"
        if self._is_server:
            return uri
        beside = Path(sys.executable).with_name("mlflow")  # works whether or not the environment is activated
        command = shlex.join([str(beside) if beside.exists() else "mlflow", "ui", "--backend-store-uri", uri])
        return f"{command}\nthen open {_LOCAL_BROWSER}/{page}"

    @property
    def _is_server(self) -> bool:
        return not self.uri.startswith(_DATABASES)

    @property
    def _is_shared(self) -> bool:
        """Whether other machines use it too."""
        return not self.uri.startswith("sqlite")


def is_unity_catalog(uri: str) -> bool:
    return uri.startswith(("databricks-uc", "uc:"))


def _configure_mlflow() -> None:
    """Must come before MLflow is first imported."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def _new_client(uri: str, registry: str | None = None) -> MlflowClient:
    _configure_mlflow()
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.ERROR)
    was_there = Path("mlruns").exists()
    client = MlflowClient(uri, registry)
    if not was_there:
        with suppress(OSError):  # an older MLflow makes this folder, though nothing goes there
            Path("mlruns").rmdir()
    return client


@contextmanager
def _quiet() -> Iterator[None]:
    """An older MLflow sets up logging anew whenever it opens a database, and tells of each migration."""
    before = logging.root.manager.disable
    logging.disable(logging.INFO)
    try:
        yield
    finally:
        logging.disable(before)


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        os.environ.pop(name, None)
        if before is not None:
            os.environ[name] = before


@cache
def _empty_database() -> bytes:
    """A new database. It is built in memory, as MLflow can never open one that a crash has cut short."""
    shared = "file:topiclib-empty?mode=memory&cache=shared"
    with closing(sqlite3.connect(shared, uri=True)) as connection, warnings.catch_warnings(action="ignore"):
        with _quiet():
            _new_client(f"sqlite:///{shared}&uri=true").search_experiments()
        return connection.serialize()


def _knock(server: str) -> None:
    """Fails at once if nobody is there. MLflow tries for four minutes, which is right for a rate limit."""
    import requests

    with suppress(requests.exceptions.SSLError, requests.ReadTimeout):  # somebody is there
        requests.head(server, timeout=KNOCK_SECONDS)


def _is_in_a_workspace(location: str) -> bool:
    return location.startswith("file:") and location.endswith(f"/{MLFLOW}/artifacts")


def _follow_move(uri: str, artifacts: Path, is_own: bool) -> None:
    """MLflow stores absolute paths, with no call to change them. A copy would write into its original.

    A database outside may serve several workspaces. There, only a place that is gone is taken for this one.
    """
    here = artifacts.as_uri()
    database = sqlite_file(uri)
    if not database.is_file() or not (is_own or artifacts.exists()):
        return
    with closing(sqlite3.connect(database)) as connection, connection:
        places = connection.execute("SELECT DISTINCT artifact_location FROM experiments").fetchall()
        for (old,) in places:
            has_moved = is_own or not Path(unquote(urlsplit(old).path)).exists()
            if old != here and _is_in_a_workspace(old) and has_moved:
                move = "UPDATE {0} SET {1} = replace({1}, ?, ?) WHERE {2} = ?"
                connection.execute(move.format("experiments", *["artifact_location"] * 2), (old, here, old))
                runs = [(old, here, run.name) for run in artifacts.glob("*")]
                connection.executemany(move.format("runs", "artifact_uri", "run_uuid"), runs)
                for column in ("source", "storage_location"):
                    connection.executemany(move.format("model_versions", column, "run_id"), runs)


def sqlite_file(uri: str) -> Path:
    from sqlalchemy import make_url

    return Path(make_url(uri).database or "")


def sqlite_uri(file: Path) -> str:
    """Only some releases of SQLAlchemy take escapes in a path, so it writes the URI itself."""
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(file)).render_as_string()
