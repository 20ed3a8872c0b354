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
from ...dataplane.capacity_trace import NoCapacityError, Steps
from ..radio import FULL_FRAME
from ..units import RATE, TIME
from .trace_tables import read_table

MAX_MIB = 32
_FRAME_PER_PAYLOAD = FULL_FRAME / 1448  # iperf3 counts what TCP carries, and a cell counts whole frames
_IPERF_ROW = re.compile(r"^\[ *(\d+|SUM)\] +([\d.]+) *- *([\d.]+) +sec +([\d.]+) ([KMGT]?)Bytes(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class TraceFile:
    path: Path
    kind: str
    steps: Sequence[tuple[float, float]] = field(repr=False)  # seconds, and bits a second or CQI

    @property
    def holds_cqi(self) -> bool:
        return self.kind == "CQI table"


def _mahimahi(words: Sequence[str]) -> Steps:
    """Each is a millisecond in which one full packet may cross. The last is also the time at which it repeats."""
    times = list(map(int, words))
    for index, (earlier, later) in enumerate(pairwise(times), 2):
        if later < earlier:
            raise NoCapacityError(f"value {index} is less than the one before, and a Mahimahi file's times only rise")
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
        raise NoCapacityError("this iperf3 test was not one way from the client, as with --reverse or --bidir")
    if udp and sent:
        raise NoCapacityError("a UDP sender's log says what it offered; use the server's log")
    if not rows:
        raise NoCapacityError("this iperf3 log has no intervals")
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
        raise NoCapacityError("this JSON is not the log of a finished iperf3 test") from None
    return _iperf(rows, from_client, from_client == one_way_up, udp)


def _parse(data: bytes, suffix: str) -> tuple[str, Steps]:
    if suffix == ".down":
        raise NoCapacityError("Mahimahi's .down files are the downlink")
    if (text := "" if is_workbook(data) else text_of(data)).lstrip().startswith("{"):
        return "iperf3 log", _iperf_json(text)
    if re.search(r"^\[ ID\].* Interval", text, re.MULTILINE):
        return "iperf3 log", _iperf_text(text)
    if "icmp_seq=" in text:
        raise NoCapacityError("it is a ping log")
    words = [word for line in text.splitlines() if (word := line.strip())]
    if words and all(word.isdecimal() and len(word) < 16 for word in words):
        return "Mahimahi file", _mahimahi(words)
    if table := read_table(data):
        return table
    if words and re.fullmatch(r"[\d.]+[\s,;]+[\d.]+", words[0]):
        raise NoCapacityError("its columns have no titles, such as `time_s,uplink_mbps`, to say what was measured")
    raise NoCapacityError("it is no Mahimahi file or iperf3 log, and has no titles like `time_s` and `rate_mbps`")


def read_trace(path: Path) -> TraceFile:
    data = read_bytes(path, MAX_MIB)
    try:
        kind, steps = _parse(data, path.suffix.lower())
        if not any(value for _, value in steps):
            raise NoCapacityError("all of it is zero")
        if math.fsum(length for length, _ in steps) > TIME.most or max(value for _, value in steps) > RATE.most:
            raise ValueError(
                f"it lasts over {TIME.write(TIME.most)} or exceeds {RATE.write(RATE.most)}; check its units"
            )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
    return TraceFile(path.resolve(), kind, tuple(steps))
