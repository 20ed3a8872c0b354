"""One emulated run, from inside the sandbox: starts the nodes and the clock, and gathers what they report."""

import time
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import wait
from operator import add
from typing import Any

from ...edge.camera import Finished, Spooled
from ...proto import wire_pb2 as wire
from ...topologies.emulation.child_process import ChildProcess
from ...topologies.emulation.sandbox import Tell, command
from ..payloads import Workload
from ..results.measurements import Progress, Request, Run, bins_for
from ..scenario.model import Scenario
from .fidelity import judge_fidelity
from .node_processes import NodeProcesses
from .precompute import Precomputed
from .service_time import HostDelay, Step
from .testbed import Testbed
from .traffic import Offered

_NEWS_EVERY = 0.25


class _Ledger:
    """Joins the nodes' reports into rows. All nodes share one clock, so the stages add up exactly."""

    def __init__(self, requests: dict[str, list[Request]], zero: float) -> None:
        self.requests, self.zero = requests, zero
        self.total = sum(map(len, requests.values()))
        self._closed: set[tuple[str, int]] = set()
        self.steps: list[Step] = []
        self.offered: dict[str, float] = {}

    @property
    def open(self) -> int:
        return self.total - len(self._closed)

    def note(self, node: str, event: object, deadline: float) -> None:
        match event:
            case Offered():
                self.offered[event.group] = event.share
            case Step():
                self.steps.append(event)
                self._note_step(node, event)
            case HostDelay():
                self.requests[event.camera][event.request].host_delay += event.seconds
            # A camera that was killed may say either of these again.
            case Spooled() if not (request := self.requests[node][event.request]).stage_ends:
                request.mark_spooled(event.at - self.zero, event.note.split, event.note.size)
            case Finished() if event.at <= deadline and (node, event.request) not in self._closed:
                self._closed.add((node, event.request))
                self._close(self.requests[node][event.request], event)

    def _note_step(self, node: str, step: Step) -> None:
        request = self.requests[step.camera][step.request]
        request.host_delay += step.host_delay
        if node == step.camera:
            request.edge_service = step.worked
        else:
            request.mark_served(node, step.worked, step.batch)

    def _close(self, request: Request, event: Finished) -> None:
        answer = wire.Answer.FromString(event.answer)
        if answer.HasField("rejected"):
            request.mark_rejected(len(event.answer))
        elif answer.HasField("assessment"):
            request.risk = answer.assessment.risk if answer.assessment.HasField("risk") else None
            moments = (answer.received_at, answer.started_at, answer.finished_at, event.at)
            received, started, finished, at = (moment - self.zero for moment in moments)
            request.mark_answered(received, started, finished, at, len(event.answer))


def drive(scenario: Scenario, testbed: Testbed, tell: Tell) -> Run:
    emulation, network, workload = testbed.emulation, testbed.network, Workload(scenario)
    requests, bins = scenario.requests(), bins_for(scenario.duration)
    schedules = {name: [row.captured for row in own] for name, own in requests.items()}
    ahead = Precomputed(scenario, workload, {name: len(own) for name, own in requests.items()}, tell)
    nodes = NodeProcesses(scenario, testbed, workload, ahead, schedules)
    zero = testbed.start_clock(0.2 + 0.005 * len(nodes.workers), scenario.duration, bins)
    ledger = _Ledger(requests, zero)
    nodes.start_clock(zero)

    end, news_at = zero + scenario.duration, 0.0
    deadline = end + scenario.drain
    while True:
        now = time.monotonic()
        next_kill = zero + nodes.play(now - zero, partial(ledger.note, deadline=deadline))
        # The engines and the control plane have nothing to say, unless they fail.
        lines: dict[Any, ChildProcess] = {
            worker.line: worker for worker in (*nodes.workers, *emulation.engines, testbed.control)
        }
        if now >= news_at:
            tell(Progress(max(now - zero, 0), ledger.total - ledger.open, ledger.total))
            news_at = now + _NEWS_EVERY
        ready = wait(lines, min(max(min(news_at, deadline if now > end else end) - now, 0.005), next_kill - now))
        for line in ready:
            ledger.note(lines[line].name, lines[line].receive(), deadline)
        # Past the deadline, reports that were made in time may still be on their way.
        settled = not ledger.open or now > deadline + 1 or (now > deadline and not ready)
        if now > end + 0.05 and settled and len(ledger.offered) == len(scenario.traffic):
            break

    report = emulation.report()
    held = nodes.records()
    answered = (row for rows in requests.values() for row in rows if row.status == "answered")
    records = {
        "stored": held.total(),
        "twice": sum(count > 1 for count in held.values()),
        "missing": sum((row.camera, row.number) not in held for row in answered),
    }
    delivered = {name: [0] * bins for name in network.slices}
    for device, sizes in report.delivered.items():
        total = delivered[str(network.endpoints[device].slice)]
        total[:] = map(add, total, sizes)
    in_order = sorted((row for rows in requests.values() for row in rows), key=lambda row: row.captured)
    return Run(
        backend="emulate",
        requests=in_order,
        delivered=delivered,
        delivered_by={device: sum(sizes) for device, sizes in report.delivered.items()},
        downlink=report.downlink,
        waits=report.waits,
        unmarked=report.unmarked,
        timeline=testbed.timeline(),
        dropped=report.dropped,
        fidelity=judge_fidelity(report, ledger.steps, ledger.offered, in_order, records["missing"]),
        versions={name: version(name) for name in ("grpcio", "os-ken", "mininet")}
        | {"openvswitch": command("ovsdb-tool", "--version").split()[3]},
        runtimes=nodes.runtimes,
        records=records,
        logs={path.name: path.read_bytes() for path in emulation.logs.iterdir() if path.stat().st_size},
    )
