"""The different ways in which one page's name, or one user's id, gets written."""

import re
import unicodedata
from collections.abc import Collection
from typing import NamedTuple

# A whole number that has passed through a float. No float is written 007.0 or 1.10, so those are other ids.
# Python, Arrow and Spark all read this pattern alike.
FLOAT_ID = r"^(0|-?[1-9][0-9]*)\.0$"

_FLOAT_ID = re.compile(FLOAT_ID)
_TRACKING = re.compile(
    r"""(?ix)
    # Campaigns
    (?:utm|mtm|hsa|itm)_\w+ | (?:pk|piwik|matomo)_(?:campaign|kwd|keyword|source|medium|content|cid|vid)
    # Clicks on advertisements and shared links
    | (?:fb|g|d|ms|tw|tt|y|ys)clid | [gw]braid | gclsrc | gad_(?:source|campaignid) | srsltid
    | igshid | igsh | mibextid | li_fat_id | epik | rdt_cid | sccid | irclickid | s_kwcid | ef_id | _openstat
    # Newsletters
    | mc_[ce]id | mkt_tok | _hs(?:enc|mi) | __hs(?:tc|sc|fp) | hsctatracking | _k[ex] | vero_(?:id|conv)
    | oly_(?:anon|enc)_id | ck_subscriber_id | ml_subscriber(?:_hash)?
    # Google Analytics across domains
    | _ga | _gl | _gac
    """
)
_QUERY = re.compile(r"\?([^#]*)")
_URL = re.compile(r"(?s)((?i:https?://[^/?#]++)|(?:[\w-]++\.)++[a-z]{2,}+(?=/)|(?=/))([^?#]*+)(.*)")
_INDEX = re.compile(r"(?i)/(?:index\.(?:[sx]?html?|php|aspx?|jsp|cfm)|default\.(?:aspx?|html?))$")
_ROUTE_END = re.compile(r"#!?/$|(#!?/[^?]*)/$")


class Url(NamedTuple):
    """The parts of a page's name."""

    site: str  # the scheme and the host, as far as the name has them
    path: str
    rest: str  # the query and the fragment


def plain_id(name: str) -> str:
    """15769 for 15769.0. Any other name stays as it is."""
    return name[:-2] if name.endswith(".0") and _FLOAT_ID.fullmatch(name) else name


def id_spellings(name: str) -> list[str]:
    """The plain spelling of an id, and then that of a float if it is a whole number."""
    plain = plain_id(name)
    return [plain, f"{plain}.0"] if _FLOAT_ID.fullmatch(f"{plain}.0") else [plain]


def without_tracking(name: str, kept: Collection[str] = ()) -> str:
    """A URL without the parameters that track campaigns and clicks, other than those to be `kept`."""

    def is_tracking(pair: str) -> bool:
        parameter = pair.partition("=")[0].removeprefix("amp;")
        return bool(_TRACKING.fullmatch(parameter)) and parameter not in kept

    def clean(query: re.Match[str]) -> str:
        pairs = query[1].split("&")
        others = [pair for pair in pairs if not is_tracking(pair)]
        if len(others) == len(pairs):
            return query[0]
        return "?" + "&".join(others).removeprefix("amp;") if any(others) else ""

    return (_QUERY.sub(clean, name) or name) if "?" in name else name


def lower_path(name: str, decoded_marks: int = 0) -> str:
    """The name with all before its query or fragment in lower case.

    `decoded_marks` is the number of "?" and "#" that are a part of the path itself.
    """
    ends = [mark.start() for mark in re.finditer("[?#]", name)][decoded_marks:]
    end = ends[0] if ends else len(name)
    return name[:end].lower() + name[end:]


def normal_url(name: str) -> Url | None:
    """A URL or a path in NFC, without an index file or a last slash. None for a bare id or a word."""
    match = _URL.fullmatch(unicodedata.normalize("NFC", name))
    if not match:
        return None
    site, path, rest = match.groups()
    path = _INDEX.sub("", path).removesuffix("/")
    return Url(site.lower(), path or "/", rest and _ROUTE_END.sub(r"\1", rest))


def page_key(name: str) -> str:
    """A text that is the same for all spellings which any site serves as one page."""
    url = normal_url(name)
    return "".join(url) if url else unicodedata.normalize("NFC", name)


def caseless_key(name: str) -> str:
    """`page_key` with its path in lower case. It is the same for all spellings that could be one page."""
    url = normal_url(name)
    return url.site + url.path.lower() + url.rest if url else unicodedata.normalize("NFC", name)
