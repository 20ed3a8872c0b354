"""Reads a table of time, and uplink rate or CQI."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from ..common.tables import DELIMITERS, find_sheet
from .radio import EFFICIENCY
from .trace import NoCapacityError, Steps
from .units import RATE, TIME, Unit

# Once all but a title's letters are gone. The group is its unit.
_TITLES = {
    "time": re.compile(r"(?:t|time|timestamp|elapsed|(?=sec|ms))(|s|secs?|seconds?|ms|milliseconds?)"),
    "rate": re.compile(
        r"(?:ul|up|uplink|upload)?(?:rate|bitrate|throughput|capacity|bandwidth)?(|[kmg]?b(?:ps|its|s))"
    ),
    "cqi": re.compile(r"cqi()"),
}
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")


class _Column(NamedTuple):
    place: int
    unit: str


def _columns(titles: Sequence[str]) -> dict[str, _Column]:
    found: dict[str, _Column] = {}
    for index, title in enumerate(titles):
        word = re.sub(r"[^a-z]", "", title.lower())
        for name, pattern in _TITLES.items():
            if word and (match := pattern.fullmatch(word)):
                if name in found:
                    raise ValueError(f"both {titles[found[name].place]!r} and {title!r} could be the {name}; keep one")
                if re.search(r"Bps|B/s", title):
                    raise ValueError(f"{title!r} may be in bytes; give the rate in bits a second")
                found[name] = _Column(index, match[1])
    return found


def _are_titles(titles: list[str]) -> bool:
    if "time" not in (columns := _columns(titles)):
        return False
    downloads = any(title.lower().startswith(("dl", "down")) for title in titles)
    if downloads and not ("rate" in columns and columns["rate"].unit):
        raise NoCapacityError("it is the log of a download, so any uplink column only shows what flowed")
    return len(columns) > 1


def _quantity(text: str, unit: Unit, scale: float | None, decimal_comma: bool) -> float:
    if decimal_comma:
        if "." in text:
            raise ValueError(f"{text} has a point, but other numbers have a decimal comma")
        text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        return unit.parse(text)
    if scale is None:
        raise ValueError(f"{text} has no unit; write it as {unit.example}, or call the column rate_mbps")
    return float(text) * scale


def read_table(data: bytes) -> tuple[str, Steps] | None:
    """A value holds until the next row, and the last for as long as the one before."""
    if not (sheet := find_sheet(data, _are_titles, DELIMITERS + " ")):
        return None
    kind = "rate" if "rate" in (columns := _columns(sheet.titles)) else "cqi"
    times, values = columns["time"], columns[kind]
    time_scale = 1e-3 if times.unit.startswith("m") else 1
    value_scale = 1 if kind == "cqi" else 1000 ** "bkmg".index(values.unit[0]) if values.unit else None
    rows = {number: (cells[times.place], cells[values.place]) for number, cells in sheet.rows}
    # Unless semicolons part the columns, 1,234 could be a thousand times more, and is refused.
    decimal = re.compile(r"\d+,\d+" if sheet.delimiter == ";" else r"\d+,(\d{1,2}|\d{4,})")
    commas = any(decimal.fullmatch(cell) for row in rows.values() for cell in row)
    points: list[tuple[float, float]] = []
    for number, (when, what) in rows.items():
        try:
            dated = re.match(r"\d{4}-\d\d-\d\d", when)
            time = datetime.fromisoformat(when).timestamp() if dated else _quantity(when, TIME, time_scale, commas)
            if points and time <= points[-1][0]:
                raise ValueError(f"the time {when} is not later than the row before")
            if kind == "cqi" and re.sub(r"[.,]0*$", "", what) not in map(str, range(len(EFFICIENCY))):
                raise ValueError(f"a CQI is a whole number from 0 to 15, not {what!r}")
            points.append((time, _quantity(what, RATE, value_scale, commas)))
        except ValueError as error:
            raise ValueError(f"row {number}: {error}") from None
    if not points:
        raise NoCapacityError("the table has no rows")
    lengths = [later - earlier for (earlier, _), (later, _) in pairwise(points)] or [1]
    steps = list(zip([*lengths, lengths[-1]], (value for _, value in points), strict=False))
    return "CQI table" if kind == "cqi" else "rate table", steps
