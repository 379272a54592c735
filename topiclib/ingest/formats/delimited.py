"""CSV, with any of the usual separators, and as spreadsheets save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from topiclib.core.errors import InputError
from topiclib.core.placeholders import first_present
from topiclib.core.settings import Settings
from topiclib.ingest.columns import Text, map_distinct
from topiclib.ingest.formats import column_roles, filters, json_values, table_roles, vendors
from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.records import Findings, Keys, Kind, Records, Roles, Row
from topiclib.ingest.formats.request_roles import Sample
from topiclib.ingest.formats.tables import PADDING, check_encoding, describe_table
from topiclib.ingest.limits import COLUMNS, LINE_BYTES
from topiclib.ingest.reasons import Reason, assign_reasons
from topiclib.ingest.sources.fingerprints import InputFile
from topiclib.ingest.sources.splits import Split

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 30
SAMPLE_ROWS = 200
BATCH_CHARACTERS = 4 << 20

_TABLE_NAME = re.compile(r"(?i)\.(?:csv|tsv|inter)(?:\.[^/]*)?$|\.xls[xm](?:/[^/]+)?$")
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
    shapes: tuple[frozenset[str], ...]  # for each column, the `_SHAPES` of its values in the first full rows
    is_splittable: bool  # not if a quoted field may hold a line break, or the header changes
    has_quotes: bool = True

    container = "CSV"

    @property
    def title(self) -> str:
        return describe_table(self.container, self.roles)

    def read(self, split: Split, findings: Findings) -> Iterator[Records]:
        csv.field_size_limit(LINE_BYTES)
        try:
            for records in _CsvReader(self, split, findings).batches():
                yield column_roles.as_requests(check_encoding(self._by_role(records), split.file), self.roles)
        except csv.Error:
            raise InputError(
                f"{split.file.path} has a quote that is never closed, or a field past the limit of "
                f"{LINE_BYTES >> 20} MiB"
            ) from None

    def revised(self, file: InputFile, findings: Findings, settings: Settings) -> Csv:
        return replace(self, is_splittable=self.is_splittable and not findings.needs_order)

    def _by_role(self, records: Records) -> Records:
        """Turns a field for each column into a field for each role, and rejects rounded ids."""
        cells = _columns(records, {keys for paths in self.roles.paths.values() for keys in paths})
        fields = {
            role: map_distinct(_first_present_cell, *(cells[keys] for keys in paths)).text()
            for role, paths in self.roles.paths.items()
        }
        if "count" in fields and self.separator == ",":  # then a comma is no decimal mark
            fields["count"] = map_distinct(
                lambda text: text and _THOUSANDS.sub("", text), fields["count"]
            ).text()
        for role in fields.keys() & {"user", "page"}:
            rounded = map_distinct(lambda text: bool(_ROUNDED.fullmatch(text or "")), fields[role]).numbers(
                bool
            )
            assign_reasons(records.faults, rounded, Reason.ROUNDED_ID)
        return replace(records, fields=fields)


class _CsvReader:
    """Reads the rows of one split, and follows any change of header."""

    def __init__(self, table: Csv, split: Split, findings: Findings) -> None:
        self._table = table
        self._split = split
        self._findings = findings
        self._characters = 0
        self._names = list(dict.fromkeys(keys[0] for paths in table.roles.paths.values() for keys in paths))
        self._has_dated_title = any(title[:1].isdigit() for title in table.titles)
        self._has_newline = True  # false while reading a last line that lacks one
        self._use_header(table.header)

    def _use_header(self, header: Sequence[str]) -> None:
        """Adopts a header. A later one has the columns of the first, and perhaps others, in any order."""
        names = [normalize_name(name) for name in header]
        self._width = len(header)
        self._positions = [
            header.index(name) if name in header else names.index(normalize_name(name))
            for name in self._names
        ]
        self._time = self._positions[self._names.index(self._table.roles.paths["time"][0][0])]
        shapes = dict(zip(map(normalize_name, self._table.header), self._table.shapes, strict=True))
        self._shapes = [shapes.get(name, frozenset()) for name in names]

    def batches(self) -> Iterator[Records]:
        table = self._table
        lines = self._lines()
        if table.roles.kind is Kind.TEXT:
            lines = _check_quotes(lines, self._split.file, table.separator, self._width)
        quoting: Any = csv.QUOTE_MINIMAL if table.has_quotes else csv.QUOTE_NONE
        reader = csv.reader(lines, delimiter=table.separator, skipinitialspace=True, quoting=quoting)
        batch = list[tuple[Row, int, bytes]]()
        lines_read = 0
        keeps_raw = table.roles.kind is Kind.LOG
        for cells in reader:
            n_lines = reader.line_num - lines_read
            lines_read = reader.line_num
            is_regular = n_lines == 1 and len(cells) == self._width and cells[self._time][:1].isdigit()
            fault = None if is_regular and not self._has_dated_title else self._fault(cells)
            raw = ",".join(cells).encode() if fault or keeps_raw else b""
            batch.append((fault or [cells[position] for position in self._positions], 1, raw))
            if n_lines > 1:
                batch.append((Reason.BETWEEN_ROWS, n_lines - 1, b""))
            if self._characters > BATCH_CHARACTERS:
                yield Records.from_rows(self._names, *zip(*batch, strict=True))
                batch = []
                self._characters = 0
        if batch:
            yield Records.from_rows(self._names, *zip(*batch, strict=True))

    def _lines(self) -> Iterator[str]:
        for block in self._split.blocks():
            self._has_newline = block.endswith(b"\n")
            text = block.decode("utf-8-sig", errors="replace").replace("\r", " ")
            for line in text.removesuffix("\n").split("\n"):
                self._characters += len(line)
                yield line + "\n"

    def _fault(self, cells: list[str]) -> Reason | None:
        """Returns why an irregular row is no record, or None. A row that is merely short is padded."""
        table = self._table
        content = _join_cells(cells)
        if len(cells) > COLUMNS + 1:
            raise InputError(f"{self._split.file.path} has a row past the limit of {COLUMNS:,} columns")
        if not content:
            return Reason.BETWEEN_ROWS
        if len(content) < BATCH_CHARACTERS and set(map(normalize_name, self._names)) <= set(
            map(normalize_name, cells)
        ):
            self._findings.needs_order |= list(map(normalize_name, cells)) != list(
                map(normalize_name, table.header)
            )
            self._use_header(cells)
            return Reason.HEADER
        if content in table.titles:
            return Reason.HEADER
        if table.roles.kind is not Kind.TEXT and any(map(self._is_row, content.split("\n")[1:])):
            return Reason.OPEN_QUOTE
        if _join_cells(cells[self._width :]):
            return Reason.EXTRA_FIELDS
        if len(cells) < self._width and not self._has_newline and any(self._shapes):
            return Reason.UNFINISHED
        if len(cells) < self._width and self._may_have_shifted(cells):
            return Reason.SHORT_ROW
        cells += [""] * (self._width - len(cells))
        return None

    def _may_have_shifted(self, cells: list[str]) -> bool:
        """Whether a short row may lack fields elsewhere than at its end, where some programs omit empty ones.

        It may if a needed cell has an unusual shape, or if a gap before such a cell would fit as well.
        """
        shapes = list(map(_shape, cells))
        n_missing = self._width - len(cells)

        def fits(gap: int) -> bool:
            columns = self._shapes[:gap] + self._shapes[gap + n_missing :]
            return all(not shape or shape in usual for shape, usual in zip(shapes, columns, strict=True))

        present = [position for position in self._positions if position < len(cells)]
        comparable = [position for position in present if shapes[position] and self._shapes[position]]
        is_unusual = any(shapes[position] not in self._shapes[position] for position in comparable)
        return is_unusual or any(map(fits, range(max(comparable, default=-1) + 1)))

    def _is_row(self, line: str) -> bool:
        """Whether a line inside a field has the header's separators, and digits where the time would be."""
        cells = line.split(self._table.separator)
        return len(cells) >= self._width and bool(re.search(r"\d\d", cells[self._time]))


