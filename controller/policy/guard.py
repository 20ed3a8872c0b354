"""Tells a camera that floods or scans from one that is only busy. Free of I/O.

Images go by TCP to one port of one cloud, and are never counted, so no burst of them can raise an alarm.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

FLOOD_RATE, FLOOD_BURST = 25_000, 25_000  # bytes a second, and bytes beyond that
PROBE_RATE, PROBE_BURST = 5, 15  # likewise, packets to other addresses or ports
_LARGEST_PROBE = 200  # bytes


class Counts(NamedTuple):
    """Since the rules were made."""

    size: int  # of all but its images
    probes: int


@dataclass
class _Bucket:
    total: int | None = None
    level: float = 0
    at: float = 0
    new: int = 0

    def overflows(self, now: float, total: int, rate: float, burst: float, step: float) -> bool:
        """What is new came within the last `step` seconds, as counters are read whenever they have changed."""
        self.new, self.total = total - (total if self.total is None else self.total), total
        drained = max(self.level - rate * max(now - step - self.at, 0), 0)
        self.level, self.at = max(drained + self.new - rate * min(step, now - self.at), 0), now
        return self.level > burst


class Guard:
    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str], _Bucket] = defaultdict(_Bucket)

    def review(self, now: float, step: float, counts: Mapping[str, Counts]) -> dict[str, str]:
        """The cameras to confine, with what each did. A camera's first counts only set its baseline."""
        found = {}
        for camera, (size, probes) in counts.items():
            flood, scan = self._buckets[camera, "flood"], self._buckets[camera, "scan"]
            flooding = flood.overflows(now, size, FLOOD_RATE, FLOOD_BURST, step)
            if scan.overflows(now, probes, PROBE_RATE, PROBE_BURST, step) or flooding:
                found[camera] = "scanning" if flood.new < scan.new * _LARGEST_PROBE else "flooding"
        return found
