"""The processes of an emulated run: clouds, cameras, traffic, and cameras that misbehave."""

import gc
import math
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from ...cloud.backlog import Service
from ...cloud.store import FILE, Store
from ...proto import PORT
from ...security.identity import Identity, Principal
from ...topologies.emulation.child_process import ChildProcess
from ..payloads import Workload
from ..scenario.model import DEFAULT_SLICE, Scenario, members
from .attacks import misbehave
from .nodes import EmulatedCamera, run_cloud
from .precompute import Precomputed
from .testbed import Testbed
from .traffic import run_traffic

NodeMain = Callable[..., None]


class NodeProcesses:
    def __init__(
        self,
        scenario: Scenario,
        testbed: Testbed,
        workload: Workload,
        ahead: Precomputed,
        schedules: dict[str, list[float]],
    ) -> None:
        """All are ready on return."""
        self._emulation, issue, services = testbed.emulation, testbed.authority.issue, scenario.services()
        addresses = {name: str(endpoint.address) for name, endpoint in testbed.network.endpoints.items()}
        gc.freeze()  # a collection in a node would otherwise walk, and so copy, all that it shares with the others
        self._clouds: list[Identity] = []
        self._jobs: dict[str, NodeMain] = {}  # of the nodes that can be killed and restarted
        for name in dict.fromkeys(cloud for spec in scenario.cameras.values() for cloud in scenario.clouds_of(spec)):
            self._clouds.append(identity := issue(Principal(name, "cloud"), [addresses[name]]))
            self._jobs[name] = partial(run_cloud, f"{addresses[name]}:{PORT}", identity, scenario, workload, ahead)
        self._nodes = {name: self._start(name, job) for name, job in self._jobs.items()}
        self.runtimes = {name: runtime for name, cloud in self._nodes.items() if (runtime := cloud.receive())}
        self._cameras: dict[str, EmulatedCamera] = {}
        for name, spec in scenario.each_camera():
            identity = issue(
                Principal(name, "camera", spec.slice or DEFAULT_SLICE, **vars(services.get(name, Service())))
            )
            targets = [f"{addresses[cloud]}:{PORT}" for cloud in scenario.clouds_of(spec)]
            self._cameras[name] = EmulatedCamera(
                targets, identity, spec, scenario.seed, schedules[name], workload, ahead
            )
            self._nodes[name] = self._start(name, self._cameras[name].run)
        self._kills = deque(
            change
            for change in testbed.network.changes
            if change.subject in self._nodes and change.kind in ("kill", "restart")
        )
        self._others = []
        for name, traffic in scenario.traffic.items():
            devices = [self._emulation.namespace(device) for device in members(name, traffic.devices)]
            job = partial(run_traffic, name, traffic, scenario.duration, devices, addresses[traffic.to])
            self._others.append(self._start(name, job, traffic.to))
        for event in scenario.events:
            if name := event.flood or event.scan or "":
                clouds = scenario.clouds_of(self._cameras[name].spec)
                until = min(event.at + (event.lasting or math.inf), scenario.duration + scenario.drain)
                others = [address for other, address in addresses.items() if other not in (name, *clouds)]
                job = partial(misbehave, next(event.changes()), until, addresses[clouds[0]], others)
                self._others.append(self._start(name, job))
        for worker in self._timed():
            worker.receive()

    def _start(self, name: str, job: NodeMain, beside: str | None = None) -> ChildProcess:
        return ChildProcess(name, job, self._emulation.logs, self._emulation.namespace(beside or name))

    def _timed(self) -> list[ChildProcess]:
        return [*(self._nodes[name] for name in self._cameras), *self._others]

    def start_clock(self, zero: float) -> None:
        self._jobs = {name: partial(job, restarted=True) for name, job in self._jobs.items()}
        self._jobs |= {name: partial(camera.run, zero=zero) for name, camera in self._cameras.items()}
        for worker in self.workers:
            worker.send(zero)

    @property
    def workers(self) -> list[ChildProcess]:
        return [*self._nodes.values(), *self._others]

    def records(self) -> Counter[tuple[str, int]]:
        """In how many clouds' stores each camera's request is."""
        return Counter(key for cloud in self._clouds for key in Store(cloud.folder / FILE, cloud).keys())  # noqa: SIM118

    def play(self, elapsed: float, on_last_words: Callable[[str, object], None]) -> float:
        """Kills and restarts the nodes whose time has come, and says when the next one's will."""
        while self._kills and self._kills[0].at <= elapsed:
            change = self._kills.popleft()
            if change.kind == "kill" and change.name in self._nodes:
                for message in self._nodes.pop(change.name).kill():
                    on_last_words(change.name, message)
            elif change.kind == "restart" and change.name not in self._nodes:
                self._nodes[change.name] = self._start(change.name, self._jobs[change.name])
        return self._kills[0].at if self._kills else math.inf
