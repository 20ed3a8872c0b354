"""The controller's one thread of decisions: it hears of changes, reads counters, and updates the switches."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from itertools import filterfalse
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from ...topologies.network import Port
from ..policy.flow_tables import Tables
from ..policy.guard import Counts
from ..policy.rules import Steer, Swap
from ..policy.state import POLL, State
from .messages import ANY_NUMBER, SUSPICIOUS, Counting, addition, cookie, needs_group, read_cookie
from .switch import Reply, Switch

_LINGER = 3.0  # old rules stay this long, for the packets that are still on their way
_PATIENCE = 10.0  # for a switch's answer
_BFD_START = 6.0  # a link whose session is not up by then is taken to be down

Key = TypeVar("Key")


@dataclass(frozen=True)
class Connected:
    name: str
    switch: Switch
    ports: Mapping[int, bool]  # whether each is alive


@dataclass(frozen=True)
class Disconnected:
    name: str
    switch: Switch


@dataclass(frozen=True)
class PortChanged:
    port: Port
    alive: bool


@dataclass(frozen=True)
class HandedOver:
    device: str
    cell: str


News = Connected | Disconnected | PortChanged | HandedOver


def _gather(replies: Mapping[Key, Reply]) -> dict[Key, list[Any]]:
    """A switch that has gone is left out. It is taken over afresh when it returns."""
    wait(replies.values(), _PATIENCE)
    return {key: reply.result() for key, reply in replies.items() if reply.done() and not reply.exception()}


class Loop:
    def __init__(self, state: State) -> None:
        self.inbox: SimpleQueue[News] = SimpleQueue()
        self._state = state
        self._switches: dict[str, Switch] = {}
        self._fresh: dict[str, Switch] = {}  # connected, but not yet taken over
        self._unreviewed: list[tuple[Port, bool]] = []  # until every switch has connected
        self._disconnected: set[str] = set()
        self._applied: Tables | None = None
        self._confirmed: Tables = {}  # for each switch, the last table whose paths it is known to hold
        self._sweep_at = math.inf
        self._guarding = {port.switch for camera in state.compiler.guarded.values() for port in camera.ports}
        self._suspicious: dict[str, int] = {}  # packets, by switch
        self._counts: dict[str, list[Any]] = {}
        self._polled_at = time.monotonic()
        self._loaded: list[str] = []  # the switches whose ports are worth reading

    def _listen(self, until: float) -> None:
        """Takes in all that has come, after waiting for the first."""
        news, ports = [], self._unreviewed
        with suppress(Empty):
            news.append(self.inbox.get(timeout=max(until - time.monotonic(), 0)))
            while True:
                news.append(self.inbox.get_nowait())
        for item in news:
            match item:
                case Connected():
                    self._switches[item.name] = self._fresh[item.name] = item.switch
                    self._disconnected.discard(item.name)
                    ports += [(Port(item.name, number), alive) for number, alive in item.ports.items()]
                case Disconnected() if item.switch is self._switches[item.name]:  # it may have reconnected already
                    self._disconnected.add(item.name)
                    self._fresh.pop(item.name, None)
                case PortChanged():
                    ports.append((item.port, item.alive))
                case HandedOver():
                    self._state.handed_over(time.monotonic(), item.device, item.cell)
        self._state.connections_changed(time.monotonic(), frozenset(self._disconnected))
        if ports and len(self._switches) == len(self._state.network.switches):
            self._state.ports_changed(time.monotonic(), ports)
            ports.clear()

    def _take_over(self) -> None:
        """A camera stays confined, though the controller that confined it is gone."""
        asked_groups = {name: switch.groups() for name, switch in self._fresh.items()}
        asked_meters = {name: switch.meters() for name, switch in self._fresh.items()}
        flows = _gather({name: switch.counters() for name, switch in self._fresh.items()})
        groups = _gather(asked_groups)
        meters = _gather(asked_meters)
        for name, switch in self._fresh.items():
            if name in flows and name in groups and name in meters:
                switch.take_over(flows[name], groups[name], meters[name])
            else:  # new groups and meters could clash with those that it has, so it must connect again
                switch.datapath.close()
        self._fresh.clear()
        entries = [entry for listed in flows.values() for entry in listed]
        for kind, number in (read_cookie(entry.cookie) for entry in entries):
            if kind == Counting.CONFINED and (camera := self._state.compiler.guarded.get(str(IPv4Address(number)))):
                self._state.quarantined.add(camera)
        self._applied = None
        if entries:
            text = f"resynchronises with {len(flows)} switches, which kept {len(entries)} rules"
            self._state.decide(time.monotonic(), "resynchronise", "controller", text)

    def _barrier(self) -> set[str]:
        """Return the switches that have confirmed all that was sent to them."""
        return set(_gather({name: switch.barrier() for name, switch in self._switches.items()}))

    def _install(self, tables: Tables) -> bool:
        """Lay the paths, then steer traffic onto those that are confirmed. Return whether every switch confirmed."""
        for name, switch in self._switches.items():
            switch.add(rule for rule in tables[name] if not isinstance(rule, Steer))
        answered = self._barrier()
        for name in answered:
            self._confirmed[name] = tables[name]
        lacking = {
            name
            for name in self._switches.keys() - answered
            if any(isinstance(rule, Swap) and rule not in self._confirmed.get(name, ()) for rule in tables[name])
        }
        held = self._state.demands_through(lacking)  # these keep their old paths, which have their detours
        for name, switch in self._switches.items():
            switch.add(rule for rule in tables[name] if isinstance(rule, Steer) and rule.demand // 2 not in held)
        self._barrier()
        return answered >= self._switches.keys() - self._disconnected

    def _update(self) -> None:
        """Paths are complete before anything is steered onto them, and old ones go only later, so nothing is lost."""
        if self._fresh:
            self._take_over()
        if (tables := self._state.tables()) is not self._applied:
            if self._install(tables):
                self._applied = tables
            self._sweep_at = time.monotonic() + _LINGER
            # A link that was left must be seen to be idle.
            self._loaded = sorted(self._state.worth_reading().union(self._loaded))
        # A disconnected switch still sends packets by the old labels, so those stay until it is back.
        elif time.monotonic() > self._sweep_at and not self._disconnected:
            self._sweep_at = math.inf
            for name, switch in self._switches.items():
                switch.sweep(tables[name])

    def _guard(self, step: float) -> None:
        """Each camera's counters are read only when their sum has grown, which is rare."""
        totals = _gather({name: self._switches[name].total(SUSPICIOUS, SUSPICIOUS) for name in self._guarding})
        grown = [name for name, (total,) in totals.items() if total.packet_count != self._suspicious.get(name)]
        self._suspicious = {name: total.packet_count for name, (total,) in totals.items()}
        if grown:
            self._counts |= _gather({name: self._switches[name].counters(SUSPICIOUS, SUSPICIOUS) for name in grown})
            counts = _camera_counts(entry for entries in self._counts.values() for entry in entries)
            self._state.review_cameras(time.monotonic(), step, counts)

    def _balance(self) -> None:
        balancer, demands = self._state.balancer, self._state.router.demands
        for name, ports in _gather({name: self._switches[name].port_counters() for name in self._loaded}).items():
            for port in ports:
                balancer.loads.add(time.monotonic(), Port(name, port.port_no), port.tx_bytes)
        ends = {switch for demand in self._state.watched() for switch in demand[1:]}
        sizes: dict[int, int] = defaultdict(int)
        asked = {name: self._switches[name].counters(cookie(Counting.DEMAND), ANY_NUMBER) for name in ends}
        for entries in _gather(asked).values():
            for entry in entries:
                sizes[read_cookie(entry.cookie)[1]] += entry.byte_count
        for number, size in sizes.items():
            balancer.demands.add(time.monotonic(), (demands[number // 2], bool(number % 2)), size)
        if ends:
            self._state.review_loads(time.monotonic())

    def run(self, on_ready: Callable[[], None], first: bool) -> None:
        """`on_ready`: every switch has its rules. The `first` controller of a network also waits for BFD."""
        for rules in self._state.tables().values():  # encoded and cached while the switches start
            for rule in filterfalse(needs_group, rules):
                addition(rule, None)
        while len(self._switches) < len(self._state.network.switches):
            self._listen(time.monotonic() + POLL)
        given_up = time.monotonic() + _BFD_START
        while first and self._state.down and time.monotonic() < given_up:
            self._listen(given_up)
        self._update()
        while self._applied is None or self._disconnected - self._confirmed.keys():
            self._listen(time.monotonic() + POLL)
            self._update()
        self._guard(POLL)
        on_ready()
        while True:
            self._listen(self._polled_at + POLL)
            if (step := time.monotonic() - self._polled_at) >= POLL:
                self._polled_at += step
                self._guard(step)
                if self._loaded:
                    self._balance()
            self._update()


def _camera_counts(entries: Iterable[Any]) -> dict[str, Counts]:
    counts: dict[str, Counts] = defaultdict(lambda: Counts(0, 0))
    for entry in entries:
        kind, number = read_cookie(entry.cookie)
        size, probes = counts[address := str(IPv4Address(number))]
        counts[address] = Counts(size + entry.byte_count, probes + entry.packet_count * (kind == Counting.PROBES))
    return counts
