"""Reads an access log line by line, whatever the lines' own format, and takes off what is around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from topiclib.core.settings import Settings
from topiclib.ingest.formats import combined, cutter, json_logs, json_values, named, wrappers
from topiclib.ingest.formats.records import Findings, Records, Roles, Row
from topiclib.ingest.limits import LOG_LINE_BYTES
from topiclib.ingest.reasons import Reason, is_among
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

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

    @property
    def container(self) -> str:
        return "JSON Lines" if isinstance(self.lines, json_logs.JsonLog) else ""

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        reader = _LogReader(self, findings)
        is_combined = self.lines == combined.COMBINED
        for block in split.blocks():
            found: list[Records | None] = []
            if not block.endswith(b"\n"):
                found.append(reader.last_line(block))
            elif is_combined and not self.wrapped:
                regular, others = cutter.cut(block)
                found += [regular, reader.records(others)]
            else:
                found.append(reader.records(block.split(b"\n")[:-1]))
            reader.line_before = block[block.rfind(b"\n", 0, -1) + 1 :]
            for records in filter(None, found):
                if isinstance(self.lines, json_logs.JsonLog):
                    records = named.as_requests(records, self.roles)
                yield combined.with_fields(records) if is_combined else records
        if unfinished := reader.unfinished_parts():
            yield unfinished

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Log:
        lines = self.lines
        if isinstance(lines, json_logs.JsonLog):
            lines = lines.revised(findings, settings)
        return replace(self, lines=lines, is_splittable=self.is_splittable and not findings.needs_order)


class _LogReader:
    def __init__(self, log: Log, findings: Findings) -> None:
        self._log = log
        self._findings = findings
        self._parse = log.lines.parser(findings)
        self._names = [*log.roles.places, "count", "wrapped"] if log.wrapped else list(log.roles.places)
        self._separated = combined.separated if log.lines == combined.COMBINED else json_values.separated
        self._parts: dict[str, list[str]] = {}  # by stream, of a line that a container runtime has split
        self.line_before = b""

    def records(self, raws: Sequence[bytes]) -> Records | None:
        found = [record for raw in raws for record in self._records(raw.decode(errors="replace"))]
        return Records.of(self._names, *zip(*found, strict=True)) if found else None

    def last_line(self, raw: bytes) -> Records | None:
        """Reads a line with no newline. If it has less than the line before, it is still being written."""
        records = self.records([raw])
        before = self.line_before.strip()
        if records is None:
            return None
        quotes, quotes_before = (
            line.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"') for line in (raw, before)
        )
        is_broken = bool(is_among(records.faults, _UNREAD)[-1])
        is_short = quotes % 2 > quotes_before % 2 or (
            self._log.lines == combined.COMBINED and quotes < quotes_before <= quotes + 6
        )
        if is_short or (is_broken and before):
            records.faults[-1] = Reason.UNFINISHED.code
        return records

    def unfinished_parts(self) -> Records | None:
        lines = sum(map(len, self._parts.values()))
        return Records.of(self._names, [Reason.UNFINISHED], [lines], [b""]) if lines else None

    def _records(self, raw: str) -> Iterator[tuple[Row, int, bytes]]:
        """The fields, the number of lines that they stand for, and what tells them from other lines."""
        line = text = raw.strip(PADDING)
        if len(line) > LOG_LINE_BYTES:
            yield Reason.LONG_LINE, 1, line[:LOG_LINE_BYTES].encode()
            return
        lines = 1
        extra = tuple[str | None, ...]()
        if self._log.wrapped:
            inner = wrappers.unwrap(raw.lstrip(PADDING))
            if inner.goes_on:
                self._parts.setdefault(inner.stream, []).append(inner.line)
                self._findings.needs_order = True
                return
            parts = self._parts.pop(inner.stream, [])
            text = "".join([*parts, inner.line]).strip(PADDING)
            lines = 1 + len(parts)
            line = text if parts else line
            extra = (inner.times, line)
        *earlier, last = self._separated(text[:LOG_LINE_BYTES])
        for piece in earlier:
            yield self._row(piece, False, extra), 0, piece.encode()
        row = self._row(last, text != line, extra)
        # A request is the same in any wrapper. Any other line is shown as it is written.
        yield row, lines, (line if isinstance(row, Reason) and not earlier else last).encode()

    def _row(self, text: str, was_wrapped: bool, extra: tuple[str | None, ...]) -> Row:
        row = self._parse(text)
        if not isinstance(row, Reason):
            return (*row, *extra) if extra else row
        if row in _UNREAD and not text.strip():
            return Reason.EMPTY_LINE
        if row in _UNREAD and wrappers.is_message(text, may_be_any=was_wrapped or self._log.only_messages):
            return Reason.MESSAGE
        return row
