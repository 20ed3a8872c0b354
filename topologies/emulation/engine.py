"""The link engine, which carries real frames between TAP devices through the channels, and measures its own lateness.

A frame keeps the time at which it was due as it passes through a switch and into its next link. So the delays of this
loop and of the switches do not add up along a path, and the gap between that time and the clock is the emulation's
error. A switch is even handed frames early and in batches, since waking it costs far more than a frame does. Those
frames wait on its far side until they are due.

Two engines can share a network. Each has its own switches, and passes its partner the frames that cross over.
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
from ...dataplane.constants import SLOT
from ...dataplane.mac_scheduler import MacScheduler
from ..changes import Change
from .engine_stats import LATENESS_TOLERANCE, EngineStats, MeasurementWindow
from .linux import request_real_time
from .wiring import BFD_MAC, TapPort, Wiring

_HEARTBEAT = 0.002  # An idle engine wakes this often, or a stall would go unseen.
_BATCHING_PAUSE = 0.0001  # Under load the engine sleeps this long, so that it and the switches work on batches.
_SWITCH_LATENCY = 0.0004  # A switch takes about this long over a frame when its caches are cold.
_MAX_LOOKAHEAD = 0.005  # A switch is handed no frame earlier than this.
_MAX_BURST = 80  # A switch port gets at most this many frames in one pass, as its socket may hold only 90.
_SETTLING_TIME = 0.1  # Nothing is batched for this long after an event, as a switch would apply rules that are too old.
_MAX_FRAME_BYTES = 2048
_MARSHAL_VERSION = 2  # Later versions spend time looking for objects that repeat.
# The IP identification, the addresses and the transport header identify a frame, as no switch rewrites them.
_FRAME_ID = itemgetter(slice(18, 20), slice(26, 54))


@dataclass(frozen=True)
class BlockUe:
    """A command to stop uplink grants for a quarantined UE."""

    name: str


def _lead_and_lookahead(channel: Channel[TapPort], settled: bool) -> tuple[float, float]:
    """Return how early to wake the switch at the end of a channel, and how far ahead to take frames for it.

    The rest of the channel's delay is slack for frames that are offered late.
    """
    usable_delay = min(channel.min_delay, _MAX_LOOKAHEAD if settled else _SWITCH_LATENCY)
    if isinstance(channel, MacScheduler):  # A UE's frames are never offered late. Neighbouring slots make one batch.
        return max(min(_SWITCH_LATENCY, usable_delay), usable_delay - 3 * SLOT), usable_delay
    lookahead = min(max(_SWITCH_LATENCY, channel.min_delay * 0.7), usable_delay)
    return min(max(_SWITCH_LATENCY, lookahead / 4), lookahead), lookahead


class Engine:
    """Carries the frames of some or all of a network's switches.

    Loops over frames run inside `map` where they can, which is cheaper than a `for` statement.
    """

    def __init__(
        self, wiring: Wiring, instant_switches: bool, switches: Collection[str], partner: socket.socket
    ) -> None:
        """With `instant_switches`, a frame takes no emulated time to cross a switch.

        That cannot be used if switches may hold frames for a controller, or copy them to several ports.
        """
        self._wiring = wiring
        self._instant_switches = instant_switches
        self._partner = partner
        partner.setblocking(False)
        partner.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**22)
        self._own_ports = {port.descriptor: port for port in wiring.ports_at(switches)}
        delivered_early = wiring.into_switches if instant_switches else []
        self._leads = {
            settled: {channel: _lead_and_lookahead(channel, settled) for channel in delivered_early}
            for settled in (False, True)
        }
        self._busy: dict[Channel[TapPort], None] = {}  # An ordered set of the channels that may hold frames.
        self._early: list[tuple[float, bytes, TapPort]] = []  # Frames that left a switch early, in order of time.
        # These hold the due times of the frames now inside switches. They are aged out, as a switch may drop a frame.
        self._in_switch: dict[object, float] = {}
        self._in_switch_older: dict[object, float] = {}
        self._changes: deque[tuple[float, Change]] = deque()
        self._changed_at = 0.0
        self._stats = EngineStats(wiring.network, MeasurementWindow(math.inf))

    def _write(self, port: TapPort, due_times: Sequence[float], frames: Sequence[bytes]) -> None:
        try:
            deque(map(os.write, repeat(port.descriptor), frames), maxlen=0)
        except OSError:  # The interface was taken down at the Mininet prompt.
            return
        if port.capture:
            deque(map(port.capture.record, due_times, frames), maxlen=0)
        if port.on_switch and self._instant_switches:
            self._in_switch.update(zip(map(_FRAME_ID, frames), due_times, strict=True))
            return
        self._stats.record_lateness(time.monotonic(), due_times)
        if port.receiver:
            self._stats.record_delivery(port.receiver, due_times, frames)

    def _deliver(self, arrivals: Iterable[tuple[float, bytes, TapPort]]) -> None:
        for port, batch in groupby(arrivals, itemgetter(2)):
            due_times, frames, _ = zip(*batch, strict=True)
            if port.descriptor in self._own_ports:
                self._write(port, due_times, frames)
                continue
            try:
                self._partner.send(marshal.dumps((port.descriptor, due_times, frames), _MARSHAL_VERSION))
            except BlockingIOError:
                self._stats.spilled += len(frames)

    def _read_partner(self) -> int:
        """Deliver the frames that the other engine has passed over, and return their number."""
        count = 0
        with suppress(BlockingIOError):
            while count < _MAX_BURST:
                descriptor, due_times, frames = marshal.loads(self._partner.recv(_MAX_BURST * (_MAX_FRAME_BYTES + 32)))
                self._write(self._own_ports[descriptor], due_times, frames)
                count += len(frames)
        return count

    def _read_port(self, port: TapPort, read: Callable[[], bytes | None]) -> int:
        """Pass on the frames that wait at a TAP device, and return their number."""
        now = time.monotonic()
        peer = port.peer
        limit = _MAX_BURST if peer and peer.on_switch else 8 * _MAX_BURST
        frames = list(islice(iter(read, None), limit))
        if bfd_queue := port.bfd_queue:  # BFD frames have no earlier due time, as the switch has just made them.
            bfd_queue.channel.offer((now, bfd_queue, frame) for frame in frames if frame.startswith(BFD_MAC))
            self._busy[bfd_queue.channel] = None
            frames = [frame for frame in frames if not frame.startswith(BFD_MAC)]
        if not frames:
            return 0
        if port.on_switch and self._instant_switches:
            due_times = list(map(self._in_switch.pop, map(_FRAME_ID, frames), repeat(0.0)))
            if not all(due_times):
                older = self._in_switch_older.pop
                due_times = [due or older(_FRAME_ID(frame), now) for due, frame in zip(due_times, frames, strict=True)]
            if peer:
                merge_by_time(self._early, zip(due_times, frames, repeat(peer)))
                return len(frames)
            self._stats.record_lateness(now, due_times)
        else:
            due_times = [now] * len(frames)
        if peer:
            self._write(peer, due_times, frames)
        else:
            self._enqueue(port, due_times, frames)
        return len(frames)

    def _enqueue(self, port: TapPort, due_times: Sequence[float], frames: Sequence[bytes]) -> None:
        queues = map(port.queues.get, map(itemgetter(port.match_field), frames))
        for queue, batch in groupby(zip(due_times, queues, frames, strict=True), itemgetter(1)):
            if queue:
                queue.channel.offer(batch)
                self._busy[queue.channel] = None
                continue
            for due, _, frame in batch:
                for fallback in port.fallback_queues(frame):
                    fallback.channel.offer([(due, fallback, frame)])
                    self._busy[fallback.channel] = None

    def _process_due(self, now: float) -> float:
        """Apply the changes and deliver the frames that are due, and return the time at which more may be."""
        changes = self._changes
        early = self._early
        while changes and changes[0][0] <= now:
            self._changed_at, change = changes.popleft()
            self._wiring.apply(change, self._changed_at)
            self._busy = dict.fromkeys(self._wiring.channels.values())
        if early:
            self._deliver(take_until(early, now))
        next_change = changes[0][0] if changes else math.inf
        settled = self._changed_at + _SETTLING_TIME < now < next_change - _MAX_LOOKAHEAD
        leads = self._leads[settled]
        soonest = min(now + _HEARTBEAT, next_change, early[0][0] if early else math.inf)
        for channel in list(self._busy):
            lead, lookahead = leads.get(channel, (0, 0))
            wake_at = channel.next_event() - lead
            if wake_at <= now:
                self._deliver(channel.arrivals(now + lookahead, _MAX_BURST))
                wake_at = channel.next_event() - lead
            if wake_at < soonest:
                soonest = wake_at
            elif wake_at == math.inf:
                del self._busy[channel]
        return soonest

    def _handle_command(self, pipe: Connection) -> int:
        """Carry out one command. Return 0, which is the number of frames read."""
        wiring = self._wiring
        match pipe.recv():
            case MeasurementWindow() as window:
                self._stats = EngineStats(wiring.network, window)
                self._changes = deque((window.start + change.at, change) for change in wiring.network.changes)
                wiring.start_traces(window.start)
            case BlockUe(name):
                wiring.block_ue(name, time.monotonic())
            case _:
                for capture in {port.capture for port in self._own_ports.values() if port.capture}:
                    capture.flush()
                pipe.send(self._current_stats())
        return 0

    def _current_stats(self) -> EngineStats:
        self._stats.dropped = {
            name: {"overflowed": channel.overflowed, "lost": channel.lost, "severed": channel.severed}
            for name, channel in self._wiring.channels.items()
        }
        self._stats.waits = {
            channel: {name: one.byte_seconds / one.sent_bytes for name, one in shapers.items() if one.sent_bytes}
            for channel, shapers in self._wiring.shapers.items()
        }
        return self._stats

    def run(self, parent: Connection, *other_pipes: Connection) -> None:
        """Tell the parent whether the engine has real-time priority, and then carry frames until killed.

        Any of the pipes may send a `MeasurementWindow` or a `BlockUe`. Any other message asks for the `EngineStats`.
        """
        gc.disable()  # Nothing here makes reference cycles, and a collection would be a stall.
        handlers: dict[int, Callable[[], int]] = {self._partner.fileno(): self._read_partner}
        handlers |= {pipe.fileno(): partial(self._handle_command, pipe) for pipe in (parent, *other_pipes)}
        for descriptor, port in self._own_ports.items():
            handlers[descriptor] = partial(self._read_port, port, partial(io.FileIO(descriptor).read, _MAX_FRAME_BYTES))
        poller = select.epoll()
        os.dup2(poller.fileno(), 0)  # Unlike epoll, select() waits to the microsecond, but only on low descriptors.
        for descriptor in handlers:
            poller.register(descriptor, select.EPOLLIN)
        parent.send(request_real_time())
        # Longer pauses bunch TCP's acknowledgements, and are only worth that at the loads that take two engines.
        max_pauses = 1 if len(self._own_ports) == len(self._wiring.ports) else 4
        wake_at = time.monotonic()
        aged_at = wake_at
        while True:
            frames_read = 0
            for descriptor, _ in poller.poll(0):
                frames_read += handlers[descriptor]()
            now = time.monotonic()
            if now - wake_at > LATENESS_TOLERANCE:
                self._stats.record_stall(now - wake_at)
            if now > aged_at + 1:
                self._in_switch_older = self._in_switch
                self._in_switch = {}
                aged_at = now
            wake_at = max(self._process_due(now), now)
            if wake_at == now:  # More is due than one pass may deliver.
                os.sched_yield()  # This lets the switches run, as they have the same priority.
            elif frames_read > 2:
                time.sleep(_BATCHING_PAUSE * min(1 + frames_read / 16, max_pauses))
            else:
                select.select([0], [], [], max(wake_at - time.monotonic(), 0))
