"""Linux's congestion control, a round trip at a time. Sizes are in packets."""

import math

INITIAL = 10
BETA = 717 / 1024
_SCALE = 0.4  # CUBIC's C, in packets a second cubed
_RENO_GAIN = 3 * (1 - BETA) / (1 + BETA)
_STARTUP_GAIN = 2 / math.log(2)


class Cubic:
    pace = math.inf  # packets a second

    def __init__(self) -> None:
        self.size: float = INITIAL
        self.threshold = math.inf
        self._peak = 0.0  # the size at the last loss
        self._age: float | None = None  # of the present epoch of growth, not counting idle time
        self._origin = self._plateau_at = self._reno = 0.0

    def rest(self, idle: float, timeout: float) -> None:
        """RFC 2861: it halves for each timeout's worth of idleness."""
        if idle > timeout:
            if self.threshold < 0.75 * self.size:
                self.threshold = 0.75 * self.size
            if self.size > INITIAL:
                halved = int(self.size) >> int(idle / timeout) if idle < 30 * timeout else 0
                self.size = halved if halved > INITIAL else INITIAL

    def probe(self, sent: float, pipe: float, queued: float, rtt: float, even_acks: bool) -> None:
        """HyStart, before a round's growth: it ends slow start at a train of acks half a round long, or at a delay."""
        if self.size + sent >= 16:
            if sent >= 16 and queued > 0.004 and (queued > 0.016 or queued > rtt / 8):
                self.threshold = self.size + 16
            elif even_acks and sent > pipe / 2:
                self.threshold = max(self.size + pipe / 2, 16)

    def grow(self, acked: float, seconds: float, rtt: float, limited: bool, pipe: float) -> None:
        """`limited`: the window held the sender back. `pipe`: the packets that the path holds with no queue."""
        size = self.size
        if size < self.threshold:
            grown = size + acked if limited or size <= acked else size if size > 2 * acked else 2 * acked
            self.size = grown if grown < self.threshold else self.threshold
            return
        if not limited:
            return
        if self._age is None:
            self._age, self._reno, self._origin = 0, size, max(self._peak, size)
            self._plateau_at = ((self._origin - size) / _SCALE) ** (1 / 3)
        rounds = acked / size
        self._age += seconds
        self._reno += _RENO_GAIN * rounds
        cubic = self._origin + _SCALE * (self._age + rtt - self._plateau_at) ** 3
        target = max(cubic, self._reno, size if self._peak else size + acked / 20)
        self.size = target if target < size + acked / 2 else size + acked / 2

    def lose(self) -> None:
        size = int(self.size)
        self._peak = size * (1 + BETA) / 2 if size < self._peak else size
        self.size = self.threshold = max(int(size * BETA), 2)
        self._age = None

    def start_over(self) -> None:
        """When nothing is left in flight."""
        self.size = 1


class Bbr(Cubic):
    """Version 1. It ignores loss and idleness, and paces at a multiple of the best delivery rate that it has seen."""

    def __init__(self, rtt: float) -> None:
        super().__init__()
        self.pace = _STARTUP_GAIN * INITIAL / rtt
        self._rate = 0.0
        self._flat_rounds = 0.0

    def rest(self, idle: float, timeout: float) -> None:
        pass

    def probe(self, sent: float, pipe: float, queued: float, rtt: float, even_acks: bool) -> None:
        pass

    def grow(self, acked: float, seconds: float, rtt: float, limited: bool, pipe: float) -> None:
        rate = min(acked / seconds, pipe / rtt)
        if limited and self.threshold == math.inf:
            self._flat_rounds = 0 if rate >= 1.25 * self._rate else self._flat_rounds + seconds / rtt
        if self._flat_rounds < 3:
            self._rate = max(self._rate, rate)
            self.pace = max(self.pace, _STARTUP_GAIN * self._rate)
            self.size = min(self.size + acked, max(self.size, _STARTUP_GAIN * self._rate * rtt + 6))
            return
        # Its cycles of probing find the path's rate, and pacing then keeps little more than the path in flight.
        self._rate = max(pipe / rtt if limited else self._rate, 4 / rtt)
        self.pace, self.threshold = 1.25 * self._rate, 0
        self.size = min(self.size + acked, 1.25 * self._rate * rtt + 4)

    def lose(self) -> None:
        pass

    def start_over(self) -> None:
        pass
