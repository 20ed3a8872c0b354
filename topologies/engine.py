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
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from multiprocessing.connection import Connection

from .channel import Channel
from .events import Change
from .linux import ask_real_time
from .wiring import BFD_MAC, SOURCE_ADDRESS, Plug, Wiring

TOLERANCE = 0.005  # seconds; anything later than this counts as late
_HEARTBEAT = 0.002  # an idle engine wakes this often, or a stall would go unseen
_PAUSE = 0.0001  # under load it rests this long, so that it and the switches work on batches
_LEAD = 0.0004  # about what a switch takes over a frame when its caches are cold
_BATCH = 0.003  # it is then also given what is due this soon
_BURST = 40  # frames to a switch port in one pass; its socket holds about 90
_SETTLING = 0.1  # this long around a link's failure nothing is batched, as a switch would use rules that are too old
_STEPS = 20_000  # of the lateness histogram, in a second


@dataclass(frozen=True)
class Window:
    """Events and traces count from its start, and delivered traffic is counted over it."""

    start: float
    duration: float = math.inf
    bins: int = 1


@dataclass(frozen=True)
class Bar:
    device: str


@dataclass(frozen=True)
class EngineReport:
    real_time: bool
    frames: int  # counted at each hop
    late_frames: int
    lateness_p50: float
    lateness_p99: float
    lateness_max: float
    stalled_share: float  # of the time, in which a new frame would have waited longer than TOLERANCE
    delivered: dict[str, list[int]]  # bytes, by their sender's slice and by bin
    unmarked: int  # of those bytes
    dropped: dict[str, dict[str, int]]  # frames, by channel and cause


def _leads(delay: float) -> tuple[float, float]:
    """How early to wake a switch, and how far to look ahead. The rest of the delay is slack for late offers."""
    return min(_LEAD, delay), min(max(_LEAD, delay * 0.6), delay, _BATCH)


