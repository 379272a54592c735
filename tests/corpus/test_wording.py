import pyarrow as pa
import pytest

from topiclib.corpus import page_table
from topiclib.corpus.text.wording import Boilerplate

WORDS = ["mugs", "hats", "bags", "socks", "pens", "lamps"]


def table(names, **columns):
    return page_table.update_values(
        page_table.from_names(pa.array(names)), pa.table({"page": names, **columns})
    )


def headings(names, **columns):
    pages = table(names, **columns)
    return Boilerplate.learn(pages).headings(pages)


@pytest.mark.parametrize(
    ("name", "heading"),
    [
        ("/2015/03/19/apache-spark-quick-guide/", "apache spark quick guide"),
        ("/news/2024-05-01-budget_vote.html", "news budget vote"),
        ("https://shop.example/Eco+Tee.axd", "Eco Tee"),
        ("/category/caf%C3%A9/index.php", "café"),
        ("/index.php?title=Solar_wind&oldid=123456", "Solar wind"),
        ("/item/12345", ""),
        ("/p123", ""),
        ("/d/3f2a9c81d4e7b605", ""),
        ("/d/1b9d6bcd-beef-4abc-9b5d-ab8dfbbd4bed", ""),
        ("85123A", ""),
        ("telescope", ""),
        ("/猫", "猫"),
    ],
)
def test_the_words_of_a_path(name, heading):
    assert headings([name]) == [heading]


def test_what_most_paths_share_is_dropped():
    assert headings([f"/wiki/{word}" for word in WORDS]) == WORDS
    assert headings([f"/thing-{number}" for number in range(9)]) == [""] * 9


@pytest.mark.parametrize("form", ["{} | Acme Store", "Acme Store – {}", "{} - 12 March 2024 :: Acme Store"])
def test_the_sites_name_and_dates_leave_a_title(form):
    assert headings(list(range(6)), title=[form.format(word) for word in WORDS]) == WORDS


def test_two_products_keep_their_names():
    products = ["Anvil"] * 7 + ["Rocket"] * 5
    titles = [f"{word} | {product}" for word, product in zip(WORDS * 2, products, strict=True)]
    paths = [f"/{product}/{word}" for word, product in zip(WORDS * 2, products, strict=True)]
    assert headings(list(range(12)), title=titles)[0] == "mugs, Anvil"
    assert headings(paths)[0] == "Anvil mugs"


def test_a_title_that_many_pages_have_gives_way_to_the_path():
    names = [f"/{word}{ending}" for word in WORDS for ending in ("", "/red")]
    assert headings(names, title=["Page Unavailable"] * 12)[:2] == ["mugs", "mugs red"]


def test_names_that_are_mostly_phrases_are_read():
    assert headings(["Blue Mug", "Red_Hat", "Socks"]) == ["Blue Mug", "Red Hat", "Socks"]


def test_a_catalogue_adds_to_the_text():
    pages = table([1, 2], title=["Mug", None], category=["Kitchen", None], text=["Holds tea.", None])
    assert Boilerplate.learn(pages).texts(pages).to_pylist() == ["Mug. Kitchen. Holds tea.", None]
