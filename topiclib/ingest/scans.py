"""What only the whole of a file can tell, found before Spark starts."""

from __future__ import annotations

import re

from topiclib.errors import InputError
from topiclib.ingest import json_values
from topiclib.ingest.inputs import InputFile
from topiclib.ingest.json_values import Keys
from topiclib.ingest.limits import COLUMNS


def json_keys(file: InputFile, nested: bool) -> dict[str, Keys]:
    """The keys of all lines, by their dotted names. Any of them may first appear in the last line."""
    top: dict[str, object] = {}
    inner: dict[Keys, object] = {}
    for line in file.text_lines():
        top.update(row := json_values.load(line))
        if nested:
            inner.update(json_values.leaves(row))
        if max(len(top), len(inner)) > COLUMNS:
            raise InputError(f"{file.path} has more than {COLUMNS:,} different keys, which is the limit")
    return {".".join(keys): keys for keys in inner} | {key: (key,) for key in top}


def check_quotes(file: InputFile, separator: str, width: int) -> None:
    """Refuses a CSV file in which a stray quote would join rows or shift fields.

    Free text can look like rows, so only the quoting can tell the two apart.
    """
    between, opened = re.escape(separator), r' *+"(?:[^"]++|"")*+'
    cell = rf'(?:{opened}" *+|(?! *")[^{between}]*+)'
    well_formed = re.compile(rf"(?:{cell}{between})*+(?:(?P<open>{opened})|{cell})")
    start = 0  # the line on which a row began, while one of its quotes is open
    for number, line in enumerate(file.text_lines(), 1):
        if '"' not in line:
            continue
        if row := well_formed.fullmatch('"' * bool(start) + line.rstrip("\r\n")):
            start = (start or number) if row["open"] else 0
        elif start or line.count(separator) != width - 1 or line.count('"') % 2:
            start = start or number
            break
    if start:
        raise InputError(
            f"{file.path} has a quote that is never closed, or is not doubled inside a quoted field, "
            f'in the row that starts on line {start:,}. Write a quote in a field as "say ""yes"" now"'
        )
