"""One run in the twin."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from ...cloud.backlog import Service
from ...common.errors import InputError
from ...controller.policy.routing import Router
from ...controller.policy.state import State
from ...topologies.events import LINK_EVENTS, Change
from ...topologies.radio import FULL_FRAME
from ..payloads import files_of
from ..results.measurements import Progress, Request, Run, bins_for, timeline_of
from ..scenario.compute import shipped_cpu
from ..scenario.model import DEFAULT_SLICE, Scenario, members
from ..scenario.workload import Traffic
from .camera import Camera, Ledger
from .caveats import caveats
from .clock import Clock
from .cloud import Cloud
from .connection import Connection, World
from .control import Control
from .deliveries import Deliveries
from .fabric import Fabric
from .floods import Floods
from .payloads import Payloads, make_ahead
from .tallies import dropped_frames, waits
from .timing import Replay, StandIn

_ENDLESS = 2**60  # bytes
_BULK_STRETCH = 0.25  # seconds, so that the queue which background TCP keeps still rises and falls
_NEWS = 50  # times in a run


class _Simulation:
    def __init__(self, scenario: Scenario, live: StandIn) -> None:
        self._scenario, self._live, self._network = scenario, live, scenario.network
        network, self._clock = self._network, Clock()
        fabric = Fabric(self._clock, network, Router(network, scenario.controller.routing), scenario.seed)
        deliveries = Deliveries(network, scenario.duration, bins_for(scenario.duration))
        self._world = World(
            self._clock, fabric, deliveries, random.Random(f"{scenario.seed} tcp"), scenario.tcp == "bbr"
        )
        self._floods = Floods(self._world)
        self._control = Control(
            self._world, scenario.controller, partial(State, network, scenario.controller), self._floods
        )
        self._clouds = {
            name: Cloud(name, self._clock, live if spec.compute == "live" else spec.compute, scenario.seed)
            for name, spec in scenario.clouds.items()
        }
        self._cameras = self._make_cameras()
        self._mischief: dict[str, Counter[tuple[str, float]]] = defaultdict(Counter)  # floods and scans may overlap

    def _make_cameras(self) -> dict[str, Camera]:
        scenario, endpoints, cameras = self._scenario, self._network.endpoints, {}
        services, files = scenario.services(), cache(partial(files_of, seed=scenario.seed))
        for group, spec in scenario.cameras.items():
            cloud, whole = scenario.cloud_of(spec), isinstance(self._live, Replay)
            clouds = [(endpoints[name], self._clouds[name]) for name in scenario.clouds_of(spec)]
            if not (whole or isinstance(spec.model, str)) and any(
                scenario.clouds[c].compute == "live" for c in scenario.clouds_of(spec)
            ):
                raise InputError(
                    f"the twin has no `live` times for {spec.model.name}: give its cloud a fixed `compute`, "
                    "or one from `opticnerve profile --model`"
                )
            graded = scenario.clouds[cloud].compute == "live"
            payloads = Payloads(spec, files(spec.images) if spec.images else [], scenario.seed, graded, whole)
            compute = self._live if spec.compute == "live" else spec.compute
            for name in members(group, spec.count):
                service = services.get(name, Service())
                cameras[name] = Camera(
                    self._world, endpoints[name], clouds, spec, compute, payloads, service, scenario.seed
                )
        return cameras

    def _traffic(self, group: str, spec: Traffic) -> Generator[Any, None, None]:
        endpoints, stop = self._network.endpoints, min(spec.stop or math.inf, self._scenario.duration)
        devices, each = [endpoints[name] for name in members(group, spec.devices)], (spec.rate or 0) / 8 / spec.devices
        if spec.start >= stop:
            return
        yield self._clock.timeout(spec.start)
        if spec.kind == "udp":
            self._floods.set(devices, endpoints[spec.to], each, group)
            yield self._clock.timeout(stop - spec.start)
            self._floods.set(devices, endpoints[spec.to], 0, group)
            return
        connections = [Connection(self._world, device, endpoints[spec.to], _ignore, _ignore) for device in devices]
        yield self._clock.timeout(min(connections[0].up.rtt, stop - spec.start))  # the handshake
        for connection in connections:
            connection.up.most_pace = min(each / FULL_FRAME or math.inf, connection.up.most_pace)
            connection.up.longest_stretch = _BULK_STRETCH
            connection.up.send(_ENDLESS, None)
        yield self._clock.timeout(max(stop - self._clock.now, 0))
        for connection in connections:
            connection.close()

    def _misbehave(self, change: Change) -> None:
        camera, scenario = self._network.endpoints[change.name], self._scenario
        kind, under_way = change.ends or change.kind, self._mischief[change.name]
        under_way[kind, change.rate] += -1 if change.ends else 1
        self._control.misbehaving(camera, scanning=any(one == "scan" for one, _ in under_way.elements()))
        if kind == "flood":
            cloud = self._network.endpoints[scenario.cloud_of(scenario.cameras[scenario.group_of[change.name]])]
            flooded = sum(rate for one, rate in under_way.elements() if one == "flood")
            self._floods.set([camera], cloud, flooded / 8, "mischief")
            sent, through = self._floods.getting_through(camera)
            self._cameras[change.name].streams[0].connection.up.own_loss = (
                1 - through / sent if sent else 0
            )  # they share a buffer

    def _play(self) -> Generator[Any, None, None]:
        for change in self._network.changes:
            yield self._clock.timeout(max(change.at - self._clock.now, 0))
            if change.kind in LINK_EVENTS:
                self._control.change_link(change)
            elif change.kind == "handover":
                self._control.hand_over(change)
            elif change.subject == "controller":
                self._control.kill_or_restart(change)
            elif change.kind in ("kill", "restart"):
                node = self._clouds.get(change.name) or self._cameras[change.name]
                node.kill() if change.kind == "kill" else node.restart()
            else:
                self._misbehave(change)

    def _watch(self) -> None:
        """Starts whichever of the periodic chores can matter."""
        scenario, network, clock = self._scenario, self._network, self._clock
        mischief = any(event.flood or event.scan for event in scenario.events)
        if mischief:
            clock.process(self._control.guard())
        if mischief or any(spec.kind == "udp" for spec in scenario.traffic.values()):
            clock.process(self._floods.keep_settling(scenario.duration / bins_for(scenario.duration)))
        used = {spec.slice or DEFAULT_SLICE for spec in (*scenario.cameras.values(), *scenario.traffic.values())}
        if network.slicing and len(network.links) > 1 and any(network.slices[name].best_effort for name in used):
            clock.process(self._control.balance())

    def run(self, on_progress: Callable[[Progress], None]) -> Run:
        scenario, clock, fabric = self._scenario, self._clock, self._world.fabric
        rows: dict[str, list[Request]] = scenario.requests()
        ledger = Ledger(self._world, total := sum(map(len, rows.values())))
        make_ahead({one for name, camera in self._cameras.items() for one in camera.orders(len(rows[name]))})
        for name, camera in self._cameras.items():
            camera.start(rows[name], ledger)
        for group, spec in scenario.traffic.items():
            clock.process(self._traffic(group, spec))
        clock.process(self._play())
        self._watch()
        for step in range(1, _NEWS + 1):
            clock.run(scenario.duration * step / _NEWS)
            on_progress(Progress(clock.now, total - ledger.open, total))
        clock.run(clock.timeout(0))
        clock.run(ledger.settled | clock.timeout(scenario.drain))
        self._floods.settle()
        for link in (link for camera in self._cameras.values() for link in camera.streams):
            link.connection.close()  # which books what long transfers had sent
        deliveries = self._world.deliveries
        return Run(
            backend="simulate",
            requests=sorted((row for own in rows.values() for row in own), key=lambda row: row.captured),
            delivered={name: list(map(round, bins)) for name, bins in deliveries.by_slice.items()},
            delivered_by={name: round(size) for name, size in deliveries.by_device.items()},
            downlink={name: list(map(round, bins)) for name, bins in deliveries.downlink.items()},
            dropped=dropped_frames(fabric),
            waits=waits(fabric, clock.now),
            timeline=timeline_of(self._network.changes, self._control.decisions, clock.now),
            fidelity={"trustworthy": True, "reasons": []},
            notes=list(caveats(scenario, fabric, self._live)),
            versions={"simpy": version("simpy")},
        )


def _ignore(delay: float, token: object) -> None:
    pass


def simulate(
    scenario: Scenario, on_progress: Callable[[Progress], None] = lambda _: None, measured: Run | None = None
) -> Run:
    """`measured` is an emulated run of the same scenario, whose times stand for `live` compute."""
    return _Simulation(scenario, Replay(measured) if measured else shipped_cpu()).run(on_progress)
