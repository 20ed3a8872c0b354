"""The link engine: carries real frames between TAP devices through the channels, and times itself doing so.

A frame keeps the time at which it was due through a switch and into its next link. So the delays of this loop and of
the switches do not add up along a path, and the gap between that time and the clock is the emulation's error.
A switch is even handed frames early and in batches, since waking it costs far more than a frame does. They wait
beyond it until they are due.
"""

import gc
import heapq
import io
import math
import os
import select
import time
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, count, islice
from multiprocessing.connection import Connection

from .channel import Channel
from .linux import ask_real_time
from .network import MAX_SLICES
from .wiring import Plug, Wiring

TOLERANCE = 0.005  # seconds; anything later than this counts as late
_HEARTBEAT = 0.002  # an idle engine wakes this often, or a stall would go unseen
_PAUSE = 0.0001  # under load it rests this long, so that it and the switches work on batches
_LEAD = 0.0004  # about what a switch takes over a frame when its caches are cold
_BATCH = 0.003  # it is then also given what is due this soon
_BURST = 40  # frames to a switch port in one pass; its socket holds about 90
_STEPS = 20_000  # of the lateness histogram, in a second


@dataclass(frozen=True)
class Window:
    """The time over which delivered traffic is counted."""

    start: float = 0
    duration: float = math.inf
    bins: int = 1


@dataclass(frozen=True)
class EngineReport:
    real_time: bool
    frames: int  # counted at each hop
    late_frames: int
    lateness_p50: float
    lateness_p99: float
    lateness_max: float
    stalled_share: float  # of the time, in which a new frame would have waited longer than TOLERANCE
    delivered: list[list[int]]  # bytes, by mark and by bin
    dropped: dict[str, tuple[int, int]]  # by channel: frames that overflowed, and frames lost on purpose


def _leads(delay: float) -> tuple[float, float]:
    """How early to wake a switch, and how far to look ahead. The rest of the delay is slack for late offers."""
    return min(_LEAD, delay), min(max(_LEAD, delay * 0.6), delay, _BATCH)


class Engine:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._real_time = ask_real_time()
        self._leads = {channel: _leads(channel.least_delay) for channel in wiring.into_switches}
        self._busy: dict[Channel[Plug], None] = {}
        self._early: list[tuple[float, int, bytes, Plug]] = []  # a heap
        self._order = count()
        # When the frames now inside switches were due there. Two generations, as a switch may drop a frame.
        self._in_switch: dict[bytes, float] = {}
        self._in_switch_before: dict[bytes, float] = {}
        self._reset(Window())

    def _reset(self, window: Window) -> None:
        self._window, self._since = window, time.monotonic()
        self._delivered = [[0] * window.bins for _ in range(MAX_SLICES + 1)]
        self._lateness = [0] * (_STEPS // 10)
        self._latest = self._stalled = 0.0

    def _report(self) -> EngineReport:
        totals = list(accumulate(self._lateness))
        p50, p99 = (min((bisect_left(totals, share * totals[-1]) + 1) / _STEPS, self._latest) for share in (0.5, 0.99))
        return EngineReport(
            real_time=self._real_time,
            frames=totals[-1],
            late_frames=totals[-1] - totals[round(TOLERANCE * _STEPS) - 1],
            lateness_p50=p50,
            lateness_p99=p99,
            lateness_max=self._latest,
            stalled_share=self._stalled / (time.monotonic() - self._since),
            delivered=self._delivered,
            dropped={name: (channel.overflowed, channel.lost) for name, channel in self._wiring.channels.items()},
        )

    def _note(self, late: float) -> None:
        if late > self._latest:
            self._latest = late
        self._lateness[0 if late < 0 else int(late * _STEPS) if late < 0.099 else -1] += 1

    def _deliver(self, due: float, frame: bytes, plug: Plug) -> None:
        try:
            os.write(plug.descriptor, frame)
        except OSError:  # the interface was taken down at the prompt
            return
        if plug.on_switch:
            self._in_switch[frame[18:20] + frame[26:54]] = due  # IP id, addresses, transport header: never rewritten
            return
        self._note(time.monotonic() - due)
        if plug.counted:
            window = self._window
            if 0 <= (share := (due - window.start) / window.duration) < 1:
                self._delivered[frame[15] >> 2][int(share * window.bins)] += len(frame)

    def _take(self, plug: Plug, source: io.FileIO) -> int:
        now = time.monotonic()
        peer, channel, in_switch = plug.peer, plug.channel, self._in_switch
        for taken in range(_BURST if peer and peer.on_switch else 8 * _BURST):
            frame = source.read(2048)
            if not frame:
                return taken
            due = now
            if plug.on_switch:
                key = frame[18:20] + frame[26:54]
                due = in_switch.pop(key, 0) or self._in_switch_before.pop(key, now)
            if peer:
                if due > now or (self._early and plug.on_switch):  # none may overtake those that wait
                    heapq.heappush(self._early, (due, next(self._order), frame, peer))
                else:
                    self._deliver(due, frame, peer)
            elif channel and (lane := plug.lanes.get(frame[plug.selector], plug.default_lane)):
                if plug.on_switch:
                    self._note(now - due)
                channel.offer(due, lane, frame)
                self._busy[channel] = None
        return _BURST

    def _release(self, now: float) -> float:
        """Hand over what is due, and say when more may be."""
        early = self._early
        while early and early[0][0] <= now:
            due, _, frame, plug = heapq.heappop(early)
            self._deliver(due, frame, plug)
        soonest = min(early[0][0], now + _HEARTBEAT) if early else now + _HEARTBEAT
        for channel in list(self._busy):
            lead, ahead = self._leads.get(channel, (0, 0))
            if (wake := channel.next_event() - lead) <= now:
                for due, frame, plug in islice(channel.arrivals(now + ahead), _BURST):
                    self._deliver(due, frame, plug)
                wake = channel.next_event() - lead
            if wake < soonest:
                soonest = wake
            elif wake == math.inf:
                del self._busy[channel]
        return soonest

    def run(self, parent: Connection) -> None:
        """A Window from the parent restarts the measurements. Anything else asks for a report."""
        gc.disable()  # nothing here makes cycles, and a collection is a stall
        sources = {plug.descriptor: (plug, io.FileIO(plug.descriptor)) for plug in self._wiring.plugs}
        poller = select.epoll()
        os.dup2(poller.fileno(), 0)  # select() waits to the microsecond, unlike epoll, but only on low descriptors
        for descriptor in (*sources, parent.fileno()):
            poller.register(descriptor, select.EPOLLIN)
        parent.send("ready")
        expected = aged = time.monotonic()
        while True:
            taken = 0
            for descriptor, _ in poller.poll(0):
                if source := sources.get(descriptor):
                    taken += self._take(*source)
                elif isinstance(request := parent.recv(), Window):
                    self._reset(request)
                else:
                    parent.send(self._report())
            now = time.monotonic()
            if (stall := now - expected) > TOLERANCE:
                self._stalled += stall - TOLERANCE
                self._latest = max(self._latest, stall)
            if now > aged + 1:
                self._in_switch_before, self._in_switch, aged = self._in_switch, {}, now
            expected = max(self._release(now), now)
            if taken > 2:
                time.sleep(_PAUSE)
            else:
                select.select([0], [], [], max(expected - time.monotonic(), 0))
