"""Reads the twin's counters for the controller, in the order and at the pace of the real controller's loop."""

import random
from collections import deque
from collections.abc import Collection, Generator, Iterable
from typing import Any

from ...controller.policy.guard import CameraCounters
from ...controller.policy.rebalancing import LOW_WATERMARK, RATE_WINDOW
from ...controller.policy.routing import Plan
from ...controller.policy.state import POLL_INTERVAL, ControllerState
from ...dataplane.simulation.forwarding import Device, LinkPort
from ...topologies.network import Port
from .control import Control
from .fabric import Fabric

_POLLS_IN_WINDOW = round(RATE_WINDOW / POLL_INTERVAL) + 1

_Steps = Generator[Any, None, None]


def _camera_counts(cameras: Iterable[Device]) -> dict[str, CameraCounters]:
    return {camera.address: CameraCounters(camera.stray_bytes, camera.stray_packets) for camera in cameras}


class _Poller:
    """The polling of one life of the controller."""

    def __init__(self, fabric: Fabric, control: Control, state: ControllerState, attackers: Collection[Device]) -> None:
        self.state = state
        self._fabric = fabric
        self._clock = fabric.clock
        self._control = control
        self._delay = control.settings.delay
        self._is_guarding = control.settings.guard and any(one.service for one in fabric.network.conversations)
        self._plan: Plan | None = None  # The one for which `ports` was last found.
        self.ports: list[Port] = []
        self._link_ports: list[LinkPort] = []
        # A port that is sent more than these bytes between two polls is not lightly loaded.
        self._busy_bytes: list[float] = []
        # While every link is lightly loaded the balancer has nothing to decide, so its readings are held back.
        self._held_readings: deque[tuple[float, list[int]]] = deque(maxlen=_POLLS_IN_WINDOW)
        self._last_reading: list[int] = []
        self._quiet_polls = _POLLS_IN_WINDOW
        if self._is_guarding:  # The first counts only set each camera's baseline.
            state.review_cameras(self._clock.now, POLL_INTERVAL, _camera_counts(attackers))

    def _one_way(self) -> _Steps:
        if self._delay:
            yield self._clock.timeout(self._delay)

    def poll_guard(self, interval: float) -> _Steps:
        """Ask for the switches' totals, and for each camera's counters only if those have changed."""
        if not self._is_guarding:
            return
        yield from self._one_way()
        stray_sources = self._fabric.forwarder.stray_sources
        has_changed = bool(stray_sources)
        yield from self._one_way()
        if has_changed:
            yield from self._one_way()
            counts = _camera_counts(stray_sources)
            stray_sources.clear()
            yield from self._one_way()
            if self._control.state is self.state:
                self.state.review_cameras(self._clock.now, interval, counts)

    def _find_ports(self) -> None:
        """Follow a change of paths. Ports stay in the list, because a link that traffic has left must be seen idle."""
        if self._plan is self.state.plan:
            return
        self._plan = self.state.plan
        switches = self.state.switches_to_poll().difference(port.switch for port in self.ports)
        self.ports += [port for port in self._fabric.ports if port.switch in switches]
        self._last_reading += [0] * (len(self.ports) - len(self._last_reading))
        self._busy_bytes = [
            LOW_WATERMARK * self.state.router.link_at[port].spec.rate / 8 * POLL_INTERVAL for port in self.ports
        ]
        self._link_ports = [self._fabric.ports[port] for port in self.ports]

    def poll_loads(self) -> _Steps:
        """Give the balancer the ports' counters, and those of the demands that it may have to move."""
        self._find_ports()
        if not self.ports:
            return
        yield from self._one_way()
        reading = [port.tx_bytes for port in self._link_ports]
        yield from self._one_way()
        self._held_readings.append((self._clock.now, reading))
        self._quiet_polls += 1
        for count, before, busy_bytes in zip(reading, self._last_reading, self._busy_bytes, strict=True):
            if count - before > busy_bytes:
                self._quiet_polls = 0
        self._last_reading = list(reading)
        balancer = self.state.balancer
        if self._quiet_polls >= _POLLS_IN_WINDOW and not balancer.diverted:
            return
        while self._held_readings:
            read_at, counts = self._held_readings.popleft()
            for port, count in zip(self.ports, counts, strict=False):
                balancer.loads.add(read_at, port, count)
        yield from self._review_demands()

    def _review_demands(self) -> _Steps:
        state = self.state
        ingress_switches = {switch for demand in state.watched() for switch in (demand.source, demand.target)}
        if not ingress_switches:
            return
        yield from self._one_way()
        counts = {
            (demand, is_reverse): self._fabric.route_of(directed).byte_count
            for demand in state.router.demands
            for is_reverse, directed in ((False, demand), (True, demand.reverse()))
            if directed.source in ingress_switches
        }
        yield from self._one_way()
        if self._control.state is not state:
            return
        for key, count in counts.items():
            state.balancer.demands.add(self._clock.now, key, count)
        state.review_loads(self._clock.now)
        if state.plan is not self._plan:
            self._control.install_routes(state)
            for _ in range(4):  # The loop waits for two barriers.
                yield from self._one_way()


def poll_counters(fabric: Fabric, control: Control, attackers: Collection[Device], seed: int) -> _Steps:
    """Poll for as long as the run lasts. The real controller's polls are not in step with the run's clock either."""
    clock = fabric.clock
    poller = None
    polled_at = -2 * RATE_WINDOW + POLL_INTERVAL * random.Random(f"{seed} polls").random()
    while True:
        yield clock.timeout(max(polled_at + POLL_INTERVAL - clock.now, 0))
        interval = clock.now - polled_at
        polled_at = clock.now
        if not control.state:
            continue
        if not poller or poller.state is not control.state:
            poller = _Poller(fabric, control, control.state, attackers)
        yield from poller.poll_guard(interval)
        yield from poller.poll_loads()
        if not (attackers or poller.ports or fabric.network.links_of):  # There can never be anything to decide.
            return
