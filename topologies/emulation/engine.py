"""The link engine: carries real frames between TAP devices through the channels, and times itself doing so.

A frame keeps the time at which it was due through a switch and into its next link. So the delays of this loop and of
the switches do not add up along a path, and the gap between that time and the clock is the emulation's error.
A switch is even handed frames early and in batches, since waking it costs far more than a frame does. They wait
beyond it until they are due.

Two such engines can share a network, each with its own switches, and pass each other the frames that cross over.
"""

import gc
import io
import marshal
import math
import os
import select
import socket
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice, repeat
from multiprocessing.connection import Connection
from operator import itemgetter

from ...dataplane.channel import Channel, merge_by_time, take_until
from ...dataplane.mac_scheduler import MacScheduler
from ..events import Change
from ..radio import SLOT
from .engine_stats import TOLERANCE, EngineStats, Window
from .linux import ask_real_time
from .wiring import BFD_MAC, TapPort, Wiring

_HEARTBEAT = 0.002  # an idle engine wakes this often, or a stall would go unseen
_PAUSE = 0.0001  # under load it rests this long, so that it and the switches work on batches
_LEAD = 0.0004  # about what a switch takes over a frame when its caches are cold
_BATCH = 0.005  # it is handed nothing earlier than this
_BURST = 80  # frames to a switch port in one pass; its socket may hold only 90
_SETTLING = 0.1  # for this long after an event nothing is batched, as a switch would use rules that are too old
_LONGEST_FRAME = 2048
_PLAIN_MARSHAL = 2  # later versions spend time looking for objects that repeat
_IDENTITY = itemgetter(slice(18, 20), slice(26, 54))  # IP id, addresses and transport header: never rewritten


@dataclass(frozen=True)
class BlockUe:
    device: str


def _leads(channel: Channel[TapPort], settled: bool) -> tuple[float, float]:
    """How early to wake a switch, and how far to look ahead. The rest of the delay is slack for late offers."""
    delay = min(channel.least_delay, _BATCH if settled else _LEAD)
    if isinstance(channel, MacScheduler):  # whose offers are never late; neighbouring slots make one batch
        return max(min(_LEAD, delay), delay - 3 * SLOT), delay
    ahead = min(max(_LEAD, channel.least_delay * 0.7), delay)
    return min(max(_LEAD, ahead / 4), ahead), ahead


