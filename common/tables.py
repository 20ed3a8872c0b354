"""Tables as spreadsheets save and open them."""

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
_MOST_ROWS, _MOST_COLUMNS, _MOST_TITLE_ROWS = 5_000_000, 200, 30

Rows = Iterator[tuple[int, list[str]]]  # numbered from 1, with their cells trimmed


class Sheet(NamedTuple):
    header: list[str]
    rows: Rows  # those below the titles that hold anything, each with a cell for every title
    delimiter: str  # empty in a workbook


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\3\4")


def normalise_column_name(title: str) -> str:
    """Without capitals, spaces, punctuation or a unit in brackets."""
    return re.sub(r"[^a-z0-9]", "", re.sub(r"[(\[].*", "", title.casefold()))


def _numbered(rows: Iterable[Iterable[Any]]) -> Rows:
    number = 0
    try:
        for number, row in enumerate(rows, 1):
            yield number, ["" if cell is None else str(cell).strip() for cell in row]
    except Exception as error:  # a damaged workbook can fail in any of its layers
        raise InputError(f"row {number + 1} cannot be read: {error}") from None


def _readings(data: bytes, delimiters: str) -> Iterator[tuple[str, Rows]]:
    """For each sheet or delimiter that might hold the table."""
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old or encrypted Excel workbook; save it as .xlsx or CSV, with no password")
    if not is_workbook(data):
        text = text_of(data)
        for delimiter in delimiters:
            reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
            yield delimiter, _numbered(reader)
        return
    import openpyxl  # slow to import

    try:
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    except Exception as error:
        raise InputError(f"it cannot be read as an Excel workbook: {error}") from None
    for sheet in book:
        sheet.reset_dimensions()  # some programs write them wrongly
        yield "", _numbered(sheet.iter_rows(max_col=_MOST_COLUMNS, values_only=True))


def _below(header: list[str], rows: Rows) -> Rows:
    width = len(header)
    for number, cells in rows:
        if number > _MOST_ROWS:
            raise InputError(f"it has more than {_MOST_ROWS:,} rows")
        # A comment is no row, and nor are the titles of a file that was pasted on. A spreadsheet's #N/A is one.
        if not any(cells) or cells == header or (cells[0][:1] == "#" and re.match(r"#+(\s|$)", cells[0])):
            continue
        if any(cells[width:]):
            raise InputError(f"row {number} has more cells than there are columns; is a decimal comma unquoted?")
        yield number, cells[:width] + [""] * (width - len(cells))


def _first(rows: Rows) -> Rows:
    with suppress(InputError):  # the quotes make no sense with this delimiter
        yield from islice(rows, _MOST_TITLE_ROWS)


def find_sheet(data: bytes, are_titles: Callable[[list[str]], bool], delimiters: str = DELIMITERS) -> Sheet | None:
    """In delimited text or an Excel workbook. Other lines may stand above the titles."""
    for delimiter, rows in _readings(data, delimiters):
        for _, cells in _first(rows):
            # Or a sentence could pass for titles.
            if 1 < sum(map(bool, cells)) <= (3 if delimiter == " " else len(cells)) and are_titles(cells):
                return Sheet(cells, _below(cells, rows), delimiter)
    return None


def spreadsheet_cell(value: str | float | None) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip()[:1] in tuple("=+-@") else value  # a spreadsheet would run it
    return "" if value is None else str(value) if isinstance(value, int) else f"{value:.6g}"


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
