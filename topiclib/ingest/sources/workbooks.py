"""The sheets of an Excel workbook, as CSV."""

import csv
import datetime as dt
import io
import re
import warnings
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import IO, Any

MAX_PADDED_COLUMNS = 256  # a sheet in which whole rows are coloured claims to have all 16,384


def sheets_with_data(stream: IO[bytes]) -> list[str]:
    """The names of the visible sheets that have any value."""
    with _opened(stream) as workbook:
        visible = [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        return [sheet.title for sheet in visible if any(_rows(sheet))]


def csv_lines(stream: IO[bytes], sheet_name: str) -> Generator[bytes, None, None]:
    """Yields the rows of a sheet that are not empty."""
    with _opened(stream) as workbook:
        for row in _rows(workbook[sheet_name]):
            line = io.StringIO()
            csv.writer(line, lineterminator="\n").writerow(row)
            yield line.getvalue().encode()


@contextmanager
def _opened(stream: IO[bytes]) -> Iterator[Any]:
    import openpyxl  # it is slow to import, and few inputs need it

    warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it cannot keep
    try:
        with closing(
            openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        ) as book:
            yield book
    except Exception as error:  # openpyxl has no error of its own for a part that it cannot parse
        raise OSError(f"it is no valid workbook ({type(error).__name__})") from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    """Each row that has a value, at least as wide as those above it."""
    width = min(sheet.max_column or 0, MAX_PADDED_COLUMNS)
    sheet.reset_dimensions()  # some programs state them wrongly, which would cut the sheet short
    for cells in sheet.iter_rows():
        row = ["" if cell.value is None else _text(cell.value, cell.number_format) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if row:
            width = max(width, len(row))
            yield row + [""] * (width - len(row))


def _text(value: object, number_format: str) -> str:
    """A cell's value. Dates become ISO 8601, and whole numbers keep the leading zeros that the cell shows."""
    if isinstance(value, dt.datetime):
        is_date = value.time() == dt.time() and "h" not in number_format.lower()
        return str(value.date() if is_date else value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        digits = len(number_format) if re.fullmatch("0+", number_format) else 1
        return f"{int(value):0{digits}}"
    return str(value)
