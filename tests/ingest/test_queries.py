"""Pages that a site names in the query."""

import pytest

from tests.helpers import counts, done, line
from topiclib.core import settings
from topiclib.ingest.rules.pages import PageRules

NAMES = {
    "/index.php?option=com_content&view=article&id=49:green-tea&catid=3&Itemid=101": (
        "/index.php?id=49&option=com_content&view=article"
    ),
    "/?p=12&utm_source=mail&fbclid=Zx": "/?p=12",
    "/blog/?page_id=7&replytocom=3": "/blog/?page_id=7",
    "/index.php?cat=4&paged=2": "/index.php?cat=4",
    "/w/index.php?title=Green_tea&action=view&oldid=7": "/w/index.php?title=Green_tea",
    "/forum/viewtopic.php?f=2&t=17&sid=0a1b2c&start=15": "/forum/viewtopic.php?t=17",
    "/viewforum.php?f=2&sid=0a1b2c": "/viewforum.php?f=2",
    "/showthread.php?tid=5&highlight=tea": "/showthread.php?tid=5",
    "/index.php?topic=31.15": "/index.php?topic=31",
    "/mod/page/view.php?id=7&sesskey=k3J9": "/mod/page/view.php?id=7",
    "/index.php?route=product/product&path=20&product_id=40&search=tea": (
        "/index.php?product_id=40&route=product/product"
    ),
    "/index.php?id_product=3&controller=product&id_lang=1": "/index.php?controller=product&id_product=3",
    "/?q=node/12": "/?q=node/12",
    "/doku.php?id=wiki:tea&do=show": "/doku.php?id=wiki:tea",
    "/news.aspx?ID=7&ref=home": "/news.aspx?ID=7",
    "/?s=green+tea": "/",
    "/?q=green+tea": "/",
    "/search?q=node/12&page=2": "/search",
    "/index.php?option=com_search&searchword=tea": "/index.php?option=com_search",
    "/index.php?title=Special:Search&search=tea": "/index.php?title=Special:Search",
    "/post/tea/?utm_campaign=x&gclid=1&PHPSESSID=0a1b": "/post/tea/",
    "/cart.php?id=0a1b2c3d4e5f60718293a4b5c6d7e8f9": "/cart.php",
}


@pytest.mark.parametrize("target", NAMES)
def test_only_what_names_content_is_kept(target):
    assert PageRules(settings.Pages(), settings.Views()).from_log(target, None).name == NAMES[target]


def test_an_unknown_parameter_that_names_pages_is_pointed_out(tmp_path):
    lines = (line(f"/show?artikel={n % 9}&utm_term={n % 4}&visit={n}", f"192.0.2.{n}") for n in range(60))
    (tmp_path / "log").write_text("".join(lines))
    stderr = done("ingest", tmp_path / "log", "-w", tmp_path / "w").err
    assert (stderr.count("seems to name the pages"), "pages.keep_query=artikel" in stderr) == (1, True)
    stderr = done("ingest", tmp_path / "log", "-w", tmp_path / "w", settings=["pages.keep_query=artikel"]).err
    assert "warning" not in stderr
    assert len({page for *_, page in counts(tmp_path / "w")}) == 9


def test_a_workspace_keeps_its_choice_until_it_is_changed(tmp_path):
    def pages_after(number, *pairs):
        (tmp_path / f"{number}.log").write_text(line(f"/?p={number}"))
        done("ingest", f"{tmp_path}/*.log", "-w", tmp_path / "w", settings=pairs)
        return sorted(page for *_, page in counts(tmp_path / "w"))

    assert pages_after(1, "pages.content_query=false") == pages_after(2) == ["/"]
    assert pages_after(3, "pages.content_query=true") == ["/?p=1", "/?p=2", "/?p=3"]
    assert pages_after(4)[-1] == "/?p=4"
