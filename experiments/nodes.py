"""The camera and cloud processes of an emulated run.

Each tells its parent when it is ready, is told when the clock starts, and from then on reports what happens.
"""

import asyncio
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from ..cloud.assessor import Outcome
from ..cloud.models.runtime import gpu_runtime
from ..cloud.server import Cloud, Job
from ..edge.camera import Camera
from ..edge.chooser import Chooser
from ..edge.splits import split_of
from ..proto import wire_pb2 as wire
from ..proto.identity import Identity
from .scenario import Cameras, Scenario
from .steps import Stopwatch
from .workload import Workload, assessor, stock_answers

_CONNECT_WITHIN = 15  # seconds; after that the run starts anyway, and the images that wait show it
_SWITCH_INTERVAL = 0.0005  # with Python's 5 ms, a computing thread would hold up the stream


def _reporter(parent: Connection) -> Callable[[object], None]:
    lock = threading.Lock()

    def report(event: object) -> None:
        with lock:
            parent.send(event)

    return report


def run_cloud(name: str, address: str, identity: Identity, scenario: Scenario, parent: Connection) -> None:
    compute, stopwatch = scenario.clouds[name].compute, Stopwatch(_reporter(parent))
    if compute == "live" and (gpu := gpu_runtime()):
        assessor().model.runtime = gpu
    runtime = assessor().model.runtime

    def assess(jobs: Sequence[Job]) -> Sequence[Outcome]:
        images, submissions = [(job.camera, job.request) for job in jobs], [job.submission for job in jobs]
        splits = list(map(split_of, submissions))
        planned = None if compute == "live" else compute.seconds("cloud", splits, scenario.seed, *images[0])
        with stopwatch.step(images, max(job.received_at for job in jobs), planned):
            if planned is None:
                return assessor().batch(submissions)
            return [stock_answers()[submission.WhichOneof("eye")] for submission in submissions]

    async def main() -> None:
        workers, batch = (1, runtime.largest_batch) if compute == "live" else (compute.workers, compute.largest_batch)
        cloud = Cloud(assess, workers, batch, scenario.services())
        await cloud.listen(address, identity)
        parent.send(runtime.name if compute == "live" else "")  # it is ready
        await cloud.server.wait_for_termination()

    sys.setswitchinterval(_SWITCH_INTERVAL)
    asyncio.run(main())


def run_camera(
    name: str,
    target: str,
    identity: Identity,
    spec: Cameras,
    seed: int,
    schedule: list[float],
    workload: Workload,
    parent: Connection,
) -> None:
    report = _reporter(parent)
    compute, stopwatch = spec.compute, Stopwatch(report)

    workers = 1 if compute == "live" else compute.workers

    def planned(request: int, split: str) -> float | None:
        return None if compute == "live" else compute.seconds("edge", [split], seed, name, request)

    def prepare(request: int, due: float, split: str) -> wire.Submission:
        with stopwatch.step([(name, request)], due, planned(request, split)):
            return workload.capture(name, request, split)

    def try_splits() -> Chooser:
        trials = {split: workload.try_split(name, split) for split in spec.splits}
        if compute != "live":
            trials = {split: trial._replace(seconds=planned(-1, split) or 0) for split, trial in trials.items()}
        return Chooser(trials, spec.arrivals.rate, workers)

    async def main() -> None:
        camera = Camera(target, identity, report, try_splits() if spec.split == "auto" else spec.split)
        streaming = asyncio.create_task(camera.client.run())
        with suppress(TimeoutError):
            await asyncio.wait_for(camera.client.connected.wait(), _CONNECT_WITHIN)
        parent.send("ready")
        start = await asyncio.to_thread(parent.recv)
        await asyncio.gather(streaming, camera.capture([start + due for due in schedule], prepare, workers))

    sys.setswitchinterval(_SWITCH_INTERVAL)
    asyncio.run(main())
