"""The camera and cloud processes of an emulated run.

Each process tells its parent when it is ready, waits to be told that the run's clock has started, and then reports its
events over the same pipe.
"""

import asyncio
import copy
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection

from ...cloud.assessor import Assessor
from ...cloud.models import WEIGHTS
from ...cloud.models.runtime import gpu_runtime
from ...cloud.server import Cloud
from ...cloud.store import STORE_FILE, Job, Store
from ...cloud.workers import Workers
from ...edge import SCENARIO_SPOOL_BYTES
from ...edge.camera import Camera, Capture, Finished, Spooled
from ...edge.split_chooser import SplitChooser
from ...edge.splits import split_of
from ...edge.spool import Spool
from ...proto import RISK, SWITCH_INTERVAL
from ...proto import wire_pb2 as wire
from ...security.identity import Identity
from ..payloads import Workload, catalogue
from ..scenario.compute import profile_key
from ..scenario.model import Scenario
from ..scenario.workload import Cameras
from .precompute import Precomputed
from .service_time import HostDelay, LoopDelay, Stopwatch

_CONNECT_TIMEOUT = 15  # After this many seconds the run starts anyway, and the delay shows in the latencies.


def _reporter(parent: Connection) -> Callable[[object], None]:
    """Return a function with which any thread can send an event to the parent."""
    lock = threading.Lock()

    def report(event: object) -> None:
        with lock:
            parent.send(event)

    return report


def _move_risk_model_to_gpu() -> bool:
    """Run the risk model on a GPU if there is one, and return whether there is."""
    risk = catalogue().entries.get(RISK)
    if not (risk and isinstance(risk.model, Assessor)):
        return False
    runtime = gpu_runtime(WEIGHTS.read_bytes())
    if not runtime:
        return False
    risk.model.model.runtime = runtime
    return True


def run_cloud(
    address: str,
    identity: Identity,
    scenario: Scenario,
    workload: Workload,
    precomputed: Precomputed,
    parent: Connection,
    restarted: bool = False,
) -> None:
    """Serve as a cloud until the process is killed. A `restarted` cloud does not wait for the clock to start."""
    compute = scenario.clouds[identity.principal.name].compute
    report = _reporter(parent)
    stopwatch = Stopwatch(report)
    on_gpu = compute == "live" and _move_risk_model_to_gpu()
    runtime = catalogue().runtime
    store = Store(identity.folder / STORE_FILE, identity)
    loop_delay = LoopDelay()

    def step(jobs: Sequence[Job]) -> AbstractContextManager[None]:
        images = [(job.camera.name, job.request) for job in jobs]
        work = [profile_key(job.submission.model or RISK, split_of(job.submission)) for job in jobs]
        planned = None if compute == "live" else compute.seconds("cloud", work, scenario.seed, *images[0])
        report(HostDelay(*images[0], loop_delay.since_last_call()))
        return stopwatch.step(images, max(job.received_at for job in jobs), planned)

    def stock_answers(submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        return [
            copy.copy(workload.stock[submission.model or RISK][submission.WhichOneof("eye")])
            for submission in submissions
        ]

    def precomputed_answers(submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        return [precomputed.answer(submission, stopwatch.charge) for submission in submissions]

    async def main() -> None:
        if compute == "live":
            # A GPU computes during the run, as no other node uses it and its batches depend on when images arrive.
            infer = catalogue() if on_gpu else precomputed_answers
            workers = Workers(infer, store, 1, runtime.largest_batch, step)
        else:
            workers = Workers(stock_answers, store, compute.workers, compute.largest_batch, step)
        cloud = Cloud(identity, store, workers)
        await cloud.listen(address)
        report(runtime.name if compute == "live" else "")  # The first report says that the cloud is ready.
        if not restarted:
            await asyncio.to_thread(parent.recv)  # This returns when the clock starts.
        loop_delay.since_last_call()  # Starting up delays no image.
        await cloud.server.wait_for_termination()

    sys.setswitchinterval(SWITCH_INTERVAL)
    asyncio.run(main())


@dataclass(frozen=True)
class EmulatedCamera:
    """All that a camera's process needs. `schedule` has each capture's time, in seconds from the start of the run."""

    targets: list[str]
    identity: Identity
    spec: Cameras
    seed: int
    schedule: list[float]
    workload: Workload
    precomputed: Precomputed

    @property
    def _workers(self) -> int:
        return 1 if self.spec.compute == "live" else self.spec.compute.workers

    def _planned_seconds(self, request: int, split: str) -> float | None:
        if self.spec.compute == "live":
            return None
        return self.spec.compute.seconds("edge", [split], self.seed, self.identity.principal.name, request)

    def _make_chooser(self) -> SplitChooser:
        trials = {}
        for split in self.spec.splits:
            trial = self.workload.try_split(self.identity.principal.name, split)
            planned = self._planned_seconds(-1, split)
            trials[split] = trial if planned is None else trial._replace(seconds=planned)
        return SplitChooser(trials, self.spec.arrivals.rate, self._workers)

    async def _main(self, parent: Connection, zero: float | None) -> None:
        name = self.identity.principal.name
        report = _reporter(parent)
        stopwatch = Stopwatch(report)
        spool = Spool(self.identity.folder / "spool", self.identity.vault("spool"), SCENARIO_SPOOL_BYTES)
        split = self._make_chooser() if self.spec.split == "auto" else self.spec.split
        loop_delay = LoopDelay()

        def on_event(event: Spooled | Finished) -> None:
            if isinstance(event, Finished):
                report(HostDelay(name, event.request, loop_delay.since_last_call()))
            report(event)

        camera = Camera(self.targets, self.identity, spool, on_event, split)
        streaming = asyncio.create_task(camera.stream())
        started_at = time.monotonic()
        if zero is None:
            while not camera.client.connected and time.monotonic() < started_at + _CONNECT_TIMEOUT:
                await asyncio.sleep(0.05)
            report("ready")
            zero = await asyncio.to_thread(parent.recv)
        loop_delay.since_last_call()  # Starting up delays no image.
        # The workers can share this iterator, because taking the next item of a list is atomic.
        remaining = iter([(request, zero + due) for request, due in enumerate(self.schedule) if request not in spool])

        def next_capture() -> Capture | None:
            scheduled = next(remaining, None)
            if scheduled is None:
                return None
            request, due = scheduled
            time.sleep(max(due - time.monotonic(), 0))
            return Capture(request, due, partial(self.precomputed.capture, name, request, stopwatch.charge))

        def step(capture: Capture, split: str) -> AbstractContextManager[None]:
            planned = self._planned_seconds(capture.request, split)
            return stopwatch.step([(name, capture.request)], max(capture.due, started_at), planned)

        await asyncio.gather(streaming, camera.capture(next_capture, self._workers, step))

    def run(self, parent: Connection, zero: float | None = None) -> None:
        """Run the camera until the process is killed.

        A restarted camera is given `zero`, the time at which the run started, and begins with what fell due meanwhile.
        """
        sys.setswitchinterval(SWITCH_INTERVAL)
        asyncio.run(self._main(parent, zero))
