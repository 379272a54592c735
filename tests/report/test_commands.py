"""`run`, `report` and `show`."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

from tests import shop
from tests.helpers import done, holding, refused, rows
from tests.report.conftest import last_run

pytestmark = pytest.mark.long


def shown_users(html):
    return set(re.findall(r"u-[0-9a-f]{16}", html))


def test_run_writes_the_report_and_logs_it_with_its_plots(workspace, monkeypatch):
    html = (workspace / "report.html").read_text()
    for words in ("best baseline", "static asset", "simulated from 6 topics", "Dashed lines are the truth"):
        assert words in html
    assert int(re.search(r"(\d+)% in common", html)[1]) > 90
    assert not shown_users(html)
    client, run = last_run(workspace)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)  # an older client looks for runs there
    assert "report.html" in {artifact.path for artifact in client.list_artifacts(run.run_id)}
    assert {artifact.path for artifact in client.list_artifacts(run.run_id, "plots")} == {
        f"plots/{name}.png" for name in ("topics", "trends", "flow", "mobility", "convergence")
    }


@pytest.mark.slow
def test_the_report_is_the_same_on_spark_and_follows_the_model(workspace, spark, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "w", ignore=shutil.ignore_patterns("mlflow", "report.html"))
    done("report", "-w", copy, settings=["engine=spark"])
    html = (copy / "report.html").read_text()
    assert html == (workspace / "report.html").read_text()
    done("forget", rows(copy, "users")[0]["user"], "-w", copy)
    assert not (copy / "report.html").exists()
    done("label", 0, "<b>Food</b>", "-w", copy)
    done("fit", "-w", copy, settings=["model.topics=6", "model.kind=lda"])
    done("report", "-w", copy)
    html = (copy / "report.html").read_text()
    assert "&lt;b&gt;Food" in html
    assert "has not been scored" in html


def test_the_report_has_no_scores_of_other_settings(workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))
    (copy / "checkpoints/mine").mkdir(parents=True)
    done("fit", "-w", copy, settings=["model.topics=3", "model.kind=lsi", "vocabulary.max_pages=40"])
    for settings, words in (([], "the best baseline"), (["model.topics=2"], "has not been scored")):
        done("evaluate", "-w", copy, settings=settings)
        done("report", "-w", copy)
        assert words in (copy / "report.html").read_text()
    assert (copy / "checkpoints/mine").exists()


def test_show(workspace, tmp_path):
    printed = done("show", "-n", 3, "-w", workspace).out
    assert len(re.findall(r"(?m)^Topic \d, .*(?:\n  .*%  /.*){3}$", printed)) == 7
    path = done("show", "--user", "2001:DB8::1", "-w", workspace).out
    (user,) = shown_users(path)
    assert user in done("recommend", "--user", "2001:DB8::1", "-w", workspace).out
    assert path == done("show", "--user", user, "-w", workspace).out
    topic = re.search(r"day +topic (\d)", path)[1]
    mixes = [row for row in rows(workspace, "mixes") if (row["user"], row["topic"]) == (user, topic)]
    assert re.findall(r"(?m)^([\d-]{10}) \D+(\d+%)", path) == [
        (row["day"], f"{float(row['weight']):.0%}") for row in mixes
    ]
    assert "does not know the user 'nobody'" in refused("show", "--user", "nobody", "-w", workspace)
    assert f"did you mean '{user}'" in refused("show", "--user", user[:-1], "-w", workspace)
    assert "no model yet" in refused("report", "-w", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_run_prints_one_screen_and_more_on_request(workspace, tmp_path):
    printed = (workspace.parent / "printed.txt").read_text()
    assert len(printed.splitlines()) <= 24
    assert max(map(len, printed.splitlines()[:-1])) <= 100
    assert re.search(
        r"Counted [\d,]+ views by \d+ users.*Cooking.*Changing: +Garden has risen.*Trust:", printed, re.DOTALL
    )
    assert not re.search("perplexity|whim|iteration", printed)
    line = workspace.parent / "logs/access-2025-01-01.log.gz"
    assert "static asset" in done("run", line, "--verbose", "-w", tmp_path, settings=["model.topics=3"]).out


def test_an_evaluation_goes_on_the_model_s_run_under_its_protocol_s_name(workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "w", ignore=shutil.ignore_patterns("mlflow"))
    done("fit", "-w", copy, settings=["model.topics=3", "model.kind=lda", "vocabulary.max_pages=40"])
    done("evaluate", "-w", copy, settings=["evaluate.days=2"])
    done("evaluate", "-w", copy, settings=["evaluate.days=2", "evaluate.mode=fixed"])
    client, info = last_run(copy)
    (run,) = client.search_runs([info.experiment_id])
    names = {name.partition(".")[0] for name in run.data.metrics if name.endswith("forecast.perplexity")}
    assert names == {"evaluation_2_days", "evaluation_fixed_2_days"}
    assert "iterations" in run.data.metrics
    assert run.data.params["model.topics"] == "3"
    assert len(run.data.params) <= 15
    assert "settings.yaml" in {artifact.path for artifact in client.list_artifacts(info.run_id)}


def test_a_shop_has_products_and_purchases(tmp_path):
    orders = shop.events(300, 2).query("event == 'page_view'")
    orders = orders[["time", "user", "page"]].set_axis(["date", "customer_id", "sku"], axis="columns")
    orders.assign(invoice=1).to_csv(tmp_path / "orders.csv", index=False)
    settings = ["model.topics=3", "evaluate.in_run=false", "input.columns.page=sku"]
    assert (
        "purchases by 300 customers"
        in done("run", tmp_path / "orders.csv", "-w", tmp_path / "w", settings=settings).out
    )
    html = (tmp_path / "w/report.html").read_text()
    assert "What do customers buy?" in html
    assert "Its products" in html


def test_documents_are_shown_by_their_titles_or_openings_until_they_are_forgotten(tmp_path):
    rng = np.random.default_rng(0)
    words = [["rose", "tulip", "compost", "spade"], ["guitar", "drum", "chord", "piano"]]
    texts = [f"Nr{number}x " + " ".join(rng.choice(words[number % 2], 20)) for number in range(60)]
    titles = [f"On gardens {number}x" if number % 2 == 0 else "" for number in range(60)]
    pd.DataFrame({"date": "2025-01-01", "text": texts, "title": titles}).to_csv(
        tmp_path / "a.csv", index=False
    )
    workspace = tmp_path / "w"
    done(
        "run",
        tmp_path / "a.csv",
        "-w",
        workspace,
        settings=["model.topics=2", "model.kind=lda", "text.phrases=false"],
    )
    html = (workspace / "report.html").read_text()
    assert re.search(r"<bdi>Nr\d+x (guitar|drum|chord|piano)", html)
    title, user = re.search(r'<bdi>(On gardens \d+x)</bdi>\s*<p class="user"><bdi>(.*?)<', html).groups()
    done("forget", user, "-w", workspace)
    assert not holding(workspace, title)
