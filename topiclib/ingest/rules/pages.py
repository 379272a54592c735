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
_ROBOTS_TXT = re.compile(r"/robots\.txt(?:[?# ]|$)")
_LOGIN = re.compile(
    r"(?i)/(?:wp-login|xmlrpc|administrator|admin|log[-_]?(?:in|on)|sign[-_]?in|j_security_check)(?:\.\w+|/|/index\.php)?"
    r"(?:[?; ]|$)|\b(?:mode|view|task|do|q|route|title)=[\w./:]*login\b"
)
_LONGEST_ESCAPE = 16  # characters that stand for one


class Page(NamedTuple):
    name: str | None = None
    refusal: Reason | None = None  # holds whoever asked for it
    unwanted: Reason | None = None  # holds unless a robot asked for it
    target: str = ""  # which tells pages apart, for the rules on robots
    unkept: tuple[str, ...] = ()  # the pairs of its query that are left out, though they could be content


class Patterns:
    """Some patterns from the settings. As in servers' own rules, \\w and \\d stand for ASCII alone."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._compiled = [re.compile(pattern, re.ASCII) for pattern in patterns]

    def match(self, text: str) -> bool:
        return any(pattern.search(text) for pattern in self._compiled)


class PageRules:
    def __init__(self, options: settings.Pages, views: settings.Views) -> None:
        self._options = options
        self._views = views
        self._assets = {extension.lower().lstrip(".") for extension in views.asset_extensions}
        self._machines = Patterns(views.machine_pages)
        self._included = Patterns(options.include)
        self._excluded = Patterns(options.exclude)
        rules = (rule.partition(REWRITE_ARROW) for rule in options.rewrite)
        self._rewrites = [(re.compile(pattern, re.ASCII), partial(_filled, new)) for pattern, _, new in rules]

    def of_log(self, target: str | None, host: str | None) -> Page:
        """The target's own host wins over the virtual one."""
        target = (target or "").partition(" HTTP/")[0].rstrip(" ")
        written = _before_query(target)
        if self._is_asset(written):
            return Page(refusal=Reason.ASSET)
        if len(written) > _LONGEST_ESCAPE * NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME)
        path, host, name, query = self._parts(target, host)
        if not path.startswith("/"):
            return Page(refusal=Reason.BAD_TARGET)
        if not name or len(name) > NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME if name else Reason.NO_PAGE)
        is_machines = self._is_machines(path, query)
        unwanted = Reason.MACHINE_PAGE if is_machines else self._unwanted(path, host, name, query)
        pairs = query.split("&") if query and "?" not in name else ()
        unkept = tuple(pair for pair in pairs if not queries.NEVER_CONTENT.fullmatch(pair.partition("=")[0]))
        return Page(
            self._stored(name), unwanted=unwanted, target=written + name.partition("?")[2], unkept=unkept
        )

    def of_table(self, page: str | None, host: str | None, as_url: bool) -> Page:
        """A table's page is taken as given, unless it is to be read `as_url`."""
        if not page or len(page) > NAME_CHARACTERS:
            return Page(refusal=Reason.LONG_NAME if page else Reason.NO_PAGE)
        if as_url:
            path, host, name, query = self._parts(page, host)
            if self._is_asset(_before_query(path)):
                return Page(unwanted=Reason.ASSET)
            if self._is_machines(path, query):
                return Page(unwanted=Reason.MACHINE_PAGE)
        else:
            path = page
            host = (host or "").lower()
            name = self._rewritten(_without_session(page))
            query = ""  # any that it has is part of its name
        unwanted = self._unwanted(path, host, name, query) or (None if name else Reason.NO_PAGE)
        return Page(self._stored(name), unwanted=unwanted)

    def masked(self, text: str) -> str:
        return without_emails(text) if self._options.mask_emails else text

    def _stored(self, name: str) -> str:
        return self.masked(without_codes(name) if self._options.drop_one_time_links else name)

    def _is_asset(self, path: str) -> bool:
        return path.partition(";")[0].rpartition(".")[2].lower() in self._assets

    def _parts(self, target: str, host: str | None) -> tuple[str, str, str, str]:
        """The path, the host, the page's name, and the query."""
        options = self._options
        path = _without_session(_before_query(target))
        if absolute := _HOST.match(path):
            path = "/" + path[absolute.end() :]
            host = absolute[1] or host
        path = self._decoded(path)
        if options.collapse_slashes and "//" in path:
            path = re.sub("//+", "/", path)
        host = (
            "" if host in (None, "-") else re.sub(r"\.?(?::\d++)?$", "", str(host)[:FIELD_CHARACTERS]).lower()
        )

        name = (host if options.keep_host else "") + self._rewritten(path)
        before_fragment, _, fragment = target.partition("#")
        query = before_fragment.partition("?")[2]
        if query and (pairs := self._kept_pairs(path, query)):
            name += "?" + "&".join(sorted(set(map(self._decoded, pairs))))
        if options.keep_fragment and fragment:
            name += "#" + self._decoded(fragment)
        return path[: NAME_CHARACTERS + 1], host, name, query

    def _kept_pairs(self, path: str, query: str) -> list[str]:
        asked = self._options.keep_query
        pairs = (
            [pair for pair in query.split("&") if decoded(pair.partition("=")[0]) in asked] if asked else []
        )
        usual = queries.content_pairs(path, query) if self._options.content_query else ()
        return pairs + [pair for pair in usual if pair.partition("=")[0] not in asked]

    def _is_machines(self, path: str, query: str) -> bool:
        return self._machines.match(path) or bool(
            query and self._views.machine_pages and queries.fetches_data(query)
        )

    def _unwanted(self, path: str, host: str, name: str, query: str) -> Reason | None:
        options = self._options
        if options.hosts and not any(fnmatch.fnmatchcase(host, wanted) for wanted in options.hosts):
            return Reason.OTHER_HOST
        if (options.include and not self._included.match(path)) or self._excluded.match(path):
            return Reason.PAGE_LEFT_OUT
        if options.drop_one_time_links and is_one_time_link(name, query):
            return Reason.ONE_TIME_LINK
        return None

    def _rewritten(self, path: str) -> str:
        for pattern, replacement in self._rewrites:
            path = pattern.sub(replacement, path[: NAME_CHARACTERS + 1])  # short enough for any pattern
        return path

    def _decoded(self, text: str) -> str:
        return decoded(text) if self._options.decode else text


