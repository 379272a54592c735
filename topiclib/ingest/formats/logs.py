"""Reads an access log line by line, whatever the lines' own format, and takes off what is around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from topiclib.core.settings import Settings
from topiclib.ingest.formats import column_roles, combined, cutter, json_logs, json_values, wrappers
from topiclib.ingest.formats.records import Findings, Records, Roles, Row
from topiclib.ingest.limits import LOG_LINE_BYTES
from topiclib.ingest.reasons import Reason, is_among
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

PADDING = "\0\ufeff \r\n"  # NULs are what copy-and-truncate rotation leaves

_UNPARSED = (Reason.NOT_A_LOG_LINE, Reason.NOT_JSON)


class LineFormat(Protocol):
    """The syntax of a log's lines."""

    @property
    def title(self) -> str: ...

    @property
    def roles(self) -> Roles: ...

    def fits(self, line: str) -> bool: ...

    def parser(self, findings: Findings) -> Callable[[str], Row]:
        """Returns a function that parses one split's lines, in order, into the fields of `roles`."""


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
        n_lines = 0
        for block in split.blocks():
            batches: list[Records | None] = []
            if not block.endswith(b"\n"):
                batches.append(reader.last_line(block))
            elif is_combined and not self.wrapped:
                regular, irregular = cutter.cut(block)
                batches += [regular, reader.records(irregular)]
            else:
                batches.append(reader.records(dict(enumerate(block.split(b"\n")[:-1]))))
            reader.previous_line = block[block.rfind(b"\n", 0, -1) + 1 :]
            first_line = n_lines
            for records in filter(None, batches):
                assert records.positions is not None
                records.positions += first_line
                n_lines = max(n_lines, int(records.positions[-1]) + 1)
                if isinstance(self.lines, json_logs.JsonLog):
                    records = column_roles.as_requests(records, self.roles)
                yield combined.parse_pieces(records) if is_combined else records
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
        self._is_combined = log.lines == combined.COMBINED
        self._parse = log.lines.parser(findings)
        self._names = [*log.roles.paths, "count", "wrapped"] if log.wrapped else list(log.roles.paths)
        self._split_joined = (
            combined.split_joined_lines if self._is_combined else json_values.split_joined_objects
        )
        self._parts: dict[str, list[str]] = {}  # by stream, of a line that a container runtime has split
        self.previous_line = b""

    def records(self, lines: Mapping[int, bytes]) -> Records | None:
        """Parses some of a block's lines, which are given by their indices."""
        parsed = [
            (*record, index)
            for index, raw in lines.items()
            for record in self._records(raw.decode(errors="replace"))
        ]
        if not parsed:
            return None
        rows, n_lines, raws, indices = zip(*parsed, strict=True)
        return replace(Records.from_rows(self._names, rows, n_lines, raws), positions=np.array(indices))

    def last_line(self, raw: bytes) -> Records | None:
        """Reads a line with no newline. If it looks cut off beside the line before, it is unfinished."""
        records = self.records({0: raw})
        if records is None:
            return None
        previous_line = self.previous_line.strip()
        quotes = _count_quotes(raw)
        previous_quotes = _count_quotes(previous_line)
        has_open_quote = quotes % 2 > previous_quotes % 2
        lacks_fields = self._is_combined and quotes < previous_quotes <= quotes + 6
        is_unparsed = bool(is_among(records.faults, _UNPARSED)[-1])
        if has_open_quote or lacks_fields or (is_unparsed and previous_line):
            records.faults[-1] = Reason.UNFINISHED.code
        return records

    def unfinished_parts(self) -> Records | None:
        """Accounts for the parts of split lines whose last part never came."""
        lines = sum(map(len, self._parts.values()))
        return Records.from_rows(self._names, [Reason.UNFINISHED], [lines], [b""]) if lines else None

    def _records(self, raw: str) -> Iterator[tuple[Row, int, bytes]]:
        """Yields each record's fields, the number of lines it stands for, and the bytes that identify it."""
        line = raw.strip(PADDING)
        if len(line) > LOG_LINE_BYTES:
            yield Reason.LONG_LINE, 1, line[:LOG_LINE_BYTES].encode()
            return
        text = line  # without any wrapper
        n_lines = 1
        wrapper_fields = tuple[str | None, ...]()
        if self._log.wrapped:
            inner = wrappers.unwrap(raw.lstrip(PADDING))
            if inner.is_partial:
                self._parts.setdefault(inner.stream, []).append(inner.line)
                self._findings.needs_order = True
                return
            parts = self._parts.pop(inner.stream, [])
            text = "".join([*parts, inner.line]).strip(PADDING)
            n_lines = 1 + len(parts)
            line = text if parts else line
            wrapper_fields = (inner.repeats, line)
        *earlier, last = self._split_joined(text[:LOG_LINE_BYTES])
        for piece in earlier:
            yield self._row(piece, False, wrapper_fields), 0, piece.encode()
        row = self._row(last, text != line, wrapper_fields)
        # A request is the same in any wrapper. Any other line is shown as it is written.
        yield row, n_lines, (line if isinstance(row, Reason) and not earlier else last).encode()

    def _row(self, text: str, was_wrapped: bool, wrapper_fields: tuple[str | None, ...]) -> Row:
        row = self._parse(text)
        if not isinstance(row, Reason):
            return (*row, *wrapper_fields) if wrapper_fields else row
        if row in _UNPARSED and not text.strip():
            return Reason.EMPTY_LINE
        if row in _UNPARSED and wrappers.is_message(
            text, allows_free_text=was_wrapped or self._log.only_messages
        ):
            return Reason.MESSAGE
        return row


def _count_quotes(line: bytes) -> int:
    """Counts the quotes that are not escaped."""
    return line.replace(b"\\\\", b"").replace(b'\\"', b"").count(b'"')
