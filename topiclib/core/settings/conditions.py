"""The syntax of input.where: for each column, a list of values and comparisons such as ">0"."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_NUMBER = r"[-+]?(?:\d[\d.,' _\u00a0\u202f]*|[.,]\d+)(?:[eE][-+]?\d{1,3})?"
_BOUND = re.compile(rf"([<>]=?)\s*({_NUMBER})", re.ASCII)
_OPERATOR = r"[<>!=]=|<>|[<>=]"
_CONDITION = re.compile(rf"\s*([^<>=]+?)\s*({_OPERATOR})\s*(.*?)\s*")
_RANGE = re.compile(rf"\s*({_NUMBER})\s*<(=?)\s*([^<>=]+?)\s*(<.*)")
# A comma, "and" or "&" parts two conditions if an operator follows before the next of them.
_BETWEEN_CONDITIONS = re.compile(rf"(?:[,;]|&&?|\s(?i:and)\s)(?=(?:(?!\s(?i:and)\s)[^,;&])*?(?:{_OPERATOR}))")
_BETWEEN_BOUNDS = re.compile(r"(?:[\s;&]|(?i:and))++(?=[<>]|!=)")
_SPELLINGS = {"=": "", "==": "", "<>": "!="}


def split_bound(item: str) -> tuple[str, str] | None:
    """The operator and the number of an item such as ">=1.5", or None if it is no bound."""
    bound = _BOUND.fullmatch(item)
    return (bound[1], bound[2]) if bound else None


def as_values(value: Any) -> Any:
    """Splits a text at its commas, except those within a bound's number. Also splits ">0 and <9"."""
    if not isinstance(value, str):
        return value or [""]
    if _BOUND.match(value):
        value = _BETWEEN_BOUNDS.sub(",", value)
    items: list[str] = []
    for piece in value.split(","):
        if items and split_bound(items[-1]) and re.fullmatch(r"\d+(?:\.\d+)?\s*", piece):
            items[-1] += f",{piece.strip()}"
        else:
            items.append(piece.strip())
    return items


def as_conditions(value: Any) -> Any:
    """Turns "Quantity>0", or a list of such texts and of mappings, into a mapping by column."""
    if not isinstance(value, str | list | tuple):
        return value
    by_column: dict[str, list[str]] = {}
    for entry in [value] if isinstance(value, str) else value:
        for column, values in entry.items() if isinstance(entry, Mapping) else _parse(str(entry)):
            by_column.setdefault(column, []).extend(as_values(values))
    return by_column


def combine(earlier: Any, later: Any) -> Any:
    """A column's setting that is given twice. The later wins, but a lower and an upper bound go together."""
    items = as_values(later)
    if not (earlier and all(split_bound(str(item)) for item in items)):
        return later
    directions = {item[0] for item in items}
    bounds = [item for item in as_values(earlier) if split_bound(str(item)) and item[0] not in directions]
    return [*bounds, *items]


def _parse(text: str) -> Iterator[tuple[str, str]]:
    column = ""
    for part in _BETWEEN_CONDITIONS.split(text):
        if between := _RANGE.fullmatch(part):  # 0<Quantity<100
            column = between[3]
            yield column, f">{between[2]}{between[1].strip()}"
            part = between[4]
        # After the first condition, the column may be left out.
        condition = _CONDITION.fullmatch(part) or _CONDITION.fullmatch(column + part)
        if not condition:
            raise ValueError("it must look like Quantity>0, Country!=France or event=view,open")
        column = condition[1].strip("\"'`")
        operator = _SPELLINGS.get(condition[2], condition[2])
        values = operator + condition[3].strip("\"'")
        if operator.startswith(("<", ">")) and not all(map(split_bound, as_values(values))):
            raise ValueError(f"{operator} takes a number, as in Quantity{operator}0")
        yield column, values
