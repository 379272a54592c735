"""Access logs in JSON Lines, as nginx, Caddy and others write them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from topiclib.core.settings import Settings
from topiclib.ingest.formats import column_roles, json_values, request_roles, vendors
from topiclib.ingest.formats.records import Findings, Keys, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile


@dataclass(frozen=True)
class JsonLog:
    roles: Roles
    sample: Sample = field(compare=False)

    @property
    def title(self) -> str:
        return f"access log in JSON, with {self.roles}"

    def fits(self, line: str) -> bool:
        return json_values.first_value(_load(line), self.roles.paths["target"]) is not None

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        places = self.roles.paths
        key_finder = json_values.KeyFinder(findings.keys)

        def parse(line: str) -> Row:
            row = json_values.parse_object(_as_json(line))
            if isinstance(row, Reason):
                return row
            key_finder.see(row)
            values = {name: _text(json_values.first_value(row, paths)) for name, paths in places.items()}
            if not (values["target"] or values.get("status")):
                return Reason.NOT_A_LOG_LINE if re.search('"GET[ "]', line) else Reason.MESSAGE
            return list(values.values())

        return parse

    def with_filters(self, file: InputFile, settings: Settings) -> JsonLog:
        return replace(
            self, roles=column_roles.with_filters(file.path, self.roles, list(self.sample), settings)
        )

    def revised(self, findings: Findings, settings: Settings) -> JsonLog:
        """Adds the keys that first appear late in the file, as new roles or as fallbacks of known ones."""
        later = request_roles.recognise({**findings.keys, **self.sample}, settings)
        if not later:
            return self
        places = dict(self.roles.paths)
        for name, later_paths in later.paths.items():
            places[name] = tuple(dict.fromkeys((*places.get(name, ()), *later_paths)))
        return replace(self, roles=replace(self.roles, paths=places, missing=later.missing))


def recognise(lines: Iterable[str], settings: Settings) -> JsonLog | None:
    """Returns the format of a JSON access log. A vendor's export without methods or statuses is a table."""
    sample = collect_sample(map(_load, lines))
    roles = request_roles.recognise(sample, settings)
    if not roles:
        return None
    if not request_roles.has_method_or_status(sample) and vendors.recognise(list(sample)):
        return None
    return JsonLog(roles, sample)


def collect_sample(rows: Iterable[dict[str, Any]]) -> dict[Keys, list[str]]:
    """Collects the non-empty values under each path of keys."""
    sample: dict[Keys, list[str]] = defaultdict(list)
    for row in rows:
        for keys, value in json_values.leaves(row):
            sample[keys] += [] if value in (None, "", "-") else [_text(value)]
    return dict(sample)


def _text(value: Any) -> str:
    """A value as text. Of a list, as Caddy writes each header, the first item counts."""
    return json_values.as_text(value[0] if isinstance(value, list) and value else value)


def _load(line: str) -> dict[str, Any]:
    return json_values.load(_as_json(line))


def _as_json(line: str) -> str:
    r"""By default nginx writes \xHH, which JSON does not allow. Such escapes pass through the parser."""
    return line.replace("\\\\", "\\x5C").replace("\\x", "\\\\x")
