"""One emulated run, from inside the sandbox: starts the nodes and the clock, and gathers what they report."""

import gc
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any

from ..edge.camera import Finished, Sent
from ..proto import stream
from ..proto import wire_pb2 as wire
from ..proto.identity import Authority
from ..topologies.emulation import Emulation
from ..topologies.engine import Window
from ..topologies.sandbox import Tell
from ..topologies.worker import Worker
from .fidelity import judge_fidelity
from .nodes import run_camera, run_cloud
from .records import Progress, Request, Run
from .scenario import Scenario, members
from .steps import Step
from .traffic import Offered, run_traffic
from .workload import Workload

_NEWS_EVERY = 0.25


class _Ledger:
    """Joins the nodes' reports into rows. All nodes share one clock, so the stages add up exactly."""

    def __init__(self, requests: dict[str, list[Request]], zero: float) -> None:
        self.requests, self.zero = requests, zero
        self.total = self.open = sum(map(len, requests.values()))
        self.steps: list[Step] = []
        self.offered: dict[str, float] = {}

    def note(self, node: str, event: object, deadline: float) -> None:
        match event:
            case Offered():
                self.offered[event.group] = event.share
            case Step():
                self.steps.append(event)
                self.requests[event.camera][event.request].held_up += event.held_up
            case Sent():
                request = self.requests[node][event.request]
                request.stage_ends, request.bytes_up = [event.at - self.zero], event.size
            case Finished() if event.at <= deadline:
                self.open -= 1
                self._close(self.requests[node][event.request], event)

    def _close(self, request: Request, event: Finished) -> None:
        answer = wire.Answer.FromString(event.answer)
        request.bytes_down = len(event.answer) if request.bytes_up else 0
        if answer.HasField("rejected"):
            request.status = "rejected"
        elif answer.HasField("assessment"):
            request.status = "answered"
            request.risk = answer.assessment.risk if answer.assessment.HasField("risk") else None
            moments = (answer.received_at, answer.started_at, answer.finished_at, event.at)
            request.stage_ends += [moment - self.zero for moment in moments]


def _start_nodes(
    scenario: Scenario, emulation: Emulation, workload: Workload, schedules: dict[str, list[float]]
) -> tuple[list[Worker], list[Worker]]:
    """The clouds, and the nodes that need to know when the clock starts. All are ready on return."""
    endpoints, authority = emulation.network.endpoints, Authority()

    def start(name: str, job: Callable[[Connection], None], beside: str | None = None) -> Worker:
        return Worker(name, job, emulation.logs, emulation.namespace(beside or name))

    targets = {
        name: f"{endpoints[name].address}:{stream.PORT}" for name in map(scenario.cloud_of, scenario.cameras.values())
    }
    gc.freeze()  # a collection in a node would otherwise walk, and so copy, all that it shares with the others
    clouds = []
    for name, target in targets.items():
        identity = authority.cloud(name, endpoints[name].address)
        clouds.append(start(name, partial(run_cloud, target, identity, scenario.clouds[name].compute, workload)))
    for cloud in clouds:
        cloud.receive()
    timed = []
    for name, spec in scenario.each_camera():
        target, identity = targets[scenario.cloud_of(spec)], authority.camera(name)
        timed.append(start(name, partial(run_camera, name, target, identity, spec.compute, schedules[name], workload)))
    for name, traffic in scenario.traffic.items():
        devices = [emulation.namespace(device) for device in members(name, traffic.devices)]
        address = str(endpoints[traffic.to].address)
        timed.append(start(name, partial(run_traffic, name, traffic, scenario.duration, devices, address), traffic.to))
    for worker in timed:
        worker.receive()
    return clouds, timed


def drive(scenario: Scenario, emulation: Emulation, tell: Tell) -> Run:
    network, workload = emulation.network, Workload(scenario)
    example = workload.explained_eye() if scenario.cameras else None
    schedules = {name: scenario.schedule(name, spec) for name, spec in scenario.each_camera()}
    clouds, timed = _start_nodes(scenario, emulation, workload, schedules)
    requests = {
        name: [Request(name, number, str(network.endpoints[name].slice), due) for number, due in enumerate(schedule)]
        for name, schedule in schedules.items()
    }
    zero = time.monotonic() + 0.2 + 0.005 * len(timed)
    ledger = _Ledger(requests, zero)
    emulation.measure(Window(zero, scenario.duration, min(max(round(scenario.duration * 2), 1), 600)))
    for worker in timed:
        worker.send(zero)

    end, news_at = zero + scenario.duration, 0.0
    deadline = end + scenario.drain
    lines: dict[Any, Worker] = {worker.line: worker for worker in clouds + timed}
    while True:
        now = time.monotonic()
        if now >= news_at:
            tell(Progress(max(now - zero, 0), ledger.total - ledger.open, ledger.total))
            news_at = now + _NEWS_EVERY
        ready = wait(lines, max(min(news_at, deadline if now > end else end) - now, 0.005))
        for line in ready:
            ledger.note(lines[line].name, lines[line].receive(), deadline)
        # Past the deadline, reports that were made in time may still be on their way.
        settled = not ledger.open or now > deadline + 1 or (now > deadline and not ready)
        if now > end + 0.05 and settled and len(ledger.offered) == len(scenario.traffic):
            break

    report = emulation.report()
    return Run(
        backend="emulate",
        requests=sorted((row for rows in requests.values() for row in rows), key=lambda row: row.captured),
        delivered={name: report.engine.delivered[mark] for name, mark in network.marks.items()},
        dropped=report.engine.dropped,
        fidelity=judge_fidelity(report, ledger.steps, ledger.offered),
        example=example,
        logs={path.name: path.read_bytes() for path in emulation.logs.iterdir() if path.stat().st_size},
    )
