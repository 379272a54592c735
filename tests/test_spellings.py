"""One page has one name, and one user one id, however the input spells them."""

import unicodedata
from pathlib import Path

import pandas as pd
import pytest

import topiclib
from tests.helpers import counts, done, holding, line, rows
from topiclib.core.spellings import plain_id, without_tracking
from topiclib.corpus.merging import Spelling, find_pages, merge

FIT = ["model.kind=lda", "model.topics=2", "mlflow.register_model=false"]
CAFE = "/café"
DECOMPOSED = unicodedata.normalize("NFD", CAFE)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def merged(*names, titles=None):
    spellings = [Spelling(name, 100 - rank, (titles or {}).get(name)) for rank, name in enumerate(names)]
    return sorted([spelling.name for spelling in page] for page in merge(spellings) if len(page) > 1)


@pytest.mark.parametrize(
    "names",
    [
        ["/tea/", "/tea", "/tea/index.html", "/tea/Default.aspx"],
        ["/?p=3", "/index.php?p=3"],
        [CAFE, DECOMPOSED],
        ["https://a.example", "https://A.example/"],
        ["/#/tea", "/index.html#/tea/"],
        ["/shop/kettle", "/Shop/Kettle"],
        ["/kettle.aspx", "/Kettle.aspx"],
    ],
)
def test_spellings_of_one_page_are_merged(names):
    assert merged(*names) == [names]


@pytest.mark.parametrize(
    "names",
    [
        ["/wiki/Red_Dwarf", "/wiki/Red_dwarf"],
        ["/wiki/polish", "/wiki/Polish"],
        ["/s/ab3x", "/s/aB3x"],
        ["/qwerty", "/qWerTy"],
        ["85123A", "85123a"],
        ["and", "and/", "And"],
        ["/watch?v=abc", "/watch?v=ABC"],
        ["/tea", "/tea.html", "/tea/index"],
    ],
)
def test_other_pages_stay_apart_even_where_case_is_ignored(names):
    witnesses = [f"/{folder}/{page}" for page in "abc" for folder in ("shop", "Shop")]
    assert merged(*names, *witnesses) == merged(*witnesses)


def test_case_needs_evidence():
    pair = ["/about", "/About"]
    assert merged(*pair) == []
    assert merged(*pair, titles=dict.fromkeys(pair, "About us")) == [pair]
    assert merged("/a/tea", "/A/tea", titles={"/a/tea": "Tea", "/A/tea": "Lost"}) == []
    others = ["/tea", "/Tea", "/pots", "/POTS"]
    assert pair in merged(*pair, *others)
    assert merged(*pair, *others, *(f"/s/{code}{n}x" for code in ("aB", "Ab") for n in range(3))) == []


def test_a_site_whose_titles_tell_case_apart_keeps_untitled_pages_apart_too():
    titles = {f"/{folder}/{page}": folder for page in "abc" for folder in ("shop", "Shop")}
    assert merged("/shop/tea", "/Shop/tea", *titles, titles=titles) == []


def test_a_page_is_found_under_any_spelling():
    pages = ["/tea/", "/tea", "/about", "/wiki/Red_Dwarf", "/aB3x"]
    asked = ["/tea", "/tea/index.html?gclid=1", "/About/", "/wiki/Red_dwarf", "/ab3x"]
    assert find_pages(asked, pages) == ["/tea", "/tea/", "/about", *asked[3:]]


def test_plain_spellings():
    assert without_tracking("/a?z=1&utm_source=x&b=2&FBCLID=3#top") == "/a?z=1&b=2#top"
    assert without_tracking("/#/a?gclid=1") == "/#/a"
    assert without_tracking("why? utm") == "why? utm"
    assert without_tracking("/a?utm_id=1&gclid=2", ["utm_id"]) == "/a?utm_id=1"
    others = ["1.10", "007.0", "10.0.0.0", "a.0", "1.00"]
    assert list(map(plain_id, ["15769.0", "0.0", *others])) == ["15769", "0", *others]


def ingest_day(day, pages, settings=(), users=range(6)):
    views = [f"2025-03-{day:02},{user},{page}" for user in users for page in pages]
    Path(f"{day}.csv").write_text("\n".join(["day,user,page,count,title", *views, ""]))
    done("ingest", f"{day}.csv", settings=settings)


