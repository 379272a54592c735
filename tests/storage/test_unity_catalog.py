"""Registries that lack aliases. MLflow's client for open-source Unity Catalog talks to a stand-in server."""

import json
import re

import pytest
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.tracking._model_registry.utils import _get_store_registry
from werkzeug import Request, Response

from tests.helpers import command, done, holding, rows
from tests.servers import wsgi_server

pytestmark = pytest.mark.long

FIT = ["model.topics=2", "model.kind=lda", "mlflow.model=main.web.topics"]


@pytest.fixture
def workspace(tmp_path):
    done("simulate", tmp_path, "--users=30", "--days=2")
    done("ingest", tmp_path / "logs", "-w", tmp_path / "w")
    return tmp_path / "w"


def unity_catalog(versions, storage):
    """Holds one model, whose versions are in the list."""
    model = {"catalog_name": "main", "schema_name": "web", "name": "topics"}

    @Request.application
    def application(request):
        if request.method == "POST" and request.path.endswith("/versions"):
            number = len(versions) + 1
            place = (storage / str(number)).as_uri()
            versions.append(request.json | {"version": number, "storage_location": place, "status": "READY"})
            answer = versions[-1]
        elif numbered := re.search(r"/versions/(\d+)", request.path):
            answer = versions[int(numbered[1]) - 1]
        else:
            answer = {"model_versions": versions} if request.path.endswith("/versions") else model
        return Response(json.dumps(answer), content_type="application/json")

    return wsgi_server(application)


def test_open_source_unity_catalog_gets_versions_and_no_alias(workspace, tmp_path, monkeypatch):
    versions = []
    with unity_catalog(versions, tmp_path / "catalog") as url:
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"uc:{url}")
        assert "Unity Catalog has no aliases" in done("fit", "-w", workspace, settings=FIT).out
        assert "Nothing to log" in done("log", "-w", workspace, settings=FIT).out
    assert len(versions) == 1
    assert (tmp_path / "catalog/1/MLmodel").exists()


def test_forget_names_the_registrys_own_copy_until_it_is_deleted(workspace, tmp_path, monkeypatch):
    versions = []
    user = rows(workspace, "counts")[0]["user"]
    with unity_catalog(versions, tmp_path / "catalog") as url:
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", f"uc:{url}")
        done("fit", "-w", workspace, settings=FIT)
        versions[0] |= {"catalog_name": "main", "schema_name": "web", "model_name": "topics"}
        with monkeypatch.context() as patch:
            patch.delenv("MLFLOW_REGISTRY_URI")
            result = command("forget", user, "-w", workspace)
        assert (result.status, f"MLFLOW_REGISTRY_URI=uc:{url}" in result.err) == (1, True)
        assert holding(workspace, user) == [] != holding(tmp_path / "catalog", user)
        for _ in range(2):
            result = command("forget", user, "-w", workspace)
            assert (result.status, "version 1 of the model main.web.topics" in result.out) == (1, True)
        versions.clear()
        done("forget", user, "-w", workspace)


class RegistryWithoutAliases(SqlAlchemyStore):
    def set_registered_model_alias(self, name, alias, version):
        raise NotImplementedError("no aliases in this plugin")


def test_a_version_is_taken_back_whatever_a_plugin_raises(workspace, monkeypatch):
    registry = RegistryWithoutAliases(f"sqlite:///{workspace.parent}/registry.db")
    _get_store_registry().register("plugin", lambda store_uri: registry)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "plugin://")
    assert "no aliases in this plugin" in command("fit", "-w", workspace, settings=FIT).err
    assert registry.get_registered_model("main.web.topics").latest_versions == []
