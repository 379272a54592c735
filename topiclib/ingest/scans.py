"""What only the whole of a file can tell, found before Spark starts."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from topiclib.errors import InputError
from topiclib.ingest.inputs import InputFile


def json_keys(file: InputFile) -> list[str]:
    """The top-level keys of all lines. Any of them may first appear in the last line."""
    keys: dict[str, object] = {}
    for line in file.text_lines():
        with suppress(ValueError, RecursionError):  # the reader accounts for broken lines
            if isinstance(row := json.loads(line), dict):
                keys.update(row)
    return list(keys)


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
