"""The camera and cloud processes of an emulated run.

Each tells its parent when it is ready, and from then on reports what happens. Each is told when the clock starts.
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
from ...cloud.models.runtime import WEIGHTS, gpu_runtime
from ...cloud.server import Cloud
from ...cloud.store import FILE, Job, Store
from ...cloud.workers import Workers
from ...edge import retry
from ...edge.camera import Camera, Capture, Finished, Spooled
from ...edge.split_chooser import Chooser
from ...edge.splits import split_of
from ...edge.spool import Spool
from ...proto import RISK, SWITCH_INTERVAL
from ...proto import wire_pb2 as wire
from ...security.identity import Identity
from ..payloads import Workload, catalogue
from ..scenario.compute import work_of
from ..scenario.model import Scenario
from ..scenario.workload import Cameras
from .precompute import Precomputed
from .service_time import HostDelay, LoopDelay, Stopwatch

_CONNECT_WITHIN = 15  # seconds; after that the run starts anyway, and the images that wait show it


def _reporter(parent: Connection) -> Callable[[object], None]:
    lock = threading.Lock()

    def report(event: object) -> None:
        with lock:
            parent.send(event)

    return report


def run_cloud(
    address: str,
    identity: Identity,
    scenario: Scenario,
    workload: Workload,
    ahead: Precomputed,
    parent: Connection,
    restarted: bool = False,
) -> None:
    compute, stopwatch = scenario.clouds[identity.principal.name].compute, Stopwatch(report := _reporter(parent))
    risk, gpu = catalogue().entries.get(RISK), None
    if compute == "live" and risk and isinstance(risk.model, Assessor) and (gpu := gpu_runtime(WEIGHTS.read_bytes())):
        risk.model.model.runtime = gpu
    runtime, store = catalogue().runtime, Store(identity.folder / FILE, identity)
    loop_delay = LoopDelay()

    def step(jobs: Sequence[Job]) -> AbstractContextManager[None]:
        images = [(job.camera.name, job.request) for job in jobs]
        work = [work_of(job.submission.model or RISK, split_of(job.submission)) for job in jobs]
        planned = None if compute == "live" else compute.seconds("cloud", work, scenario.seed, *images[0])
        report(HostDelay(*images[0], loop_delay.since_last_asked()))
        return stopwatch.step(images, max(job.received_at for job in jobs), planned)

    def from_stock(submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        return [copy.copy(workload.stock[one.model or RISK][one.WhichOneof("eye")]) for one in submissions]

    def precomputed(submissions: Sequence[wire.Submission]) -> list[wire.Answer]:
        return [ahead.answer(one, stopwatch.charge) for one in submissions]

    async def main() -> None:
        if compute == "live":
            # A GPU is the cloud's alone, and its batches depend on when images arrive.
            workers = Workers(catalogue() if gpu else precomputed, store, 1, runtime.largest_batch, step)
        else:
            workers = Workers(from_stock, store, compute.workers, compute.largest_batch, step)
        await (cloud := Cloud(identity, store, workers)).listen(address)
        report(runtime.name if compute == "live" else "")  # it is ready
        if not restarted:
            await asyncio.to_thread(parent.recv)  # the clock starts
        loop_delay.since_last_asked()
        await cloud.server.wait_for_termination()

    sys.setswitchinterval(SWITCH_INTERVAL)
    asyncio.run(main())


@dataclass(frozen=True)
class EmulatedCamera:
    targets: list[str]
    identity: Identity
    spec: Cameras
    seed: int
    schedule: list[float]
    workload: Workload
    ahead: Precomputed

    @property
    def _workers(self) -> int:
        return 1 if self.spec.compute == "live" else self.spec.compute.workers

    def _planned(self, request: int, split: str) -> float | None:
        compute, name = self.spec.compute, self.identity.principal.name
        return None if compute == "live" else compute.seconds("edge", [split], self.seed, name, request)

    def _try_splits(self) -> Chooser:
        trials = {split: self.workload.try_split(self.identity.principal.name, split) for split in self.spec.splits}
        if self.spec.compute != "live":
            trials = {split: trial._replace(seconds=self._planned(-1, split) or 0) for split, trial in trials.items()}
        return Chooser(trials, self.spec.arrivals.rate, self._workers)

    async def _main(self, parent: Connection, zero: float | None) -> None:
        name, stopwatch = self.identity.principal.name, Stopwatch(report := _reporter(parent))
        spool = Spool(self.identity.folder / "spool", self.identity.vault("spool"), retry.SPOOL_BYTES)
        split = self._try_splits() if self.spec.split == "auto" else self.spec.split
        loop_delay = LoopDelay()

        def on_event(event: Spooled | Finished) -> None:
            if isinstance(event, Finished):
                report(HostDelay(name, event.request, loop_delay.since_last_asked()))
            report(event)

        camera = Camera(self.targets, self.identity, spool, on_event, split)
        streaming, born = asyncio.create_task(camera.stream()), time.monotonic()
        if zero is None:
            while not camera.client.connected and time.monotonic() < born + _CONNECT_WITHIN:
                await asyncio.sleep(0.05)
            report("ready")
            zero = await asyncio.to_thread(parent.recv)
        loop_delay.since_last_asked()  # starting up delays no image
        # Shared by the workers: taking the next of a list is atomic.
        untaken = iter([(request, zero + due) for request, due in enumerate(self.schedule) if request not in spool])

        def next_capture() -> Capture | None:
            for request, due in untaken:
                time.sleep(max(due - time.monotonic(), 0))
                return Capture(request, due, partial(self.ahead.capture, name, request, stopwatch.charge))
            return None

        def step(capture: Capture, split: str) -> AbstractContextManager[None]:
            planned = self._planned(capture.request, split)
            return stopwatch.step([(name, capture.request)], max(capture.due, born), planned)

        await asyncio.gather(streaming, camera.capture(next_capture, self._workers, step))

    def run(self, parent: Connection, zero: float | None = None) -> None:
        """One that is restarted knows the clock's `zero`, and begins at once with what fell due meanwhile."""
        sys.setswitchinterval(SWITCH_INTERVAL)
        asyncio.run(self._main(parent, zero))
