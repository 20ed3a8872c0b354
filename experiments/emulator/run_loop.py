"""The main loop of an emulated run, which starts the nodes and the clock, and gathers what the nodes report."""

import time
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import wait
from typing import Any

from ...edge.camera import Finished, Spooled
from ...proto import wire_pb2 as wire
from ...topologies.emulation.child_process import ChildProcess
from ...topologies.emulation.sandbox import Notify, run_command
from ..payloads import Workload
from ..results.measurements import Progress, Request, Run, count_time_bins, requests_of
from ..scenario.model import Scenario
from .fidelity import judge_fidelity, notes_on_host_delay
from .node_processes import NodeProcesses
from .precompute import Precomputed
from .service_time import HostDelay, Step
from .testbed import Testbed
from .traffic import Offered

_PROGRESS_INTERVAL = 0.25


class _Recorder:
    """Joins the nodes' reports into rows. All nodes share one clock, so the stages add up exactly."""

    def __init__(self, requests: dict[str, list[Request]], time_zero: float) -> None:
        self.requests = requests
        self.time_zero = time_zero
        self.total = sum(map(len, requests.values()))
        self._closed: set[tuple[str, int]] = set()
        self.steps: list[Step] = []
        self.offered: dict[str, float] = {}

    @property
    def outstanding(self) -> int:
        return self.total - len(self._closed)

    def record(self, node: str, event: object, deadline: float) -> None:
        """Record a node's report. An answer that came after `deadline` does not count."""
        match event:
            case Offered():
                self.offered[event.group] = event.share
            case Step():
                self.steps.append(event)
                self._record_step(node, event)
            case HostDelay():
                self.requests[event.camera][event.request].host_delay += event.seconds
            # A camera that was killed may report either of these again.
            case Spooled() if not self.requests[node][event.request].stage_ends:
                request = self.requests[node][event.request]
                request.mark_spooled(event.at - self.time_zero, event.metadata.split, event.metadata.size)
            case Finished() if event.at <= deadline and (node, event.request) not in self._closed:
                self._closed.add((node, event.request))
                self._close(self.requests[node][event.request], event)

    def _record_step(self, node: str, step: Step) -> None:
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
            times = (answer.received_at, answer.started_at, answer.finished_at, event.at)
            received, started, finished, at = (moment - self.time_zero for moment in times)
            request.mark_answered(received, started, finished, at, len(event.answer))


def _gather_reports(
    scenario: Scenario, testbed: Testbed, nodes: NodeProcesses, recorder: _Recorder, notify: Notify
) -> None:
    """Record the nodes' reports until the run is over, and every request is closed or the drain time has passed."""
    time_zero = recorder.time_zero
    end = time_zero + scenario.duration
    deadline = end + scenario.drain
    progress_at = 0.0
    while True:
        now = time.monotonic()
        next_change = time_zero + nodes.apply_due_changes(now - time_zero, partial(recorder.record, deadline=deadline))
        # The engines and the control plane send nothing, unless they fail.
        processes: dict[Any, ChildProcess] = {
            process.pipe: process for process in (*nodes.processes, *testbed.emulation.engines, testbed.control)
        }
        if now >= progress_at:
            notify(Progress(max(now - time_zero, 0), recorder.total - recorder.outstanding, recorder.total))
            progress_at = now + _PROGRESS_INTERVAL
        wake_at = min(progress_at, deadline if now > end else end)
        ready = wait(processes, min(max(wake_at - now, 0.005), next_change - now))
        for pipe in ready:
            recorder.record(processes[pipe].name, processes[pipe].receive(), deadline)
        # Past the deadline, reports that were made in time may still be on their way.
        settled = not recorder.outstanding or now > deadline + 1 or (now > deadline and not ready)
        if now > end + 0.05 and settled and len(recorder.offered) == len(scenario.traffic):
            return


def run_scenario(scenario: Scenario, testbed: Testbed, notify: Notify) -> Run:
    """Run a scenario's workload on a testbed that is ready, and return the measurements."""
    emulation = testbed.emulation
    workload = Workload(scenario)
    requests = requests_of(scenario)
    bins = count_time_bins(scenario.duration)
    schedules = {camera: [row.captured for row in rows] for camera, rows in requests.items()}
    precomputed = Precomputed(scenario, workload, {camera: len(rows) for camera, rows in requests.items()}, notify)
    nodes = NodeProcesses(scenario, testbed, workload, precomputed, schedules)
    time_zero = testbed.start_clock(0.2 + 0.005 * len(nodes.processes), scenario.duration, bins)
    recorder = _Recorder(requests, time_zero)
    nodes.start_clock(time_zero)
    _gather_reports(scenario, testbed, nodes, recorder, notify)

    report = emulation.report()
    copies = nodes.stored_copies()
    in_order = sorted((row for rows in requests.values() for row in rows), key=lambda row: row.captured)
    records = {
        "stored": copies.total(),
        "twice": sum(count > 1 for count in copies.values()),
        "missing": sum((row.camera, row.number) not in copies for row in in_order if row.status == "answered"),
    }
    versions = {name: version(name) for name in ("grpcio", "os-ken", "mininet")}
    versions["openvswitch"] = run_command("ovsdb-tool", "--version").split()[3]
    return Run(
        backend="emulate",
        requests=in_order,
        delivered=report.delivered,
        delivered_by=report.delivered_by,
        downlink=report.downlink,
        waits=report.waits,
        unmarked=report.unmarked,
        timeline=testbed.timeline(),
        dropped=report.dropped,
        fidelity=judge_fidelity(report, recorder.steps, recorder.offered, in_order, records["missing"]),
        notes=notes_on_host_delay(in_order),
        versions=versions,
        runtimes=nodes.runtimes,
        records=records,
        logs={path.name: path.read_bytes() for path in emulation.logs.iterdir() if path.stat().st_size},
    )