def decoded(text: str) -> str:
    r"""Undoes %HH, and the server's \xHH, \t, \" and \\. A "+" stays, as does an escape that is not UTF-8."""
    if "\\" in text:
        text = _SERVER_ESCAPE.sub(lambda found: _BY_LETTER[found[1]] if found[1] else f"%{found[2]}", text)
    return _PERCENT_ESCAPES.sub(_characters, text) if "%" in text else text


def unescaped(text: str) -> str:
    """Undoes the server's escapes alone, in text that is not part of a URL."""
    return decoded(text.replace("%", "%25")) if "\\" in text else text


def _characters(escapes: re.Match[str]) -> str:
    pieces = []
    at = 0
    for character in unquote(escapes[0], errors="surrogateescape"):
        is_stray = "\udc80" <= character <= "\udcff"
        pieces.append(escapes[0][at : at + 3] if is_stray else character)
        at += 3 if is_stray else 3 * len(character.encode())
    return "".join(pieces)


def _filled(replacement: str, found: re.Match[str]) -> str:
    r"""$1 and \1 name a group. Any other $ or \ is itself."""
    return re.sub(r"[$\\](\d)", lambda group: found[int(group[1])] or "", replacement)


def _without_session(path: str) -> str:
    return _SESSION.sub("", path) if ";" in path or "(" in path else path


def _before_query(target: str) -> str:
    return target.partition("#")[0].partition("?")[0]


def is_robots_txt(target: str | None) -> bool:
    return bool(_ROBOTS_TXT.match(target or ""))


def is_login(target: str | None) -> bool:
    """Whether a POST to it sends a password, in the usual systems."""
    return bool(_LOGIN.search((target or "")[:NAME_CHARACTERS]))
