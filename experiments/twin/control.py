"""The controller's own decisions, on the twin's clock, and how long the switches take to see a change."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from ...controller.policy.guard import Counts
from ...controller.policy.rebalancing import LOW_WATERMARK
from ...controller.policy.routing import Demand
from ...controller.policy.settings import Settings
from ...controller.policy.state import POLL, Decision, State
from ...topologies.events import PROBES_A_SECOND, Change
from ...topologies.network import Endpoint, Link
from ...topologies.radio import FULL_FRAME
from .connection import World
from .floods import Floods
from .path import Path
from .pipe import Pipe

# As Open vSwitch takes them, in seconds. BFD misses three packets 20 ms apart, and while down sends one a second.
_BFD_DOWN, _BFD_UP = 0.05, 1.5
_RECONNECTION = 1.0  # it tries its controller again once a second
_TO_INSTALL = 3  # one-way trips to the switches: the paths, their barrier's reply, and then the steering
_PROBE_BYTES = 74


class Control:
    def __init__(self, world: World, settings: Settings, make_state: Callable[..., State], floods: Floods) -> None:
        self._clock, self._fabric, self._settings, self._floods = world.clock, world.fabric, settings, floods
        self._make_state = partial(make_state, announce=self._hear)
        self._state: State | None = self._make_state()
        self.decisions: list[Decision] = []
        self._last_change: dict[object, Change] = {}
        self._could_move: bool | None = None  # unknown, as it is slow to find out
        self._suspects: dict[Endpoint, Counts] = {}
        self._scanning: set[Endpoint] = set()
        self._counted_at = 0.0

    def _later(self, delay: float, action: Callable[..., None], *arguments: Any) -> None:
        self._clock.after(delay, lambda _: action(*arguments))

    def _hear(self, decision: Decision) -> None:
        self.decisions.append(decision)
        if decision.kind == "confine":
            self._fabric.barred.add(self._fabric.network.endpoints[decision.subject])
            self._later(0, self._fabric.changed)

    def _publish(self, state: State) -> None:
        def install(paths: Any, down: frozenset[Link]) -> None:
            if state is self._state:
                self._fabric.routes, self._fabric.avoided = self._fabric.routes | paths, down
                self._fabric.changed()

        self._could_move = self._could_move or None
        self._later(_TO_INSTALL * self._settings.delay, install, state.plan.paths, state.down)

    def _report_ports(self, down: frozenset[Link]) -> None:
        if state := self._state:
            ports = ((end, link not in down) for link in state.network.links for end in link.ends)
            state.ports_changed(self._clock.now, ports)
            self._publish(state)

    def _notice(self, links: tuple[Link, ...], change: Change) -> None:
        for link in links:
            if change.kind != "restore_link" and link in self._fabric.cut:  # or it was back before BFD missed it
                self._fabric.seen_down.add(link)
            elif change.kind == "restore_link" and self._last_change[link] is change:
                self._fabric.seen_down.discard(link)
        self._fabric.changed()
        self._later(self._settings.delay, self._report_ports, frozenset(self._fabric.seen_down))

    def change_link(self, change: Change) -> None:
        fabric, links = self._fabric, self._fabric.network.links_of[change]
        self._last_change |= dict.fromkeys(links, change)
        (fabric.cut.difference_update if change.kind == "restore_link" else fabric.cut.update)(links)
        watched = tuple(link for link in links if link.bfd and change.kind != "fail_link")
        if watched:
            self._later(_BFD_UP if change.kind == "restore_link" else _BFD_DOWN, self._notice, watched, change)
        at_once = tuple(link for link in links if link not in watched and change.kind != "blackhole_link")
        self._notice(at_once, change)

    def hand_over(self, change: Change) -> None:
        def tell() -> None:
            if self._state:
                self._state.handed_over(self._clock.now, change.name, change.to)

        self._fabric.hand_over(self._fabric.network.endpoints[change.name], change.to, change.at + change.interruption)
        self._later(self._settings.delay, tell)

    def kill_or_restart(self, change: Change) -> None:
        def take_over() -> None:
            if self._last_change["controller"] is change and not self._state:
                self._state = state = self._make_state()
                state.quarantined |= self._fabric.barred
                text = f"resynchronises with {len(state.network.switches)} switches"
                state.decide(self._clock.now, "resynchronise", "controller", text)
                self._report_ports(frozenset(self._fabric.seen_down))

        self._last_change["controller"] = change
        if change.kind == "kill":
            self._state = None
        else:
            self._later(_RECONNECTION + 4 * self._settings.delay, take_over)

    def misbehaving(self, camera: Endpoint, scanning: bool) -> None:
        """What it does is about to change."""
        if self._settings.guard:
            self._count_suspects()
            if camera not in self._suspects and self._state:
                self._state.review_cameras(self._clock.now, POLL, {str(camera.address): Counts(0, 0)})
            self._suspects[camera] = self._suspects.get(camera, Counts(0, 0))
            (self._scanning.add if scanning else self._scanning.discard)(camera)

    def _count_suspects(self) -> None:
        span, self._counted_at = self._clock.now - self._counted_at, self._clock.now
        for camera, (size, probes) in self._suspects.items():
            flooded = self._floods.getting_through(camera)[1] * span
            scanned = PROBES_A_SECOND * span * (camera in self._scanning)
            self._suspects[camera] = Counts(
                size + round(flooded + scanned * _PROBE_BYTES), probes + round(flooded / FULL_FRAME + scanned)
            )

    def _count(self, state: State, now: float, totals: dict[Path, float]) -> dict[Path, float]:
        """As the ports' counters would read. Returns the floods' bytes by path."""
        flooded, started = self._floods.counters(now)
        offered: dict[Pipe, float] = defaultdict(float)
        for hop, total in (*flooded.items(), *((hop, total) for path, total in totals.items() for hop in path.hops)):
            offered[hop.pipe] += total
        for port, pipe in self._fabric.cables.items():
            if pipe in offered:
                state.balancer.loads.add(now, port, round(offered[pipe]))
        return started

    def _balance(self, state: State, now: float, totals: dict[Path, float]) -> None:
        flooded = self._count(state, now, totals)
        if watched := set(state.watched()):
            sizes = {(demand, back): 0.0 for demand in watched for back in (False, True)}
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
                self._publish(state)

    def guard(self) -> Generator[Any, None, None]:
        while True:
            yield self._clock.timeout(POLL)
            if self._state and self._suspects.keys() - self._fabric.barred:
                self._count_suspects()
                counts = {str(camera.address): counts for camera, counts in self._suspects.items()}
                self._state.review_cameras(self._clock.now, POLL, counts)

    def balance(self) -> Generator[Any, None, None]:
        """Counters are not read while all the traffic together could not crowd the slowest link that is in use."""
        fabric, known, least, quiet = self._fabric, 0, math.inf, True
        before: dict[Path, float] = {}
        while True:
            yield self._clock.timeout(POLL)
            if (state := self._state) and self._could_move is None:
                self._could_move = bool(state.worth_reading())
            if not (state and self._could_move):
                continue
            now, paths = self._clock.now, fabric.all_paths.values()
            if known < len(paths):
                rates = (hop.rate for path in paths for hop in path.hops if hop.pipe.fifo)
                known, least = len(paths), min(rates, default=math.inf)
            totals = {path: path.sent + path.pace * now for path in paths}
            load = (sum(totals.values()) - sum(before.values())) / POLL + self._floods.entering()
            if busy := load > LOW_WATERMARK * least or bool(state.balancer.diverted):
                if quiet:
                    self._count(state, now - POLL, before)
                self._balance(state, now, totals)
            before, quiet = totals, not busy
