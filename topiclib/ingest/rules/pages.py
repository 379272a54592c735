"""From a request's target to the name of a page."""

import fnmatch
import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple
from urllib.parse import unquote

from topiclib.core import settings
from topiclib.core.privacy import without_emails
from topiclib.core.settings.values import REWRITE_ARROW
from topiclib.core.spellings import lower_path, without_tracking
from topiclib.ingest.limits import FIELD_CHARACTERS, NAME_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.rules import queries
from topiclib.ingest.rules.private_links import is_one_time_link, without_codes

_HOST = re.compile(r"(?i)https?://(?:[^/?#@]*@)?([^/?#]*)/?")
_SERVER_ESCAPE = re.compile(r'\\(?:([\\"tnr])|(?:x|u00(?=[0-7]))([0-9A-Fa-f]{2}))')
_BY_LETTER = {"\\": "%5C", '"': '"', "t": "%09", "n": "%0A", "r": "%0D"}
_SESSION = re.compile(  # as Java, PHP and ColdFusion put it after a path, and ASP.NET before one
    r"(?i);(?:j?sessionid|phpsessid|sid|cfid|cftoken|session_?id|sessid)[\w-]*=[^;/?#]*|/\((?:[ASFX]\([\w-]*\))+\)(?=/)"
)
_PERCENT_ESCAPES = re.compile("(?:%[0-9A-Fa-f]{2})++")
ROBOTS_TXT = r"^/robots\.txt(?:[?# ]|$)"  # for RE2
_LOGIN = re.compile(
    r"(?i)/(?:wp-login|xmlrpc|administrator|admin|log[-_]?(?:in|on)|sign[-_]?in|j_security_check)(?:\.\w+|/|/index\.php)?"
    r"(?:[?; ]|$)|\b(?:mode|view|task|do|q|route|title)=[\w./:]*login\b"
)
_ROUTE = re.compile(r"(!?/[^?&=#]++)(?:\?(.*))?")  # of a single-page app. With & or = it may hold a token
# A stream's segments are numbered or hashed. TypeScript has the same ending.
_SEGMENT = re.compile(r"(?i)(?:\d|[\da-f]{12})\.ts$|/(?:hls|vod|live|streams?|videos?|segments?|chunks?)/")
_SOURCE_CODE = re.compile(
    r"(?i)/(?:blob|blame|tree|raw|src|source|lib|packages?|tests?|examples?|docs?|types|utils?|std)[/@]|\.d\.ts$"
    r"|/(?:base(?:32|58|64)|utf-?(?:8|16)|sha-?\d+|md5|crc32|oauth2|ipv[46]|es\d+|vec[234]|mat[234])\.ts$"
)
_LONGEST_ESCAPE = 16  # characters that stand for one


class Page(NamedTuple):
    """What the rules made of a target."""

    name: str | None = None
    refusal: Reason | None = None  # why it is no page. This outranks the reasons for robots
    exclusion: Reason | None = None  # why the page is not counted. The reasons for robots outrank this
    target: str = ""  # tells pages apart, for the rules on robots
    dropped_pairs: tuple[
        str, ...
    ] = ()  # the pairs of its query that are left out, though they could be content
    former_name: str | None = None  # of a table's page: with its tracking parameters, and without its route


class _Target(NamedTuple):
    """A target, taken apart."""

    path: str
    host: str
    name: str
    query: str
    route: str = ""  # with its "#"
    route_query: str = ""


class Patterns:
    """Regular expressions, of which any may match. As in servers' rules, \\w and \\d are ASCII alone."""

    def __init__(self, patterns: Iterable[str], flags: int = 0) -> None:
        self._compiled = [re.compile(pattern, re.ASCII | flags) for pattern in patterns]

    def match(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._compiled)


