"""The link engine, which reads frames from TAP devices, and writes them to others when the data plane's relay says.

Several engines can share a network. Each has its own switches, and reads only their ports. It writes the
frames that cross over straight into the next switch, and sends that switch's engine their due times.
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
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, repeat
from multiprocessing.connection import Connection

from ...dataplane.constants import FULL_FRAME
from ...dataplane.counting import FlowCounter
from ...dataplane.relay.ports import TapPort
from ...dataplane.relay.relay import MAX_BURST, MAX_LOOKAHEAD, Relay
from ..changes import Change
from ..network import Endpoint, Port
from ..traffic_counts import TrafficCounts
from .engine_stats import EngineStats, MeasurementWindow
from .linux import request_real_time
from .wiring import Wiring, switch_of

# An idle engine wakes this often, or a stall would go unseen. A UDP sender, which wakes it anyway, is a little quicker.
_HEARTBEAT = 0.0025
# Waking a switch costs as much as dozens of frames. Past this many wakes a second, after a burst that is long enough
# for an image, the engine pauses between passes so that the switches work on batches.
_MAX_WAKE_RATE = 8000
_MAX_WAKE_BURST = 200
_BATCHING_PAUSE = 0.0001  # So does any pass that has read many frames, for up to the longest pause.
_MAX_PAUSE = 0.0004
_SETTLING_TIME = 0.1  # Nothing is batched for this long after an event, as a switch would apply rules that are too old.
_MAX_FRAME_BYTES = FULL_FRAME + 8  # This allows for two VLAN tags.
_INBOX_INTERVAL = 0.02
_MAX_MESSAGE_BYTES = 32 * MAX_BURST
_MARSHAL_VERSION = 2  # Later versions spend time looking for objects that repeat.


@dataclass(frozen=True)
class BlockUe:
    """A command to stop uplink grants for a quarantined UE."""

    name: str


class Engine:
    """Carries the frames of some or all of a network's switches.

    Loops over frames run inside `map` where they can, which is cheaper than a `for` statement.
    """

    def __init__(
        self,
        wiring: Wiring,
        taps: Mapping[Port | Endpoint, int],
        instant_switches: bool,
        inbox: socket.socket,
        other_engines: Mapping[str, socket.socket],
    ) -> None:
        """`taps` holds file descriptors, in the order of the wiring's ports.

        `other_engines` holds, for each switch that is not this engine's, a socket that leads to its engine's `inbox`.
        """
        self._wiring = wiring
        self._owners = list(taps)
        self._descriptors = list(taps.values())
        self._inbox = inbox
        self._other_engines = [other_engines.get(switch_of(owner)) for owner in taps]  # By port.
        for port, other_engine in zip(wiring.ports, self._other_engines, strict=True):
            port.is_local = not other_engine
        self._relay = Relay(wiring.ports, instant_switches, self._counter_for)
        self._by_address = {int(endpoint.address): endpoint for endpoint in wiring.network.endpoints.values()}
        self._counts = TrafficCounts(wiring.network, math.inf, 1)
        self._measuring_since = time.monotonic()
        self._spilled = 0
        self._wakes_paid_at = -math.inf  # At the allowed rate, the wakes so far would have taken until this time.
        self._changes: deque[tuple[float, Change]] = deque()
        self._changed_at = -math.inf

    def _counter_for(self, port: int, address: int) -> FlowCounter:
        receiver = self._owners[port]
        source = self._by_address.get(address)
        if source and isinstance(receiver, Endpoint):
            return self._counts.counter(source, receiver)
        return FlowCounter([])

    def _read_port(self, port: TapPort, read: Callable[[], bytes | None], limit: int, has_inbox: bool) -> int:
        """Pass on the frames that wait at a TAP device, and return their number."""
        now = time.monotonic()
        frames = list(islice(iter(read, None), limit))
        if has_inbox:  # Another engine sends the due times before it writes the frames, so they are there by now.
            self._read_inbox()
        self._relay.receive(port, frames, now)
        return len(frames)

    def _read_inbox(self) -> None:
        with suppress(BlockingIOError):
            while True:
                self._relay.expect(marshal.loads(self._inbox.recv(_MAX_MESSAGE_BYTES)))

    def _write_outboxes(self) -> int:
        """Write the frames that are ready, and return the number of switch ports that got some."""
        relay = self._relay
        wakes = 0
        for port in relay.ready:
            wakes += port.on_switch
            try:
                if other_engine := self._other_engines[port.number]:
                    other_engine.send(marshal.dumps(relay.due_times(port), _MARSHAL_VERSION))
                deque(map(os.write, repeat(self._descriptors[port.number]), relay.outgoing(port)), maxlen=0)
            except BlockingIOError:
                self._spilled += len(port.outbox)
                port.outbox.clear()
            except OSError:  # The interface was taken down at the Mininet prompt.
                port.outbox.clear()
            relay.written(port, time.monotonic())
        relay.ready.clear()
        return wakes

    def _process_due(self, now: float) -> float:
        """Apply the changes and write the frames that are due, and return the time at which more may be."""
        changes = self._changes
        while changes and changes[0][0] <= now:
            self._changed_at, change = changes.popleft()
            self._wiring.apply(change, self._relay, self._changed_at)
        next_change = changes[0][0] if changes else math.inf
        settled = self._changed_at + _SETTLING_TIME < now < next_change - MAX_LOOKAHEAD
        wake_at = self._relay.collect(now, settled)
        if self._relay.ready:
            paid_at = max(self._wakes_paid_at, now - _MAX_WAKE_BURST / _MAX_WAKE_RATE)
            wakes = self._write_outboxes()
            self._wakes_paid_at = min(paid_at + wakes / _MAX_WAKE_RATE, now + _MAX_PAUSE)
        return min(wake_at, next_change, now + _HEARTBEAT)

    def _start_measuring(self, window: MeasurementWindow) -> None:
        network = self._wiring.network
        self._counts = TrafficCounts(network, window.duration, window.bins)
        self._relay.start_measuring(window.start, self._counts.deliveries)
        self._measuring_since = time.monotonic()
        self._spilled = 0
        self._changes = deque((window.start + change.at, change) for change in network.changes)
        self._wiring.channels.start_traces(window.start)

    def _current_stats(self) -> EngineStats:
        lateness = self._relay.lateness
        delivered_by = self._counts.finish()
        return EngineStats(
            spilled=self._spilled,
            lateness_histogram=lateness.histogram,
            lateness_max=lateness.worst,
            stalled_share=lateness.stalled_seconds / (time.monotonic() - self._measuring_since),
            delivered=self._counts.uplink,
            delivered_by=delivered_by,
            downlink=self._counts.downlink,
            unmarked=self._relay.unmarked.delivered,
            dropped=self._wiring.channels.dropped(),
            waits=self._wiring.channels.waits(),
        )

    def _handle_command(self, pipe: Connection) -> int:
        """Carry out one command. Return 0, which is the number of frames read."""
        match pipe.recv():
            case MeasurementWindow() as window:
                self._start_measuring(window)
            case BlockUe(name):
                self._wiring.block_ue(name, time.monotonic())
            case _:
                for capture in self._wiring.captures:
                    capture.flush()
                pipe.send(self._current_stats())
        return 0

    def _make_handlers(self, pipes: Sequence[Connection]) -> dict[int, Callable[[], int]]:
        """Return, for each file descriptor, the function that reads it."""
        ports = self._wiring.ports
        handlers: dict[int, Callable[[], int]] = {pipe.fileno(): partial(self._handle_command, pipe) for pipe in pipes}
        others = {switch_of(owner) for owner, port in zip(self._owners, ports, strict=True) if not port.is_local}
        links = self._wiring.network.links
        fed_by_others = {end.switch for link in links for end in link.ends if link.peer_port(end).switch in others}
        for port, owner, descriptor in zip(ports, self._owners, self._descriptors, strict=True):
            if port.is_local:
                read = partial(io.FileIO(descriptor).read, _MAX_FRAME_BYTES)
                leads_into_switch = port.peer >= 0 and ports[port.peer].on_switch
                limit = MAX_BURST if leads_into_switch else 8 * MAX_BURST
                has_inbox = port.on_switch and switch_of(owner) in fed_by_others
                handlers[descriptor] = partial(self._read_port, port, read, limit, has_inbox)
        return handlers

    def run(self, parent: Connection, *other_pipes: Connection) -> None:
        """Tell the parent whether the engine has real-time priority, and then carry frames until killed.

        Any of the pipes may send a `MeasurementWindow` or a `BlockUe`. Any other message asks for the `EngineStats`.
        """
        gc.disable()  # Frames make no reference cycles that outlive them, and a collection would be a stall.
        handlers = self._make_handlers((parent, *other_pipes))
        poller = select.epoll()
        os.dup2(poller.fileno(), 0)  # Unlike epoll, select() waits to the microsecond, but only on low descriptors.
        for descriptor in handlers:
            poller.register(descriptor, select.EPOLLIN)
        parent.send(request_real_time())
        # Longer pauses bunch TCP's acknowledgements, and are only worth that at the loads that take several engines.
        max_pause = _MAX_PAUSE if any(self._other_engines) else _BATCHING_PAUSE
        wake_at = time.monotonic()
        read_inbox_at = wake_at
        may_have_input = True
        while True:
            frames_read = 0
            if may_have_input:
                for descriptor, _ in poller.poll(0):
                    frames_read += handlers[descriptor]()
            now = time.monotonic()
            self._relay.lateness.record_wake(now - wake_at)
            if now > read_inbox_at:  # Otherwise a switch that drops all that it gets would let the inbox fill.
                self._read_inbox()
                read_inbox_at = now + _INBOX_INTERVAL
            wake_at = max(self._process_due(now), now)
            may_have_input = True
            if wake_at == now:  # More is due than one pass may deliver.
                os.sched_yield()  # This lets the switches run, as they have the same priority.
            elif self._wakes_paid_at > now:
                time.sleep(self._wakes_paid_at - now)
            elif frames_read > 16:
                time.sleep(min(_BATCHING_PAUSE * (1 + frames_read / 16), max_pause))
            else:
                may_have_input = bool(select.select([0], [], [], max(wake_at - time.monotonic(), 0))[0])
