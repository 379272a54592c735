import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import requests
from mlflow import MlflowClient
from werkzeug import Request, Response

from tests.helpers import command, done, free_port, holding, rows, serving
from tests.servers import wsgi_server
from topiclib.core.errors import TopiclibError
from topiclib.core.settings import Mlflow
from topiclib.files.opening import open_folder
from topiclib.storage.writing import transaction
from topiclib.tracking import pending_runs
from topiclib.tracking.compatibility import default_tracking_uri
from topiclib.tracking.connection import TrackingStore

pytestmark = pytest.mark.long

FIT = ["model.topics=2", "model.kind=lda"]


@pytest.fixture(scope="module")
def ingested(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingested")
    done("simulate", folder, "--users", 30, "--days", 2)
    done("ingest", folder / "logs", "-w", folder / "w")
    return folder / "w"


@pytest.fixture
def workspace(ingested, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return shutil.copytree(ingested, tmp_path / "work space")


def runs(uri, experiment="topiclib"):
    client = MlflowClient(uri)
    logged_runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return client, sorted(logged_runs, key=lambda run: run.info.start_time)


def factors(client, run):
    with default_tracking_uri(client.tracking_uri):
        return sorted(Path(item.path).name for item in client.list_artifacts(run.info.run_id, "factors"))


def test_one_run_per_fit(workspace, tmp_path, monkeypatch):
    printed = done("fit", "-w", workspace, settings=[*FIT, "spark.conf.spark.some.password=hunter2"]).out
    mixes = rows(workspace, "mixes")
    done("fit", "-w", workspace, settings=[*FIT, "mlflow.user_factors_max_mb=0"])
    for _ in range(2):
        done("fit", "-w", workspace, settings=[*FIT, "mlflow.user_factors=false"])
    assert list(Path.cwd().iterdir()) == []

    client, (included, by_location, without, _) = runs(printed.split("--backend-store-uri ")[1].split("'")[1])
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)  # an older client looks for runs there
    data = included.data
    assert included.info.status == "FINISHED"
    assert (data.params["model.topics"], data.params["model.kind"], data.tags["engine"]) == (
        "2",
        "lda",
        "local",
    )
    assert data.metrics["input.lines"] == sum(int(row["lines"]) for row in rows(workspace, "ingest"))
    assert data.metrics["seconds.fit"] > 0
    assert data.tags["version.pandas"] == pd.__version__
    steps = [metric.step for metric in client.get_metric_history(included.info.run_id, "objective")]
    assert steps == list(range(1, int(data.metrics["iterations"]) + 1))

    assert factors(client, included) == ["labels", "mixes", "topics", "trends", "users"]
    logged = pd.read_parquet(client.download_artifacts(included.info.run_id, "factors/mixes", str(tmp_path)))
    assert logged["weight"].tolist() == [float(row["weight"]) for row in mixes]
    assert factors(client, by_location) == factors(client, without) == ["labels", "topics", "trends"]
    assert len(pd.read_parquet(by_location.data.tags["location.mixes"].removeprefix("file://"))) == len(mixes)
    assert "location.mixes" not in without.data.tags

    stored = b"".join(path.read_bytes() for path in workspace.glob("mlflow/**/*") if path.is_file())
    assert b"SQLite" in stored
    assert b"hunter2" not in stored
    assert (workspace / "secret.key").read_bytes() not in stored


def test_a_moved_workspace_keeps_its_artifacts_and_writes_none_to_its_old_place(workspace, tmp_path):
    done("fit", "-w", workspace, settings=FIT)
    moved = workspace.rename(tmp_path / "moved")
    done("fit", "-w", moved, settings=FIT)
    assert not workspace.exists()
    client, logged_runs = runs(f"sqlite:///{moved}/mlflow/mlflow.db")
    assert all("topics" in factors(client, run) for run in logged_runs)
    assert client.get_model_version_download_uri("topiclib", "1").startswith(moved.as_uri())


def test_a_moved_workspace_keeps_the_artifacts_of_a_database_outside_it(workspace, tmp_path):
    outside = [*FIT, f"mlflow.tracking_uri=sqlite:///{tmp_path}/outside.db"]
    done("fit", "-w", workspace, settings=outside)
    done("fit", "-w", workspace.rename(tmp_path / "moved"), settings=outside)
    assert not workspace.exists()
    client, logged_runs = runs(f"sqlite:///{tmp_path}/outside.db")
    assert ["topics" in factors(client, run) for run in logged_runs] == [True, True]


def test_a_deleted_experiment_stays_deleted_and_its_name_is_used_again(workspace):
    done("fit", "-w", workspace, settings=FIT)
    client, (old,) = runs(f"sqlite:///{workspace}/mlflow/mlflow.db")
    client.delete_experiment(old.info.experiment_id)
    done("fit", "-w", workspace, settings=FIT)
    _, (new,) = runs(f"sqlite:///{workspace}/mlflow/mlflow.db")
    assert new.info.experiment_id != old.info.experiment_id
    assert client.get_run(old.info.run_id).info.lifecycle_stage == "deleted"


def test_no_waiting_run_is_dropped(workspace):
    assert (
        command(
            "fit", "-w", workspace, settings=[*FIT, f"mlflow.tracking_uri=http://127.0.0.1:{free_port()}"]
        ).status
        == 1
    )
    for _ in range(35):
        with transaction(open_folder(workspace)) as write:
            pending_runs.enqueue(write, pending_runs.read(write, pending_runs.unlogged(write)[0]))
            pending_runs.prune(write)
    assert "Not logged: 36 runs" in done("status", "-w", workspace).out


@pytest.mark.parametrize(
    "uri",
    ["arn:aws:sagemaker:eu-west-1:1:mlflow-tracking-server/a", "azureml://a/mlflow", "postgresql://a/b"],
)
def test_a_shared_store_gets_no_path_of_this_machine(uri, tmp_path):
    """MLflow's client is a real one, on SQLite, since these stores' plugins would call out."""

    def experiment(name, **options):
        store = TrackingStore(Mlflow(tracking_uri=uri, **options), open_folder(tmp_path / "w"))
        store.client = client
        return client.get_experiment(store.experiment(name))

    client = MlflowClient(f"sqlite:///{tmp_path}/db")
    if uri.startswith("postgresql"):
        with pytest.raises(TopiclibError, match=r"set mlflow\.artifact_location"):
            experiment("new")
    else:
        assert str(tmp_path / "w") not in experiment("new").artifact_location
    assert experiment("given", artifact_location="/mnt/files").artifact_location == "/mnt/files"
    client.create_experiment("old", (tmp_path / "w/mlflow/artifacts").as_uri())
    with pytest.raises(TopiclibError, match="other machines cannot load"):
        experiment("old")


@pytest.fixture
def server(tmp_path):
    with serving(
        "server", "--workers=1", f"--backend-store-uri=sqlite:///{tmp_path}/db", cwd=tmp_path
    ) as url:
        yield url


def gateway(server, answer):
    """Stands before a real server. Where `answer` gives a status and a body for a path, those go back."""

    @Request.application
    def application(request):
        if mock_answer := answer(request.path):
            return Response(json.dumps(mock_answer[1]), mock_answer[0], content_type="application/json")
        headers = {"Content-Type": request.content_type or "application/json"}
        response = requests.request(
            request.method, server + request.full_path, data=request.get_data(), headers=headers
        )
        return Response(
            response.content, response.status_code, content_type=response.headers.get("Content-Type")
        )

    return wsgi_server(application)


def test_what_a_platform_puts_before_its_server(workspace, server, monkeypatch, tmp_path):
    """A rate limit, a registry with no aliases, and Databricks' names."""
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "0")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_BACKOFF_JITTER", "0")
    limited = iter([(429, {"error_code": "REQUEST_LIMIT_EXCEEDED"})] * 6)

    def answer(path):
        if path.endswith("/alias"):
            return 400, {"error_code": "INVALID_PARAMETER_VALUE", "message": "no aliases here"}
        if path.endswith("/scim/v2/Me"):
            return 200, {"userName": "ada@example.com"}
        return next(limited, None) if path.endswith("/runs/create") else None

    with gateway(server, answer) as url:
        remote = [*FIT, f"mlflow.tracking_uri={url}"]
        for verb in ("fit", "log"):
            assert "no aliases here" in command(verb, "-w", workspace, settings=remote).err
        assert list(MlflowClient(server).search_model_versions()) == []

        monkeypatch.setenv("DATABRICKS_HOST", url)
        monkeypatch.setenv("DATABRICKS_TOKEN", "made-up")
        monkeypatch.setenv("MLFLOW_ENABLE_DB_SDK", "false")
        output = done(
            "log",
            "-w",
            workspace,
            settings=["mlflow.tracking_uri=databricks", f"mlflow.artifact_location={tmp_path}/files"],
        )
    assert "Unity Catalog needs mlflow.model=CATALOG.SCHEMA.NAME" in output.out
    assert len(runs(server, "/Users/ada@example.com/topiclib")[1]) == 1
    for uri, registry in (("databricks", "databricks-uc"), ("databricks://own", "databricks-uc://own")):
        assert TrackingStore(Mlflow(tracking_uri=uri), open_folder(workspace))._registry == registry