class PageRules:
    """Names pages. If the server `ignores_case`, so do the patterns, and a log's paths are lower-cased."""

    def __init__(self, options: settings.Pages, views: settings.Views, ignores_case: bool = False) -> None:
        flags = re.IGNORECASE if ignores_case else 0
        self._ignores_case = ignores_case
        self._options = options
        self._views = views
        self._assets = {extension.lower().lstrip(".") for extension in views.asset_extensions}
        self._machine_pages = Patterns(views.machine_pages)
        self._included = Patterns(options.include, flags)
        self._excluded = Patterns(options.exclude, flags)
        rules = (rule.partition(REWRITE_ARROW) for rule in options.rewrite)
        self._rewrites = [
            (re.compile(pattern, re.ASCII | flags), partial(_expand, new)) for pattern, _, new in rules
        ]

    def from_log(self, target: str | None, host: str | None) -> Page:
        """Names the page of a log's target. A host in the target wins over the virtual host."""
        target = (target or "").partition(" HTTP/")[0].rstrip(" ")
        raw_path = _before_query(target)
        if self._is_asset(raw_path):
            return Page(refusal=Reason.ASSET)
        if len(raw_path) > _LONGEST_ESCAPE * NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME)
        parts = self._split_target(target, host)
        path, _, name, query, *_ = parts
        if not path.startswith("/"):
            return Page(refusal=Reason.BAD_TARGET)
        if not name or len(name) > NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME if name else Reason.NO_PAGE)
        is_machine_page = self._is_machine_page(path, query)
        exclusion = Reason.MACHINE_PAGE if is_machine_page else self._exclusion(parts)
        pairs = query.split("&") if query and "?" not in name else ()
        unkept = tuple(pair for pair in pairs if not queries.NEVER_CONTENT.fullmatch(pair.partition("=")[0]))
        shown = self._mask_private(name)
        if self._ignores_case:  # only now, since a token is told from a word by its case too
            shown = lower_path(shown, path.count("?") + path.count("#"))
            raw_path = raw_path.lower()
        return Page(
            shown,
            exclusion=exclusion,
            target=raw_path + name.partition("?")[2],
            dropped_pairs=unkept,
        )

    def from_table(self, page: str | None, host: str | None, as_url: bool) -> Page:
        """Names the page of a table's row. Unless it is to be read `as_url`, it loses only what tracks."""
        if not page or len(page) > NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME if page else Reason.NO_PAGE)
        if as_url:
            parts = self._split_target(page, host)
            if self._is_asset(_before_query(parts.path)):
                return Page(exclusion=Reason.ASSET)
            if self._is_machine_page(parts.path, parts.query):
                return Page(exclusion=Reason.MACHINE_PAGE)
            former = self._split_target(page.partition("#")[0], host).name if parts.route else parts.name
        else:
            tracked = _without_session(page)
            plain = without_tracking(tracked, self._options.keep_query)
            # Any query that it has is part of its name.
            parts = _Target(page, (host or "").lower(), self._rewrite(plain), query="")
            former = parts.name if plain == tracked else self._rewrite(tracked)
        exclusion = self._exclusion(parts) or (None if parts.name else Reason.NO_PAGE)
        name = self._mask_private(parts.name)
        former_name = name if former == parts.name else self._mask_private(former)
        return Page(name, exclusion=exclusion, former_name=former_name)

    def mask_emails(self, text: str) -> str:
        return without_emails(text) if self._options.mask_emails else text

    def _mask_private(self, name: str) -> str:
        """Masks what is private in a page's name."""
        return self.mask_emails(without_codes(name) if self._options.drop_one_time_links else name)

    def _is_asset(self, path: str) -> bool:
        path = path.partition(";")[0]
        extension = path.rpartition(".")[2].lower()
        if extension == "ts" and "m3u8" in self._assets and "ts" not in self._assets:
            path = path[-NAME_CHARACTERS:]
            return bool(_SEGMENT.search(path)) and not _SOURCE_CODE.search(path)
        return extension in self._assets

    def _split_target(self, target: str, host: str | None) -> _Target:
        options = self._options
        path = _without_session(_before_query(target))
        if absolute := _HOST.match(path):
            path = "/" + path[absolute.end() :]
            host = absolute[1] or host
        path = self._decode(path)
        if options.collapse_slashes and "//" in path:
            path = re.sub("//+", "/", path)
        host = _canonical_host(host)

        before_fragment, _, fragment = target.partition("#")
        query = before_fragment.partition("?")[2]
        name = self._rewrite(path) + self._kept_query(path, query)
        route = ""
        route_query = ""
        if options.keep_fragment and fragment:
            name += "#" + self._decode(fragment)
        elif fragment and (match := _ROUTE.fullmatch(fragment)):
            route = "#" + self._decode(match[1])[:NAME_CHARACTERS]
            route_query = match[2] or ""
            before, mark, after = self._rewrite(path + route).partition("#")
            name = (
                before + self._kept_query(path, query) + mark + after + self._kept_query(route, route_query)
            )
        name = (host if options.keep_host else "") + name
        return _Target(path[: NAME_CHARACTERS + 1], host, name, query, route, route_query)

    def _kept_query(self, path: str, query: str) -> str:
        """The part of a query that belongs to the page's name, with its "?"."""
        pairs = self._kept_pairs(path, query) if query else ()
        return "?" + "&".join(sorted(set(map(self._decode, pairs)))) if pairs else ""

    def _kept_pairs(self, path: str, query: str) -> list[str]:
        """The name=value pairs that belong to the page's name, by pages.keep_query or as known content."""
        configured = self._options.keep_query
        pairs = []
        if configured:
            pairs += [
                pair for pair in query.split("&") if decode_escapes(pair.partition("=")[0]) in configured
            ]
        if self._options.content_query:
            content_pairs = queries.content_pairs(path, query)
            pairs += [pair for pair in content_pairs if pair.partition("=")[0] not in configured]
        return pairs

    def _is_machine_page(self, path: str, query: str) -> bool:
        return self._machine_pages.match(path) or bool(
            query and self._views.machine_pages and queries.fetches_data(query)
        )

    def _exclusion(self, target: _Target) -> Reason | None:
        options = self._options
        path, host, name, query, route, route_query = target
        paths = (path, path + route) if route else (path,)
        if options.hosts and not any(fnmatch.fnmatchcase(host, pattern) for pattern in options.hosts):
            return Reason.OTHER_HOST
        if (options.include and not any(map(self._included.match, paths))) or any(
            map(self._excluded.match, paths)
        ):
            return Reason.PAGE_LEFT_OUT
        if options.drop_one_time_links and (
            is_one_time_link(name, query) or (route and is_one_time_link(route.lstrip("#!"), route_query))
        ):
            return Reason.ONE_TIME_LINK
        return None

    def _rewrite(self, path: str) -> str:
        for pattern, replacement in self._rewrites:
            path = pattern.sub(replacement, path[: NAME_CHARACTERS + 1])  # short enough for any pattern
        return path

    def _decode(self, text: str) -> str:
        return decode_escapes(text) if self._options.decode else text


