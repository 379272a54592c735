"""`run`, `report` and `show` on a simulated site, and the page in a real browser."""

import re
import shutil

import pandas as pd
import pytest
from mlflow import MlflowClient
from playwright.sync_api import expect, sync_playwright

from tests.helpers import done, refused, rows, serving
from topiclib import LDA, Corpus
from topiclib.report import page
from topiclib.report.report_data import ReportData
from topiclib.tracking.connection import _ENVIRONMENT

pytestmark = pytest.mark.long

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def workspace(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    done("simulate", folder, "--users", 250, "--days", 34)
    result = done(
        "run", folder / "logs", "-w", folder / "w", settings=["model.topics=7"]
    )  # with the navigation
    assert result.out.endswith(f"The report is in {folder}/w/report.html\n")
    return folder / "w"


def last_run(workspace):
    client = MlflowClient(f"sqlite:///{workspace}/mlflow/mlflow.db")
    return client, client.search_runs([client.get_experiment_by_name("topiclib").experiment_id])[0].info


def shown_users(html):
    return set(re.findall(r"u-[0-9a-f]{16}", html))


def test_run_writes_the_report_and_logs_it_with_its_plots(workspace, monkeypatch):
    html = (workspace / "report.html").read_text()
    for words in ("best baseline", "static asset", "simulated from 6 topics", "Dashed lines are the truth"):
        assert words in html
    assert int(re.search(r"(\d+)% in common", html)[1]) > 90
    assert len(shown_users(html)) == 6
    client, run = last_run(workspace)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)  # an older client looks for runs there
    assert "report.html" in {artifact.path for artifact in client.list_artifacts(run.run_id)}
    assert {artifact.path for artifact in client.list_artifacts(run.run_id, "plots")} == {
        f"plots/{name}.png" for name in ("topics", "trends", "flow", "mobility", "convergence")
    }


@pytest.mark.slow
def test_the_report_is_the_same_on_spark_and_goes_with_a_forgotten_user(workspace, tmp_path):
    copy = shutil.copytree(workspace, tmp_path / "w", ignore=shutil.ignore_patterns("mlflow", "report.html"))
    done("report", "-w", copy, settings=["engine=spark"])
    html = (copy / "report.html").read_text()
    assert html == (workspace / "report.html").read_text()
    user = min(shown_users(html))
    done("forget", user, "-w", copy)
    assert not (copy / "report.html").exists()
    done("label", 0, "<b>Food</b>", "-w", copy)
    done("fit", "-w", copy, settings=["model.topics=6", "model.kind=lda", "mlflow.user_factors=false"])
    done("report", "-w", copy)
    html = (copy / "report.html").read_text()
    client, run = last_run(copy)
    assert "&lt;b&gt;Food" in html
    assert "has not been scored" in html
    assert user not in shown_users(html) != set()
    with open(client.download_artifacts(run.run_id, "report.html", tmp_path)) as logged:  # noqa: PTH123
        assert not shown_users(logged.read())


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


@pytest.fixture
def tab():
    """Stops requests to other hosts, and MLflow's assistant, which would look for a model server."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as browser,
    ):
        tab = browser.new_page()
        tab.route(
            re.compile(r"^https?://(?!127\.0\.0\.1[:/])|/mlflow/assistant/"), lambda route: route.abort()
        )
        yield tab


def use_the_controls(view):
    detail = view.locator(".detail:visible")
    listed = view.locator("#list tbody tr")
    for group in (["frequent", "distinctive"], ["month", "week", "day"]):
        for chosen in group:
            view.get_by_label(chosen.capitalize(), exact=True).check()
            assert [name for name in group if detail.locator(f".{name}").is_visible()] == [chosen]
    for name, key, falls in (("Share", "share", False), ("Change", "change", True)):
        view.get_by_role("button", name=name, exact=True).click()
        values = [float(row.get_attribute(f"data-{key}")) for row in listed.all()]
        assert values == sorted(values, reverse=falls)
    for place, topic in (("#map", 3), ("#list tbody", 5)):
        view.locator(f"{place} > [data-topic='{topic}']").click()
        expect(detail).to_have_attribute("id", f"topic-{topic}")
        expect(detail.get_by_role("heading", level=3)).to_be_in_viewport()
    view.get_by_role("searchbox").fill("COMPOST garden")
    view.locator("#hits li", has_text="/garden/compost").get_by_role("button").first.click()
    expect(detail.get_by_role("heading", level=3)).to_contain_text("Garden")
    expect(detail).to_contain_text("Who is arriving and leaving")
    view.get_by_role("link", name="Trust").click()
    expect(view.get_by_role("heading", name="Trust")).to_be_in_viewport()


@pytest.mark.parametrize("size", [(1280, 720), (360, 740)], ids=["desk", "phone"])
def test_the_page_alone(workspace, tab, size):
    errors = []
    requests = []
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.append(request.url))
    tab.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    address = (workspace / "report.html").as_uri()
    tab.goto(address)
    expect(tab.get_by_text("best baseline").first).to_be_in_viewport()
    use_the_controls(tab)
    assert tab.evaluate("document.documentElement.scrollWidth") <= size[0]
    assert (errors, requests) == ([], [address])


def test_a_name_that_is_searched_for_stays_text(tab, tmp_path):
    name = "</script><img src=x onerror=alert(1)>"
    frame = pd.DataFrame({"day": "2025-01-01", "user": [1, 2], "page": [name, "/b"], "count": 1})
    (tmp_path / "report.html").write_text(
        page.report(ReportData(LDA(2).fit(Corpus.from_frame(frame))._fitted))
    )
    tab.goto((tmp_path / "report.html").as_uri())
    tab.get_by_role("searchbox").fill("img")
    expect(tab.locator("#hits bdi")).to_have_text(name)
    assert tab.locator("img").count() == 0


def test_the_printed_link_and_the_page_in_mlflow(workspace, tab, tmp_path):
    _, run = last_run(workspace)
    link = re.search(r"\n +then open http://127.0.0.1:5000(\S+)", done("status", "-w", workspace).out)[1]
    messages = []
    requests = []
    tab.on("console", lambda message: messages.append(message))
    tab.on("request", lambda request: request.frame == tab.main_frame or requests.append(request.url))
    store = f"--backend-store-uri=sqlite:///{workspace}/mlflow/mlflow.db"
    with serving("server", store, "--workers=1", cwd=tmp_path, **_ENVIRONMENT) as address:
        tab.goto(address + link)
        expect(tab.get_by_role("tab", name="Model metrics")).to_be_visible(timeout=90_000)
        expect(tab.get_by_role("heading", name=run.run_name)).to_be_visible()
        expect(tab.get_by_text("Evaluation runs")).to_have_count(0)
        tab.goto(f"{address}/#/experiments/{run.experiment_id}/runs/{run.run_id}/artifacts/report.html")
        view = tab.frame_locator("iframe[class*=html-iframe]")
        expect(view.get_by_role("heading", level=1)).to_be_visible(timeout=90_000)
        use_the_controls(view)
    assert [message.text for message in messages if "blob:" in message.text + message.location["url"]] == []
    assert [url for url in requests if not url.startswith("blob:")] == []
