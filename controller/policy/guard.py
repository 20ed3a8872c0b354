"""Tells a camera that floods or scans from one that is only busy.

Images go by TCP to one port of one cloud, and are never counted, so no burst of them can raise an alarm.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

_FLOOD_BYTES_PER_SECOND = 25_000
_FLOOD_BURST_BYTES = 25_000
_PROBES_PER_SECOND = 5
_PROBE_BURST = 15
_MAX_PROBE_BYTES = 200


class CameraCounters(NamedTuple):
    """A camera's counters since its rules were installed."""

    byte_count: int  # This counts all that it sent except images.
    probe_count: int  # A probe is a packet to an address or a port other than its cloud's.


@dataclass
class _LeakyBucket:
    rate: float
    burst: float
    level: float = 0
    counter: int | None = None
    increase: int = 0  # The counter grew by this much at the last update.
    updated_at: float = -math.inf

    def update(self, now: float, interval: float, counter: int) -> None:
        """Add the counter's increase. It came in the last `interval`, as counters are read whenever they change."""
        self.increase = 0 if self.counter is None else counter - self.counter
        self.counter = counter
        idle_time = max(now - interval - self.updated_at, 0)
        active_time = min(interval, now - self.updated_at)
        level = max(self.level - self.rate * idle_time, 0)
        self.level = max(level + self.increase - self.rate * active_time, 0)
        self.updated_at = now

    @property
    def overflows(self) -> bool:
        return self.level > self.burst


class Guard:
    """Detects attacks with two leaky buckets for each camera: one of bytes, and one of probes."""

    def __init__(self) -> None:
        self._bytes: dict[str, _LeakyBucket] = defaultdict(
            lambda: _LeakyBucket(_FLOOD_BYTES_PER_SECOND, _FLOOD_BURST_BYTES)
        )
        self._probes: dict[str, _LeakyBucket] = defaultdict(lambda: _LeakyBucket(_PROBES_PER_SECOND, _PROBE_BURST))

    def review(self, now: float, interval: float, counts: Mapping[str, CameraCounters]) -> dict[str, str]:
        """Return the cameras to quarantine, each with its attack. A camera's first counts only set its baseline."""
        attacks = {}
        for camera, (byte_count, probe_count) in counts.items():
            flood = self._bytes[camera]
            flood.update(now, interval, byte_count)
            scan = self._probes[camera]
            scan.update(now, interval, probe_count)
            if flood.overflows or scan.overflows:
                has_small_packets = flood.increase < scan.increase * _MAX_PROBE_BYTES
                attacks[camera] = "scanning" if has_small_packets else "flooding"
        return attacks
