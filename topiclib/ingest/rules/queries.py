"""Which parameters of a query name a page's content, in the systems that name pages so."""

import re
from collections.abc import Mapping
from typing import NamedTuple

MAX_PAIR_LENGTH = 200


class System(NamedTuple):
    """How a content management system names pages in its queries."""

    path: str  # a pattern for the path's end
    names: str  # the parameters to keep. In "a|b", b is kept only where a is missing
    marker: str = ""  # a parameter that marks the system, as name=pattern for its value


_FRONT = r"/(index\.php)?"
SYSTEMS = {  # the first that fits decides
    "Joomla": System(
        _FRONT, "option view task id|catid virtuemart_product_id|virtuemart_category_id", r"option=com_\w+"
    ),
    "OpenCart": System(_FRONT, "route product_id|path information_id manufacturer_id", r"route=\w+/.*"),
    "PrestaShop": System(_FRONT, "controller id_product|id_category id_cms", r"controller=\w+"),
    "Zen Cart": System(_FRONT, "main_page products_id|cPath id", r"main_page=\w+"),
    "MediaWiki": System(r"/index\.php|^/(w/)?", "title action", "title=.+"),
    "Drupal": System(_FRONT, "q", r"q=(node|taxonomy|content|forum|book|category|articles?|blog)(/[^ ]*)?"),
    "SMF": System(_FRONT, "topic|board", r"(topic|board)=\d+(\..*)?"),
    "Invision": System(_FRONT, "showtopic|showforum", r"show(topic|forum)=\d+"),
    "phpBB, vBulletin and MyBB": System(
        r"/(viewtopic|viewforum|showthread|forumdisplay|forum)\.php", "mod t|tid|id|p|pid|f|fid"
    ),
    "Moodle": System(r"/(view|discuss)\.php", "id chapterid pageid d f section"),
    "DokuWiki": System(r"/doku\.php", "id"),
    "WordPress and TYPO3": System(
        _FRONT,
        "p|page_id|attachment_id|name|pagename|product|cat|category_name|tag|author|m|post_type|curid|id|page",
    ),
    "other scripts": System(
        r"\.(php|aspx?|jsp|cfm|cgi|pl|do|action)",
        "id|products_id|product_id|productid|article_id|articleid|item_id|itemid|news_id|newsid|post_id|page_id|"
        "pageid|page|cat|catid|category|category_id|cPath",
    ),
    "other paths": System("", "id", r"id=\d{1,9}"),
}

# These say how a visitor came, who they are, or what they typed. No hint ever proposes them.
NEVER_CONTENT = re.compile(
    r"(?i)utm_.*|.*(clid|sess|token|nonce|key|auth|pass|mail|search|query|ref|redirect|return|callback|sort|order).*"
    r"|mc_\w+|_\w*|hs_?\w+|[gw]braid|igshid|sid|code|state|[sqkv]|term|keywords?|source|campaign|from|next|ver|t|ts|time"
    r"|lang|locale|paged?|start|offset|limit|replytocom|share|amp|rand\w*|cb"
)
_FETCHES_DATA = re.compile(
    r"(?:^|&)(?:_rsc|_data|wc-ajax|rest_route|feed|doing_wp_cron)=|(?:^|&)format=(?:feed|json|raw)\b"
)
_COMPILED = [
    (re.compile(f"(?:{system.path})$"), re.compile(system.marker), system.names.lower().split())
    for system in SYSTEMS.values()
]
# The default action, paging, an empty value, or a token.
_NO_CONTENT = re.compile(r"(?i)action=view|page=\d+|[^=]*=|[^=]*=[0-9a-f-]{24,}")
# A number, followed by a slug or an offset that is no part of the name.
_NUMBERED = re.compile(r"^((?:id|catid|topic|board)=\d+)(?::|%3[Aa]|\.(?:\d+|msg\d+|new)$).*")


def content_pairs(path: str, query: str) -> list[str]:
    """The name=value pairs that name the content, as they are written."""
    pairs = {pair.partition("=")[0].lower(): pair for pair in query.replace("&amp;", "&").split("&")}
    pairs = {
        name: pair
        for name, pair in pairs.items()
        if len(pair) <= MAX_PAIR_LENGTH and not _NO_CONTENT.fullmatch(pair)
    }
    for path_pattern, marker, choices in _COMPILED:
        is_marked = not marker.pattern or any(
            marker.fullmatch(pair.replace("%2F", "/")) for pair in pairs.values()
        )
        if is_marked and path_pattern.search(path):
            chosen = (_first_pair(names, pairs) for names in choices)
            return [_NUMBERED.sub(r"\1", pair) for pair in chosen if pair]
    return []


def fetches_data(query: str) -> bool:
    """Whether a framework asks for a page's data, or a feed, under the page's own path."""
    return bool(_FETCHES_DATA.search(query))


def _first_pair(names: str, pairs: Mapping[str, str]) -> str | None:
    return next((pairs[name] for name in names.split("|") if name in pairs), None)
