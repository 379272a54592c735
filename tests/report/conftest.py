import pytest
from mlflow import MlflowClient

from tests.helpers import done


@pytest.fixture(scope="session")
def workspace(tmp_path_factory):
    """A simulated site after `run`, with what that printed beside it."""
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users", 250, "--days", 34)
    settings = ["model.topics=7", "goals.pages=/about"]  # with the navigation
    result = done("run", folder / "logs", "-w", folder / "w", settings=settings)
    assert result.out.endswith(f"The report is in {folder}/w/report.html\n")
    (folder / "printed.txt").write_text(result.out)
    return folder / "w"


def last_run(workspace):
    client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name("topiclib").experiment_id])[0].info
