"""Apache's and nginx's common and combined formats, with what people put before and after them.

A line is first cut into pieces: by a pattern, or many times faster by `cutter` if it is regular. Each
distinct piece is then read once. httpd.apache.org/docs/2.4/logs.html#accesslog
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from topiclib.core import log_fields
from topiclib.ingest.columns import map_distinct
from topiclib.ingest.formats.patterns import ISO_TIME, LOCAL_TIME
from topiclib.ingest.formats.records import Findings, Kind, Records, Roles, Row
from topiclib.ingest.limits import NAME_CHARACTERS
from topiclib.ingest.reasons import Reason, assign_reasons, code_of

_LINE = re.compile(
    rf"""(?sx)
    (?P<head>(?:[^\[]++|\[(?!\d\d?/|\d{{4}}-\d\d-))*+)
    \[(?P<time>{LOCAL_TIME}|{ISO_TIME})\]\s++
    "(?P<method>[^\s"]*+)\ *+
    (?P<target>(?:[^"\\]++|\\.|(?<!\]\ )"(?!\s++\d{{3}}\b))*+)   # if it is torn, not on into the next request
    "\s++(?P<status>\d{{3}})\b
    (?:
        (?:\s++[^\s"]++)*+\s++                                  # the size, and any other bare fields
        (?:"(?P<referrer>(?:[^"\\]++|\\.|"(?!\s))*+)"\s++"|"(?![\w-]++://))   # if there is one
        (?P<agent>(?:[^"\\]++|\\.?|"(?!\s|\Z))*+)"?+
    )?
    (?P<cookies>.*+)                                            # the tail
    """,
    re.ASCII,
)

# The field after the agent, if it has addresses, and not a duration or an id.
_HOP = r"[\w.:\[\]%]++"
_FORWARDED = re.compile(
    rf'\s++"?+(?=[^"]{{0,1024}}?(?:\d\.\d++\.\d|:[\da-fA-F]*+:))((?<=")[^"]*+|{_HOP}(?:,\s*+{_HOP})*+)',
    re.ASCII,
)
# Further on, a private address or one with a port is more likely a server's.
_LATER_FORWARDED = re.compile(
    r' "(?!10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.)'
    r'((?:unknown, ?+)*+(?:\d++(?:\.\d++){3}|[23][\da-f]{3}:[\da-f:]++)(?:,[^"]*+)?+)"',
    re.ASCII,
)
_KEYED_FORWARDED = re.compile(
    r"(?i)(?<![\w-])(?:(?:http_)?(?:x[_-])?forwarded(?:[_-]?for)?|xff|(?:x[_-])?real[_-]?ip|cf[_-]connecting[_-]ip)"
    rf'[=:]\s?(?:"([^"]*+)|({_HOP}(?:,\s*+{_HOP})*+))|"(for=[^\s]*+)',
    re.ASCII,
)
_UNQUOTED_AGENT = re.compile(r'\s++(?:\d++|-)\s++(?:(-|https?://\S++)\s++)?+([A-Za-z][\w.-]*+/\d[^"]*+)')
_PREFETCH = re.compile(r'["=\s]prefetch(?:[";\s]|$)')
_NEXT_LINE = re.compile(  # in a line whose newline was lost
    r'(?:(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}|(?<=["\0])[\da-f]{1,4}:[\da-f:]{2,40}+)'
    r' - \S{1,300} \[\d\d/\w{3}/\d{4}:[^]]{8,20}\] "'
)

_INGRESS = re.compile(r" - \[[^]]*+\](?= - )")  # ingress-nginx used to repeat the client there
_ADDRESS = r"(?:\d++\.\d|\[?[\da-fA-F]*+:[\da-fA-F]*+:)"
_CLIENTS = r"[^\s,]++(?:,\s*+[^\s,]++)*+"
_HEAD = re.compile(
    rf"""(?sx) \s*+
    (?: (?!["\[]?[\da-fA-F]*+:) [^\s:]++ : (?={_ADDRESS}) )?+       # a file's name, as grep puts it there
    (?: (?:(?!-\s)\S++(?<!,)\s++){{0,32}}?                          # any other fields
        (?P<host>[^\s,]++) \s++ (?=(?={_ADDRESS}){_CLIENTS}\s++-\s)  # a virtual host
    )??
    (?P<client>{_CLIENTS}) \s++                                     # perhaps a forwarded list
    (?:-|\S++(?=\s++\S++\s*+$)) \s++                                # ident
    (?P<name>(?!-\s++\S)\S(?:(?!\s-\s|\s*+$).)*+) \s*+$
    """,
    re.ASCII,
)

# The size is the one piece that the cutting skips. The pattern is in the syntax of RE2.
_SIZE = r'\]\s+".*?"\s+\d{3}\s+(?P<size>[^\s"]*)'
_SIZE_FIELDS = [
    field.name for field in log_fields.stored_fields() if "bodybytessent" in field.aliases.split()
]


class Head(NamedTuple):
    """The fields before a line's time, or the reason why they cannot be read."""

    host: str | None = None
    client: str | None = None
    name: str | None = None
    fault: Reason | None = None


@dataclass(frozen=True)
class Combined:
    title = "common or combined log"
    roles = Roles(Kind.LOG, dict.fromkeys([*_LINE.groupindex, "second"], ()))

    def fits(self, line: str) -> bool:
        return bool(_LINE.match(line))

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        return _cut_line


def _cut_line(line: str) -> Row:
    match = _LINE.match(line)
    if not match:
        return Reason.NOT_A_LOG_LINE
    head, time, method, target, status, _, agent, tail = match.groups("")
    referrer = match["referrer"]
    unquoted_agent = None if agent else _UNQUOTED_AGENT.fullmatch(tail)
    if unquoted_agent:
        referrer, agent = unquoted_agent.groups()
        tail = ""
    second = None
    if len(time) == len("10/Jun/2025:12:00:00 +0000") and time[2] == "/":
        second = min(time[18:20], "59")  # not a leap second
        time = time[:17] + time[20:]  # without its seconds, far fewer are distinct
    return head, time, method, target, status, referrer, agent, tail, second


def split_joined_lines(line: str) -> list[str]:
    """Splits a line at the places where a newline was lost. Most lines come back whole."""
    if line.count('] "') < 2:
        return [line]
    starts = [match.start() for match in _NEXT_LINE.finditer(line, line.index('] "'))]
    return [line[start:end].strip("\0 ") for start, end in pairwise([0, *starts, len(line)])]


def parse_pieces(pieces: Records) -> Records:
    """Parses the pieces into log fields. The size is read only for a stored field."""
    head = map_distinct(_parse_head, pieces["head"])
    faults = pieces.faults.copy()
    assign_reasons(faults, head.apply(lambda parsed: code_of(parsed.fault)).numbers(faults.dtype.type))
    fields = {name: head.field(name).text() for name in ("host", "client", "name")}
    fields["forwarded"] = map_distinct(_forwarded, pieces["cookies"]).text()
    fields["purpose"] = map_distinct(_purpose, pieces["cookies"]).text()
    for name in _SIZE_FIELDS:  # in a second pass over the lines
        fields[name] = pc.extract_regex(pieces.raw.cast(pa.string()), _SIZE).field("size").dictionary_encode()
    return replace(pieces, fields=pieces.fields | fields, faults=faults)


@lru_cache(50_000)
def _parse_head(text: str | None) -> Head:
    if text and len(text) > NAME_CHARACTERS:
        return Head(fault=Reason.LONG_NAME)
    match = _HEAD.match(_INGRESS.sub("", text or ""))
    return Head(match["host"], match["client"], match["name"]) if match else Head(fault=Reason.NOT_A_LOG_LINE)


def _forwarded(tail: str | None) -> str | None:
    """Finds the forwarded list in what follows the agent: the next field, a key=value, or a later field."""
    tail = tail or ""
    next_field = _FORWARDED.match(tail)
    keyed = _KEYED_FORWARDED.search(tail)
    if keyed and not (next_field and next_field.end() <= keyed.start()):
        return keyed[1] or keyed[2] or keyed[3]
    match = next_field or _LATER_FORWARDED.search(tail)
    return match[1] if match else None


def _purpose(tail: str | None) -> str | None:
    return "prefetch" if _PREFETCH.search(tail or "") else None


COMBINED = Combined()
