"""Turns the user's own log format into a pattern.

A field ends where the text after it first appears. Some fields, such as an unquoted name, may hold that text
themselves: they end where the fields after them fit as well.
"""

import re
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.log_fields import LOG_FIELDS
from topiclib.core.settings import Users
from topiclib.ingest.formats import directives
from topiclib.ingest.formats.aliases import names_by_field
from topiclib.ingest.formats.directives import Variable
from topiclib.ingest.formats.patterns import GROUP, ISO_TIME, LOCAL_TIME, OFFSET, Pattern

_MAX_FIELD_ENDS = 256  # that are tried for a field, which bounds the work on a line that does not fit
_END = r"\s*+\Z"
_MONTH_NAME = r"(?P<month>[A-Za-z]++)"
_TIMES = {
    "time_local": f"(?P<time>{LOCAL_TIME})",
    "time_iso8601": f"(?P<time>{ISO_TIME})",
    "msec": r"(?P<time>\d{9,19}+)(?:\.\d++)?",
    "digits": r"\d++",
    "%s": r"(?P<time>\d++)",
    "%Y": r"(?P<year>\d{4})",
    "%y": r"(?P<short_year>\d\d)",
    "%m": r"(?P<month>\d\d)",
    **dict.fromkeys(("%b", "%B", "%h"), _MONTH_NAME),
    **dict.fromkeys(("%d", "%e"), r" ?+(?P<day>\d\d?+)"),
    **dict.fromkeys(("%H", "%I", "%k", "%l"), r" ?+(?P<hour>\d\d?+)"),
    "%M": r"(?P<minute>\d\d)",
    "%S": r"\d\d",
    **dict.fromkeys(("%p", "%P"), r"(?P<half>[AaPp])[Mm]"),
    **dict.fromkeys(("%a", "%A"), r"[A-Za-z]++"),
    "%z": f"(?P<zone>{OFFSET})",
    "%Z": r"(?>(?P<zone_name>UTC|GMT)\b|[\w+-]++)",
}
_FIELD_PATTERNS = {field.name: field.pattern for field in LOG_FIELDS.values()}
_SPACED_FIELDS = {"request", "path"} | {field.name for field in LOG_FIELDS.values() if field.has_spaces}
_LISTS = {field.name for field in LOG_FIELDS.values() if field.is_list}
# What these names mean in nginx is not what they mean as the keys of a JSON log.
_NGINX_MEANING = {"request": "request", "uri": "path", "document_uri": "path"}


class _Field(NamedTuple):
    name: str
    group: str | None  # the name under which it is captured, if it is
    kind: str | None  # the log field that it could be


def compile_format(directive: str, users: Users) -> Pattern:
    pieces = directives.parse(directive)
    try:
        regex = _regex(_fields(pieces, users))
    except ValueError as error:
        raise InputError(f"input.log_format cannot be {directive!r}: {error}") from None
    return Pattern("log in the format of input.log_format", regex)


def _fields(pieces: Sequence[str | Variable], users: Users) -> list[str | _Field]:
    """Decides which variable each log field is captured from. Raises ValueError without a page or a user."""
    names = [piece.name for piece in pieces if isinstance(piece, Variable)]
    for name in names:
        if name.startswith("%") and name not in _TIMES:
            raise ValueError(f"{name} is not supported in a time")
    candidates = names_by_field((name for name in names if name not in _NGINX_MEANING), users)
    kinds = {name: field for field, variables in candidates.items() for name in variables} | _NGINX_MEANING
    groups = {variables[0]: field for field, variables in candidates.items()}
    if "target" not in candidates:
        groups |= {name: _NGINX_MEANING[name] for name in _NGINX_MEANING if name in names}
    elif "method" not in candidates and "request" in names:
        groups = {name: field for name, field in groups.items() if field != "target"} | {"request": "request"}
    if not {"request", "target", "path"} & set(groups.values()):
        raise ValueError("it has no page, such as $request, $request_uri, %r or %U")
    if not {"client", "name", "id"} & set(groups.values()):
        raise ValueError("it has no user, such as $remote_addr, %h or the variable in users.field")
    return [
        piece if isinstance(piece, str) else _Field(piece.name, groups.get(piece.name), kinds.get(piece.name))
        for piece in pieces
    ]


