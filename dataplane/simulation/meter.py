"""An OpenFlow meter with one band that drops."""

import math


class Meter:
    """A token bucket that begins full. `rate` is in bit/s, and `burst` in bits."""

    def __init__(self, rate: float, burst: float) -> None:
        self._byte_rate = rate / 8
        self._burst_bytes = burst / 8
        self._tokens = 0.0
        self._filled_at = -math.inf

    def admits(self, size: int, now: float) -> bool:
        self._tokens = min(self._tokens + (now - self._filled_at) * self._byte_rate, self._burst_bytes)
        self._filled_at = now
        if self._tokens < size:
            return False
        self._tokens -= size
        return True
