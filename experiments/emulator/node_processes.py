"""The processes of an emulated run: its clouds, cameras, background traffic and attacks."""

import gc
import math
from collections import Counter, deque
from collections.abc import Callable
from functools import partial

from ...cloud.backlog import ServiceClass
from ...cloud.store import STORE_FILE, Store
from ...proto import PORT
from ...security.identity import Identity, Principal
from ...topologies.changes import NodeKill, NodeRestart
from ...topologies.emulation.child_process import ChildProcess
from ..payloads import Workload
from ..scenario.model import DEFAULT_SLICE, Scenario, members
from .attacks import run_attack
from .nodes import EmulatedCamera, run_cloud
from .precompute import Precomputed
from .testbed import Testbed
from .traffic import run_traffic

NodeMain = Callable[..., None]


class NodeProcesses:
    """Starts each process in its namespace, and kills and restarts nodes as the scenario's events say."""

    def __init__(
        self,
        scenario: Scenario,
        testbed: Testbed,
        workload: Workload,
        precomputed: Precomputed,
        schedules: dict[str, list[float]],
    ) -> None:
        """Start every process, and return when all are ready. `schedules` holds each camera's capture times."""
        self._scenario = scenario
        self._emulation = testbed.emulation
        self._authority = testbed.authority
        self._addresses = {name: str(endpoint.address) for name, endpoint in testbed.network.endpoints.items()}
        self._cloud_identities: list[Identity] = []
        self._cameras: dict[str, EmulatedCamera] = {}
        self._nodes: dict[str, ChildProcess] = {}  # The clouds and cameras that are running.
        self._mains: dict[str, NodeMain] = {}  # What to run when a node restarts.
        self._generators: list[ChildProcess] = []  # The background traffic and the attacks.
        gc.freeze()  # A collection in a node would otherwise walk, and so copy, all that it shares with the others.
        self._start_clouds(workload, precomputed)
        replies = {name: cloud.receive() for name, cloud in self._nodes.items()}
        self.runtimes = {name: runtime for name, runtime in replies.items() if runtime}
        self._start_cameras(workload, precomputed, schedules)
        self._changes = deque(
            change
            for change in testbed.network.changes
            if isinstance(change, NodeKill | NodeRestart) and change.name in self._nodes
        )
        self._start_traffic()
        self._start_attacks()
        for name in self._cameras:
            self._nodes[name].receive()
        for generator in self._generators:
            generator.receive()

    def _start(self, name: str, main: NodeMain, namespace: str | None = None) -> ChildProcess:
        return ChildProcess(name, main, self._emulation.logs, self._emulation.namespace(namespace or name))

    def _start_clouds(self, workload: Workload, precomputed: Precomputed) -> None:
        scenario = self._scenario
        in_use = dict.fromkeys(cloud for spec in scenario.cameras.values() for cloud in scenario.clouds_of(spec))
        for name in in_use:
            address = self._addresses[name]
            identity = self._authority.issue(Principal(name, "cloud"), [address])
            self._cloud_identities.append(identity)
            self._mains[name] = partial(run_cloud, f"{address}:{PORT}", identity, scenario, workload, precomputed)
        for name, main in self._mains.items():
            self._nodes[name] = self._start(name, main)

    def _start_cameras(self, workload: Workload, precomputed: Precomputed, schedules: dict[str, list[float]]) -> None:
        scenario = self._scenario
        services = scenario.services()
        for name, spec in scenario.each_camera():
            service = services.get(name, ServiceClass())
            identity = self._authority.issue(Principal(name, "camera", spec.slice or DEFAULT_SLICE, **vars(service)))
            targets = [f"{self._addresses[cloud]}:{PORT}" for cloud in scenario.clouds_of(spec)]
            camera = EmulatedCamera(targets, identity, spec, scenario.seed, schedules[name], workload, precomputed)
            self._cameras[name] = camera
            self._nodes[name] = self._start(name, camera.run)

    def _start_traffic(self) -> None:
        for group, traffic in self._scenario.traffic.items():
            senders = [self._emulation.namespace(device) for device in members(group, traffic.devices)]
            main = partial(run_traffic, group, traffic, self._scenario.duration, senders, self._addresses[traffic.to])
            self._generators.append(self._start(group, main, namespace=traffic.to))

    def _start_attacks(self) -> None:
        for attack, until, clouds in self._scenario.attacks():
            others = [address for name, address in self._addresses.items() if name not in (attack.name, *clouds)]
            main = partial(run_attack, attack, until, self._addresses[clouds[0]], others)
            self._generators.append(self._start(attack.name, main))

    def start_clock(self, time_zero: float) -> None:
        """Tell every process when the run begins, on the monotonic clock."""
        self._mains = {name: partial(main, restarted=True) for name, main in self._mains.items()}
        self._mains |= {name: partial(camera.run, zero=time_zero) for name, camera in self._cameras.items()}
        for process in self.processes:
            process.send(time_zero)

    @property
    def processes(self) -> list[ChildProcess]:
        return [*self._nodes.values(), *self._generators]

    def stored_copies(self) -> Counter[tuple[str, int]]:
        """Return the number of clouds that have stored each request, by camera and request number."""
        copies = Counter[tuple[str, int]]()
        for identity in self._cloud_identities:
            copies.update(Store(identity.folder / STORE_FILE, identity).keys())
        return copies

    def apply_due_changes(self, elapsed: float, on_unread: Callable[[str, object], None]) -> float:
        """Kill and restart the nodes whose time has come, and return the time of the next such change.

        `on_unread` is given the name of a killed node with each message that it had sent and that was still unread.
        """
        while self._changes and self._changes[0].at <= elapsed:
            match self._changes.popleft():
                case NodeKill(name=name) if name in self._nodes:
                    for message in self._nodes.pop(name).kill():
                        on_unread(name, message)
                case NodeRestart(name=name) if name not in self._nodes:
                    self._nodes[name] = self._start(name, self._mains[name])
        return self._changes[0].at if self._changes else math.inf
