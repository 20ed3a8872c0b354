"""Reads a trace from a table that has a column of times, and one of uplink rates or CQIs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ...common.tables import DELIMITERS, find_sheet
from ..radio import CQI_EFFICIENCY
from ..units import RATE, TIME, Unit
from .trace_steps import NoCapacityError, Steps

# These match the letters of a column name, in lower case. The group captures its unit.
_COLUMN_NAMES = {
    "time": re.compile(r"(?:t|time|timestamp|elapsed|(?=sec|ms))(|s|secs?|seconds?|ms|milliseconds?)"),
    "rate": re.compile(
        r"(?:ul|up|uplink|upload)?(?:rate|bitrate|throughput|capacity|bandwidth)?(|[kmg]?b(?:ps|its|s))"
    ),
    "cqi": re.compile(r"cqi()"),
}
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(.*?)(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?) ?([ap]m)?", re.IGNORECASE)


class _Column(NamedTuple):
    position: int
    unit: str


def _find_columns(header: Sequence[str]) -> dict[str, _Column]:
    found: dict[str, _Column] = {}
    for index, column_name in enumerate(header):
        letters = re.sub(r"[^a-z]", "", column_name.lower())
        if not letters:
            continue
        for quantity, pattern in _COLUMN_NAMES.items():
            if match := pattern.fullmatch(letters):
                if quantity in found:
                    other = header[found[quantity].position]
                    raise ValueError(f"both {other!r} and {column_name!r} could be the {quantity}; keep one")
                if re.search(r"Bps|B/s", column_name):
                    raise ValueError(f"{column_name!r} may be in bytes; give the rate in bits a second")
                found[quantity] = _Column(index, match[1])
    return found


def _is_header_row(header: list[str]) -> bool:
    columns = _find_columns(header)
    if "time" not in columns:
        return False
    downloads = any(column_name.lower().startswith(("dl", "down")) for column_name in header)
    if downloads and not ("rate" in columns and columns["rate"].unit):
        raise NoCapacityError("it is the log of a download, so any uplink column only shows what flowed")
    return len(columns) > 1


def _parse_quantity(unit: Unit, scale: float | None, decimal_comma: bool, text: str) -> float:
    if decimal_comma:
        if "." in text:
            raise ValueError(f"{text} has a point, but other numbers have a decimal comma")
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        if scale and not re.fullmatch(r"-?[\d.e+-]+\s*[^\d\s.,]+", text):
            raise ValueError(f"expected a number from 0 up, with no separators of thousands, not {text!r}")
        return unit.parse(text)
    if scale is None:
        raise ValueError(f"{text} has no unit; write it as {unit.example}, or call the column rate_mbps")
    return float(text) * scale


def _parse_cqi(text: str) -> float:
    number = text.replace(",", ".")
    if not _NUMBER.fullmatch(number) or float(number) not in range(len(CQI_EFFICIENCY)):
        raise ValueError(f"a CQI is a whole number from 0 to 15, not {text!r}")
    return float(number)


def _parse_time(first: str, as_number: Callable[[str], float], text: str) -> float:
    """Return a time in seconds. Only differences count, so a date may have any form as long as it stays the same."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return datetime.fromisoformat(text).timestamp()
    clock = _CLOCK.fullmatch(text)
    if not clock:
        return as_number(text)
    start = _CLOCK.fullmatch(first)
    if not start or clock[1] != start[1]:
        raise ValueError(f"{text} is not on the first row's day; write dates as 2026-03-04")
    hours = int(clock[2])
    if clock[5]:
        hours %= 12
        if clock[5].lower() == "pm":
            hours += 12
    return 3600 * hours + 60 * int(clock[3]) + float(clock[4].replace(",", "."))


def _parse_column(cells: Mapping[int, str], column_name: str, parse: Callable[[str], float]) -> Iterator[float]:
    for row, text in cells.items():
        try:
            yield parse(text)
        except ValueError as error:
            raise ValueError(f"row {row}, column {column_name}: {error}") from None


def _step_lengths(cells: Mapping[int, str], column_name: str, unit: str, decimal_comma: bool) -> list[float]:
    first = next(iter(cells.values()))
    scale = 1e-3 if unit.startswith("m") else 1
    as_number = partial(_parse_quantity, TIME, scale, decimal_comma)
    times = list(_parse_column(cells, column_name, partial(_parse_time, first, as_number)))
    lengths = [later - earlier for earlier, later in pairwise(times)] or [1]
    for (row, text), length in zip(list(cells.items())[1:], lengths, strict=False):
        if length <= 0:
            raise ValueError(f"row {row}, column {column_name}: {text} is not later than the row before")
    if not unit and _NUMBER.fullmatch(first.replace(",", ".")):
        if times[0] > 1e11:
            raise ValueError(
                f"column {column_name}: {first} is too large for seconds since 1970; if it is ms, call it time_ms"
            )
        if 36_000 < times[0] < 73_000 and median(lengths) < 0.01:  # As days, these are the years 1998 to 2099.
            raise ValueError(
                f"column {column_name}: {first} looks like a spreadsheet's count of days; if seconds, call it time_s"
            )
    return [*lengths, lengths[-1]]


def read_table(data: bytes) -> tuple[str, Steps] | None:
    """Return the kind of table and its steps, or None if no header row is found.

    A value holds until the next row, and the last holds for as long as the one before it.
    """
    sheet = find_sheet(data, _is_header_row, DELIMITERS + " ")
    if not sheet:
        return None
    columns = _find_columns(sheet.header)
    time = columns["time"]
    value = columns["rate"] if "rate" in columns else columns["cqi"]
    times = {}
    values = {}
    for row, cells in sheet.rows:
        times[row] = cells[time.position]
        values[row] = cells[value.position]
    if not times:
        raise NoCapacityError("the table has no rows")
    # Unless semicolons separate the columns, 1,234 could be a thousand times more, and is refused.
    with_decimal_comma = re.compile(r"\d+,\d+" if sheet.delimiter == ";" else r"\d+,(\d{1,2}|\d{4,})")
    decimal_comma = any(map(with_decimal_comma.fullmatch, (*times.values(), *values.values())))
    lengths = _step_lengths(times, sheet.header[time.position], time.unit, decimal_comma)
    kind = "CQI table"
    parse: Callable[[str], float] = _parse_cqi
    if "rate" in columns:
        kind = "rate table"
        scale = 1000 ** "bkmg".index(value.unit[0]) if value.unit else None
        parse = partial(_parse_quantity, RATE, scale, decimal_comma)
    return kind, list(zip(lengths, _parse_column(values, sheet.header[value.position], parse), strict=False))