def decode_escapes(text: str) -> str:
    r"""Undoes %HH, and the server's \xHH, \t, \" and \\. A "+" stays, as does an escape that is not UTF-8."""
    if "\\" in text:
        text = _SERVER_ESCAPE.sub(lambda match: _BY_LETTER[match[1]] if match[1] else f"%{match[2]}", text)
    return _PERCENT_ESCAPES.sub(_decode_run, text) if "%" in text else text


def decode_server_escapes(text: str) -> str:
    """Undoes the server's escapes alone, in text that is not part of a URL."""
    return decode_escapes(text.replace("%", "%25")) if "\\" in text else text


def _decode_run(escapes: re.Match[str]) -> str:
    """Decodes a run of %HH escapes, and keeps those that are not UTF-8 as they are."""
    pieces = []
    offset = 0
    for character in unquote(escapes[0], errors="surrogateescape"):
        is_stray = "\udc80" <= character <= "\udcff"
        pieces.append(escapes[0][offset : offset + 3] if is_stray else character)
        offset += 3 if is_stray else 3 * len(character.encode())
    return "".join(pieces)


def _expand(replacement: str, match: re.Match[str]) -> str:
    """Expands a replacement, in which $1 and \\1 name a group. Any other $ or backslash is itself."""
    return re.sub(r"[$\\](\d)", lambda group: match[int(group[1])] or "", replacement)


def _canonical_host(host: str | None) -> str:
    """The host in lower case, with no port or final dot."""
    if host is None or host == "-":
        return ""
    return re.sub(r"\.?(?::\d++)?$", "", host[:FIELD_CHARACTERS]).lower()


def _without_session(path: str) -> str:
    return _SESSION.sub("", path) if ";" in path or "(" in path else path


def _before_query(target: str) -> str:
    return target.partition("#")[0].partition("?")[0]


def is_login(target: str | None) -> bool:
    """Whether a POST to it sends a password, in the usual systems."""
    return bool(_LOGIN.search((target or "")[:NAME_CHARACTERS]))
