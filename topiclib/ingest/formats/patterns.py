"""Lines that one regular expression reads. Its named groups are log fields, or pieces of a time or a target.

Quantifiers are possessive on fields of unbounded length, so that nothing backtracks.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from topiclib.ingest.formats.records import Findings, Kind, Roles, Row
from topiclib.ingest.formats.targets import split_request, with_query
from topiclib.ingest.reasons import Reason

GROUP = r"\(\?P<(\w+)>"
OFFSET = r"(?:Z|UTC|GMT|[+-]\d\d:?\d\d)"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d++)?+"
LOCAL_TIME = rf"\d\d?/\w++/\d{{4}}:{_CLOCK}(?:\s++{OFFSET})?+"
ISO_TIME = rf"\d{{4}}-\d\d-\d\dT{_CLOCK}{OFFSET}?+"

_TIME_PIECES = {"year", "short_year", "month", "day", "hour", "minute", "half", "zone", "zone_name"}
_TARGET_PIECES = {"request", "path", "query"}


@dataclass(frozen=True)
class Pattern:
    title: str
    regex: str  # it matches from the start of a line

    @cached_property
    def _compiled(self) -> re.Pattern[str]:
        return re.compile(self.regex, re.ASCII)

    @cached_property
    def roles(self) -> Roles:
        groups = set(self._compiled.groupindex)
        names = (groups - _TIME_PIECES - _TARGET_PIECES) | {"time", "target"}
        if "request" in groups:
            names.add("method")
        return Roles(Kind.LOG, dict.fromkeys(sorted(names), ()))

    def fits(self, line: str) -> bool:
        return bool(self._compiled.match(line))

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        return self._parse

    def _parse(self, line: str) -> Row:
        match = self._compiled.match(line)
        if not match:
            return Reason.NOT_A_LOG_LINE
        fields = match.groupdict("")
        if "request" in fields:
            fields["method"], fields["target"] = split_request(fields["request"])
        elif (
            "target" not in fields
        ):  # nginx's $uri and Apache's %U are decoded, and must not be decoded twice
            fields["target"] = fields["path"].replace("%", "%25").replace("#", "%23").replace("?", "%3F")
        fields["target"] = with_query(fields["target"], fields.get("query"))
        if "time" not in fields:
            fields["time"] = _assemble_time(fields)
        return [fields[name] for name in self.roles.paths]


def _assemble_time(pieces: dict[str, str]) -> str:
    date = f"{pieces.get('year') or '20' + pieces['short_year']}-{pieces['month']}-{pieces['day']}"
    if "hour" not in pieces:
        return date
    half = f"{pieces['half']}M" if "half" in pieces else ""
    zone = pieces.get("zone", pieces.get("zone_name", ""))
    return f"{date} {pieces['hour']}:{pieces.get('minute', '00')}{half} {zone}".rstrip()
