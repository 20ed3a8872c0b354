"""Builds the twin of a scenario, runs it, and collects its measurements."""

import math
import random
from collections.abc import Callable, Generator
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from ...cloud.backlog import ServiceClass
from ...common.errors import InputError
from ...topologies import changes
from ..payloads import shuffled_photographs
from ..results.measurements import Progress, Request, Run, requests_of, timeline_of
from ..scenario.compute import shipped_cpu
from ..scenario.model import Scenario, members
from .camera import Camera, CompletionCounter
from .caveats import caveats
from .clock import Clock
from .cloud import Cloud
from .control import Control
from .fabric import Fabric
from .payloads import Payloads, precompute_sizes
from .polling import poll_counters
from .timing import LiveTimes, Replay
from .traffic import plan_attack, plan_traffic

# As in the emulator, cameras connect before the run's clock starts. They begin one after another, over the first part
# of that time, so that their handshakes do not collide.
_WARM_UP = 15.0
_CONNECTING_TIME = 10.0
_PROGRESS_REPORTS = 200
_MAX_PROGRESS_STEP = 5.0  # A run that may carry a flood reports at least this often, in seconds of its own clock.


class _Simulation:
    def __init__(self, scenario: Scenario, live: LiveTimes) -> None:
        """`live` gives the compute times of the nodes for which the scenario says `live`."""
        self._scenario = scenario
        self._network = scenario.network
        self._live = live
        self._clock = Clock(-_WARM_UP)
        self._fabric = Fabric(scenario, self._clock)
        self._control = Control(self._fabric, scenario.controller)
        self._clouds = {
            name: Cloud(name, self._clock, live if spec.compute == "live" else spec.compute, scenario.seed)
            for name, spec in scenario.clouds.items()
        }
        self._cameras = self._make_cameras()

    def _make_cameras(self) -> dict[str, Camera]:
        scenario = self._scenario
        endpoints = self._network.endpoints
        services = scenario.services()
        find_files = cache(partial(shuffled_photographs, seed=scenario.seed))
        replaying = isinstance(self._live, Replay)
        rng = random.Random(f"{scenario.seed} retries")
        shared_payloads: dict[object, Payloads] = {}
        cameras = {}
        for group, spec in scenario.cameras.items():
            clouds = [(endpoints[name], self._clouds[name]) for name in scenario.clouds_of(spec)]
            are_live = [scenario.clouds[name].compute == "live" for name in scenario.clouds_of(spec)]
            if any(are_live) and not replaying and not isinstance(spec.model, str):
                raise InputError(
                    f"the twin has no `live` times for {spec.model.name}: give its cloud a fixed `compute`, "
                    "or one from `opticnerve profile --model`"
                )
            content = spec.images, id(spec.patients), spec.model, spec.octa, spec.compute == "live", are_live[0]
            if content not in shared_payloads:
                files = find_files(spec.images) if spec.images else []
                shared_payloads[content] = Payloads(spec, files, scenario.seed, are_live[0], all_files=replaying)
            payloads = shared_payloads[content]
            compute = self._live if spec.compute == "live" else spec.compute
            for name in members(group, spec.count):
                service = services.get(name, ServiceClass())
                cameras[name] = Camera(
                    self._fabric, endpoints[name], clouds, spec, compute, payloads, service, scenario.seed, rng
                )
        return cameras

    def _connect_cameras(self) -> Generator[Any, None, None]:
        for camera in self._cameras.values():
            camera.connect()
            yield self._clock.timeout(_CONNECTING_TIME / len(self._cameras))

    def _plan_traffic_and_attacks(self) -> None:
        scenario = self._scenario
        endpoints = self._network.endpoints
        for group, spec in scenario.traffic.items():
            devices = [endpoints[name] for name in members(group, spec.devices)]
            plan_traffic(self._fabric, spec, devices, scenario.duration)
        attackers = {}
        for attack, until, clouds in scenario.attacks():
            plan_attack(self._fabric, attack, until, endpoints[clouds[0]])
            attackers[attack.name] = self._fabric.devices[endpoints[attack.name]]
        self._clock.process(poll_counters(self._fabric, self._control, attackers.values(), scenario.seed))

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

    def run(self, on_progress: Callable[[Progress], None]) -> Run:
        scenario = self._scenario
        clock = self._clock
        fabric = self._fabric
        rows: dict[str, list[Request]] = requests_of(scenario)
        total = sum(map(len, rows.values()))
        completions = CompletionCounter(clock, total)
        precompute_sizes(
            {key for name, camera in self._cameras.items() for key in camera.payload_keys(len(rows[name]))}
        )
        clock.process(self._connect_cameras())
        self._plan_traffic_and_attacks()
        clock.run(0)
        for name, camera in self._cameras.items():
            camera.start(rows[name], completions)
        clock.process(self._apply_changes())
        steps = _PROGRESS_REPORTS
        if scenario.traffic or scenario.events:
            steps = max(steps, math.ceil(scenario.duration / _MAX_PROGRESS_STEP))
        for step in range(1, steps + 1):
            clock.run(scenario.duration * step / steps)
            on_progress(Progress(clock.now, total - completions.remaining, total))
        clock.run(clock.timeout(0))
        clock.run(completions.all_finished | clock.timeout(scenario.drain))
        delivered_by = fabric.counts.finish()
        return Run(
            backend="simulate",
            requests=sorted((row for own in rows.values() for row in own), key=lambda row: row.captured),
            delivered=fabric.counts.uplink,
            delivered_by=delivered_by,
            downlink=fabric.counts.downlink,
            dropped=fabric.channels.dropped(),
            waits=fabric.channels.waits(),
            timeline=timeline_of(self._network.changes, self._control.decisions, clock.now),
            fidelity={"trustworthy": True, "reasons": []},
            notes=list(caveats(scenario, self._live)),
            versions={"simpy": version("simpy")},
        )


def simulate(
    scenario: Scenario, on_progress: Callable[[Progress], None] = lambda _: None, measured: Run | None = None
) -> Run:
    """Run a scenario in the twin, and return its measurements.

    `measured` may be an emulated run of the same scenario, whose compute times then stand for `live`.
    """
    return _Simulation(scenario, Replay(measured) if measured else shipped_cpu()).run(on_progress)
