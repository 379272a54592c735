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
    r"(?:\S++ )??[A-Za-z][\w./@-]*+(?:\[\d++\])?+: ",
    rf"{_ISO} ",  # docker logs --timestamps
)
_PREFIX = rf"^(?:[\w.-]++ ++\| |\[pod/\S++ )?+(?:{'|'.join(_PREFIXES)})?+ *+"  # after Compose's or kubectl's
_REPEATED = r"(?s)^message repeated (\d{1,9}) times: \[ ?+(.*)\]\s*+$"

_ERROR = (
    r"^(?:\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[a-z]++\] "  # nginx
    r"|\[\w{3} \w{3} [ \d]\d [\d:.]++ \d{4}\] |AH\d{5}: "  # Apache
    r"|\[\d\d-\w{3}-\d{4} [^\]]{8,60}+\] "  # PHP
    r"|/docker-entrypoint\.sh: |\d\d-[\w.-]++\.sh: )"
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


def seems_a_message(line: str) -> bool:
    inner = unwrap(line)
    is_json_message = {"level", "msg"} <= json_values.load(inner).keys()
    return bool(
        re.match(_ERROR, inner) or ((inner != line or is_json_message) and not re.search(_REQUEST, inner))
    )


def is_message(line: Column, may_be_any: Column) -> Column:
    """Of lines that are not in the log's format. One that looks like a request is never passed over."""
    return line.rlike(_ERROR) | (may_be_any & ~line.rlike(_REQUEST))
