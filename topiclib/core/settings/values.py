"""Reads a setting's value as people type it, or says what it must look like."""

import datetime as dt
import ipaddress
import math
import re
from collections.abc import Sequence
from numbers import Integral
from typing import Annotated, Any, TypeVar
from zoneinfo import available_timezones

from pydantic import AfterValidator, BeforeValidator, Field

from topiclib.core.errors import InputError

REWRITE_ARROW = " -> "

Word = TypeVar("Word", bound=str)

_JAVA_ONLY = {
    r"\\[pP](\{\w*\}|[A-Z])": r"a class such as [A-Za-z] or \d",
    r"\(\?<(?![=!])": "(?P<name>...), or a plain group",
    r"\\z": r"\Z",
    r"\\[QE]": "a backslash before each special character",
    r"\\[hHRX]": r"a class such as [ \t]",
    r"(?<!\\)\[(?:[^]\\]|\\.)*&&": "one class, or a lookahead, as in (?![b])[a-z]",
    r"(?<!\\)\[(?:[^]\\[]|\\.)*\[(?:[^]\\]|\\.)*\](?:[^][\\]|\\.)*\]": "one class with all of its characters",
}


def as_lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def as_words(value: Any) -> Any:
    if isinstance(value, str):
        return [] if value.lower() == "none" else value.replace(",", " ").split()
    return value or []


def as_one_or_more(value: Any) -> Any:
    if isinstance(value, str):
        return [] if value.lower() == "none" else [value]
    return value or []


def as_pattern(value: str) -> str:
    """Checks a regular expression. Refuses Java's syntax, and repeated groups that could backtrack."""
    for java_syntax, rewrite in _JAVA_ONLY.items():
        if match := re.search(java_syntax, value.replace("\\\\", "")):
            raise ValueError(f"{match[0]} is Java's, and patterns are Python's: write {rewrite}")
    try:
        re.compile(value)
    except re.error as error:
        raise ValueError(f"it is not a regular expression ({error})") from None
    skeleton = re.sub(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]", "x", value)
    if re.search(r"\)(?:[*+]|\{\d*,(?:\d\d+)?\})(?!\+)", skeleton):
        raise ValueError("a long line could keep a repeated group busy for hours: write (...)*+ or (...)++")
    return value


def as_rewrite(value: Any) -> str:
    pattern, arrow, replacement = f"{value} ".partition(REWRITE_ARROW)
    if not (arrow and isinstance(value, str)):
        raise ValueError(f"it must look like ^/item/[0-9]+{REWRITE_ARROW}/item/:id")
    groups = re.compile(as_pattern(pattern.strip())).groups
    if any(int(number) > groups for number in re.findall(r"[$\\](\d)", replacement)):
        raise ValueError("it uses a group that its pattern does not have")
    return f"{pattern.strip()}{REWRITE_ARROW}{replacement.strip()}"


def as_network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value, strict=False))
    except ValueError:
        raise ValueError("it must be an address, or a network such as 198.51.100.0/24") from None


def as_share(value: Any) -> Any:
    percent = re.fullmatch(r"(\d+\.?\d*) ?%", str(value))
    return float(percent[1]) / 100 if percent else value


def as_zone(value: str) -> str:
    zones = {name.lower(): name for name in available_timezones() - {"localtime", "Factory", "ROC"}}
    if value.lower() not in zones:
        raise ValueError("it must be a time zone's name, such as UTC or Europe/Berlin")
    return zones[value.lower()]


def as_status(value: str) -> str:
    if not re.fullmatch(r"[1-5](\d\d|xx)", value.lower()):
        raise ValueError("it must be a status such as 304, or a class such as 2xx")
    return value.lower()


def as_topics(value: Any) -> int | str:
    text = str(value).strip().lower()
    if not re.fullmatch(r"auto|0*[1-9]\d{0,8}", text):
        raise ValueError("it must be auto, or a whole number of 1 or more")
    return text if text == "auto" else int(text)


def as_penalty(value: Any) -> float | str:
    if isinstance(value, float) and 0 <= value < math.inf:  # as a workspace stores it
        return value
    text = str(value).strip().lower()
    if not re.fullmatch(r"auto|(\d{1,9}\.?\d*|\.\d+)(e[+-]?0?\d)?", text):
        raise ValueError("it must be auto, or a number of 0 or more")
    return text if text == "auto" else float(text)


def as_first_day(value: Any) -> dt.date:
    text = str(value).strip()
    try:
        return dt.date.fromisoformat(text + {4: "-01-01", 7: "-01"}.get(len(text), ""))
    except ValueError:
        raise ValueError("it must be a day, a month or a year, as in 2025-03-01, 2025-03 or 2025") from None


def as_separator(value: Any) -> Any:
    if not value:
        raise ValueError("it must be none, space, or the text between tokens")
    return as_lower(value) if as_lower(value) in ("none", "space") else value


def like(pattern: str, example: str) -> AfterValidator:
    """A validator for texts that match the pattern. Its message shows the example."""

    def check(value: str) -> str:
        if not re.match(pattern, value):
            raise ValueError(f"it must look like {example}")
        return value

    return AfterValidator(check)


Master = Annotated[
    str, like(r"local(\[[\d*, ]+\])?$|local-cluster\[|yarn$|\w+://", "local[4] or spark://HOST:7077")
]
TrackingUri = Annotated[
    str,
    like(
        r"(https?|sqlite|postgresql|mysql|mssql|azureml|arn)[:+]|databricks", "https://HOST or sqlite:///FILE"
    ),
]
AnyCase = BeforeValidator(as_lower)
Words = BeforeValidator(as_words)
Patterns = Annotated[tuple[Annotated[str, AfterValidator(as_pattern)], ...], BeforeValidator(as_one_or_more)]
Count = Annotated[int, Field(ge=1, lt=2**31)]


def check_integer(name: str, value: Any, least: int) -> int:
    """Checks that the argument `name` is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")
    return int(value)


def check_choice(name: str, value: Word, choices: Sequence[str]) -> Word:
    """Checks that the argument `name` is one of the choices."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value
