"""What is no page, no person or no word, and numbers as people write them."""

import pytest

from topiclib.core import settings
from topiclib.core.errors import InputError
from topiclib.ingest.rules.agents import AgentRules
from topiclib.ingest.rules.pages import PageRules
from topiclib.ingest.rules.words import Tokenizer
from topiclib.ingest.sources import locations
from topiclib.ingest.sources.fingerprints import fingerprint
from topiclib.ingest.user_tables import UserFile


def is_counted(target):
    page = PageRules(settings.Pages(), settings.Views()).from_log(target, None)
    return not (page.refusal or page.exclusion)


def test_streams_and_the_fetches_of_frameworks_are_no_pages():
    targets = """/v/index.m3u8 /v/seg0.ts /v/720p_00012.ts?t=1 /hls/intro.ts /v/manifest.mpd /v/chunk-1.m4s
        /_app/version.json /version.json /locales/en/common.json /assets/i18n/fr.json
        /search/search_index.json /search-index.json /pagefind/fragment/en_1.pf_fragment /opensearch.xml
        /ngsw.json /asset-manifest.json"""
    assert not list(filter(is_counted, targets.split()))


def test_pages_that_look_like_those_are_counted():
    targets = """/org/app/blob/main/src/step2.ts /code/index.ts /code/base64.ts /docs/i18n/ /search /version
        /blog/opensearch /data/cities.json /_apple"""
    assert all(map(is_counted, targets.split()))


def test_cache_warmers_and_ai_fetchers_are_robots():
    agents = ["WP Rocket/Preload", "lscache_runner", "Nitro-Pack", "CacheWarmer/2", "claude-web", "cohere-ai"]
    assert all(agent.robot for agent in AgentRules(settings.Robots()).judge(agents))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cafe\u0301 \ufb01nance tea\u00adpot Acme™", "café finance teapot acme"),
        ("green&nbsp;tea caf&eacute; tea&shy;pot R&amp;amp;D pots&copy", "green tea café teapot pots copy"),
        (
            '<p class="big">green<br/>tea</p><b>T</b>ea<!-- note --><style>p{color:red}</style>',
            "green tea tea",
        ),
        ("&lt;p&gt;green&lt;/p&gt; <a href=x/y.html>tea</a>", "green tea"),
        ("see https://tea.example/green-pots?ref=mail or www.pots.example/cups now", "see or now"),
        ("if size<limit and cost>budget, or a < bb > c", "if size limit and cost budget or bb"),
    ],
)
def test_words_are_those_that_a_reader_sees(text, words):
    assert Tokenizer(settings.Text(), frozenset()).tokenize(text, None) == words.split()


def outcomes(folder, *cells):
    path = folder / "outcomes.csv"
    path.write_text("user;outcome\n" + "".join(f"{user};{cell}\n" for user, cell in enumerate(cells)))
    (file,) = locations.find([str(path)], lambda _: False, None)
    table = UserFile(
        fingerprint(file), {"user": ["user"], "outcome": ["outcome"]}, {"day": ["day"]}, settings.Input()
    )
    return [row["outcome"] for row in table.outcome_rows()]


def test_outcomes_may_have_thousands(tmp_path):
    assert outcomes(tmp_path, "1,223.5", "1,223", "-7", "NA") == ["1223.5", "1223", "-7", None]
    assert outcomes(tmp_path, "1.223,5", "1.223", "1,223", "1 223,5") == ["1223.5", "1223", "1.223", "1223.5"]
    assert outcomes(tmp_path, "1.223", "yes", "1e-3") == ["1.223", "yes", "1e-3"]
    with pytest.raises(InputError, match="decimals or thousands"):
        outcomes(tmp_path, "1,223", "7")
