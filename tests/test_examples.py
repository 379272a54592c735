"""The notebooks, and the manual's quick examples, run as they are written."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.helpers import done, rows
from tests.helpers import line as log_line

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[1]
PAGES = [
    *(ROOT / name for name in ("README.md", "CHANGELOG.md", "benchmarks/README.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
]
WITH_COMMANDS = "tour commands models operations/nightly operations/privacy methods/evaluation"
STUDIES = sorted(ROOT.glob("notebooks/[2-9]*.ipynb"))  # the first starts a Spark of its own


def executed(notebook):
    """`make notebooks` runs them in a real kernel."""
    cells = [cell for cell in json.loads(notebook.read_text())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells)
    exec("\n".join("".join(cell["source"]) for cell in cells), names := {})
    return names


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def arguments(command):
    """With the simulated logs in the place of the reader's, or the tour's."""
    return shlex.split(re.sub(r"/var/log/nginx|blog-2016\.log\.gz", "logs", command), comments=True)[1:]


@pytest.mark.parametrize("notebook", STUDIES, ids=lambda path: path.stem)
def test_a_study_shows_what_it_claims_and_takes_other_data(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    names = executed(notebook)
    assert min(names["errors"], key=names["errors"].get) == names["model"].kind
    counts = names["counts"].assign(user=lambda rows: "u" + (rows["user"] % 15).astype(str))
    counts.to_parquet(tmp_path / "counts.parquet")
    monkeypatch.setenv("TOPICLIB_COUNTS", str(tmp_path / "counts.parquet"))
    assert len(executed(notebook)["model"].users()) == 15


def test_the_python_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(*blocks(ROOT / "docs/python.md", "python"), names := {})
    assert names["again"].topics().equals(names["model"].topics())
    assert (tmp_path / "topics.png").stat().st_size


def test_the_commands_of_the_readme_and_the_manual(tmp_path, monkeypatch):
    """On a small simulated site in the place of the reader's logs, in the order of the pages."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "conf", "conf")
    done("simulate", ".", "--users", 200, "--days", 4)
    Path("logs/spam.log").write_text(log_line(time="02/Jan/2025:12:00:00 +0000"))
    Path("logs/access.log").write_text(log_line(time="03/Jan/2025:12:00:00 +0000"))
    Path("more-users.txt").write_text("bob\n")
    pages = [ROOT / "README.md", *(ROOT / f"docs/{name}.md" for name in WITH_COMMANDS.split())]
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    commands = dict.fromkeys(tuple(arguments(line)) for line in lines if line.startswith("topiclib "))
    assert {"run", "report", "show", "update", "forget", "compare"} <= {words[0] for words in commands}
    for words in commands:
        done(*words)
    exec(*blocks(ROOT / "README.md", "python"), names := {})
    assert set(names["model"].users()["user"]) == set(pd.read_parquet("counts.parquet")["user"])


def test_the_guide(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    done("simulate", ".", "--users", 200, "--days", 6)
    page, names = ROOT / "docs/guide.md", {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.DOTALL):
        assert block.count("\n") <= 5
        if language == "python":
            exec(block, names)
            continue
        for line in block.splitlines():
            words = arguments(line)
            assert done(*words, settings=["evaluate.in_run=false", "model.topics=6"]).out
        users = [row["user"] for row in rows("workspace", "users")]
        pd.DataFrame(
            {"user": users, "plan": [f"plan {len(user) + at % 2}" for at, user in enumerate(users)]}
        ).to_csv("customers.csv", index=False)
    assert len(names["examples"].filter(like="topic_").dropna().columns) == 6
    assert min(len(pd.read_csv(f"{name}.csv")) for name in ("gardeners", "offers", "plans")) >= 5
    assert "change" in pd.read_csv("newcomers.csv")  # six days cannot show a rise beyond chance
    assert "/" not in set(pd.read_csv("offers.csv")["page"])
    assert "2025-01-06" in capsys.readouterr().out


def test_the_page_of_settings_is_up_to_date():
    page = runpy.run_path(str(ROOT / "docs/settings.py"))["page"]()
    assert (ROOT / "docs/settings.md").read_text() == page, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / name if name else page).exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings].count(anchor) == 1, (
                anchor
            )
