"""Reads a table of time, and uplink rate or CQI."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ...common.tables import DELIMITERS, find_sheet
from ...dataplane.capacity_trace import NoCapacityError, Steps
from ..radio import EFFICIENCY
from ..units import RATE, TIME, Unit

# Once all but a title's letters are gone. The group is its unit.
_TITLES = {
    "time": re.compile(r"(?:t|time|timestamp|elapsed|(?=sec|ms))(|s|secs?|seconds?|ms|milliseconds?)"),
    "rate": re.compile(
        r"(?:ul|up|uplink|upload)?(?:rate|bitrate|throughput|capacity|bandwidth)?(|[kmg]?b(?:ps|its|s))"
    ),
    "cqi": re.compile(r"cqi()"),
}
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")
_CLOCK = re.compile(r"(.*?)(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?) ?([ap]m)?", re.IGNORECASE)


class _Column(NamedTuple):
    place: int
    unit: str


def _columns(header: Sequence[str]) -> dict[str, _Column]:
    found: dict[str, _Column] = {}
    for index, title in enumerate(header):
        word = re.sub(r"[^a-z]", "", title.lower())
        for name, pattern in _TITLES.items():
            if word and (match := pattern.fullmatch(word)):
                if name in found:
                    raise ValueError(f"both {header[found[name].place]!r} and {title!r} could be the {name}; keep one")
                if re.search(r"Bps|B/s", title):
                    raise ValueError(f"{title!r} may be in bytes; give the rate in bits a second")
                found[name] = _Column(index, match[1])
    return found


def _are_titles(header: list[str]) -> bool:
    if "time" not in (columns := _columns(header)):
        return False
    downloads = any(title.lower().startswith(("dl", "down")) for title in header)
    if downloads and not ("rate" in columns and columns["rate"].unit):
        raise NoCapacityError("it is the log of a download, so any uplink column only shows what flowed")
    return len(columns) > 1


def _quantity(unit: Unit, scale: float | None, decimal_comma: bool, text: str) -> float:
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


def _cqi(text: str) -> float:
    if not _NUMBER.fullmatch(number := text.replace(",", ".")) or float(number) not in range(len(EFFICIENCY)):
        raise ValueError(f"a CQI is a whole number from 0 to 15, not {text!r}")
    return float(number)


def _moment(first: str, as_number: Callable[[str], float], text: str) -> float:
    """Only differences count, so a date in any form will do for as long as it stays the same."""
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return datetime.fromisoformat(text).timestamp()
    if not (clock := _CLOCK.fullmatch(text)):
        return as_number(text)
    if not (start := _CLOCK.fullmatch(first)) or clock[1] != start[1]:
        raise ValueError(f"{text} is not on the first row's day; write dates as 2026-03-04")
    hours = int(clock[2]) % 12 + 12 * (clock[5].lower() == "pm") if clock[5] else int(clock[2])
    return 3600 * hours + 60 * int(clock[3]) + float(clock[4].replace(",", "."))


def _read(cells: Mapping[int, str], title: str, parse: Callable[[str], float]) -> Iterator[float]:
    for row, text in cells.items():
        try:
            yield parse(text)
        except ValueError as error:
            raise ValueError(f"row {row}, column {title}: {error}") from None


def _lengths(cells: Mapping[int, str], title: str, unit: str, decimal_comma: bool) -> list[float]:
    first, scale = next(iter(cells.values())), 1e-3 if unit.startswith("m") else 1
    moments = list(_read(cells, title, partial(_moment, first, partial(_quantity, TIME, scale, decimal_comma))))
    lengths = [later - earlier for earlier, later in pairwise(moments)] or [1]
    for (row, text), length in zip(list(cells.items())[1:], lengths, strict=False):
        if length <= 0:
            raise ValueError(f"row {row}, column {title}: {text} is not later than the row before")
    if not unit and _NUMBER.fullmatch(first.replace(",", ".")):
        if moments[0] > 1e11:
            raise ValueError(
                f"column {title}: {first} is too large for seconds since 1970; if it is ms, call it time_ms"
            )
        if 36_000 < moments[0] < 73_000 and median(lengths) < 0.01:  # the years 1998 to 2099
            raise ValueError(
                f"column {title}: {first} looks like a spreadsheet's count of days; if seconds, call it time_s"
            )
    return [*lengths, lengths[-1]]


def read_table(data: bytes) -> tuple[str, Steps] | None:
    """A value holds until the next row, and the last for as long as the one before."""
    if not (sheet := find_sheet(data, _are_titles, DELIMITERS + " ")):
        return None
    kind = "rate" if "rate" in (columns := _columns(sheet.header)) else "cqi"
    time, value = columns["time"], columns[kind]
    times, values = {}, {}
    for row, cells in sheet.rows:
        times[row], values[row] = cells[time.place], cells[value.place]
    if not times:
        raise NoCapacityError("the table has no rows")
    # Unless semicolons part the columns, 1,234 could be a thousand times more, and is refused.
    decimal = re.compile(r"\d+,\d+" if sheet.delimiter == ";" else r"\d+,(\d{1,2}|\d{4,})")
    commas = any(map(decimal.fullmatch, (*times.values(), *values.values())))
    scale = 1000 ** "bkmg".index(value.unit[0]) if value.unit else None
    lengths = _lengths(times, sheet.header[time.place], time.unit, commas)
    found = _read(values, sheet.header[value.place], _cqi if kind == "cqi" else partial(_quantity, RATE, scale, commas))
    return "CQI table" if kind == "cqi" else "rate table", list(zip(lengths, found, strict=False))
