"""CSV, with any of the usual separators, and as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from topiclib.core.errors import InputError
from topiclib.core.settings import Settings
from topiclib.ingest.columns import each
from topiclib.ingest.formats import named, table_roles, vendors
from topiclib.ingest.formats.aliases import plain
from topiclib.ingest.formats.placeholders import first_given
from topiclib.ingest.formats.records import Findings, Kind, Records, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.tables import PADDING, title_of, with_encoding_checked
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.reasons import Reason, settle
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 200
BATCH_CHARACTERS = 4 << 20

_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")  # how a spreadsheet saves a number of twelve digits or more
_SHAPES = {
    "time": re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:$|[T ,])"),
    "path": re.compile("/"),
    "URL": re.compile(r"\w+://"),
    "other": re.compile("(?s)."),
}
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


@dataclass(frozen=True)
class Csv:
    roles: Roles
    separator: str
    header: tuple[str, ...]
    titles: frozenset[str]  # the header and the rows above it, each without its separators
    shapes: tuple[frozenset[str], ...]  # of each column's values in the first whole rows
    is_splittable: bool  # a quoted field may hold a line break, and the header may change
    has_quotes: bool = True

    container = "CSV"

    @property
    def title(self) -> str:
        return title_of(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        csv.field_size_limit(LINE_BYTES)
        try:
            for records in _CsvReader(self, split, findings).batches():
                yield named.as_requests(with_encoding_checked(self._tidied(records), split.file), self.roles)
        except csv.Error:
            raise InputError(
                f"{split.file.path} has a quote that is never closed, or a field past the limit of "
                f"{LINE_BYTES >> 20} MiB"
            ) from None

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Csv:
        return replace(self, is_splittable=self.is_splittable and not findings.needs_order)

    def _tidied(self, records: Records) -> Records:
        """Turns a field for each column into one for each role."""
        fields = {
            role: each(_first_given, *(records[name] for (name,) in places)).text()
            for role, places in self.roles.places.items()
        }
        if "count" in fields and self.separator == ",":  # then a comma is no decimal mark
            fields["count"] = each(lambda text: text and _THOUSANDS.sub("", text), fields["count"]).text()
        for role in fields.keys() & {"user", "page"}:
            rounded = each(lambda text: bool(_ROUNDED.fullmatch(text or "")), fields[role]).numbers(bool)
            settle(records.faults, rounded, Reason.ROUNDED_ID)
        return replace(records, fields=fields)


class _CsvReader:
    def __init__(self, table: Csv, split: Split, findings: Findings) -> None:
        self._table = table
        self._split = split
        self._findings = findings
        self._characters = 0
        self._names = list(
            dict.fromkeys(name for places in table.roles.places.values() for (name,) in places)
        )
        self._has_dated_title = any(title[:1].isdigit() for title in table.titles)
        self._is_ended = True  # whether the line that is being read has a newline
        self._follow(table.header)

    def _follow(self, header: Sequence[str]) -> None:
        """A header has the columns of the first, and perhaps others, in any order."""
        names = [plain(name) for name in header]
        self._width = len(header)
        self._positions = [
            header.index(name) if name in header else names.index(plain(name)) for name in self._names
        ]
        self._time = self._positions[self._names.index(self._table.roles.places["time"][0][0])]
        shapes = dict(zip(map(plain, self._table.header), self._table.shapes, strict=True))
        self._shapes = [shapes.get(name, frozenset()) for name in names]

    def batches(self) -> Iterator[Records]:
        table = self._table
        lines = self._lines()
        if table.roles.kind is Kind.TEXT:
            lines = _with_quotes_checked(lines, self._split.file, table.separator, self._width)
        quoting: Any = csv.QUOTE_MINIMAL if table.has_quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True, quoting=quoting)
        found = list[tuple[Row, int, bytes]]()
        done = 0
        keeps_lines = table.roles.kind is Kind.LOG
        for cells in reader:
            taken = reader.line_num - done
            done = reader.line_num
            is_plain = taken == 1 and len(cells) == self._width and cells[self._time][:1].isdigit()
            fault = None if is_plain and not self._has_dated_title else self._fault(cells)
            raw = ",".join(cells).encode() if fault or keeps_lines else b""
            found.append((fault or [cells[at] for at in self._positions], 1, raw))
            if taken > 1:
                found.append((Reason.BETWEEN_ROWS, taken - 1, b""))
            if self._characters > BATCH_CHARACTERS:
                yield Records.of(self._names, *zip(*found, strict=True))
                found = []
                self._characters = 0
        if found:
            yield Records.of(self._names, *zip(*found, strict=True))

    def _lines(self) -> Iterator[str]:
        for block in self._split.blocks():
            self._is_ended = block.endswith(b"\n")
            text = block.decode("utf-8-sig", errors="replace").replace("\r", " ")
            for line in text.removesuffix("\n").split("\n"):
                self._characters += len(line)
                yield line + "\n"

    def _fault(self, cells: list[str]) -> Reason | None:
        """Pads a row that is short of fields."""
        table = self._table
        joined = _joined(cells)
        if len(cells) > COLUMNS + 1:
            raise InputError(f"{self._split.file.path} has a row past the limit of {COLUMNS:,} columns")
        if not joined:
            return Reason.BETWEEN_ROWS
        if len(joined) < BATCH_CHARACTERS and set(map(plain, self._names)) <= set(map(plain, cells)):
            self._findings.needs_order |= list(map(plain, cells)) != list(map(plain, table.header))
            self._follow(cells)
            return Reason.HEADER
        if joined in table.titles:
            return Reason.HEADER
        if table.roles.kind is not Kind.TEXT and any(map(self._is_row, joined.split("\n")[1:])):
            return Reason.OPEN_QUOTE
        if _joined(cells[self._width :]):
            return Reason.EXTRA_FIELDS
        if len(cells) < self._width and not self._is_ended and any(self._shapes):
            return Reason.UNFINISHED
        if len(cells) < self._width and self._may_have_shifted(cells):
            return Reason.SHORT_ROW
        cells += [""] * (self._width - len(cells))
        return None

    def _may_have_shifted(self, cells: list[str]) -> bool:
        """Some programs leave out empty fields at the end. A row is taken so only if it fits no other way."""
        shapes = list(map(_shape, cells))
        lacking = self._width - len(cells)

        def fits(gap: int) -> bool:
            columns = self._shapes[:gap] + self._shapes[gap + lacking :]
            return all(not shape or shape in usual for shape, usual in zip(shapes, columns, strict=True))

        used = [at for at in self._positions if at < len(cells) and shapes[at] and self._shapes[at]]
        is_odd = any(shapes[at] not in self._shapes[at] for at in used)
        return is_odd or any(map(fits, range(max(used, default=-1) + 1)))

    def _is_row(self, line: str) -> bool:
        """Whether a line inside a field has the header's separators, and digits where the time would be."""
        cells = line.split(self._table.separator)
        return len(cells) >= self._width and bool(re.search(r"\d\d", cells[self._time]))


