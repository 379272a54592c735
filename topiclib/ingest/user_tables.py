"""Reads a file about users, such as their outcomes, links or attributes, as rows of text."""

import csv
import datetime as dt
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from zoneinfo import ZoneInfo

import pyarrow.parquet as pq

from topiclib.core.errors import InputError
from topiclib.core.placeholders import is_missing
from topiclib.core.settings import Input
from topiclib.core.time_units import DAY
from topiclib.corpus.dates import day_of
from topiclib.corpus.side_tables import COLUMN_ALIASES
from topiclib.ingest.formats.aliases import normalize_name
from topiclib.ingest.formats.delimited import MAX_TITLE_ROWS, SEPARATORS
from topiclib.ingest.formats.table_roles import USUAL_IN_EVENTS
from topiclib.ingest.formats.tables import PADDING
from topiclib.ingest.reading import proven_order
from topiclib.ingest.rules import times
from topiclib.ingest.sources.fingerprints import InputFile

Row = dict[str, str | None]

# Numbers by their decimal mark. Thousands may be set apart by the other mark, a space or an apostrophe.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:\d*+|[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{3}})++|[1-9]\d?(?:[{other}]\d\d)++[{other}]\d{{3}})"
        rf"(?:[{mark}]\d++)?"
    )
    for mark, other in (".,", ",.")
}

USUAL_NAMES = {"user": [*USUAL_IN_EVENTS["user"].split(), "id"], "outcome": ["outcome"]} | {
    name: [name, *others] for name, others in COLUMN_ALIASES.items()
}
_REMEDIES = {
    "outcome": "set model.outcome_column",
    "user": "set input.columns.user",
    "source": "give it a header with source and target",
}