def model_pages():
    pages = topiclib.load("workspace")._fitted.pages(["title"]).to_pydict()
    return dict(zip(pages["page"], pages["title"], strict=True))


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.spark)])
def test_a_merged_page_keeps_its_name_and_title(engine):
    settings = [*FIT, f"engine={engine}"]
    cased = [f"/{word},2," for word in ("about", "pots", "cups")] + ["/About,1,", "/Pots,1,", "/Cups,1,"]
    for day in (1, 2):
        ingest_day(day, ["/tea/,3,", "/tea,1,Tea", f"{CAFE},2,", f"{DECOMPOSED},1,", *cased])
    done("fit", settings=settings)
    expected = dict.fromkeys([CAFE, "/about", "/pots", "/cups"]) | {"/tea/": "Tea"}
    assert model_pages() == expected
    assert {"/tea", "/tea/", DECOMPOSED} < {page for _, _, page in counts("workspace")}

    ingest_day(3, ["/tea/index.html,50,", "/ABOUT,9,", "/new/,2,", "/new,1,"])
    done("update", settings=settings)
    assert model_pages() == expected | {"/new/": None}
    model = topiclib.load("workspace")
    asked = pd.DataFrame({"day": "2025-03-04", "user": ["1", "1.0", "1"], "page": ["/tea/", "/tea", "/TEA"]})
    forecast = model.forecast(asked)
    assert forecast.min() == forecast.max() > 0
    assert set(model.similar_pages("/tea/index.html")["page"]) == {"/tea/"}


def test_evaluation_knows_a_page_whose_spelling_changes_at_the_cut():
    for day in range(1, 5):
        ingest_day(day, [f"/{page}{'/' * (day > 3)},2," for page in ("tea", "pots", "cups")])
    done("evaluate", settings=[*FIT, "evaluate.days=1"])
    assert rows("workspace", "evaluation")


def test_forget_erases_a_private_page_under_any_spelling():
    ingest_day(1, ["/tea,1,", "/pots,2,"])
    ingest_day(2, ["/diary,1,Dear diary", "/diary/,2,", "/tea/,30,My own tea"], users=["9.0"])
    done("fit", settings=[*FIT, "vocabulary.min_users=1"])
    assert model_pages()["/diary/"] == "Dear diary"
    assert "Removed 1 user" in done("forget", "9.0").out
    assert not holding(Path("workspace"), "diary", "My own")
    assert "/tea/" in model_pages()


def test_a_frame_keeps_its_names():
    frame = pd.DataFrame({"day": "2025-03-01", "user": ["1", "1.0"], "page": ["/a", "/a/"], "count": 1})
    model = topiclib.LDA(1).fit(topiclib.Corpus.from_frame(frame))
    assert len(model.topics()) == len(model.users()) == 2


def test_segments_ignore_case_and_need_ten_users():
    ingest_day(1, ["/tea,1,", "/pots,2,"], users=range(22))
    done("fit", settings=FIT)
    others = "".join(f"{user},{'Lyon' if user < 11 else 'Nice'}\n" for user in range(4, 21))
    Path("towns.csv").write_text(f"user,town\n0.0,Lyon\n1,Lyon\n1,LYON\n2,Lyon\n3,lyon\n{others}")
    towns = pd.read_csv("towns.csv").assign(user=lambda frame: frame["user"].astype(int))
    model = topiclib.load("workspace")
    with pytest.warns(UserWarning, match="too small to tell"):
        segments = model.segments(pd.concat([towns, pd.DataFrame({"user": [21], "town": "Metz"})]), "town")
    assert dict(zip(segments["segment"], segments["users"], strict=True)) == {"Lyon": 11, "Nice": 10}
    assert set(segments["name"]) == set(model.labels()["name"])
    assert "warning" not in done("segments", "towns.csv", "--by", "town").err


def test_iis_paths_are_lower_cased_and_cloudfronts_are_not():
    fields = "#Fields: date time c-ip cs-uri-stem cs-uri-query sc-status"
    targets = ["/Shop/Tea.aspx id=Ab", "/Private/a -"]
    views = "".join(f"2025-03-01 10:00:00 192.0.2.1 {target} 200 0\n" for target in targets)
    Path("iis.log").write_text(f"{fields} sc-substatus\n{views}")
    Path("edge.log").write_text(f"{fields} x-edge-location\n{views.replace('03-01', '03-02')}")
    Path("app.log").write_text(
        line("/#/Tea?utm_source=a") + line("/#top") + line("/#/reset?token=0a1b2c3d4e")
    )
    done("ingest", "iis.log", "edge.log", "app.log", settings=["pages.exclude=^/Private"])
    expected = {"/shop/tea.aspx?id=Ab", "/Shop/Tea.aspx?id=Ab", "/#/Tea", "/"}
    assert {page for _, _, page in counts("workspace")} == expected
