"""The processes of an emulated run: clouds, cameras, traffic, and cameras that misbehave."""

import gc
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

from ..proto import PORT
from ..proto.identity import Authority
from ..topologies.emulation import Emulation
from ..topologies.worker import Worker
from .mischief import misbehave
from .nodes import run_camera, run_cloud
from .scenario import Scenario, members
from .traffic import run_traffic
from .workload import Workload

Job = Callable[[Connection], None]


class Fleet:
    def __init__(
        self, scenario: Scenario, emulation: Emulation, workload: Workload, schedules: dict[str, list[float]]
    ) -> None:
        """All are ready on return."""
        self._emulation, authority = emulation, Authority()
        addresses = {name: endpoint.address for name, endpoint in emulation.network.endpoints.items()}
        gc.freeze()  # a collection in a node would otherwise walk, and so copy, all that it shares with the others
        self._cloud_jobs: dict[str, Job] = {}
        for name in dict.fromkeys(map(scenario.cloud_of, scenario.cameras.values())):
            address, identity = f"{addresses[name]}:{PORT}", authority.cloud(name, addresses[name])
            self._cloud_jobs[name] = partial(run_cloud, name, address, identity, scenario)
        self._clouds = {name: self._start(name, job) for name, job in self._cloud_jobs.items()}
        self._kills = deque(
            change
            for change in emulation.network.changes
            if change.subject in self._clouds and change.kind in ("kill", "restart")
        )
        self.runtimes = {name: runtime for name, cloud in self._clouds.items() if (runtime := cloud.receive())}
        self.timed = []  # those that need to know when the clock starts
        cameras = dict(scenario.each_camera())
        for name, spec in cameras.items():
            target, identity = f"{addresses[scenario.cloud_of(spec)]}:{PORT}", authority.camera(name)
            job: Job = partial(run_camera, name, target, identity, spec, scenario.seed, schedules[name], workload)
            self.timed.append(self._start(name, job))
        for name, traffic in scenario.traffic.items():
            devices = [emulation.namespace(device) for device in members(name, traffic.devices)]
            job = partial(run_traffic, name, traffic, scenario.duration, devices, str(addresses[traffic.to]))
            self.timed.append(self._start(name, job, traffic.to))
        for event in scenario.events:
            if name := event.flood or event.scan or "":
                cloud_name = scenario.cloud_of(cameras[name])
                until = min(event.at + (event.lasting or math.inf), scenario.duration + scenario.drain)
                others = [str(address) for other, address in addresses.items() if other not in (name, cloud_name)]
                job = partial(misbehave, next(event.changes()), until, str(addresses[cloud_name]), others)
                self.timed.append(self._start(name, job))
        for worker in self.timed:
            worker.receive()

    def _start(self, name: str, job: Job, beside: str | None = None) -> Worker:
        return Worker(name, job, self._emulation.logs, self._emulation.namespace(beside or name))

    @property
    def workers(self) -> list[Worker]:
        return [*self._clouds.values(), *self.timed]

    def play(self, elapsed: float) -> float:
        """Kills and restarts the clouds whose time has come, and says when the next one's will."""
        while self._kills and self._kills[0].at <= elapsed:
            change = self._kills.popleft()
            if change.kind == "kill" and change.name in self._clouds:
                self._clouds.pop(change.name).kill()
            elif change.kind == "restart" and change.name not in self._clouds:
                self._clouds[change.name] = self._start(change.name, self._cloud_jobs[change.name])
        return self._kills[0].at if self._kills else math.inf