def _check_quotes(lines: Iterable[str], file: InputFile, separator: str, width: int) -> Iterator[str]:
    """Refuses a file in which a stray quote would join rows or shift fields.

    Free text can look like rows, so only the quoting can tell the two apart.
    """
    delimiter = re.escape(separator)
    open_cell = r' *+"(?:[^"]++|"")*+'
    cell = rf'(?:{open_cell}" *+|(?! *")[^{delimiter}]*+)'
    well_formed = re.compile(rf"(?:{cell}{delimiter})*+(?:(?P<open>{open_cell})|{cell})")
    open_since = 0  # the line on which a row began, while one of its quotes is open
    for number, line in enumerate(lines, 1):
        if '"' in line:
            row = well_formed.fullmatch(('"' if open_since else "") + line.removesuffix("\n"))
            if row:
                open_since = (open_since or number) if row["open"] else 0
            elif open_since or line.count(separator) != width - 1 or line.count('"') % 2:
                open_since = open_since or number
                break
        yield line
    if open_since:
        raise InputError(
            f"{file.path} has a quote that is never closed, or is not doubled inside a quoted field, "
            f'in the row that starts on line {open_since:,}. Write a quote in a field as "say ""yes"" now"'
        )


def recognise(file: InputFile, start: str, settings: Settings, by_name: bool) -> Csv | None:
    """Returns the format of a CSV file that begins with `start`, or None if it is not one.

    With `by_name`, a name such as a.csv is proof enough, and a file without the needed columns is refused.
    """
    if start.partition("\n")[0].count("\t") == vendors.SNOWPLOW_WIDTH - 1 and "collector_tstamp" not in start:
        return _headerless_snowplow(file, settings)
    layout = max(_candidate_layouts(start, settings), default=None)
    if layout is None:
        return None
    has_csv_name = by_name and _TABLE_NAME.search(file.path.name)
    if not (layout.has_all_roles or layout.has_some_roles or has_csv_name or settings.input.format == "csv"):
        return None
    header = layout.headings[-1]
    if len(header) > COLUMNS:
        raise InputError(f"{file.path} has more than {COLUMNS:,} columns, which is the limit")
    full_rows = [row for row in layout.body if len(row) == len(header)]
    sample: Sample = {
        (name,): [row[position].strip() for row in full_rows if row[position].strip()]
        for position, name in enumerate(header)
    }
    roles = column_roles.recognise(file.path, [(name,) for name in header], sample, settings)
    if layout.separator == ";":  # as spreadsheets save it where a comma is the decimal mark
        roles = replace(roles, filters=filters.with_decimal_commas(roles.filters))
    if roles.kind is not Kind.TEXT and _ends_inside_quotes(file, layout.separator):
        raise InputError(f"{file.path} is truncated: it ends inside a quoted field")
    titles = frozenset(map(_join_cells, layout.headings))
    shapes = tuple(frozenset(map(_shape, sample[name,])) for name in header)
    return Csv(roles, layout.separator, header, titles, shapes, is_splittable=not file.quoted)


