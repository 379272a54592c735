"""What syslog and container runtimes put around a line, and the other messages that share its stream."""

from __future__ import annotations

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from topiclib.ingest import json_values

_ENVELOPES = ("log", "MESSAGE")  # the keys of Docker's and of journald's JSON
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*+(?:Z|[+-]\d\d:?\d\d)?+"
_PREFIXES = (
    r'<\d{1,3}>1 (?:\S++ ){5}(?:-|(?:\[(?:[^\]"]++|"(?:[^"\\]++|\\.)*+")*+\])++) \uFEFF?+',  # RFC 5424
    rf"{_ISO} std(?:out|err) [FP] ",  # containerd and CRI-O
    rf"(?:<\d{{1,3}}>)?+(?:[A-Z][a-z][a-z] [ \d]?\d \d\d:\d\d:\d\d[\d.]*+|{_ISO}) "  # RFC 3164, and rsyslog
    r"(?:\S++ )??(?:[A-Za-z]|[\da-f]{12})[\w./@-]*+(?:\[\d++\])?+: ",  # Docker's tag is a container's id
    rf"{_ISO} ",  # docker logs --timestamps
)
_COLOUR = r"(?:\x1b\[[\d;]*+m)?+"
_SERVICE = rf"{_COLOUR}[\w.-]++ ++\|{_COLOUR} {_COLOUR}|\[pod/\S++ "  # as Compose and kubectl name it
_PREFIX = rf"^(?:{_SERVICE})?+(?:{'|'.join(_PREFIXES)})?+ *+"
_REPEATED = r"(?s)^message repeated (\d{1,9}) times: \[ ?+(.*)\]\s*+$"

_ERROR = (
    r"^(?:\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[a-z]++\] |nginx: \[[a-z]++\] "  # nginx
    r"|\[\w{3} \w{3} [ \d]\d [\d:.]++ \d{4}\] |AH\d{5}: "  # Apache
    r"|\[\d\d-\w{3}-\d{4} [^\]]{8,60}+\] |#\d++ [/\[{]"  # PHP, and its stack traces
    r"|/docker-entrypoint\.sh: |\d\d-[\w.-]++\.sh: )"
    r"|, client: [^\s,]++, server: "  # how nginx ends a message, which may take many lines
)
_REQUEST = r"\bGET\b|HTTP/\d"


def unwrap(line: str) -> str:
    """For the few lines that the driver looks at, what `unwrapped` does."""
    envelope = json_values.load(line) if line.startswith("{") else {}
    line = next((envelope[key] for key in _ENVELOPES if isinstance(envelope.get(key), str)), line)
    return re.sub(_REPEATED, r"\2", re.sub(_PREFIX, "", line.rstrip("\r\n")))


def unwrapped(lines: DataFrame) -> DataFrame:
    """Takes the wrapping off `line`, and says whether it was `wrapped`. A repeated line gets its `count`."""
    line = F.col("line")
    inner = F.coalesce(*(F.get_json_object(line, f"$.{key}") for key in _ENVELOPES))
    inner = F.translate(F.rtrim(inner, F.lit("\r\n")), "\n", " ")
    inner = F.regexp_replace(F.coalesce(F.when(line.startswith("{"), inner), line), _PREFIX, "")
    lines = lines.withColumn("inner", inner)
    return lines.withColumns(
        {
            "line": F.regexp_replace("inner", _REPEATED, "$2"),
            "wrapped": F.col("inner") != line,
            "count": F.coalesce(F.regexp_extract("inner", _REPEATED, 1).try_cast("long"), "count"),
        }
    )


def is_error(line: str) -> bool:
    """Whether it is written as a known server writes its errors."""
    return bool(re.search(_ERROR, unwrap(line)))


def seems_a_message(line: str) -> bool:
    inner = unwrap(line)
    is_json_message = {"level", "msg"} <= json_values.load(inner).keys()
    return is_error(line) or ((inner != line or is_json_message) and not re.search(_REQUEST, inner))


def is_message(line: Column, may_be_any: Column) -> Column:
    """Of lines that are not in the log's format. One that looks like a request is never passed over."""
    return line.rlike(_ERROR) | (may_be_any & ~line.rlike(_REQUEST))
