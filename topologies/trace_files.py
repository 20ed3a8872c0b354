"""Reads measured uplink capacity: Mahimahi files, iperf3 logs, and tables of time and rate or CQI."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

from .radio import EFFICIENCY, FULL_FRAME
from .units import RATE, TIME, Unit
from .user_files import read_text

MAX_MIB = 32
_FRAME_PER_PAYLOAD = FULL_FRAME / 1448  # iperf3 counts what TCP carries, and a cell counts whole frames
_IPERF_ROW = re.compile(r"^\[ *(\d+|SUM)\] +([\d.]+) *- *([\d.]+) +sec +([\d.]+) ([KMGT]?)Bytes(.*)$", re.MULTILINE)
# Column titles, once all but their letters are gone.
_TIME_TITLE = re.compile(r"(?:t|time|timestamp|elapsed|(?=sec|ms))(|s|secs?|seconds?|ms|milliseconds?)")
_RATE_TITLE = re.compile(r"(?:ul|up|uplink|upload)?(?:rate|bitrate|throughput|capacity|bandwidth)?([kmg]?b(?:ps|its))?")
_DOWNLINK_TITLE = re.compile(r"dl|down")

Steps = list[tuple[float, float]]  # how long each lasts, and its value


@dataclass(frozen=True)
class TraceFile:
    path: Path
    kind: str
    steps: Sequence[tuple[float, float]] = field(repr=False)  # seconds, and bits a second or CQI

    @property
    def holds_cqi(self) -> bool:
        return self.kind == "CQI table"


class _NoCapacityError(ValueError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"it holds no uplink capacity over time: {reason}")


def _mahimahi(words: Sequence[str]) -> Steps:
    """Each is a millisecond in which one full packet may cross. The last is also the time at which it repeats."""
    times = list(map(int, words))
    for index, (earlier, later) in enumerate(pairwise(times), 2):
        if later < earlier:
            raise _NoCapacityError(f"value {index} is less than the one before, and a Mahimahi file's times only rise")
    if not times[-1]:
        raise ValueError("a Mahimahi file must last at least a millisecond")
    packets = Counter(time or times[-1] for time in times)
    steps: Steps = []
    for before, time in pairwise([0, *sorted(packets)]):
        steps += [((time - before - 1) / 1000, 0), (0.001, packets[time] * FULL_FRAME * 8000)]
    return [step for step in steps if step[0]]


def _iperf(rows: Steps, from_client: bool, sent: bool, udp: bool) -> Steps:
    """`rows` hold seconds and bytes, as counted by the end that `sent` them or by the other."""
    if from_client != sent:
        raise _NoCapacityError("this iperf3 test was not one way from the client, as with --reverse or --bidir")
    if udp and sent:
        raise _NoCapacityError("a UDP sender's log says what it offered; use the server's log")
    if not rows:
        raise _NoCapacityError("this iperf3 log has no intervals")
    if sent:  # it counts writes to its socket, which come in lumps; a lump is room that the time before it made
        lumps, seconds, size = [], 0.0, 0.0
        for length, written in rows:
            seconds, size = seconds + length, size + written
            if size and abs(seconds - max(round(seconds), 1)) < length / 2 + 1e-9:
                lumps.append((seconds, size))
                seconds = size = 0
        last_seconds, last_size = lumps.pop() if lumps and seconds else (0, 0)
        rows = [*lumps, (seconds + last_seconds, size + last_size)]
    return [(seconds, size * 8 * _FRAME_PER_PAYLOAD / seconds) for seconds, size in rows if seconds > 0]


def _iperf_text(text: str) -> Steps:
    found = [row for row in _IPERF_ROW.findall(text) if not re.search("sender|receiver|omitted", row[5])]
    found = [row for row in found if row[0] == "SUM"] or found
    rows = [
        (float(end) - float(start), float(size) * 1024 ** " KMGT".index(unit or " "))
        for _, start, end, size, unit, _ in found
    ]
    from_client = "Accepted connection" not in text and "Server listening" not in text
    sent = "Reverse mode" not in text if from_client else bool(re.search(r"Cwnd|e +Total Datagrams", text))
    return _iperf(rows, from_client, sent if "[Role]" not in text else not from_client, "Datagrams" in text)


def _iperf_json(text: str) -> Steps:
    try:
        log: Any = json.loads(text)
        test, from_client = log["start"]["test_start"], "connecting_to" in log["start"]
        sums = [interval["sum"] for interval in log["intervals"]]
        rows = [(float(row["seconds"]), float(row["bytes"])) for row in sums if not row.get("omitted")]
        one_way_up = not (test.get("reverse") or test.get("bidir"))
        udp = test["protocol"] == "UDP"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _NoCapacityError("this JSON is not the log of a finished iperf3 test") from None
    return _iperf(rows, from_client, from_client == one_way_up, udp)


def _quantity(text: str, unit: Unit, scale: float | None, decimal_comma: bool) -> float:
    if decimal_comma or re.fullmatch(r"\d+,(\d{1,2}|\d{4,})", text):  # 1,234 could be either
        text = text.replace(",", ".")
    if not re.fullmatch(r"\+?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", text):
        return unit.parse(text)
    if scale is None:
        raise ValueError(f"{text} has no unit; write it as {unit.example}, or call the column rate_mbps")
    return float(text) * scale


def _columns(titles: Sequence[str]) -> dict[str, tuple[int, str]]:
    """The place and the unit of the time, rate and CQI, as far as they are there."""
    found: dict[str, tuple[int, str]] = {}
    for index, title in enumerate(titles):
        word = re.sub(r"[^a-z]", "", title.lower())
        for name, pattern in (("time", _TIME_TITLE), ("rate", _RATE_TITLE), ("cqi", re.compile("cqi()"))):
            if word and (match := pattern.fullmatch(word)):
                if name in found:
                    raise ValueError(f"both {titles[found[name][0]]!r} and {title!r} could be the {name}; keep one")
                if re.search(r"Bps|B/s", title):
                    raise ValueError(f"{title!r} may be in bytes; give the rate in bits a second")
                found[name] = index, match[1] or ""
    return found


def _headed_rows(lines: Sequence[str]) -> tuple[Iterator[list[str]], dict[str, tuple[int, str]], str]:
    """The rows from the top of the file, with those down to the titles left empty; its columns; its delimiter."""
    for number, line in enumerate(lines[:30]):
        for delimiter in ";\t,| ":
            style: Any = {"delimiter": delimiter, "skipinitialspace": True}
            titles = next(csv.reader([line[:2000]], **style), [])
            columns = _columns(titles) if delimiter != " " or len(titles) <= 3 else {}
            downloads = any(_DOWNLINK_TITLE.match(title.strip().lower()) for title in titles)
            if "time" in columns and downloads and not columns.get("rate", (0, ""))[1]:
                raise _NoCapacityError("it is the log of a download, so any uplink column only shows what flowed")
            if "time" in columns and len(columns) > 1:
                return csv.reader([""] * (number + 1) + list(lines[number + 1 :]), **style), columns, delimiter
    raise _NoCapacityError(
        "it is no Mahimahi file or iperf3 log, and has no columns titled like `time_s` and `rate_mbps` or `cqi`"
    )


def _table(lines: Sequence[str]) -> tuple[str, Steps]:
    rows, columns, delimiter = _headed_rows(lines)
    kind = "rate" if "rate" in columns else "cqi"
    (time_at, time_unit), (value_at, value_unit) = columns["time"], columns[kind]
    time_scale = 1e-3 if time_unit.startswith("m") else 1
    value_scale = 1 if kind == "cqi" else 1000 ** "bkmg".index(value_unit[0]) if value_unit else None
    points: list[tuple[float, float]] = []
    for number, row in enumerate(rows, 1):
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells[0].startswith("#"):
            continue
        try:
            if len(cells) <= max(time_at, value_at):
                raise ValueError("a column is missing")
            when, what = cells[time_at], cells[value_at]
            if re.match(r"\d{4}-\d\d-\d\d", when):
                time = datetime.fromisoformat(when).timestamp()
            else:
                time = _quantity(when, TIME, time_scale, delimiter == ";")
            if kind == "cqi" and not (
                re.fullmatch(r"\d\d?([.,]0*)?", what) and int(float(what[:2].rstrip(","))) < len(EFFICIENCY)
            ):
                raise ValueError(f"a CQI is a whole number from 0 to 15, not {what!r}")
            if points and time <= points[-1][0]:
                raise ValueError(f"the time {when} is not later than the row before")
            points.append((time, _quantity(what, RATE, value_scale, delimiter == ";")))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    if not points:
        raise _NoCapacityError("the table has no rows")
    lengths = [later - earlier for (earlier, _), (later, _) in pairwise(points)] or [1]
    steps = list(zip([*lengths, lengths[-1]], (value for _, value in points), strict=False))
    return "CQI table" if kind == "cqi" else "rate table", steps


def _parse(text: str, suffix: str) -> tuple[str, Steps]:
    if suffix == ".down":
        raise _NoCapacityError("Mahimahi's .down files are the downlink")
    if text.lstrip().startswith("{"):
        return "iperf3 log", _iperf_json(text)
    if re.search(r"^\[ ID\].* Interval", text, re.MULTILINE):
        return "iperf3 log", _iperf_text(text)
    if "icmp_seq=" in text:
        raise _NoCapacityError("it is a ping log")
    lines = text.splitlines()
    words = [word for line in lines if (word := line.strip())]
    if words and all(word.isdecimal() and len(word) < 16 for word in words):
        return "Mahimahi file", _mahimahi(words)
    return _table(lines)


def read_trace(path: Path) -> TraceFile:
    text = read_text(path, MAX_MIB)
    try:
        kind, steps = _parse(text, path.suffix.lower())
        if not any(value for _, value in steps):
            raise _NoCapacityError("all of it is zero")
        if math.fsum(length for length, _ in steps) > TIME.most or max(value for _, value in steps) > RATE.most:
            raise ValueError(
                f"it lasts over {TIME.write(TIME.most)} or exceeds {RATE.write(RATE.most)}; check its units"
            )
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path.name}: {error}") from None
    return TraceFile(path.resolve(), kind, tuple(steps))
