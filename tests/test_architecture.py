"""The examples of docs/internals/extending.md run as they are written."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest

import topiclib
from tests.helpers import FIREFOX, PLAIN, assert_same_tables, counts, done
from topiclib import Corpus, load
from topiclib.core.kinds import ESTIMATORS
from topiclib.ingest.formats import recognition

PAGE = Path(__file__).parents[1] / "docs/internals/extending.md"
VIEWS = pd.DataFrame(
    [
        (f"2025-03-0{day}", f"user{user}", f"/{user % 2}/{(user + day + step) % 5}", 1 + step)
        for user in range(10)
        for day in range(1, 3 + user % 3)
        for step in range(3)
    ],
    columns=["day", "user", "page", "count"],
)


def examples(heading):
    """The blocks of Python in one section of the page."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```python\n(.*?)```", section)


def imported(source, monkeypatch):
    """The source as the module `example`."""
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(source, vars(module))
    return module


def test_adding_a_model(tmp_path, monkeypatch):
    (source,) = examples("Adding a model")
    estimator = imported(source, monkeypatch).StartOnly
    monkeypatch.setitem(ESTIMATORS, estimator.kind, "example:StartOnly")
    is_early = VIEWS["day"] < "2025-03-04"
    estimator(2).fit(Corpus.from_frame(VIEWS[is_early])).save(tmp_path)

    model = load(tmp_path).update(Corpus.from_frame(VIEWS[~is_early]))
    assert type(model) is estimator
    assert len(model.updates()) == 1
    assert model.profiles().groupby("main_topic").size().tolist() == [5, 5]
    np.testing.assert_allclose(model.recommend(10).groupby("user")["probability"].sum(), 1, rtol=1e-6)


def test_adding_a_log_format(tmp_path, monkeypatch):
    (source,) = examples("Adding a log format")
    pipes = imported(source, monkeypatch).PIPES
    monkeypatch.setattr(recognition, "LOG_FORMATS", (*recognition.LOG_FORMATS, pipes))
    (tmp_path / "access.log").write_text(
        f"2025-03-01T10:00:00Z|192.0.2.1|GET /tea|200|{FIREFOX}\n"
        f"2025-03-01T10:05:00Z|192.0.2.1|GET /absent|404|{FIREFOX}\n"
        f"2025-03-02T09:00:00Z|192.0.2.2|GET /bikes HTTP/1.1|200|{FIREFOX}\n"
    )
    done("ingest", tmp_path / "access.log", "-w", tmp_path / "w", settings=[PLAIN])
    assert counts(tmp_path / "w") == {
        ("2025-03-01", "192.0.2.1", "/tea"): 1,
        ("2025-03-02", "192.0.2.2", "/bikes"): 1,
    }


@pytest.fixture
def workspace(tmp_path):
    VIEWS.to_csv(tmp_path / "views.csv", index=False)
    done("ingest", tmp_path / "views.csv", "-w", tmp_path / "w")
    settings = ["model.kind=lda", "model.topics=2", "mlflow.register_model=false"]
    done("fit", "-w", tmp_path / "w", settings=settings)
    return tmp_path / "w"


def test_adding_an_answer_takes_three_files(workspace, tmp_path):
    """Each block goes at the end of the file that its first line names, in a copy of the package."""
    blocks = examples("Adding an answer")
    assert len(blocks) <= 3
    shutil.copytree(Path(topiclib.__file__).parent, tmp_path / "topiclib")
    for block in blocks:
        imports, _, methods = block.partition("class Answers(ABC):\n    ...\n")
        with (tmp_path / block.splitlines()[0].removeprefix("# ")).open("a") as file:
            file.write(f"{methods}\n{imports}")

    script = (
        "import topiclib.cli;"
        "topiclib.load('w').regulars(min_days=4).to_csv('method.csv', index=False);"
        "topiclib.cli.main(['regulars', '--min-days=4', '-w', 'w', '-o', 'command.csv'])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = pd.DataFrame({"user": ["user2", "user5", "user8"], "active_days": 4})
    for name in ("method.csv", "command.csv"):
        assert_same_tables(pd.read_csv(tmp_path / name), expected, 0)


def test_adding_a_table_takes_two_files(tmp_path):
    shutil.copytree(Path(topiclib.__file__).parent, tmp_path / "topiclib")
    declaration, function = examples("Adding a table")
    for block in (declaration, function):
        with (tmp_path / block.splitlines()[0].removeprefix("# ")).open("a") as file:
            file.write(block)
    VIEWS.to_csv(tmp_path / "views.csv", index=False)

    script = (
        "import topiclib.cli;"
        "topiclib.cli.main(['ingest', 'views.csv']);"
        "topiclib.cli.main(['export', 'totals', '-o', 'totals.csv'])"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = VIEWS.groupby(["day", "user"], as_index=False)["count"].sum()
    assert_same_tables(pd.read_csv(tmp_path / "totals.csv"), expected, 0)