def _with_quotes_checked(lines: Iterable[str], file: InputFile, separator: str, width: int) -> Iterator[str]:
    """Refuses a file in which a stray quote would join rows or shift fields.

    Free text can look like rows, so only the quoting can tell the two apart.
    """
    between = re.escape(separator)
    opened = r' *+"(?:[^"]++|"")*+'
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
    if start.partition("\n")[0].count("\t") == vendors.SNOWPLOW_WIDTH - 1 and "collector_tstamp" not in start:
        names = tuple(
            vendors.SNOWPLOW_COLUMNS.get(at, f"column {at}") for at in range(vendors.SNOWPLOW_WIDTH)
        )
        found_roles = named.recognise(file.path, [(name,) for name in names], {}, settings)
        return Csv(found_roles, "\t", names, frozenset(), (frozenset(),) * len(names), True, has_quotes=False)
    candidates = []
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(start, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [tuple(row) for row in islice(reader, SAMPLE_ROWS)]
        for number, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            found = table_roles.roles_in(row, settings.input.columns)
            filled = sum(bool(cell.strip()) for cell in row)
            rank = (
                table_roles.are_enough(found) or named.is_known(row, settings),
                len(found) > 1,
                min(filled + len(found), 3),
                -number,
                filled,
            )
            candidates.append((rank, separator, rows[: number + 1], rows[number + 1 :]))
    if not candidates:
        return None
    (is_known, likely, *_), separator, headings, below = max(candidates)
    is_named = by_name and {".csv", ".tsv"} & set(map(str.lower, file.path.pure.suffixes))
    if not (is_known or likely or is_named or settings.input.format == "csv"):
        return None
    if len(header := headings[-1]) > COLUMNS:
        raise InputError(f"{file.path} has more than {COLUMNS:,} columns, which is the limit")
    whole = [row for row in below if len(row) == len(header)]
    sample: Sample = {
        (name,): [row[at].strip() for row in whole if row[at].strip()] for at, name in enumerate(header)
    }
    roles = named.recognise(file.path, [(name,) for name in header], sample, settings)
    last_line = file.unfinished_line.decode(errors="replace")
    is_cut = last_line.count('"') % 2 and re.search(rf'(?:^|{re.escape(separator)})"[^"]+$', last_line)
    if is_cut and roles.kind is not Kind.TEXT:
        raise InputError(f"{file.path} is truncated: it ends inside a quoted field")
    shapes = tuple(frozenset(map(_shape, sample[name,])) for name in header)
    return Csv(
        roles, separator, header, frozenset(map(_joined, headings)), shapes, is_splittable=not file.quoted
    )


def _joined(cells: Sequence[str]) -> str:
    return "".join(cell.strip(PADDING) for cell in cells)


def _first_given(*cells: str | None) -> str | None:
    return first_given(*(cell and cell.strip(PADDING) for cell in cells))


def _shape(cell: str) -> str:
    """Coarse, so that the first rows show all that a column has."""
    return next((name for name, pattern in _SHAPES.items() if pattern.match(cell.strip())), "")
