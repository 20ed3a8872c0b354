"""Reads measured uplink capacity: Mahimahi files, iperf3 logs, and tables of time and rate or CQI."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from ...common.inputs import read_bytes, text_of
from ...common.tables import is_workbook
from ...dataplane.constants import FULL_FRAME, MSS
from ..units import RATE, TIME
from .trace_steps import NoCapacityError, Steps
from .trace_tables import read_table

MAX_MIB = 32
_FRAME_PER_PAYLOAD = FULL_FRAME / MSS  # iperf3 counts TCP's payload, and a cell counts whole frames.
_IPERF_ROW = re.compile(r"^\[ *(\d+|SUM)\] +([\d.]+) *- *([\d.]+) +sec +([\d.]+) ([KMGT]?)Bytes(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class TraceFile:
    """The contents of a trace file. `kind` names its format."""

    path: Path
    kind: str
    steps: Sequence[tuple[float, float]] = field(repr=False)  # The seconds of each step, and its bit/s or CQI.

    @property
    def holds_cqi(self) -> bool:
        return self.kind == "CQI table"


def _mahimahi(lines: Sequence[str]) -> Steps:
    """Read a Mahimahi trace, in which each line is a millisecond when one full packet may cross.

    The last line is also the time at which the trace repeats.
    """
    times = list(map(int, lines))
    for index, (earlier, later) in enumerate(pairwise(times), 2):
        if later < earlier:
            raise NoCapacityError(
                f"value {index} is less than the one before, but the times in a Mahimahi file must not decrease"
            )
    if not times[-1]:
        raise ValueError("a Mahimahi file must last at least a millisecond")
    packets = Counter(time or times[-1] for time in times)
    steps: Steps = []
    for before, time in pairwise([0, *sorted(packets)]):
        steps += [((time - before - 1) / 1000, 0), (0.001, packets[time] * FULL_FRAME * 8000)]
    return [step for step in steps if step[0]]


def _smooth_writes(intervals: Steps) -> Steps:
    """Merge a sender's intervals into whole seconds in which something was written.

    A sender counts the writes to its socket, which come in bursts. Each fills the space that was freed before it.
    """
    merged = []
    seconds = 0.0
    size = 0.0
    for length, written in intervals:
        seconds += length
        size += written
        if size and abs(seconds - max(round(seconds), 1)) < length / 2 + 1e-9:
            merged.append((seconds, size))
            seconds = 0
            size = 0
    if merged and seconds:  # What is left over joins the last step.
        last_seconds, last_size = merged.pop()
        seconds += last_seconds
        size += last_size
    return [*merged, (seconds, size)]


def _iperf(intervals: Steps, from_client: bool, from_sender: bool, udp: bool) -> Steps:
    """Turn the seconds and bytes of an iperf3 log's intervals into rates. The flags say which end wrote the log."""
    if from_client != from_sender:
        raise NoCapacityError("this iperf3 test was not one way from the client, as with --reverse or --bidir")
    if udp and from_sender:
        raise NoCapacityError("a UDP sender's log says what it offered; use the server's log")
    if not intervals:
        raise NoCapacityError("this iperf3 log has no intervals")
    if from_sender:
        intervals = _smooth_writes(intervals)
    return [(seconds, size * 8 * _FRAME_PER_PAYLOAD / seconds) for seconds, size in intervals if seconds > 0]


def _iperf_text(text: str) -> Steps:
    rows = [row for row in _IPERF_ROW.findall(text) if not re.search("sender|receiver|omitted", row[5])]
    sums = [row for row in rows if row[0] == "SUM"]  # A test with parallel streams has these.
    intervals = [
        (float(end) - float(start), float(size) * 1024 ** " KMGT".index(unit or " "))
        for _, start, end, size, unit, _ in sums or rows
    ]
    from_client = "Accepted connection" not in text and "Server listening" not in text
    if "[Role]" in text:  # Only a test with --bidir has this column, and either end's log of it must be refused.
        from_sender = not from_client
    elif from_client:
        from_sender = "Reverse mode" not in text
    else:
        from_sender = bool(re.search(r"Cwnd|e +Total Datagrams", text))
    return _iperf(intervals, from_client, from_sender, udp="Datagrams" in text)


def _iperf_json(text: str) -> Steps:
    try:
        log: Any = json.loads(text)
        test = log["start"]["test_start"]
        from_client = "connecting_to" in log["start"]
        sums = [interval["sum"] for interval in log["intervals"]]
        intervals = [(float(row["seconds"]), float(row["bytes"])) for row in sums if not row.get("omitted")]
        one_way_up = not (test.get("reverse") or test.get("bidir"))
        udp = test["protocol"] == "UDP"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise NoCapacityError("this JSON is not the log of a finished iperf3 test") from None
    return _iperf(intervals, from_client, from_client == one_way_up, udp)


def _parse(data: bytes, suffix: str) -> tuple[str, Steps]:
    if suffix == ".down":
        raise NoCapacityError("Mahimahi's .down files are the downlink")
    text = "" if is_workbook(data) else text_of(data)
    if text.lstrip().startswith("{"):
        return "iperf3 log", _iperf_json(text)
    if re.search(r"^\[ ID\].* Interval", text, re.MULTILINE):
        return "iperf3 log", _iperf_text(text)
    if "icmp_seq=" in text:
        raise NoCapacityError("it is a ping log")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if lines and all(line.isdecimal() and len(line) < 16 for line in lines):
        return "Mahimahi file", _mahimahi(lines)
    if table := read_table(data):
        return table
    if lines and re.fullmatch(r"[\d.]+[\s,;]+[\d.]+", lines[0]):
        raise NoCapacityError("it has no header row, such as `time_s,uplink_mbps`, to say what was measured")
    raise NoCapacityError(
        "it is not a Mahimahi trace or an iperf3 log, and no header row like `time_s,rate_mbps` was found"
    )


def read_trace(path: Path) -> TraceFile:
    """Read a trace in any of the formats, or raise `ValueError`."""
    data = read_bytes(path, MAX_MIB)
    try:
        kind, steps = _parse(data, path.suffix.lower())
        if not any(value for _, value in steps):
            raise NoCapacityError("all of it is zero")
        if math.fsum(length for length, _ in steps) > TIME.maximum or max(value for _, value in steps) > RATE.maximum:
            raise ValueError(
                f"it lasts over {TIME.write(TIME.maximum)} or exceeds {RATE.write(RATE.maximum)}; check its units"
            )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
    return TraceFile(path.resolve(), kind, tuple(steps))