@dataclass(frozen=True)
class UserFile:
    """CSV, JSON Lines or Parquet. It is streamed, and read anew at each use."""

    file: InputFile
    required: Mapping[str, Sequence[str]]  # each column's possible names, in order of preference
    optional: Mapping[str, Sequence[str]]
    options: Input

    def rows(self) -> Iterator[Row]:
        """Yields the rows under their standard column names. A readable `day` is spelled as YYYY-MM-DD."""
        order = self._date_order()
        zone = ZoneInfo(self.options.timezone)
        for row in self._rows():
            if text := row.get("day"):
                time = times.local_time(times.from_spreadsheet(text), zone, order)
                row["day"] = text if time is None else str(day_of(time // DAY))
            yield row

    def outcome_rows(self) -> Iterator[Row]:
        """`rows`, with NA and the like as empty, and each `outcome` that is a number in Python's form."""
        candidates = (_decimal_marks(row["outcome"] or "") for row in self._rows())
        proven = {marks[0] for marks in candidates if len(marks) == 1}
        for row in self.rows():
            row |= {column: None for column in ("outcome", "day") if is_missing(row[column])}
            yield row | {"outcome": row["outcome"] and self._plain_number(row["outcome"], proven)}

    def _plain_number(self, text: str, proven: set[str]) -> str:
        """`proven` are the decimal marks that the file's other numbers have."""
        marks = _decimal_marks(text)
        if len(marks) > 1 and len(proven) == 1:
            marks = list(proven)
        elif len(marks) > 1 and "," in text:
            raise InputError(
                f"{self.file.path} has the outcome {text!r}, and its other numbers do not show whether "
                "that comma marks decimals or thousands: write them with a decimal point alone"
            )
        return re.sub(rf"[^\d{marks[0]}+-]", "", text).replace(",", ".") if marks else text

    def _date_order(self) -> str:
        if self.options.date_order != "auto" or "day" not in self.optional:
            return self.options.date_order
        dates = {}  # an example for each set of possible orders
        for text in filter(None, (row["day"] for row in self._rows())):
            orders = times.possible_date_orders(text)
            if orders:
                dates[orders] = [text]
        return proven_order(self.file.path, dates) if dates else "day-first"

    def _rows(self) -> Iterator[Row]:
        names_by_header: dict[tuple[str, ...], dict[str, str | None]] = {}
        for record in self._records():
            names = tuple(record)
            if names not in names_by_header:
                names_by_header[names] = self._match_columns(names, is_first=not names_by_header)
            yield {column: _text(record.get(name)) for column, name in names_by_header[names].items()}

    def _match_columns(self, names: Sequence[str], is_first: bool) -> dict[str, str | None]:
        """Maps each column to its name in the file, or None. The first record must have all required ones."""
        by_name = {normalize_name(name): name for name in reversed(names)}
        name_in_file = {
            column: next(
                (by_name[normalize_name(name)] for name in choices if normalize_name(name) in by_name), None
            )
            for column, choices in {**self.required, **self.optional}.items()
        }
        missing = [self.required[column][0] for column in self.required if not name_in_file[column]]
        if is_first and missing:
            listing = ", ".join(repr(name[:40]) for name in names[:30])
            hint = f": {_REMEDIES[missing[0]]}" if missing[0] in _REMEDIES else ""
            raise InputError(f"{self.file.path} has no column {missing[0]!r} among {listing}{hint}")
        return name_in_file

    def _records(self) -> Iterator[dict]:
        start = self.file.sample.decode("utf-8-sig", errors="replace")
        if start.startswith("PAR1"):
            with self.file.path.open() as stream:
                yield from (
                    row for batch in pq.ParquetFile(stream).iter_batches() for row in batch.to_pylist()
                )
        elif not self.file.utf8:
            raise InputError(f"{self.file.path} is not UTF-8 text: save it as UTF-8")
        elif re.match(r"\s*\[\s*\{", start):
            raise InputError(f"{self.file.path} is a JSON array: `jq -c '.[]'` turns it into lines")
        elif start.lstrip().startswith("{"):
            yield from self._json_records()
        else:
            yield from self._csv_records(start)

    def _json_records(self) -> Iterator[dict]:
        for number, line in enumerate(self.file.text_lines(), 1):
            try:
                yield from [dict(json.loads(line, parse_float=str))] if line.strip() else ()
            except (ValueError, TypeError):
                raise InputError(f"line {number:,} of {self.file.path} is not a JSON object") from None

    def _csv_records(self, start: str) -> Iterator[dict]:
        separator, rows_above = self._find_header(start)
        reader = csv.reader(self.file.text_lines(), delimiter=separator, skipinitialspace=True)
        rows = islice(reader, rows_above, None)
        try:
            header = next(rows)
            for cells in rows:
                if "".join(cells).strip() and cells != header:
                    yield dict(zip(header, cells + [""] * len(header), strict=False))
        except csv.Error:
            raise InputError(f"{self.file.path} has a quote that is never closed") from None

    def _find_header(self, start: str) -> tuple[str, int]:
        """Returns the separator, and the number of rows above the header.

        The header is the first row with the most required columns. A space is the separator of last resort.
        """
        required = [set(map(normalize_name, names)) for names in self.required.values()]
        candidates = []
        for separator in SEPARATORS + " ":
            rows = islice(csv.reader(start.splitlines(), delimiter=separator), MAX_TITLE_ROWS)
            for number, row in enumerate(rows):
                n_required = sum(not names.isdisjoint(map(normalize_name, row)) for names in required)
                rank = (n_required, separator != " ", len(row) > 1, -number, len(row))
                candidates.append((rank, separator, number))
        if not candidates:
            raise InputError(f"{self.file.path} is empty")
        _, separator, rows_above = max(candidates)
        return separator, rows_above


def _text(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, dt.date):
        return value.isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = str(value).strip(PADDING)
    return text if text and text != "nan" else None


def _decimal_marks(text: str) -> list[str]:
    """The decimal marks with which a text can be read as a number."""
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(text)]
