"""Tables in JSON Lines: each line is an object, whose keys are the columns."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from topiclib.core.errors import InputError
from topiclib.core.log_fields import stored_columns
from topiclib.core.settings import Settings
from topiclib.ingest.formats import column_roles, json_logs, json_values
from topiclib.ingest.formats.records import Findings, Kind, Records, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.tables import PADDING, check_encoding, describe_table
from topiclib.ingest.limits import COLUMNS, JSON_DEPTH
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

# In the first line, or in the second if the first is cut.
STARTS_AS_LINES = re.compile(r'\s*+(?:\{|[^\r\n]*+\s++\{\s*+"[^"])')
# An array of anything but objects, or an object that goes on below its first line.
STARTS_AS_DOCUMENT = re.compile(r'\s*+(?:\[\s*+[]{["]|\{(?:[^\r\n]*[{[])?[ \t]*+[\r\n]|\{.*,\r?\n\s*+")')

_ADVICE = "write one object on each line, as `jq -c` or pandas' to_json(orient='records', lines=True) does"


@dataclass(frozen=True)
class JsonLines:
    roles: Roles
    sample: Sample = field(compare=False)
    is_splittable = True

    container = "JSON Lines"

    @property
    def title(self) -> str:
        return describe_table(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        key_finder = json_values.KeyFinder(findings.keys)
        for block in split.blocks():
            records = check_encoding(self._read_block(block, key_finder), split.file)
            yield column_roles.as_requests(records, self.roles)

    def _read_block(self, block: bytes, key_finder: json_values.KeyFinder) -> Records:
        is_log = self.roles.kind is Kind.LOG
        lacks_newline = not block.endswith(b"\n")
        rows = list[Row]()
        line_counts = list[int]()
        raws = list[bytes]()
        for raw in block.removesuffix(b"\n").split(b"\n"):
            line = raw.decode(errors="replace").strip(PADDING)
            for position, text in enumerate(json_values.split_joined_objects(line)):
                parsed = json_values.parse_object(text) if text else Reason.EMPTY_LINE
                if isinstance(parsed, Reason):
                    is_truncated = lacks_newline and parsed is Reason.NOT_JSON and text.startswith("{")
                    rows.append(Reason.UNFINISHED if is_truncated else parsed)
                    raws.append(text.encode())
                else:
                    key_finder.see(parsed)
                    rows.append(_extract_row(parsed, self.roles))
                    raws.append(text.encode() if is_log else b"")
                line_counts.append(position == 0)
        return Records.from_rows(_field_names(self.roles), rows, line_counts, raws)

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> JsonLines:
        """The format with the keys that first appeared late in the file."""
        return replace(self, roles=_roles(file, {**findings.keys, **self.sample}, settings))


def _field_names(roles: Roles) -> list[str]:
    return [*roles.paths, "tokens"] if "text" in roles.paths else list(roles.paths)


def _extract_row(values: dict[str, Any], roles: Roles) -> Row:
    """Picks each role's value from a JSON object. A text that is a flat list holds the user's own tokens."""
    row: list[str | None] = []
    tokens = None
    for role, paths in roles.paths.items():
        value = json_values.first_value(values, paths)
        if role == "text" and _is_flat_list(value):
            tokens = json.dumps(list(map(json_values.as_text, value)))
        elif isinstance(value, list | dict) and role not in stored_columns():
            return Reason.NESTED
        row.append(json_values.as_text(value))
    return [*row, tokens] if "text" in roles.paths else row


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def recognise(file: InputFile, start: str, settings: Settings) -> JsonLines:
    if STARTS_AS_DOCUMENT.match(start):
        raise InputError(f"{file.path} is JSON, but neither an array of objects nor JSON Lines: {_ADVICE}")
    sample: Sample = json_logs.collect_sample(_objects(start.split(file.newline)))
    try:
        return JsonLines(_roles(file, sample, settings), sample)
    except InputError:  # a column that is needed may come later
        findings = Findings()
        key_finder = json_values.KeyFinder(findings.keys)
        for row in _objects(file.text_lines()):
            key_finder.see(row)
    if findings.keys:
        return JsonLines(_roles(file, findings.keys, settings), findings.keys)
    if sum(map(start.partition(file.newline)[0].count, "[{")) > JSON_DEPTH:
        raise InputError(f"{file.path} is broken JSON, or nested past the limit of {JSON_DEPTH} levels")
    raise InputError(f"{file.path} is not JSON Lines, as no line is a JSON object with keys: {_ADVICE}")


def _objects(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    return (json_values.load(line.strip(PADDING)) for line in lines)


def _roles(file: InputFile, sample: Sample, settings: Settings) -> Roles:
    if len({keys[0] for keys in sample}) > COLUMNS:
        raise InputError(f"{file.path} has more than {COLUMNS:,} different keys, which is the limit")
    uses_nested_keys = any("." in name for name in settings.input.columns.model_dump().values() if name)
    columns = dict.fromkeys([*((keys[0],) for keys in sample), *(sample if uses_nested_keys else ())])
    return column_roles.recognise(file.path, list(columns), sample, settings)
