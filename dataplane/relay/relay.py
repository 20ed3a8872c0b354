"""Decides when each real frame must be written to which TAP port.

A frame keeps the time at which it was due as it passes through a switch and into its next link. So the delays of the
engine and of the switches do not add up along a path, and the gap between that time and the clock is the emulation's
error. A switch is even handed frames early and in batches, since waking it costs far more than a frame does. Those
frames wait on its far side until they are due.
"""

import math
from collections.abc import Callable
from typing import Final, cast

from ..counting import Deliveries, FlowCounter
from .frames import Feed, Frame, FramesByTime, Inlet
from .lateness import Lateness
from .ports import BFD_MAC, TapPort, dscp, frame_id, is_udp, source_address

MAX_BURST: Final = 80  # A switch port gets at most this many frames in one pass, as its socket may hold only 90.
MAX_LOOKAHEAD: Final = 0.005  # A switch is handed no frame earlier than this.
_SWITCH_LATENCY: Final = 0.0004  # A switch takes about this long over a frame when its caches are cold.
_COALESCING_TIME: Final = 0.00015  # Frames for an endpoint that are due this close together are written together.


class Relay:
    """Takes the frames that were read from `ports`, and puts them in the outboxes of others when they are due.

    With `instant_switches`, a frame takes no emulated time to cross a switch. That cannot be used if switches may hold
    frames for a controller, or copy them to several ports. `counter_for` is given a port's number and a source address.
    """

    def __init__(
        self, ports: list[TapPort], instant_switches: bool, counter_for: Callable[[int, int], FlowCounter]
    ) -> None:
        self.ready: list[TapPort] = []  # These have frames in their outboxes.
        self.lateness = Lateness()
        self.unmarked = FlowCounter([])  # This counts what was delivered with no DSCP.
        self._ports = ports
        self._instant_switches = instant_switches
        self._counter_for = counter_for
        self._deliveries = Deliveries(math.inf, 1)
        self._time_zero = math.inf
        self._busy: list[Feed] = []
        self._early = FramesByTime()  # These left a switch early, for a wired endpoint.
        # These hold the due times of the frames now inside switches. They are aged out, as a switch may drop a frame.
        self._in_switch: dict[int, float] = {}
        self._in_switch_older: dict[int, float] = {}
        self._aged_at = -math.inf

    def start_measuring(self, time_zero: float, deliveries: Deliveries) -> None:
        """Discard what has been measured so far, and count deliveries from that time on."""
        self.lateness = Lateness()
        self.unmarked = FlowCounter([])
        self._time_zero = time_zero
        self._deliveries = deliveries
        for port in self._ports:
            port.counters.clear()

    def receive(self, port: TapPort, batch: list[bytes], now: float) -> None:
        """Take the frames that have just been read from a port."""
        was_early = port.on_switch and self._instant_switches
        frames = [self._out_of_switch(data, now) if was_early else Frame(data, now) for data in batch]
        if port.peer >= 0:
            for frame in frames:
                frame.target = port.peer
                if was_early and not (port.passes_udp_early and is_udp(frame.data)):
                    self._early.add(frame)
                else:
                    self._deliver(frame)
            return
        if was_early:
            self.lateness.record(frames, now)
        for frame in frames:
            inlet = port.inlet_for(frame.data)
            if inlet is not None:
                self.offer(frame, inlet)
                continue
            for inlet in port.broadcast_inlets(frame.data):
                self.offer(Frame(frame.data, frame.at), inlet)

    def _out_of_switch(self, data: bytes, now: float) -> Frame:
        """Return the frame with its due time. One that the switch has made itself is due now."""
        if data[0] == 0 and data.startswith(BFD_MAC):  # Every switch's BFD frames look alike.
            return Frame(data, now)
        key = frame_id(data)
        due = self._in_switch.pop(key, None)
        if due is None:
            due = self._in_switch_older.pop(key, now)
        return Frame(data, due)

    def offer(self, frame: Frame, inlet: Inlet) -> None:
        """Have a frame enter that queue at its time."""
        frame.inlet = inlet
        frame.target = inlet.target
        feed = inlet.feed
        feed.offered.add(frame)
        if not feed.is_busy:
            feed.is_busy = True
            self._busy.append(feed)

    def _deliver(self, frame: Frame) -> None:
        """Put a frame in the outbox of its target."""
        port = self._ports[frame.target]
        if len(port.outbox) == 0:
            self.ready.append(port)
        port.outbox.append(frame)

    def collect(self, now: float, may_batch: bool) -> float:
        """Fill the outboxes with what must be written now, and return the time at which there may be more."""
        if now > self._aged_at + 1:
            self._in_switch_older = self._in_switch
            self._in_switch = {}
            self._aged_at = now
        while self._early.first_time() <= now:
            self._deliver(self._early.take())
        soonest = self._coalesced_time()
        for index in range(len(self._busy) - 1, -1, -1):
            feed = self._busy[index]
            wake_at = self._collect_from(feed, now, may_batch)
            if wake_at == math.inf:
                feed.is_busy = False
                self._busy.pop(index)
            soonest = min(soonest, wake_at)
        return soonest

    def _coalesced_time(self) -> float:
        first = self._early.first_time()
        last = first
        packet = self._early.head
        while packet is not None and packet.at <= first + _COALESCING_TIME:
            last = packet.at
            packet = packet.next
        return last

    def _collect_from(self, feed: Feed, now: float, may_batch: bool) -> float:
        """Wake a switch a little before its first frame is due, and give it all that are known by then."""
        channel = feed.channel
        lead = 0.0
        lookahead = 0.0
        if feed.ends_at_switch and self._instant_switches:
            lead = min(_SWITCH_LATENCY, channel.min_delay)
            # Some of the delay is kept as slack, for the frames that the switch before is slow to return.
            lookahead = max(min(channel.min_delay - _SWITCH_LATENCY, MAX_LOOKAHEAD), lead) if may_batch else lead
        if feed.next_event() - lead <= now:
            feed.catch_up(now + lookahead - channel.min_delay)
            for _ in range(MAX_BURST):
                packet = channel.take_arrival(now + lookahead)
                if packet is None:
                    return feed.next_event() - lead
                self._deliver(cast(Frame, packet))
            return now
        return feed.next_event() - lead

    def outgoing(self, port: TapPort) -> list[bytes]:
        return [frame.data for frame in port.outbox]

    def due_times(self, port: TapPort) -> dict[int, float]:
        """Return what another engine must `expect` if the port's switch is that engine's."""
        return {frame_id(frame.data): frame.at for frame in port.outbox}

    def expect(self, due_times: dict[int, float]) -> None:
        """Note the frames that another engine is writing into one of this engine's switches."""
        self._in_switch.update(due_times)

    def written(self, port: TapPort, now: float) -> None:
        """Note that a port's outbox has just been written, and empty it."""
        frames = port.outbox
        port.outbox = []
        if port.capture is not None:
            for frame in frames:
                port.capture(frame.at, frame.data)
        if port.on_switch and self._instant_switches:
            if port.is_local:
                for frame in frames:
                    self._in_switch[frame_id(frame.data)] = frame.at
            return
        self.lateness.record(frames, now)
        if not port.on_switch:
            for frame in frames:
                self._count(port, frame)

    def _count(self, port: TapPort, frame: Frame) -> None:
        address = source_address(frame.data)
        counter = port.counters.get(address)
        if counter is None:
            counter = self._counter_for(port.number, address)
            port.counters[address] = counter
        elapsed = frame.at - self._time_zero
        if counter.totals and elapsed >= 0:
            self._deliveries.count(counter, frame.size, elapsed)
            if dscp(frame.data) == 0:
                self._deliveries.count(self.unmarked, frame.size, elapsed)
