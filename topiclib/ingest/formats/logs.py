"""Reads an access log line by line, whatever the lines' own format, and takes off what is around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from topiclib.ingest.formats import combined, json_logs, wrappers
from topiclib.ingest.formats.records import Findings, Records, Roles, Row
from topiclib.ingest.limits import LOG_LINE_BYTES
from topiclib.ingest.reasons import Reason
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split
from topiclib.settings import Settings

PADDING = "\0\ufeff \r\n"  # NULs are what copy-and-truncate rotation leaves

_UNREAD = (Reason.NOT_A_LOG_LINE, Reason.NOT_JSON)


class LineFormat(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def roles(self) -> Roles: ...

    def fits(self, line: str) -> bool: ...

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        """A function for the lines of one split, in their order. It gives the fields of `roles.places`."""


@dataclass(frozen=True)
class Log:
    lines: LineFormat
    wrapped: bool = False  # by syslog or a container runtime
    only_messages: bool = False  # an error log, whose messages may take several lines
    is_splittable: bool = True

    @property
    def title(self) -> str:
        if self.only_messages:
            return "log of server messages"
        if self.wrapped:
            return f"{self.lines.title}, wrapped by syslog or a container runtime"
        return self.lines.title

    @property
    def roles(self) -> Roles:
        return self.lines.roles

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        reader, is_combined = _Reader(self, findings), self.lines == combined.COMBINED
        for block in split.blocks():
            found: list[Records | None] = []
            if is_combined and split.is_of_many and not self.wrapped and block.endswith(b"\n"):
                from topiclib.ingest.formats import cutter  # loading it takes as long as 100,000 lines do

                regular, others = cutter.cut(block)
                found += [regular, reader.records(others)]
            else:
                found.append(reader.records(block.removesuffix(b"\n").split(b"\n")))
            for records in filter(None, found):
                yield combined.with_fields(records) if is_combined else records

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Log:
        lines = self.lines
        if isinstance(lines, json_logs.JsonLog):
            lines = lines.revised(findings, settings)
        return replace(self, lines=lines, is_splittable=self.is_splittable and not findings.needs_order)


class _Reader:
    def __init__(self, log: Log, findings: Findings) -> None:
        self._log, self._parse = log, log.lines.parser(findings)

    def records(self, raws: Sequence[bytes]) -> Records | None:
        lines = [raw.decode(errors="replace").strip(PADDING) for raw in raws]
        rows = list(map(self._row, lines))
        names = [*self._log.roles.places, "count"] if self._log.wrapped else list(self._log.roles.places)
        return Records.of(names, rows, [1] * len(rows), [line.encode() for line in lines]) if rows else None

    def _row(self, line: str) -> Row:
        if len(line) > LOG_LINE_BYTES:
            return Reason.LONG_LINE
        inner = wrappers.unwrap(line) if self._log.wrapped else None
        text = inner.line if inner else line
        row = self._parse(text)
        if not isinstance(row, Reason):
            return (*row, inner.times) if inner else row
        if row in _UNREAD and not text.strip():
            return Reason.EMPTY_LINE
        if row in _UNREAD and wrappers.is_message(text, may_be_any=text != line or self._log.only_messages):
            return Reason.MESSAGE
        return row
