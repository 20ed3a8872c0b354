"""One direction of a TCP connection: what it may send and when, and how it recovers what is lost.

It sends a *flight* each round trip. The bulk of a long message goes as a *stretch* of many, so that size costs no time.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import Any

from ...dataplane.constants import FULL_FRAME
from .clock import Clock
from .flight import SEGMENT, Flight
from .path import Path
from .plan import make_plan
from .stretch import Stretch
from .window import Bbr, Cubic

_LEAST_MARGIN, _LONGEST_TIMEOUT = 0.2, 120  # Linux's, in seconds. A timeout is a round trip and a margin
# A stretch needs this many packets beyond two windows. Flights are more exact, so a message of middling length,
# which is over in a few of them, gets those first.
_FEWEST_TO_STRETCH, _LONG_MESSAGE, _FLIGHTS_FIRST = 48, 256, 4
_HEAVY_LOSS = 0.0101  # beyond this, timeouts matter, and only flights have those
_BOOKING = 0.1  # seconds for which delivered bytes may be gathered before they are counted

Book = Callable[[float, float, float], None]  # bytes that arrived, from when to when


class Flow:
    # Past 30 attributes, CPython gives each instance a dictionary of its own, which is slower.
    __slots__ = (
        "_alive", "_back", "_before_loss", "_book", "_booked_at", "_busy", "_clock", "_clocked", "_count",
        "_delivered", "_doubtful", "_first_ack", "_flight", "_flights", "_held_until", "_last_ack", "_last_sent",
        "_limited", "_margin", "_messages", "_on_arrival", "_path", "_pipe", "_random", "_recovering", "_same_round",
        "_size", "_smoothed_rtt", "_spare", "_stretch", "_timeouts", "_timer", "_window", "_written", "behind",
        "longest_stretch", "most_pace", "own_loss", "rtt", "unbooked",
    )  # fmt: skip

    def __init__(
        self,
        clock: Clock,
        random: Callable[[], float],
        paths: tuple[Path, Path],
        bbr: bool,
        on_arrival: Callable[[float, Any], None],
        book: Book | None = None,
    ) -> None:
        """`paths` are there and back. `on_arrival` is told how long until a message is whole, and its token."""
        self._clock, self._random, self._on_arrival, self._book = clock, random, on_arrival, book
        self.most_pace = self.longest_stretch = math.inf  # packets a second, and seconds
        self.own_loss = 0.0  # to a flood from its own device
        self.behind: Flow | None = None  # with which its acknowledgements share a device's buffer
        self._take(paths)
        self._window = Bbr(self.rtt) if bbr else Cubic()
        self._flight = Flight(clock, random, self._land)
        self._stretch: Stretch | None = None
        self._messages: deque[tuple[int, Any]] = deque()  # where each ends in the stream
        self._written = self._delivered = self._size = self._flights = 0
        self.unbooked = self._booked_at = self._held_until = 0.0
        self._timer: object = None
        self._smoothed_rtt, self._margin, self._timeouts = self.rtt, _LEAST_MARGIN, 0
        self._busy = self._recovering = self._limited = self._clocked = self._same_round = False
        self._doubtful = False  # of its rate, having been disturbed during this message
        # Of the last flight: its packets, what the window had left, when its last left, and its acknowledgements.
        self._count = self._spare = self._before_loss = 0
        self._last_sent = self._first_ack = self._last_ack = -math.inf

    def _take(self, paths: tuple[Path, Path]) -> None:
        self._path, self._back = path, back = paths
        self._alive = path.alive and back.alive
        self.rtt = max(path.ack_delay + path.crossing + FULL_FRAME / path.rate + back.ack_delay, 1e-4)
        self._pipe = path.rate * self.rtt / FULL_FRAME

    def send(self, size: int, token: object) -> None:
        self._written += size
        self._messages.append((self._written, token))
        if not self._busy:
            self._busy = True
            self._resume(now := self._clock.now, now)

    def close(self) -> None:
        self._break_off()
        self._timer, self._busy = None, True

    def move(self, paths: tuple[Path, Path], held_until: float) -> None:
        """What was on its way is sent again by the new path, which may be dead."""
        sending = self._break_off()
        self._take(paths)
        self._held_until = max(self._held_until, held_until)
        if sending:
            self._resume(now := self._clock.now, now)

    def disturb(self) -> None:
        if self._stretch:
            self._stretch.disturb()

    def _break_off(self) -> bool:
        if self._stretch:
            self._settle(self._stretch, self._stretch.withdraw())
            return True
        if sending := bool(self._flight.pending):
            self._flight.recall(self._path)
            self._first_ack = self._last_ack = self._clock.now
        return sending

    def _resume(self, now: float, at: float) -> None:
        if at < self._first_ack and not self._spare:
            at = self._first_ack
        if at > self._flight.served_at:  # its buffer has run empty, so it must ask for the uplink again
            at += self._path.request
        if at > now:
            self._timer = self._clock.after(at - now, self._begin)
        else:
            self._begin(self._timer)

    def _begin(self, timer: object) -> None:
        if timer is not self._timer:
            return
        now, window = self._clock.now, self._window
        if now < self._held_until:
            self._timer = self._clock.after(self._held_until - now, self._begin)
            return
        self._clocked = clocked = now <= self._last_ack + self._path.request
        if not clocked and not self._timeouts:
            self._limited = False
            window.rest(now - self._last_sent, self._smoothed_rtt + self._margin)
        left = (self._messages[0][0] - self._delivered) / SEGMENT
        long = left > _FEWEST_TO_STRETCH + 2 * window.size and (
            left > _LONG_MESSAGE or (self._flights >= _FLIGHTS_FIRST and not self._path.loss)
        )
        if long and self._go_long(now, left):
            return
        self._flights += 1
        self._same_round = now < self._first_ack and self._spare > 0
        allowed = 1 if self._timeouts else self._spare if self._same_round else int(window.size)
        size = self._messages[0][0] - self._delivered  # a flight ends with its message, which then waits for no other
        self._size = size = size if size < SEGMENT * allowed else SEGMENT * allowed
        peak = count = -(-size // SEGMENT)
        spread = 0.0
        if clocked and not self._same_round:
            # Acknowledgements let it out bit by bit, while the end of the last flight may still be queued.
            spread = min(self._last_ack - self._first_ack, self.rtt)
            peak = max(count, self._count + int(count * (1 - self._count / window.size)))
        pace = window.pace if window.pace < self.most_pace else self.most_pace
        paced = (count - 2) / pace if count > 2 else 0
        self._count, self._spare, self._last_sent = count, allowed - count, now + spread * count / allowed
        self._flight.launch(self._path, self._alive, size, count, peak, spread, paced)

    def _losses(self, count: int, dropped: int) -> tuple[int, int, bool]:
        """The packets that were lost, how many came before the first, and whether the last was one."""
        path, survivors = self._path, count - dropped
        tail = dropped > 0 and (not self._clocked or self._random() < min(dropped / count, 0.5))
        at = first = path.until_loss(self._random, self.own_loss)
        lost = dropped
        while at < survivors:
            lost, tail = lost + 1, tail or int(at) == count - 1
            at = int(at) + 1 + path.until_loss(self._random, self.own_loss)
        path.lost += lost - dropped
        return lost, int(min(first, survivors)), tail

    def _land(self, now: float) -> None:
        """The flight has left its slowest pipe, so its fate is known."""
        path, back, flight, count = self._path, self._back, self._flight, self._count
        lost, before_loss, tail_lost = 0, count, False
        if flight.dropped or path.loss or self.own_loss:
            lost, before_loss, tail_lost = self._losses(count, flight.dropped)
        delivered = sent_up_to = self._delivered + self._size
        more = lost > 0 or delivered < self._written
        first, last = flight.arrivals(path, more, not lost and delivered >= self._messages[0][0])
        ack = first + back.ack_delay
        for hop in back.hops:
            if hop.lane.senders:
                ack += hop.pipe.wait(hop, now)
        if (reverse := self.behind) and (reverse._flight.pending or reverse._stretch):
            ack += max(reverse._smoothed_rtt - reverse.rtt, 0)
        if more and back.slots:
            ack += back.slots.lag(ack - back.slots.mean_lag, 0) - back.slots.mean_lag
        self._last_ack = ack + last - first if last > first else ack
        if lost or not self._same_round:
            self._first_ack = ack
        if lost == count:
            self._time_out(now, flight.sent_at, count, silent=True)
            return
        # RFC 6298's two averages, for a flight's worth of samples.
        error = self._last_ack - self._last_sent - self._smoothed_rtt
        self._smoothed_rtt += error * count / (count + 16)
        margin, faded = error * (2 if count > 8 else count / 4), 0.75 * self._margin
        margin = margin if margin > faded else faded
        self._margin = margin if margin > _LEAST_MARGIN else _LEAST_MARGIN
        self._limited = self._limited or not self._spare
        self._adjust_window(now, ack, lost, before_loss)
        if lost:
            self._spare, delivered = 0, self._delivered + max(self._size - lost * SEGMENT, 0)
        self._recovering, self._timeouts = lost > 0, 0
        self.unbooked += flight.wire * (count - lost) / (count - flight.dropped)
        self._deliver(delivered, now, last)
        if not self._messages:
            self._busy = False
        elif not lost or self._written > sent_up_to:
            self._resume(now, now)
        elif tail_lost:
            self._time_out(now, now, lost, silent=False)
        else:  # only the retransmission is left, and the third packet after the hole calls for it
            self._resume(now, max(now, ack + (self._last_ack - ack) * min((before_loss + 3) / count, 1)))

    def _adjust_window(self, now: float, ack: float, lost: int, before_loss: int) -> None:
        window, flight, count, limited = self._window, self._flight, self._count, self._limited
        rtt, serving = ack - flight.sent_at, now - flight.sent_at
        # What was sent before the last loss was noticed belongs to its recovery: it neither grows nor cuts the window.
        covered = self._before_loss if self._recovering and window.size >= window.threshold else -1
        if lost and before_loss > covered:
            window.grow(before_loss - max(covered, 0), rtt, self.rtt, limited, self._pipe)
            window.lose()
        elif not lost and count > covered:
            if window.threshold == math.inf:
                # Others' flights come as lumps, which hold it up twice as long as their packets would.
                queued = (rtt - self.rtt) / 2 + (serving - self.rtt if self._clocked and serving > self.rtt else 0)
                window.probe(count, self._pipe, queued, self.rtt, self._path.even_acks)
            took = (rtt if rtt > serving else serving) if limited else self._last_ack - flight.sent_at
            window.grow(count - covered if covered > 0 else count, took, self.rtt, limited, self._pipe)
        self._before_loss = before_loss

    def _deliver(self, delivered: int, now: float, last: float) -> None:
        messages, self._delivered = self._messages, delivered
        if messages[0][0] <= delivered:
            self._doubtful, self._flights = False, 0
            self._on_arrival(last - now, messages.popleft()[1])
        if self._book and (not messages or 0 < self._booked_at < now):
            self._book(self.unbooked, last, last)
            self.unbooked = self._booked_at = 0
        elif not self._booked_at:
            self._booked_at = now + _BOOKING

    def _time_out(self, now: float, sent_at: float, missing: int, silent: bool) -> None:
        """No later packet reveals the loss. A probe goes after two round trips, and then timeouts that double."""
        timeout = self._smoothed_rtt + self._margin
        if silent and (self._timeouts or self._recovering):
            self._window.start_over()
            at = sent_at + min(timeout * 2 ** max(self._timeouts - 1, 0), _LONGEST_TIMEOUT)
        else:
            if silent:
                self._window.lose()
            probe = (sent_at if silent else self._last_ack) + 2 * self._smoothed_rtt
            at = min(probe, sent_at + timeout) if missing > 1 else sent_at + timeout
        self._timeouts = min(self._timeouts + 1, 30)
        self._spare, self._first_ack, self._last_ack = 0, now, now
        self._resume(now, max(at, now))

    def _go_long(self, now: float, left: float) -> bool:
        if not self._alive or self._timeouts or self.own_loss or self._path.loss > _HEAVY_LOSS:
            return False
        limits = self.most_pace, self.longest_stretch, self._doubtful
        if plan := make_plan(self._path, self._window, self.rtt, left, *limits, self._random, now):
            self._stretch = Stretch(self._clock, self._path, plan, self._flight, self.rtt, self._after_stretch)
            self._stretch.start(now)
        return bool(plan)

    def _after_stretch(self, stretch: Stretch, done: float) -> None:
        self._settle(stretch, done)
        self._doubtful = self._doubtful or done < 1
        self._begin(self._timer)

    def _settle(self, stretch: Stretch, done: float) -> None:
        now, delay, self._stretch = self._clock.now, self._path.delay, None
        self._delivered += int(stretch.plan.packets * done) * SEGMENT
        if self._book:
            self._book(stretch.plan.wire * done, stretch.began + delay, now + delay)
        self._smoothed_rtt = self.rtt + stretch.plan.queueing
        self._count, self._spare, self._limited, self._recovering = int(stretch.plan.last_round), 0, True, False
        self._last_sent, self._first_ack, self._last_ack = now, now, now + self.rtt
