"""Values inside lines of JSON: their keys on the driver, and their text on Spark."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from topiclib.ingest import rows
from topiclib.ingest.limits import JSON_DEPTH
from topiclib.ingest.reasons import Reason

Keys = tuple[str, ...]  # from the outside in
STRING = r'"(?:[^"\\]++|\\.)*+"?'

_NAMED_DEPTH = 8  # how far in a column may lie


def load(line: str) -> dict[str, Any]:
    """The object in a line. It is empty if there is none: Spark accounts for such lines."""
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return row if isinstance(row, dict) else {}


def leaves(row: dict[str, Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    for key, value in row.items():
        if '"' in key:  # Spark's paths cannot spell it
            continue
        if isinstance(value, dict) and len(above) < _NAMED_DEPTH:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def path(keys: Keys) -> str:
    return "$" + "".join(f'["{key}"]' for key in keys)


def objects(line: Column) -> Column:
    """An array of the variants in a line. Alone, the parser would pass over what follows the first."""
    return F.try_parse_json(F.concat(F.lit("["), line, F.lit("]")))


def failure(line: Column, failed: Column) -> Column:
    """The reason for a line that is not one object."""
    brackets = F.regexp_replace(F.regexp_replace(line, rf'{STRING}|[^"\[\]{{}}]++', ""), r"\[\]|\{\}", "")
    too_deep = F.translate(brackets, "{", "[").contains("[" * JSON_DEPTH)
    return F.when(failed, rows.first_reason((too_deep, Reason.TOO_DEEP), (F.lit(True), Reason.NOT_JSON)))
