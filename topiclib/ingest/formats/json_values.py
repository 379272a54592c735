"""The values inside a line of JSON, as text."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from topiclib.core.placeholders import is_missing
from topiclib.ingest.formats.records import Keys
from topiclib.ingest.limits import COLUMNS, JSON_DEPTH, VALUE_CHARACTERS
from topiclib.ingest.reasons import Reason
from topiclib.ingest.tallies import Examples

MAX_KEY_DEPTH = 8  # how deeply nested a value may be, and still be used as a column

_OBJECT_BOUNDARY = re.compile(r'\}\s*+\{\s*+"')
_DECODER = json.JSONDecoder()
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')


def load(line: str) -> dict[str, Any]:
    """Parses a line's object. A line without one gives an empty object."""
    parsed = parse_object(line)
    return {} if isinstance(parsed, Reason) else parsed


_load_cached = lru_cache(1)(load)  # a row's roles ask for the same object in turn


def parse_object(line: str) -> dict[str, Any] | Reason:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        brackets = re.sub(r"\[\]|\{\}", "", _NOT_BRACKETS.sub("", line)).replace("{", "[")
        return Reason.TOO_DEEP if "[" * JSON_DEPTH in brackets else Reason.NOT_JSON
    return row if isinstance(row, dict) else Reason.NOT_JSON


def split_joined_objects(line: str) -> list[str]:
    """Splits a line in which several objects were joined. Any other line comes back whole."""
    objects = []
    start = 0
    if _OBJECT_BOUNDARY.search(line):
        with suppress(ValueError, RecursionError):
            while line.startswith("{", start):
                end = _DECODER.raw_decode(line, start)[1]
                objects.append(line[start:end])
                start = len(line) - len(line[end:].lstrip())
    return objects if objects and start == len(line) else [line]


def leaves(row: dict[str, Any], prefix: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yields each value that is not an object, with the path of keys that leads to it."""
    for key, value in row.items():
        if isinstance(value, dict) and value and len(prefix) < MAX_KEY_DEPTH:
            yield from leaves(value, (*prefix, key))
        else:
            yield (*prefix, key), value


class KeyFinder:
    """Notes the keys of all rows, at little cost for a row whose keys are as in an earlier one."""

    def __init__(self, keys: Examples) -> None:
        self._keys = keys
        self._seen = set[tuple[Any, ...]]()

    def see(self, row: dict[str, Any]) -> None:
        if len(self._keys) > COLUMNS:
            return
        shape = _shape(row, 0)
        if shape in self._seen:
            return
        if len(self._seen) > COLUMNS:
            self._seen.clear()
        self._seen.add(shape)
        for keys, value in leaves(row):
            self._keys.put(keys, [] if value in (None, "", "-") else [as_text(value)[:VALUE_CHARACTERS]])


def _shape(row: dict[str, Any], depth: int) -> tuple[Any, ...]:
    """The keys of an object and of those nested in it, as a hashable value."""
    inner = [value for value in row.values() if type(value) is dict] if depth < MAX_KEY_DEPTH else ()
    return (*row, *[_shape(value, depth + 1) for value in inner])


def first_value(row: Any, paths: Sequence[Keys]) -> Any:
    """The value at the first of the paths that has one."""
    for keys in paths:
        value = row
        for key in keys:
            if isinstance(value, str) and value.startswith("{"):  # as warehouses and CSV hold an object
                value = _load_cached(value)
            if isinstance(value, list):  # of keys and values, as BigQuery writes a map
                pairs = (pair for pair in value if isinstance(pair, dict) and pair.get("key") == key)
                value = next(pairs, {}).get("value")
            else:
                value = value.get(key) if isinstance(value, dict) else None
        if len(paths) == 1 or not is_missing(as_text(value)):
            return value
    return None


def as_text(value: Any) -> str:
    """A value as text. 17850.0 gives "17850", since ids become floats in a column with a missing value."""
    if isinstance(value, str):
        # JSON can spell half of a surrogate pair, which UTF-8 cannot.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return json.dumps(value, default=str) if isinstance(value, bool | list | dict) else str(value)
