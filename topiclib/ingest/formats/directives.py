"""Reads an Apache LogFormat or an nginx log_format as a row of literal text and variables."""

import re
from typing import NamedTuple

from topiclib.core.log_fields import LOG_FIELDS

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_PASTED = (
    rf"(?:log_format\s+\S+\s+)?(?:escape=\w+\s+)(?P<strings>(?:(?:{_QUOTED})\s*)+);?",
    rf"log_format\s+\S+\s+(?P<strings>(?:(?:{_QUOTED})\s*)+);?",
    r"(?P<strings>(?:'(?:[^'\\]|\\.)*+'\s*)+);?",
    r'(?i:LogFormat\s+|CustomLog\s+(?:"[^"]*"|\S+)\s+)?(?P<strings>"(?:[^"\\]|\\.)*+")(?:\s+[\w=!-]+|;)?',
)
_NGINX = r"\$(?:(\w+)|\{(\w+)\})"
_APACHE = r"%([<>!\d,]*)(?:\{([^}]*)\})?([<>]?)(\^t[io]|[A-Za-z%])"

_AS_NGINX = {directive: names for field in LOG_FIELDS.values() for directive, names in field.apache.items()}
_CLOCKS = {"sec": "msec", "msec": "msec", "usec": "msec", "msec_frac": "digits", "usec_frac": "digits"}
_SHORTHANDS = {"%T": "%H:%M:%S", "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%R": "%H:%M", "%r": "%I:%M:%S %p"}


class Variable(NamedTuple):
    name: str  # as nginx would call it, or a strftime code such as %Y


def parse(directive: str) -> list[str | Variable]:
    """Parses a format, given alone or as it is pasted from the server's configuration."""
    text = _unquote(directive.strip())
    is_nginx = len(re.findall(_NGINX, text)) > len(re.findall(_APACHE, text))
    if is_nginx and re.search("escape=(json|none)", directive):  # then an empty query is not logged as "-"
        text = re.sub(r"\$(args|query_string)\b", "$query", text)
    pieces: list[str | Variable] = []
    start = 0
    for match in re.finditer(_NGINX if is_nginx else _APACHE, text):
        pieces.append(text[start : match.start()])
        pieces += [Variable((match[1] or match[2]).lower())] if is_nginx else _apache(*match.groups(""))
        start = match.end()
    return _merge_literals([*pieces, text[start:]])


def _merge_literals(pieces: list[str | Variable]) -> list[str | Variable]:
    merged: list[str | Variable] = []
    for piece in filter(None, pieces):
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    return merged


def _unquote(directive: str) -> str:
    """Strips the configuration's own syntax: the directive's name, quotes, escapes and continued lines."""
    text = re.sub(r"\\\r?\n", "", directive)  # Apache's way to go on in the next line
    pasted = next(filter(None, (re.fullmatch(form, text, re.DOTALL) for form in _PASTED)), None)
    if pasted:
        text = "".join(string[1:-1] for string in re.findall(_QUOTED, pasted["strings"], re.DOTALL))
    return re.sub(r"""\\(["'\\t])""", lambda escape: "\t" if escape[1] == "t" else escape[1], text)


def _apache(before: str, argument: str, after: str, letter: str) -> list[str | Variable]:
    """Translates one Apache directive, such as %>s or %{Cookie}i, to nginx's variables."""
    if letter == "%":
        return ["%"]
    if letter == "t":
        return _time(re.sub(r"^(begin|end)(:|$)", "", argument))
    if letter == "s" and ">" in before + after:
        return [Variable("status")]
    if argument:
        name_by_letter = {
            "i": "http_{}",
            "C": "cookie_{}",
            "a": "realip_remote_addr",
            "h": "realip_remote_addr",
        }
        default_name = "{}" if letter in "en" else "other_{}"
        return [Variable(name_by_letter.get(letter, default_name).format(argument.lower().replace("-", "_")))]
    return [Variable(name) for name in _AS_NGINX.get(f"%{letter}", f"other_{letter}").split()]


def _time(spelling: str) -> list[str | Variable]:
    """Translates the argument of Apache's %{...}t to a variable for each strftime code."""
    if not spelling:
        return ["[", Variable("time_local"), "]"]
    if spelling in _CLOCKS:
        return [Variable(_CLOCKS[spelling])]
    spelling = re.sub("%.", lambda code: _SHORTHANDS.get(code[0], code[0]), spelling)
    return [Variable(piece) if piece.startswith("%") else piece for piece in re.split("(%.)", spelling)]
