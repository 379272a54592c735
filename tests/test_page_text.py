"""Pages' text in a workspace: catalogues, kept vectors, names, and forgetting."""

import io

import pandas as pd
import pytest

from tests.helpers import PLAIN, command, done
from tests.subjects import PAGES, main_topics, visits
from topiclib import load
from topiclib.corpus.text.encoders import Encoder

pytestmark = pytest.mark.long
SETTINGS = [PLAIN, "model.kind=drift", "model.topics=4", "mlflow.register_model=false"]


def rows(*arguments, settings=()):
    return pd.read_csv(io.StringIO(command(*arguments, settings=settings).out))


def test_a_catalogue_from_the_fit_through_an_update(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    embedded = []
    embed = Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, texts: embedded.extend(texts) or embed(self, texts))
    visits().to_csv("first.csv", index=False)
    visits(60, days=1, first_day="2025-03-07", seed=1).to_csv("later.csv", index=False)
    catalogue = tmp_path / "pages.csv"
    catalogue.write_text(
        "Our pages\nURL;Title;Description\n"
        f"https://site.example{PAGES[0, 0]}/?utm_source=x;Sourdough;<p>A loaf</p>\n"
        "https://site.example/rye;Rye bread;\n"
    )
    done("ingest", "first.csv", settings=SETTINGS)
    done("fit", settings=[*SETTINGS, "pages.catalogue=pages.csv"])
    main = main_topics(rows("page-topics"))
    assert len(main) == PAGES.size + 1
    assert main["/rye"] == main[PAGES[0, 0]] == main[PAGES[0, 1]]
    assert "Sourdough. A loaf" in embedded

    embedded.clear()
    catalogue.write_text(catalogue.read_text() + "/saturn;The rings of Saturn;\n")
    assert main_topics(rows("page-topics", "pages.csv"))["/saturn"] == main[PAGES[2, 0]]
    done("ingest", "later.csv", settings=SETTINGS)
    done("update", settings=["pages.encoder=none"])  # it keeps to the fit's encoder and catalogue
    assert main_topics(rows("page-topics"))["/saturn"] == main[PAGES[2, 0]]
    done("fit", settings=[*SETTINGS, "pages.catalogue=pages.csv"])
    assert embedded == ["The rings of Saturn"] * 2  # once for the answer, and once for the model

    done("label", main["/rye"], "Our bakery")
    done("fit", settings=SETTINGS)
    assert rows("export", "labels").set_index("topic")["name"][main["/rye"]] == "Our bakery"
    assert command("fit", settings=[*SETTINGS, "pages.catalogue=missing.csv"]).status == 2
    monkeypatch.setattr("topiclib.pipeline.page_catalogue.MAX_ROWS", 2)
    assert "more than 2 rows" in command("page-topics", "pages.csv").err


def test_forget_erases_the_vectors_and_names_of_private_pages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = [f"/zebulon-diary-{part}" for part in ("monday", "friday", "sunday", "holiday")]
    private = pd.DataFrame([("2025-03-02", user, page, 1) for user in "ab" for page in secret])
    frame = visits().astype({"day": str})
    pd.concat([frame, private.set_axis(frame.columns, axis=1)]).to_csv("views.csv", index=False)
    done("run", "views.csv", settings=[*SETTINGS, "model.topics=5", "evaluate.in_run=false"])
    before = set(rows("export", "labels")["name"])
    assert "Zebulon Diary" in before

    done("forget", "a", "b")
    assert before - set(rows("export", "labels")["name"]) == {"Zebulon Diary"}
    pages = load("workspace")._fitted.pages().to_pandas()
    assert pages["embedding"].isna().tolist() == pages["page"].str.startswith("(erased").tolist()
    for file in filter(lambda path: path.is_file(), (tmp_path / "workspace").rglob("*")):
        text = pd.read_parquet(file).to_csv() if file.suffix == ".parquet" else file.read_text("latin-1")
        assert "zebulon" not in text.lower(), file
