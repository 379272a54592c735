"""CSV, with any of the usual separators, and as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from topiclib.errors import InputError
from topiclib.ingest.columns import each
from topiclib.ingest.formats import table_roles
from topiclib.ingest.formats.records import Findings, Kind, Records, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.tables import PADDING, title_of, with_encoding_checked
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.reasons import Reason, settle
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split
from topiclib.settings import Settings

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 200
BATCH_CHARACTERS = 4 << 20

_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")  # how a spreadsheet saves a number of twelve digits or more
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


@dataclass(frozen=True)
class Csv:
    roles: Roles
    separator: str
    header: tuple[str, ...]
    titles: frozenset[str]  # the header and the rows above it, each without its separators
    is_splittable: bool  # a quoted field may hold a line break

    @property
    def title(self) -> str:
        return title_of("CSV", self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        csv.field_size_limit(LINE_BYTES)
        try:
            for records in _Reader(self, split).batches():
                yield with_encoding_checked(self._tidied(records), split.file)
        except csv.Error:
            raise InputError(
                f"{split.file.path} has a quote that is never closed, or a field past the limit of "
                f"{LINE_BYTES >> 20} MiB"
            ) from None

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Csv:
        return replace(self, is_splittable=self.is_splittable and not findings.needs_order)

    def _tidied(self, records: Records) -> Records:
        fields = {name: each(_stripped, field).text() for name, field in records.fields.items()}
        if "count" in fields and self.separator == ",":  # then a comma is no decimal mark
            fields["count"] = each(lambda text: text and _THOUSANDS.sub("", text), fields["count"]).text()
        for role in fields.keys() & {"user", "page"}:
            rounded = each(lambda text: bool(_ROUNDED.fullmatch(text or "")), fields[role]).numbers(bool)
            settle(records.faults, rounded, Reason.ROUNDED_ID)
        return replace(records, fields=fields)


class _Reader:
    def __init__(self, table: Csv, split: Split) -> None:
        self._table, self._split, self._characters = table, split, 0
        self._positions = [table.header.index(places[0][0]) for places in table.roles.places.values()]
        self._time = self._positions[list(table.roles.places).index("time")]
        self._has_dated_title = any(title[:1].isdigit() for title in table.titles)

    def batches(self) -> Iterator[Records]:
        table, width, lines = self._table, len(self._table.header), self._lines()
        if table.roles.kind is Kind.TEXT:
            lines = _with_quotes_checked(lines, self._split.file, table.separator, width)
        reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True)
        rows: list[Row] = []
        counts, raws, done = list[int](), list[bytes](), 0
        for cells in reader:
            taken, done = reader.line_num - done, reader.line_num
            is_plain = taken == 1 and len(cells) == width and cells[self._time][:1].isdigit()
            fault = None if is_plain and not self._has_dated_title else self._fault(cells)
            rows.append(fault or [cells[at] for at in self._positions])
            raws.append(table.separator.join(cells).encode() if fault else b"")
            counts.append(1)
            if taken > 1:
                rows.append(Reason.BETWEEN_ROWS)
                raws.append(b"")
                counts.append(taken - 1)
            if self._characters > BATCH_CHARACTERS:
                yield Records.of(list(table.roles.places), rows, counts, raws)
                rows, counts, raws, self._characters = [], [], [], 0
        if rows:
            yield Records.of(list(table.roles.places), rows, counts, raws)

    def _lines(self) -> Iterator[str]:
        for block in self._split.blocks():
            for line in (
                block.decode("utf-8-sig", errors="replace").replace("\r", " ").removesuffix("\n").split("\n")
            ):
                self._characters += len(line)
                yield line + "\n"

    def _fault(self, cells: list[str]) -> Reason | None:
        """Pads a row that is short of fields."""
        table, width, joined = self._table, len(self._table.header), _joined(cells)
        if len(cells) > COLUMNS + 1:
            raise InputError(f"{self._split.file.path} has a row past the limit of {COLUMNS:,} columns")
        if not joined:
            return Reason.BETWEEN_ROWS
        if joined in table.titles:
            return Reason.HEADER
        if table.roles.kind is not Kind.TEXT and any(map(self._is_row, joined.split("\n")[1:])):
            return Reason.OPEN_QUOTE
        if _joined(cells[width:]):
            return Reason.EXTRA_FIELDS
        cells += [""] * (width - len(cells))
        return None

    def _is_row(self, line: str) -> bool:
        """Whether a line inside a field has the header's separators, and digits where the time would be."""
        cells = line.split(self._table.separator)
        return len(cells) >= len(self._table.header) and bool(re.search(r"\d\d", cells[self._time]))