class _Layout(NamedTuple):
    """A guess at the separator and the header row. Of two guesses, the greater tuple is the better."""

    has_all_roles: bool
    has_some_roles: bool
    evidence: int  # the header's filled cells and roles, up to 3
    earliness: int  # minus the number of rows above the header
    filled_cells: int
    separator: str
    headings: list[tuple[str, ...]]  # any title rows, and then the header
    body: list[tuple[str, ...]]


def _candidate_layouts(start: str, settings: Settings) -> Iterator[_Layout]:
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(start, newline=None), delimiter=separator, skipinitialspace=True)
        rows = [tuple(row) for row in islice(reader, SAMPLE_ROWS)]
        for number, row in enumerate(rows[: MAX_TITLE_ROWS + 1]):
            roles = table_roles.roles_in(row, settings.input.columns)
            filled_cells = sum(bool(cell.strip()) for cell in row)
            yield _Layout(
                has_all_roles=table_roles.are_enough(roles) or column_roles.is_known_header(row, settings),
                has_some_roles=len(roles) > 1,
                evidence=min(filled_cells + len(roles), 3),
                earliness=-number,
                filled_cells=filled_cells,
                separator=separator,
                headings=rows[: number + 1],
                body=rows[number + 1 :],
            )


def _headerless_snowplow(file: InputFile, settings: Settings) -> Csv:
    positions = range(vendors.SNOWPLOW_WIDTH)
    header = tuple(vendors.SNOWPLOW_COLUMNS.get(position, f"column {position}") for position in positions)
    roles = column_roles.recognise(file.path, [(name,) for name in header], {}, settings)
    shapes = (frozenset[str](),) * len(header)
    return Csv(roles, "\t", header, frozenset(), shapes, is_splittable=True, has_quotes=False)


def _ends_inside_quotes(file: InputFile, separator: str) -> bool:
    last_line = file.unfinished_line.decode(errors="replace")
    has_open_quote = last_line.count('"') % 2 == 1
    return has_open_quote and bool(re.search(rf'(?:^|{re.escape(separator)})"[^"]+$', last_line))


def _columns(records: Records, paths: Iterable[Keys]) -> dict[Keys, Text]:
    """The column at each path. Further keys lead into cells that are JSON objects, each parsed once."""
    objects = cache(lambda name: map_distinct(lambda cell: json_values.load(cell or ""), records[name]))

    def nested(keys: Keys) -> Text:
        values = objects(keys[0]).apply(lambda cell: json_values.first_value(cell, [keys[1:]]))
        return values.apply(json_values.as_text).text()

    return {keys: nested(keys) if len(keys) > 1 else records[keys[0]] for keys in paths}


def _join_cells(cells: Sequence[str]) -> str:
    return "".join(cell.strip(PADDING) for cell in cells)


def _first_present_cell(*cells: str | None) -> str | None:
    return first_present(*(cell and cell.strip(PADDING) for cell in cells))


def _shape(cell: str) -> str:
    """Classifies a cell, so coarsely that the first rows show every class that a column has."""
    return next((name for name, pattern in _SHAPES.items() if pattern.match(cell.strip())), "")
