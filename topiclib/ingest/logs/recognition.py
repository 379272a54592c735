"""Finds the format of a log from some of its lines."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

from topiclib.ingest.inputs import InputFile
from topiclib.ingest.limits import LOG_LINE_BYTES
from topiclib.ingest.logs import json_logs, patterns, templates, w3c, wrappers
from topiclib.ingest.logs.json_logs import JsonLog
from topiclib.ingest.logs.parts import Format
from topiclib.ingest.logs.patterns import Pattern
from topiclib.settings import Settings

PATTERNS = (patterns.LOAD_BALANCER, patterns.COMBINED)  # of two that fit alike, the first wins
PADDING = "\0\ufeff \r\n"  # NULs are what copy-and-truncate rotation leaves
SAMPLE_LINES = 200


@dataclass(frozen=True)
class Log:
    format: Format
    newline: str
    wrapped: bool = False
    only_messages: bool = False  # an error log, whose messages may take several lines

    @property
    def title(self) -> str:
        if self.only_messages:
            return "log of server messages"
        return self.format.title + ", wrapped by syslog or a container runtime" * self.wrapped


def from_start(file: InputFile, settings: Settings) -> tuple[Log | None, int]:
    """The format of the first lines, and how many lines stand above the first one that has it."""
    lines = first_lines(file)
    if settings.input.format == "auto" and (found := w3c.recognise(file, lines, settings.users)):
        return Log(found, file.newline), 0
    return _best(file, lines, settings)


def from_requests(file: InputFile, settings: Settings) -> Log | None:
    """For a file that starts with something else, such as a server's start-up messages."""
    requests = (line for line in file.text_lines() if "GET" in line)
    sample = (line for line in _cleaned(requests) if not wrappers.seems_a_message(line))
    return _best(file, list(islice(sample, SAMPLE_LINES)), settings)[0]


def from_messages(file: InputFile) -> Log | None:
    """For a file in which no request was found."""
    if wrappers.seems_a_message(next(filter(None, first_lines(file)), "")):
        return Log(patterns.COMBINED, file.newline, wrapped=True, only_messages=True)
    return None


def starts_as_error_log(file: InputFile) -> bool:
    return wrappers.is_error(next(filter(None, first_lines(file)), ""))


def first_lines(file: InputFile) -> list[str]:
    return list(_cleaned(file.sample.decode(errors="replace").split(file.newline)[:SAMPLE_LINES]))


def _cleaned(lines: Iterable[str]) -> Iterable[str]:
    return (line.strip(PADDING)[:LOG_LINE_BYTES] for line in lines)


def _best(file: InputFile, lines: Sequence[str], settings: Settings) -> tuple[Log | None, int]:
    """The format that reads most lines. The user's own wins unless another reads twice as many."""
    own = [templates.compile_format(text, settings.users) for text in settings.input.log_format]
    inner = [wrappers.unwrap(line) for line in lines]
    best: tuple[Log | None, int] = None, 0
    most = 0
    for wrapped, sample in [(True, inner)] * (inner != lines) + [(False, list(lines))]:
        for candidate in (*own, *_built_in(file, sample, settings)):
            fits = [candidate.matches(line) for line in sample]
            if (score := sum(fits) * (2 if candidate in own else 1)) > most:
                best, most = (Log(candidate, file.newline, wrapped), fits.index(True)), score
    return best


def _built_in(file: InputFile, lines: Sequence[str], settings: Settings) -> list[Pattern | JsonLog]:
    if settings.input.format in ("combined", "common"):
        return [patterns.COMBINED]
    found = json_logs.recognise(file, lines, settings)
    others = list(PATTERNS) * (settings.input.format == "auto")
    return [found, *others] if found else [*others]
