"""The registered model and its alias, and a quick case of each fault."""

import json
import shutil
from pathlib import Path
from urllib.request import Request, urlopen

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow import MlflowClient

from tests import faults
from tests.helpers import done, serving
from topiclib import load

FIT = ["fit", "--day=2025-01-06", "--set=model.topics=6", "--set=checkpoint_seconds=0"]


@pytest.fixture(scope="module")
def fitted(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    done("simulate", folder, "--users=300", "--days=9")
    done("ingest", folder / "logs", "-w", folder / "w")
    done(*FIT, "-w", folder / "w")
    return folder / "w"


def questions(workspace):
    """Rows to ask of the workspace's model, and its own answers."""
    model = load(workspace)
    users = [*model.users()["user"][:3], "nobody"]
    pages = [*model.topics()["page"][:20], "/unknown"]
    rows = pd.DataFrame(
        [(day, user, page) for day in ("2025-01-15", "2025-03-01") for user in users for page in pages],
        columns=["day", "user", "page"],
    )
    return rows, model.forecast(rows)


def assert_serves(url, workspace):
    rows, expected = questions(workspace)
    body = json.dumps({"dataframe_records": rows.to_dict("records")}).encode()
    with urlopen(Request(f"{url}/invocations", body, {"Content-Type": "application/json"})) as answer:
        np.testing.assert_allclose(json.load(answer)["predictions"], expected, rtol=1e-5)


@pytest.mark.classic
def test_the_model_answers_as_ours_does_in_spark_and_over_http(fitted, spark, tmp_path):
    client = MlflowClient(f"sqlite:///{fitted}/mlflow/mlflow.db")
    folder = Path(client.get_model_version_by_alias("topiclib", "champion").source.removeprefix("file://"))
    assert {path.suffix for path in folder.rglob("*.*")} == {".py", ".json", ".parquet", ".txt", ".yaml"}
    code = (folder / "served.py").read_text()
    assert "import topiclib" not in code
    assert "from topiclib" not in code
    rows, expected = questions(fitted)
    served = mlflow.pyfunc.load_model(str(folder))
    assert served.metadata.get_input_schema().input_names() == [*rows, "pages"]
    np.testing.assert_allclose(served.predict(rows), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="days after"):
        served.predict(rows.assign(day="2025-01-06"))
    assert served.predict({"pages": ["/Garden/Compost/"]})["known_pages"].eq(1).all()
    with pytest.raises(ValueError, match="must be a list"):
        served.predict(pd.DataFrame({"pages": [101, 102]}))
    with pytest.raises(ValueError, match="does not go with pages"):
        served.predict({"pages": ["/garden/compost"]}, {"seen": False})
    forecast = mlflow.pyfunc.spark_udf(spark, str(folder))
    predictions = spark.createDataFrame(rows.to_dict("records")).coalesce(1).select(forecast(*rows)).collect()
    np.testing.assert_allclose([row[0] for row in predictions], expected, rtol=1e-5)
    with serving("models", "serve", "-m", folder, "--env-manager=local", cwd=tmp_path) as url:
        assert_serves(url, fitted)
        assert_recommends(url, fitted)


def assert_recommends(url, workspace):
    model = load(workspace)
    user = model.users()["user"][0]
    opened = ["/garden/compost", "/nowhere", "/garden/roses"]

    def ask(*requests, **params):
        body = json.dumps({"dataframe_records": requests, "params": params}).encode()
        with urlopen(Request(f"{url}/invocations", body, {"Content-Type": "application/json"})) as answer:
            return pd.DataFrame(json.load(answer, parse_constant=pytest.fail)["predictions"])

    visits = pd.DataFrame(
        {"visit": np.repeat([0, 1], 3), "page": opened * 2, "user": [None] * 3 + [user] * 3}
    )
    with pytest.warns(UserWarning, match="does not know"):
        expected = pd.concat(
            [
                model.next_pages(visits, 5),
                model.recommend(5, users=[user, "nobody"]).rename(columns={"probability": "score"}),
            ]
        )
    rows = ask({"pages": opened}, {"user": user, "pages": opened}, {"user": user}, {"user": "nobody"}, n=5)
    assert rows["page"].tolist() == expected["page"].tolist()
    np.testing.assert_allclose(rows["score"], expected["score"], rtol=1e-4)
    known = rows.groupby("request")[["known_user", "known_pages"]].first()
    assert known.to_numpy().tolist() == [[False, 2], [True, 2], [True, 0], [False, 0]]
    assert "title" in ask({"pages": opened})
    unseen = model.recommend(users=user, seen=False, navigation=True)["page"].tolist()
    assert ask({"user": user}, seen=False, navigation=True)["page"].tolist() == unseen
    pair = {"day": "2025-01-15", "user": "nobody", "page": opened[0]}
    assert ask(pair, details=True)[["known_user", "known_page"]].to_numpy().tolist() == [[False, True]]


def test_the_alias_moves_only_to_a_model_that_is_no_worse(fitted, tmp_path):
    workspace = shutil.copytree(fitted, tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))

    def holder(*arguments, settings=()):
        output = done(*arguments, "-w", workspace, settings=settings).out
        client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
        return int(client.get_registered_model("topiclib").aliases["champion"]), output

    assert holder("fit", "--day=2025-01-06", settings=["model.topics=2"])[0] == 1
    assert holder("fit", "--day=2025-01-06", settings=["model.topics=6"])[0] == 2
    assert holder("update", "--day=2025-01-07")[0] == 3
    version, output = holder(
        "fit", "--day=2025-01-07", settings=["model.topics=6", "vocabulary.max_pages=20"]
    )
    assert (version, "does not take the alias" in output) == (3, True)
    assert holder("fit", "--day=2025-01-07", settings=["model.topics=1"])[0] == 3
    version, output = holder("update", "--day=2025-01-08")
    assert (version, "held-out perplexity on 2025-01-08" in output) == (3, True)
    version, output = holder("fit", "--day=2025-01-05", settings=["model.topics=6"])
    assert (version, "has seen later days" in output) == (3, True)


@pytest.fixture(scope="module")
def update(fitted, tmp_path_factory):
    return faults.Trial(fitted, ["update"], tmp_path_factory.mktemp("faults"))


def test_a_driver_that_is_killed_while_it_writes(update):
    assert update.killed(lambda workspace, _: any(workspace.glob("tables/mixes/*"))) is False


def test_no_room_for_a_file(update):
    assert "File too large" in update.without_room(update.copy(), file_bytes=20_000)


def test_two_updates_at_once(update):
    update.twice_at_once()