def _with_quotes_checked(lines: Iterable[str], file: InputFile, separator: str, width: int) -> Iterator[str]:
    """Refuses a file in which a stray quote would join rows or shift fields.

    Free text can look like rows, so only the quoting can tell the two apart.
    """
    between, opened = re.escape(separator), r' *+"(?:[^"]++|"")*+'
    cell = rf'(?:{opened}" *+|(?! *")[^{between}]*+)'
    well_formed = re.compile(rf"(?:{cell}{between})*+(?:(?P<open>{opened})|{cell})")
    start = 0  # the line on which a row began, while one of its quotes is open
    for number, line in enumerate(lines, 1):
        if '"' in line:
            if row := well_formed.fullmatch(('"' if start else "") + line.removesuffix("\n")):
                start = (start or number) if row["open"] else 0
            elif start or line.count(separator) != width - 1 or line.count('"') % 2:
                start = start or number
                break
        yield line
    if start:
        raise InputError(
            f"{file.path} has a quote that is never closed, or is not doubled inside a quoted field, "
            f'in the row that starts on line {start:,}. Write a quote in a field as "say ""yes"" now"'
        )


def recognise(file: InputFile, start: str, settings: Settings, by_name: bool) -> Csv | None:
    """`by_name` lets a name such as a.csv settle that it is a table, whose columns must then be found."""
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(start, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [tuple(row) for row in islice(reader, SAMPLE_ROWS)]
        for number, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            found = table_roles.roles_in(row, settings.input.columns)
            filled = sum(bool(cell.strip()) for cell in row)
            rank = (
                table_roles.are_enough(found),
                len(found) > 1,
                min(filled + len(found), 3),
                -number,
                filled,
            )
            candidates.append((rank, separator, rows[: number + 1], rows[number + 1 :]))
    if not candidates:
        return None
    (_, likely, *_), separator, headings, below = max(candidates)
    named = by_name and {".csv", ".tsv"} & set(map(str.lower, file.path.pure.suffixes))
    if not (likely or named or settings.input.format == "csv"):
        return None
    if len(header := headings[-1]) > COLUMNS:
        raise InputError(f"{file.path} has more than {COLUMNS:,} columns, which is the limit")
    whole = [row for row in below if len(row) == len(header)]
    sample: Sample = {
        (name,): [row[at].strip() for row in whole if row[at].strip()] for at, name in enumerate(header)
    }
    roles = table_roles.recognise(file.path, [(name,) for name in header], sample, settings)
    last_line = file.unfinished_line.decode(errors="replace")
    is_cut = last_line.count('"') % 2 and re.search(rf'(?:^|{re.escape(separator)})"[^"]+$', last_line)
    if is_cut and roles.kind is not Kind.TEXT:
        raise InputError(f"{file.path} is truncated: it ends inside a quoted field")
    return Csv(roles, separator, header, frozenset(map(_joined, headings)), is_splittable=not file.quoted)


def _joined(cells: Sequence[str]) -> str:
    return "".join(cell.strip(PADDING) for cell in cells)


def _stripped(text: str | None) -> str | None:
    return text and text.strip(PADDING)
