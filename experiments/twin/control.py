"""Runs the controller's policy on the twin's clock, and models how long the switches take to see a change."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from ...controller.policy.guard import CameraCounters
from ...controller.policy.rebalancing import LOW_WATERMARK
from ...controller.policy.routing import Demand
from ...controller.policy.settings import Settings
from ...controller.policy.state import POLL_INTERVAL, ControllerState, Decision
from ...dataplane.constants import FULL_FRAME
from ...topologies.changes import (
    SCAN_PROBE_RATE,
    ControllerRestart,
    Handover,
    LinkBlackhole,
    LinkChange,
    LinkFailure,
    LinkRestore,
)
from ...topologies.network import Endpoint, Link
from .connection import World
from .floods import Floods
from .path import Path
from .pipe import Pipe

# These are Open vSwitch's times. BFD goes down after missing three packets 20 ms apart, and while it is down it sends
# one a second. A switch tries to reach its controller once a second.
_BFD_DOWN_TIME = 0.05
_BFD_UP_TIME = 1.5
_RECONNECT_TIME = 1.0
_INSTALL_TRIPS = 3  # New routes take three one-way trips: the paths, their barrier's reply, and then the steering.
_PROBE_BYTES = 74


class Control:
    """The controller, and the switches' view of their links."""

    def __init__(
        self, world: World, settings: Settings, make_state: Callable[..., ControllerState], floods: Floods
    ) -> None:
        self._clock = world.clock
        self._fabric = world.fabric
        self._settings = settings
        self._floods = floods
        self._make_state = partial(make_state, announce=self._record_decision)
        self._state: ControllerState | None = self._make_state()  # This is None while the controller is down.
        self.decisions: list[Decision] = []
        self._last_link_change: dict[Link, LinkChange] = {}
        self._pending_restart: ControllerRestart | None = None
        self._can_rebalance: bool | None = None  # This is slow to find out, so it stays None until it is needed.
        self._suspects: dict[Endpoint, CameraCounters] = {}
        self._scanning: set[Endpoint] = set()
        self._counted_at = 0.0

    def _later(self, delay: float, action: Callable[..., None], *arguments: Any) -> None:
        self._clock.after(delay, lambda _: action(*arguments))

    def _record_decision(self, decision: Decision) -> None:
        self.decisions.append(decision)
        if decision.kind == "confine":
            self._fabric.barred.add(self._fabric.network.endpoints[decision.subject])
            self._later(0, self._fabric.changed)

    def _install_routes(self, state: ControllerState) -> None:
        def install(paths: Any, down: frozenset[Link]) -> None:
            if state is self._state:
                self._fabric.routes = self._fabric.routes | paths
                self._fabric.avoided = down
                self._fabric.changed()

        if not self._can_rebalance:  # The new routes may change the answer.
            self._can_rebalance = None
        self._later(_INSTALL_TRIPS * self._settings.delay, install, state.plan.paths, state.down)

    def _report_ports(self, down: frozenset[Link]) -> None:
        if state := self._state:
            ports = ((end, link not in down) for link in state.network.links for end in link.ends)
            state.ports_changed(self._clock.now, ports)
            self._install_routes(state)

    def _detect(self, links: tuple[Link, ...], change: LinkChange) -> None:
        """Let the switches see a change to those links, unless a later change has overtaken it."""
        for link in links:
            if isinstance(change, LinkRestore):
                if self._last_link_change[link] is change:
                    self._fabric.seen_down.discard(link)
            elif link in self._fabric.cut:  # Otherwise it came reverse before BFD missed it.
                self._fabric.seen_down.add(link)
        self._fabric.changed()
        self._later(self._settings.delay, self._report_ports, frozenset(self._fabric.seen_down))

    def change_link(self, change: LinkChange) -> None:
        """Fail or restore links. The switches see a change of carrier at once, and any other only through BFD."""
        links = self._fabric.network.links_of[change]
        self._last_link_change |= dict.fromkeys(links, change)
        with_bfd = tuple(link for link in links if link.bfd)
        match change:
            case LinkFailure():
                self._fabric.cut.update(links)
                self._detect(links, change)
            case LinkBlackhole():
                self._fabric.cut.update(links)
                if with_bfd:
                    self._later(_BFD_DOWN_TIME, self._detect, with_bfd, change)
                self._detect((), change)
            case LinkRestore():
                self._fabric.cut.difference_update(links)
                if with_bfd:
                    self._later(_BFD_UP_TIME, self._detect, with_bfd, change)
                self._detect(tuple(link for link in links if not link.bfd), change)

    def hand_over(self, change: Handover) -> None:
        """Move a UE to its new cell now, and notify_controller the controller after the control channel's delay."""

        def notify_controller() -> None:
            if self._state:
                self._state.handed_over(self._clock.now, change.name, change.cell)

        ue = self._fabric.network.endpoints[change.name]
        self._fabric.hand_over(ue, change.cell, change.at + change.interruption)
        self._later(self._settings.delay, notify_controller)

    def kill(self) -> None:
        """Stop the controller. The switches keep their rules."""
        self._state = None
        self._pending_restart = None

    def restart(self, change: ControllerRestart) -> None:
        """Start a new controller, which takes over once the switches have reconnected."""

        def take_over() -> None:
            if self._pending_restart is change and not self._state:
                state = self._make_state()
                self._state = state
                state.quarantined |= self._fabric.barred
                text = f"resynchronises with {len(state.network.switches)} switches"
                state.decide(self._clock.now, "resynchronise", "controller", text)
                self._report_ports(frozenset(self._fabric.seen_down))

        self._pending_restart = change
        self._later(_RECONNECT_TIME + 4 * self._settings.delay, take_over)

    def attack_changing(self, camera: Endpoint, scanning: bool) -> None:
        """Bring the guard's counters up to date before a camera starts or ends a flood or a scan."""
        if not self._settings.guard:
            return
        self._count_suspects()
        if camera not in self._suspects:
            if self._state:
                self._state.review_cameras(self._clock.now, POLL_INTERVAL, {str(camera.address): CameraCounters(0, 0)})
            self._suspects[camera] = CameraCounters(0, 0)
        if scanning:
            self._scanning.add(camera)
        else:
            self._scanning.discard(camera)

    def _count_suspects(self) -> None:
        """Add to each attacker's counters what it has sent since they were last updated."""
        elapsed = self._clock.now - self._counted_at
        self._counted_at = self._clock.now
        for camera, (size, probes) in self._suspects.items():
            _, flood_rate = self._floods.getting_through(camera)
            flooded = flood_rate * elapsed
            scanned = SCAN_PROBE_RATE * elapsed if camera in self._scanning else 0
            self._suspects[camera] = CameraCounters(
                size + round(flooded + scanned * _PROBE_BYTES), probes + round(flooded / FULL_FRAME + scanned)
            )

    def _read_port_counters(self, state: ControllerState, now: float, totals: dict[Path, float]) -> dict[Path, float]:
        """Give the rebalancer the readings of the ports' counters, and return the floods' bytes by path."""
        flooded, flooded_by_path = self._floods.counters(now)
        offered: dict[Pipe, float] = defaultdict(float)
        for hop, total in flooded.items():
            offered[hop.pipe] += total
        for path, total in totals.items():
            for hop in path.hops:
                offered[hop.pipe] += total
        for port, pipe in self._fabric.cables.items():
            if pipe in offered:
                state.balancer.loads.add(now, port, round(offered[pipe]))
        return flooded_by_path

    def _review_loads(self, state: ControllerState, now: float, totals: dict[Path, float]) -> None:
        flooded = self._read_port_counters(state, now, totals)
        if watched := set(state.watched()):
            sizes = {(demand, reverse): 0.0 for demand in watched for reverse in (False, True)}
            for path, total in totals.items():
                name, source, target = path.demand
                for key in ((path.demand, False), (Demand(name, target, source), True)):
                    if key in sizes:
                        sizes[key] += total + flooded.get(path, 0)
            for key, size in sizes.items():
                state.balancer.demands.add(now, key, round(size))
            before = state.plan
            state.review_loads(now)
            if state.plan is not before:
                self._install_routes(state)

    def guard(self) -> Generator[Any, None, None]:
        """Poll the counters of attacking cameras for the controller's guard, until all of them are quarantined."""
        while True:
            yield self._clock.timeout(POLL_INTERVAL)
            if self._state and self._suspects.keys() - self._fabric.barred:
                self._count_suspects()
                counts = {str(camera.address): counts for camera, counts in self._suspects.items()}
                self._state.review_cameras(self._clock.now, POLL_INTERVAL, counts)

    def rebalance(self) -> Generator[Any, None, None]:
        """Poll the counters for the rebalancer, except while all traffic together could not crowd the slowest link."""
        known_paths = 0
        slowest_rate = math.inf
        was_busy = False
        previous_totals: dict[Path, float] = {}
        while True:
            yield self._clock.timeout(POLL_INTERVAL)
            state = self._state
            if state and self._can_rebalance is None:
                self._can_rebalance = bool(state.switches_to_poll())
            if not (state and self._can_rebalance):
                continue
            now = self._clock.now
            paths = self._fabric.all_paths.values()
            if known_paths < len(paths):
                known_paths = len(paths)
                slowest_rate = min((hop.rate for path in paths for hop in path.hops if hop.pipe.fifo), default=math.inf)
            totals = {path: path.sent + path.pace * now for path in paths}
            load = (sum(totals.values()) - sum(previous_totals.values())) / POLL_INTERVAL + self._floods.entering()
            busy = load > LOW_WATERMARK * slowest_rate or bool(state.balancer.diverted)
            if busy:
                if not was_busy:  # A rate needs two readings, and the one before was skipped.
                    self._read_port_counters(state, now - POLL_INTERVAL, previous_totals)
                self._review_loads(state, now, totals)
            previous_totals = totals
            was_busy = busy