class Engine:
    def __init__(
        self, wiring: Wiring, instant_switches: bool, switches: Collection[str], partner: socket.socket
    ) -> None:
        """Switches cannot be `instant` if they may hold frames for a controller, or copy them to several ports."""
        self._wiring, self._instant, self._partner = wiring, instant_switches, partner
        partner.setblocking(False)
        partner.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        self._own = {plug.descriptor: plug for plug in wiring.plugs_at(switches)}
        early = wiring.into_switches if instant_switches else []
        self._leads = {settled: {channel: _leads(channel, settled) for channel in early} for settled in (False, True)}
        self._busy: dict[Channel[TapPort], None] = {}
        self._early: list[tuple[float, bytes, TapPort]] = []  # by time
        # When the frames now inside switches were due there. Two generations, as a switch may drop a frame.
        self._in_switch: dict[object, float] = {}
        self._in_switch_before: dict[object, float] = {}
        self._changes: deque[tuple[float, Change]] = deque()
        self._changed_at = 0.0
        self._tally = EngineStats(wiring.network, Window(math.inf))

    def _write(self, plug: TapPort, dues: Sequence[float], frames: Sequence[bytes]) -> None:
        """Here and in `_take`, the loops over frames run inside `map`, which is cheaper."""
        try:
            deque(map(os.write, repeat(plug.descriptor), frames), maxlen=0)
        except OSError:  # the interface was taken down at the prompt
            return
        if plug.capture:
            deque(map(plug.capture.record, dues, frames), maxlen=0)
        if plug.on_switch and self._instant:
            self._in_switch.update(zip(map(_IDENTITY, frames), dues, strict=True))
            return
        self._tally.time(time.monotonic(), dues)
        if plug.receiver:
            self._tally.count(plug.receiver, dues, frames)

    def _deliver(self, arrivals: Iterable[tuple[float, bytes, TapPort]]) -> None:
        for plug, batch in groupby(arrivals, itemgetter(2)):
            dues, frames, _ = zip(*batch, strict=True)
            if plug.descriptor in self._own:
                self._write(plug, dues, frames)
                continue
            try:
                self._partner.send(marshal.dumps((plug.descriptor, dues, frames), _PLAIN_MARSHAL))
            except BlockingIOError:
                self._tally.spilled += len(frames)

    def _take_from_partner(self) -> int:
        taken = 0
        with suppress(BlockingIOError):
            while taken < _BURST:
                descriptor, dues, frames = marshal.loads(self._partner.recv(_BURST * (_LONGEST_FRAME + 32)))
                self._write(self._own[descriptor], dues, frames)
                taken += len(frames)
        return taken

    def _take(self, plug: TapPort, read: Callable[[], bytes | None]) -> int:
        now, peer = time.monotonic(), plug.peer
        frames = list(islice(iter(read, None), _BURST if peer and peer.on_switch else 8 * _BURST))
        if bfd := plug.bfd_lane:  # the switch made these just now
            bfd.channel.offer((now, bfd, frame) for frame in frames if frame.startswith(BFD_MAC))
            self._busy[bfd.channel] = None
            frames = [frame for frame in frames if not frame.startswith(BFD_MAC)]
        if not frames:
            return 0
        if plug.on_switch and self._instant:
            dues = list(map(self._in_switch.pop, map(_IDENTITY, frames), repeat(0.0)))
            if not all(dues):
                older = self._in_switch_before.pop
                dues = [due or older(_IDENTITY(frame), now) for due, frame in zip(dues, frames, strict=True)]
            if peer:
                merge_by_time(self._early, zip(dues, frames, repeat(peer)))
                return len(frames)
            self._tally.time(now, dues)
        else:
            dues = [now] * len(frames)
        if peer:
            self._write(peer, dues, frames)
        else:
            self._offer(plug, dues, frames)
        return len(frames)

    def _offer(self, plug: TapPort, dues: Sequence[float], frames: Sequence[bytes]) -> None:
        lanes = map(plug.lanes.get, map(itemgetter(plug.selector), frames))
        for lane, batch in groupby(zip(dues, lanes, frames, strict=True), itemgetter(1)):
            if lane:
                lane.channel.offer(batch)
                self._busy[lane.channel] = None
                continue
            for due, _, frame in batch:
                for other in plug.other_lanes(frame):
                    other.channel.offer([(due, other, frame)])
                    self._busy[other.channel] = None

    def _release(self, now: float) -> float:
        """Hand over what is due, and say when more may be."""
        changes, early = self._changes, self._early
        while changes and changes[0][0] <= now:
            self._changed_at, change = changes.popleft()
            self._wiring.apply(change, self._changed_at)
            self._busy = dict.fromkeys(self._wiring.channels.values())
        if early:
            self._deliver(take_until(early, now))
        next_change = changes[0][0] if changes else math.inf
        leads = self._leads[self._changed_at + _SETTLING < now < next_change - _BATCH]
        soonest = min(now + _HEARTBEAT, next_change, early[0][0] if early else math.inf)
        for channel in list(self._busy):
            lead, ahead = leads.get(channel, (0, 0))
            if (wake := channel.next_event() - lead) <= now:
                self._deliver(channel.arrivals(now + ahead, _BURST))
                wake = channel.next_event() - lead
            if wake < soonest:
                soonest = wake
            elif wake == math.inf:
                del self._busy[channel]
        return soonest

    def _handle_command(self, line: Connection) -> int:
        wiring = self._wiring
        match line.recv():
            case Window() as window:
                self._tally = EngineStats(wiring.network, window)
                self._changes = deque((window.start + change.at, change) for change in wiring.network.changes)
                wiring.start_traces(window.start)
            case BlockUe(device):
                wiring.bar(device, time.monotonic())
            case _:
                for capture in {plug.capture for plug in self._own.values() if plug.capture}:
                    capture.flush()
                self._tally.dropped = {
                    name: {"overflowed": channel.overflowed, "lost": channel.lost, "severed": channel.severed}
                    for name, channel in wiring.channels.items()
                }
                self._tally.waits = {
                    name: {key: claim.held / claim.carried for key, claim in claims.items() if claim.carried}
                    for name, claims in wiring.claims.items()
                }
                line.send(self._tally)
        return 0

    def run(self, parent: Connection, *others: Connection) -> None:
        """Says whether it has real-time priority. Each line may send a Window or a Bar; all else asks for the Tally."""
        gc.disable()  # nothing here makes cycles, and a collection is a stall
        handlers: dict[int, Callable[[], int]] = {self._partner.fileno(): self._take_from_partner}
        handlers |= {line.fileno(): partial(self._handle_command, line) for line in (parent, *others)}
        for descriptor, plug in self._own.items():
            handlers[descriptor] = partial(self._take, plug, partial(io.FileIO(descriptor).read, _LONGEST_FRAME))
        poller = select.epoll()
        os.dup2(poller.fileno(), 0)  # select() waits to the microsecond, unlike epoll, but only on low descriptors
        for descriptor in handlers:
            poller.register(descriptor, select.EPOLLIN)
        parent.send(ask_real_time())
        # Longer rests bunch TCP's acknowledgements, and are only worth it at the loads that take two engines.
        longest_pause = 1 if len(self._own) == len(self._wiring.plugs) else 4
        expected = aged = time.monotonic()
        while True:
            taken = 0
            for descriptor, _ in poller.poll(0):
                taken += handlers[descriptor]()
            now = time.monotonic()
            if now - expected > TOLERANCE:
                self._tally.stall(now - expected)
            if now > aged + 1:
                self._in_switch_before, self._in_switch, aged = self._in_switch, {}, now
            expected = max(self._release(now), now)
            if expected == now:  # more is due than one pass may hand over
                os.sched_yield()  # to the switches, which have the same priority
            elif taken > 2:
                time.sleep(_PAUSE * min(1 + taken / 16, longest_pause))
            else:
                select.select([0], [], [], max(expected - time.monotonic(), 0))
