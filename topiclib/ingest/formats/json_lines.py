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
from topiclib.ingest.formats import json_logs, json_values, named
from topiclib.ingest.formats.records import Findings, Kind, Records, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.tables import PADDING, title_of, with_encoding_checked
from topiclib.ingest.limits import COLUMNS, JSON_DEPTH
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

# In the first line, or in the second if the first is cut.
STARTS_AS_LINES = re.compile(r'\s*+(?:\{|[^\r\n]*+\s++\{\s*+"[^"])')
# An array, or an object that goes on below its first line.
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
        return title_of(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        keys = json_values.KeyFinder(findings.keys)
        names = field_names(self.roles)
        for block in split.blocks():
            rows = list[Row]()
            counts = list[int]()
            raws = list[bytes]()
            for raw in block.removesuffix(b"\n").split(b"\n"):
                line = raw.decode(errors="replace").strip(PADDING)
                for place, text in enumerate(json_values.separated(line)):
                    found = json_values.parsed(text) if text else Reason.EMPTY_LINE
                    if isinstance(found, Reason):
                        is_cut = (
                            found is Reason.NOT_JSON and text.startswith("{") and not block.endswith(b"\n")
                        )
                        rows.append(Reason.UNFINISHED if is_cut else found)
                    else:
                        keys.see(found)
                        rows.append(row_of(found, self.roles))
                    raws.append(
                        text.encode() if isinstance(found, Reason) or self.roles.kind is Kind.LOG else b""
                    )
                    counts.append(place == 0)
            records = with_encoding_checked(Records.of(names, rows, counts, raws), split.file)
            yield named.as_requests(records, self.roles)

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> JsonLines:
        """The format with the keys that first appeared late in the file."""
        return replace(self, roles=_roles(file, {**findings.keys, **self.sample}, settings))


def field_names(roles: Roles) -> list[str]:
    return [*roles.places, "tokens"] if "text" in roles.places else list(roles.places)


def row_of(values: dict[str, Any], roles: Roles) -> Row:
    row: list[str | None] = []
    tokens = None
    for role, places in roles.places.items():
        value = json_values.first_value(values, places)
        if (
            role == "text"
            and isinstance(value, list)
            and not any(isinstance(one, list | dict) for one in value)
        ):
            tokens = json.dumps(list(map(json_values.as_text, value)))
        elif isinstance(value, list | dict) and role not in stored_columns():
            return Reason.NESTED
        row.append(json_values.as_text(value))
    return [*row, tokens] if "text" in roles.places else row


def recognise(file: InputFile, start: str, settings: Settings) -> JsonLines:
    if STARTS_AS_DOCUMENT.match(start):
        raise InputError(f"{file.path} is a JSON array or pretty-printed JSON, not JSON Lines: {_ADVICE}")
    sample: Sample = json_logs.sample_of(_objects(start.split(file.newline)))
    try:
        return JsonLines(_roles(file, sample, settings), sample)
    except InputError:  # a column that is needed may come later
        findings = Findings()
        keys = json_values.KeyFinder(findings.keys)
        for row in _objects(file.text_lines()):
            keys.see(row)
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
    asked = any("." in name for name in settings.input.columns.model_dump().values() if name)
    columns = dict.fromkeys([*((keys[0],) for keys in sample), *(sample if asked else ())])
    return named.recognise(file.path, list(columns), sample, settings)
