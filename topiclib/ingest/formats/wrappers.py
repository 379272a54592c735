"""What syslog and container runtimes put around a line, and the other messages that share its stream."""

import json
import re
from typing import Any, NamedTuple

from topiclib.ingest.formats import json_values

_ENVELOPES = ("log", "MESSAGE")  # the keys of Docker's and of journald's JSON
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[\d.]*+(?:Z|[+-]\d\d:?\d\d)?+"
_PREFIXES = (
    r'<\d{1,3}>1 (?:\S++ ){5}(?:-|(?:\[(?:[^\]"]++|"(?:[^"\\]++|\\.)*+")*+\])++) \uFEFF?+',  # RFC 5424
    rf"(?:<\d{{1,3}}>)?+(?:[A-Z][a-z][a-z] [ \d]?\d \d\d:\d\d:\d\d[\d.]*+|{_ISO}) "  # RFC 3164, and rsyslog
    r"(?:\S++ )??(?:[A-Za-z]|[\da-f]{12})[\w./@-]*+(?:\[\d++\])?+: ",  # Docker's tag is a container's id
    rf"{_ISO} ",  # docker logs --timestamps
)
_COLOUR = r"(?:\x1b\[[\d;]*+m)?+"
_SERVICE = rf"{_COLOUR}[\w.-]++ ++\|{_COLOUR} {_COLOUR}|\[pod/\S++ "  # as Compose and kubectl name it
_PREFIX = re.compile(rf"(?:{_SERVICE})?+(?:{'|'.join(_PREFIXES)})?+ *+", re.ASCII)
_RUNTIME = re.compile(rf"{_ISO} (stdout|stderr) ([FP])(?: |$)", re.ASCII)  # containerd and CRI-O
_REPEATED = re.compile(r"(?s)message repeated (\d{1,9}) times: \[ ?+(.*)\]\s*+", re.ASCII)

_ERROR = re.compile(
    r"^(?:\d{4}/\d\d/\d\d \d\d:\d\d:\d\d \[[a-z]++\] |nginx: \[[a-z]++\] "  # nginx
    r"|\[\w{3} \w{3} [ \d]\d [\d:.]++ \d{4}\] |AH\d{5}: "  # Apache
    r"|\[\d\d-\w{3}-\d{4} [^\]]{8,60}+\] |#\d++ [/\[{]"  # PHP, and its stack traces
    r"|/docker-entrypoint\.sh: |\d\d-[\w.-]++\.sh: )"
    r"|, client: [^\s,]++, server: "  # how nginx ends a message, which may take many lines
)
_REQUEST = re.compile(r"\bGET\b|HTTP/\d")
_LENIENT = json.JSONDecoder(strict=False)  # of control characters
DOCKER_PART_BYTES = 16 << 10


class Unwrapped(NamedTuple):
    """A line without its wrapper, and what the wrapper says about it."""

    line: str
    repeats: str | None = None  # the number in syslog's "message repeated N times"
    is_partial: bool = False  # whether a container runtime has split the line, so that more follows
    stream: str = ""  # stdout or stderr, in which the next part follows


def unwrap(line: str) -> Unwrapped:
    if runtime := _RUNTIME.match(line):
        return Unwrapped(line[runtime.end() :], is_partial=runtime[2] == "P", stream=runtime[1])
    envelope = _envelope(line)
    is_partial = False
    key = next((key for key in _ENVELOPES if isinstance(envelope.get(key), str)), None)
    if key:
        line = json_values.as_text(envelope[key])
        is_docker = (
            key == "log" and "stream" in envelope and "time" in envelope and "kubernetes" not in envelope
        )
        is_partial = envelope.get("CONTAINER_PARTIAL_MESSAGE") == "true" or (is_docker and _is_part(line))
        line = line.rstrip("\r\n").replace("\n", " ")
    prefix = _PREFIX.match(line)
    assert prefix  # all of it is optional
    if repeated := _REPEATED.fullmatch(line, prefix.end()):
        return Unwrapped(repeated[2], repeated[1])
    message = line[prefix.end() :] if prefix[0].strip() else line
    return Unwrapped(message, is_partial=is_partial, stream=str(envelope.get("stream", "")))


def _is_part(text: str) -> bool:
    """Whether Docker has split the line here.

    A whole line ends with a newline, but some collectors strip that. So a part must also be long, or have an
    open quote.
    """
    return not text.endswith("\n") and (
        len(text.encode()) >= DOCKER_PART_BYTES - 3 or text.count('"') % 2 == 1
    )


def _envelope(line: str) -> dict[str, Any]:
    try:
        return _LENIENT.raw_decode(line)[0] if line.startswith("{") else {}
    except (ValueError, RecursionError):
        return {}


def is_error(line: str) -> bool:
    """Whether a line is written as a known server writes its errors."""
    return bool(_ERROR.search(unwrap(line).line))


def seems_a_message(line: str) -> bool:
    """Whether a line, which may be wrapped, is a server's message and not a request."""
    inner = unwrap(line).line
    is_json_message = {"level", "msg"} <= json_values.load(inner).keys()
    return is_message(inner, allows_free_text=inner != line or is_json_message)


def is_message(line: str, allows_free_text: bool) -> bool:
    """Whether a line that is not in the log's format is a server's message.

    An error in a known format is one. If the log holds free text, so is any line unlike a request.
    """
    return bool(_ERROR.search(line)) or (allows_free_text and not _REQUEST.search(line))
