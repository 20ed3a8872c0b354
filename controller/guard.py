"""Tells a camera that floods or scans from one that is only busy. Free of I/O.

Images go by TCP to one port of one cloud, and are never counted, so no burst of them can raise an alarm.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

FLOOD_RATE, FLOOD_BURST = 25_000, 25_000  # bytes a second, and bytes beyond that
PROBE_RATE, PROBE_BURST = 5, 15  # likewise, packets to forbidden addresses and new connections


class Counts(NamedTuple):
    """Since the rules were made."""

    other_bytes: int
    probes: int


@dataclass
class _Bucket:
    total: int | None = None
    level: float = 0
    at: float = 0

    def overflows(self, now: float, total: int, rate: float, burst: float, step: float) -> bool:
        """What is new came within the last `step` seconds, as counters are read whenever they have changed."""
        new, self.total = total - (total if self.total is None else self.total), total
        drained = max(self.level - rate * max(now - step - self.at, 0), 0)
        self.level, self.at = max(drained + new - rate * min(step, now - self.at), 0), now
        return self.level > burst


class Guard:
    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str], _Bucket] = defaultdict(_Bucket)

    def review(self, now: float, step: float, counts: Mapping[str, Counts]) -> dict[str, str]:
        """The cameras to confine, with what each did. A camera's first counts only set its baseline."""
        found = {}
        for camera, (other_bytes, probes) in counts.items():
            flooding = self._buckets[camera, "flood"].overflows(now, other_bytes, FLOOD_RATE, FLOOD_BURST, step)
            scanning = self._buckets[camera, "scan"].overflows(now, probes, PROBE_RATE, PROBE_BURST, step)
            if scanning or flooding:
                found[camera] = "scanning" if scanning else "flooding"
        return found