class Engine:
    def __init__(self, wiring: Wiring, instant_switches: bool) -> None:
        """Switches cannot be `instant` if they may hold frames for a controller, or copy them to several ports."""
        self._wiring, self._instant = wiring, instant_switches
        self._real_time = ask_real_time()
        self._leads = {channel: _leads(channel.least_delay) for channel in wiring.into_switches if instant_switches}
        self._busy: dict[Channel[Plug], None] = {}
        self._early: list[tuple[float, int, bytes, Plug]] = []  # a heap
        self._order = count()
        # When the frames now inside switches were due there. Two generations, as a switch may drop a frame.
        self._in_switch: dict[bytes, float] = {}
        self._in_switch_before: dict[bytes, float] = {}
        self._changes: deque[tuple[float, Change]] = deque()
        self._changed_at = 0.0
        self._reset(Window(math.inf))

    def _reset(self, window: Window) -> None:
        network = self._wiring.network
        self._window, self._since = window, time.monotonic()
        self._delivered = {name: [0] * window.bins for name in network.slices}
        self._bins_of = {e.address.packed: self._delivered[e.slice] for e in network.endpoints.values() if e.slice}
        self._unmarked = 0
        self._lateness = [0] * (_STEPS // 10)
        self._latest = self._stalled = 0.0
        self._changes = deque((window.start + change.at, change) for change in network.changes)
        self._wiring.start_traces(window.start)

    def _report(self) -> EngineReport:
        for capture in {plug.capture for plug in self._wiring.plugs.values() if plug.capture}:
            capture.flush()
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
            unmarked=self._unmarked,
            dropped={
                name: {"overflowed": channel.overflowed, "lost": channel.lost, "severed": channel.severed}
                for name, channel in self._wiring.channels.items()
            },
        )

    def _note(self, late: float) -> None:
        if late > self._latest:
            self._latest = late
        self._lateness[0 if late < 0 else int(late * _STEPS) if late < 0.099 else -1] += 1

    def _deliver(self, arrivals: Iterable[tuple[float, bytes, Plug]]) -> None:
        write, in_switch, instant, window = os.write, self._in_switch, self._instant, self._window
        for due, frame, plug in arrivals:
            try:
                write(plug.descriptor, frame)
            except OSError:  # the interface was taken down at the prompt
                continue
            if plug.capture:
                plug.capture.record(due, frame)
            if plug.on_switch and instant:
                in_switch[frame[18:20] + frame[26:54]] = due  # IP id, addresses, transport header: never rewritten
                continue
            self._note(time.monotonic() - due)
            if (
                plug.counted
                and 0 <= (share := (due - window.start) / window.duration) < 1
                and (bins := self._bins_of.get(frame[SOURCE_ADDRESS]))
            ):
                bins[int(share * window.bins)] += len(frame)
                if frame[15] < 4:
                    self._unmarked += len(frame)

    def _take(self, plug: Plug, source: io.FileIO) -> int:
        now, read, peer = time.monotonic(), source.read, plug.peer
        taken: list[tuple[float, bytes]] = []
        recall = self._in_switch.pop if plug.on_switch and self._instant else None
        for _ in range(_BURST if peer and peer.on_switch else 8 * _BURST):
            if not (frame := read(2048)):
                break
            if recall and not (plug.bfd_lane and frame.startswith(BFD_MAC)):  # the switch's own frames are new
                key = frame[18:20] + frame[26:54]
                taken.append((recall(key, 0) or self._in_switch_before.pop(key, now), frame))
            else:
                taken.append((now, frame))
        if peer and recall:
            for due, frame in taken:
                heapq.heappush(self._early, (due, next(self._order), frame, peer))
        elif peer:
            self._deliver([(due, frame, peer) for due, frame in taken])
        else:
            self._offer(plug, taken)
            if recall:
                self._lateness[0] += len(taken)
                for due, _ in taken:
                    if due < now:
                        self._lateness[0] -= 1
                        self._note(now - due)
        return len(taken)

    def _offer(self, plug: Plug, taken: Sequence[tuple[float, bytes]]) -> None:
        lane_for, selector, bfd_lane, busy = plug.lanes.get, plug.selector, plug.bfd_lane, self._busy
        for due, frame in taken:
            if lane := bfd_lane if bfd_lane and frame.startswith(BFD_MAC) else lane_for(frame[selector]):
                lane.offer(due, frame)
                busy[lane.channel] = None
            else:
                for lane in plug.other_lanes(frame):
                    lane.offer(due, frame)
                    busy[lane.channel] = None

    def _release(self, now: float) -> float:
        """Hand over what is due, and say when more may be."""
        changes, early, ready = self._changes, self._early, []
        while changes and changes[0][0] <= now:
            self._changed_at, change = changes.popleft()
            self._wiring.apply(change, self._changed_at)
            self._busy = dict.fromkeys(self._wiring.channels.values())
        while early and early[0][0] <= now:
            due, _, frame, plug = heapq.heappop(early)
            ready.append((due, frame, plug))
        self._deliver(ready)
        next_change = changes[0][0] if changes else math.inf
        settled = self._changed_at + _SETTLING < now < next_change - _BATCH
        soonest = min(now + _HEARTBEAT, next_change, early[0][0] if early else math.inf)
        for channel in list(self._busy):
            lead, ahead = self._leads.get(channel, (0, 0))
            if (wake := channel.next_event() - lead) <= now:
                self._deliver(channel.arrivals(now + (ahead if settled else lead), _BURST))
                wake = channel.next_event() - lead
            if wake < soonest:
                soonest = wake
            elif wake == math.inf:
                del self._busy[channel]
        return soonest

    def _obey(self, line: Connection) -> None:
        match line.recv():
            case Window() as window:
                self._reset(window)
            case Bar(device):
                self._wiring.bar(device, time.monotonic())
            case _:
                line.send(self._report())

    def run(self, parent: Connection, controller: Connection) -> None:
        """Both may send a Window or a Bar. Anything else asks for a report."""
        gc.disable()  # nothing here makes cycles, and a collection is a stall
        sources = {plug.descriptor: (plug, io.FileIO(plug.descriptor)) for plug in self._wiring.plugs.values()}
        lines = {line.fileno(): line for line in (parent, controller)}
        poller = select.epoll()
        os.dup2(poller.fileno(), 0)  # select() waits to the microsecond, unlike epoll, but only on low descriptors
        for descriptor in (*sources, *lines):
            poller.register(descriptor, select.EPOLLIN)
        parent.send("ready")
        expected = aged = time.monotonic()
        while True:
            taken = 0
            for descriptor, _ in poller.poll(0):
                if source := sources.get(descriptor):
                    taken += self._take(*source)
                else:
                    self._obey(lines[descriptor])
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
