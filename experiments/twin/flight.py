"""One round trip's packets. They enter every pipe of their path at once, and the slowest decides when they arrive."""

import math
from collections.abc import Callable

from ...dataplane.constants import FULL_FRAME
from ...dataplane.mac_scheduler import AVERAGING_TIME
from .clock import Clock
from .lane import Hop
from .path import Path

SEGMENT = 1448  # bytes in a full packet
HEADERS = FULL_FRAME - SEGMENT


class Flight:
    """A flow has one at a time, and uses this again for each. It runs often, so it avoids `min` and `max`."""

    def __init__(self, clock: Clock, random: Callable[[], float], on_served: Callable[[float], None]) -> None:
        self._clock, self._random, self._on_served = clock, random, on_served
        self._timer: object = None
        self.pending = 0
        self.count = self.dropped = 0  # packets, and those that found a buffer full or the path dead
        self.wire = 0.0  # bytes of the others
        self.sent_at = self.served_at = -math.inf
        self.airtime = 0.0  # the work that it took of its cell
        self._began = self._ended = self._wait = self._spread = 0.0
        self._slowest: Hop | None = None

    def recent_airtime(self, now: float) -> float:
        """As the scheduler's average of its device's share would be."""
        if not self.airtime or (lasted := self.served_at - self.sent_at) <= 0:
            return 0
        return (
            -math.expm1(-lasted / AVERAGING_TIME)
            * self.airtime
            / lasted
            * math.exp((self.served_at - now) / AVERAGING_TIME)
        )

    def unsent(self, at: float) -> float:
        """The share that will not have left the sender by then."""
        return max(1 - (at - self.sent_at) / self._spread, 0) if self._spread else 0

    def _overflow(self, path: Path, now: float, count: int, peak: float, spread: float) -> int:
        """Also notes how long the rest wait behind others' standing queues."""
        size, kept = peak * FULL_FRAME, 1.0
        for hop in path.hops:
            room, drain, fill, standing = hop.pipe.queueing(hop, now, now + spread)
            if fill:
                spread = max(spread, FULL_FRAME / hop.rate)
            fits = (room + FULL_FRAME * (not fill) + drain * spread) / (size * kept + fill * spread)
            if fits < 1:
                path.overflowed[hop] += count * kept * (1 - fits)
                path.swamped[hop] += count * kept * (1 - fits) * bool(fill)
                hop.pipe.spill(hop.lane, drain * spread * (1 - fits) / FULL_FRAME * hop.pipe.fifo, self._random)
                kept *= fits
            if drain:
                self._wait += standing / drain
            if not fill:  # it leaves no faster than the pipe, so the next one takes it more easily
                spread = max(spread, size * kept / hop.rate, size * kept / drain if drain else 0)
        return min(int(peak * (1 - kept) + self._random()), count) if kept < 1 else 0

    def launch(self, path: Path, alive: bool, size: int, count: int, peak: float, spread: float, paced: float) -> None:
        """It leaves over `spread` seconds, and at least `paced`. At most `peak` packets are then on their way."""
        now, dropped, self._wait = self._clock.now, 0, 0.0
        if not alive:
            path.severed += (dropped := count)
        else:
            for hop in path.hops:
                lane, pipe = hop.lane, hop.pipe
                queued = lane.backlog + pipe.lone_work if pipe.quiet_at > now else lane.backlog
                if lane.flood or lane.standing or queued * hop.rate * pipe.fifo + peak * FULL_FRAME > hop.room:
                    dropped = self._overflow(path, now, count, peak, max(spread, paced))
                    break
        wire = (size + HEADERS * count) * (count - dropped) / count
        path.sent += wire
        ended, slowest, self.pending = now + paced, None, 1
        for hop in path.hops if wire else ():
            pipe = hop.pipe
            hop.lane.flown += (work := wire / hop.rate)
            if pipe.quiet_at <= now and (hop.alone if hop.version == pipe.version else pipe.refresh(hop, now)):
                pipe.quiet_at = end = now + wire / hop.alone
                pipe.lone, pipe.lone_work = (self, hop, now, work, None), work
                if end > ended:
                    ended, slowest = end, hop
            else:
                pipe.add(self, hop, wire, now)
        self.count, self.dropped, self.wire, self.sent_at = count, dropped, wire, now
        self._began, self._ended, self._slowest, self._spread = now, ended, slowest, spread if spread > paced else paced
        self._timer = self._clock.after(ended - now, self._ring)

    def served(self, hop: Hop, began: float, now: float) -> None:
        if began > self._began:
            self._began = began
        if now >= self._ended:
            self._ended, self._slowest = now, hop
        self._ring(self._timer)

    def disturb(self) -> None:
        """It is over too soon to matter."""

    def back_off(self) -> float:
        """It keeps no standing queue."""
        return 0

    def _ring(self, timer: object) -> None:
        if timer is self._timer:
            self.pending -= 1
            if not self.pending:
                self.served_at = self._ended
                self._on_served(self._ended)

    def recall(self, path: Path) -> None:
        for hop in path.hops:
            hop.pipe.withdraw(self, self._clock.now)
        self.pending, self._timer, self.served_at = 0, None, self._clock.now

    def arrivals(self, path: Path, exact_first: bool, exact_last: bool) -> tuple[float, float]:
        """Of the packet that brings the first acknowledgement, and of the last. One that is not exact is a mean."""
        began, ended, wire, slowest = self._began, self._ended, self.wire, self._slowest
        delay = path.delay + path.crossing + self._wait
        first, last = began + delay + (path.frame_time if self.count > 1 else 0), ended + delay
        if (radio := path.radio) and (slots := path.slots):
            self.airtime, pair = wire / radio.rate, (wire if wire < 2 * FULL_FRAME else 2 * FULL_FRAME) / radio.rate
            head = pair + (slots.lag(began, pair) if exact_first or slowest is not radio else slots.mean_lag)
            first += head
            if slowest is not radio:
                last += head - path.frame_time
            else:
                last += slots.lag(began, self.airtime) if exact_last else slots.mean_lag
        else:
            last -= path.frame_time
        if path.jitter:
            first += path.jitter * (2 * self._random() - 1)
            close = min(self.count, 1 + path.jitter * path.rate / FULL_FRAME)  # the latest of these holds up the last
            last += path.jitter * (2 * self._random() ** (1 / close) - 1)
        if slowest:
            path.waited[slowest] += wire * (self._wait + (began + ended) / 2 - self.sent_at)
        return first, last if last > ended else ended
