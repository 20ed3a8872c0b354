"""Reads tables from delimited text and Excel workbooks, and writes CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .errors import InputError
from .inputs import text_of

DELIMITERS = ";\t,|"
_MAX_ROWS = 5_000_000
_MAX_COLUMNS = 200
_HEADER_SEARCH_ROWS = 30
_MAX_SPACE_DELIMITED_COLUMNS = 3  # With more, a sentence could pass for a header row.
_XLSX_MAGIC = b"PK\3\4"
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # This begins .xls files and encrypted .xlsx files.
_FORMULA_PREFIXES = ("=", "+", "-", "@")

Rows = Iterator[tuple[int, list[str]]]  # Each row has its number, from 1, and its trimmed cells.


class Sheet(NamedTuple):
    """A table. `rows` are those below the header row that are not empty, each with a cell for every column."""

    header: list[str]
    rows: Rows
    delimiter: str  # This is empty for a workbook.


def is_workbook(data: bytes) -> bool:
    return data.startswith(_XLSX_MAGIC)


def normalise_column_name(name: str) -> str:
    """Return the name without capitals, spaces, punctuation or a unit in brackets."""
    without_unit = re.sub(r"[(\[].*", "", name.casefold())
    return re.sub(r"[^a-z0-9]", "", without_unit)


def _numbered(rows: Iterable[Iterable[Any]]) -> Rows:
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            yield number, ["" if cell is None else str(cell).strip() for cell in row]
    except Exception as error:  # A damaged workbook can fail in any of its layers.
        raise InputError(f"row {number + 1} cannot be read: {error}") from None


def _candidate_tables(data: bytes, delimiters: str) -> Iterator[tuple[str, Rows]]:
    """Yield the delimiter and the rows for each sheet of a workbook, or for each way to split text."""
    if data.startswith(_OLE_MAGIC):
        raise InputError("it is an old or encrypted Excel workbook; save it as .xlsx or CSV, with no password")
    if not is_workbook(data):
        text = text_of(data)
        for delimiter in delimiters:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
            yield delimiter, _numbered(reader)
        return
    import openpyxl  # It is slow to import.

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:
        raise InputError(f"it cannot be read as an Excel workbook: {error}") from None
    for sheet in book:
        sheet.reset_dimensions()  # Some programs write them wrongly.
        yield "", _numbered(sheet.iter_rows(max_col=_MAX_COLUMNS, values_only=True))


def _data_rows(header: list[str], rows: Rows) -> Rows:
    width = len(header)
    for number, cells in rows:
        if number > _MAX_ROWS:
            raise InputError(f"it has more than {_MAX_ROWS:,} rows")
        if not any(cells) or cells == header:  # The header row repeats where two files were joined.
            continue
        if cells[0][:1] == "#" and re.match(r"#+(\s|$)", cells[0]):  # This is a comment, which #N/A is not.
            continue
        if any(cells[width:]):
            raise InputError(f"row {number} has more cells than there are columns; is a decimal comma unquoted?")
        yield number, cells[:width] + [""] * (width - len(cells))


def _leading_rows(rows: Rows) -> Rows:
    with suppress(InputError):  # The quotes make no sense with this delimiter.
        yield from islice(rows, _HEADER_SEARCH_ROWS)


def find_sheet(data: bytes, is_header: Callable[[list[str]], bool], delimiters: str = DELIMITERS) -> Sheet | None:
    """Return the first table whose header row `is_header` accepts. Other lines may come before that row."""
    for delimiter, rows in _candidate_tables(data, delimiters):
        for _, cells in _leading_rows(rows):
            filled = sum(map(bool, cells))
            if delimiter == " " and filled > _MAX_SPACE_DELIMITED_COLUMNS:
                continue
            if filled > 1 and is_header(cells):
                return Sheet(cells, _data_rows(cells, rows), delimiter)
    return None


def spreadsheet_cell(value: str | float | None) -> str:
    """Format a value for a CSV file, with an apostrophe before text that a spreadsheet would run as a formula."""
    if value is None:
        return ""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_PREFIXES) else value
    if isinstance(value, int):
        return str(value)
    return f"{value:.6g}"


@contextmanager
def csv_writer(
    path: Path, header: Sequence[str], flush: bool = False
) -> Iterator[Callable[[Iterable[object]], object]]:
    """Open a CSV file, and yield a function that writes one row as it is given. With `flush`, a crash loses no row."""
    with path.open("w", buffering=1 if flush else -1, encoding="utf-8", newline="") as file:
        write_row = csv.writer(file, lineterminator="\n").writerow
        write_row(map(spreadsheet_cell, header))
        yield write_row


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a whole table, with numbers to six decimals and text that no spreadsheet will run."""
    with csv_writer(path, header) as write_row:
        for row in rows:
            write_row(round(cell, 6) if isinstance(cell, float) else spreadsheet_cell(cell) for cell in row)
