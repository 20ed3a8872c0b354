"""The round-trip time and the retransmission timeout (RFC 6298), with Linux's changes, and the kernel's clock."""

import math
from typing import Final

JIFFY: Final = 0.004  # The kernel's tick at HZ=250, which is Debian's.
RTO_MIN: Final = 0.2
RTO_MAX: Final = 120.0
INITIAL_RTO: Final = 1.0
_MIN_RTT_WINDOW: Final = 300.0
_WHEEL_LEVEL_TICKS: Final = 63
_WHEEL_LEVEL_FACTOR: Final = 8


def timer_expiry(set_at: float, timeout: float) -> float:
    """Return when a kernel timer really fires. The timer wheel rounds up, and more coarsely for a longer timeout."""
    ticks = math.ceil(timeout / JIFFY)
    granularity = 1
    while ticks >= _WHEEL_LEVEL_TICKS * granularity:
        granularity *= _WHEEL_LEVEL_FACTOR
    return ((math.floor(set_at / JIFFY) + ticks) // granularity + 1) * granularity * JIFFY


class RttEstimator:
    """The smoothed round-trip time `srtt`, which is 0 before the first sample, and what follows from it."""

    def __init__(self) -> None:
        self.srtt = 0.0
        self.rto = INITIAL_RTO
        self.min_rtt = math.inf
        self._min_rtt_at = -math.inf
        self._deviation = 0.0
        self._variance_term = 0.0  # What the RTO adds to `srtt`.
        self._highest_variance_term = 0.0  # The highest that this round trip has called for.
        self._round_end = 0

    def add_sample(self, rtt: float, snd_una: int, snd_nxt: int) -> None:
        if self.srtt == 0:
            self.srtt = rtt
            self._deviation = rtt / 2
            self._variance_term = max(2 * rtt, RTO_MIN)
            self._highest_variance_term = self._variance_term
            self._round_end = snd_nxt
        else:
            self._smooth(rtt)
            # Linux lets the variance fall only once in a round trip, and never below the minimum RTO.
            if snd_una > self._round_end:
                self._variance_term -= (self._variance_term - self._highest_variance_term) / 4
                self._highest_variance_term = RTO_MIN
                self._round_end = snd_nxt
        self.rto = min(self.srtt + self._variance_term, RTO_MAX)

    def _smooth(self, rtt: float) -> None:
        error = rtt - self.srtt
        self.srtt += error / 8
        change = abs(error) - self._deviation
        if error < 0 and change > 0:  # A falling RTT should not raise the RTO much.
            change /= 8
        self._deviation += change / 4
        if 4 * self._deviation > self._highest_variance_term:
            self._highest_variance_term = 4 * self._deviation
            self._variance_term = max(self._variance_term, self._highest_variance_term)

    def update_min_rtt(self, rtt: float, now: float, may_be_delayed: bool) -> None:
        """Track the lowest RTT of the last five minutes. A delayed ACK may only lower it."""
        if rtt <= self.min_rtt or (now > self._min_rtt_at + _MIN_RTT_WINDOW and not may_be_delayed):
            self.min_rtt = rtt
            self._min_rtt_at = now

    def back_off(self) -> None:
        self.rto = min(2 * self.rto, RTO_MAX)
