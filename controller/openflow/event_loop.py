"""The controller's one decision thread, which handles events, polls counters and updates the switches."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import chain, filterfalse
from queue import Empty, SimpleQueue
from typing import Any

from ...topologies.network import Port
from ..policy.flow_tables import FlowTables
from ..policy.guard import CameraCounters
from ..policy.rules import PushLabel, SwapLabel
from ..policy.state import POLL_INTERVAL, ControllerState
from .messages import COOKIE_KIND_MASK, GUARD_COOKIE_BIT, CookieKind, add_rule, make_cookie, needs_group, split_cookie
from .switch import Reply, Switch

# These times are in seconds.
_STALE_RULE_DELAY = 3.0  # Old rules stay this long, for the packets that are still in flight.
_REPLY_TIMEOUT = 10.0
_BFD_START_TIMEOUT = 6.0  # A link whose BFD session is not up by then is taken to be down.


@dataclass(frozen=True)
class SwitchConnected:
    name: str
    switch: Switch
    is_port_live: Mapping[int, bool]


@dataclass(frozen=True)
class SwitchDisconnected:
    name: str
    switch: Switch


@dataclass(frozen=True)
class PortStatus:
    port: Port
    is_live: bool


@dataclass(frozen=True)
class HandedOver:
    """A UE has moved to another cell."""

    device: str
    cell: str


Event = SwitchConnected | SwitchDisconnected | PortStatus | HandedOver


def _await_replies(replies: Mapping[str, Reply]) -> dict[str, list[Any]]:
    """Return the reply of each switch that gives one. One that disconnects is resynchronised when it returns."""
    wait(replies.values(), _REPLY_TIMEOUT)
    return {name: reply.result() for name, reply in replies.items() if reply.done() and not reply.exception()}


def _camera_counts(entries: Iterable[Any]) -> dict[str, CameraCounters]:
    """Sum the counters of the guard's flow entries for each camera's address."""
    counts: dict[str, CameraCounters] = {}
    for entry in entries:
        kind, number = split_cookie(entry.cookie)
        address = str(IPv4Address(number))
        byte_count, probe_count = counts.get(address, CameraCounters(0, 0))
        if kind == CookieKind.PROBES:
            probe_count += entry.packet_count
        counts[address] = CameraCounters(byte_count + entry.byte_count, probe_count)
    return counts


class ControlLoop:
    """Applies the policy's decisions to the switches. Other threads put their events in `inbox`."""

    def __init__(self, state: ControllerState) -> None:
        self.inbox: SimpleQueue[Event] = SimpleQueue()
        self._state = state
        self._switches: dict[str, Switch] = {}
        self._unsynchronised: dict[str, Switch] = {}
        self._disconnected: set[str] = set()
        self._pending_port_status: list[tuple[Port, bool]] = []  # These wait until every switch has connected.
        self._installed: FlowTables | None = None
        self._confirmed: FlowTables = {}  # For each switch, this is the last table whose LSPs it is known to hold.
        self._remove_stale_at = math.inf
        self._polled_at = time.monotonic()
        self._port_stats_switches: list[str] = []
        cameras = state.compiler.guarded_cameras.values()
        self._guard_switches = {port.switch for camera in cameras for port in camera.ports}
        self._guard_packet_counts: dict[str, int] = {}  # The key is a switch, here and below.
        self._guard_flow_stats: dict[str, list[Any]] = {}

    def _all_have_connected(self) -> bool:
        return len(self._switches) == len(self._state.network.switches)

    def _handle(self, event: Event) -> None:
        match event:
            case SwitchConnected():
                self._switches[event.name] = event.switch
                self._unsynchronised[event.name] = event.switch
                self._disconnected.discard(event.name)
                for number, is_live in event.is_port_live.items():
                    self._pending_port_status.append((Port(event.name, number), is_live))
            case SwitchDisconnected() if event.switch is self._switches[event.name]:  # It may have reconnected already.
                self._disconnected.add(event.name)
                self._unsynchronised.pop(event.name, None)
            case PortStatus():
                self._pending_port_status.append((event.port, event.is_live))
            case HandedOver():
                self._state.handed_over(time.monotonic(), event.device, event.cell)

    def _handle_events(self, deadline: float) -> None:
        """Wait for an event until the deadline, and then handle all that have come."""
        events = []
        with suppress(Empty):
            events.append(self.inbox.get(timeout=max(deadline - time.monotonic(), 0)))
            while True:
                events.append(self.inbox.get_nowait())
        for event in events:
            self._handle(event)
        self._state.connections_changed(time.monotonic(), frozenset(self._disconnected))
        if self._pending_port_status and self._all_have_connected():
            self._state.ports_changed(time.monotonic(), self._pending_port_status)
            self._pending_port_status.clear()

    def _resynchronise(self) -> None:
        """Read what newly connected switches hold. A camera that an earlier controller quarantined stays so."""
        group_replies = {name: switch.group_descriptions() for name, switch in self._unsynchronised.items()}
        meter_replies = {name: switch.meter_configs() for name, switch in self._unsynchronised.items()}
        flows = _await_replies({name: switch.flow_stats() for name, switch in self._unsynchronised.items()})
        groups = _await_replies(group_replies)
        meters = _await_replies(meter_replies)
        for name, switch in self._unsynchronised.items():
            if name in flows and name in groups and name in meters:
                switch.resynchronise(flows[name], groups[name], meters[name])
            else:  # New groups and meters could clash with those that it has, so it must connect again.
                switch.datapath.close()
        self._unsynchronised.clear()
        entries = list(chain.from_iterable(flows.values()))
        for entry in entries:
            kind, number = split_cookie(entry.cookie)
            if kind != CookieKind.QUARANTINED:
                continue
            if camera := self._state.compiler.guarded_cameras.get(str(IPv4Address(number))):
                self._state.quarantined.add(camera)
        self._installed = None
        if entries:
            text = f"resynchronises with {len(flows)} switches, which kept {len(entries)} rules"
            self._state.decide(time.monotonic(), "resynchronise", "controller", text)

    def _barrier(self) -> set[str]:
        """Return the switches that have confirmed all that was sent to them."""
        return set(_await_replies({name: switch.barrier() for name, switch in self._switches.items()}))

    def _install(self, tables: FlowTables) -> bool:
        """Set up the LSPs, then move traffic onto those that are confirmed. Return whether every switch confirmed."""
        for name, switch in self._switches.items():
            switch.install(rule for rule in tables[name] if not isinstance(rule, PushLabel))
        answered = self._barrier()
        for name in answered:
            self._confirmed[name] = tables[name]
        lacking_labels = {
            name
            for name in self._switches.keys() - answered
            if any(isinstance(rule, SwapLabel) and rule not in self._confirmed.get(name, ()) for rule in tables[name])
        }
        held = self._state.demands_through(lacking_labels)  # These keep their old LSPs, which have their detours.
        for name, switch in self._switches.items():
            switch.install(
                rule for rule in tables[name] if isinstance(rule, PushLabel) and rule.demand_index not in held
            )
        self._barrier()
        return answered >= self._switches.keys() - self._disconnected

    def _update_switches(self) -> None:
        """Install any new rules, and remove the old ones later. This is make-before-break, so no packet is lost."""
        if self._unsynchronised:
            self._resynchronise()
        tables = self._state.tables()
        if tables is not self._installed:
            if self._install(tables):
                self._installed = tables
            self._remove_stale_at = time.monotonic() + _STALE_RULE_DELAY
            # Switches stay in this list, because a link that traffic has left must be seen to be idle.
            self._port_stats_switches = sorted(self._state.switches_to_poll().union(self._port_stats_switches))
        # A disconnected switch still sends packets with the old labels, so those stay until it is back.
        elif time.monotonic() > self._remove_stale_at and not self._disconnected:
            self._remove_stale_at = math.inf
            for name, switch in self._switches.items():
                switch.remove_stale(tables[name])

    def _poll_guard(self, interval: float) -> None:
        """Look for attacks. Each camera's counters are read only when a switch's total has changed, which is rare."""
        cookie_filter = GUARD_COOKIE_BIT, GUARD_COOKIE_BIT
        totals = _await_replies(
            {name: self._switches[name].aggregate_stats(*cookie_filter) for name in self._guard_switches}
        )
        packet_counts = {name: total.packet_count for name, (total,) in totals.items()}
        changed = [name for name, count in packet_counts.items() if count != self._guard_packet_counts.get(name)]
        self._guard_packet_counts = packet_counts
        if changed:
            replies = {name: self._switches[name].flow_stats(*cookie_filter) for name in changed}
            self._guard_flow_stats |= _await_replies(replies)
            counts = _camera_counts(chain.from_iterable(self._guard_flow_stats.values()))
            self._state.review_cameras(time.monotonic(), interval, counts)

    def _poll_loads(self) -> None:
        """Give the balancer the ports' counters, and those of the demands that it may have to move."""
        balancer = self._state.balancer
        replies = {name: self._switches[name].port_stats() for name in self._port_stats_switches}
        for name, ports in _await_replies(replies).items():
            for port in ports:
                balancer.loads.add(time.monotonic(), Port(name, port.port_no), port.tx_bytes)
        ingress_switches = {switch for demand in self._state.watched() for switch in (demand.source, demand.target)}
        if not ingress_switches:
            return
        cookie = make_cookie(CookieKind.DEMAND)
        replies = {name: self._switches[name].flow_stats(cookie, COOKIE_KIND_MASK) for name in ingress_switches}
        byte_counts: dict[int, int] = defaultdict(int)
        for entry in chain.from_iterable(_await_replies(replies).values()):
            _, counter_id = split_cookie(entry.cookie)
            byte_counts[counter_id] += entry.byte_count
        for counter_id, byte_count in byte_counts.items():
            index, is_reverse = divmod(counter_id, 2)
            balancer.demands.add(time.monotonic(), (self._state.router.demands[index], bool(is_reverse)), byte_count)
        self._state.review_loads(time.monotonic())

    def _start(self, waits_for_bfd: bool) -> None:
        # The messages are encoded into their cache while the switches start.
        for rules in self._state.tables().values():
            for rule in filterfalse(needs_group, rules):
                add_rule(rule, None)
        while not self._all_have_connected():
            self._handle_events(time.monotonic() + POLL_INTERVAL)
        bfd_deadline = time.monotonic() + _BFD_START_TIMEOUT
        while waits_for_bfd and self._state.down and time.monotonic() < bfd_deadline:
            self._handle_events(bfd_deadline)
        self._update_switches()
        while self._installed is None or self._disconnected - self._confirmed.keys():
            self._handle_events(time.monotonic() + POLL_INTERVAL)
            self._update_switches()
        self._poll_guard(POLL_INTERVAL)

    def run(self, on_ready: Callable[[], None], first: bool) -> None:
        """Control the network until the process ends, and call `on_ready` once every switch has its rules.

        The `first` controller of a network also waits for the BFD sessions to come up.
        """
        self._start(waits_for_bfd=first)
        on_ready()
        while True:
            self._handle_events(self._polled_at + POLL_INTERVAL)
            interval = time.monotonic() - self._polled_at
            if interval >= POLL_INTERVAL:
                self._polled_at += interval
                self._poll_guard(interval)
                if self._port_stats_switches:
                    self._poll_loads()
            self._update_switches()