def _regex(fields: list[str | _Field]) -> str:
    """Joins the pieces' patterns. Of groups that share a name, only the first captures."""
    regex = "(?s)^" + "".join(_piece_pattern(fields, position) for position in range(len(fields))) + _END
    counters = {name: count() for name in re.findall(GROUP, regex)}
    has_date_pieces = {"month", "day"} <= set(counters) and {"year", "short_year"} & set(counters)
    if not ("time" in counters or has_date_pieces):
        raise ValueError("it has no date, such as $time_local, $time_iso8601, $msec or %t")
    return re.sub(GROUP, lambda group: "(?:" if next(counters[group[1]]) else group[0], regex)


def _piece_pattern(fields: list[str | _Field], position: int, in_lookahead: bool = False) -> str:
    """The pattern of one field or literal."""
    field = fields[position]
    following = next(iter(fields[position + 1 :]), "")
    if isinstance(field, str):
        return re.escape(field)
    if field.name in _TIMES:
        return _TIMES[field.name]
    if field.name == "is_args":
        return r"\??+"
    if shape := _fixed_pattern(field, following):
        body = f"(?>{shape})"
    elif isinstance(following, str):
        body = _free_text_pattern(fields, position, following, in_lookahead)
    elif following.name == "is_args":
        body = _path_pattern(fields, position)
    else:
        raise ValueError(f"nothing stands between {field.name} and {following.name}, to tell them apart")
    return f"(?P<{field.group}>{body})" if field.group else body


def _path_pattern(fields: list[str | _Field], position: int) -> str:
    """The pattern of a path in $uri$is_args$args or %U%q. It leaves out nginx's "-" for an empty $args."""
    query, end = (*fields[position + 2 :], "", "")[:2]
    if isinstance(query, str) or not isinstance(end, str):
        raise ValueError("$is_args must be followed by $args, and then by some text or the line's end")
    first = re.escape(end[0]) if end else r"\s"
    stop = _stop_pattern(fields, position + 2, end) if end else _END
    dash = "" if query.name == "query" else "-?"
    run = rf"(?:[^?{first}\\-]++|\\.|-(?![{first}]|\Z))*+"
    return rf"{run}(?:(?!{dash}{stop})[{first}-]{run}){{0,{_MAX_FIELD_ENDS}}}+"


def _fixed_pattern(field: _Field, following: str | _Field) -> str | None:
    """The pattern of a field whose values have a fixed form, or None if it ends at the text after it."""
    if field.kind == "client" and isinstance(following, str) and following.startswith(":"):
        return r"[\w.:%-]{1,255}(?=:)"  # IPv6 before a port
    if field.kind == "host" and isinstance(following, str):
        return None
    return _FIELD_PATTERNS.get(field.kind or "")


def _free_text_pattern(fields: list[str | _Field], position: int, end: str, in_lookahead: bool) -> str:
    """The pattern of a field of free text, which ends at the literal `end`."""
    field = fields[position]
    assert isinstance(field, _Field)
    if not end:
        return r"\S*+" if in_lookahead else r"(?:\s*+\S++)*+"
    first = re.escape(end[0])
    run = rf"(?:[^{first}\\]++|\\.)*+"
    if field.kind in _LISTS or field.name.startswith("upstream_"):  # lists, as in "a, b : c"
        stop = rf"(?<!,)(?<! :)(?! : ){re.escape(end)}" if end[0] == " " else re.escape(end)
    elif field.kind in _SPACED_FIELDS and not in_lookahead:
        stop = _stop_pattern(fields, position, end)
    else:
        stop = re.escape(end)
    body = rf"{run}(?:(?!{stop}){first}{run}){{0,{_MAX_FIELD_ENDS}}}+"
    return rf"(?>[A-Z]++ \S++ HTTP/[\d.]++(?={re.escape(end)})|{body})" if field.kind == "request" else body


def _stop_pattern(fields: list[str | _Field], position: int, end: str) -> str:
    """The pattern that ends a field with spaces: all up to the next such field, or to the end of a time."""
    if end[0] in '"\t':  # servers escape these
        return re.escape(end)
    pieces = []
    for later, field in enumerate(fields[position + 1 :], position + 1):
        if isinstance(field, _Field) and field.kind in _SPACED_FIELDS:
            break
        pieces.append(re.sub(GROUP, "(?:", _piece_pattern(fields, later, in_lookahead=True)))
        if isinstance(field, _Field) and field.name.startswith("time_"):
            break
    else:
        pieces.append(_END)
    return "".join(pieces)
