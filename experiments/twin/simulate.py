"""Builds the twin of a scenario, runs it, and collects its measurements."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from ...cloud.backlog import ServiceClass
from ...common.errors import InputError
from ...controller.policy.routing import Router
from ...controller.policy.state import ControllerState
from ...dataplane.constants import FULL_FRAME
from ...topologies import changes
from ..payloads import shuffled_photographs
from ..results.measurements import Progress, Request, Run, count_time_bins, requests_of, timeline_of
from ..scenario.compute import shipped_cpu
from ..scenario.model import DEFAULT_SLICE, Scenario, members
from ..scenario.workload import Traffic
from .camera import Camera, CompletionCounter
from .caveats import caveats
from .channel_stats import dropped_frames, waits
from .clock import Clock
from .cloud import Cloud
from .connection import Connection, World
from .control import Control
from .deliveries import Deliveries
from .fabric import Fabric
from .floods import Floods
from .payloads import Payloads, precompute_sizes
from .timing import LiveTimes, Replay

_ENDLESS_BYTES = 2**60
# Background TCP is planned at most this many seconds ahead, so that the queue which it keeps still rises and falls.
_MAX_BULK_STRETCH = 0.25
_PROGRESS_REPORTS = 50


class _Simulation:
    def __init__(self, scenario: Scenario, live: LiveTimes) -> None:
        """`live` gives the compute times of the nodes for which the scenario says `live`."""
        network = scenario.network
        self._scenario = scenario
        self._network = network
        self._live = live
        self._clock = Clock()
        fabric = Fabric(self._clock, network, Router(network, scenario.controller.routing), scenario.seed)
        deliveries = Deliveries(network, scenario.duration, count_time_bins(scenario.duration))
        rng = random.Random(f"{scenario.seed} tcp")
        self._world = World(self._clock, fabric, deliveries, rng, bbr=scenario.tcp == "bbr")
        self._floods = Floods(self._world)
        self._control = Control(
            self._world, scenario.controller, partial(ControllerState, network, scenario.controller), self._floods
        )
        self._clouds = {
            name: Cloud(name, self._clock, live if spec.compute == "live" else spec.compute, scenario.seed)
            for name, spec in scenario.clouds.items()
        }
        self._cameras = self._make_cameras()
        # A camera's attacks may overlap, so these count, by camera, its floods at each rate and its scans.
        self._flood_rates: dict[str, Counter[float]] = defaultdict(Counter)
        self._scans = Counter[str]()

    def _make_cameras(self) -> dict[str, Camera]:
        scenario = self._scenario
        endpoints = self._network.endpoints
        services = scenario.services()
        find_files = cache(partial(shuffled_photographs, seed=scenario.seed))
        replaying = isinstance(self._live, Replay)
        cameras = {}
        for group, spec in scenario.cameras.items():
            clouds = [(endpoints[name], self._clouds[name]) for name in scenario.clouds_of(spec)]
            are_live = [scenario.clouds[name].compute == "live" for name in scenario.clouds_of(spec)]
            if any(are_live) and not replaying and not isinstance(spec.model, str):
                raise InputError(
                    f"the twin has no `live` times for {spec.model.name}: give its cloud a fixed `compute`, "
                    "or one from `opticnerve profile --model`"
                )
            files = find_files(spec.images) if spec.images else []
            payloads = Payloads(spec, files, scenario.seed, live_cloud=are_live[0], all_files=replaying)
            compute = self._live if spec.compute == "live" else spec.compute
            for name in members(group, spec.count):
                service = services.get(name, ServiceClass())
                cameras[name] = Camera(
                    self._world, endpoints[name], clouds, spec, compute, payloads, service, scenario.seed
                )
        return cameras

    def _send_traffic(self, group: str, spec: Traffic) -> Generator[Any, None, None]:
        endpoints = self._network.endpoints
        devices = [endpoints[name] for name in members(group, spec.devices)]
        byte_rate = (spec.rate or 0) / 8 / spec.devices  # For each device.
        stop = min(spec.stop or math.inf, self._scenario.duration)
        if spec.start >= stop:
            return
        yield self._clock.timeout(spec.start)
        if spec.kind == "udp":
            self._floods.set(devices, endpoints[spec.to], byte_rate, group)
            yield self._clock.timeout(stop - spec.start)
            self._floods.set(devices, endpoints[spec.to], 0, group)
            return
        connections = [Connection(self._world, device, endpoints[spec.to], _ignore, _ignore) for device in devices]
        yield self._clock.timeout(min(connections[0].up.rtt, stop - spec.start))  # This is TCP's handshake.
        for connection in connections:
            connection.up.most_pace = min(byte_rate / FULL_FRAME or math.inf, connection.up.most_pace)
            connection.up.longest_stretch = _MAX_BULK_STRETCH
            connection.up.send(_ENDLESS_BYTES, None)
        yield self._clock.timeout(max(stop - self._clock.now, 0))
        for connection in connections:
            connection.close()

    def _change_flood(self, name: str, rate: float, step: int) -> None:
        """Add one flood to a camera's, or with a `step` of -1 take one away."""
        scenario = self._scenario
        camera = self._network.endpoints[name]
        cloud = self._network.endpoints[scenario.cloud_of(scenario.cameras[scenario.group_of[name]])]
        self._flood_rates[name][rate] += step
        self._control.attack_changing(camera, scanning=self._scans[name] > 0)
        self._floods.set([camera], cloud, sum(self._flood_rates[name].elements()) / 8, "attack")
        # The camera's own stream shares a buffer with its flood, and so loses the same share.
        sent, delivered = self._floods.getting_through(camera)
        self._cameras[name].streams[0].connection.up.own_loss = 1 - delivered / sent if sent else 0

    def _change_scan(self, name: str, step: int) -> None:
        """Add one scan to a camera's, or with a `step` of -1 take one away."""
        self._scans[name] += step
        self._control.attack_changing(self._network.endpoints[name], scanning=self._scans[name] > 0)

    def _node(self, name: str) -> Cloud | Camera:
        return self._clouds.get(name) or self._cameras[name]

    def _apply_changes(self) -> Generator[Any, None, None]:
        for change in self._network.changes:
            yield self._clock.timeout(max(change.at - self._clock.now, 0))
            match change:
                case changes.LinkChange():
                    self._control.change_link(change)
                case changes.Handover():
                    self._control.hand_over(change)
                case changes.ControllerKill():
                    self._control.kill()
                case changes.ControllerRestart():
                    self._control.restart(change)
                case changes.NodeKill():
                    self._node(change.name).kill()
                case changes.NodeRestart():
                    self._node(change.name).restart()
                case changes.FloodStart():
                    self._change_flood(change.name, change.rate, 1)
                case changes.FloodEnd():
                    self._change_flood(change.name, change.rate, -1)
                case changes.ScanStart():
                    self._change_scan(change.name, 1)
                case changes.ScanEnd():
                    self._change_scan(change.name, -1)

    def _start_periodic_tasks(self) -> None:
        """Start only those of the periodic tasks that can affect this scenario."""
        scenario = self._scenario
        network = self._network
        has_attacks = any(event.flood or event.scan for event in scenario.events)
        if has_attacks:
            self._clock.process(self._control.guard())
        if has_attacks or any(spec.kind == "udp" for spec in scenario.traffic.values()):
            self._clock.process(self._floods.keep_settling(scenario.duration / count_time_bins(scenario.duration)))
        in_use = {spec.slice or DEFAULT_SLICE for spec in (*scenario.cameras.values(), *scenario.traffic.values())}
        if network.slicing and len(network.links) > 1 and any(network.slices[name].best_effort for name in in_use):
            self._clock.process(self._control.rebalance())

    def run(self, on_progress: Callable[[Progress], None]) -> Run:
        scenario = self._scenario
        clock = self._clock
        fabric = self._world.fabric
        rows: dict[str, list[Request]] = requests_of(scenario)
        total = sum(map(len, rows.values()))
        completions = CompletionCounter(self._world, total)
        precompute_sizes(
            {key for name, camera in self._cameras.items() for key in camera.payload_keys(len(rows[name]))}
        )
        for name, camera in self._cameras.items():
            camera.start(rows[name], completions)
        for group, spec in scenario.traffic.items():
            clock.process(self._send_traffic(group, spec))
        clock.process(self._apply_changes())
        self._start_periodic_tasks()
        for step in range(1, _PROGRESS_REPORTS + 1):
            clock.run(scenario.duration * step / _PROGRESS_REPORTS)
            on_progress(Progress(clock.now, total - completions.remaining, total))
        clock.run(clock.timeout(0))
        clock.run(completions.all_finished | clock.timeout(scenario.drain))
        self._floods.settle()
        for camera in self._cameras.values():
            for stream in camera.streams:
                stream.connection.close()  # Closing counts what long transfers had sent so far.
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
    """Run a scenario in the twin, and return its measurements.

    `measured` may be an emulated run of the same scenario, whose compute times then stand for `live`.
    """
    return _Simulation(scenario, Replay(measured) if measured else shipped_cpu()).run(on_progress)
