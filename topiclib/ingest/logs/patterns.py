"""Formats that one regular expression reads. Its named groups are a request's parts, and a time's.

Python matches a few lines to recognise a format, and Java all of them, so a pattern must suit both.
Quantifiers are possessive: nothing backtracks, and a long field cannot overflow the JVM's stack.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.ingest import rows, times
from topiclib.ingest.logs import parts
from topiclib.ingest.reasons import Reason
from topiclib.settings import Settings

GROUP = r"\(\?<(\w+)>"
OFFSET = r"(?<offset>Z|UTC|GMT|[+-]\d\d:?\d\d)"
_CLOCK = r"(?<hour>\d\d):(?<minute>\d\d):\d\d(?:[.,]\d++)?+"
LOCAL_TIME = rf"(?<day>\d\d?)/(?<month>\w++)/(?<year>\d{{4}}):{_CLOCK}(?:\s++{OFFSET})?+"
ISO_TIME = rf"(?<year>\d{{4}})-(?<month>\d\d)-(?<day>\d\d)T{_CLOCK}{OFFSET}?+"


@dataclass(frozen=True)
class Pattern:
    title: str
    regex: str  # as Java spells it. It matches a whole line

    @property
    def parts(self) -> list[str]:
        return re.findall(GROUP, self.regex)

    def matches(self, line: str) -> bool:
        return bool(re.match(re.sub(GROUP, r"(?P<\1>", self.regex).replace(r"\z", r"\Z"), line, re.ASCII))

    def fields(self, lines: DataFrame, settings: Settings) -> DataFrame:
        names = [name for name in self.parts if name != "cookies" or settings.users.cookie]
        joined = "\n".join(f"${{{name}}}" for name in names)
        lines = lines.withColumn("fields", F.split(F.regexp_replace("line", self.regex, joined), "\n"))
        found = {name: F.get("fields", index) for index, name in enumerate(names)}
        if "request" in found:
            found["method"], found["target"] = parts.split_request(found["request"])
        found["target"] = parts.with_query({"target": _target(found), **found})
        return lines.withColumns(
            {
                **{name: found[name] for name in parts.PARTS if name in found},
                "day": times.logged_day(found, settings.input.timezone),
                "reason": rows.first_reason((F.size("fields") == 1, Reason.NOT_A_LOG_LINE)),
            }
        )


def _target(found: Mapping[str, Column]) -> Column:
    """nginx's $uri and Apache's %U are decoded already, and must not be decoded twice."""
    if "target" in found:
        return found["target"]
    path = F.replace(F.replace(found["path"], F.lit("%"), F.lit("%25")), F.lit("#"), F.lit("%23"))
    return F.replace(path, F.lit("?"), F.lit("%3F"))


_HOP = r"[\w.:\[\]%]++"
COMBINED = Pattern(
    "common or combined log",
    r"(?s)^(?<head>(?:[^\[]++|\[(?!\d\d?/))*+)"
    rf"\[{LOCAL_TIME}\]\s++"
    r'"(?<method>[^\s"]*+) *+'
    r'(?<target>(?:[^"\\]++|\\.|(?<!\] )"(?!\s++\d{3}\b))*+)'  # if it is torn, not on into the next request
    r'"\s++(?<status>\d{3})\b'
    r'(?:(?:\s++[^\s"]++)*+\s++'  # the size, and any other bare fields
    r'(?:"(?:[^"\\]++|\\.|"(?!\s))*+"\s++"|"(?![\w-]++://))'  # the referrer, if there is one
    r'(?<agent>(?:[^"\\]++|\\.?|"(?!\s|\z))*+)'
    r'(?="\s++"?+(?=[^"]{0,1024}?(?:\d\.\d++\.\d|:[\da-fA-F]*+:))'  # addresses, and not a duration or an id
    rf'(?<forwarded>(?<=")[^"]*+|{_HOP}(?:,\s*+{_HOP})*+)|))?(?<cookies>.*+)',
)

# What stands before the time: "client ident name". The client may be a forwarded list. Where ident is "-",
# as it nearly always is, a virtual host may come first, and other fields before that.
_ADDRESS = r"(?:\d++\.\d|\[?\p{XDigit}*+:\p{XDigit}*+:)"
_CLIENTS = r"[^\s,]++(?:,\s*+[^\s,]++)*+"
_FILE = rf'(?!["\[]?\p{{XDigit}}*+:)[^\s:]++:(?={_ADDRESS})'  # as grep names it before each line
_USUAL_HEAD = r"^(?:[\d.]++|[\da-f]*+:[\da-f:]*+) - - \z"  # an address alone, which needs none of that
_HEAD = (
    rf"(?s)^\s*+(?:{_FILE})?+"
    rf"(?:(?:(?!-\s)\S++(?<!,)\s++){{0,32}}?([^\s,]++)\s++(?=(?={_ADDRESS}){_CLIENTS}\s++-\s))??"
    rf"({_CLIENTS})\s++(?:-|\S++(?=\s++\S++\s*+$))\s++((?!-\s++\S)\S(?:(?!\s-\s|\s*+$).)*+)\s*+$"
)


def with_head_read(requests: DataFrame) -> DataFrame:
    """Fills in host, client and name from `head`, which is worth doing only once lines are grouped."""
    usual = F.array(F.lit(""), F.substring_index("head", " ", 1), F.lit("-"))
    other = F.split(F.regexp_replace("head", _HEAD, "$1\n$2\n$3"), "\n")
    requests = requests.withColumn("who", F.when(F.col("head").rlike(_USUAL_HEAD), usual).otherwise(other))
    names = ("host", "client", "name")
    return requests.withColumns({name: F.coalesce(name, F.get("who", at)) for at, name in enumerate(names)})


# Application Load Balancers write a type first, and Classic ones do not. An IPv6 client has no brackets.
LOAD_BALANCER = Pattern(
    "AWS load balancer log",
    rf"(?s)^(?:[a-z]\w*+ )?+{ISO_TIME} \S++ (?<client>\S{{1,64}}):\d++ (?:\S++ ){{4}}(?<status>\d{{3}}|-) "
    r'(?:\S++ ){3}"(?<request>(?:[^"\\]++|\\.|"(?! "|\z))*+)"'
    r'(?: "(?<agent>(?:[^"\\]++|\\.|"(?! |\z))*+))?+.*+',
)