def test_a_server_by_the_environment_or_the_setting(workspace, server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    assert f"{server}/#/experiments/" in done("fit", "-w", workspace, settings=FIT).out
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    done("fit", "-w", workspace, settings=[*FIT, f"mlflow.tracking_uri={server}", "mlflow.experiment=other"])
    for experiment in ("topiclib", "other"):
        client, (run,) = runs(server, experiment)
        assert factors(client, run) == ["labels", "mixes", "topics", "trends", "users"]
    assert not (workspace / "mlflow").exists()


def test_forget_lists_a_servers_runs_and_erases_them_by_a_flag(workspace, server, tmp_path, monkeypatch):
    remote = [f"mlflow.tracking_uri={server}"]
    done("fit", "-w", workspace, settings=[*FIT, *remote])
    done("report", "-w", workspace, settings=remote)
    user = rows(workspace, "users")[0]["user"]
    client, (run,) = runs(server)
    assert len(holding(tmp_path / "mlartifacts", user)) == 3  # users, mixes and profiles

    unsearched = command("forget", user, "-w", workspace)
    assert (unsearched.status, f"mlflow.tracking_uri={server}" in unsearched.err) == (1, True)
    status, output, error = command("forget", user, "-w", workspace, settings=remote)
    assert (status, "add --in-mlflow" in error) == (1, True)
    assert f"still hold some of them:\n  {run.info.run_id}" in output
    assert "version 1 of the model topiclib" in output
    assert len(holding(tmp_path / "mlartifacts", user)) == 3
    assert "No MLflow run holds" in done("forget", user, "--in-mlflow", "-w", workspace, settings=remote).out
    assert holding(tmp_path / "mlartifacts", user) == []
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    left = pd.read_parquet(client.download_artifacts(run.info.run_id, "factors/users", str(tmp_path)))
    assert left["user"].tolist() == [row["user"] for row in rows(workspace, "users")]


def test_a_dead_server_does_not_cost_the_model(workspace, monkeypatch):
    uri = f"http://me:hunter2@127.0.0.1:{free_port()}"
    result = command("fit", "-w", workspace, settings=[*FIT, f"mlflow.tracking_uri={uri}"])
    assert result.status == 1
    assert "is stored in the workspace" in result.err
    assert "hunter2" not in result.err
    assert rows(workspace, "topics")
    assert "Not logged: 1 run" in done("status", "-w", workspace).out

    # A later model does not push the first one out, and both are logged in their order.
    assert command("fit", "-w", workspace, settings=[*FIT, f"mlflow.tracking_uri={uri}"]).status == 1
    assert done("log", "-w", workspace).out.count("Logged as MLflow run") == 2
    assert "Nothing to log" in done("log", "-w", workspace).out
    client, (first, second) = runs(f"sqlite:///{workspace}/mlflow/mlflow.db")
    assert "mixes" in factors(client, first)
    assert second.data.tags["parent.run"] == first.info.run_id
    assert client.get_model_version_by_alias("topiclib", "champion").run_id == second.info.run_id
    assert second.info.run_id in done("status", "-w", workspace).out
