from pathlib import Path

import pytest

from tests.helpers import refused
from topiclib.core.settings.loading import KEYS, configure

ROOT = Path(__file__).parents[1]


def test_pairs_win_over_the_file(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(
        "\ufeffmodel:\n  topics: 4\n  seed: 5\nengine: Spark\npages:\ninput.columns.user: no\n"
        "spark:\n  conf:\n    spark.driver.maxResultSize: 0\n"
    )
    settings = configure(
        file, ["Model.Topics = 7", "pages.keep_query=id, p", "robots.extra_agents=[Aa]{1,2}"]
    )
    assert (settings.model.topics, settings.model.seed, settings.engine) == (7, 5, "spark")
    assert settings.input.columns.user == "no"
    assert (settings.pages.keep_query, settings.robots.extra_agents) == (("id", "p"), ("[Aa]{1,2}",))
    assert settings.spark.conf == {"spark.driver.maxResultSize": "0"}


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ("model.topcs=3", "did you mean model.topics?"),
        ("topics=3", "did you mean model.topics?"),
        ("model.topics=many", "setting model.topics cannot be 'many': it must be auto, or a whole number"),
        ("model.seed=-1", "greater than or equal to 0"),
        ("evaluate.cut=01/02/2025", "evaluate.cut"),
        ("model.topics=", "cannot be empty"),
        ("engine=sprak", "'auto', 'spark' or 'local'"),
        ("input.timezone=Mars", "time zone"),
        ("views.statuses=ok", "such as 304"),
        ("robots.extra_agents=(", "not a regular expression"),
        ("spark.master=lokal", "local[4]"),
        ("mlflow.tracking_uri=ftp://me:secret@x", "'ftp://me@x'"),
        ("engine", "KEY=VALUE"),
    ],
)
def test_bad_settings(tmp_path, pair, cause):
    assert cause in refused("fit", "-w", tmp_path / "w", settings=[pair])
    assert not (tmp_path / "w").exists()


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "cannot read"), ("a: [", "not valid YAML"), ("a", "key: value")]
)
def test_bad_files(tmp_path, text, cause):
    if text:
        (tmp_path / "c.yaml").write_text(text)
    assert cause in refused("export", "counts", "-c", tmp_path / "c.yaml")


@pytest.mark.parametrize("file", sorted(ROOT.glob("conf/*.yaml")), ids=lambda file: file.name)
def test_the_example_files_change_something(file):
    assert configure(file) != configure()


@pytest.mark.parametrize("cut", ["2025", "2025-01", "2025-01-01"])
def test_a_cut_may_be_a_month_or_a_year(cut):
    assert str(configure(None, [f"evaluate.cut={cut}"]).evaluate.cut) == "2025-01-01"


def test_every_setting_is_documented():
    manual = (ROOT / "docs/settings.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in manual] == []
